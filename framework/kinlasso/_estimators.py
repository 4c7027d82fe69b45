"""The scikit-learn estimators."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments, models_classes, resolve
from kinlasso._input.frames import Frame
from kinlasso._input.labels import factorise, label_array, places
from kinlasso._input.observations import Observations, as_weights, observe, split_task
from kinlasso._input.outcomes import as_numbers, encode_numbers, y_columns
from kinlasso._interfaces.traits import Outcome, traits
from kinlasso._model import Model
from kinlasso._model.fitting import fit_model
from kinlasso._model.measures import concordance
from kinlasso._model.prediction import mean, predictors
from kinlasso._model.stored_arguments import from_stored, to_stored


class _TransferEstimator(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share."""

    feature_names_in_: NDArray[Any]
    _model: Model
    _roles: dict[str, Any]
    """Which columns of a table played which part, if the command line made this model."""

    def __init__(
        self,
        strategy: Any = "auto",
        *,
        params: Mapping[str, Any] | None = None,
        penalty: Any = "auto",
        solver: Any = "auto",
        tuner: Any = "auto",
        criterion: Any = "auto",
        feature_groups: Any = None,
        task_column: str | int | None = None,
        target: Any = None,
        sources: Any = None,
        pretrained: Any = None,
        unknown_task: str = "error",
        penalty_weights: Any = None,
        relax: bool = False,
        one_se: bool = False,
        cv: Any = 5,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-06,
        max_iter: int = 10000,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._store(locals())

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep each of a constructor's arguments, unchanged, under its own name, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def fit(
        self,
        X: Any,
        y: Any,
        task: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Tune and fit a sparse model for each task.

        X is an array, a sparse matrix or a data frame. `task` labels each row; without it, a y with
        several columns is one task per column, NaN meaning not observed. Whole-number weights count as
        repeated rows. `offset` is added to the linear predictor. No fold splits one of `groups`.
        """
        settings = self._settings()
        seen = self._observe(X, y, task=task, sample_weight=sample_weight, offset=offset, groups=groups)
        model, study = fit_model(seen, settings)
        frame = Frame.of(X) if self.task_column is not None else None
        return self._adopt(model, study, frame.columns if frame and frame.named else None, {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically. `kinlasso.load` reads it, with or without its plugins."""
        from kinlasso._model.file import write

        check_is_fitted(self)
        stored = {
            "arguments": to_stored(self.get_params(deep=False), self._model),
            "columns": list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None,
            "roles": self._roles,
        }
        write(self._model, stored, path)

    def _settings(self) -> Arguments:
        return Arguments(**self.get_params(deep=False))

    def _outcome(self) -> Outcome:
        raise NotImplementedError

    def _observe(self, X: Any, y: Any, **arguments: Any) -> Observations:
        return observe(X, y, outcome=self._outcome(), task_column=self.task_column, **arguments)

    def _adopt(self, model: Model, study: Any, columns: Any, roles: dict[str, Any]) -> Self:
        self._model, self._roles = model, roles
        outputs = slice(None) if model.outcome == "classes" else 0
        self.tasks_ = label_array(model.tasks)
        self.coef_, self.intercept_ = model.coef[:, outputs], model.intercept[:, outputs]
        self.pooled_coef_ = model.pooled_coef[outputs]
        self.pooled_intercept_ = model.pooled_intercept[outputs]
        self.coef_names_ = np.array(model.encoder.names, dtype=object)
        self.links_ = model.links and model.links.strength
        self.sources_ = None if model.sources is None else list(model.sources)
        self.params_ = model.params
        self.cv_results_ = {name: np.array(column) for name, column in model.results.items()}
        self.study_ = study
        self.n_iter_ = max(len(model.results["loss"]), 1)
        self.n_features_in_ = len(model.encoder.columns) + (self.task_column is not None)
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if model.encoder.named:
            self.feature_names_in_ = np.array(columns or model.encoder.columns, dtype=object)
        if model.classes is not None:
            self.classes_ = label_array(model.classes)
        if model.baselines is not None:
            self.event_times_ = model.baselines[-1][0]
        return self

    def _predictors(self, X: Any, task: Any, offset: Any) -> tuple[Floats, Ints]:
        """Rows × outputs, and rows. A y of several columns and no task adds an axis of tasks to both."""
        check_is_fitted(self)
        X, task = split_task(X, task, self.task_column)
        eta, numbers = predictors(self._model, X, task, offset, self.unknown_task, type(self).__name__)
        return (eta, numbers) if self._model.layout == "wide" and task is None else (eta[:, 0], numbers[:, 0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class TransferRegressor(RegressorMixin, _TransferEstimator):  # type: ignore[misc]
    """Sparse linear models for related tasks, which borrow from each other as far as validation supports.

    Parameters
    ----------
    strategy, penalty, solver, tuner, criterion : a registered name, or an object
        `kinlasso plugins list` shows the names. "auto" means the strategy's own penalty (mostly "l1"),
        the best solver that fits, the grid tuner and cross-validation.
    params : hyperparameters to fix, each a number or a mapping by task; the others are tuned
    family : "gaussian", "huber", "poisson", "cox", or another loss
    feature_groups : a label per feature, or a mapping from name to features, which may overlap
    task_column : the column of X that holds the task
    target, sources : the tasks that need a model, and those that may lend their rows
    pretrained : a fitted model, its file, or coefficients by feature name, in place of the pooled stage
    unknown_task : "error", or "pooled" to give a task never seen the pooled model
    scale_tasks : divide each task's y by its deviation while fitting; "auto" does if y has several columns
    penalty_weights : a factor of λ per feature, or by name; 0 forces a feature in, infinity keeps it out
    relax : fit again, unshrunk, on the chosen support
    one_se : take the largest λ within one standard error of the best
    cv : a number of folds, a scikit-learn splitter, or a list of (train, validation) rows
    tol : bounds the duality gap, relative to the objective with all coefficients zero
    fit_intercept, standardize, max_iter, n_jobs, random_state : as in scikit-learn

    Attributes
    ----------
    tasks_ : the tasks with a model, sorted; for a y of several columns, in the columns' order
    coef_, intercept_ : tasks × features and tasks, on the encoded columns that `coef_names_` names
    pooled_coef_, pooled_intercept_ : the pooled stage; for a strategy without one, the tasks' mean
    links_ : B as groups × giver × receiver, or None
    sources_ : the tasks that lent, if there was a `target` or `sources`; otherwise None
    params_ : the hyperparameters, by task where they differ; of the heaviest candidate in an average
    cv_results_ : columns with a row per candidate and λ; `n_iter_` counts the rows
    study_ : the Optuna study, or None
    """

    def __init__(
        self,
        strategy: Any = "auto",
        *,
        params: Mapping[str, Any] | None = None,
        family: Any = "gaussian",
        penalty: Any = "auto",
        solver: Any = "auto",
        tuner: Any = "auto",
        criterion: Any = "auto",
        feature_groups: Any = None,
        task_column: str | int | None = None,
        target: Any = None,
        sources: Any = None,
        pretrained: Any = None,
        unknown_task: str = "error",
        scale_tasks: str | bool = "auto",
        penalty_weights: Any = None,
        relax: bool = False,
        one_se: bool = False,
        cv: Any = 5,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-06,
        max_iter: int = 10000,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._store(locals())

    def predict(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """The mean outcome of each row, or rows × tasks if y had several columns. For Cox, the log risk."""
        eta, _ = self._predictors(X, task, offset)
        return mean(self._model.outcome, eta)

    @available_if(lambda self: self._is_survival())  # type: ignore[untyped-decorator]
    def predict_survival(self, X: Any, times: Any = None, task: Any = None, offset: Any = None) -> Floats:
        """Rows × times: the chance of no event until then. The default times are `event_times_`."""
        eta, numbers = self._predictors(X, task, offset)
        times = self.event_times_ if times is None else as_numbers(np.ravel(times), "times")
        return self._model.survival(eta, numbers, times)

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None, offset: Any = None) -> float:
        """R², averaged over the columns of y. For Cox, the concordance within tasks."""
        eta, numbers = self._predictors(X, task, offset)
        outcome, weight = self._model.outcome, as_weights(sample_weight, len(eta))
        values = encode_numbers(y_columns(y, len(eta)), outcome)
        known = np.asarray(~np.isnan(values).any(axis=2))
        if outcome == "survival":
            rows = known[:, 0]
            return concordance(values[rows, 0], eta[rows, 0], weight[rows], numbers[rows])
        columns = zip(values[:, :, 0].T, mean(outcome, eta).reshape(len(eta), -1).T, known.T, strict=True)
        return float(
            np.mean(
                [r2_score(true[k], predicted[k], sample_weight=weight[k]) for true, predicted, k in columns]
            )
        )

    def _is_survival(self) -> bool:
        return (self._model.outcome if hasattr(self, "_model") else self._outcome()) == "survival"

    def _outcome(self) -> Outcome:
        if models_classes(self.family):
            raise InputError(f"The family {self.family!r} models classes. Use TransferClassifier.")
        return traits(resolve("loss", self.family)).outcome

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = isinstance(self.family, str) and self.family == "poisson"
        return tags


class TransferClassifier(ClassifierMixin, _TransferEstimator):  # type: ignore[misc]
    """Sparse logistic or multinomial models for related tasks; y decides which.

    Parameters and attributes are those of `TransferRegressor`, without `family` and `scale_tasks`, and
    with `classes_`. For more than two classes, `coef_` is tasks × classes × features.
    """

    def decision_function(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """The log odds of the second class, or for more than two, each class's linear predictor."""
        eta, _ = self._predictors(X, task, offset)
        return eta if self._model.outcome == "classes" else eta[..., 0]

    def predict_proba(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """Rows × classes, in the order of `classes_`; rows × tasks × classes if y had several columns."""
        eta, _ = self._predictors(X, task, offset)
        return mean(self._model.outcome, eta)

    def predict(self, X: Any, task: Any = None, offset: Any = None) -> NDArray[Any]:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X, task, offset).argmax(axis=-1)
        return np.asarray(self.classes_[likeliest])

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None, offset: Any = None) -> float:
        """The share of the observed outcomes that `predict` gets right."""
        likeliest = self.predict_proba(X, task, offset).argmax(axis=-1)
        labels, codes = factorise(np.column_stack(list(y_columns(y, len(likeliest)).values())).ravel())
        right = np.array([*places(labels, self.classes_.tolist()), None])[codes] == likeliest.ravel()
        weight = np.repeat(as_weights(sample_weight, len(likeliest)), len(codes) // len(likeliest))
        return float(np.average(right, weights=weight * (codes >= 0)))

    def _outcome(self) -> Outcome:
        return "classes"


def load(path: str | os.PathLike[str]) -> TransferRegressor | TransferClassifier:
    """Read a model that `save` wrote. Reading runs no code from the file, and needs none of its plugins."""
    from kinlasso._model.file import read

    model, stored = read(path)
    kind = TransferClassifier if model.classes else TransferRegressor
    try:
        return kind(**from_stored(stored["arguments"]))._adopt(
            model, None, stored["columns"], stored["roles"]
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its settings cannot be read ({error!r}).") from error
