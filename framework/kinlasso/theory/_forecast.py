"""From a strategy's declaration to its least asymptotic error."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from kinlasso._errors import InputError, nearest
from kinlasso._interfaces.hyperparameters import Params, Range
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.strategy import Strategy
from kinlasso._search.pooled import Pooled
from kinlasso._search.recipe import Recipe
from kinlasso._search.selectors import Best
from kinlasso.theory._asymptotic import Asymptotic, NotCoordinatewise, check_coordinatewise
from kinlasso.theory._equations import Stage
from kinlasso.theory._search import Minimum, minimise
from kinlasso.theory._setting import Setting

_NEUTRAL = {"lambda_pool": 1.0, "kappa": 0.0, "delta": 0.0, "delta_lambda": 0.0}


class ConvergenceError(InputError):
    """No solution of the equations of state was found at the values given."""


@dataclass(frozen=True)
class Forecast:
    """The errors to expect, in the paper's units, and the hyperparameters that give them.

    Parameters
    ----------
    error : float
        ε2: the first task's mean squared error on new rows, noise included, times its alpha.
    pooled_error : float
        ε1: the same for the pooled model, summed over the tasks.
    params : dict from str to float
        `lambda1`, `lambda2`, `kappa`, `delta_lambda`, and any that are the strategy's own.
    """

    error: float
    pooled_error: float
    params: dict[str, float]


def optimize(setting: Setting, strategy: str | Strategy = "joint", params: Params | None = None) -> Forecast:
    """Find the least error that a strategy can reach on the first task of a setting.

    Parameters
    ----------
    setting : Setting
        The tasks' sizes, supports and noise.
    strategy : str or Strategy, default "joint"
        A two-stage strategy whose mechanisms act on each pooled coefficient alone.
    params : mapping from str to float, optional
        Fixes some of `lambda1`, `lambda2`, `kappa`, `delta_lambda` (or `delta`, which is
        `delta_lambda`/`lambda2`) and the strategy's own hyperparameters. The others are searched.

    Returns
    -------
    Forecast
        The errors, and the hyperparameters that give them.
    """
    declared, fixed = _declaration(strategy), dict(params or {})
    _check(declared, fixed)
    closed_form = _offset_and_support(declared)
    criterion = Asymptotic(setting, () if closed_form else declared.mechanisms)

    def pooled(lambda1: Range | float) -> Minimum:
        return _solved(minimise(lambda _, lambdas: criterion.pooled.errors(lambdas), {}, lambda1), fixed)

    def complete(point: Params) -> dict[str, float]:
        full = {**_NEUTRAL, **declared._complete(point)}
        return {"lambda1": full.pop("lambda_pool") * first.lam, **full}

    first = pooled(float(fixed["lambda1"]) if "lambda1" in fixed else _path(criterion.pooled.stage))
    found = []
    for space in _spaces(declared, fixed):
        path = space.pop("lambda2", _path(criterion.target.stage))
        found.append(minimise(lambda point, lambdas: criterion.second(complete(point), lambdas), space, path))
    best = _solved(min(found, key=lambda point: point.error), fixed)

    chosen = complete(best.params)
    if (closed_form or not chosen["delta"]) and (delta := chosen.pop("delta")):
        chosen["delta_lambda"] = delta * best.lam
    chosen = {"lambda1": chosen["lambda1"], "lambda2": best.lam, **chosen}
    return Forecast(best.error, pooled(chosen["lambda1"]).error, {k: float(v) for k, v in chosen.items()})


def strategies(params: Params | None = None) -> list[str]:
    """List the registered strategies of offset and support, for which the theory has a closed form.

    `optimize` also takes any other whose mechanisms act on each pooled coefficient alone, but needs seconds.

    Parameters
    ----------
    params : mapping from str to float, optional
        Hyperparameters that a strategy must let the user fix.

    Returns
    -------
    list of str
        Their names.
    """
    names = []
    for entry in registry().entries("strategy"):
        try:
            _check(declared := _declaration(entry.value), params or {})
        except InputError:
            continue
        names += [entry.name] * _offset_and_support(declared)
    return names


def _declaration(strategy: str | Strategy) -> Recipe:
    found = registry().resolve("strategy", strategy)
    if (
        not (type(found) is Recipe and list(found.stages) == [Pooled()] and isinstance(found.selector, Best))
        or found.joint
    ):
        reason = "it does not follow the plain two-stage schedule"
    elif found.penalty != "l1":
        reason = f"its penalty is {found.penalty!r}, not 'l1'"
    elif any(case.get("lambda_task", math.inf) != math.inf for case in found._cases()):
        reason = "it declares a lambda_task, whose meaning depends on the number of rows"
    else:
        try:
            for case in () if _offset_and_support(found) else found._cases():
                for at in (0.5, 1):
                    point = {
                        k: v.grid[round(at * (len(v.grid) - 1))] if isinstance(v, Range) else v
                        for k, v in case.items()
                    }
                    check_coordinatewise(found.mechanisms, found._complete(point))
        except NotCoordinatewise as fault:
            reason = f"its mechanism {fault}"
        else:
            return found
    raise InputError(f"The theory does not describe {registry().name('strategy', strategy)!r}: {reason}.")


def _offset_and_support(strategy: Recipe) -> bool:
    kinds = [type(mechanism) for mechanism in strategy.mechanisms]
    known = {type(registry().resolve("mechanism", name)) for name in ("offset", "support")}
    return len(known.intersection(kinds)) == len(kinds)


def _check(strategy: Recipe, fixed: Params) -> None:
    constants = strategy.constants()
    names = {*strategy.hyperparameters(), *constants, "lambda1", "lambda2"} - {"lambda_pool", "lambda_task"}
    names |= {"delta_lambda"} if "delta" in names and _offset_and_support(strategy) else set()
    if {"delta", "delta_lambda"} <= fixed.keys():
        raise InputError("Set delta_lambda or delta, which is delta_lambda/lambda2, but not both.")
    for name, value in fixed.items():
        if name not in names:
            raise InputError(f"Cannot set {name!r}.{nearest(name, names)} All: {', '.join(sorted(names))}.")
        if not isinstance(value, Real) or math.isnan(value):
            raise InputError(f"{name} must be a number, not {value!r}.")
        if name in ("lambda1", "lambda2") and value <= 0:
            raise InputError(f"{name} must be above 0, not {value:g}.")
        declared = {"lambda2": "lambda_task", "delta_lambda": "delta"}.get(name, name)
        own = constants.get(declared)
        # Only at 0 and infinity does a value mean the same in both units.
        if own is not None and (own != value or (name != declared and 0 < own < math.inf)):
            raise InputError(f"This strategy fixes {declared} at {own:g}. Use 'joint' to set {name}.")
    for space in _spaces(strategy, fixed):
        corner = {k: v.grid[0] if isinstance(v, Range) else v for k, v in space.items()}
        point = {**_NEUTRAL, **strategy._complete(corner)}
        if min(point["kappa"], point["delta"], point["delta_lambda"]) < 0 or point["kappa"] == math.inf:
            raise InputError(f"kappa must be finite, and neither it nor delta negative, unlike with {fixed}.")


def _spaces(strategy: Recipe, fixed: Params) -> list[dict[str, Range | float]]:
    """Return the strategy's cases with `fixed` applied, and `lambda2` for `lambda_task`."""
    given = {name: float(value) for name, value in fixed.items() if name != "lambda1"}
    given |= {"lambda_pool": 1.0} if "lambda1" in fixed else {}
    given |= {"delta": 0.0} if "delta_lambda" in fixed else {}
    spaces = []
    for case in strategy._cases():
        space = {"lambda2" if name == "lambda_task" else name: span for name, span in case.items()} | given
        if isinstance(multiples := space.get("lambda_pool"), Range):
            # On data each multiple costs a pooled fit, so strategies declare few. Here all are cheap.
            # The first is also searched alone, so that a dip at another cannot hide its optimum.
            spaces.append(space | {"lambda_pool": multiples.grid[0]})
            space["lambda_pool"] = Range(multiples.grid, low=1e-2, high=30, log=True)
        spaces.append(space)
    return spaces


def _path(stage: Stage) -> Range:
    """Say where to look for a stage's λ, from the deviation of the field of a feature that matters."""
    unit = math.sqrt(stage.alpha * (stage.alpha + stage.power))
    return Range((math.inf, *(unit * np.geomspace(3, 3e-4, 11))), low=1e-7 * unit, high=12 * unit, log=True)


def _solved(point: Minimum, fixed: Params) -> Minimum:
    if point.error == math.inf:
        raise ConvergenceError(
            f"The equations of state did not converge{f' with {fixed}' if fixed else ''}. They lose"
            " precision where a stage nearly interpolates its rows: try a larger lambda1 or lambda2."
        )
    return point
