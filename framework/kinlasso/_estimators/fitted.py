"""What an estimator shows of its model, and how it is saved and pickled."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from kinlasso._data.arrays import Floats
from kinlasso._estimators.scikit_learn import Coefficients, column_importances
from kinlasso._estimators.stored_arguments import to_stored
from kinlasso._input.labels import Label, label_array
from kinlasso._input.roles import Roles
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.findings import Recalibration, Recalibrations, Transfers
from kinlasso._interfaces.part import Parts
from kinlasso._model import released
from kinlasso._model.coef_table import coef_table, fill_table
from kinlasso._model.file import from_bytes, from_tree, to_bytes, write
from kinlasso._model.model import Model

released.provide_classes()


class Fitted(BaseEstimator):  # type: ignore[misc]
    """The attributes and methods that need only the model, whether it was fitted or read from a file."""

    coef_ = Coefficients()
    _model: Model
    _columns: Any
    """The names of X's columns, where they include the task's and so differ from the schema's."""
    _task_position: int | None = None
    """The position of `task_column` at fit, if it is a label that is not a string."""

    @property
    def parts_(self) -> Parts:
        """The model's parts, among which a plugin's results are found by their class."""
        check_is_fitted(self)
        return self._model.parts

    @property
    def feature_importances_(self) -> Floats:
        """For each column of X, the sum of |coefficient|. The column `task_column` ranks first."""
        check_is_fitted(self)
        return column_importances(self)

    @property
    def extras_(self) -> dict[str, Any]:
        """What else the strategy has reported, such as `clusters`, with lists in place of arrays."""
        return dict(self._model.extras)

    @property
    def pretrained_weights_(self) -> Floats:
        """If `pretrained` is a list, the weight of each model in the blend from which the tasks borrow."""
        check_is_fitted(self)
        if "pretrained_weights" not in self.extras_:
            raise AttributeError("Only a fit with a list as pretrained has pretrained_weights_.")
        return np.array(self.extras_["pretrained_weights"])

    @property
    def recalibration_(self) -> dict[Label, Recalibration]:
        """For each task that `recalibrate` adapted, the number of its `rows`, its `shift` and its `slope`."""
        done = self.parts_.get(Recalibrations)
        return dict(done.by_task) if done else {}

    def coef_table(self, *, pooled: bool = False, fills: bool = False) -> dict[str, NDArray[Any]]:
        """Tabulate the coefficients, with all else that it takes to score a row by hand.

        Parameters
        ----------
        pooled : bool
            Whether to list the pooled model in place of the tasks'.
        fills : bool
            Whether to list instead the regressions that fill empty cells. Their columns are `task`, the
            `empty` feature, and the `feature` and `coefficient` of its intercept and of each predictor.

        Returns
        -------
        dict of ndarray
            Columns, which any data frame takes: `task`, a classifier's `class`, `feature` and `coefficient`;
            `fill`, which replaces an empty cell unless a regression does; `low` and `high`, the training
            range, rounded outward; for a level of a text column, its `reference` level and its `contrast`
            with that; and `note`, which is "constant" or "unmeasured" if the task's own rows say nothing of
            the feature. In place of an intercept, an ordinal model has thresholds θ, with
            P(class ≤ k) = expit(θ_k − x·coef). A curve is listed by its value at each `knot`, a pair by
            that at each `knot` and `second_knot`, and a Cox model's baseline by its log cumulative hazard
            from each `knot` on. A model with none of those lacks these two columns.

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> table = TransferRegressor("separate").fit([[x] for x in range(20)], range(20)).coef_table()
        >>> table["feature"].tolist(), table["high"].tolist()
        (['(intercept)', 'x0'], [nan, 20.0])
        """
        check_is_fitted(self)
        return (fill_table if fills else coef_table)(self._model, pooled)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `kinlasso.load` reads with or without its plugins.

        Parameters
        ----------
        path : str or path-like
            The file to write. It is replaced atomically, so a failure leaves the old file intact.
        """
        check_is_fitted(self)
        arguments = to_stored(self.get_params(deep=False), self._model)
        write(self._model, {"arguments": arguments} | self._columns_at_fit(), path)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the arguments, `study_` and the model's file."""
        state = dict(super().__getstate__())
        if "_model" not in state:
            return state
        derived = {*self._attributes(), "_model", "_columns", "_task_position"}
        state = {name: value for name, value in state.items() if name not in derived}
        return state | {"_file": to_bytes(self._model, self._columns_at_fit())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, stored = dict(state), None
        if "_file" in state:
            stored = from_bytes(state.pop("_file"), "The pickle")
        elif "_model" in state:
            stored = from_tree(released.estimator(state))
        super().__setstate__(state)
        if stored:
            model, table = stored
            self._task_position = table["task_position"]
            self._adopt(model, self.study_, table["columns"])

    def _columns_at_fit(self) -> dict[str, Any]:
        return {"columns": self._columns and list(self._columns), "task_position": self._task_position}

    def _take_roles(self, roles: Roles) -> None:
        """Remember the columns by which the command line read the training table."""
        model = replace(self._model, schema=replace(self._model.schema, roles=roles))
        if model.training and roles.y:
            model = model.with_parts(replace(model.training, outcome_names=roles.outcome_columns))
        self._model = model

    def _adopt(self, model: Model, study: Any, columns: Any) -> Self:
        """Make this the fitted estimator of a model."""
        self.__dict__.pop("feature_names_in_", None)
        self._model, self._columns = model, columns
        self.__dict__.update(self._attributes(), study_=study)
        return self

    def _attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that follow from the model."""
        model, schema = self._model, self._model.schema
        outputs = slice(None) if model.coef.shape[1] > 1 else 0
        transfers = model.parts.get(Transfers)
        found = {
            "tasks_": label_array(model.tasks),
            "coef_": model.coef[:, outputs],
            "intercept_": model.intercept[:, outputs],
            "pooled_coef_": model.pooled_coef[outputs],
            "pooled_intercept_": model.pooled_intercept[outputs],
            "coef_names_": np.array(schema.names, dtype=object),
            "links_": transfers and transfers.strength,
            "sources_": None if model.sources is None else list(model.sources),
            "params_": model.params,
            "cv_results_": {name: np.array(column) for name, column in model.results.items()},
            "n_iter_": max(len(model.results["loss"]), 1),
            "n_features_in_": len(schema.columns) + (self.task_column is not None),
        }
        if schema.named and not schema.other_labels and self._task_position is None:
            found["feature_names_in_"] = np.array(self._columns or schema.columns, dtype=object)
        if model.classes is not None:
            found["classes_"] = label_array(model.classes)
        if model.link.link == "hazard":
            found["event_times_"] = model.parts[Baselines].event_times
        return found
