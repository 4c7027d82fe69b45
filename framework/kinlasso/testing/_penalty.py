"""The rules for penalties."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from hypothesis import strategies as st

from kinlasso._interfaces.parameters import varies
from kinlasso._interfaces.penalty import (
    NonNegative,
    Penalty,
    conjugate,
    dual_norm,
    prox,
    subdifferential_distance,
    value,
)
from kinlasso._interfaces.traits import traits
from kinlasso._jit.kernel import kernel
from kinlasso.testing._cases import NUMBERS, STEPS, numbers, variants
from kinlasso.testing._declaration import check_fields_matter, check_type
from kinlasso.testing._rules import agree, at_most, require, unchanged, verify


def check_penalty(penalty: Penalty, *, examples: int = 100) -> None:
    """Check that a penalty's methods agree with each other and with its traits, and that they compile."""
    penalty = penalty.penalty if isinstance(penalty, NonNegative) else penalty
    check_type(penalty, value, prox)
    kind = traits(penalty)
    shapes = st.shared(st.tuples(st.integers(1, 3), st.integers(1, 7 if kind.couples_features else 3)))
    blocks: st.SearchStrategy[Any] = (
        NUMBERS if kind.separable else shapes.flatmap(lambda shape: numbers(*shape))
    )
    rules: dict[Any, bool] = {
        _takes_numbers: kind.separable,
        _vanishes_at_zero: True,
        _prox_minimises: True,
        _is_convex: kind.convex,
        _grows_with_lambda: not kind.off_centre,
        _gives_exact_zeros: not kind.off_centre,
        _adds_over_rows: not (kind.separable or kind.couples_tasks or kind.couples_features),
        _distance_agrees: subdifferential_distance.defined_for(penalty),
        _dual_norm_agrees: dual_norm.defined_for(penalty),
        _conjugate_agrees: conjugate.defined_for(penalty) and kind.convex,
        _compiles: True,
    }
    # A box that holds 0 is a penalty too, and its value is finite only inside.
    inside = blocks.map(lambda w: prox(penalty, w, 1.0, 0.0)) if varies(penalty) else blocks
    for rule in filter(rules.get, rules):
        x = inside if rule is _is_convex else blocks
        verify(rule, examples=examples, penalty=variants(penalty), w=inside, x=x, step=STEPS, lam=STEPS)
    probes = np.random.default_rng(0).normal(size=8 if kind.separable else (8, 3, 3)) * 2
    check_fields_matter(penalty, lambda one: [value(one, w, lam) for w in probes for lam in (0.3, 2.0)])


def _takes_numbers(penalty: Penalty, x: float, step: float, lam: float) -> None:
    """With separable=True, the methods take and return single numbers."""
    shapes = np.shape(value(penalty, x, lam)), np.shape(prox(penalty, x, step, lam))
    require(shapes == ((), ()), f"value and prox return the shapes {shapes}.")


def _vanishes_at_zero(penalty: Penalty, w: Any, lam: float) -> None:
    """A penalty is finite, not negative, and 0 where w or λ is. Unless separable, it takes 2-D blocks."""
    with unchanged(w=w):
        found, least = value(penalty, w, lam), -math.inf if traits(penalty).off_centre else -1e-12
    require(found is not None and np.ndim(found) == 0 and least < found < math.inf, f"value is {found}.")
    require((found := value(penalty, 0 * w, lam)) == 0, f"value is {found} at w = 0.")
    require((found := value(penalty, w, 0.0)) == 0, f"value is {found} at λ = 0.")
    require(agree(found := prox(penalty, w, 1.0, 0.0), w), f"at λ = 0 prox moves w to {_text(found)}.")


def _prox_minimises(penalty: Penalty, x: Any, step: float, lam: float) -> None:
    """prox gives the w that minimises ½‖w − x‖² + step·value(w), and leaves x as it is."""
    with unchanged(x=x):
        w = prox(penalty, x, step, lam)
    require(w is not None and np.isfinite(w).all(), f"it returns {w}.")
    require(np.shape(w) == np.shape(x), f"its result has the shape {np.shape(w)}.")

    def objective(w: Any) -> Any:
        return np.sum((w - x) ** 2) / 2 + step * value(penalty, w, lam)

    axes = np.eye(np.size(x)).reshape(-1, *np.shape(x))
    rivals = [share * x for share in np.linspace(0, 1, 21)]
    rivals += [w + length * way for way in (*axes, w, x) for length in (-0.1, -1e-3, 1e-3, 0.1)]
    # Coefficients that tie, as in SLOPE or the fused Lasso, can only improve together.
    ties = [np.sign(w) * np.isclose(abs(w), size) for size in np.unique(abs(w))] if np.ndim(w) else []
    pairs = [a + sign * b for a, b in combinations(axes, 2) for sign in (1, -1)] if len(axes) < 10 else []
    rivals += [w + length * way for way in (*ties, *pairs) for length in (-1e-3, 1e-3)]
    rivals += [share * x for share in (1.1, 1.5, 2)]
    best = min(rivals, key=objective)
    require(
        at_most(objective(w), objective(best)),
        f"it gives {_text(w)}, scoring {objective(w):.7g}, and {_text(best)} scores {objective(best):.7g}.",
    )


