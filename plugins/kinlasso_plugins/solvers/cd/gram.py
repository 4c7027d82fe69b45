"""Least squares from moments alone, at a cost that does not depend on the number of rows."""

from typing import Any, NamedTuple

from kinlasso.plugin import Floats, Penalty
from kinlasso_plugins.solvers.cd import subproblem as steps
from kinlasso_plugins.solvers.cd.active_set import Support, forget, minimise_quadratic
from kinlasso_plugins.solvers.cd.subproblem import Subproblem, start_from_pull
from kinlasso_plugins.solvers.linalg.vectors import add, dot


class GramLoss(NamedTuple):
    """A fit's loss is scale·½·uᵀ·products·u with u = (w, −1). The fields are those of `Moments`."""

    means: Floats
    products: Floats


class FullSet(NamedTuple):
    """The working set of all features, whose Hessian is the Gram matrix. It needs a separable penalty."""

    hessian: Floats
    support: Support


@steps.begin.register(GramLoss)
def _begin(loss: GramLoss, sub: Subproblem, coef: Floats, precise: bool) -> None:
    return


@steps.differentiate.register(GramLoss)
def _differentiate(loss: GramLoss, sub: Subproblem) -> None:
    p, total = sub.blocks[-1], start_from_pull(sub)
    for fit in range(len(sub.scale)):
        gram, scale = loss.products[sub.number * len(sub.scale) + fit], sub.scale[fit]
        own, gradient = slice(fit * p, (fit + 1) * p), sub.spare[:p]
        centre, v = sub.centre[own], sub.at.v[own]
        for j in range(p):
            gradient[j] = -gram[p, j]
        for j in range(p):
            if centre[j] + v[j] != 0:
                add(gradient, centre[j] + v[j], gram[j])
        total += scale / 2 * gram[p, p]
        for j in range(p):
            total += scale / 2 * (centre[j] + v[j]) * (gradient[j] - gram[p, j])
        add(sub.at.gradient[own], scale, gradient)
    sub.state.smooth = total


@steps.relative_error.register(GramLoss)
def _relative_error(loss: GramLoss, sub: Subproblem, scale: float, gap: float, matters_below: float) -> Any:
    return (gap + (1 - scale) * (1 - scale) * sub.state.smooth) / sub.unit


@steps.accept.register(GramLoss)
def _accept(loss: GramLoss, sub: Subproblem, derivative: Floats, rise: float) -> float:
    return 1.0


@steps.record.register(GramLoss)
def _record(loss: GramLoss, sub: Subproblem, coef: Floats, intercept: Floats) -> None:
    p, strata = sub.blocks[-1], len(sub.bounds) - 1
    for s in range(strata):
        mean, w = loss.means[sub.number * strata + s], coef[s * len(sub.scale) // strata * p :]
        intercept[sub.number * strata + s, 0] = mean[p] - dot(mean[:p], w)


@steps.reset.register(FullSet)
def _reset(inner: FullSet, loss: GramLoss, sub: Subproblem) -> None:
    forget(inner.support)
    for j in range(len(sub.pull)):
        for k in range(len(sub.pull)):
            inner.hessian[j, k] = sub.scale[0] * loss.products[sub.number, j, k]
        inner.hessian[j, j] += sub.pull[j]


@steps.improve.register(FullSet)
def _improve(
    inner: FullSet,
    penalty: Penalty,
    loss: Any,
    sub: Subproblem,
    path: Floats,
    error: float,
    done: int,
    most: int,
) -> int:
    quadratic = inner.hessian, sub.at, inner.support, len(sub.pull)
    sub.state.smooth, passes = minimise_quadratic(
        penalty, *quadratic, path[-1], sub.state.smooth, sub.unit, sub.state.tol, most
    )
    return passes
