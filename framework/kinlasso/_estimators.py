"""The scikit-learn estimators."""

import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments, outcome_of, resolve
from kinlasso._input.class_weight import weigh_classes
from kinlasso._input.frames import Frame, count_rows, key_as_at_fit
from kinlasso._input.labels import Label, factorise, label_array
from kinlasso._input.numbers import as_numbers
from kinlasso._input.observations import Observations, as_weights, observe, split_task
from kinlasso._input.outcomes import USE_BINOMIAL, encode_numbers, is_table, y_columns
from kinlasso._input.spelling import find_spelt
from kinlasso._input.survival import with_event
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.values import as_array
from kinlasso._interfaces.traits import Outcome, traits
from kinlasso._model import Model, Recalibration, released
from kinlasso._model.coef_table import coef_table
from kinlasso._model.file import from_bytes, from_tree, read, to_bytes, write
from kinlasso._model.fitting import fit_model
from kinlasso._model.measures import concordance
from kinlasso._model.prediction import in_task_order, model_mean, predictors, screen_new_outcomes
from kinlasso._model.recalibration import recalibrate
from kinlasso._model.roles import by_roles, design_as_at_fit, events_as_at_fit
from kinlasso._model.scikit_learn import Coefficients, column_importances, with_entries
from kinlasso._model.stored_arguments import to_stored
from kinlasso._summaries.coordinator import fit_summaries
from kinlasso._summaries.dask_frame import DaskFrame, gathered, is_dask_frame
from kinlasso._summaries.partitions import fit_partitions
from kinlasso._summaries.parts import Partitions

released.provide_classes()

_FROM_THE_MODEL = (
    *("_model", "_roles", "_columns", "_task_position", "tasks_", "coef_", "intercept_", "pooled_coef_"),
    *("pooled_intercept_", "coef_names_", "links_", "sources_", "params_", "cv_results_", "n_iter_"),
    *("n_features_in_", "feature_names_in_", "classes_", "event_times_"),
)


