"""How a fitted estimator takes new rows."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kinlasso._data.arrays import Floats, Ints, Matrix
from kinlasso._estimators.fitted import Fitted
from kinlasso._input.classes import Columns
from kinlasso._input.frames import count_rows, key_as_at_fit
from kinlasso._input.observations import split_task
from kinlasso._input.schema import ALL_ROWS
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.family import Family
from kinlasso._model.model import POOLED
from kinlasso._model.new_rows import NewRows, as_at_fit, new_outcomes, read_rows
from kinlasso._model.prediction import encode_as_predicted, in_task_order, predictors, task_numbers
from kinlasso._model.table import features_task_offset, weights_and_groups
from kinlasso._model.unusual import warn_of_unusual
from kinlasso._summaries.dask_frame import gathered


class Predictor(Fitted):
    """The methods that read new rows, which need the model and the arguments that name columns."""

    def design_matrix(self, X: Any, task: Any = None) -> Matrix:
        """Compute the features that `coef_` applies to, as `predict` does.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The columns, as for `predict`. Those whose coefficients are all 0 are needed too.
        task : label or array-like of shape (n_rows,), optional
            Each row's task, as for `predict`. Without it, empty cells are filled as in a new task.

        Returns
        -------
        ndarray or sparse array of shape (n_rows, n_features)
            A column for each of `coef_names_`, with the empty cells filled.

        Examples
        --------
        >>> import polars as pl
        >>> from kinlasso import TransferRegressor
        >>> X = pl.DataFrame({"dose": range(20), "sex": ["f", "m"] * 10})
        >>> TransferRegressor("separate").fit(X, X["dose"] % 7).design_matrix(X[3]).tolist()
        [[3.0, 0.0, 1.0]]
        """
        X, task = gathered(X, task)
        X, task, _ = self._features_task_offset(X, task, offset=0)
        model, n_rows = self._model, count_rows(X)
        if task is None:
            numbers = np.full((n_rows, 1), POOLED if model.needs_task else 0)
        else:
            numbers = task_numbers(model, task, n_rows, self.unknown_task)
        features, _, emptied = encode_as_predicted(model, X, numbers, type(self).__name__, ALL_ROWS, None)
        warn_of_unusual(emptied)
        return features

    def _family(self) -> Family:
        """Return the family that the argument names, or refuse one that is for the other estimator."""
        raise NotImplementedError

    def _read(
        self,
        X: Any,
        y: Any,
        task: Any,
        sample_weight: Any,
        offset: Any,
        groups: Any,
        *,
        weight_kind: Any = None,
        new_tasks: bool = False,
    ) -> NewRows:
        """Read rows in the fitted model's terms. With `new_tasks`, it need not know their tasks."""
        sample_weight, found = self._weights_and_groups(X, sample_weight, groups)
        X, task, offset = self._features_task_offset(X, task, offset)
        return read_rows(
            self._model,
            X,
            y,
            task,
            sample_weight,
            offset,
            False if groups is False else found,
            family=self._fitted_family(),
            weight_kind=weight_kind or self.weight_kind,
            as_is=self.as_is,
            event_value=self.event_value,
            unknown_task=None if new_tasks else self.unknown_task,
        )

    def _as_at_fit(
        self, X: Any, y: Any, task: Any, sample_weight: Any, offset: Any, groups: Any
    ) -> dict[str, Any]:
        """Return the arguments with which `_observe` reads a table as this model's own was read."""
        sample_weight, groups = self._weights_and_groups(X, sample_weight, groups)
        X, task, offset = self._features_task_offset(X, task, offset)
        model, as_is = self._model, AsIs.of(self.as_is)
        settings = {"sample_weight": sample_weight, "groups": groups, "task_column": None}
        if self.event_value is None and model.classes and len(model.classes) == 2:
            settings["event_value"] = model.classes[model.event_class]
        if as_is.names:  # The task has lost its name, and positions have moved with it.
            outcomes = model.training.outcome_names if model.training else ()
            others = {"task": ("task", self.task_column, model.schema.roles.task), "y": ("y", *outcomes)}
            named = [role for role, names in others.items() if any(name in as_is for name in names)]
            settings["as_is"] = [*model.schema.as_is, *named]
        return as_at_fit(model, X, y, task, offset) | settings

    def _fitted_family(self) -> Family:
        """Return the family that was given as an object, or else the one that the model's file names."""
        if isinstance(self.family, str | None):
            return self._model.family
        family, classes = self._family(), self._model.classes
        return ((classes and family.for_classes(len(classes))) or family).with_params(self._model.params)

    def _new_outcomes(self, X: Any, y: Any) -> Columns:
        """Return the columns of y to score, in the order of the tasks."""
        return in_task_order(self._model, new_outcomes(self._model, X, y, self.as_is, self.event_value))

    def _features_task_offset(self, X: Any, task: Any, offset: Any) -> tuple[Any, Any, Any]:
        """Return the features, the task and the offset of new rows. X may hold all three."""
        check_is_fitted(self)
        X, task = split_task(X, task, key_as_at_fit(X, self.task_column, self._task_position))
        return features_task_offset(self._model, X, task, offset)

    def _weights_and_groups(self, X: Any, sample_weight: Any, groups: Any) -> tuple[Any, Any]:
        """Return the weights and the groups of new rows. X may hold both."""
        check_is_fitted(self)
        return weights_and_groups(self._model, X, sample_weight, groups)

    def _predictors(self, X: Any, task: Any, offset: Any) -> tuple[Floats, Ints]:
        """Return the linear predictor, rows × outputs, and each row's task number.

        If y had several columns and `task` is None, both have an axis of tasks after the rows.
        """
        X, task, offset = self._features_task_offset(*gathered(X, task, offset))
        eta, numbers, _ = predictors(self._model, X, task, offset, self.unknown_task, type(self).__name__)
        return (eta, numbers) if self._model.layout == "wide" and task is None else (eta[:, 0], numbers[:, 0])
