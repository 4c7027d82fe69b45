"""The traits that a penalty or a loss declares. They default to false, and they select the solver."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, TypeVar, get_args

import numpy as np

from kinlasso._errors import InputError, nearest
from kinlasso._interfaces.hyperparameters import Range, check_ranges
from kinlasso._interfaces.link import Error, Link, Outcome
from kinlasso._interfaces.penalty import NonNegative

_LINKS: dict[Link, Outcome] = {
    "identity": "real",
    "log": "count",
    "softplus": "count",
    "logit": "binary",
    "probit": "binary",
    "cloglog": "binary",
    "cumulative": "ordered",
}
"""The links that a loss may declare, each with the outcome that it implies."""
_ERRORS = get_args(Error)
_Type = TypeVar("_Type", bound=type)


@dataclass(frozen=True)
class Bounds:
    """The finite values from `low` to `high` that a field, or y, may take. If `strict`, `low` is excluded."""

    low: float
    high: float = math.inf
    strict: bool = False

    def __contains__(self, number: Any) -> bool:
        return isinstance(number, Real) and bool(within(self, float(number)))

    def __str__(self) -> str:
        lower = f"{'above' if self.strict else 'at least'} {self.low:g}"
        return f"{lower} and {'finite' if self.high == math.inf else f'at most {self.high:g}'}"


def within(bounds: Bounds, numbers: Any) -> Any:
    """Tell of each number whether it is within some bounds."""
    above = numbers > bounds.low if bounds.strict else numbers >= bounds.low
    return above & (numbers <= bounds.high) & (abs(numbers) < math.inf)


@dataclass(frozen=True)
class Traits:
    """The facts that a type declares about itself. `declare` describes each."""

    convex: bool = False
    separable: bool = False
    couples_tasks: bool = False
    least_squares: bool = False
    outcome: Outcome = "real"
    hyperparameters: Mapping[str, Range] = field(default_factory=dict)
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    late_entry: bool = False
    efron_ties: bool = False
    couples_features: bool = False
    per_coefficient: Sequence[str] = ()
    off_centre: bool = False
    link: Link | None = None
    domain: Bounds | None = None
    error: Error | None = None
    piecewise_linear: bool = False
    declared: tuple[str, ...] = ()

    @property
    def in_units_of_y(self) -> bool:
        """Whether a loss's linear predictor has the units of y. Otherwise it is on a scale such as a log."""
        return self.outcome == "real"

    @property
    def has_dispersion(self) -> bool:
        """Whether a loss is a negative log likelihood only up to a factor, which has to be estimated."""
        return self.outcome in ("real", "count")

    @property
    def has_baseline(self) -> bool:
        """Whether a loss profiles out each task's baseline hazard or thresholds, and so any shift of η."""
        return self.outcome in ("survival", "ordered")

    @property
    def has_risk_sets(self) -> bool:
        """Whether a loss is a partial likelihood, whose y has the events in its second column."""
        return self.outcome == "survival"


