"""The result of `effects`, and how it reads."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import counted, first_few
from kinlasso._input.labels import Label
from kinlasso._printing import Printed

SHOWN = 25
"""The printed table ends with the column that brings it to this many rows."""
NAMED = 10
"""A sentence names at most this many columns."""
REFERENCE = "reference"
"""The note of the level against which a text column's other levels are set."""
CURVE = "curve"
"""The note of a column that has no slope, but an effect at each of the knots that follow it."""
BETWEEN = "between tasks"
"""The note of an estimate whose units are the tasks."""
SEPARATES = "separates"
"""The note of a feature whose likelihood has no finite maximum in a task."""


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Printed):
    """The effects of the features, with intervals and tests. They print as a table and a sentence.

    An estimate is the change in the linear predictor for one unit of a feature, or for a level of a text
    column against its reference level, with the other features held fixed. A curve has an estimate at each
    knot, such as `age=70`, against its middle knot. Where there is no estimate, the numbers are NaN and the
    column `note` says why. A feature that "separates" a task's outcomes has none there, but counts in the
    tests and, if another task has an estimate, in the mean.

    The printed table and the plots show `step` times the estimate, or its exponential if that is a `ratio`. A
    number's step is a round one near its standard deviation, such as 10 for an age in years.

    Attributes
    ----------
    by_task : dict of ndarray
        Columns with a row for each task and feature: `task`, `feature`, `estimate`, `low`, `high`, `p`,
        `standard_error`, `method` ("maximum likelihood" or "debiased"), `note` and `step`.
    by_feature : dict of ndarray
        Columns with a row for each `feature`. `estimate`, `low`, `high` and `standard_error` are of the mean
        effect in those `tasks` that have an estimate, each weighted by its rows. `p` tests that it is 0, and
        `p_differs` that the tasks have the same effect. `q` and `q_differs` are these adjusted for the false
        discovery rate, and `stability` is the share of the folds whose model uses the feature. Those five are
        of the whole input `column`, or of a pair such as `age:dose`, so all levels or knots have the same.
        `tau` is the standard deviation of the effect between tasks, and `population_low` and
        `population_high` bound its mean in a population from which independent tasks were drawn. Then come
        `note`, `p_bends`, which tests that a column with a curve is straight in every task, `knot`
        and `step`.
    by_group : dict of ndarray
        Columns with a row for each `group` of the model's `feature_groups`: `p`, `q`, `p_differs` and
        `q_differs` test all of its features together.
    ratio : str or None
        What the exponential of an estimate is: "odds ratio", "rate ratio", "hazard ratio", or None.
    level : float
        The confidence level of the intervals.
    fdr : float
        The false discovery rate at which `sentence` names features.
    event : label or None
        Of two classes, the one whose odds are given. The tables of estimates then end with `event`.
    assumption : str or None
        What the family assumes of every effect, such as "proportional hazards". Both tables of estimates then
        have `p_assumption`, which tests that for the whole column, and `by_feature` has `q_assumption`.
    """

    by_task: dict[str, NDArray[Any]]
    by_feature: dict[str, NDArray[Any]]
    by_group: dict[str, NDArray[Any]]
    ratio: str | None
    level: float
    fdr: float
    _task_scale: Floats
    """Each task's estimates were divided by this before they were compared."""
    _pairs: tuple[str, ...]
    _remarks: tuple[str, ...]
    """Sentences on how the outcome and the weights were read."""
    event: Label | None = None
    assumption: str | None = None
    _drift: str = ""
    """How an effect changes where the assumption fails."""

    @property
    def sentence(self) -> str:
        """Which columns have an effect in common or one that differs, and which fail the `assumption`."""
        return " ".join(filter(None, [self._findings(), self._violations()]))

    def _findings(self) -> str:
        table = self.by_feature
        tested = [rows for rows in self._ranked() if np.isfinite(table["p"][rows[0]])]
        if not tested:
            return "No effect can be estimated from these rows."
        common, differ, alone, describing = list[str](), list[str](), list[str](), list[str]()
        for j, *rest in tested:
            if table["q_differs"][j] <= self.fdr:
                differ.append(table["column"][j])
            elif table["q"][j] <= self.fdr and BETWEEN in table["note"][[j, *rest]]:
                describing.append(table["column"][j])
            elif table["q"][j] <= self.fdr:
                (alone if np.isnan(table["q_differs"][j]) else common).append(table["column"][j])
        pairs = len({*table["column"][[rows[0] for rows in tested]]} & {*self._pairs})
        terms = counted(len(tested) - pairs, "column") + f" and {counted(pairs, 'pair')}" * bool(pairs)
        text = f"Of {terms}, at a false discovery rate of {_percent(self.fdr)},"
        kinds = {
            "an effect with no sign that it differs between tasks": common,
            "an effect that differs between tasks": differ,
            "an effect between tasks": describing,
            "an effect in the only task that can show it"
            if len(self._task_scale) > 1
            else "an effect": alone,
        }
        clauses = [_having(names, what) for what, names in kinds.items() if names]
        return f"{text} {'. '.join(clauses) or 'none is shown to have an effect'}."

    def _failing(self) -> list[str]:
        """Return the columns that fail the assumption, with the strongest evidence first."""
        if not self.assumption:
            return []
        table = self.by_feature
        order = np.argsort(table["p_assumption"], kind="stable")
        return [*dict.fromkeys(table["column"][order[table["q_assumption"][order] <= self.fdr]])]

    def _violations(self) -> str:
        if not self.assumption:
            return ""
        table, what = self.by_feature, self.ratio or "effect"
        if np.isnan(table["p_assumption"]).all():
            return f"These rows cannot test the assumption of {self.assumption}."
        if not (failed := self._failing()):
            return f"No column is shown to break the assumption of {self.assumption}."
        whose = f"Its {what} changes" if len(failed) == 1 else f"Their {what}s change"
        return (
            f"The assumption of {self.assumption} fails for {first_few(failed, NAMED)}."
            f" {whose} {self._drift}, and the table gives only an average."
        )

    def _per(self, row: int) -> str:
        """Word a feature's step, to follow its name. One unit goes without saying."""
        step = self.by_feature["step"][row]
        return "" if step == 1 else f", per {step:,.12g}"

    @property
    def _scaled(self) -> bool:
        return bool((self._task_scale != 1).any())

    def _ranked(self) -> list[Ints]:
        """Return the rows of `by_feature` of each input column, with the strongest evidence first."""
        table = self.by_feature
        starts = np.flatnonzero(np.r_[True, table["column"][1:] != table["column"][:-1]])
        z = np.fmax.reduceat(abs(table["estimate"] / table["standard_error"]), starts)
        order = np.lexsort((-z, np.fmin(table["p"], table["p_differs"])[starts]))
        rows = np.split(np.arange(len(table["column"])), starts[1:])
        return [rows[k] for k in order]

    def _leading(self, most: int) -> Ints:
        """Return the rows of the first columns in rank, up to `most`, and of those named as failing."""
        ranked = [self._printed(rows) for rows in self._ranked()]
        count, failing = np.searchsorted(np.cumsum([*map(len, ranked)]), most) + 1, self._failing()[:NAMED]
        later = [rows for rows in ranked[count:] if self.by_feature["column"][rows[0]] in failing]
        return np.concatenate(ranked[:count] + later)

    def _printed(self, rows: Ints) -> Ints:
        """A pair within the tasks takes one row, since its features mean little one by one."""
        if self.by_feature["column"][rows[0]] not in self._pairs:
            return rows
        between = rows[self.by_feature["note"][rows] == BETWEEN]
        return between if len(between) else rows[:1]

    def _is_abridged(self, row: int) -> bool:
        table = self.by_feature
        column = table["column"][row]
        return column in self._pairs and table["feature"][row] != column and table["note"][row] != BETWEEN

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        table, shown, count = self.by_feature, self._leading(SHOWN), len(self._task_scale)
        tests = {"q": "q", "q_differs": "q, differs"} if count > 1 else {"q": "q"}
        if np.isfinite(table["p_bends"][shown]).any():
            tests["p_bends"] = "p, bends"
        if self.assumption:
            tests["q_assumption"] = f"q, {self.assumption}"
        rows = [["feature", *self._header(), *tests.values(), *["tasks"] * (count > 1), "selected"]]
        for j, before in zip(shown, [None, *table["column"][shown]], strict=False):
            first = before != table["column"][j]  # The tests of a text column or a curve stand once.
            cells = [table["feature"][j] + self._per(j), *self._cells(table, j)]
            cells = [table["column"][j], "", "pair"] if self._is_abridged(j) else cells
            cells += [_p(table[name][j]) * first for name in tests]
            cells += [str(table["tasks"][j] or "")] * (count > 1)
            rows.append([*cells, "" if np.isnan(share := table["stability"][j]) else f"{share:.0%}" * first])
        groups = self.by_group
        for k in np.argsort(np.fmin(groups["p"], groups["p_differs"]), kind="stable")[:SHOWN]:
            cells = [groups["group"][k], "", "group"]
            cells += [_p(groups[name][k]) for name in tests if name in groups]
            rows.append(cells + [""] * (len(rows[0]) - len(cells)))
        sentences = [self.sentence, self._key(count > 1), *self._omitted(shown)]
        return rows, "<><".ljust(len(rows[0]), ">"), sentences

    def _omitted(self, shown: Ints) -> list[str]:
        count = sum(len(self._printed(rows)) for rows in self._ranked())
        return [f"These are the {len(shown)} strongest of {count:,} features."] * (len(shown) < count)

    def _header(self) -> list[str]:
        return [self.ratio or "effect", f"{_percent(self.level)} interval"]

    def _cells(self, table: dict[str, NDArray[Any]], row: int) -> list[str]:
        """Write an estimate and its interval, to the digits that the interval's width warrants."""
        if np.isnan(table["estimate"][row]):
            return ["", table["note"][row]]
        values = table["step"][row] * np.array([table[name][row] for name in ("estimate", "low", "high")])
        with np.errstate(over="ignore"):
            values = np.exp(values) if self.ratio else values
        width = min(values[2] - values[1], values[0] if self.ratio else math.inf)
        decimals = max(1 - math.floor(math.log10(width)), 2 * bool(self.ratio)) if 0 < width < math.inf else 0
        plain = [decimals < 7 and abs(v) < 1e6 and not (self.ratio and v < 10.0**-decimals) for v in values]
        estimate, low, high = (
            format(value, f".{max(decimals, 0)}f" if fixed else ".3g")
            for value, fixed in zip(values, plain, strict=True)
        )
        note = table["note"][row]
        return [estimate, f"{low} to {high}" + f" ({note})" * bool(note)]

    def _key(self, averaged: bool) -> str:
        """Say what the numbers of a table are."""
        text = f"Each {self.ratio or 'effect'} is for one unit of its feature"
        text += " or the step beside its name" * bool((self.by_feature["step"] != 1).any())
        text += ", or against the reference" * (REFERENCE in self.by_feature["note"])
        text += ", adjusted for the other features"
        if averaged:
            text += f", and is the {'geometric ' * bool(self.ratio)}mean over the tasks by their rows"
            text += ", in standard deviations of each task's y" * self._scaled
        return " ".join([f"{text}.", *self._remarks])


