"""Fits of a model's settings to parts of the rows, which comparisons and intervals share."""

from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from kinlasso._data.arrays import Bools
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.arguments import Arguments
from kinlasso._input.observations import Observations
from kinlasso._input.outcomes import family_for, looks_categorical, y_columns
from kinlasso._input.task_order import Declared
from kinlasso._interfaces.registry import registry
from kinlasso._model import Model
from kinlasso._model.fitting import fit_model
from kinlasso._model.repeated_warnings import RepeatedWarnings
from kinlasso._model.table import TaskOrder
from kinlasso._search.progress import listen

Estimator: TypeAlias = TransferRegressor | TransferClassifier


def estimator_for(y: Any, n_rows: int, settings: dict[str, Any]) -> Estimator:
    """Make the estimator for the family among the settings, or else for the one that y suggests."""
    if (choice := settings.pop("family", None)) is None:
        choice = "multinomial" if looks_categorical(y_columns(y, n_rows)) else "gaussian"
    if (family := family_for(choice, y)).has_classes:
        return TransferClassifier(family=family, **settings)
    return TransferRegressor(family=choice, **settings)


def model_of(fitted: Estimator) -> Model:
    """Return the model of a fitted estimator, and refuse anything else."""
    if not isinstance(fitted, TransferRegressor | TransferClassifier):
        raise InputError(
            f"The model must be a fitted kinlasso estimator, not {type(fitted).__name__}."
            " kinlasso.load reads one from a file."
        )
    check_is_fitted(fitted)
    return fitted._model


def missing_plugins(fitted: Estimator) -> list[str]:
    """List the plugins that refitting a loaded model would need, and that are not installed."""
    needed = {"strategy": fitted.strategy, "penalty": fitted.penalty, "family": fitted.family}
    return [f"{kind} {name}" for kind, name in needed.items() if not _available(kind, name)]


def same_settings(fitted: Estimator) -> Estimator:
    """Return an estimator that would fit as this one did. The grid stands in for any other tuner.

    A file holds neither a study nor a plugin's fields, and fits to other rows must not join a stored study.
    """
    model, again = model_of(fitted), clone(fitted)
    if missing := missing_plugins(fitted):
        raise InputError(
            f"Fitting this model again needs the {' and the '.join(missing)}. Install it or, if it was an"
            " object, which no file holds, give it again with set_params."
        )
    if fitted.tuner not in ("auto", "grid"):  # A study may have chosen the strategy and the penalty.
        if _available("strategy", model.strategy):
            again.set_params(strategy=model.strategy)
        usual = registry().resolve("strategy", again.strategy).penalty
        if isinstance(again.penalty, str) and model.penalty != usual and _available("penalty", model.penalty):
            again.set_params(penalty=model.penalty)
    if declared := model.parts.get(TaskOrder):  # These rows' column may not declare it again.
        again.set_params(task_order=Declared(declared.labels))
    constants = registry().resolve("strategy", again.strategy).constants()
    absent = {kind: "auto" for kind in ("solver", "criterion") if not _available(kind, getattr(again, kind))}
    params = {name: value for name, value in (fitted.params or {}).items() if name not in constants}
    again.set_params(params=params, tuner="grid", **absent)
    return again  # type: ignore[no-any-return]


def fit_part(
    seen: Observations, arguments: Arguments, train: Bools, repeated: RepeatedWarnings, name: str
) -> Model:
    """Fit and tune on some observations. The warnings go to `repeated`, under a strategy's name."""
    with listen(None), repeated.of(name):
        return fit_model(seen.select(train), arguments.within(seen.tasks, np.unique(seen.task[train])))[0]


def _available(kind: str, choice: object) -> bool:
    """Tell whether a plugin is installed, if it is given by name. A loss alone makes a family."""
    entries = [*registry().entries(kind), *(registry().entries("loss") if kind == "family" else ())]
    return not isinstance(choice, str) or choice in {"auto", *(entry.name for entry in entries)}
