"""Comparisons of several data sets, as one table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from scipy import stats

from kinlasso._analysis.comparison import Comparison
from kinlasso._errors import InputError
from kinlasso._input.labels import label_array
from kinlasso._printing import Printed, as_csv

_MARKS = {"better": " +", "worse": " -", "unclear": "", "reference": ""}


@dataclass(frozen=True, eq=False, repr=False)
class Combined(Printed):
    """What `combine` has gathered, which prints with a line for each data set and a column for each method.

    Attributes
    ----------
    table : dict of ndarray
        A line for each `data` set and `strategy`. It has the `measure`, which way is `better`, the `estimate`
        with its `standard_error`, and its `rank` from 1. The columns `reference`, `difference`,
        `difference_standard_error`, `low`, `high` and `finding` are as in `Comparison.differences`,
        and the reference's own finding is "reference".
    """

    table: dict[str, NDArray[Any]]

    @property
    def csv(self) -> str:
        """The `table` as CSV."""
        return as_csv(self.table) + "\n"

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        table, names = self.table, list(dict.fromkeys(self.table["strategy"]))
        cells: dict[tuple[Any, str], dict[str, str]] = {}
        used = "data", "measure", "strategy", "estimate", "standard_error", "finding"
        for data, measure, name, value, spread, finding in zip(*map(table.__getitem__, used), strict=True):
            numbers = (_rounded(value, 4), _rounded(spread, 2))
            cells.setdefault((data, measure), {})[name] = " ± ".join(numbers) + _MARKS[finding]
        rows = [["data", "measure", *map(str, names)]]
        rows += [[*map(str, key), *(own.get(name, "") for name in names)] for key, own in cells.items()]
        if all(len(own) == len(names) for own in cells.values()):  # Ranks among other rivals do not compare.
            ranks = (table["rank"][table["strategy"] == name].mean() for name in names)
            rows.append(["mean rank", "", *(f"{rank:.2f}" for rank in ranks)])
        key = f"+ is clearly better than {table['reference'][0]} on the same rows, and - clearly worse."
        return rows, "<" * len(rows[0]), [f"Each estimate has its standard error. {key}"]


def _rounded(number: float, digits: int) -> str:
    """Show so many significant digits, but write out a whole number below a million."""
    return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e6 else f"{number:#.{digits}g}".rstrip(".")


def combine(comparisons: Mapping[str, Comparison], reference: str | None = None) -> Combined:
    """Gather the comparisons of several data sets in one table, which `plots.differences` draws.

    Parameters
    ----------
    comparisons : mapping
        The result of `compare` for each data set, by its title. Their measures and methods may differ.
    reference : str, optional
        The method from which the differences are taken. By default it is the first.

    Returns
    -------
    Combined
        The table.

    Examples
    --------
    >>> from kinlasso import combine, compare
    >>> from kinlasso.datasets import make_two_stage
    >>> sets = {"small": make_two_stage(30), "large": make_two_stage(60)}
    >>> found = {name: compare(d.X, d.y, d.task, ["separate", "offset"]) for name, d in sets.items()}
    >>> combine(found).table["data"].tolist()
    ['small', 'small', 'large', 'large']
    """
    given = comparisons.values() if isinstance(comparisons, Mapping) else ()
    if not given or not all(isinstance(one, Comparison) for one in given):
        raise InputError("combine takes a mapping from each data set's title to its result of compare.")
    reference = next(iter(next(iter(given)).error)) if reference is None else reference
    lines = []
    for data, comparison in comparisons.items():
        if reference not in (ranking := comparison._ranked()).estimate:
            raise InputError(f"The comparison {data!r} has no method {reference!r}. Name another reference.")
        ranks = stats.rankdata(list(map(ranking.loss, ranking.estimate)))
        for (name, estimate), rank in zip(ranking.estimate.items(), ranks.tolist(), strict=True):
            line: dict[str, Any] = {"data": data, "strategy": name, "measure": ranking.title}
            line |= {"better": "higher" if ranking.higher_is_better else "lower", "estimate": estimate}
            line |= {"standard_error": ranking.standard_error[name], "rank": rank}
            for key, value in ranking.difference(name, reference).items():
                line["difference_standard_error" if key == "standard_error" else key] = value
            lines.append(line)
    return Combined({key: label_array([line[key] for line in lines]) for key in lines[0]})
