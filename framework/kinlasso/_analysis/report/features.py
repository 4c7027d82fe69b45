"""The figure of the held-out loss against the number of features."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, SymmetricalLogLocator

from kinlasso._analysis.refitting import Estimator, model_of
from kinlasso._analysis.report.drawing import BLUE, GREY, ORANGE, new_figure, open_frame
from kinlasso._analysis.report.facts import OPTIMISM, excess
from kinlasso._errors import InputError, counted
from kinlasso._interfaces.findings import Panels

CLOSE = 5
"""The close-up has the panels from the first whose loss is within this many percent of the whole model's."""
MOST_LINEAR = 60
"""Past this many columns, a wide range of them is drawn on a logarithmic axis."""


def features(model: Estimator) -> Figure:
    """Plot the held-out loss against the number of input columns, to help in choosing `max_features`.

    Each point is the model projected to a panel of that many columns. A dot marks the panel that the model
    has, and a dashed line the loss of the whole model. The band is one standard error of the difference
    between the two losses. If the smallest panels are far worse than the rest, a close-up leaves them out.

    The loss is the mean deviance on the folds that also tuned the model, so it is a little optimistic.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A model that was projected: by the default strategy, or by any with a number as `max_features`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    ValueError
        If the model was not projected.

    Examples
    --------
    >>> from kinlasso import TransferRegressor, plots
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor().fit(data.X, data.y, task=data.task)
    >>> plots.features(model).savefig("features.pdf")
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
    figure = new_figure(4)
    views = figure.subplots(1, 1 + int(close_up), squeeze=False)[0]
    _draw(views[0], panels)
    views[0].set_ylabel("held-out loss")
    views[0].legend(fontsize=9, loc="upper right")
    if close_up:
        error = 100 * panels.standard_error / abs(panels.loss[-1])
        _draw(views[1], Panels(panels.features[start:], above[start:], error[start:], panels.chosen - start))
        views[0].set_title("All panels")
        views[1].set(title="Close-up", ylabel="% above the whole model")
    figure.supxlabel(OPTIMISM, fontsize=9, color=GREY)
    return figure


def _draw(axes: Axes, panels: Panels) -> None:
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
    open_frame(axes)
