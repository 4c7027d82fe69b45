"""The calibration figure: observed against predicted outcomes, and each task's intercept and slope."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kinlasso._analysis.evaluate.evaluation import TITLES, Evaluation
from kinlasso._analysis.evaluate.held_out import FEWEST_CASES, Estimate, HeldOut
from kinlasso._analysis.evaluate.measures import one_against_rest
from kinlasso._analysis.evaluate.survival import followed, observed_risk, risk
from kinlasso._analysis.report.drawing import BLUE, GREY, ORANGE, name_ticks, new_figure, open_frame, plain
from kinlasso._data.arrays import Floats
from kinlasso._model.measures import partition, ranks
from kinlasso._model.prediction import mean

MOST_NAMED = 25
_COLOURS = BLUE, ORANGE, "#009e73", "#cc79a7", "#d55e00", "#56b4e9"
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

    Examples
    --------
    >>> from kinlasso import TransferRegressor, evaluate, plots
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor("offset").fit(data.X[::2], data.y[::2], task=data.task[::2])
    >>> evaluation = evaluate(model, data.X[1::2], data.y[1::2], task=data.task[1::2])
    >>> plots.calibration(evaluation).savefig("calibration.pdf")
    """
    figure, table = new_figure(4.4), evaluation.table
    shown = [name for name in ("calibration_intercept", "calibration_slope") if name in table["measure"]]
    if np.ptp(evaluation._rows.task) == 0:
        figure.set_figwidth(4.8)
        shown = []
    left, *others = figure.subplots(1, 1 + len(shown), width_ratios=[2, *[1] * len(shown)], squeeze=False)[0]
    _curves(left, evaluation._rows, evaluation.time)
    for axes, measure in zip(others, shown, strict=True):
        _by_task(axes, evaluation, measure, named=axes is others[0])
    return figure


def binned(rows: HeldOut, time: float | None) -> Floats:
    """Return a column for each bin: its mean prediction, its observed outcome and that one's interval."""
    y = rows.y[:, 0]
    if time is not None:
        if not len((rows := followed(rows, time)).y):
            return np.empty((4, 0))
        predicted = risk(rows, time)
    else:
        predicted = mean("proportion" if rows.outcome == "binary" else rows.outcome, rows.eta)
    if np.ptp(rows.scale) > 0:
        within = rows.centred(predicted, rows.task)
        predicted, y = within / rows.scale, (y - predicted + within) / rows.scale
    count = int(np.clip(rows.count() // 20, 2, 10))
    unit = rows.natural_unit / (rows.scale.mean() if np.ptp(rows.scale) > 0 else 1)
    rank = ranks(predicted, unit if rows.outcome == "real" else 1e-3)
    edges = np.quantile(rank, np.arange(1, count) / count, weights=rows.weight, method="inverted_cdf")
    points = []
    for index in partition(np.searchsorted(edges, rank)):
        if (
            own := rows.select(index)
        ).count() < FEWEST_CASES:  # Its point would show a few people's outcomes.
            continue
        observed = own.average(y[index]) if time is None else observed_risk(own, time)
        points.append([own.average(predicted[index]).value, observed.value, *_interval(own, observed)])
    return np.reshape(points, (-1, 4)).T


def _interval(rows: HeldOut, observed: Estimate) -> tuple[float, float]:
    """Return a t interval or, for a probability, Wilson's at the effective sample size."""
    if rows.outcome in ("real", "count"):
        return rows.interval(observed._replace(link="log" if rows.outcome == "count" else "identity"))
    share, error = float(np.clip(observed.value, 0, 1)), rows.standard_error(observed)[0]
    size = share * (1 - share) / error**2 if 1e-9 < share < 1 - 1e-9 else rows.count()
    centre, half = share * size + _Z**2 / 2, _Z * np.sqrt(share * (1 - share) * size + _Z**2 / 4)
    return (centre - half) / (size + _Z**2), (centre + half) / (size + _Z**2)


def _curves(axes: Axes, rows: HeldOut, time: float | None) -> None:
    curves = {"": rows}
    if rows.outcome == "classes" and rows.classes:
        commonest = np.argsort(-np.bincount(rows.y[:, 0].astype(np.intp), rows.weight), kind="stable")
        curves = {str(rows.classes[k]): one_against_rest(rows, k) for k in sorted(commonest[: len(_COLOURS)])}
    marks = []
    for own, colour in zip(curves.values(), itertools.cycle(_COLOURS)):
        predicted, observed, low, high = binned(own, time)
        axes.vlines(predicted, low, high, colour, alpha=0.5)
        marks += axes.plot(predicted, observed, "o-", color=colour, markersize=4, linewidth=1)
    if len(curves) > 1:
        axes.legend(marks, map(plain, curves), frameon=False, loc="upper left")
    ends = *axes.get_xlim(), *axes.get_ylim()
    limits = min(ends), max(ends)
    axes.plot(limits, limits, "--", color=GREY, linewidth=1, zorder=0)
    what = {"real": "mean", "count": "mean" if rows.response.error else "mean count"}.get(
        rows.outcome, "probability"
    )
    if time is not None:
        what = f"risk by time {time:g}"
    elif rows.outcome == "binary" and rows.classes:
        what = f"probability of {plain(rows.classes[1])}"
    elif np.ptp(rows.scale) > 0:
        what = "mean, standardised in each task"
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
    axes.set(xlabel=TITLES[measure], ylim=(len(task) - 0.5, -0.5), yticks=[])
    if named:
        name_ticks(axes.yaxis, task.tolist(), MOST_NAMED)
        axes.set_title("Each task", loc="left")
    open_frame(axes)
