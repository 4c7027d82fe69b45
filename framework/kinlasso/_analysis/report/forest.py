"""The forest plot of effects."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kinlasso._analysis.effects.result import REFERENCE, SEPARATES, Effects
from kinlasso._analysis.report.drawing import (
    BLUE,
    COLOURS,
    GREY,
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

    A number's effect is drawn per standard deviation within the tasks, so that features share one axis, but
    that of a level, or of a feature that is 0 or 1, is drawn whole. Ratios are on a log scale. With more than
    eight tasks, each is a dot without its interval.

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
    rows = rows[[note == "" or SEPARATES in note for note in effects.by_feature["note"][rows]]][:top]
    if not len(rows):
        raise InputError("No effect can be estimated from these rows.")
    # Units differ between features, so numbers are drawn per standard deviation. 0 and 1 stay a contrast.
    unit = np.nan_to_num(effects._feature_scale[rows], nan=1)
    count = len(effects._task_scale)
    intervals = count if 1 < count <= MOST_INTERVALS else 0

    figure = new_figure(1.5 + max(len(rows), 3) * (0.3 + 0.06 * intervals))
    axes = figure.subplots()
    estimate, low, high = (effects.by_feature[name][rows] * unit for name in _VALUES)
    heights = np.arange(len(rows)) - (0.3 if intervals else 0)
    axes.hlines(heights, low, high, color="black", linewidth=2, zorder=3)
    axes.scatter(estimate, heights, s=36, marker="D", color="black", zorder=4)
    extent = np.r_[low, high, 0]
    if count > 1:
        labels, reach = _draw_tasks(axes, effects, rows, unit)
        dots = [marks for marks in axes.collections if isinstance(marks, PathCollection)]
        labels = ["mean over the tasks", *labels]
        figure.legend(dots, labels, loc="outside upper center", ncols=min(len(labels), 5), frameon=False)
        extent = np.r_[extent, reach]
    margin = 0.1 * (np.nanmax(extent) - np.nanmin(extent)) or 1
    axes.set_xlim(np.nanmin(extent) - margin, np.nanmax(extent) + margin)
    _label(axes, effects, rows)
    return figure


def _draw_tasks(axes: Axes, effects: Effects, rows: Ints, unit: Floats) -> tuple[list[str], Floats]:
    """Draw each task's estimates below the means. Return their labels, and the values to keep in view."""
    count, places = len(effects._task_scale), np.arange(len(rows))
    estimate, low, high = (
        effects.by_task[name].reshape(count, -1)[:, rows] * unit / effects._task_scale[:, None]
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
        _ratio_ticks(axes)
    what = (effects.ratio or "effect") + ", in standard deviations of y" * effects._scaled
    if effects.event is not None:
        what += f" of the outcome {plain(effects.event, 20)}"
    contrasts = np.unique(np.isnan(effects._feature_scale[rows]))
    per = " or ".join("yes against no" if contrast else "per standard deviation" for contrast in contrasts)
    axes.set_xlabel(f"{what}, {per}, with {100 * effects.level:g}% intervals")
    open_frame(axes)


def _name(effects: Effects, row: int) -> str:
    table = effects.by_feature
    name, column = plain(table["feature"][row]), table["column"][row]
    for reference in table["feature"][(table["column"] == column) & (table["note"] == REFERENCE)]:
        name += f" vs {plain(reference.removeprefix(f'{column}='), 16)}"
    marks = ["differs" if table["q_differs"][row] <= effects.fdr else "", table["note"][row]]
    return f"{name} ({', '.join(filter(None, marks))})" if any(marks) else name


def _ratio_ticks(axes: Axes) -> None:
    """Label an axis of logarithms with round ratios."""
    ends = np.clip(axes.get_xlim(), -200, 200)
    if np.ptp(ends) < 2:
        ratios = np.asarray(MaxNLocator(7).tick_values(*np.exp(ends)))
    elif np.ptp(ends) < 8:
        ratios = np.outer(10.0 ** np.arange(-4, 4), [1, 2, 5]).ravel()
    else:
        ratios = np.power(10.0, MaxNLocator(7, integer=True).tick_values(*ends / np.log(10)))
    ratios = ratios[(ratios >= np.exp(ends[0])) & (ratios <= np.exp(ends[1]))]
    axes.set_xticks(np.log(ratios), [f"{ratio:g}" for ratio in ratios])
