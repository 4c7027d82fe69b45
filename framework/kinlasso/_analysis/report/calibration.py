"""The calibration figure: observed against predicted outcomes, and each task's intercept and slope."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kinlasso._analysis.evaluate.evaluation import Evaluation, title
from kinlasso._analysis.evaluate.intervals import FEWEST_CASES, Units
from kinlasso._analysis.report.drawing import (
    BLUE,
    COLOURS,
    GREY,
    check_result,
    name_ticks,
    new_figure,
    open_frame,
    plain,
)
from kinlasso._data.arrays import Floats, partition
from kinlasso._errors import InputError
from kinlasso._interfaces.measures import CalibrationCurve, Estimate, Measures

MOST_NAMED = 25
_Z = 1.96


def calibration(evaluation: Evaluation) -> Figure:
    """Plot the observed outcome against the predicted one, and each task's calibration intercept and slope.

    The rows of all tasks are sorted by their prediction into at most ten bins of equal weight. Each bin has a
    95% interval. For survival, the observed risk is the Kaplan–Meier estimate at the evaluation's `time`.
    With more than two classes, each of the six commonest has a curve.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `kinlasso.evaluate`, or of a comparison's `evaluation`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    check_result(evaluation, Evaluation, "evaluate")
    if not hasattr(evaluation, "_measures"):  # An old pickle has none.
        raise InputError("This evaluation holds no predictions to plot. Run evaluate again to get them.")
    figure, table = new_figure(4.4), evaluation.table
    shown = [name for name in ("calibration_intercept", "calibration_slope") if name in table["measure"]]
    if np.ptp(evaluation._rows.task) == 0:
        figure.set_figwidth(4.8)
        shown = []
    left, *others = figure.subplots(1, 1 + len(shown), width_ratios=[2, *[1] * len(shown)], squeeze=False)[0]
    _curves(left, evaluation)
    for axes, measure in zip(others, shown, strict=True):
        _by_task(axes, evaluation, measure, named=axes is others[0])
    return figure


def binned(curve: CalibrationCurve, measures: Measures) -> Floats:
    """Return a column for each bin: its mean prediction, its observed outcome and that one's interval."""
    rows, points = curve.rows, []
    if not len(rows.y):
        return np.empty((4, 0))
    count = int(np.clip(Units(rows).count // 20, 2, 10))
    edges = np.quantile(curve.rank, np.arange(1, count) / count, weights=rows.weight, method="inverted_cdf")
    for index in partition(np.searchsorted(edges, curve.rank)):
        own = rows.select(index)
        units = Units(own, measures.cases(own))
        if units.count >= FEWEST_CASES:  # Otherwise its point would show a few people's outcomes.
            observed = curve.observed(index)
            points.append(
                [own.average(curve.predicted[index]).value, observed.value, *_interval(units, observed)]
            )
    return np.reshape(points, (-1, 4)).T


def _interval(units: Units, observed: Estimate) -> tuple[float, float]:
    """Return a t interval or, for a probability, Wilson's at the effective sample size."""
    if observed.link != "logit":
        return units.interval(observed)
    share, error = float(np.clip(observed.value, 0, 1)), units.standard_error(observed)[0]
    size = share * (1 - share) / error**2 if 1e-9 < share < 1 - 1e-9 else units.count
    centre, half = share * size + _Z**2 / 2, _Z * np.sqrt(share * (1 - share) * size + _Z**2 / 4)
    return (centre - half) / (size + _Z**2), (centre + half) / (size + _Z**2)


def _curves(axes: Axes, evaluation: Evaluation) -> None:
    curves, marks = evaluation._measures.curves(evaluation._rows, evaluation.time), []
    for curve, colour in zip(curves, itertools.cycle(COLOURS)):
        predicted, observed, low, high = binned(curve, evaluation._measures)
        axes.vlines(predicted, low, high, colour, alpha=0.5)
        marks += axes.plot(predicted, observed, "o-", color=colour, markersize=4, linewidth=1)
    if len(curves) > 1:
        axes.legend(marks, [plain(curve.label) for curve in curves], frameon=False, loc="upper left")
    ends = *axes.get_xlim(), *axes.get_ylim()
    limits = min(ends), max(ends)
    axes.plot(limits, limits, "--", color=GREY, linewidth=1, zorder=0)
    what = plain(curves[0].quantity, most=44)
    axes.set(xlim=limits, ylim=limits, xlabel=f"predicted {what}", ylabel=f"observed {what}")
    axes.set_title("All rows", loc="left")
    open_frame(axes)


def _by_task(axes: Axes, evaluation: Evaluation, measure: str, named: bool) -> None:
    own = evaluation.table["measure"] == measure
    task, estimate, low, high = (
        evaluation.table[name][own][:-1] for name in ("task", "estimate", "low", "high")
    )
    axes.axvline(measure == "calibration_slope", linestyle="--", color=GREY, linewidth=1)
    axes.hlines(range(len(task)), low, high, BLUE, alpha=0.5)
    axes.plot(estimate, range(len(task)), "o", color=BLUE, markersize=4 if len(task) <= MOST_NAMED else 2)
    axes.set(xlabel=title(measure), ylim=(len(task) - 0.5, -0.5), yticks=[])
    if named:
        name_ticks(axes.yaxis, task.tolist(), MOST_NAMED)
        axes.set_title("Each task", loc="left")
    open_frame(axes)
