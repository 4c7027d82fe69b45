"""The figure of held-out errors."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from kinlasso._analysis.comparison import Comparison
from kinlasso._analysis.report import drawing
from kinlasso._analysis.report.drawing import CHARACTER, COLOURS, GREY, ORANGE, plain

MOST_NAMED = 40


def errors(comparison: Comparison) -> Figure:
    """Plot each strategy's held-out error, over all rows and in each task.

    A task's error is shown relative to its error under "separate", or else under the first strategy. If
    there are more than 40 tasks, they are sorted by that ratio and not named.

    Parameters
    ----------
    comparison : Comparison
        The result of `kinlasso.compare`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    drawing.check_result(comparison, Comparison, "compare")
    names = list(comparison.error)
    spare = itertools.cycle(colour for colour in COLOURS if colour not in (GREY, ORANGE))
    colours = {name: {"separate": GREY, "pooled": ORANGE}.get(name) or next(spare) for name in names}
    tasks = list(comparison.by_task[names[0]])
    figure = drawing.new_figure(3.9 + CHARACTER * drawing.longest(tasks) * (1 < len(tasks) <= MOST_NAMED))
    if len(names) > 1 and len(tasks) > 1:
        overall, by_task = figure.subplots(1, 2, width_ratios=[max(len(names), 3), 9])
        _by_task(by_task, comparison, colours)
    else:
        figure.set_figwidth(2 + len(names))
        overall = figure.subplots()
    _overall(overall, comparison, colours)
    return figure


def _overall(axes: Axes, comparison: Comparison, colours: dict[str, str]) -> None:
    bars = axes.bar(
        range(len(colours)),
        list(comparison.error.values()),
        yerr=list(comparison.standard_error.values()),
        color=list(colours.values()),
    )
    axes.bar_label(bars, fmt="%.4g" if max(comparison.error.values()) >= 1 else "%.3g", padding=2)
    axes.margins(y=0.1)
    axes.set_title("All rows", loc="left")
    axes.set(ylabel=f"held-out {comparison.measure}".replace(" over ", "\nover "))
    drawing.name_ticks(axes.xaxis, list(colours), len(colours), room=30)
    drawing.open_frame(axes)


def _by_task(axes: Axes, comparison: Comparison, colours: dict[str, str]) -> None:
    reference = "separate" if "separate" in colours else next(iter(colours))
    tasks = list(comparison.by_task[reference])
    error = {name: np.array(list(own.values())) for name, own in comparison.by_task.items()}
    # An error of 0, as for a constant y, has no place on a scale of ratios.
    error = {name: np.where(own > 0, own, np.nan) for name, own in error.items()}
    shares = {name: own / error[reference] for name, own in error.items() if name != reference}
    named = len(tasks) <= MOST_NAMED
    last = list(shares)[-1]
    order = np.arange(len(tasks)) if named else np.argsort(shares[last])

    marks = [axes.axhline(1, color=colours[reference])]
    for (name, share), marker in zip(shares.items(), itertools.cycle("Dos^v")):
        size = (6 if named else 3.5) - (marker == "D")
        marks += axes.plot(share[order], marker, color=colours[name], markersize=size)
    axes.vlines(range(len(tasks)), 1, shares[last][order], colours[last], alpha=0.3, zorder=1)
    axes.set_title("Each task", loc="left")
    axes.set(ylabel=f"error, as a share of {plain(reference)}", yscale="log")
    low, high = axes.get_ylim()
    ticks = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
    axes.yaxis.set_major_locator(ticks if high > 8 * low else MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if high > 1.2 * low else 1))
    axes.set_xlim(-0.6, len(tasks) - 0.4)
    if named:
        drawing.name_ticks(axes.xaxis, tasks, MOST_NAMED, room=90)
        axes.set_xlabel("task")
    else:
        axes.set(xticks=[], xlabel=f"{len(tasks):,} tasks, sorted by the share of {plain(last)}")
    labels = map(plain, [reference, *shares])
    axes.legend(marks, labels, loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3, frameon=False)
    drawing.open_frame(axes)
