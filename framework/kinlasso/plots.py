"""The report's figures, for notebooks and papers.

Each function returns a matplotlib figure. If there is nothing to draw, it raises a `ValueError` that says
why.
"""

from collections.abc import Sequence
from typing import TypeAlias

from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from kinlasso._analysis.effects.result import Effects
from kinlasso._analysis.report import coefficients as _coefficients
from kinlasso._analysis.report import features as _features
from kinlasso._analysis.report import forest as _forest
from kinlasso._analysis.report import links as _links
from kinlasso._analysis.report import tuning as _tuning
from kinlasso._analysis.report.calibration import calibration
from kinlasso._analysis.report.errors import errors
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._model import Model

__all__ = ["calibration", "coefficients", "errors", "features", "forest", "links", "surface", "validation"]

_Fitted: TypeAlias = TransferRegressor | TransferClassifier


def coefficients(model: _Fitted, top: int = _coefficients.TOP) -> Figure:
    """Plot the strongest coefficients: the part that the tasks share, and each task's departure from it.

    Coefficients are per standard deviation of their feature. The shared part is `pooled_coef_`. If the tasks'
    outcomes were scaled, it is the tasks' mean instead, in standard deviations of y. It is also their mean if
    a model of several tasks was projected to fewer features, or if some tasks were rescaled. A rescaled task
    is drawn on the typical task's scale.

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

    Examples
    --------
    >>> from kinlasso import TransferRegressor, plots
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
    >>> plots.coefficients(model, top=10).savefig("coefficients.pdf")
    """
    return _coefficients.coefficients(_fitted(model), top)


def features(model: _Fitted) -> Figure:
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
    return _features.features(_fitted(model))


def forest(effects: Effects, top: int = _forest.TOP) -> Figure:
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

    Examples
    --------
    >>> from kinlasso import TransferRegressor, effects, plots
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
    >>> plots.forest(effects(model, data.X, data.y, task=data.task), top=10).savefig("forest.pdf")
    """
    return _forest.forest(effects, top)


def validation(model: _Fitted) -> Figure:
    """Plot the validation loss along λ in each stage, with one standard error around the best candidate's.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A fitted model.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> from kinlasso import TransferRegressor, plots
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
    >>> plots.validation(model).savefig("validation.pdf")
    """
    return _tuning.validation(_fitted(model))


def surface(model: _Fitted, x: str = "kappa", y: str = "delta") -> Figure:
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

    Examples
    --------
    >>> from kinlasso import TransferRegressor, plots
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor("joint").fit(data.X, data.y, task=data.task)
    >>> plots.surface(model, "kappa", "delta").savefig("surface.pdf")
    """
    return _tuning.surface(_fitted(model), x, y)


def links(model: _Fitted, groups: Sequence[str] | None = None) -> Figure:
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

    Examples
    --------
    >>> from kinlasso import TransferRegressor, plots
    >>> from kinlasso.datasets import make_gamtl
    >>> data = make_gamtl(30)
    >>> model = TransferRegressor("gamtl", feature_groups=data.feature_groups, cv=2)
    >>> plots.links(model.fit(data.X, data.y, task=data.task)).savefig("links.pdf")
    """
    return _links.links(_fitted(model), groups)


def _fitted(model: _Fitted) -> Model:
    check_is_fitted(model)
    return model._model
