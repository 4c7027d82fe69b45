"""The traits that a penalty or a loss declares. They default to false, and they select the solver."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, TypeAlias, TypeVar

from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import Range
from kinlasso._interfaces.penalty import NonNegative

Outcome: TypeAlias = Literal["real", "count", "binary", "classes", "survival", "proportion"]
"""A "proportion" is a kind of y and of model. Its loss is a "binary" one, which takes soft labels."""
_Type = TypeVar("_Type", bound=type)


@dataclass(frozen=True)
class Bounds:
    """The interval of finite values that a field of a penalty or a loss may take.

    Parameters
    ----------
    low : float
        The least value.
    high : float
        The greatest value.
    strict : bool
        Whether `low` itself is excluded.

    Examples
    --------
    >>> from kinlasso.plugin import Bounds
    >>> 0 in Bounds(0, 1), 0 in Bounds(0, 1, strict=True)
    (True, False)
    """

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
        - `least_squares`: the loss is exactly ½(y − η)².
        - `outcome`: the loss models a "real" number (the default), a "count", a "binary" label, "classes" or
          "survival". This fixes the form of y, the inverse link and the measures of error.
        - `late_entry`: a survival loss reads start times from a third column of y, if there is one. Without
          this trait it is refused for such data.
        - `efron_ties`: a survival loss follows Efron's rule for ties, so its baseline hazard and its measure
          of error do too. Otherwise they follow Breslow's.
        - `hyperparameters`: a mapping from each field that tuners may search to its `Range`.
        - `bounds`: a mapping from a field to the `Bounds` outside which its value is an error.

    Returns
    -------
    callable
        The decorator, for a `NamedTuple` class.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> from kinlasso.plugin import declare, prox, value
    >>> @declare(convex=True, separable=True)
    ... class Ridge(NamedTuple):
    ...     pass
    >>> @value.register(Ridge)
    ... def _(penalty, w, lam):
    ...     return lam * w * w / 2
    >>> @prox.register(Ridge)
    ... def _(penalty, x, step, lam):
    ...     return x / (1 + step * lam)
    >>> prox(Ridge(), 3.0, 1.0, 0.5)
    2.0
    """

    def attach(kind: _Type) -> _Type:
        kind.__traits__ = Traits(**facts)  # type: ignore[attr-defined]
        return kind

    return attach


_NONE = Traits()


def traits(value: object) -> Traits:
    """Return the traits that a penalty or a loss has declared.

    Parameters
    ----------
    value : object
        A penalty, a loss, or the type of one.

    Returns
    -------
    Traits
        An object with an attribute for each trait that `declare` takes.

    Examples
    --------
    >>> from kinlasso.plugin import traits
    >>> from kinlasso_plugins.penalties import MCP
    >>> traits(MCP).separable, traits(MCP).convex
    (True, False)
    """
    return getattr(value, "__traits__", _NONE)


def check_fields(value: object) -> None:
    """Raise an `InputError` if a field of a penalty or a loss is outside its declared bounds."""
    value = value.penalty if isinstance(value, NonNegative) else value
    for name, bounds in traits(value).bounds.items():
        if (number := getattr(value, name)) not in bounds:
            raise InputError(f"{name} of {type(value).__name__} must be a number {bounds}, not {number!r}.")
