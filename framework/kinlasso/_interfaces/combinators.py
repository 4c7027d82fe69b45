"""Penalties built from other penalties: a sum, a translation and a box."""

import math
from collections import namedtuple
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._interfaces.parameters import sliced
from kinlasso._interfaces.penalty import Penalty, prox, value
from kinlasso._interfaces.traits import Bounds, declare, traits
from kinlasso._jit.dispatch import Generic

_FIELDS = {
    "Sum": ("first", "second", "share"),
    "Translated": ("penalty", "by"),
    "Boxed": ("penalty", "lower", "upper"),
    "Entrywise": ("penalty",),
}
_SLACK = 1e-12
"""A coefficient counts as inside its box if it is outside by no more than this share of itself."""


def summed(first: Penalty, second: Penalty, *, share: float = 0.5) -> Penalty:
    """Add two convex penalties, which divide λ between them: P(w; share·λ) + Q(w; (1 − share)·λ).

    A separable penalty may be added to any; two others must act on the same blocks. `params` may set `share`.
    The prox is found by Dykstra's algorithm, with acceleration. That takes two rounds if the prox of the sum
    is that of `first` followed by that of `second`, as for the Lasso and the group Lasso in this order.

    Examples
    --------
    >>> from kinlasso.plugin import summed, translated, value
    >>> from kinlasso_plugins.penalties import L1
    >>> value(summed(L1(), translated(L1(), 2.0), share=0.75), 1.0, 1.0)
    0.5
    """
    _check_parts("summed", first, second)
    if not (traits(first).convex and traits(second).convex):
        raise InputError("summed needs two convex penalties: no algorithm finds the prox of other sums.")
    if traits(first).separable != traits(second).separable:
        first, second = (_made("Entrywise", p) if traits(p).separable else p for p in (first, second))
    elif len({(traits(p).couples_tasks, traits(p).couples_features) for p in (first, second)}) > 1:
        names = " and ".join(type(p).__name__ for p in (first, second))
        raise InputError(f"{names} act on different blocks of coefficients, so they cannot be summed.")
    return _made("Sum", first, second, float(share))


def translated(penalty: Penalty, by: Floats | float) -> Penalty:
    """Move a penalty's minimum to `by`, one number or one for each coefficient: P(w − by; λ) − P(−by; λ).

    This serves as a term of a sum. To move a whole problem's penalty, change `Problem.centre`.
    """
    _check_parts("translated", penalty)
    return _made("Translated", penalty, _numbers(by))


def boxed(penalty: Penalty, lower: Floats | float = -math.inf, upper: Floats | float = math.inf) -> Penalty:
    """Make a separable or convex penalty infinite outside a box that holds 0, at λ = 0 too.

    Each bound is one number, or one for each coefficient. Like any penalty, this sees a coefficient's
    departure from the centre, on standardised features. To bound the final coefficients in the data's units,
    use the estimators' argument `bounds`.
    """
    if not (np.all(np.less_equal(lower, 0)) and np.all(np.greater_equal(upper, 0))):
        raise InputError("A box must hold 0, so lower cannot be above 0, nor upper below it.")
    return confined(penalty, lower, upper)


def confined(penalty: Penalty, lower: Floats | float, upper: Floats | float) -> Penalty:
    """Do as `boxed` does, for a box that need not hold 0. A solver must then be started inside it."""
    _check_parts("boxed", penalty)
    if traits(penalty).separable:
        return _made("Boxed", penalty, _numbers(lower), _numbers(upper))
    if not traits(penalty).convex:
        raise InputError(
            f"Bounds need a separable or a convex penalty, which {type(penalty).__name__} is not."
        )
    return _made("Sum", penalty, _made("Entrywise", confined(_Free(), lower, upper)), 1.0)


def _check_parts(function: str, *penalties: Penalty) -> None:
    for penalty in penalties:
        if isinstance(penalty, type) or not hasattr(penalty, "_fields"):
            raise InputError(
                f"{function} takes a penalty that is a NamedTuple, such as L1(), not {penalty!r}."
            )


def _numbers(given: Floats | float) -> Floats | float:
    return np.asarray(given, np.float64) if np.ndim(given) else float(given)


def _made(form: str, *fields: Any) -> Penalty:
    parts: list[type] = [type(field) for field in fields if hasattr(field, "_fields")]
    return _kind(form, *parts)(*fields)


