"""The figure of shared and task-specific coefficients."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kinlasso._analysis.report.drawing import (
    BLUE,
    CHARACTER,
    GREY,
    heat_map,
    longest,
    name_ticks,
    new_figure,
    open_frame,
    plain,
)
from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.labels import Label
from kinlasso._model import Model
from kinlasso._model.model import largest

TOP = 25


def coefficients(model: Model, top: int = TOP) -> Figure:
    if top < 1:
        raise InputError(f"top must be at least 1, not {top!r}.")
    own, shared = _own_and_shared(model)
    size = np.mean(own**2, axis=0) + shared**2
    if not size.any():
        raise InputError("Every coefficient is 0: the model predicts from its intercepts alone.")
    outputs, features = largest(size, top)
    own, shared = model.sign * own[:, outputs, features].T, model.sign * shared[outputs, features]
    varied, measured = model.varied[:, features].T, model.measured[:, features].T
    names = [plain(model.encoder.names[j]) for j in features]
    if model.outcome == "classes" and model.classes:
        names = [f"{name} → {plain(model.classes[k], 14)}" for name, k in zip(names, outputs, strict=True)]

    places, departure = np.arange(len(names)), own - shared[:, None]
    alone = len(model.tasks) == 1
    figure = new_figure(1.4 + 0.21 * max(len(names), 6) + CHARACTER * longest(model.tasks) * (not alone))
    panels = figure.subplots(1, 2 - alone, sharey=True, squeeze=False, width_ratios=[2, 3][: 2 - alone])[0]
    bars = panels[0].barh(places, shared, color="#cccccc")
    heights = np.broadcast_to(places[:, None], own.shape)
    dots = panels[0].scatter(
        own[varied],
        heights[varied],
        s=24 if alone else 9,
        color=BLUE,
        alpha=max(len(model.tasks) ** -0.3, 0.2),
        linewidths=0,
        rasterized=own.size > 1000,
    )
    marks = {}
    for state, marker, cells in ("constant", "x", measured & ~varied), ("unmeasured", "o", ~measured):
        if cells.any():
            style: dict[str, Any] = {"marker": marker, "ls": "", "color": "black", "mfc": "none", "mew": 0.6}
            style["rasterized"] = cells.sum() > 1000
            marks[f"{state} in a task"] = panels[0].plot(own[cells], heights[cells], ms=4, **style)[0]
            if not alone:
                panels[1].plot(*np.nonzero(cells.T), ms=min(5, 150 / len(model.tasks)), **style)
    panels[0].axvline(0, color=GREY, linewidth=0.8)
    panels[0].use_sticky_edges = False
    panels[0].set_yticks(places, names, fontsize=9)
    units = ", in deviations of y" * _scaled(model) + ",\non a typical task's scale" * bool(_rescaled(model))
    if model.outcome == "binary" and model.classes:
        units = f"\non the log odds of {plain(model.classes[model.event_class])}{units}"
    panels[0].set_xlabel(f"effect of one standard deviation{units}")
    labels = ["shared", plain(model.tasks[0]) if alone and model.layout != "single" else "a task's own"]
    panels[0].legend(
        [bars, dots, *marks.values()],
        [*labels, *marks],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
    )
    open_frame(panels[0])
    if not alone:
        # A few extreme cells would wash out the rest.
        limit = np.quantile(abs(departure[departure != 0]), 0.99) if departure.any() else 0
        figure.colorbar(heat_map(panels[1], departure, float(limit)), extend="both", aspect=35)
        panels[1].set(title="Task-specific: own minus shared", xlabel="task")
        name_ticks(panels[1].xaxis, model.tasks, 28, room=70)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    return figure


def _own_and_shared(model: Model) -> tuple[Floats, Floats]:
    """Return the tasks' coefficients and their shared part, per standard deviation and on one scale."""
    factors = _rescaled(model)
    scale = model.task_scale * [factors.get(task, 1.0) for task in model.tasks]
    own = model.coef * model.feature_scale / scale[:, None, None]
    projected = model.panels is not None
    # The pooled model is in units that no scaled task has, and an older one has features beyond the panel.
    if _scaled(model) or (len(model.tasks) > 1 and (projected or model.rescaling)):
        return own, np.average(own, axis=0, weights=model.rows)
    # A lone task's mean is its own model, which would say nothing of what it borrowed.
    shared = model.pooled_coef * model.feature_scale
    return own, shared * own.any(axis=(0, 1)) if projected else shared


def _scaled(model: Model) -> bool:
    return bool((model.task_scale != 1).any())


def _rescaled(model: Model) -> dict[Label, float]:
    """Return the size of the effects of those of the model's tasks in which it is not the typical one."""
    factors = (model.rescaling or {}).items()
    return {task: own.effects for task, own in factors if own.effects != 1 and task in model.tasks}
