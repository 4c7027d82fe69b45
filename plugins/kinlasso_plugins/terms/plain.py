"""The terms that columns have by default."""

from dataclasses import dataclass

from kinlasso.plugin import Basis, Column, Levels, Line, Term


@dataclass(frozen=True)
class Linear(Term):
    """A straight line, which is the default for numbers."""

    def learn(self, *columns: Column) -> list[Basis]:
        (column,) = columns
        return [Line(column.name)]


@dataclass(frozen=True)
class Categorical(Term):
    """An indicator for each level, which is the default for text. It reads numbers as labels."""

    takes = ("levels",)

    def learn(self, *columns: Column) -> list[Basis]:
        (column,) = columns
        return [Levels(column.name, column.levels)]
