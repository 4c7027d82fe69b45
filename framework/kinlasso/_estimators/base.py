"""What the regressor and the classifier share: their arguments, and the ways to fit them."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

from kinlasso._errors import InputError
from kinlasso._estimators.predictor import Predictor
from kinlasso._estimators.scikit_learn import with_entries
from kinlasso._input.arguments import Arguments, check_arguments
from kinlasso._input.frames import Frame, count_rows
from kinlasso._input.observations import Observations, as_weights, observe, split_task
from kinlasso._input.order import check_order
from kinlasso._input.outcomes import is_table
from kinlasso._model.fitting import fit_model
from kinlasso._model.model import Model
from kinlasso._model.recalibration import recalibrate
from kinlasso._model.table import OrderColumn
from kinlasso._summaries.batches import Partitions
from kinlasso._summaries.coordinator import fit_summaries
from kinlasso._summaries.dask_frame import DaskFrame, gathered, is_dask_frame
from kinlasso._summaries.partitions import fit_partitions


@dataclass(eq=False, repr=False)
class TransferEstimator(Predictor):
    """The constructor keeps each argument unchanged, as scikit-learn requires, and `fit` checks them."""

    strategy: Any = "auto"
    _: KW_ONLY
    params: Mapping[str, Any] | None = None
    penalty: Any = "auto"
    solver: Any = "auto"
    tuner: Any = "auto"
    criterion: Any = "auto"
    terms: Any = None
    feature_groups: Any = None
    task_column: str | int | None = None
    task_order: Any = None
    target: Any = None
    sources: Any = None
    pretrained: Any = None
    unknown_task: str = "error"
    max_features: int | str | None = None
    forced: Any = None
    bounds: Any = None
    penalty_weights: Any = None
    as_is: Any = None
    weight_kind: str | None = None
    event_value: Any = None
    relax: bool = False
    one_se: bool = False
    cv: Any = 5
    fit_intercept: bool = True
    standardize: bool = True
    tol: float = 1e-06
    max_iter: int = 10000
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(
        self,
        X: Any,
        y: Any,
        task: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        order: Any = None,
    ) -> Self:
        """Tune and fit a sparse model for each task.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features. In a data frame, text columns are one-hot encoded and empty cells are filled.
            A Dask frame is reduced to moments and never gathered; the other arguments are then Dask series,
            or names of its columns. A Dask array is gathered.
        y : array-like of shape (n_rows,) or (n_rows, n_tasks)
            The outcome. Without `task`, each column is a task, and NaN means not observed. For the family
            "cox", the columns are time and event (1, or 0 if censored), or start, stop and event. For
            "binomial", y is the proportion of successes, and `sample_weight` the number of trials.
        task : array-like of shape (n_rows,), optional
            Each row's task, as a string or an integer.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight, of the kind that `weight_kind` says. 0 drops a row.
        offset : array-like of shape (n_rows,), optional
            A term added to the linear predictor, such as the log of an exposure. It may have a column for
            each class or for each column of y.
        groups : array-like of shape (n_rows,), optional
            Labels of rows that no fold may split, such as the visits of one patient. Forward folds do split
            them, since they ask about a group's later rows.
        order : array-like of shape (n_rows,) or str, optional
            For `cv="forward"`, each row's time: numbers, dates, periods, an ordered categorical, or text such
            as 2020-04-03. It may name a column of X, which stays a feature only if it holds numbers.

        Returns
        -------
        self
            The fitted estimator.
        """
        if is_dask_frame(X):
            if order is not None:
                raise InputError("order needs the rows in memory. Compute the Dask frame first.")
            if task is not None:
                split_task(X, task, self.task_column)  # This refuses a task that is given twice.
            roles = {"task": self.task_column if task is None else task, "groups": groups, "offset": offset}
            return self._fit_partitions(DaskFrame(X, y=y, sample_weight=sample_weight, **roles))
        check_order(self.cv, order)
        X, y, task, sample_weight, offset, groups, order = gathered(
            X, y, task, sample_weight, offset, groups, order
        )
        arguments, kind = self._arguments(), self._weight_kind(X, sample_weight)
        by_row = {"task": task, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        model, study = fit_model(self._observe(X, y, weight_kind=kind, order=order, **by_row), arguments)
        model = model.with_parts(OrderColumn(order)) if isinstance(order, str) else model
        frame = Frame.of(X) if self.task_column is not None else None
        self._task_position = None if frame is None else frame.labelled(self.task_column)
        return self._adopt(model, study, frame.columns if frame and frame.named else None)

    def fit_summaries(self, summaries: Iterable[Any]) -> Self:
        """Tune and fit a sparse model for each task from the sites' summaries, without any of their rows.

        A Gaussian fit is final. In the other families, `extras_["round"]` counts the rounds, and
        `extras_["another_round"]` says whether the sites should summarise again, `at` this model.

        Parameters
        ----------
        summaries : list of Summary or of paths
            What `summarize` has made at each site, for one outcome, family and round.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from kinlasso import TransferRegressor, summarize
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(5, alpha=(8, 16), pi=(0.4, 0.2, 0.2))
        >>> summary = summarize(data.X, data.y, task=data.task)
        >>> TransferRegressor("offset").fit_summaries([summary]).tasks_.tolist()
        [0, 1]
        """
        return self._adopt_from_moments(*fit_summaries(summaries, self._arguments_for_moments()))

    def recalibrate(
        self,
        X: Any,
        y: Any,
        task: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Return a copy of the model that is adapted to some new rows, such as a new site's first patients.

        Each task of these rows gets a new intercept, or a new baseline hazard. Its coefficients are all
        multiplied by one slope, which is 1 unless the rows show otherwise. A task that `fit` never saw starts
        from the pooled model, and a known one from its own. The other tasks stay as they are.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features, as for `predict`.
        y : array-like of shape (n_rows,) or (n_rows, n_tasks)
            The outcome, as for `fit`. It may lack some of the model's classes. Empty cells are left out.
        task : label or array-like of shape (n_rows,), optional
            Each row's task, or one label for all rows.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights, as for `fit`. A classifier's `class_weight` is not applied.
        offset : array-like of shape (n_rows,), optional
            A term added to the linear predictor, which the slope leaves alone. It is needed if `fit` had one.
        groups : array-like of shape (n_rows,), optional
            Labels of rows that count as one in the evidence for a slope, such as the visits of one patient.

        Returns
        -------
        TransferRegressor or TransferClassifier
            A new fitted estimator, whose `recalibration_` says what was done.

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
        >>> model.recalibrate(data.X[:10], data.y[:10] + 5, task=2).tasks_.tolist()
        [0, 1, 2]
        """
        X, y, task, sample_weight, offset, groups = gathered(X, y, task, sample_weight, offset, groups)
        kind = self._weight_kind(X, sample_weight)
        rows = self._read(X, y, task, sample_weight, offset, groups, weight_kind=kind, new_tasks=True)
        return copy.copy(self)._adopt(recalibrate(rows), self.study_, self._columns)

    def set_params(self, **params: Any) -> Self:
        """Set constructor arguments, or single entries of `params`, `penalty_weights` and `class_weight`.

        Parameters
        ----------
        **params
            Values by name. A name such as `params__kappa` or `penalty_weights__age` sets one entry in a copy
            of that mapping, so `GridSearchCV` can search it.

        Returns
        -------
        self
            The estimator.

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> TransferRegressor(params={"delta": 0}).set_params(params__kappa=1).params
        {'delta': 0, 'kappa': 1}
        """
        super().set_params(**with_entries(self.get_params(deep=False), params))
        return self

    def __sklearn_clone__(self) -> Self:
        """Keep a `pretrained` estimator fitted, since it is an input and `fit` never changes it."""
        twin: Self = super().__sklearn_clone__()
        if isinstance(pretrained := vars(self).get("pretrained"), TransferEstimator | list | tuple):
            twin.set_params(pretrained=pretrained)
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _arguments(self) -> Arguments:
        return Arguments(**self.get_params(deep=False))

    def _weight_kind(self, X: Any, sample_weight: Any) -> str | None:
        """Take the whole weights of an array as counts by default, which scikit-learn requires."""
        if self.weight_kind or sample_weight is None or Frame.of(X) is not None:
            return self.weight_kind
        return None if (as_weights(sample_weight, count_rows(X)) % 1).any() else "counts"

    def _fit_partitions(self, table: Partitions) -> Self:
        return self._adopt_from_moments(*fit_partitions(table, self._arguments_for_moments()))

    def _arguments_for_moments(self) -> Arguments:
        if (arguments := self._arguments()).class_weight is not None:
            raise InputError(
                "class_weight needs the rows. Give each row its class's weight as sample_weight."
            )
        return arguments

    def _adopt_from_moments(self, model: Model, study: Any) -> Self:
        self._task_position = None
        columns = (*model.schema.columns, self.task_column) if isinstance(self.task_column, str) else None
        return self._adopt(model, study, columns)

    def _observe(self, X: Any, y: Any, **arguments: Any) -> Observations:
        names = "task_column", "task_order", "as_is", "weight_kind", "event_value", "terms"
        own = {name: getattr(self, name) for name in names}
        check_arguments(task_order=self.task_order)
        if not isinstance(self.cv, Integral | str) and not (is_table(X) or is_table(y)):
            own["as_is"] = True  # Arrays are taken as they are, and so are the folds that come with them.
        return observe(X, y, family=self._family(), **own | arguments)
