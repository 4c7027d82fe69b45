"""The forest plot of effects."""

from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kinlasso._analysis.effects.result import SEPARATES, Effects
from kinlasso._analysis.report.drawing import BLUE, GREY, ORANGE, new_figure, open_frame, plain
from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError

TOP = 15
MOST_INTERVALS = 8
"""With more tasks than this, each is a dot without its interval."""
_TASK_COLOURS = BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", GREY


def forest(effects: Effects, top: int = TOP) -> Figure:
    if not isinstance(effects, Effects):
        raise InputError(f"A forest plot takes the result of kinlasso.effects, not {type(effects).__name__}.")
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"top must be at least 1, not {top!r}.")
    table = effects.by_feature
    rows = np.concatenate(effects._ranked())
    rows = rows[[note == "" or SEPARATES in note for note in table["note"][rows]]][:top]
    if not len(rows):
        raise InputError("No effect can be estimated from these rows.")
    # Units differ between features, so numbers are drawn per standard deviation. 0 and 1 stay a contrast.
    is_contrast = np.isnan(effects._feature_scale[rows])
    unit = np.where(is_contrast, 1, effects._feature_scale[rows])
    count, places = len(effects._task_scale), np.arange(len(rows))

    figure = new_figure(1.5 + max(len(rows), 3) * (0.3 + 0.06 * count * (1 < count <= MOST_INTERVALS)))
    axes = figure.subplots()
    estimate, low, high = (table[name][rows] * unit for name in ("estimate", "low", "high"))
    heights = places - 0.3 * (1 < count <= MOST_INTERVALS)
    axes.hlines(heights, low, high, color="black", linewidth=2, zorder=3)
    handles = [axes.scatter(estimate, heights, s=36, marker="D", color="black", zorder=4)]
    labels, extent = ["mean over the tasks"], [low, high, np.zeros(1)]
    if count > 1:
        own = _draw_tasks(axes, effects, rows, unit, handles, labels)
        # Among many tasks, a small one's wild estimate may fall outside.
        if len(own := own[np.isfinite(own)]):
            extent.append(np.quantile(own, [0, 1] if count <= MOST_INTERVALS else [0.03, 0.97]))
        figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 5), frameon=False)
    left, right = np.nanmin(np.concatenate(extent)), np.nanmax(np.concatenate(extent))
    margin = 0.1 * (right - left) or 1
    axes.set_xlim(left - margin, right + margin)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for place in places[::2]:
        axes.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_yticks(places, [_name(effects, row) for row in rows], fontsize=9)
    if effects.ratio:
        _ratio_ticks(axes)
    per = " or ".join(
        "yes against no" if kind else "per standard deviation" for kind in np.unique(is_contrast)
    )
    of_y = ", in standard deviations of y" * effects._scaled
    if effects.event is not None:
        of_y += f" of the outcome {plain(effects.event, 20)}"
    axes.set_xlabel(f"{effects.ratio or 'effect'}{of_y}, {per}, with {100 * effects.level:g}% intervals")
    open_frame(axes)
    return figure


def _draw_tasks(
    axes: Axes, effects: Effects, rows: Ints, unit: Floats, handles: list[PathCollection], labels: list[str]
) -> Floats:
    """Draw each task's estimates below the means, add them to the legend, and return them."""
    count, places = len(effects._task_scale), np.arange(len(rows))
    estimate, low, high = (
        effects.by_task[name].reshape(count, -1)[:, rows] * unit / effects._task_scale[:, None]
        for name in ("estimate", "low", "high")
    )
    if count > MOST_INTERVALS:
        heights = np.broadcast_to(places + 0.25, estimate.shape)
        handles.append(axes.scatter(estimate, heights, s=9, color=BLUE, alpha=0.5, linewidths=0))
        labels.append("a task's own")
        return np.asarray(estimate)
    for t, task in enumerate(effects.by_task["task"].reshape(count, -1)[:, 0]):
        heights = places + 0.7 * (t + 1.2) / (count + 0.2) - 0.3
        axes.hlines(heights, low[t], high[t], color=_TASK_COLOURS[t], linewidth=1)
        handles.append(axes.scatter(estimate[t], heights, s=10, color=_TASK_COLOURS[t]))
        labels.append(plain(task, 20))
    return np.asarray(estimate)


def _name(effects: Effects, row: int) -> str:
    table = effects.by_feature
    name = plain(table["feature"][row])
    if table["feature"][row] != (column := table["column"][row]):
        reference = table["feature"][np.argmax(table["column"] == column)]
        name += f" vs {plain(reference[len(column) + 1 :], 16)}"
    marks = [*["differs"] * bool(table["q_differs"][row] <= effects.fdr), *filter(None, [table["note"][row]])]
    return f"{name} ({', '.join(marks)})" if marks else name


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
