"""The fits behind a report's held-out numbers, made with the model's own settings."""

import warnings
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from kinlasso._analysis.compare import compare
from kinlasso._analysis.comparison import BASELINES, NO_TRANSFER, Comparison
from kinlasso._errors import DataWarning
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._interfaces.registry import registry
from kinlasso._model import Model


@dataclass(frozen=True, eq=False)
class Evidence:
    """The results of fitting a model again to its data, for the report."""

    comparison: Comparison
    folds: int
    retuned: bool
    """Whether the default tuner or criterion stood in for the model's."""
    joint: Model | None
    """A fit of `joint` gives scores over kappa and delta. It is None if nothing can be borrowed."""


def can_borrow(fitted: TransferRegressor | TransferClassifier) -> bool:
    """Tell whether there was a second task or a pretrained model."""
    return len(fitted._model.tasks + fitted._model.lenders) > 1 or fitted.pretrained is not None


def missing_plugins(fitted: TransferRegressor | TransferClassifier) -> list[str]:
    """List the plugins that refitting a loaded model would need, and that are not installed."""
    needed = {"strategy": fitted._model.strategy, "penalty": fitted.penalty, "loss": fitted._model.family}
    return [f"{kind} {name}" for kind, name in needed.items() if not _installed(kind, name)]


def gather(fitted: TransferRegressor | TransferClassifier, arguments: dict[str, Any]) -> Evidence:
    """Compare a loaded model's strategy with the baselines. `arguments` are those of `fit`."""
    model = fitted._model
    strategy = registry().resolve("strategy", model.strategy)
    params = {key: value for key, value in (fitted.params or {}).items() if key not in strategy.constants()}
    again = clone(fitted).set_params(task_column=None, params=params, solver="auto", tuner="grid")
    # A file holds neither a study nor a criterion's fields. A study may also have chosen the penalty.
    searched = fitted.tuner not in ("auto", "grid")
    if searched and model.penalty != strategy.penalty and _installed("penalty", model.penalty):
        again.set_params(penalty=model.penalty)
    if not _installed("criterion", fitted.criterion):
        again.set_params(criterion="auto")
    retuned = searched or again.criterion != fitted.criterion

    settings = again.get_params(deep=False) | {"family": model.family}
    del settings["strategy"]
    if not can_borrow(fitted):
        return Evidence(
            compare(**arguments, strategies=[model.strategy], **settings), again.cv, retuned, None
        )
    rivals = [*BASELINES, model.strategy, *["auto"] * (model.strategy in NO_TRANSFER)]
    comparison = compare(**arguments, strategies=rivals, **settings)

    params = {key: value for key, value in params.items() if key not in strategy.hyperparameters()}
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # `compare` has given them
        joint = again.set_params(strategy="joint", params=params).fit(**arguments)
    return Evidence(comparison, again.cv, retuned, joint._model)


def _installed(kind: str, name: str) -> bool:
    return name in {"auto", *(entry.name for entry in registry().entries(kind))}
