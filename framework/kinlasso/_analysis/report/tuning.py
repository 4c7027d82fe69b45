"""A model's stored tuning scores: along λ, over two hyperparameters, and against the number of features."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, SymmetricalLogLocator

from kinlasso._analysis.refitting import Estimator, model_of
from kinlasso._analysis.report import drawing
from kinlasso._analysis.report.drawing import BLUE, GREY, ORANGE, plain
from kinlasso._analysis.report.facts import OPTIMISM, excess
from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, counted
from kinlasso._interfaces.findings import Panels

_STAGES = {"pooled": ("Pooled stage", "lambda_pool"), "task": ("The tasks' models", "lambda_task")}
MOST_CURVES = 60
CLOSE = 5
"""The close-up has the panels from the first whose loss is within this many percent of the whole model's."""
MOST_LINEAR = 60
"""Past this many columns, a wide range of them is drawn on a logarithmic axis."""


@dataclass(frozen=True, eq=False)
class ValidationCurve:
    """One candidate's validation loss along its path."""

    params: dict[str, float]
    lambdas: Floats
    loss: Floats
    standard_error: Floats

    @property
    def best(self) -> int:
        """The index of the least loss. Ties go to the smallest λ, since a path may start far above λmax."""
        return int(np.flatnonzero(np.isclose(self.loss, self.least, rtol=1e-9, atol=0))[-1])

    @property
    def least(self) -> float:
        return float(self.loss.min())


def curves(model: Estimator, stage: str = "task") -> list[ValidationCurve]:
    """Return the validation curves of one stage's candidates, the best first."""
    if not (results := model_of(model).results)["loss"]:
        return []
    columns = {name: np.array(column) for name, column in results.items()}
    if not len(rows := np.flatnonzero((columns.pop("stage") == stage) & np.isfinite(columns["loss"]))):
        return []
    columns = {name: column[rows] for name, column in columns.items()}
    lambdas, loss, error = (columns.pop(name) for name in (_STAGES[stage][1], "loss", "standard_error"))
    columns = {name: column for name, column in columns.items() if column.dtype.kind == "f"}
    # A candidate's rows are consecutive, and its λ falls.
    new = lambdas[1:] >= lambdas[:-1]
    for column in columns.values():
        new |= ~np.isclose(column[1:], column[:-1], rtol=0, atol=0, equal_nan=True)
    found = []
    for part in np.split(np.arange(len(rows)), np.flatnonzero(new) + 1):
        params = {name: float(column[part[0]]) for name, column in columns.items()}
        params = {name: value for name, value in params.items() if not np.isnan(value)}
        found.append(ValidationCurve(params, lambdas[part], loss[part], error[part]))
    return sorted(found, key=lambda curve: curve.least)


def varied(candidates: list[ValidationCurve]) -> list[str]:
    """Return the hyperparameters in which the candidates differ."""
    names = sorted({name for curve in candidates for name in curve.params})
    return [name for name in names if len({curve.params.get(name) for curve in candidates}) > 1]


def validation(model: Estimator) -> Figure:
    """Plot the validation loss along λ in each stage, with one standard error around the best candidate's.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A fitted model.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    stages = {stage: [one for one in curves(model, stage) if len(one.loss) > 1] for stage in _STAGES}
    if not (stages := {stage: found for stage, found in stages.items() if found}):
        raise InputError("The model has no validation curve, because no λ was tuned.")
    figure = drawing.new_figure(3.8)
    views = figure.subplots(1, len(stages), squeeze=False)[0]
    for axes, (stage, found) in zip(views, stages.items(), strict=True):
        title, path = _STAGES[stage]
        axes.set(title=title, xlabel=path, ylabel="validation loss", xscale="log")
        _draw_curves(axes, found)
        low, high = axes.get_xlim()
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=6))
    return figure


def _draw_curves(axes: Axes, found: list[ValidationCurve]) -> None:
    best, *others = found
    shown = _shown_steps(best)
    lambdas, loss, error = best.lambdas[shown], best.loss[shown], np.nan_to_num(best.standard_error[shown])
    axes.fill_between(lambdas, loss - error, loss + error, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(lambdas, loss, color=BLUE, zorder=3)
    setting = ", ".join(
        f"{plain(name)} = {best.params[name]:.3g}" for name in varied(found) if name in best.params
    )
    marks = axes.plot(best.lambdas[best.best], best.least, "o", color=BLUE, zorder=3)
    labels = [f"least loss: {setting}" if 0 < len(setting) < 50 else "least loss"]
    # The poor candidates' ends would flatten the part that decides.
    low, high = axes.get_ylim()
    for curve in others[:MOST_CURVES]:
        shown = _shown_steps(curve)
        (line,) = axes.plot(curve.lambdas[shown], curve.loss[shown], color=GREY, alpha=0.4, linewidth=0.7)
    if others:
        marks.append(line)
        labels.append(f"the next {min(len(others), MOST_CURVES)} candidates" if others[1:] else "the other")
        high = max(high, 2 * float(np.median([curve.least for curve in others[:MOST_CURVES]])) - low)
    axes.set_ylim(low, high + 0.2 * (high - low))
    axes.legend(marks, labels, fontsize=9, loc="upper center")
    drawing.open_frame(axes)


def _shown_steps(curve: ValidationCurve) -> slice:
    """Return the steps to draw, without a first λ far above λmax or a start where the loss is constant."""
    leap = curve.lambdas[0] > 30 * curve.lambdas[1] and curve.best > 0
    moved = ~np.isclose(curve.loss, curve.loss[0], rtol=1e-9, atol=0)
    return slice(max(int(moved.argmax()) - 1, int(leap)), None)


def surface(model: Estimator, x: str = "kappa", y: str = "delta") -> Figure:
    """Plot the least validation loss at each pair of values that was tried for two hyperparameters.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A fitted model.
    x : str
        The hyperparameter on the horizontal axis, which the tuning must have varied.
    y : str
        The hyperparameter on the vertical axis, which it must have varied too.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if not model_of(model).results["loss"]:
        raise InputError(f"The model has no tuning scores: its tuning did not vary both {x} and {y}, nor λ.")
    candidates = curves(model)
    found = [curve for curve in candidates if {x, y} <= curve.params.keys()]
    if not {x, y} <= set(varied(found)):
        others = ", ".join(varied(candidates)) or "nothing"
        raise InputError(f"The model's tuning did not vary both {x} and {y}. Besides λ, it varied {others}.")
    return _draw_surface(found, x, y)


