"""The rules for losses."""

import math
from typing import Any

import numpy as np
from hypothesis import strategies as st

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.loss import (
    Loss,
    derivatives,
    loss_value,
    stratum_conjugate,
    stratum_derivatives,
    stratum_value,
)
from kinlasso._interfaces.smoothness import roughness
from kinlasso._interfaces.traits import traits
from kinlasso._jit.kernel import kernel
from kinlasso.testing._cases import in_domain, numbers, tasks, variants
from kinlasso.testing._declaration import check_fields_matter, check_type
from kinlasso.testing._rules import agree, at_most, require, unchanged, verify

_NUDGE = 1e-6


def check_loss(loss: Loss, *, examples: int = 50) -> None:
    """Check a loss's derivatives against finite differences, its traits, and that its methods compile."""
    kind = traits(loss)
    check_type(loss, *((loss_value, derivatives) if kind.separable else (stratum_value, stratum_derivatives)))
    forms = st.fixed_dictionaries(dict.fromkeys(["soft", *["late_entry"] * kind.late_entry], st.booleans()))
    strata = st.shared(forms.flatmap(lambda form: tasks(kind.outcome, max_tasks=1, max_features=1, **form)))
    predictors = strata.flatmap(lambda data: numbers(*data.offset.shape))
    rules: dict[Any, bool] = {
        _never_negative: True,
        _derivatives_agree: True,
        _weights_repeat_rows: True,
        _intervals_add_up: kind.late_entry,
        _is_convex: kind.convex,
        _is_least_squares: kind.least_squares,
        _conjugate_agrees: stratum_conjugate.defined_for(loss) and kind.convex,
        _compiles: True,
        _is_smooth: kind.separable,
        _is_least_at_the_mean: kind.separable and (kind.outcome != "binary" or kind.link is not None),
        _prefers_the_label: kind.separable and kind.outcome == "binary",
        _does_not_overflow: kind.outcome != "count" and kind.link in (None, "identity", "logit"),
    }
    y, weight = strata.map(lambda data: in_domain(data.y, loss)), strata.map(lambda data: data.weight)
    for rule in filter(rules.get, rules):
        verify(
            rule, examples=examples, loss=variants(loss), y=y, eta=predictors, other=predictors, weight=weight
        )
    if kind.separable:
        probes = in_domain(np.array([0.0, 0.4, 1.0]), loss)
        check_fields_matter(
            loss, lambda one: [loss_value(one, y, eta) for y in probes for eta in (-4.0, 0.1, 3.0)]
        )


