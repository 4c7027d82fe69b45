"""The result of `evaluate`, as numbers, as a table and as a sentence."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._analysis.evaluate.intervals import Units
from kinlasso._data.arrays import partition
from kinlasso._errors import InputError, counted, first_few
from kinlasso._input.cells import as_numbers
from kinlasso._input.labels import Label
from kinlasso._input.values import as_array
from kinlasso._interfaces.measures import HeldOut, Measures
from kinlasso._model.intervals import USUAL_LEVEL
from kinlasso._printing import Printed

_TITLES = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "r2": "R²",
    "auc": "AUC",
    "brier": "Brier score",
    "coverage": f"coverage of {USUAL_LEVEL:.0%} intervals",
}
MOST_PRINTED = 30
"""With more tasks than this, only the summary is printed."""
_DISCRIMINATION = "auc", "concordance", "r2"

_Measured = dict[str, tuple[float, float, float]]
"""Each measure's estimate, and the ends of its interval."""


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Printed):
    """The performance of a model on rows that it never saw, which prints as a table and a sentence.

    Attributes
    ----------
    table : dict of ndarray
        The columns `task`, `measure`, `estimate`, and `low` and `high`, the ends of a 95% interval. `task` is
        None for the summary within tasks, which comes last. What the rows are too few for is NaN.
    sentence : str
        How well the model discriminates, and where its calibration is clearly off.
    time : float or None
        For survival, the horizon of the Brier score, the calibration intercept and the calibration plot.
    """

    table: dict[str, NDArray[Any]]
    sentence: str
    time: float | None
    _rows: HeldOut = field(kw_only=True)
    _measures: Measures = field(kw_only=True)

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        parts = {self._rows.tasks[self._rows.task[own[0]]]: own for own in partition(self._rows.task)}
        sizes = {None: len(self._rows.y)} | {task: len(own) for task, own in parts.items()}
        rows, notes, gaps = [["task", "rows", "measure", "estimate", "95% interval"]], [self.sentence], False
        for task, measure, estimate, low, high in zip(*self.table.values(), strict=True):
            if task is None or 1 < len(parts) <= MOST_PRINTED:
                name = task if task is not None else "within tasks" if len(parts) > 1 else next(iter(parts))
                start = [str(name), f"{sizes[task]:,}"] if measure == self.table["measure"][0] else ["", ""]
                interval = "–" if np.isnan(low) else f"{number(low, measure)} to {number(high, measure)}"
                rows.append([*start, title(measure), number(estimate, measure), interval])
                gaps |= np.isnan(low)
        if gaps:
            notes.append("A dash marks what these rows cannot tell: they are too few, or too much alike.")
        if len(parts) > MOST_PRINTED:
            notes.append(f"Each of the {len(parts):,} tasks is in `table`, which --csv prints.")
        return rows, "<><>>", notes


def title(measure: str) -> str:
    return _TITLES.get(measure, measure.replace("_", " "))


def number(value: float, measure: str) -> str:
    """Format a value of a measure. Those that may be in the units of y keep significant digits."""
    if np.isnan(value):
        return "–"
    in_units = measure in ("mse", "mae", "deviance", "pinball_loss", "calibration_intercept")
    if abs(value) >= 1000 or (in_units and abs(value) < 0.01):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.2g}"
    return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


