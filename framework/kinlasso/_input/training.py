"""Observations, encoded and standardised once, as `Tasks` and their folds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, counted
from kinlasso._input.arguments import Arguments
from kinlasso._input.feature_groups import (
    check_room,
    find_forced,
    group_features,
    weigh_features,
    with_forced,
)
from kinlasso._input.labels import Label, find_tasks
from kinlasso._input.limits import check_limit
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._input.splits import split
from kinlasso._input.standardization import Standardization
from kinlasso._input.survival import check_late_entry
from kinlasso._interfaces.criterion import Fold
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.traits import traits, within


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The data of one fit, with all that is needed to report it in the user's terms."""

    seen: Observations
    """The observations of the tasks that are targets or sources."""
    all_tasks: tuple[Label, ...]
    targets: Ints
    pool: Ints
    encoder: Schema
    standardized: Standardization
    named_groups: tuple[str, ...]
    penalty_weights: Floats | None
    forced: Bools | None
    raw: Tasks
    """The data as observed, except that each task's y is divided by its `task_scale`."""
    task_scale: Floats
    fit_intercept: bool

    @classmethod
    def of(cls, seen: Observations, arguments: Arguments) -> "TrainingSet":
        check_late_entry(arguments.loss(seen.outcome), seen.y)
        _check_domain(arguments.loss(seen.outcome), seen)
        all_tasks = seen.tasks
        targets, pool = roles(all_tasks, arguments)
        used = np.union1d(targets, pool)
        if len(used) < len(all_tasks):
            seen = seen.select(np.isin(seen.task, used))
        real = seen.stand_ins
        encoder = real.encoder if real else seen.learn_encoder()
        check_limit("coefficients", len(used) * seen.n_outputs * len(encoder.names))
        forced = find_forced(arguments.forced, encoder)
        groups = group_features(arguments.feature_groups, encoder, forced)
        centre = arguments.fit_intercept or seen.outcome == "survival"
        X, members = seen.X if real else seen.encoded(encoder), list(groups.values())
        standardized = Standardization.of(
            X,
            seen.row_weight,
            members,
            centre=centre,
            standardize=arguments.standardize,
            known=real.deviation if real else None,
        )
        weights = None
        if arguments.penalty_weights is not None:
            weights = weigh_features(arguments.penalty_weights, encoder)
        if forced is not None:
            weights, forced = with_forced(weights, forced, encoder), forced[standardized.source]
        if weights is not None:
            check_room(arguments.max_features, weights, encoder)
            weights = weights[standardized.source]

        y = np.eye(seen.n_outputs)[seen.y[:, 0].astype(np.intp)] if seen.outcome == "classes" else seen.y
        offset = np.zeros((seen.n_outputs, len(y))) if seen.offset is None else seen.offset.T.copy()
        bounds = np.searchsorted(seen.task, np.arange(len(seen.tasks) + 1))
        alone = standardized.source[standardized.groups[len(groups)] :]
        names = (*groups, *(encoder.names[j] for j in alone))
        raw = Tasks(standardized.X, seen.row, bounds, y, seen.weight, offset, standardized.groups)
        raw = replace(raw, labels=seen.tasks, group_names=names)
        scale = task_scale(seen, arguments)
        raw = replace(raw, y=y / scale[seen.task, None], offset=offset / scale[seen.task])
        targets, pool = np.searchsorted(used, targets), np.searchsorted(used, pool)
        return cls(
            seen,
            all_tasks,
            targets,
            pool,
            encoder,
            standardized,
            tuple(groups),
            weights,
            forced,
            raw,
            scale,
            arguments.fit_intercept,
        )

    @property
    def schema(self) -> Schema:
        return self.encoder

    @cached_property
    def data(self) -> Tasks:
        """The data that the final model is fitted to."""
        return self._with_finite_intercepts(self.raw)

    @property
    def group_names(self) -> tuple[str, ...]:
        alone = self.standardized.source[self.standardized.groups[len(self.named_groups)] :]
        return (*self.named_groups, *(self.encoder.names[j] for j in alone))

    @property
    def typical_scale(self) -> float:
        """The units of y in which pooled coefficients are reported and taken."""
        return float(np.average(self.task_scale, weights=self.raw.sizes))

    @property
    def y_scale(self) -> float:
        """The scaled median absolute deviation of y about its tasks' medians, or 1 unless y is real."""
        data = self.raw
        if (self.seen.stand_ins or self.seen).outcome != "real":
            return 1.0
        if self.seen.stand_ins:  # Moments know no median. For a normal y, this is the same.
            apart = data.y[:, 0] - (data.sum_by_task(data.weight * data.y[:, 0]) / data.sizes)[data.task]
            return float(np.average(apart**2, weights=data.weight) ** 0.5) or 1.0
        return robust_scale(data.y[:, 0] - data.offset[0], data.task, data.weight)

    def folds(self, arguments: Arguments, loss: Loss) -> list[Fold]:
        folds = []
        grouped = self.seen.groups is not None or self.seen.layout == "wide"
        grouped |= self.seen.outcome == "proportion"  # The trials of a row are held out together.
        for train, valid in split(self.seen, arguments.cv, arguments.seed):
            training = replace(self.raw.subset(train), for_tuning=True)
            # A task with no training row has no intercept.
            valid = valid & (training.sizes > 0)[self.raw.task]
            if valid.any():
                both = self.raw.subset(train | valid) if self.seen.outcome == "survival" else None
                folds.append(
                    Fold(self._with_finite_intercepts(training), self.raw.subset(valid), loss, both, grouped)
                )
        if not folds:
            raise InputError(
                "No fold holds out a row of a task that it also trains on. Folds must divide the tasks' rows:"
                " check that cv and groups do not follow the tasks, and that tasks have more than 1 sample."
            )
        return folds

    def _with_finite_intercepts(self, data: Tasks) -> Tasks:
        """Where a task lacks a class or has no counts, shrink its y to the mean by one pseudo-observation."""
        if self.seen.outcome in ("real", "survival") or not self.fit_intercept:
            return data
        shares = np.c_[data.y, 1 - data.y] if self.seen.outcome in ("binary", "proportion") else data.y
        lacking = np.any([data.sum_by_task(share) == 0 for share in shares.T], axis=0) & (data.sizes > 0)
        if not lacking.any():
            return data
        mix = (lacking / (data.sizes + 1))[data.task, None]
        average = np.maximum(np.average(data.y, axis=0, weights=data.weight), 1e-10)
        return replace(data, y=(1 - mix) * data.y + mix * average)