class _TransferEstimator(BaseEstimator):  # type: ignore[misc]
    """The base class holds what the regressor and the classifier share, and the classifier's constructor."""

    coef_ = Coefficients()
    feature_names_in_: NDArray[Any]
    _model: Model
    _roles: dict[str, Any]
    """If the command line made this model, this names the table's columns for y, the task and so on."""
    _task_position: int | None = None
    """If `task_column` was a label other than a string, this is where X had that column."""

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
        class_weight: Mapping[Any, float] | str | None = None,
        max_features: int | str | None = None,
        forced: Any = None,
        bounds: Any = None,
        penalty_weights: Any = None,
        as_is: Any = None,
        weight_kind: str | None = None,
        event_value: Any = None,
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

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the arguments, `study_` and the model's file, so it names no private class."""
        state = dict(super().__getstate__())
        if "_model" not in state:
            return state
        state = {name: value for name, value in state.items() if name not in _FROM_THE_MODEL}
        return state | {"_file": to_bytes(self._model, self._table())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, stored = vars(type(self)()) | state, None  # An older pickle lacks the later arguments.
        if "_file" in state:
            stored = from_bytes(state.pop("_file"), "The pickle")
        elif "_model" in state:
            stored = from_tree(released.estimator(state))
        super().__setstate__(state)
        if stored:
            model, table = stored
            self._task_position = table["task_position"]
            self._adopt(model, self.study_, table["columns"], table["roles"])

    def _table(self) -> dict[str, Any]:
        columns = self._columns and list(self._columns)
        return {"columns": columns, "roles": self._roles, "task_position": self._task_position}

    def __sklearn_clone__(self) -> Self:
        """Keep a `pretrained` estimator fitted, since it is an input and `fit` never changes it."""
        twin: Self = super().__sklearn_clone__()
        if isinstance(pretrained := vars(self).get("pretrained"), _TransferEstimator | list | tuple):
            twin.set_params(pretrained=pretrained)
        return twin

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

    @property
    def feature_importances_(self) -> Floats:
        """For each column of X, the sum of |coefficient|. The column `task_column` ranks first."""
        check_is_fitted(self)
        return column_importances(self)

    @property
    def extras_(self) -> dict[str, Any]:
        """What else the strategy has reported, such as `clusters`, with lists in place of arrays."""
        return dict(self._model.extras or {})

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
        check_is_fitted(self)
        return dict(self._model.recalibrated or {})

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

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features. In a data frame, text columns are one-hot encoded and empty cells get the mean.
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
            Labels of rows that no fold may split, such as the visits of one patient.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> TransferRegressor("offset").fit(data.X, data.y, task=data.task).tasks_.tolist()
        [0, 1]
        """
        if is_dask_frame(X):
            if task is not None:
                split_task(X, task, self.task_column)  # This refuses a task that is given twice.
            roles = {"task": self.task_column if task is None else task, "groups": groups, "offset": offset}
            return self._fit_partitions(DaskFrame(X, y=y, sample_weight=sample_weight, **roles))
        X, y, task, sample_weight, offset, groups = gathered(X, y, task, sample_weight, offset, groups)
        settings = self._settings()
        # scikit-learn requires that the whole weights of an array are repeated rows.
        counts = self.weight_kind is None and sample_weight is not None and Frame.of(X) is None
        counts = counts and not (as_weights(sample_weight, count_rows(X)) % 1).any()
        seen = self._observe(
            X, y, task=task, sample_weight=sample_weight, offset=offset, groups=groups,
            weight_kind="counts" if counts else self.weight_kind,
        )  # fmt: skip
        model, study = fit_model(seen, settings)
        frame = Frame.of(X) if self.task_column is not None else None
        self._task_position = None if frame is None else frame.labelled(self.task_column)
        return self._adopt(model, study, frame.columns if frame and frame.named else None, {})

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
        return self._adopt_from_moments(*fit_summaries(summaries, self._settings_for_moments()))

    def _fit_partitions(self, table: Partitions) -> Self:
        return self._adopt_from_moments(*fit_partitions(table, self._settings_for_moments()))

    def _settings_for_moments(self) -> Arguments:
        if getattr(self, "class_weight", None) is not None:
            raise InputError(
                "class_weight needs the rows. Give each row its class's weight as sample_weight."
            )
        return self._settings()

    def _adopt_from_moments(self, model: Model, study: Any) -> Self:
        self._task_position = None
        columns = (*model.encoder.columns, self.task_column) if isinstance(self.task_column, str) else None
        return self._adopt(model, study, columns, {})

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
        sample_weight, groups = self._design(X, sample_weight, groups)
        X, task, offset = self._parts(X, task, offset)
        model = recalibrate(
            self._model, X, self._new_outcomes(X, y), task, sample_weight, offset, groups, self.weight_kind
        )
        columns = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        return copy.copy(self)._adopt(
            model, self.study_, getattr(self, "_columns", columns), dict(self._roles)
        )

    def coef_table(self, *, pooled: bool = False) -> dict[str, NDArray[Any]]:
        """Tabulate the coefficients, with all else that it takes to score a row by hand.

        Parameters
        ----------
        pooled : bool
            Whether to list the pooled model in place of the tasks'.

        Returns
        -------
        dict of ndarray
            Columns, which any data frame takes: `task`, a classifier's `class`, `feature` and
            `coefficient`; `fill`, which replaces an empty cell; `low` and `high`, the training range,
            rounded outward; for a
            level of a text column, its `reference` level and its `contrast` with that; and `note`, which is
            "constant" or "unmeasured" if the task's own rows say nothing of the feature.

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> table = TransferRegressor("separate").fit([[x] for x in range(20)], range(20)).coef_table()
        >>> table["feature"].tolist(), table["high"].tolist()
        (['(intercept)', 'x0'], [nan, 20.0])
        """
        check_is_fitted(self)
        return coef_table(self._model, pooled)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `kinlasso.load` reads with or without its plugins.

        Parameters
        ----------
        path : str or path-like
            The file to write. It is replaced atomically, so a failure leaves the old file intact.

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> TransferRegressor("pooled").fit(data.X, data.y, task=data.task).save("model.kin")
        """
        check_is_fitted(self)
        arguments = to_stored(self.get_params(deep=False), self._model)
        write(self._model, {"arguments": arguments} | self._table(), path)

    def _settings(self) -> Arguments:
        settings = self.get_params(deep=False)
        settings.pop("class_weight", None)  # It is a part of the observations' weights.
        return Arguments(**settings)

    def _outcome(self) -> Outcome:
        raise NotImplementedError

    def _observe(self, X: Any, y: Any, **arguments: Any) -> Observations:
        outcome = self._outcome()
        own = {name: getattr(self, name) for name in ("task_column", "as_is", "weight_kind", "event_value")}
        if not isinstance(self.cv, Integral) and not (is_table(X) or is_table(y)):
            own["as_is"] = True  # Arrays are taken as they are, and so are the folds that come with them.
        least_squares = outcome == "real" and traits(resolve("loss", self.family)).least_squares
        return observe(X, y, outcome=outcome, least_squares=least_squares, **own | arguments)

    def _new_outcomes(self, X: Any, y: Any) -> Any:
        """Return the y of new rows as `fit` would read it: with its events marked, and its codes empty."""
        tabular, y = is_table(X) or is_table(y), events_as_at_fit(self._roles, y)
        if self._model.outcome == "survival" and self.event_value is not None:
            y = with_event(y_columns(y, count_rows(X)), [self.event_value], new_rows=True)
        return screen_new_outcomes(self._model, y, count_rows(X), AsIs.of(self.as_is)) if tabular else y

    def _adopt(self, model: Model, study: Any, columns: Any, roles: dict[str, Any]) -> Self:
        self._model, self._roles, self._columns = model, roles, columns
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
        if model.encoder.named and not model.encoder.other_labels and self._task_position is None:
            self.feature_names_in_ = np.array(columns or model.encoder.columns, dtype=object)
        if model.classes is not None:
            self.classes_ = label_array(model.classes)
        if model.baselines is not None:
            self.event_times_ = model.baselines[-1][0]
        return self

    def _take_roles(self, roles: dict[str, Any]) -> None:
        """Remember the columns by which the command line read the training table."""
        self._roles = roles
        if training := self._model.training:
            names = tuple(filter(None, (roles.get("start"), *roles["y"], roles.get("event"))))
            self._model = replace(self._model, training=replace(training, outcome_names=names))

    def _parts(self, X: Any, task: Any, offset: Any) -> tuple[Any, Any, Any]:
        """Return the features, the task and the offset of new rows. X may hold all three."""
        check_is_fitted(self)
        X, task = split_task(X, task, key_as_at_fit(X, self.task_column, self._task_position))
        return by_roles(self._model, self._roles, X, task, offset)

    def _design(self, X: Any, sample_weight: Any, groups: Any) -> tuple[Any, Any]:
        """Return the weights and the groups of new rows. X may hold both."""
        check_is_fitted(self)
        return design_as_at_fit(self._model, self._roles, X, sample_weight, groups)

    def _predictors(self, X: Any, task: Any, offset: Any) -> tuple[Floats, Ints]:
        """Return the linear predictor, rows × outputs, and each row's task number.

        If y had several columns and `task` is None, both have an axis of tasks after the rows.
        """
        X, task, offset = self._parts(*gathered(X, task, offset))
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
    strategy : str or Strategy
        How the tasks borrow from each other. `kinlasso plugins list` shows the names of all plugins.
    params : mapping, optional
        The hyperparameters to fix, each a number or a mapping by task. The others are tuned.
    family : str or Loss
        The loss: "gaussian", "huber", "poisson", "gamma", "tweedie", "binomial", "cox", "cox-efron", or a
        plugin's.
    penalty : str or Penalty
        The penalty. "auto" is the strategy's own, which for the two-stage strategies is "l1".
    solver : str or Solver
        The solver. "auto" takes the one of highest priority that accepts the problem, normally "cd".
    tuner : str or Tuner
        The search over hyperparameters. "auto" is "grid".
    criterion : str or Criterion
        The estimate of each candidate's loss on new rows. "auto" is "cv", cross-validation.
    feature_groups : array-like or mapping, optional
        A group label for each feature, or a mapping from a group's name to its features, in which case
        groups may overlap. A pandas series is matched by its index, if that holds names.
    task_column : str or int, optional
        The column of X that holds the task, for pipelines and scorers that cannot pass `task`.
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
    cv : int, splitter or list
        A number of folds, a scikit-learn splitter, or a list of (train, validation) rows.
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
        The tasks that have a model, sorted. For a y of several columns, they are in the columns' order.
    coef_ : ndarray of shape (n_tasks, n_features)
        Each task's coefficients, in the data's units.
    intercept_ : ndarray of shape (n_tasks,)
        Each task's intercept. A Cox model's is 0.
    coef_names_ : ndarray of shape (n_features,)
        The encoded columns that `coef_` applies to. A text column gives one `column=level` for each level.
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
    study_ : optuna.Study or None
        The study, if the tuner was Optuna.
    event_times_ : ndarray
        For the family "cox", the distinct times of the training events.
    feature_importances_ : ndarray of shape (n_features_in_,)
        For each column of X, the sum of |coefficient| over its levels, the tasks and the classes. The column
        `task_column` gets just more than the largest, so that scikit-learn's selectors keep it.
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
    >>> model.coef_.shape
    (2, 50)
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
        max_features: int | str | None = None,
        forced: Any = None,
        bounds: Any = None,
        penalty_weights: Any = None,
        as_is: Any = None,
        weight_kind: str | None = None,
        event_value: Any = None,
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

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
        >>> model.predict(data.X[:3], task=0).shape
        (3,)
        """
        eta, _ = self._predictors(X, task, offset)
        return model_mean(self._model, eta)

    @available_if(lambda self: self._is_survival())  # type: ignore[untyped-decorator]
    def predict_survival(self, X: Any, times: Any = None, task: Any = None, offset: Any = None) -> Floats:
        """Predict each row's survival curve. Only a model of the family "cox" has this method.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features, in the form that `fit` had them. Data frames are matched by column name.
        times : array-like of shape (n_times,), optional
            The times at which to evaluate the curves, with durations in days. The default is `event_times_`.
        task : label or array-like of shape (n_rows,), optional
            Each row's task, or one label for all rows. It is needed if `fit` had several task labels.
        offset : array-like of shape (n_rows,), optional
            A term added to the linear predictor. It is needed if `fit` had one.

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
        if not self._model.durations_in_days and np.ravel(times).dtype == "timedelta64[ns]":
            times = np.ravel(times).astype(np.float64)
        times = self.event_times_ if times is None else as_numbers(as_array(times).ravel(), "times")
        return self._model.survival(eta, numbers, times)

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None, offset: Any = None) -> float:
        """Return R², or Harrell's concordance within tasks for the family "cox".

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features, in the form that `fit` had them. Data frames are matched by column name.
        y : array-like of shape (n_rows,) or (n_rows, n_tasks)
            The true outcomes, as for `fit`. NaN means not observed.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        task : label or array-like of shape (n_rows,), optional
            Each row's task, or one label for all rows. It is needed if `fit` had several task labels.
        offset : array-like of shape (n_rows,), optional
            A term added to the linear predictor. It is needed if `fit` had one.

        Returns
        -------
        float
            The score, for which higher is better. R² is averaged over the columns of y.

        Examples
        --------
        >>> from kinlasso import TransferRegressor
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
        >>> model.score(data.X, data.y, task=data.task) > 0.5
        True
        """
        X, y, task, sample_weight, offset = gathered(X, y, task, sample_weight, offset)
        eta, numbers = self._predictors(X, task, offset)
        outcome, weight = self._model.outcome, as_weights(sample_weight, len(eta))
        values = encode_numbers(
            in_task_order(self._model, y_columns(self._new_outcomes(X, y), len(eta))), outcome
        )
        known = np.asarray(~np.isnan(values).any(axis=2))
        if outcome == "survival":
            rows = known[:, 0]
            return concordance(values[rows, 0], eta[rows, 0], weight[rows], numbers[rows])
        columns = zip(
            values[:, :, 0].T, model_mean(self._model, eta).reshape(len(eta), -1).T, known.T, strict=True
        )
        return float(
            np.mean(
                [r2_score(true[k], predicted[k], sample_weight=weight[k]) for true, predicted, k in columns]
            )
        )

    def _is_survival(self) -> bool:
        return (self._model.outcome if hasattr(self, "_model") else self._outcome()) == "survival"

    def _outcome(self) -> Outcome:
        if (outcome := outcome_of(self.family)) in ("binary", "classes"):
            raise InputError(
                f"The family {self.family!r} models classes. Use TransferClassifier. {USE_BINOMIAL}"
            )
        return outcome

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = isinstance(self.family, str) and self.family in (
            "poisson",
            "gamma",
            "tweedie",
            "binomial",
        )
        return tags