@cache
def _kind(form: str, *inner: type) -> Any:
    """Make the type of a combination. Traits belong to types, so each choice of parts needs its own."""
    name, own = "_".join([form, *(kind.__name__ for kind in inner)]), [traits(kind) for kind in inner]
    kind = cast(Any, namedtuple)(name, _FIELDS[form], module=__name__)
    kind.__doc__, kind.__combines__ = f"{form}({', '.join(part.__name__ for part in inner)}).", form
    kind.__reduce__ = lambda self: (_made, (form, *self))
    return declare(
        convex=all(part.convex for part in own),
        separable=form != "Entrywise" and all(part.separable for part in own),
        couples_tasks=any(part.couples_tasks for part in own),
        couples_features=any(part.couples_features for part in own),
        off_centre=form == "Translated" or any(part.off_centre for part in own),
        per_coefficient=[field for field in _FIELDS[form] if field in ("by", "lower", "upper")],
        bounds={"share": Bounds(0, 1)} if form == "Sum" else {},
    )(kind)


def _is(form: str, *, convex: bool = False) -> Any:
    return lambda kind: getattr(kind, "__combines__", None) == form and traits(kind).convex >= convex


@declare(convex=True, separable=True)
class _Free(NamedTuple):
    """No penalty at all."""


value.register(_Free)(lambda penalty, w, lam: 0.0)
prox.register(_Free)(lambda penalty, x, step, lam: x)


@Generic
def _dot(penalty: Penalty, a: Any, b: Any) -> Any:
    """Return the inner product of two numbers or two blocks, whichever the penalty takes."""


_dot.when(lambda kind: traits(kind).separable)(lambda penalty, a, b: a * b)
_dot.when(lambda kind: True)(lambda penalty, a, b: (a * b).sum())


@value.when(_is("Sum"))
def _value_of_sum(penalty: Penalty, w: Any, lam: float) -> Any:
    return value(penalty.first, w, penalty.share * lam) + value(penalty.second, w, (1 - penalty.share) * lam)


@prox.when(_is("Sum"))
def _prox_of_sum(penalty: Penalty, x: Any, step: float, lam: float) -> Any:
    """Ascend the dual in `push`, the part of x that the second penalty absorbs, until both proxes agree."""
    push, ahead, run = 0.0 * x, 0.0 * x, 0
    while True:
        first = prox(penalty.first, x - ahead, step, penalty.share * lam)
        second = prox(penalty.second, first + ahead, step, (1 - penalty.share) * lam)
        apart = first - second
        if run == 20_000 or not _dot(penalty, apart, apart) > 1e-28 * _dot(penalty, x, x):
            return second * (first != 0)  # The zeros of both are exact.
        move = ahead + apart - push
        push, run = push + move, run + 1
        ahead = push + (run / (run + 3) if _dot(penalty, apart, move) > 0 else 0.0) * move


@value.when(_is("Translated"))
def _value_of_translated(penalty: Penalty, w: Any, lam: float) -> Any:
    return value(penalty.penalty, w - penalty.by, lam) - value(penalty.penalty, 0.0 * w - penalty.by, lam)


@prox.when(_is("Translated"))
def _prox_of_translated(penalty: Penalty, x: Any, step: float, lam: float) -> Any:
    return penalty.by + prox(penalty.penalty, x - penalty.by, step, lam)


@value.when(_is("Boxed"))
def _value_of_boxed(penalty: Penalty, w: float, lam: float) -> Any:
    inside = penalty.lower - _SLACK * abs(w) <= w <= penalty.upper + _SLACK * abs(w)
    return value(penalty.penalty, w, lam) if inside else math.inf


@prox.when(_is("Boxed", convex=True))
def _clipped(penalty: Penalty, x: float, step: float, lam: float) -> Any:
    return min(max(prox(penalty.penalty, x, step, lam), penalty.lower), penalty.upper)


@prox.when(_is("Boxed"))
def _best_in_box(penalty: Penalty, x: float, step: float, lam: float) -> Any:
    """A bound competes with the other local minima of a folded concave penalty, where it is steep or flat."""
    best, least = 0.0, math.inf
    for free in (prox(penalty.penalty, x, step, lam), 0.0, x - min(max(x, -step * lam), step * lam), x):
        w = min(max(free, penalty.lower), penalty.upper)
        objective = 0.5 * (w - x) ** 2 + step * value(penalty.penalty, w, lam)
        if objective < least * (1 - 1e-14):
            best, least = w, objective
    return best


@value.when(_is("Entrywise"))
def _value_by_entry(penalty: Penalty, w: Floats, lam: float) -> float:
    total = 0.0
    for at in np.ndindex(w.shape):
        total += value(sliced(penalty.penalty, at), w[at], lam)
    return total


@prox.when(_is("Entrywise"))
def _prox_by_entry(penalty: Penalty, x: Floats, step: float, lam: float) -> Floats:
    w = np.empty(x.shape)
    for at in np.ndindex(x.shape):
        w[at] = prox(sliced(penalty.penalty, at), x[at], step, lam)
    return w
