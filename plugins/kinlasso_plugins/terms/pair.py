"""An interaction of two columns, as the products of a few smooth features of each."""

from dataclasses import dataclass, replace

import numpy as np

from kinlasso.plugin import Basis, Column, InputError, Knots, Levels, Product, Term
from kinlasso_plugins.terms.curve import cosines_of_ranks

MOST_COSINES, MOST_LEVELS = 2, 5


@dataclass(frozen=True)
class Pair(Term):
    """What two columns do together, beyond what each does alone.

    Each feature is the product of one feature of either column. A number has the first two cosines of a
    `Curve`, so a pair is constant beyond the outer knots. Text has the indicators of its five commonest
    levels. Each column's features are centred, and scaled to a total variance of 1.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import Column
    >>> from kinlasso_plugins.terms import Pair
    >>> age = Column("age", np.arange(20.0, 80), np.ones(60))
    >>> sex = Column("sex", np.arange(60.0) % 2, np.ones(60), ("f", "m"))
    >>> Pair().learn(age, sex)[0].names
    ('age (rank 1):sex (level 1)', 'age (rank 2):sex (level 1)')
    """

    takes = ("any", "any")

    def learn(self, *columns: Column) -> list[Basis]:
        first, second = map(margin, columns)
        if first is None or second is None:
            raise InputError(f"{columns[first is not None].name!r} hardly varies, so it cannot be in a pair.")
        return [Product(first, second)]


def margin(column: Column) -> Knots | Levels | None:
    """Learn one column's side of a pair, or return None if it has next to no variation."""
    share = column.weight / column.weight.sum()
    form = _commonest_levels(column) if column.levels else cosines_of_ranks(column, 9, MOST_COSINES)
    if form is None or form.table is None:
        return None
    features = form.evaluate({column.name: column.values})
    mean = share @ features
    table = (form.table - mean) / np.sqrt(share @ np.square(features - mean).sum(axis=1))
    return replace(form, table=table, label="level" if column.levels else "rank")


def _commonest_levels(column: Column) -> Levels | None:
    totals = np.bincount(column.values.astype(np.intp), column.weight, len(column.levels))
    if (present := np.count_nonzero(totals)) < 2:
        return None
    # Of two levels, one says it all.
    commonest = np.argsort(-totals, kind="stable")[: 1 if present == 2 else min(present, MOST_LEVELS)]
    return Levels(column.name, column.levels, 1.0 * np.equal.outer(range(len(totals)), np.sort(commonest)))