class TransferClassifier(ClassifierMixin, _TransferEstimator):  # type: ignore[misc]
    """Sparse logistic or multinomial models for related tasks, which borrow from each other.

    The model is logistic if y has two classes, and multinomial if it has more.

    Parameters
    ----------
    strategy, penalty, solver, tuner, criterion : str or object
        See `TransferRegressor`.
    params, feature_groups, task_column, target, sources, pretrained, penalty_weights, n_jobs : object
        See `TransferRegressor`.
    unknown_task : {"error", "pooled"}
        See `TransferRegressor`.
    class_weight : "balanced" or mapping, optional
        A positive factor of `sample_weight` for each class, which is 1 for a class that is not named.
        "balanced" gives every class the same total weight, over all tasks together. Only the ratios matter:
        the weights are rescaled to their former total, so the data counts as no more rows than before. The
        probabilities are then those of a population with the weighted shares of the classes.
    max_features : int or "all", optional
        See `TransferRegressor`.
    forced : str, int or list of these, optional
        See `TransferRegressor`.
    bounds : pair or mapping, optional
        See `TransferRegressor`.
    as_is : str, list or True, optional
        See `TransferRegressor`.
    weight_kind : {"sampling", "counts"}, optional
        See `TransferRegressor`.
    event_value : label, optional
        Of two classes, the one that `effects`, the commands and the report describe. By default it is the
        last in a declared order; or else the other class than one such as "control"; or else the second.
        `classes_`, `predict_proba` and `coef_` stay in sorted order.
    relax, one_se : bool
        See `TransferRegressor`.
    cv : int, splitter or list
        See `TransferRegressor`.
    fit_intercept, standardize : bool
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
        The classes, sorted.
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
    >>> model.classes_.tolist(), model.coef_.shape
    ([False, True], (2, 50))
    """

    def decision_function(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """Return the log odds of the second class or, with more classes, each class's linear predictor.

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
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The linear predictor. If y had several columns and `task` is None, axis 1 is the tasks.

        Examples
        --------
        >>> from kinlasso import TransferClassifier
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> model = TransferClassifier("separate").fit(data.X, data.y > 0)
        >>> model.decision_function(data.X[:3]).shape
        (3,)
        """
        eta, _ = self._predictors(X, task, offset)
        return eta if self._model.outcome == "classes" else eta[..., 0]

    def predict_proba(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """Predict the probability of each class.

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
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`. If y had several columns and `task` is None, the
            shape is (n_rows, n_tasks, n_classes).

        Examples
        --------
        >>> from kinlasso import TransferClassifier
        >>> from kinlasso.datasets import make_two_stage
        >>> data = make_two_stage(50)
        >>> model = TransferClassifier("offset").fit(data.X, data.y > 0, task=data.task)
        >>> model.predict_proba(data.X[:3], task=1).shape
        (3, 2)
        """
        eta, _ = self._predictors(X, task, offset)
        return model_mean(self._model, eta)

    def predict_log_proba(self, X: Any, task: Any = None, offset: Any = None) -> Floats:
        """Predict the logarithm of each class's probability, which stays finite where that rounds to 0.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features, as for `predict_proba`.
        task, offset : array-like of shape (n_rows,), optional
            These are as for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The natural logarithms, arranged as in `predict_proba`.

        Examples
        --------
        >>> from kinlasso import TransferClassifier
        >>> X, y = [[dose] for dose in range(20)], ["ill"] * 10 + ["well"] * 10
        >>> TransferClassifier("separate").fit(X, y).predict_log_proba([[2], [17]]).argmax(axis=1).tolist()
        [0, 1]
        """
        eta, _ = self._predictors(X, task, offset)
        if self._model.outcome == "classes":
            return np.asarray(log_softmax(eta, axis=-1))
        return np.asarray(log_expit(np.concatenate([-eta, eta], axis=-1)))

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

        Examples
        --------
        >>> from kinlasso import TransferClassifier
        >>> X, y = [[dose] for dose in range(20)], ["ill"] * 10 + ["well"] * 10
        >>> TransferClassifier("separate").fit(X, y).predict([[2], [17]]).tolist()
        ['ill', 'well']
        """
        likeliest = self.predict_proba(X, task, offset).argmax(axis=-1)
        return np.asarray(self.classes_[likeliest])

    def score(self, X: Any, y: Any, sample_weight: Any = None, task: Any = None, offset: Any = None) -> float:
        """Return the accuracy, which is the proportion of the observed outcomes that `predict` gets right.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            The features, in the form that `fit` had them. Data frames are matched by column name.
        y : array-like of shape (n_rows,) or (n_rows, n_tasks)
            The true classes. Empty cells are left out.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        task : label or array-like of shape (n_rows,), optional
            Each row's task, or one label for all rows. It is needed if `fit` had several task labels.
        offset : array-like of shape (n_rows,), optional
            A term added to the linear predictor. It is needed if `fit` had one.

        Returns
        -------
        float
            The weighted accuracy, from 0 to 1.

        Examples
        --------
        >>> from kinlasso import TransferClassifier
        >>> X, y = [[dose] for dose in range(20)], ["ill"] * 10 + ["well"] * 10
        >>> TransferClassifier("separate").fit(X, y).score([[2], [17]], ["ill", "ill"])
        0.5
        """
        X, y, task, sample_weight, offset = gathered(X, y, task, sample_weight, offset)
        likeliest = self.predict_proba(X, task, offset).argmax(axis=-1)
        columns = in_task_order(self._model, y_columns(self._new_outcomes(X, y), len(likeliest)))
        labels, codes = factorise(np.column_stack(list(columns.values())).ravel())
        right = np.array([*find_spelt(labels, self.classes_.tolist()), None])[codes] == likeliest.ravel()
        weight = np.repeat(as_weights(sample_weight, len(likeliest)), len(codes) // len(likeliest))
        return float(np.average(right, weights=weight * (codes >= 0)))

    def _outcome(self) -> Outcome:
        return "classes"

    def _observe(self, X: Any, y: Any, **arguments: Any) -> Observations:
        return weigh_classes(super()._observe(X, y, **arguments), self.class_weight)


def load(path: str | os.PathLike[str]) -> TransferRegressor | TransferClassifier:
    """Read a model that `save` wrote.

    Reading runs no code from the file, and needs none of the plugins that the model was fitted with. A model
    that the command line made finds its task and its offset in a data frame, under their names at fit.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    TransferRegressor or TransferClassifier
        The fitted estimator. Its `study_` is None.

    Examples
    --------
    >>> from kinlasso import TransferRegressor, load
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> TransferRegressor("pooled").fit(data.X, data.y, task=data.task).save("model.kin")
    >>> load("model.kin").coef_.shape
    (2, 50)
    """
    model, stored = read(path)
    kind = TransferClassifier if model.classes else TransferRegressor
    try:
        estimator = kind(**stored["arguments"])
        estimator._task_position = stored.get("task_position")
        return estimator._adopt(model, None, stored["columns"], stored["roles"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its settings cannot be read ({error!r}).") from error
