"""The result of `evaluate`, as numbers, as a table and as a sentence."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._analysis.evaluate.held_out import HeldOut
from kinlasso._analysis.evaluate.measures import measures
from kinlasso._analysis.evaluate.survival import median_event_time, risk
from kinlasso._errors import InputError, counted, first_few
from kinlasso._input.labels import Label
from kinlasso._input.numbers import as_numbers
from kinlasso._input.values import as_array
from kinlasso._model.measures import partition
from kinlasso._printing import Printed

TITLES = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "r2": "R²",
    "deviance": "deviance",
    "log_loss": "log loss",
    "auc": "AUC",
    "concordance": "concordance",
    "brier": "Brier score",
    "accuracy": "accuracy",
    "calibration_intercept": "calibration intercept",
    "calibration_slope": "calibration slope",
}
MOST_PRINTED = 30
"""With more tasks than this, only the summary is printed."""

_Line = tuple[Label | None, str, float, float, float]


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

    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        parts = {self._rows.tasks[self._rows.task[own[0]]]: own for own in partition(self._rows.task)}
        sizes = {None: len(self._rows.y)} | {task: len(own) for task, own in parts.items()}
        rows, notes, gaps = [["task", "rows", "measure", "estimate", "95% interval"]], [self.sentence], False
        for task, measure, estimate, low, high in zip(*self.table.values(), strict=True):
            if task is None or 1 < len(parts) <= MOST_PRINTED:
                name = task if task is not None else "within tasks" if len(parts) > 1 else next(iter(parts))
                start = [str(name), f"{sizes[task]:,}"] if measure == self.table["measure"][0] else ["", ""]
                interval = "–" if np.isnan(low) else f"{number(low, measure)} to {number(high, measure)}"
                rows.append([*start, TITLES[measure], number(estimate, measure), interval])
                gaps |= np.isnan(low)
        if gaps:
            notes.append("A dash marks what these rows cannot tell: they are too few, or too much alike.")
        if len(parts) > MOST_PRINTED:
            notes.append(f"Each of the {len(parts):,} tasks is in `table`, which --csv prints.")
        return rows, "<><>>", notes


def number(value: float, measure: str) -> str:
    """Format a value of a measure. Those that may be in the units of y keep significant digits."""
    if np.isnan(value):
        return "–"
    in_units = measure in ("mse", "mae", "deviance", "calibration_intercept")
    if abs(value) >= 1000 or (in_units and abs(value) < 0.01):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.2g}"
    return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


def assess(rows: HeldOut, time: Any) -> Evaluation:
    """Measure each task, and all of them within tasks."""
    rows, horizon = rows.about_event(), _horizon(rows, time)
    lines: list[_Line] = []
    shifted: dict[str, list[Label]] = {"higher": [], "lower": []}
    parts = partition(rows.task)
    for own in map(rows.select, parts):
        task, found = rows.tasks[own.task[0]], measures(own, horizon)
        lines += [(task, name, one.value, *own.interval(one)) for name, one in found.items()]
        if shift := found.get("calibration_intercept"):
            low, high = own.interval(shift, 1 - 0.05 / len(parts))  # Bonferroni's correction
            if low > 0 or high < 0:
                shifted["higher" if low > 0 else "lower"].append(task)
    summary: list[_Line] = [(None, *line[1:]) for line in lines]
    if len(parts) > 1:
        summary = [
            (None, name, one.value, *rows.interval(one)) for name, one in measures(rows, horizon).items()
        ]
    # A task whose rows all start at 0 has a Brier score, though the others may not.
    lines = [line for line in lines if line[1] in {name for _, name, *_ in summary}]
    names, kinds = ("task", "measure", "estimate", "low", "high"), (object, str, float, float, float)
    columns = zip(names, zip(*lines, *summary, strict=True), kinds, strict=True)
    table: dict[str, NDArray[Any]] = {name: np.array(column, dtype=kind) for name, column, kind in columns}
    sentence = _sentence(rows, {line[1]: line[2:] for line in summary}, shifted, horizon)
    return Evaluation(table, sentence, horizon if rows.outcome == "survival" else None, _rows=rows)


def _horizon(rows: HeldOut, time: Any) -> float:
    if time is None:
        return median_event_time(rows) if rows.outcome == "survival" else np.nan
    if rows.outcome != "survival":
        raise InputError("A time is for a survival model, and this is not one.")
    given, last = as_numbers(as_array(time).ravel(), "time"), rows.y[:, 0].max()
    if len(given) != 1 or not 0 < given[0] <= last:
        raise InputError(
            f"The time must be one number above 0, up to the last follow-up at {last:g}, not {time}."
        )
    return float(given[0])


def _sentence(
    rows: HeldOut,
    summary: dict[str, tuple[float, float, float]],
    shifted: dict[str, list[Label]],
    time: float,
) -> str:
    def stated(measure: str) -> str:
        estimate, low, high = (number(value, measure) for value in summary[measure])
        return estimate if np.isnan(summary[measure][1]) else f"{estimate} ({low} to {high})"

    several = np.ptp(rows.task) > 0
    preferred = [name for name in ("auc", "concordance", "r2") if name in summary] + list(summary)
    lead = next((name for name in preferred[:2] if not np.isnan(summary[name][0])), None)
    size = counted(len(rows.y), "observation")
    if rows.outcome == "survival":
        size += f" with {counted(int(rows.y[:, 1].sum()), 'event')}"
    within = " within tasks" if several and lead in ("auc", "concordance", "r2") else ""
    said = [f"On {size}, the {TITLES[lead]}{within} is {stated(lead)}." if lead else f"There are {size}."]
    slope, low, high = summary["calibration_slope"]
    if not np.isnan(slope):
        finding = ": the predictions vary too little" if low > 1 else ""
        if high < 1:
            finding = ": the predictions " + ("point the wrong way" if high < 0 else "are too extreme")
        said.append(f"The calibration slope is {stated('calibration_slope')}{finding}.")
    what = {"binary": f"share of {(rows.classes or [None])[-1]!r}", "survival": "rate of events"}
    sides = [
        f"{side} than predicted" + f" in {first_few(map(repr, tasks))}" * bool(several)
        for side, tasks in shifted.items()
        if tasks
    ]
    if sides:
        said.append(f"The {what.get(rows.outcome, 'outcome')} is clearly {', and '.join(sides)}.")
    elif rows.outcome == "binary" and rows.classes:
        said.append(f"The event is {rows.classes[-1]!r}.")
    if rows.outcome == "survival":
        timed = (
            "Brier score and the calibration intercept are"
            if "brier" in summary
            else "calibration intercept is"
        )
        said.append(f"The {timed} at time {time:g}.")
        if len(short := np.unique(rows.task[np.isnan(risk(rows, time))])):
            where = f" in {first_few(repr(rows.tasks[t]) for t in short)}" * bool(several)
            said.append(
                f"The model's follow-up ends before then{where}, so it predicts no risk for those rows."
            )
    return " ".join(said)