def assess(rows: HeldOut, measures: Measures, time: Any) -> Evaluation:
    """Measure each task, and all of them within tasks."""
    horizon, parts = measures.horizon(rows, _as_time(time)), partition(rows.task)
    each = {
        rows.tasks[own.task[0]]: _measure(own, measures, horizon, len(parts))
        for own in map(rows.select, parts)
    }
    summary, _ = _measure(rows, measures, horizon, 1) if len(each) > 1 else next(iter(each.values()))
    # A task may allow a measure that the others do not, as one without late entry has a Brier score.
    lines = [(task, name, *own[name]) for task, (own, _) in each.items() for name in summary if name in own]
    lines += [(None, name, *own) for name, own in summary.items()]
    names, kinds = ("task", "measure", "estimate", "low", "high"), (object, str, float, float, float)
    columns = zip(names, zip(*lines, strict=True), kinds, strict=True)
    table: dict[str, NDArray[Any]] = {name: np.array(column, dtype=kind) for name, column, kind in columns}

    among, remarks = measures.describe(rows, horizon)
    said = [
        _discrimination(summary, counted(len(rows.y), "observation") + among, len(each) > 1),
        _slope(summary),
        _level({task: side for task, (_, side) in each.items()}, rows.event, measures.level),
        _coverage(summary),
        *remarks,
    ]
    return Evaluation(table, " ".join(filter(None, said)), horizon, _rows=rows, _measures=measures)


def _as_time(time: Any) -> float | None:
    if time is None:
        return None
    if len(given := as_numbers(as_array(time).ravel(), "time")) != 1:
        raise InputError(f"The time must be one number, not {time}.")
    return float(given[0])


def _measure(rows: HeldOut, measures: Measures, time: float | None, n_tasks: int) -> tuple[_Measured, str]:
    """Return the measures, and whether the outcome is clearly "higher" or "lower" than predicted, or ""."""
    with np.errstate(all="ignore"):  # What the rows leave undefined is NaN.
        found = measures.estimates(rows, time)
    if rows.interval is not None:
        y, (lower, upper) = rows.y[:, 0], rows.interval.T
        found["coverage"] = rows.average(1.0 * ((lower <= y) & (y <= upper)), "logit")
    units, shift = Units(rows, measures.cases(rows)), found.get("calibration_intercept", rows.undefined)
    low, high = units.interval(shift, 1 - 0.05 / n_tasks)  # Bonferroni's correction
    side = "higher" if low > 0 else "lower" if high < 0 else ""
    return {name: (one.value, *units.interval(one)) for name, one in found.items()}, side


def _stated(summary: _Measured, measure: str) -> str:
    estimate, low, high = (number(value, measure) for value in summary[measure])
    return estimate if np.isnan(summary[measure][1]) else f"{estimate} ({low} to {high})"


def _discrimination(summary: _Measured, size: str, several_tasks: bool) -> str:
    preferred = [name for name in _DISCRIMINATION if name in summary] + list(summary)
    if not (lead := next((name for name in preferred[:2] if not np.isnan(summary[name][0])), None)):
        return f"There are {size}."
    within = " within tasks" if several_tasks and lead in _DISCRIMINATION else ""
    return f"On {size}, the {title(lead)}{within} is {_stated(summary, lead)}."


def _slope(summary: _Measured) -> str:
    slope, low, high = summary.get("calibration_slope", (np.nan,) * 3)
    if np.isnan(slope):
        return ""
    finding = ": the predictions vary too little" if low > 1 else ""
    if high < 1:
        finding = ": the predictions " + ("point the wrong way" if high < 0 else "are too extreme")
    return f"The calibration slope is {_stated(summary, 'calibration_slope')}{finding}."


def _coverage(summary: _Measured) -> str:
    if not ("coverage" in summary and (summary["coverage"][2] < USUAL_LEVEL or summary["coverage"][0] == 0)):
        return ""
    return f"The {title('coverage')} is only {_stated(summary, 'coverage')}."


def _level(sides: dict[Label, str], event: Label | None, level: str) -> str:
    """Name the tasks whose outcome is clearly off, and in any case the event among two classes."""
    findings = []
    for side in "higher", "lower":
        if tasks := [repr(task) for task, own in sides.items() if own == side]:
            findings.append(f"{side} than predicted" + (f" in {first_few(tasks)}" if len(sides) > 1 else ""))
    if findings:
        return (
            f"The {level if event is None else f'share of {event!r}'} is clearly {', and '.join(findings)}."
        )
    return "" if event is None else f"The event is {event!r}."