def _never_negative(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> None:
    """A loss is half a deviance, so it is finite and not negative. It leaves its arguments as they are."""
    with unchanged(y=y, eta=eta, weight=weight):
        total = _evaluate(loss, y, eta, weight)[0]
    require(-1e-12 * max(_size(loss, y, eta, weight), 1) <= total < math.inf, f"it is {total:.7g}.")


def _derivatives_agree(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> None:
    """The gradient is the slope of the value, and the curvature is the slope of the gradient."""
    here, unit = _evaluate(loss, y, eta, weight), min(_size(loss, y, eta, weight), 1)
    rounding = 1e-14 * (abs(here[0]) + abs(here[1]).max() + unit) / _NUDGE
    for k, i in np.ndindex(eta.shape):
        nudge = np.zeros(eta.shape)
        nudge[k, i] = _NUDGE
        sides = [(sign * _NUDGE, _evaluate(loss, y, eta + sign * nudge, weight)) for sign in (-1, 1)]
        slopes = {
            "gradient": (here[1][k, i], [(there[0] - here[0]) / step for step, there in sides]),
            "curvature": (here[2][k, i], [(there[1] - here[1])[k, i] / step for step, there in sides]),
        }
        for name, (given, (left, right)) in slopes.items():
            # Where the curvature jumps, any slope between the two sides' will do.
            nearest = np.clip(given, min(left, right), max(left, right))
            close = abs(given - nearest) <= 1e-4 * (unit + abs(nearest)) + rounding
            require(close, f"the {name} at eta[{k}, {i}] is {given:.5g}, not {nearest:.5g}.")


def _is_smooth(loss: Loss) -> None:
    """A loss has a continuous gradient, or no solver converges."""
    require((fault := roughness(loss)) is None, f"{fault}.")


def _is_least_at_the_mean(loss: Loss, eta: Floats) -> None:
    """A prediction is the inverse link of η, so the gradient is 0 where y equals that. Declare the link."""
    y = as_family(loss).stored.mean(eta[0, :1] / 2)
    if in_domain(y, loss) == y:
        below, slope, above = (derivatives(loss, float(y), eta[0, 0] / 2 + by)[0] for by in (-1, 0, 1))
        flat = abs(slope) <= 1e-6 * min(abs(below), abs(above)) + 1e-12
        require(flat, f"at η = {eta[0, 0] / 2:g} and y = {y:.5g} the gradient is {slope:.3g}.")


def _prefers_the_label(loss: Loss) -> None:
    """Labels are 0 and 1, and a large η predicts 1."""
    for y, right in (0.0, -2.0), (1.0, 2.0):
        require(
            loss_value(loss, y, right) < loss_value(loss, y, -right),
            f"for y = {y:g} it prefers η = {-right:g}.",
        )
    require(
        derivatives(loss, 0.9, 0.0)[0] != derivatives(loss, 1.0, 0.0)[0],
        "it takes y = 0.9 for 1. A task of one class gets such labels, which keep its intercept finite.",
    )


def _does_not_overflow(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> None:
    """A far predictor, as on classes that a feature separates, gives a finite value and derivatives."""
    far = eta + 800 if traits(loss).has_baseline else 200 * eta
    found = _compiled(loss, y, far, weight)
    # A loss may itself grow exponentially, as AdaBoost's does. Then infinity is the right answer.
    linear = _compiled(loss, y, far / 10, weight)[0] < 1e8
    require(
        not linear or all(np.isfinite(part).all() for part in found),
        f"at η = {far.tolist()} they are {found}.",
    )


def _weights_repeat_rows(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> None:
    """A row counts the same as two copies of it with half its weight."""
    once = stratum_value(loss, y, eta, weight)
    for copies in np.full(len(y), 2), 2 - np.arange(len(y)) % 2:  # Ratios hide a fault that all rows share.
        parts = y.repeat(copies, axis=0), eta.repeat(copies, axis=1), (weight / copies).repeat(copies)
        twice = stratum_value(loss, *parts)
        require(agree(once, twice), f"the loss is {once:.7g}, and {twice:.7g} with the copies.")


def _intervals_add_up(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> None:
    """With late_entry=True, a row counts the same as two that divide its time at risk between them."""
    start = y[:, 2] if y.shape[1] > 2 else np.zeros(len(y))
    middle = (start + y[:, 0]) / 2
    halves = np.r_[np.c_[middle, np.zeros(len(y)), start], np.c_[y[:, :2], middle]]
    order = np.argsort(halves[:, 0], kind="stable")
    rows = order % len(y)
    whole = stratum_value(loss, y, eta, weight)
    divided = stratum_value(loss, halves[order], eta.take(rows, axis=1), weight[rows])
    require(agree(whole, divided), f"the loss is {whole:.7g}, and {divided:.7g} with the rows divided.")


def _is_convex(loss: Loss, y: Floats, eta: Floats, other: Floats, weight: Floats) -> None:
    """With convex=True, the value halfway between two predictors is at most the mean of theirs."""
    halfway, *ends = (stratum_value(loss, y, point, weight) for point in ((eta + other) / 2, eta, other))
    require(at_most(halfway, np.mean(ends)), f"it is {halfway:.7g}, and their mean is {np.mean(ends):.7g}.")


def _is_least_squares(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> None:
    """With least_squares=True, the loss is exactly ½(y − η)²."""
    total, squares = stratum_value(loss, y, eta, weight), weight @ (y[:, 0] - eta[0]) ** 2 / 2
    require(agree(total, squares), f"it is {total:.7g}, not {squares:.7g}.")


def _conjugate_agrees(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> None:
    """At z, the gradient at η, the conjugate is z·η less the value. Compiled, it is the same."""
    total, z, _ = _evaluate(loss, y, eta, weight)
    expected = np.sum(z * eta) - total
    for found in (stratum_conjugate(loss, y, z, weight), _conjugate(loss, y, z, weight)):
        require(agree(found, expected, 1e-6), f"it is {found:.7g}, not {expected:.7g}.")


def _compiles(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> None:
    """numba compiles the methods, and they give what they give in Python."""
    results = zip(_compiled(loss, y, eta, weight), _evaluate(loss, y, eta, weight), strict=True)
    for name, (fast, plain) in zip(("value", "gradient", "curvature"), results, strict=True):
        require(agree(fast, plain), f"the {name} is {fast}, and {plain} in Python.")


def _size(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> float:
    """Return the scale of a loss's values around η, by which tolerances are measured."""
    return float(sum(abs(stratum_value(loss, y, eta + by, weight)) for by in (-2, 2)) or 1)


def _evaluate(loss: Loss, y: Floats, eta: Floats, weight: Floats) -> tuple[Any, Floats, Floats]:
    gradient, curvature = np.full(eta.shape, np.nan), np.full(eta.shape, np.nan)
    stratum_derivatives(loss, y, eta, weight, gradient, curvature)
    return stratum_value(loss, y, eta, weight), gradient, curvature


_compiled = kernel(_evaluate)


@kernel
def _conjugate(loss: Loss, y: Floats, z: Floats, weight: Floats) -> Any:
    return stratum_conjugate(loss, y, z, weight)
