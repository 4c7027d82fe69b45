"""Observations, encoded and standardised once, as `Tasks` and their folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, means_by
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, quiet
from kinlasso._input.arguments import Arguments
from kinlasso._input.feature_groups import check_room, find_forced, group_features, penalty_weights
from kinlasso._input.frames import Frame
from kinlasso._input.labels import Label, find_tasks
from kinlasso._input.learning import training_cells, with_bases, with_curves
from kinlasso._input.limits import check_limit
from kinlasso._input.matrices import as_matrix
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._input.splits import split
from kinlasso._input.standardization import Standardization, column_moments
from kinlasso._interfaces.criterion import Fold
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.penalty import NonNegative
from kinlasso._interfaces.term import Basis


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The data of one fit, with all that is needed to report it in the user's terms."""

    seen: Observations
    """The observations of the tasks that are targets or sources."""
    all_tasks: tuple[Label, ...]
    targets: Ints
    pool: Ints
    schema: Schema
    standardized: Standardization
    penalty_weights: Floats | None
    forced: Bools | None
    """This and `penalty_weights` have an entry for each standardised column."""
    raw: Tasks
    """The data as observed, except that each task's y is divided by its `task_scale`."""
    task_scale: Floats
    fit_intercept: bool

    @classmethod
    def of(
        cls,
        seen: Observations,
        arguments: Arguments,
        lent: Callable[[Schema], Sequence[Basis]] = lambda _: (),
    ) -> "TrainingSet":
        """Encode the observations. `lent` gives the curves and pairs that a pretrained model brings."""
        all_tasks = seen.tasks
        targets, pool = targets_and_pool(all_tasks, arguments)
        if len(used := np.union1d(targets, pool)) < len(all_tasks):
            seen = seen.select(np.isin(seen.task, used))
        schema = seen.stand_ins.schema if seen.stand_ins else _learn_schema(seen, arguments, lent)
        check_limit("coefficients", len(used) * seen.n_outputs * len(schema.names))
        forced = find_forced(arguments.forced, schema)
        groups = group_features(arguments.feature_groups, schema, forced)
        weights = penalty_weights(arguments.penalty_weights, forced, schema)
        if schema.filler and weights is not None and np.isinf(weights).any():
            schema = seen.with_filler(schema, weights < np.inf)  # What is kept out must not enter by a fill.
        check_room(arguments.max_features, weights, schema)
        standardized = Standardization.of(
            seen.X if seen.stand_ins else seen.encoded(schema),
            seen.row_weight,
            list(groups.values()),
            centre=arguments.fit_intercept or seen.family.has_baseline,
            standardize=arguments.standardize,
            known=seen.stand_ins.deviation if seen.stand_ins else None,
        )
        source, scale = standardized.source, task_scale(seen, arguments)
        alone = (schema.names[j] for j in source[standardized.groups[len(groups)] :])
        return cls(
            seen,
            all_tasks,
            np.searchsorted(used, targets),
            np.searchsorted(used, pool),
            schema,
            standardized,
            None if weights is None else weights[source],
            None if forced is None else forced[source],
            _as_tasks(seen, standardized, scale, (*groups, *alone)),
            scale,
            arguments.fit_intercept,
        )

    def widened(self, bases: Sequence[Basis]) -> "TrainingSet":
        """Append the features of some forms to the standardised ones, as they are."""
        if not bases:
            return self
        old, weight, factors = self.standardized, self.seen.row_weight, self.penalty_weights
        schema = with_bases(self.schema, bases, self.cells, weight)
        place = {name: j for j, name in enumerate(schema.names)}
        moved = np.array([place[name] for name in self.schema.names])
        new = np.array([place[name] for basis in bases for name in basis.names])
        with quiet():  # The filled cells have been counted.
            features = self.seen.encoded(schema)[:, new]
        order = np.argsort(np.r_[moved, new])
        standardized = Standardization(
            np.ascontiguousarray(np.c_[old.X, features]),
            np.r_[moved[old.source], new],
            np.r_[old.groups, old.groups[-1] + np.cumsum([len(basis.names) for basis in bases])],
            np.r_[old.shift, np.zeros(len(new))][order],
            np.r_[old.factor, np.ones(len(new))][order],
            np.r_[old.deviation, column_moments(features, weight)[1]][order],
        )
        return replace(
            self,
            schema=schema,
            standardized=standardized,
            penalty_weights=None if factors is None else np.r_[factors, [1] * len(new)],
            forced=None if self.forced is None else np.pad(self.forced, (0, len(new))),
            raw=replace(self.raw, X=standardized.X, groups=standardized.groups),
        )

    @cached_property
    def cells(self) -> Floats:
        """The numbers and indices of levels in each row of a dense X."""
        return training_cells(self.schema, self.seen.X)

    @cached_property
    def data(self) -> Tasks:
        """The data that the final model is fitted to."""
        return self._with_finite_intercepts(self.raw)

    @property
    def typical_scale(self) -> float:
        """The units of y in which pooled coefficients are reported and taken."""
        return float(np.average(self.task_scale, weights=self.raw.sizes))

    @property
    def y_scale(self) -> float:
        """The scaled median absolute deviation of y about its tasks' medians, or 1 unless y is real."""
        data = self.raw
        if not (self.seen.stand_ins or self.seen).family.in_units_of_y:
            return 1.0
        if self.seen.stand_ins:  # Moments know no median. For a normal y, this is the same.
            apart = data.y[:, 0] - means_by(data.task, data.y[:, 0], data.weight)[data.task]
            return float(np.average(apart**2, weights=data.weight) ** 0.5) or 1.0
        return robust_scale(data.y[:, 0] - data.offset[0], data.task, data.weight)

    def folds(self, arguments: Arguments, loss: Loss) -> list[Fold]:
        folds = []
        # A row's trials stay together, and so do the rows of one time.
        grouped = self.seen.shares_units or self.seen.family.has_trials or self.seen.time is not None
        for train, valid in split(self.seen, arguments.cv, arguments.seed, self.targets):
            training = replace(self.raw.subset(train), for_tuning=True)
            # A task with no training row has no intercept.
            valid = valid & (training.sizes > 0)[self.raw.task]
            if valid.any():
                both = self.raw.subset(train | valid) if self.seen.family.has_baseline else None
                training = self._with_finite_intercepts(training)
                folds.append(Fold(training, self.raw.subset(valid), loss, both, grouped))
        if not folds:
            raise InputError(
                "No fold holds out a row of a task that it also trains on. Folds must divide the tasks' rows:"
                " check that cv, groups and order do not follow the tasks, and that tasks have more than"
                " 1 sample."
            )
        return folds

    def _with_finite_intercepts(self, data: Tasks) -> Tasks:
        family = self.seen.family
        return family.with_finite_intercepts(data) if self.fit_intercept or family.has_baseline else data


