"""The figure of a model's curves and pairs."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kinlasso._analysis.refitting import Estimator, model_of
from kinlasso._analysis.report import drawing
from kinlasso._analysis.report.drawing import BLUE, COLOURS, GREY, plain
from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._interfaces.term import Knots
from kinlasso._model import Model
from kinlasso._model.shapes import Shape, forms, shapes_in_use

TOP = 24
_ACROSS = 3
_POINTS = 40


def curves(model: Estimator, top: int = TOP) -> Figure:
    """Plot each curve by task, and each pair, on the scale of the linear predictor.

    A curve includes its column's line, and has a mean of 0 over the training rows. It is drawn between its
    outer knots, which are marked, even if a task's own rows cover less. A pair is a map of what it adds to
    its columns' own effects, in the mean over the tasks. With several classes, each has its own panels.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A fitted model.
    top : int
        The most curves and pairs to show, of which the largest are chosen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    fitted = model_of(model)
    drawing.check_top(top)
    if not (shown := sorted(shapes_in_use(fitted)[:top], key=lambda shape: len(shape.columns))):
        raise InputError("The model is linear: it has no curve and no pair.")
    panels = [(shape, k) for shape in shown for k in range(fitted.coef.shape[1])]
    across, down = min(len(panels), _ACROSS), math.ceil(len(panels) / _ACROSS)
    figure = drawing.new_figure(0.5 + 2.6 * down, min(drawing.WIDTH, 1.5 + 3.5 * across))
    for place, (shape, k) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, place)
        (_draw_curve if len(shape.columns) == 1 else _draw_pair)(axes, fitted, shape, k)
        axes.set_xlabel(plain(shape.columns[0]))
        if fitted.classes and fitted.coef.shape[1] > 1:
            axes.set_title(plain(fitted.classes[k]), fontsize=10)
    if len(shown[0].columns) == 1 and 1 < len(fitted.tasks) <= len(COLOURS):
        lines, names = figure.axes[0].lines[: len(fitted.tasks)], list(map(plain, fitted.tasks))
        figure.legend(lines, names, loc="outside upper center", ncols=4, frameon=False)
    figure.supylabel(_unit(fitted), fontsize=10)
    return figure


def _draw_curve(axes: Axes, model: Model, shape: Shape, output: int) -> None:
    """Draw each task's curve in a colour of its own or, if they are many, thinly around their mean."""
    (column,), few = shape.columns, len(model.tasks) <= len(COLOURS)
    x = _grid(model, shape, column)
    values = _values(model, shape, output, {column: x})
    for t, own in enumerate(values.T):
        axes.plot(x, own, c=COLOURS[t] if few else BLUE, lw=1.5 if few else 0.6, alpha=1 if few else 0.3)
    if not few:
        axes.plot(x, np.average(values, axis=1, weights=model.rows), c="k", lw=2)
    axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    knots = _knots(shape, column)
    axes.plot(knots, np.zeros(len(knots)), "|", c=GREY, transform=axes.get_xaxis_transform(), ms=10)
    if column in model.schema.levels:
        drawing.name_ticks(axes.xaxis, model.schema.levels[column], 12, room=30)
    drawing.open_frame(axes)


def _draw_pair(axes: Axes, model: Model, shape: Shape, output: int) -> None:
    grids = [_grid(model, shape, column) for column in shape.columns]
    x, y = np.meshgrid(grids[0], grids[-1])
    values = _values(model, shape, output, dict(zip(shape.columns, (x.ravel(), y.ravel()), strict=True)))
    mean = np.average(values, axis=1, weights=model.rows).reshape(x.shape)
    limit = abs(mean).max() or 1.0
    mesh = axes.pcolormesh(x, y, mean, cmap="RdBu", vmin=-limit, vmax=limit, rasterized=True)
    axes.figure.colorbar(mesh)
    axes.set_ylabel(plain(shape.columns[1]))
    for axis, column in zip((axes.xaxis, axes.yaxis), shape.columns, strict=True):
        if column in model.schema.levels:
            drawing.name_ticks(axis, model.schema.levels[column], 12, room=24 if axis is axes.xaxis else None)


def _knots(shape: Shape, column: str) -> list[float]:
    own = (form for basis in shape.bases for form in forms(basis) if form.column == column)
    return sorted({knot for form in own if isinstance(form, Knots) for knot in form.knots.tolist()})


def _grid(model: Model, shape: Shape, column: str) -> Floats:
    """Return the values of a column at which to draw: its levels, or else points that include its knots."""
    schema = model.schema
    if column in schema.levels:
        return np.arange(len(schema.levels[column]), dtype=float)
    # A line in a pair spans the range of the column's first feature.
    if not (knots := _knots(shape, column)):
        j, training = schema.features_by_name[column][0], model.training
        knots = [training.low[j], training.high[j]] if training else [0, 1]
    return np.union1d(knots, np.linspace(knots[0], knots[-1], _POINTS))


def _values(model: Model, shape: Shape, output: int, at: dict[str, Floats]) -> Floats:
    """Evaluate a shape as points × tasks."""
    features = np.hstack([basis.evaluate(at) for basis in shape.bases])
    mean = model.training.mean[shape.features] if model.training else features.mean(axis=0)
    return np.asarray(model.sign * (features - mean) @ model.coef[:, output, shape.features].T)


def _unit(model: Model) -> str:
    binary = model.classes and len(model.classes) == 2 and model.coef.shape[1] == 1
    event = f" of {plain(model.classes[model.event_class])}" if binary and model.classes else ""
    return f"change in {model.family.scale}{event}"
