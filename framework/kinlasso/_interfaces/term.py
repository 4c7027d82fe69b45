"""Terms, which learn the features of one or two columns, and the closed forms in which a model keeps them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from kinlasso._data.arrays import Floats


class Column(NamedTuple):
    """One input column, in the training rows that have a weight and a value in all of a term's columns.

    `values` are the numbers in the user's units or, for text, each row's index into `levels`.
    """

    name: str
    values: Floats
    weight: Floats
    levels: tuple[str, ...] = ()


class _Form(ABC):
    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The input columns that the features depend on."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The names of the features."""

    @abstractmethod
    def evaluate(self, values: Mapping[str, Floats]) -> Floats:
        """Compute rows × features from each column's `Column.values`. An empty cell is NaN in both."""


@dataclass(frozen=True, eq=False)
class _OfOneColumn(_Form):
    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


@dataclass(frozen=True, eq=False)
class Line(_OfOneColumn):
    """One feature, which is a column's own number and has its name."""

    kind: Literal["line"] = field(default="line", kw_only=True, repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,)

    def evaluate(self, values: Mapping[str, Floats]) -> Floats:
        return values[self.column][:, None]


@dataclass(frozen=True, eq=False)
class Levels(_OfOneColumn):
    """Features that are looked up in a `table` of levels × features. `levels` must be the column's own.

    They are named `column (label 1)` and so on. Without a table, each level has an indicator, `column=level`.
    """

    levels: tuple[str, ...]
    table: Floats | None = None
    label: str = "score"
    kind: Literal["levels"] = field(default="levels", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.table is not None:
            _check_table(self.table, len(self.levels), f"level of {self.column!r}")

    @property
    def names(self) -> tuple[str, ...]:
        if self.table is None:
            return tuple(f"{self.column}={level}" for level in self.levels)
        return _numbered(self.column, self.label, self.table)

    def evaluate(self, values: Mapping[str, Floats]) -> Floats:
        empty = np.isnan(values[self.column])[:, None]
        index = np.nan_to_num(values[self.column]).astype(np.intp)
        found = index[:, None] == np.arange(len(self.levels)) if self.table is None else self.table[index]
        return np.where(empty, np.nan, found)


@dataclass(frozen=True, eq=False)
class Knots(_OfOneColumn):
    """Features that are linear between rising `knots`, and constant beyond the first and the last.

    The `table` has their values as knots × features. They are named `column (label 1)` and so on.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import Knots
    >>> ramp = Knots("age", np.array([40.0, 60.0]), np.array([[0.0], [1.0]]))
    >>> ramp.names, ramp.evaluate({"age": np.array([30.0, 45.0, 90.0])}).tolist()
    (('age (curve 1)',), [[0.0], [0.25], [1.0]])
    """

    knots: Floats
    table: Floats
    label: str = "curve"
    kind: Literal["knots"] = field(default="knots", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        knots = np.asarray(self.knots)
        if knots.ndim != 1 or len(knots) < 2 or not (np.isfinite(knots).all() and np.diff(knots).min() > 0):
            raise ValueError(f"The knots of {self.column!r} must be two or more finite numbers that rise.")
        _check_table(self.table, len(knots), f"knot of {self.column!r}")
        object.__setattr__(self, "knots", knots)

    @property
    def names(self) -> tuple[str, ...]:
        return _numbered(self.column, self.label, self.table)

    def evaluate(self, values: Mapping[str, Floats]) -> Floats:
        place = np.interp(values[self.column], self.knots, np.arange(len(self.knots)))
        left = np.fmax(place, 0).astype(np.intp)  # An empty cell stays NaN through its weight.
        rise = np.diff(self.table, axis=0, append=self.table[-1:])
        return np.asarray(self.table.T.take(left, 1) + (place - left) * rise.T.take(left, 1)).T


@dataclass(frozen=True, eq=False)
class Product(_Form):
    """Each feature of one form times each feature of another, named `first:second`."""

    first: Line | Levels | Knots
    second: Line | Levels | Knots
    kind: Literal["product"] = field(default="product", kw_only=True, repr=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.first.columns + self.second.columns))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{one}:{other}" for one in self.first.names for other in self.second.names)

    def evaluate(self, values: Mapping[str, Floats]) -> Floats:
        first, second = self.first.evaluate(values), self.second.evaluate(values)
        return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


Basis: TypeAlias = Line | Levels | Knots | Product
"""Features in a closed form, which a model stores and evaluates without the term that learnt them."""


class Term(ABC):
    """A rule that learns the features of one column, or of a pair, from the training rows.

    The features of one column replace its line or its levels, and those of a pair add to the columns' own.
    They form one feature group. A term never sees y, so its features can be shared by all folds. Where a cell
    is empty, each feature takes its expected value given the row's other cells.

    Attributes
    ----------
    takes : tuple of {"numbers", "levels", "any"}
        What each of the term's columns must hold. For "levels", numbers are read as labels. The default is
        one column of numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import Knots, Line, Term
    >>> class Winsorised(Term):
    ...     def learn(self, column):
    ...         name, values, weight, _ = column
    ...         low, high = ends = np.quantile(values, [0.05, 0.95], weights=weight, method="inverted_cdf")
    ...         return [Knots(name, ends, ends[:, None], "winsorised") if low < high else Line(name)]
    """

    takes: ClassVar[tuple[Literal["numbers", "levels", "any"], ...]] = ("numbers",)

    @abstractmethod
    def learn(self, *columns: Column) -> Sequence[Basis]:
        """Choose one or more forms, each of which depends on all of these columns and on no other."""


def _check_table(table: Floats, rows: int, what: str) -> None:
    shaped = isinstance(table, np.ndarray) and table.ndim == 2 and len(table) == rows and table.size
    if not (shaped and np.isfinite(table).all()):
        raise ValueError(f"The table must be an array with a row of finite numbers for each {what}.")


def _numbered(column: str, label: str, table: Floats) -> tuple[str, ...]:
    return tuple(f"{column} ({label} {k + 1})" for k in range(table.shape[1]))
