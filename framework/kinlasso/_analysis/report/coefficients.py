"""The figure of shared and task-specific coefficients."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kinlasso._analysis.refitting import Estimator, model_of
from kinlasso._analysis.report import drawing
from kinlasso._analysis.report.drawing import BLUE, CHARACTER, GREY, plain
from kinlasso._data.arrays import Bools, Floats
from kinlasso._errors import InputError
from kinlasso._interfaces.findings import Panels, Scales, largest
from kinlasso._model import Model
from kinlasso._model.shapes import shapes_in_use

TOP = 25
_MARKERS = {"constant": "x", "unmeasured": "o"}


class _Strongest(NamedTuple):
    """The coefficients to draw, per standard deviation. Each is a row, and each task a column."""

    names: list[str]
    shared: Floats
    own: Floats
    borrowed: dict[str, Bools]
    """The cells about which a task's rows say nothing, by the reason."""


def coefficients(model: Estimator, top: int = TOP) -> Figure:
    """Plot the strongest coefficients: the part that the tasks share, and each task's departure from it.

    Coefficients are per standard deviation of their feature. The shared part is `pooled_coef_`. If the tasks'
    outcomes were scaled, it is the tasks' mean instead, in standard deviations of y. It is also their mean if
    a model of several tasks was projected to fewer features, or if some tasks were rescaled. A rescaled task
    is drawn on the typical task's scale. Of a curve only the line is shown; `curves` draws the whole.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A fitted model.
    top : int
        The number of coefficients to show.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    fitted = model_of(model)
    drawing.check_top(top)
    shown = _strongest(fitted, top)
    height = 1.4 + 0.21 * max(len(shown.names), 6)
    if len(fitted.tasks) == 1:
        figure = drawing.new_figure(height)
        left = figure.subplots()
    else:
        figure = drawing.new_figure(height + CHARACTER * drawing.longest(fitted.tasks))
        left, right = figure.subplots(1, 2, sharey=True, width_ratios=[2, 3])
        _draw_departures(right, shown, fitted)
    _draw_sizes(left, shown, fitted)
    return figure


def _strongest(model: Model, top: int) -> _Strongest:
    own, shared = _own_and_shared(model)
    size = (np.mean(own**2, axis=0) + shared**2) * ~model.schema.is_shaped
    curved = {shape.name for shape in shapes_in_use(model)}
    if curved and not size.any():
        raise InputError("The model has only curves and pairs, which plots.curves draws.")
    if not size.any():
        raise InputError("Every coefficient is 0: the model predicts from its intercepts alone.")
    outputs, features = largest(size, top)
    names = [model.schema.names[j] for j in features]
    names = [plain(name) + " (its line)" * (name in curved) for name in names]
    if len(shared) > 1 and model.classes:
        names = [f"{name} → {plain(model.classes[k], 14)}" for name, k in zip(names, outputs, strict=True)]
    varied, measured = model.varied[:, features].T, model.measured[:, features].T
    borrowed = {"constant": measured & ~varied, "unmeasured": ~measured}
    own, shared = own[:, outputs, features].T, shared[outputs, features]
    return _Strongest(names, model.sign * shared, model.sign * own, borrowed)


def _own_and_shared(model: Model) -> tuple[Floats, Floats]:
    """Return the tasks' coefficients and their shared part, per standard deviation and on one scale."""
    own = model.coef * model.feature_scale / (model.task_scale * _effect_sizes(model))[:, None, None]
    projected = Panels in model.parts
    # The pooled model is in units that no scaled task has, and may have features beyond the panel.
    if (model.task_scale != 1).any() or (len(model.tasks) > 1 and (projected or Scales in model.parts)):
        return own, np.average(own, axis=0, weights=model.rows)
    # A lone task's mean is its own model, which would say nothing of what it borrowed.
    shared = model.pooled_coef * model.feature_scale
    return own, shared * own.any(axis=(0, 1)) if projected else shared


def _effect_sizes(model: Model) -> Floats:
    """Return the size of each task's effects, as a multiple of the typical task's."""
    factors = model.parts[Scales].by_task if Scales in model.parts else {}
    return np.array([factors[task].effects if task in factors else 1.0 for task in model.tasks])


def _draw_sizes(axes: Axes, shown: _Strongest, model: Model) -> None:
    """Draw the shared coefficients as bars, and the tasks' own as dots."""
    own, places, alone = shown.own, np.arange(len(shown.names)), len(model.tasks) == 1
    heights = np.broadcast_to(places[:, None], own.shape)
    varied = ~np.any([*shown.borrowed.values()], axis=0)
    marks: list[Any] = [axes.barh(places, shown.shared, color="#cccccc")]
    dots: dict[str, Any] = {"s": 24 if alone else 9, "alpha": max(len(model.tasks) ** -0.3, 0.2), "lw": 0}
    marks.append(axes.scatter(own[varied], heights[varied], color=BLUE, rasterized=own.size > 1000, **dots))
    labels = ["shared", plain(model.tasks[0]) if alone and model.layout != "single" else "a task's own"]
    for reason, cells in shown.borrowed.items():
        if cells.any():
            marks.append(_mark(axes, own[cells], heights[cells], reason, 4))
            labels.append(f"{reason} in a task")
    axes.legend(marks, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.set_yticks(places, shown.names, fontsize=9)
    axes.set(xlabel=_unit(model), ylim=(len(places) - 0.5, -0.5))
    drawing.open_frame(axes)


def _draw_departures(axes: Axes, shown: _Strongest, model: Model) -> None:
    departure = shown.own - shown.shared[:, None]
    # A few extreme cells would wash out the rest.
    limit = np.quantile(abs(departure[departure != 0]), 0.99) if departure.any() else 0
    axes.figure.colorbar(drawing.heat_map(axes, departure, float(limit)), extend="both", aspect=35)
    for reason, cells in shown.borrowed.items():
        if cells.any():
            tasks, places = np.nonzero(cells.T)
            _mark(axes, tasks, places, reason, min(5, 150 / len(model.tasks)))
    axes.set(title="Task-specific: own minus shared", xlabel="task")
    drawing.name_ticks(axes.xaxis, model.tasks, 28, room=70)


def _mark(axes: Axes, x: Any, y: Any, reason: str, size: float) -> Any:
    return axes.plot(x, y, _MARKERS[reason], ms=size, c="k", mfc="none", mew=0.6, rasterized=len(x) > 1000)[0]


def _unit(model: Model) -> str:
    text = "effect of one standard deviation"
    if model.classes and len(model.classes) == 2 and model.coef.shape[1] == 1:
        text += f"\non the log odds of {plain(model.classes[model.event_class])}"
    if (model.task_scale != 1).any():
        text += ", in deviations of y"
    if (_effect_sizes(model) != 1).any():
        text += ",\non a typical task's scale"
    return text