def _is_convex(penalty: Penalty, w: Any, x: Any, lam: float) -> None:
    """With convex=True, the value halfway between two points is at most the mean of theirs."""
    halfway, mean = value(penalty, (w + x) / 2, lam), (value(penalty, w, lam) + value(penalty, x, lam)) / 2
    require(at_most(halfway, mean), f"it is {halfway:.7g}, and their mean is {mean:.7g}.")


def _grows_with_lambda(penalty: Penalty, w: Any, lam: float) -> None:
    """A larger λ never lowers the penalty."""
    low, high = value(penalty, w, lam), value(penalty, w, 2 * lam)
    require(at_most(low, high), f"it is {low:.7g}, and {high:.7g} at twice the λ.")


def _gives_exact_zeros(penalty: Penalty, x: Any, step: float, lam: float) -> None:
    """Where prox shrinks a coefficient away, it gives exactly 0. Otherwise the feature counts as selected."""
    w, zero = prox(penalty, x, step, lam), prox(penalty, 0 * x, step, lam)
    require(np.all(zero == 0), f"it moves 0 to {np.asarray(zero).tolist()}.")
    if np.all(abs(w) < 1e-9) and np.all(abs(prox(penalty, 1.1 * x, step, lam)) <= abs(w)):
        require(np.all(w == 0), f"it gives {np.asarray(w).tolist()}.")


def _adds_over_rows(penalty: Penalty, w: Any, lam: float) -> None:
    """Without couples_tasks=True, a block's value is the sum of its rows' values."""
    whole, rows = value(penalty, w, lam), sum(value(penalty, row[None].copy(), lam) for row in w)
    require(agree(whole, rows), f"it is {whole:.7g}, and the sum is {rows:.7g}.")


def _distance_agrees(penalty: Penalty, w: Any, x: Any, lam: float) -> None:
    """subdifferential_distance(w, gradient=x) is the speed of a very short proximal gradient step from w."""
    distance = subdifferential_distance(penalty, w, x, lam)
    speed = np.linalg.norm(prox(penalty, w - 1e-7 * x, 1e-7, lam) - w) / 1e-7
    require(agree(distance, speed, 1e-3), f"it is {distance:.7g}, and the speed is {speed:.7g}.")


def _dual_norm_agrees(penalty: Penalty, x: Any) -> None:
    """dual_norm(x) is the least λ at which a short step from 0 toward x is shrunk back to 0."""
    least = dual_norm(penalty, x)
    for lam in (1.001 * least, 0.999 * least) if 0 < least < math.inf else (1.0,):
        moves = bool(np.any(prox(penalty, 1e-3 * x, 1e-3, lam)))
        require(
            moves == (lam < least),
            f"it is {least:.7g}, and at λ = {lam:.7g} prox gives {'more than ' * moves}0.",
        )


def _conjugate_agrees(penalty: Penalty, w: Any, x: Any, step: float, lam: float) -> None:
    """conjugate(z) is the supremum of z·w − value(w), reached at w = prox(x) if z = (x − w)/step."""
    best = prox(penalty, x, step, lam)
    z = (1 - 1e-9) * (x - best) / step  # Rounding must not take it out of the conjugate's domain.
    found, supremum = conjugate(penalty, z, lam), np.sum(z * best) - value(penalty, best, lam)
    require(agree(found, supremum, 1e-6), f"at z = {_text(z)} it is {found:.7g}, not {supremum:.7g}.")
    found, reached = conjugate(penalty, x, lam), np.sum(x * w) - value(penalty, w, lam)
    require(at_most(reached, found, 1e-7), f"at z = x it is {found:.7g}, and w reaches {reached:.7g}.")


def _compiles(penalty: Penalty, x: Any, step: float, lam: float) -> None:
    """numba compiles the methods, and they give what they give in Python."""
    calls: list[Any] = [
        (value, _value, (x, lam)),
        (prox, _prox, (x, step, lam)),
        (dual_norm, _dual_norm, (x,)),
        (conjugate, _conjugate, (x, lam)),
        (subdifferential_distance, _distance, (x, -x, lam)),
    ]
    for generic, compiled, arguments in calls:
        if generic.defined_for(penalty):
            fast, plain = compiled(penalty, *arguments), generic(penalty, *arguments)
            require(
                agree(fast, plain), f"{generic.__name__} gives {_text(fast)}, and {_text(plain)} in Python."
            )


def _text(numbers: Any) -> str:
    return str(np.round(numbers, 7).tolist())


@kernel
def _value(penalty: Penalty, w: Any, lam: float) -> Any:
    return value(penalty, w, lam)


@kernel
def _prox(penalty: Penalty, x: Any, step: float, lam: float) -> Any:
    return prox(penalty, x, step, lam)


@kernel
def _dual_norm(penalty: Penalty, z: Any) -> Any:
    return dual_norm(penalty, z)


@kernel
def _conjugate(penalty: Penalty, z: Any, lam: float) -> Any:
    return conjugate(penalty, z, lam)


@kernel
def _distance(penalty: Penalty, w: Any, gradient: Any, lam: float) -> Any:
    return subdifferential_distance(penalty, w, gradient, lam)
