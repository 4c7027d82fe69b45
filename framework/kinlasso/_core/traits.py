"""What a penalty or a loss can do. Traits default to false, and they pick the solver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from kinlasso._core.hyperparameters import Range

Outcome: TypeAlias = Literal["real", "count", "binary", "classes", "survival"]
_Type = TypeVar("_Type", bound=type)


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
