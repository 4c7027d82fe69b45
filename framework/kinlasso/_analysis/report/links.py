"""The figure of the transfer between tasks in each feature group."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from kinlasso._analysis.refitting import Estimator, model_of
from kinlasso._analysis.report import drawing
from kinlasso._analysis.report.drawing import CHARACTER, WIDTH, plain
from kinlasso._errors import InputError, nearest
from kinlasso._interfaces.findings import Transfers

MOST_GROUPS = 9


def links(model: Estimator, groups: Sequence[str] | None = None) -> Figure:
    """Plot which task transfers to which, as a heat map for each feature group.

    The colour is the flow from task s to task t in group g, `B^g[s, t]·‖w_s^g‖`. Where there is room, the
    number in a cell is `B^g[s, t]` itself.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A model fitted by a strategy that has `links_`, such as "gamtl".
    groups : sequence of str, optional
        The feature groups to show. The default is the nine with the largest total flow.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if (found := model_of(model).parts.get(Transfers)) is None:
        raise InputError(f"The strategy {model_of(model).strategy} has no links between tasks. gamtl has.")
    shown = busiest(found)[:MOST_GROUPS] if groups is None else _places(groups, found.groups)
    if not shown:
        raise InputError(
            "No task gives to another: B is zero." if groups is None else "groups names no group."
        )
    return _heat_maps(found, shown)


def _heat_maps(found: Transfers, shown: list[int]) -> Figure:
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    height = 0.8 + CHARACTER * drawing.longest(found.tasks) + rows * {1: 5, 2: 3.7, 3: 2.5}[columns]
    figure = drawing.new_figure(height, 7.5 if columns == 1 else WIDTH)
    grid = figure.add_gridspec(rows, columns)
    flow = found.flow[shown]
    for place, group in enumerate(shown):
        axes = figure.add_subplot(grid[place])
        image = drawing.heat_map(axes, flow[place], abs(flow).max(), signed=bool((flow < 0).any()))
        axes.set_title(plain(found.groups[group]), fontsize=10)
        axes.set(xticks=[], yticks=[])
        if place % columns == 0:
            drawing.name_ticks(axes.yaxis, found.tasks, min(42 // columns, 28))
        if place + columns >= len(shown):
            drawing.name_ticks(axes.xaxis, found.tasks, min(42 // columns, 28), room=80 // columns)
        if len(found.tasks) * columns <= 18:
            cells = {
                (i, j): f"{b:.2f}" for (i, j), b in np.ndenumerate(found.strength[group]) if abs(b) >= 0.005
            }
            drawing.write_in_cells(image, cells, size=8)
    figure.colorbar(image, ax=figure.axes, label="flow", aspect=20 * rows)
    figure.supxlabel("receiver", fontsize=10)
    figure.supylabel("giver", fontsize=10)
    return figure


def busiest(links: Transfers) -> list[int]:
    """Return the groups with any flow, in decreasing order of their total flow."""
    total = abs(links.flow).sum(axis=(1, 2))
    return [group for group in np.argsort(-total, kind="stable").tolist() if total[group]]


def _places(wanted: Sequence[str], known: tuple[str, ...]) -> list[int]:
    names = [wanted] if isinstance(wanted, str) else list(map(str, wanted))
    for name in names:
        if name not in known:
            raise InputError(f"The model has no feature group {name!r}.{nearest(name, known)}")
    return list(map(known.index, names))
