"""The report's figures, for notebooks and papers.

Each function returns a `matplotlib.figure.Figure`, and raises a `ValueError` that says why if there is
nothing to draw. `model` is a fitted `TransferRegressor` or `TransferClassifier`.
"""

from collections.abc import Sequence
from typing import TypeAlias

from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from kinlasso._analysis.report import coefficients as _coefficients
from kinlasso._analysis.report import links as _links
from kinlasso._analysis.report import tuning as _tuning
from kinlasso._analysis.report.errors import errors
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._model import Model

__all__ = ["coefficients", "errors", "links", "surface", "validation"]

_Fitted: TypeAlias = TransferRegressor | TransferClassifier


def coefficients(model: _Fitted, top: int = _coefficients.TOP) -> Figure:
    """The `top` strongest coefficients, per standard deviation: what is shared, and each task's departure.

    Shared is `pooled_coef_`. If the tasks' y were scaled, it is their mean, in deviations of y.
    """
    return _coefficients.coefficients(_fitted(model), top)


def validation(model: _Fitted) -> Figure:
    """The validation loss along λ in each stage, with one standard error about the best candidate's."""
    return _tuning.validation(_fitted(model))


def surface(model: _Fitted, x: str = "kappa", y: str = "delta") -> Figure:
    """The least validation loss at each pair of values that the tuning tried for two hyperparameters."""
    return _tuning.surface(_fitted(model), x, y)


def links(model: _Fitted, groups: Sequence[str] | None = None) -> Figure:
    """Who gives to whom in each of `groups`, by default the nine in which most flows.

    Colour is the flow, B^g[s, t]·‖w_s^g‖. Where there is room, a cell's number is B^g[s, t] itself.
    """
    return _links.links(_fitted(model), groups)


def _fitted(model: _Fitted) -> Model:
    check_is_fitted(model)
    return model._model