def _learn_schema(
    seen: Observations, arguments: Arguments, lent: Callable[[Schema], Sequence[Basis]]
) -> Schema:
    """Learn the schema, with any curves that are lent, or asked of a strategy that chooses none."""
    schema, asked = seen.learn_schema(), seen.terms in ("curves", "pairs")
    if seen.like or seen.terms == "lines" or not (asked or arguments.pretrained is not None):
        return schema
    obstacles = {
        "a sparse X": Frame.of(seen.X) is None and sparse.issparse(as_matrix(seen.X)),
        "bounds": arguments.bounds is not None,
        "a nonnegative penalty": isinstance(arguments.chosen_penalty, NonNegative),
    }
    if obstacle := next((name for name, holds in obstacles.items() if holds), None):
        if asked:
            raise InputError(f"terms={seen.terms!r} cannot be used with {obstacle}. Leave terms out.")
        return schema
    cells = training_cells(schema, seen.X)
    if asked and not arguments.plugin("strategy").chooses_terms:
        schema = with_curves(schema, cells, seen.row_weight)
    return with_bases(schema, bases, cells, seen.row_weight) if (bases := lent(schema)) else schema


def _as_tasks(
    seen: Observations, standardized: Standardization, scale: Floats, group_names: tuple[str, ...]
) -> Tasks:
    y = seen.family.for_loss(seen.y, len(seen.classes or ()))
    offset = np.zeros((seen.n_outputs, len(y))) if seen.offset is None else seen.offset.T.copy()
    return Tasks(
        standardized.X,
        seen.row,
        np.searchsorted(seen.task, np.arange(len(seen.tasks) + 1)),
        y / scale[seen.task, None],
        seen.weight,
        offset / scale[seen.task],
        standardized.groups,
        labels=seen.tasks,
        ordered=seen.ordered_by is not None,
        group_names=group_names,
        own_scales=bool(np.ptp(scale)),
    )


def targets_and_pool(tasks: tuple[Label, ...], arguments: Arguments) -> tuple[Ints, Ints]:
    """Return the indices of the tasks that need a model, and of those whose rows are pooled."""
    targets = pool = np.arange(len(tasks))
    if arguments.sources is not None:
        pool = np.unique(find_tasks(arguments.sources, tasks, "sources"))
    if arguments.target is not None:
        targets = np.unique(find_tasks(arguments.target, tasks, "target"))
    if not len(targets) or (arguments.target is None and not len(pool)):
        raise InputError(
            "target names no task." if len(pool) else "sources names no task, and there is no target."
        )
    return targets, pool if arguments.target is None else np.union1d(pool, targets)


def tasks_in_use(tasks: tuple[Label, ...], arguments: Arguments) -> Ints:
    """Return the indices of the tasks that need a model or lend their rows."""
    return np.union1d(*targets_and_pool(tasks, arguments))


def task_medians(y: Floats, task: Ints, weight: Floats) -> Floats:
    """Return each task's weighted median of y."""
    order, sizes = np.lexsort((y, task)), np.bincount(task, weight)
    middles = np.searchsorted(np.cumsum(weight[order]), np.cumsum(sizes) - sizes / 2)
    return np.asarray(y[order[middles.clip(max=len(y) - 1)]])


def robust_scale(y: Floats, task: Ints, weight: Floats) -> float:
    """Return the scaled median absolute deviation of y about its tasks' medians, or else the mean one."""
    apart = abs(y - task_medians(y, task, weight)[task])
    median = np.quantile(apart, 0.5, weights=weight, method="inverted_cdf")
    return float(1.4826 * median or np.average(apart, weights=weight) or 1.0)


def task_scale(seen: Observations, arguments: Arguments) -> Floats:
    """Return each task's divisor of y: under `scale_tasks` the standard deviation of y − offset, else 1."""
    by_default = seen.layout == "wide" and seen.family.in_units_of_y
    if not (by_default if arguments.scale_tasks == "auto" else arguments.scale_tasks):
        return np.ones(len(seen.tasks))
    if not seen.family.in_units_of_y:
        raise InputError("scale_tasks needs a y that is a real number, not a count, a proportion or a time.")

    y = seen.y[:, 0] - seen.first_offset
    y = y - y[np.searchsorted(seen.task, seen.task)]  # Exactly 0 where y is constant.
    apart = y - means_by(seen.task, y, seen.weight)[seen.task]
    deviation = np.sqrt(means_by(seen.task, apart**2, seen.weight))
    varying = deviation[deviation > 0]
    return np.where(deviation > 0, deviation, np.median(varying) if len(varying) else 1.0)