def declare(**facts: Any) -> Callable[[_Type], _Type]:
    """Return a class decorator that gives a penalty or a loss its traits.

    Parameters
    ----------
    **facts
        The traits, of which the boolean ones default to false.

        - `convex`: the function is convex.
        - `separable`: it is a sum over single coefficients (a penalty) or single rows (a loss), and its
          methods take numbers.
        - `couples_tasks`: the penalty's value on a block is not the sum of its values on the block's rows.
        - `couples_features`: the penalty sees all of a model's features as one block, whatever the groups.
          Say `False` for a penalty that is meant for groups, or it is warned of where there are none.
        - `per_coefficient`: the names of the penalty's fields that may hold a value for each coefficient,
          in an array that broadcasts to (n_models, n_outputs, n_features). A method gets the values that go
          with its argument: a number, or an array shaped like the block.
        - `off_centre`: the penalty is least somewhere else than at 0, and so is negative there.
        - `least_squares`: the loss is exactly ½(y − η)².
        - `piecewise_linear`: the loss is straight but for a narrow bend, as the pinball loss is, so a row's
          second derivative says nothing of its information.
        - `outcome`: the loss models a "real" number (the default), a "count", a "binary" label, "classes",
          "ordered" classes or "survival". This fixes the form of y, and the defaults of the next three.
        - `link`: "identity" for a real number; "log" or "softplus" for a count or another amount that is not
          negative; "logit", "probit" or "cloglog" for a proportion; "cumulative" for ordered classes. It
          implies the outcome.
        - `domain`: the `Bounds` outside which a real number or an amount y is an error.
        - `error`: the measure that comparisons and evaluations report for such a y: the "squared" or the
          "absolute" error, or the "poisson", "gamma" or "tweedie" deviance. The last reads the field `power`.
        - `late_entry`: a survival loss reads start times from a third column of y, if there is one. Without
          this trait it is refused for such data.
        - `efron_ties`: a survival loss follows Efron's rule for ties, so its baseline hazard and its measure
          of error do too. Otherwise they follow Breslow's.
        - `hyperparameters`: a mapping from each field that tuners may search to its `Range`.
        - `bounds`: a mapping from a field to the `Bounds` outside which its value is an error.
    """

    def attach(kind: _Type) -> _Type:
        kind.__traits__ = _checked(kind, facts)  # type: ignore[attr-defined]
        return kind

    return attach


def _checked(kind: Any, facts: Mapping[str, Any]) -> Traits:
    name, known = kind.__name__, [entry.name for entry in fields(Traits)]
    if wrong := sorted(facts.keys() - known):
        raise _UnknownTrait(f"{name} declares the unknown trait {wrong[0]!r}.{nearest(wrong[0], known)}")
    found = Traits(**{"declared": tuple(facts), **facts})
    check_ranges(name, found.hyperparameters)
    if isinstance(found.per_coefficient, str):
        found = replace(found, per_coefficient=[found.per_coefficient])
    own = getattr(kind, "_fields", ())
    if wrong := sorted({*found.per_coefficient, *found.bounds} - {*own}):
        raise InputError(f"{name} declares {wrong[0]!r}, but has no such field.{nearest(wrong[0], own)}")
    if found.separable and found.couples_features:
        raise InputError(f"{name} cannot both be separable and couple features.")
    for trait, names in ("link", _LINKS), ("error", _ERRORS):
        if (choice := facts.get(trait)) not in (None, *names):
            raise InputError(
                f"{name} declares the {trait} {choice!r}, which is not one of {', '.join(names)}."
            )
    if found.link and (outcome := _LINKS[found.link]) != found.outcome:
        if found.outcome != "real":
            raise InputError(f"{name} declares the link {found.link!r}, which is for a {outcome} outcome.")
        found = replace(found, outcome=outcome)
    allowed = {"real": ("squared", "absolute"), "count": _ERRORS}.get(found.outcome, ())
    if found.error not in (None, *allowed) or (found.error == "tweedie" and "power" not in own):
        raise InputError(f"The error {found.error!r} does not suit the outcome or the fields of {name}.")
    if not isinstance(found.domain, Bounds | None):
        raise InputError(f"The domain of {name} must be Bounds, such as Bounds(0), not {found.domain!r}.")
    return found


class _UnknownTrait(InputError, TypeError):
    """A keyword of `declare` names no trait."""


_NONE = Traits()


def traits(value: object) -> Traits:
    """Return the traits of a penalty, a loss or the type of one, as attributes that `declare` describes."""
    return getattr(value, "__traits__", _NONE)


def check_fields(value: object) -> None:
    """Raise an `InputError` if a field of a penalty or a loss is outside its declared bounds."""
    value = value.penalty if isinstance(value, NonNegative) else value
    for name, bounds in traits(value).bounds.items():
        number = getattr(value, name)
        if any(one not in bounds for one in (number.ravel() if isinstance(number, np.ndarray) else [number])):
            raise InputError(f"{name} of {type(value).__name__} must be a number {bounds}, not {number!r}.")
