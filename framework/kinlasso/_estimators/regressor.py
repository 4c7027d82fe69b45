"""The scikit-learn regressor."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._estimators.base import TransferEstimator
from kinlasso._input.cells import as_numbers
from kinlasso._input.classes import USE_BINOMIAL
from kinlasso._input.observations import as_weights
from kinlasso._input.outcomes import read_numbers
from kinlasso._input.values import as_array
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.link import StoredFamily
from kinlasso._model.held_out import plain_rows
from kinlasso._model.intervals import prediction_intervals
from kinlasso._model.prediction import predictors
from kinlasso._model.released import as_times
from kinlasso._summaries.dask_frame import gathered


@dataclass(eq=False, repr=False, kw_only=True)
class TransferRegressor(RegressorMixin, TransferEstimator):  # type: ignore[misc]
    """Sparse linear models for related tasks, which borrow from each other as far as validation supports.

    Parameters
    ----------
    strategy : str or Strategy
        How the tasks borrow from each other. `kinlasso plugins list` shows the names of all plugins.
    params : mapping, optional
        The hyperparameters to fix, each a number or a mapping by task. The others are tuned.
    family : str, Family or Loss
        The kind of outcome and its loss: "gaussian", "huber", "poisson", "gamma", "tweedie", "binomial",
        "cox", "cox-efron", or a plugin's.
    penalty : str or Penalty
        The penalty. "auto" is the strategy's own, which for the two-stage strategies is "l1".
    solver : str or Solver
        The solver. "auto" takes the one of highest priority that accepts the problem, normally "cd".
    tuner : str or Tuner
        The search over hyperparameters. "auto" is "grid".
    criterion : str or Criterion
        The estimate of each candidate's loss on new rows. "auto" is "cv", cross-validation.
    terms : {"lines", "curves", "pairs"} or mapping, optional
        By default "auto" and "hierarchical" add the curves and pairs that held-out rows support. "lines"
        keeps a model linear, and "curves" allows no pairs. With "curves" or "pairs", other strategies curve
        every column of numbers. A mapping, such as `{"age": "curve"}`, fixes the terms of some columns.
    feature_groups : array-like or mapping, optional
        A group label for each feature, or a mapping from a group's name to its features, in which case
        groups may overlap. A pandas series is matched by its index, if that holds names.
    task_column : str or int, optional
        The column of X that holds the task, for pipelines and scorers that cannot pass `task`.
    task_order : list of labels, optional
        The order of the tasks, for all results and for the strategy "fused". It must name each task once, and
        labels without rows are skipped. By default it is the order that the task's column declares, or else
        the sorted one, in which "week 2" precedes "week 10".
    target : label or list of labels, optional
        The tasks that need a model. The others only lend their rows. By default all tasks get a model.
    sources : label or list of labels, optional
        The tasks that may lend their rows. By default all may.
    pretrained : estimator, path, mapping or list of these, optional
        A fitted model, its file, or coefficients by feature name, to use in place of the pooled stage. A list
        is blended, with weights that are learnt from the rows.
    unknown_task : {"error", "pooled"}
        With "pooled", a task that `fit` never saw is predicted by `pooled_coef_` and `pooled_intercept_`,
        with a warning that names the nearest known task.
    scale_tasks : "auto" or bool
        Whether to divide each task's y by its standard deviation while fitting. "auto" does so only if y
        has several columns.
    max_features : int or "all", optional
        The most columns of X that the tasks may use between them, under any strategy. By default "auto"
        keeps the fewest that cost next to nothing, and with "all" it drops none.
    forced : str, int or list of these, optional
        The names or positions of features that every task keeps. They are never penalised in the shared
        part of the model, while a task's departure from it is shrunk. A text column is forced whole.
    bounds : pair or mapping, optional
        The least and the greatest value of the coefficients, in the data's units: `(low, high)` for all, or
        such a pair by feature, as in `{"dose": (0, None)}`. None is no bound, and 0 must be allowed.
    penalty_weights : array-like or mapping, optional
        A factor of λ for each feature, in order or by name. Infinity keeps a feature out. 0 leaves it
        unpenalised in every task, except that "auto" takes it as `forced`.
    as_is : str, list or True, optional
        The columns, or True for all, to which no rule about suspect data applies. Otherwise a table's codes
        for a missing value are emptied, its identifiers left out, and so on. "y" and "task" name those two.
    weight_kind : {"sampling", "counts"}, optional
        Sampling weights say how much of the population a row stands for, so only their ratios matter. A count
        stands for that many identical rows. The default is "sampling", except that `fit` counts the whole
        weights of an array, as scikit-learn requires. Binomial trials always count.
    event_value : label, optional
        For survival, the value of y's status column that means an event. By default it is 1.
    relax : bool
        Whether to refit the selected features without shrinkage, as in the relaxed Lasso.
    one_se : bool
        Whether to take the largest λ whose validation loss is within one standard error of the least.
    cv : int, "forward", splitter or list
        A number of folds, a scikit-learn splitter, or a list of (train, validation) rows. "forward" trains on
        the past and validates on what follows, by the `order` that `fit` is given.
    fit_intercept : bool
        Whether each task has an unpenalised intercept.
    standardize : bool
        Whether features are scaled to unit variance while fitting. Coefficients are reported in the data's
        units either way.
    tol : float
        The duality gap at which the solver stops, relative to the loss with all coefficients zero.
    max_iter : int
        The most passes of the solver at each λ.
    n_jobs : int, optional
        The number of cores to use, or -1 for all, as in scikit-learn.
    random_state : int, RandomState or None
        The seed of the folds and the tuner, as in scikit-learn.

    Attributes
    ----------
    tasks_ : ndarray of shape (n_tasks,)
        The tasks that have a model, in their order. For a y of several columns, it is that of the columns.
    coef_ : ndarray of shape (n_tasks, n_features)
        Each task's coefficients, in the data's units.
    intercept_ : ndarray of shape (n_tasks,)
        Each task's intercept. A Cox model's is 0.
    coef_names_ : ndarray of shape (n_features,)
        The encoded columns that `coef_` applies to. A text column gives one `column=level` for each level.
        A curve or a pair adds several, which `design_matrix` computes.
    pooled_coef_ : ndarray of shape (n_features,)
        The pooled stage's coefficients. For a strategy without one, the tasks' mean, weighted by their rows.
        If the model has a panel of features, these keep to it.
    pooled_intercept_ : float
        The intercept that goes with `pooled_coef_`.
    params_ : dict
        The hyperparameters, by task where they differ. They apply to standardised features. An infinite
        `lambda_task` means that a task adds nothing of its own. For an average of candidates, they are those
        of the candidate with the largest weight.
    cv_results_ : dict of ndarray
        Columns with a row for each candidate and λ: `stage`, the hyperparameters, `loss` and
        `standard_error`.
    n_iter_ : int
        The number of rows in `cv_results_`, or 1 if it has none.
    links_ : ndarray of shape (n_groups, n_tasks, n_tasks) or None
        GAMTL's transfer matrices B, indexed by feature group, giving task and receiving task.
    sources_ : list or None
        The tasks that lent their rows, if `target` or `sources` was given. If several pools of them were
        averaged, `extras_["source_shares"]` has the share of the model that each lends to.
    pretrained_weights_ : ndarray
        If `pretrained` is a list, the weight of each of its models.
    extras_ : dict
        What else the strategy or the fit has reported, such as `clusters`.
    parts_ : Parts
        All that the model holds besides its coefficients, such as a plugin's own results.
    study_ : optuna.Study or None
        The study, if the tuner was Optuna.
    event_times_ : ndarray
        For the family "cox", the distinct times of the training events.
    feature_importances_ : ndarray of shape (n_features_in_,)
        For each column of X, the sum of |coefficient| over its features, the tasks and the classes. The
        column `task_column` gets just more than the largest, so that scikit-learn's selectors keep it.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X had names.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor().fit(data.X, data.y, task=data.task)
    >>> model.coef_.shape, model.predict(data.X[:3], task=0).shape
    ((2, 50), (3,))
    """

    family: Any = "gaussian"
    scale_tasks: str | bool = "auto"

    def predict(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """Predict each row's mean outcome, or its log relative hazard for the family "cox".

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
            The predictions. If y had several columns and `task` is None, the shape is (n_rows, n_tasks).
        """
        eta, numbers = self._predictors(X, task, offset)
        return self._model.mean(eta, numbers)

    def predict_interval(self, X: Any, task: Any = None, offset: Any = None, *, level: float = 0.9) -> Floats:
        """Predict a range for each row's outcome, which is a number or a count, from the held-out errors.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, as for `predict`.
        task, offset : array-like of shape (n_rows,), optional
            These are as for `predict`. A task that `fit` never saw gets wider intervals.
        level : float
            The share of new outcomes that should lie within their intervals, ends included.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper ends. If y had several columns and `task` is None, the shape is
            (n_rows, n_tasks, 2).

        Raises
        ------
        InputError
            If the fit has held out no rows, or too few for the level.

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
        >>> model.predict_interval(data.X[:3], task=0, level=0.8).shape
        (3, 2)
        """
        X, task, offset = self._features_task_offset(*gathered(X, task, offset))
        model, family = self._model, self._fitted_family()
        eta, numbers, empty = predictors(model, X, task, offset, self.unknown_task, type(self).__name__)
        ends = [
            prediction_intervals(model, family, eta[:, k], own, empty, level)
            for k, own in enumerate(numbers.T)
        ]
        return np.stack(ends, axis=1) if model.layout == "wide" and task is None else ends[0]

    @available_if(lambda self: self._link().link == "hazard")  # type: ignore[untyped-decorator]
    def predict_survival(self, X: Any, times: Any = None, task: Any = None, offset: Any = None) -> Floats:
        """Predict each row's survival curve. Only a model of the family "cox" has this method.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, as for `predict`.
        times : array-like of shape (n_times,), optional
            The times at which to evaluate the curves, with durations in days. The default is `event_times_`.
        task, offset : array-like of shape (n_rows,), optional
            These are as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
            The probability of no event up to and including each time, or NaN past the task's follow-up.

        Examples
        --------
        >>> import numpy as np
        >>> from kinlasso import TransferRegressor
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> time, event = np.exp(data.y), np.ones(60)
        >>> model = TransferRegressor("separate", family="cox").fit(data.X, np.c_[time, event])
        >>> model.predict_survival(data.X[:3], times=[0.5, 1]).shape
        (3, 2)
        """
        eta, numbers = self._predictors(X, task, offset)
        times = self.event_times_ if times is None else as_times(self.parts_, times)
        return self.parts_[Baselines].survival(eta, numbers, as_numbers(as_array(times).ravel(), "times"))

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None, offset: Any = None) -> float:
        """Return R², Harrell's concordance within tasks for "cox", or the pinball loss's D² for "quantile".

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The features, as for `predict`.
        y : array-like of shape (n_rows,) or (n_rows, n_tasks)
            The true outcomes, as for `fit`. NaN means not observed.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        task, offset : array-like of shape (n_rows,), optional
            These are as for `predict`.

        Returns
        -------
        float
            The score, for which higher is better. R² and D² are averaged over the columns of y.
        """
        X, y, task, sample_weight, offset = gathered(X, y, task, sample_weight, offset)
        eta, numbers = self._predictors(X, task, offset)
        family, weight = self._fitted_family(), as_weights(sample_weight, len(eta))
        values = read_numbers(family, self._new_outcomes(X, y), new_rows=True)
        known = np.asarray(~np.isnan(values).any(axis=2))
        if family.is_censored:
            rows = known[:, 0]
            judged = plain_rows(values[rows, 0], eta[rows], weight[rows], numbers[rows])
            return next(iter(family.measures.scores(judged).values()))
        means = self._model.mean(eta, numbers).reshape(len(eta), -1)
        scores = [
            family.score(true[rows], mean[rows], weight[rows])
            for true, mean, rows in zip(values[:, :, 0].T, means.T, known.T, strict=True)
        ]
        return float(np.mean(scores))

    def _family(self) -> Family:
        if (family := as_family(self.family)).has_classes:
            raise InputError(
                f"The family {family.name!r} models classes. Use TransferClassifier. {USE_BINOMIAL}"
            )
        return family

    def _link(self) -> StoredFamily:
        """Describe the family. A fitted model does so itself, as its plugin may be absent."""
        return self._model.link if hasattr(self, "_model") else self._family().stored

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        with suppress(InputError):  # A wrong family is for `fit` to refuse.
            tags.target_tags.positive_only = self._link().outcome in ("count", "proportion")
        return tags