@dataclass(frozen=True, eq=False, repr=False)
class ByTask(Printed):
    """Each task's own estimates of the strongest features, as a table."""

    effects: Effects

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        effects, table = self.effects, self.effects.by_task
        shown, count = effects._leading(SHOWN), len(effects.by_feature["feature"])
        tests = {"p": "p"} | ({"p_assumption": f"p, {effects.assumption}"} if effects.assumption else {})
        rows = [["feature", "task", *effects._header(), *tests.values()]]
        for j in (j for j in shown if not effects._is_abridged(j)):
            own, once = range(j, len(table["task"]), count), table["note"][j] in (REFERENCE, CURVE)
            for row in own[:1] if once else own:
                task = "" if once else str(table["task"][row])
                name = table["feature"][j] + effects._per(j) if row == j else ""
                ps = ["" if once else _p(table[test][row]) for test in tests]
                rows.append([name, task, *effects._cells(table, row), *ps])
        sentences = [effects.sentence, f"{effects._key(False)} No p is adjusted for the number of tests."]
        return rows, "<<><" + ">" * len(tests), [*sentences, *effects._omitted(shown)]


def _having(names: list[str], what: str) -> str:
    return f"{len(names):,} {'has' if len(names) == 1 else 'have'} {what}: {first_few(names, NAMED)}"


def _p(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
