"""The figure of the differences between methods in several data sets."""

import math

import numpy as np
from matplotlib.figure import Figure

from kinlasso._analysis.combined import Combined
from kinlasso._analysis.report import drawing
from kinlasso._analysis.report.drawing import BLUE, GREY, ORANGE, plain

_STYLES = {"better": (BLUE, "o"), "worse": (ORANGE, "s"), "unclear": (GREY, "D")}
_ACROSS = 3


def differences(combined: Combined) -> Figure:
    """Plot each method's difference from the reference with its 95% interval, in a panel for each data set.

    Parameters
    ----------
    combined : Combined
        The result of `kinlasso.combine`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    drawing.check_result(combined, Combined, "combine")
    table, reference = combined.table, combined.table["reference"][0]
    sets, names = (list(dict.fromkeys(table[column])) for column in ("data", "strategy"))
    names.remove(reference)
    if not names:
        raise ValueError(f"There is no method beside {reference!r}.")
    down, across = math.ceil(len(sets) / _ACROSS), min(len(sets), _ACROSS)
    figure = drawing.new_figure(0.4 + down * (1.1 + 0.3 * len(names)), 1.6 + 2.8 * across)
    panels, marks = figure.subplots(down, across, sharey=True, squeeze=False).ravel(), {}
    for axes, data in zip(panels, sets, strict=False):
        for line in np.flatnonzero((table["data"] == data) & (table["strategy"] != reference)):
            own = {column: values[line] for column, values in table.items()}
            place, (colour, shape) = names.index(own["strategy"]), _STYLES[own["finding"]]
            axes.hlines(place, own["low"], own["high"], colour)
            (marks[own["finding"]],) = axes.plot(own["difference"], place, shape, color=colour)
            axes.set_xlabel(f"{plain(own['measure'], 44)}\n({own['better']} is better)", fontsize=9)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_title(plain(data), loc="left")
        axes.locator_params("x", nbins=4)
        axes.set(yticks=range(len(names)), yticklabels=map(plain, names), ylim=(len(names) - 0.5, -0.5))
        drawing.open_frame(axes)
    for axes in panels[len(sets) :]:
        axes.remove()
    shown, title = [kind for kind in _STYLES if kind in marks], f"Difference from {plain(reference)}"
    figure.legend(
        [marks[k] for k in shown], shown, title=title, loc="outside upper center", ncols=3, frameon=False
    )
    return figure
