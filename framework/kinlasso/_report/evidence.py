"""The fits behind a report's held-out numbers, made with the model's own settings."""

import warnings
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from kinlasso._compare import compare
from kinlasso._comparison import BASELINES, NO_TRANSFER, Comparison
from kinlasso._errors import DataWarning
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._model import Model
from kinlasso._registry import registry


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a model's data adds to its report."""

    comparison: Comparison
    folds: int
    joint: Model | None
    """A fit of the strategy `joint`, for its scores over kappa and delta. None if nothing can be borrowed."""


def can_borrow(fitted: TransferRegressor | TransferClassifier) -> bool:
    """Whether there was a second task or a pretrained model."""
    return len(fitted._model.tasks + fitted._model.lenders) > 1 or fitted.pretrained is not None


def missing_plugins(fitted: TransferRegressor | TransferClassifier) -> list[str]:
    """What fitting a loaded model again would need, and is not installed."""
    needed = {kind: getattr(fitted, kind) for kind in ("penalty", "solver", "criterion", "tuner")}
    needed |= {"strategy": fitted._model.strategy, "loss": fitted._model.family}
    return [
        f"{kind} {name}"
        for kind, name in needed.items()
        if name not in {"auto", *(entry.name for entry in registry().entries(kind))}
    ]


def gather(fitted: TransferRegressor | TransferClassifier, arguments: dict[str, Any]) -> Evidence:
    """Compare a loaded model's strategy with the baselines. `arguments` are those of `fit`."""
    name = fitted._model.strategy
    strategy = registry().resolve("strategy", name)
    params = {key: value for key, value in (fitted.params or {}).items() if key not in strategy.constants()}
    again = clone(fitted).set_params(task_column=None, params=params)
    settings = again.get_params(deep=False) | {"family": fitted._model.family}
    del settings["strategy"]
    if not can_borrow(fitted):
        return Evidence(compare(**arguments, strategies=[name], **settings), again.cv, None)
    rivals = [*BASELINES, name, *["auto"] * (name in NO_TRANSFER)]
    comparison = compare(**arguments, strategies=rivals, **settings)

    params = {key: value for key, value in params.items() if key not in strategy.hyperparameters()}
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # `compare` has given them
        joint = again.set_params(strategy="joint", tuner="grid", params=params).fit(**arguments)
    return Evidence(comparison, again.cv, joint._model)
