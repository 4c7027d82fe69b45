"""The plots of effects: a forest of intervals, and the bands of curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kinlasso._analysis.effects.result import CURVE, REFERENCE, SEPARATES, Effects
from kinlasso._analysis.report.drawing import (
    BLUE,
    COLOURS,
    GREY,
    WIDTH,
    check_result,
    check_top,
    new_figure,
    open_frame,
    plain,
)
from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError

MOST_INTERVALS = len(COLOURS)
"""With more tasks than this, each is a dot without its interval."""
_VALUES = "estimate", "low", "high"


def forest(effects: Effects, top: int = 15) -> Figure:
    """Plot the strongest effects with their intervals: the mean over the tasks, and each task's own.

    Each effect is for the same step as in the printed table. Ratios are on a log scale. With more than eight
    tasks, each is a dot without its interval. A curve shows its outer knots, and `bands` all of them.

    Parameters
    ----------
    effects : Effects
        The result of `kinlasso.effects`.
    top : int
        The number of features to show.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    check_result(effects, Effects, "effects")
    check_top(top)
    rows = np.concatenate(effects._ranked())
    table = effects.by_feature
    knot = np.r_[False, np.isfinite(table["knot"]), False]
    drawn = np.isfinite(table["estimate"]) | [SEPARATES in note for note in table["note"]]
    drawn &= ~(knot[:-2] & knot[1:-1] & knot[2:])
    rows = np.array([row for row in rows if drawn[row] and not effects._is_abridged(row)][:top], np.intp)
    if not len(rows):
        raise InputError("No effect can be estimated from these rows.")
    step, count = table["step"][rows], len(effects._task_scale)
    intervals = count if 1 < count <= MOST_INTERVALS else 0

    figure = new_figure(1.5 + max(len(rows), 3) * (0.3 + 0.06 * intervals))
    axes = figure.subplots()
    estimate, low, high = (effects.by_feature[name][rows] * step for name in _VALUES)
    heights = np.arange(len(rows)) - (0.3 if intervals else 0)
    axes.hlines(heights, low, high, color="black", linewidth=2, zorder=3)
    axes.scatter(estimate, heights, s=36, marker="D", color="black", zorder=4)
    extent = np.r_[low, high, 0]
    if count > 1:
        labels, reach = _draw_tasks(axes, effects, rows, step)
        dots = [marks for marks in axes.collections if isinstance(marks, PathCollection)]
        labels = ["mean over the tasks", *labels]
        figure.legend(dots, labels, loc="outside upper center", ncols=min(len(labels), 5), frameon=False)
        extent = np.r_[extent, reach]
    margin = 0.1 * (np.nanmax(extent) - np.nanmin(extent)) or 1
    axes.set_xlim(np.nanmin(extent) - margin, np.nanmax(extent) + margin)
    _label(axes, effects, rows)
    return figure