def _check_domain(loss: Loss, seen: Observations) -> None:
    if (domain := traits(loss).domain) is not None and (
        outside := np.flatnonzero(~within(domain, seen.y[:, 0]))
    ).size:
        first = outside[seen.row[outside].argmin()]
        raise InputError(
            f"The loss {type(loss).__name__} needs y to be {domain}, but row {seen.row[first]} (counting from"
            f" 0) has {seen.y[first, 0]:g}. In all, {counted(len(outside), 'value')} cannot be fitted."
        )


def roles(tasks: tuple[Label, ...], arguments: Arguments) -> tuple[Ints, Ints]:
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
    by_default = seen.layout == "wide" and seen.outcome == "real"
    if not (by_default if arguments.scale_tasks == "auto" else arguments.scale_tasks):
        return np.ones(len(seen.tasks))
    if seen.outcome != "real":
        raise InputError("scale_tasks needs a y that is a real number, not a count, a proportion or a time.")

    def mean(values: Floats) -> Floats:
        return np.asarray(np.bincount(seen.task, seen.weight * values) / np.bincount(seen.task, seen.weight))

    y = seen.y[:, 0] if seen.offset is None else seen.y[:, 0] - seen.offset[:, 0]
    y = y - y[np.searchsorted(seen.task, seen.task)]  # Exactly 0 where y is constant.
    deviation = np.sqrt(mean((y - mean(y)[seen.task]) ** 2))
    varying = deviation[deviation > 0]
    return np.where(deviation > 0, deviation, np.median(varying) if len(varying) else 1.0)