def _draw_surface(found: list[ValidationCurve], x: str, y: str) -> Figure:
    across, column = np.unique([curve.params[x] for curve in found], return_inverse=True)
    up, row = np.unique([curve.params[y] for curve in found], return_inverse=True)
    least = np.full((len(up), len(across)), np.nan)
    np.fmin.at(least, (row, column), [curve.least for curve in found])
    above = 100 * (least - found[0].least) / (abs(found[0].least) or 1)

    figure = drawing.new_figure(3.6)
    axes = figure.subplots()
    top = max(np.nanquantile(above, 0.8), 1)  # neither hopeless corners nor tiny differences set the scale
    image = axes.imshow(
        above, "Blues_r", vmin=0, vmax=top, origin="lower", aspect="auto", interpolation="none"
    )
    axes.set_facecolor("#dddddd")
    figure.colorbar(image, label="validation loss, % above the least", extend="max")
    if max(above.shape) <= 12:
        texts = {(i, j): f"+{value:.1f}%" for (i, j), value in np.ndenumerate(above) if not np.isnan(value)}
        drawing.write_in_cells(image, texts | {(row[0], column[0]): "least"})
    for axis, values in ((axes.xaxis, across), (axes.yaxis, up)):
        drawing.name_ticks(axis, [f"{value:.3g}".replace("inf", "∞") for value in values], 12)
    axes.set(xlabel=plain(x), ylabel=plain(y))
    return figure


def features(model: Estimator) -> Figure:
    """Plot the held-out loss against the number of input columns, to help in choosing `max_features`.

    Each point is the model projected to a panel of that many columns. A dot marks the panel that the model
    has, and a dashed line the loss of the whole model. The band is one standard error of the difference
    between the two losses. If the smallest panels are far worse than the rest, a close-up leaves them out.

    The loss is the mean deviance on the folds that also tuned the model, so it is a little optimistic.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A model that was projected, by the default strategy or by any with a number as `max_features`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if (panels := model_of(model).parts.get(Panels)) is None:
        raise InputError(
            "The model was not projected to fewer features, so it has no panels to compare. Fit it with a"
            " number as max_features."
        )
    above = excess(panels)
    start = min(int(np.argmax(above <= CLOSE)), panels.chosen, len(above) - 2)
    # The smallest panels' losses can flatten the part that decides, which then gets a close-up.
    close_up = start > 0 and np.isfinite(above[start:]).all()
    figure = drawing.new_figure(4)
    views = figure.subplots(1, 1 + int(close_up), squeeze=False)[0]
    _draw_panels(views[0], panels)
    views[0].set_ylabel("held-out loss")
    views[0].legend(fontsize=9, loc="upper right")
    if close_up:
        error = 100 * panels.standard_error / abs(panels.loss[-1])
        near = Panels(panels.features[start:], above[start:], error[start:], panels.chosen - start)
        _draw_panels(views[1], near)
        views[0].set_title("All panels")
        views[1].set(title="Close-up", ylabel="% above the whole model")
    figure.supxlabel(OPTIMISM, fontsize=9, color=GREY)
    return figure


def _draw_panels(axes: Axes, panels: Panels) -> None:
    counts, loss, error, chosen = panels.features, panels.loss, panels.standard_error, panels.chosen
    axes.plot(counts, loss, ".-", color=BLUE, zorder=3)
    kept, whole = (counted(int(counts[place]), "column") for place in (chosen, -1))
    axes.plot(counts[chosen], loss[chosen], "o", color=ORANGE, ms=9, zorder=4, label=f"chosen: {kept}")
    axes.axhline(loss[-1], color=GREY, linestyle="--", linewidth=1, label=f"whole model: {whole}")
    if np.isfinite(error).any():
        label = "one standard error of the difference"
        axes.fill_between(counts, loss - error, loss + error, color=BLUE, alpha=0.15, lw=0, label=label)
    if counts[-1] > max(MOST_LINEAR, 10 * counts[0]):
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)  # a panel may have no column
        steps = (1, 3) if counts[-1] < 1000 * max(counts[0], 1) else (1,)
        axes.xaxis.set_major_locator(SymmetricalLogLocator(subs=steps, linthresh=1, base=10))
        axes.set_xlim(0.8 * counts[0] or -0.3, 1.25 * counts[-1])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("input columns in use (max_features)")
    drawing.open_frame(axes)
