"""The scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._estimators.base import TransferEstimator
from kinlasso._input.class_weight import weigh_classes
from kinlasso._input.labels import factorise
from kinlasso._input.observations import Observations, as_weights
from kinlasso._input.outcomes import family_for
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.family import Family
from kinlasso._summaries.dask_frame import gathered


@dataclass(eq=False, repr=False, kw_only=True)
class TransferClassifier(ClassifierMixin, TransferEstimator):  # type: ignore[misc]
    """Sparse logistic or multinomial models for related tasks, which borrow from each other.

    The model is logistic if y has two classes, and multinomial if it has more.

    Parameters
    ----------
    family : str, Family or Loss, optional
        The model of the classes, such as "ordinal". By default it is logistic or multinomial.
    class_weight : "balanced" or mapping, optional
        A positive factor of `sample_weight` for each class, which is 1 for a class that is not named.
        "balanced" gives every class the same total weight, over all tasks together. Only the ratios matter:
        the weights are rescaled to their former total, so the data counts as no more rows than before. The
        probabilities are then those of a population with the weighted shares of the classes.
    event_value : label, optional
        Of two classes, the one that `effects`, the commands and the report describe. By default it is the
        last in a declared order; or else the other class than one such as "control"; or else the second.
        `classes_`, `predict_proba` and `coef_` stay in sorted order.
    strategy, penalty, solver, tuner, criterion : str or object
        See `TransferRegressor`.
    params, terms, feature_groups, task_column, task_order, target, sources, pretrained : object
        See `TransferRegressor`.
    max_features, forced, bounds, penalty_weights, as_is, weight_kind, n_jobs : object
        See `TransferRegressor`.
    unknown_task : {"error", "pooled"}
        See `TransferRegressor`.
    relax, one_se : bool
        See `TransferRegressor`.
    fit_intercept, standardize : bool
        See `TransferRegressor`.
    cv : int, splitter or list
        See `TransferRegressor`.
    tol : float
        See `TransferRegressor`.
    max_iter : int
        See `TransferRegressor`.
    random_state : int, RandomState or None
        See `TransferRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted unless the family keeps a declared order.
    coef_ : ndarray of shape (n_tasks, n_features) or (n_tasks, n_classes, n_features)
        Each task's coefficients. With two classes they give the log odds of the second.
    intercept_ : ndarray of shape (n_tasks,) or (n_tasks, n_classes)
        Each task's intercepts. With more than two classes, they sum to 0.

    Notes
    -----
    The other attributes are those of `TransferRegressor`. With more than two classes, `pooled_coef_` and
    `pooled_intercept_` start with an axis of classes.

    Examples
    --------
    >>> from kinlasso import TransferClassifier
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferClassifier().fit(data.X, data.y > 0, task=data.task)
    >>> model.classes_.tolist(), model.predict_proba(data.X[:3], task=1).shape
    ([False, True], (3, 2))
    """

    family: Any = None
    class_weight: Mapping[Any, float] | str | None = None

    def decision_function(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """Return the log odds of the second class or, with more classes, each class's linear predictor.

        An ordinal model has one linear predictor, which rises with the class.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, as for `predict`.
        task, offset : array-like of shape (n_rows,), optional
            These are as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The linear predictor. If y had several columns and `task` is None, axis 1 is the tasks.
        """
        eta, _ = self._predictors(X, task, offset)
        return eta if eta.shape[-1] > 1 else eta[..., 0]

    def predict_proba(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, as for `predict`.
        task, offset : array-like of shape (n_rows,), optional
            These are as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`. If y had several columns and `task` is None, the
            shape is (n_rows, n_tasks, n_classes).
        """
        eta, numbers = self._predictors(X, task, offset)
        return self._model.mean(eta, numbers)

    def predict_log_proba(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """Predict the logarithm of each class's probability, which stays finite where that rounds to 0.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features, as for `predict`.
        task, offset : array-like of shape (n_rows,), optional
            These are as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The natural logarithms, arranged as in `predict_proba`.
        """
        eta, numbers = self._predictors(X, task, offset)
        return self._model.log_probabilities(eta, numbers)

    def predict(self, X: Any, task: Any = None, offset: Any = None) -> NDArray[Any]:
        """Predict each row's most probable class.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features, in the form that `fit` had them. Data frames are matched by column name.
        task : label or array-like of shape (n_rows,), optional
            Each row's task, or one label for all rows. It is needed if `fit` had several task labels.
        offset : array-like of shape (n_rows,), optional
            A term added to the linear predictor. It is needed if `fit` had one.

        Returns
        -------
        ndarray of shape (n_rows,)
            The classes. If y had several columns and `task` is None, the shape is (n_rows, n_tasks).
        """
        likeliest = self.predict_proba(X, task, offset).argmax(axis=-1)
        return np.asarray(self.classes_[likeliest])

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None, offset: Any = None) -> float:
        """Return the accuracy, which is the proportion of the observed outcomes that `predict` gets right.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, as for `predict`.
        y : array-like of shape (n_rows,) or (n_rows, n_tasks)
            The true classes. Empty cells are left out.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        task, offset : array-like of shape (n_rows,), optional
            These are as for `predict`.

        Returns
        -------
        float
            The weighted accuracy, from 0 to 1.
        """
        X, y, task, sample_weight, offset = gathered(X, y, task, sample_weight, offset)
        likeliest = self.predict_proba(X, task, offset).argmax(axis=-1)
        columns = self._new_outcomes(X, y)
        labels, codes = factorise(np.column_stack(list(columns.values())).ravel())
        right = np.array([*find_spelt(labels, self.classes_.tolist()), None])[codes] == likeliest.ravel()
        weight = np.repeat(as_weights(sample_weight, len(likeliest)), len(codes) // len(likeliest))
        return float(np.average(right, weights=weight * (codes >= 0)))

    def _family(self) -> Family:
        family = family_for("multinomial" if self.family is None else self.family)
        if not family.has_classes:
            raise InputError(f"The family {family.name!r} does not model classes. Use TransferRegressor.")
        return family

    def _observe(self, X: Any, y: Any, **arguments: Any) -> Observations:
        return weigh_classes(super()._observe(X, y, **arguments), self.class_weight)