def bands(effects: Effects, top: int = 9) -> Figure:
    """Plot each curve against its middle knot: the mean over the tasks with its band, and each task's own.

    The band joins the intervals at the knots, so it holds at each point and not for all at once.

    Parameters
    ----------
    effects : Effects
        The result of `kinlasso.effects`.
    top : int
        The number of curves to show.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    check_result(effects, Effects, "effects")
    check_top(top)
    curves = [rows[1:] for rows in effects._ranked() if effects.by_feature["note"][rows[0]] == CURVE][:top]
    if not curves:
        raise InputError("No column is shown to bend. To draw one all the same, give it a curve in terms.")
    across = min(len(curves), 3)
    down = -(-len(curves) // across)
    figure = new_figure(0.6 + 2.8 * down, min(WIDTH, 2 + 3.5 * across))
    for place, rows in enumerate(curves):
        _draw_band(axes := figure.add_subplot(down, across, place + 1), effects, rows)
    figure.supylabel(_what(effects), fontsize=10)
    labels = [f"mean, with {100 * effects.level:g}% intervals"]
    if 1 < (count := len(effects._task_scale)) <= MOST_INTERVALS:
        labels += [plain(task, 20) for task in effects.by_task["task"].reshape(count, -1)[:, 0]]
    figure.legend(axes.lines[: len(labels)], labels, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _draw_band(axes: Axes, effects: Effects, rows: Ints) -> None:
    table, count = effects.by_feature, len(effects._task_scale)
    knots, reference = table["knot"][rows], table["note"][rows] == REFERENCE
    estimate, low, high = (np.where(reference, 0, table[name][rows]) for name in _VALUES)
    axes.fill_between(knots, low, high, color="black", alpha=0.15, linewidth=0)
    axes.plot(knots, estimate, color="black", marker=".", zorder=3)
    axes.set_ylim(axes.get_ylim())  # A small task's wild estimate may fall outside.
    if count > 1:
        own = effects.by_task["estimate"].reshape(count, -1)[:, rows] / effects._task_scale[:, None]
        colours, alpha = (COLOURS, 0.8) if count <= MOST_INTERVALS else ([BLUE] * count, 0.2)
        for values, colour in zip(np.where(reference, 0, own), colours, strict=False):
            axes.plot(knots, values, color=colour, linewidth=0.8, alpha=alpha)
    axes.axhline(0, color=GREY, linewidth=0.8)
    differs = table["q_differs"][rows[0]] <= effects.fdr
    axes.set_xlabel(plain(table["column"][rows[0]]) + " (differs)" * bool(differs))
    if effects.ratio:
        _ratio_ticks(axes.yaxis)
    open_frame(axes)


def _what(effects: Effects) -> str:
    what = (effects.ratio or "effect") + ", in standard deviations of y" * effects._scaled
    return what if effects.event is None else f"{what} of the outcome {plain(effects.event, 20)}"


def _draw_tasks(axes: Axes, effects: Effects, rows: Ints, step: Floats) -> tuple[list[str], Floats]:
    """Draw each task's estimates below the means. Return their labels, and the values to keep in view."""
    count, places = len(effects._task_scale), np.arange(len(rows))
    estimate, low, high = (
        effects.by_task[name].reshape(count, -1)[:, rows] * step / effects._task_scale[:, None]
        for name in _VALUES
    )
    finite = estimate[np.isfinite(estimate)]
    if count > MOST_INTERVALS:  # Among many tasks, a small one's wild estimate may fall outside.
        heights = np.broadcast_to(places + 0.25, estimate.shape)
        axes.scatter(estimate, heights, s=9, color=BLUE, alpha=0.5, linewidths=0)
        return ["a task's own"], np.quantile(finite, [0.03, 0.97]) if len(finite) else finite
    for t, colour in enumerate(COLOURS[:count]):
        heights = places + 0.7 * (t + 1.2) / (count + 0.2) - 0.3
        axes.hlines(heights, low[t], high[t], color=colour, linewidth=1)
        axes.scatter(estimate[t], heights, s=10, color=colour)
    return [plain(task, 20) for task in effects.by_task["task"].reshape(count, -1)[:, 0]], finite


def _label(axes: Axes, effects: Effects, rows: Ints) -> None:
    axes.axvline(0, color=GREY, linewidth=0.8)
    for place in range(0, len(rows), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_yticks(range(len(rows)), [_name(effects, row) for row in rows], fontsize=9)
    if effects.ratio:
        _ratio_ticks(axes.xaxis)
    axes.set_xlabel(f"{_what(effects)}, per unit or as labelled, with {100 * effects.level:g}% intervals")
    open_frame(axes)


def _name(effects: Effects, row: int) -> str:
    table = effects.by_feature
    name, column = plain(table["feature"][row]) + effects._per(row), table["column"][row]
    for reference in table["feature"][(table["column"] == column) & (table["note"] == REFERENCE)]:
        name += f" vs {plain(reference.removeprefix(f'{column}='), 16)}"
    marks = ["differs" if table["q_differs"][row] <= effects.fdr else "", table["note"][row]]
    marks += [f"changes {effects._drift}"] * (column in effects._failing())
    return f"{name} ({', '.join(filter(None, marks))})" if any(marks) else name


def _ratio_ticks(axis: Axis) -> None:
    """Label an axis of logarithms with round ratios."""
    ends = np.clip(axis.get_view_interval(), -200, 200)
    if np.ptp(ends) < 2:
        ratios = np.asarray(MaxNLocator(7).tick_values(*np.exp(ends)))
    elif np.ptp(ends) < 8:
        ratios = np.outer(10.0 ** np.arange(-4, 4), [1, 2, 5]).ravel()
    else:
        ratios = np.power(10.0, MaxNLocator(7, integer=True).tick_values(*ends / np.log(10)))
    ratios = ratios[(ratios >= np.exp(ends[0])) & (ratios <= np.exp(ends[1]))]
    axis.set_ticks(np.log(ratios), [f"{ratio:g}" for ratio in ratios])
