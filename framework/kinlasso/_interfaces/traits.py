"""What a penalty or a loss can do. Traits default to false, and they pick the solver."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, TypeAlias, TypeVar

from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import Range
from kinlasso._interfaces.penalty import NonNegative

Outcome: TypeAlias = Literal["real", "count", "binary", "classes", "survival"]
_Type = TypeVar("_Type", bound=type)


@dataclass(frozen=True)
class Bounds:
    """The finite numbers from `low` to `high`, without `low` itself if `strict`."""

    low: float
    high: float = math.inf
    strict: bool = False

    def __contains__(self, number: Any) -> bool:
        finite = isinstance(number, Real) and math.isfinite(number)
        return finite and self.low <= number <= self.high and not (self.strict and number == self.low)

    def __str__(self) -> str:
        lower = f"{'above' if self.strict else 'at least'} {self.low:g}"
        return f"{lower} and {'finite' if self.high == math.inf else f'at most {self.high:g}'}"


@dataclass(frozen=True)
class Traits:
    """The facts that a type declares about itself with `@declare`."""

    convex: bool = False
    separable: bool = False
    """A sum over single coefficients (a penalty) or single rows (a loss); its methods take numbers."""
    couples_tasks: bool = False
    """A penalty whose value on a block is not the sum of its values on the block's rows."""
    least_squares: bool = False
    """The loss is exactly ½(y − η)²."""
    outcome: Outcome = "real"
    """What a loss models. This fixes the form of y, the inverse link and the measures of error."""
    hyperparameters: Mapping[str, Range] = field(default_factory=dict)
    """The fields that tuners may search."""
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    """The values that fields may take."""


def declare(**facts: Any) -> Callable[[_Type], _Type]:
    """Class decorator that gives a `NamedTuple` its `Traits`: `@declare(convex=True)`."""

    def attach(kind: _Type) -> _Type:
        kind.__traits__ = Traits(**facts)  # type: ignore[attr-defined]
        return kind

    return attach


_NONE = Traits()


def traits(value: object) -> Traits:
    """The traits of a penalty or a loss, or of its type."""
    return getattr(value, "__traits__", _NONE)


def check_fields(value: object) -> None:
    """Raise an `InputError` if a field of a penalty or a loss is outside its declared bounds."""
    value = value.penalty if isinstance(value, NonNegative) else value
    for name, bounds in traits(value).bounds.items():
        if (number := getattr(value, name)) not in bounds:
            raise InputError(f"{name} of {type(value).__name__} must be a number {bounds}, not {number!r}.")
