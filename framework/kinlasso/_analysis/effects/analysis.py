"""`effects`: a model's settings fitted again in folds, and the estimates that start from those fits."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from kinlasso._analysis.effects import tables
from kinlasso._analysis.effects.across import Columns
from kinlasso._analysis.effects.as_at_fit import check_width, observe_as_at_fit
from kinlasso._analysis.effects.design import Design
from kinlasso._analysis.effects.result import SEPARATES, Effects
from kinlasso._analysis.effects.strong import NOT_COLLAPSIBLE, unshrunk
from kinlasso._analysis.effects.within import Estimates, Instruments, Task, estimate
from kinlasso._analysis.refitting import Estimator, fit_part, same_settings, task_numbers
from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, first_few
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.arguments import Arguments, as_seed
from kinlasso._input.class_weight import weigh_classes
from kinlasso._input.observations import Observations, WeightKind
from kinlasso._input.splits import split
from kinlasso._input.training import roles, task_scale
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.response import Response
from kinlasso._interfaces.traits import response_of, traits
from kinlasso._model.likelihood import Likelihood
from kinlasso._model.repeated_warnings import RepeatedWarnings
from kinlasso._model.separation import CAUSES
from kinlasso._search.progress import report_progress
from kinlasso._summaries.dask_frame import gathered

RATIOS = {
    "binary": "odds ratio",
    "proportion": "odds ratio",
    "count": "rate ratio",
    "survival": "hazard ratio",
}


def effects(
    model: Estimator,
    X: Any,
    y: Any,
    task: Any = None,
    *,
    sample_weight: Any = None,
    weight_kind: WeightKind | None = None,
    offset: Any = None,
    groups: Any = None,
    reference: Mapping[str, Any] | None = None,
    level: float = 0.95,
    fdr: float = 0.1,
    cv: int = 5,
) -> Effects:
    """Estimate each feature's effect in each task with an interval, and test which effects differ.

    A penalised coefficient is biased, so these estimates are not the model's. A task with many rows for its
    features gets those of maximum likelihood. In any other, the model's settings are fitted again in folds,
    and the residuals of the held-out rows correct the coefficients' bias.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A model of any strategy, in the Gaussian, logistic, binomial, Poisson or Cox family. Its
        coefficients are not used, so it need not be fitted. If it is, X is read as it was then.
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        The features, as for `fit`.
    y : array-like of shape (n_rows,) or (n_rows, n_tasks)
        The outcome, as for `fit`.
    task : array-like of shape (n_rows,), optional
        Each row's task.
    sample_weight : array-like of shape (n_rows,), optional
        Each row's weight. A model that was fitted with weights needs them here too, or 1 to do without.
    weight_kind : {"sampling", "counts"}, optional
        Whether a weight is a sampling weight, or stands for that many independent rows. The default is the
        model's `weight_kind`, or else "sampling". Binomial trials always count.
    offset : array-like of shape (n_rows,), optional
        This is as for `fit`.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that are not independent, such as the visits of one patient. No fold splits a group,
        and the standard errors allow for any correlation within it. A model that was fitted with groups
        needs them here too, or False to do without.
    reference : mapping, optional
        The reference level of some text columns, such as ``{"smoking": "never"}``. By default it is the
        model's first level, which is the first in a declared order or else in sorted order.
    level : float
        The confidence level of the intervals.
    fdr : float
        The false discovery rate at which the result's sentence names features.
    cv : int
        The number of folds, each of which costs one fit.

    Returns
    -------
    Effects
        The estimates by task and by feature, which print as a table and a sentence.

    Examples
    --------
    >>> from kinlasso import TransferRegressor, effects
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor("offset").fit(data.X, data.y, task=data.task)
    >>> found = effects(model, data.X, data.y, task=data.task)
    >>> len(found.by_task["estimate"]), len(found.by_feature["q_differs"])
    (100, 50)
    """
    X, y, task, sample_weight, offset, groups = gathered(X, y, task, sample_weight, offset, groups)
    _check_options(level, fdr, cv)
    estimator = _estimator(model)
    estimator.set_params(weight_kind=weight_kind or estimator.weight_kind)
    # Class weights steer the fits, but the rows are the evidence as they stand.
    class_weight = vars(estimator).get("class_weight")
    if class_weight is not None:
        estimator.set_params(class_weight=None)
    encoder = model._model.encoder if hasattr(model, "_model") else None
    if encoder:
        seen = observe_as_at_fit(model, estimator, X, y, task, sample_weight, offset, groups)
    else:
        seen = estimator._observe(X, y, task=task, sample_weight=sample_weight, offset=offset, groups=groups)
    if seen.weight_kind == "counts" and seen.outcome != "proportion" and (seen.weight % 1).any():
        raise InputError("Weights that are counts must be whole numbers. Others are of the kind 'sampling'.")
    arguments = estimator._settings()
    _check_family(seen, arguments)
    used = np.union1d(*roles(seen.tasks, arguments))
    seen, arguments = seen.select(np.isin(seen.task, used)), arguments.within(seen.tasks, used)

    repeated = RepeatedWarnings()
    with repeated.of(None):  # What concerns the columns is told once, of all rows.
        design = Design.of(seen, arguments, encoder.levels if encoder else {}, reference or {})
    if encoder:
        check_width(encoder, design.encoder)
    start, stability = _cross_fit(weigh_classes(seen, class_weight), arguments, design, int(cv), repeated)
    repeated.warn("estimating effects by")
    return _analyse(seen, arguments, design, start, stability, float(level), float(fdr))


def _cross_fit(
    seen: Observations, arguments: Arguments, design: Design, cv: int, repeated: RepeatedWarnings
) -> tuple[Floats, Floats]:
    """Return each observation's coefficients from a fit without it, and how often each column was used."""
    start, used = np.zeros_like(design.X), []
    folds, name = split(seen, cv, arguments.seed), registry().name("strategy", arguments.strategy)
    for number, (train, test) in enumerate(folds):
        report_progress("Estimating effects", number, len(folds))
        model = fit_part(seen, arguments, train, repeated, name)
        start[test] = design.coefficients(model, task_numbers(model, seen))[seen.task[test]]
        chosen = design.matched(model.coef[:, 0], model).any(axis=0)
        used.append(np.bincount(design.encoder.origins, chosen, len(design.encoder.columns)) > 0)
    report_progress("Estimating effects", len(folds), len(folds))
    return start, np.mean(used, axis=0)


def _analyse(
    seen: Observations,
    arguments: Arguments,
    design: Design,
    start: Floats,
    stability: Floats,
    level: float,
    fdr: float,
) -> Effects:
    tasks, targets = _tasks(seen, arguments, design, start), np.sort(roles(seen.tasks, arguments)[0])
    notes, found = design.notes.copy(), _estimates(tasks, targets.tolist())
    # The fits give the log odds of the second class.
    sign = -1 if seen.classes and seen.event == seen.classes[0] else 1
    for t in targets.tolist():
        if tasks[t].obstacle:
            notes[t, notes[t] == ""] = tasks[t].obstacle
            continue
        own = found[t]
        notes[t, (notes[t] == "") & np.isnan(own.estimate)] = "collinear"
        found[t] = replace(own, estimate=np.where(notes[t] == "", sign * own.estimate, np.nan))
        notes[t, (design.notes[t] == "") & own.separating] = SEPARATES
    if not found:
        reasons = first_few(f"{seen.tasks[t]!r} ({tasks[t].obstacle})" for t in targets)
        raise InputError(f"No task can show an effect: {reasons}. Merge tasks, or bring more rows.")

    scale = task_scale(seen, arguments) if len(targets) > 1 else np.ones(len(tasks))
    rows = [seen.row[design.parts[t]] for t in found]
    columns = Columns([*found.values()], rows, design.measured[[*found]], scale[[*found]])
    by_task = tables.by_task(design, {seen.tasks[t]: found.get(t) for t in targets}, notes[targets], level)
    by_feature = tables.by_feature(design, columns, notes[targets], stability, level)
    return Effects(
        tables.with_event(by_task, seen.event),
        tables.with_event(by_feature, seen.event),
        RATIOS.get(seen.outcome),
        level,
        fdr,
        scale[targets],
        np.where(design.indicator, np.nan, design.scale),
        tuple(_remarks(seen, design, notes)),
        seen.event,
    )


def _estimates(tasks: list[Task], targets: list[int]) -> dict[int, Estimates]:
    """Estimate the effects in those targets that can show any."""
    usable = {t: task for t, task in enumerate(tasks) if not task.obstacle}
    instruments = Instruments([*usable.values()])
    found = {t: estimate(usable[t], instruments) for t in targets if t in usable}
    debiased = [t for t, own in found.items() if own.method == "debiased"]
    if not debiased or tasks[0].likelihood.outcome not in NOT_COLLAPSIBLE:
        return found
    first = [found.get(t) or estimate(task, instruments) for t, task in usable.items()]
    usable = dict(zip(usable, unshrunk([*usable.values()], first), strict=True))
    instruments = Instruments([*usable.values()])
    return found | {t: estimate(usable[t], instruments) for t in debiased}


def _remarks(seen: Observations, design: Design, notes: NDArray[np.object_]) -> Iterator[str]:
    if seen.event is not None:
        yield f"The odds are those of the outcome {seen.event!r}."
    if seen.weight_kind == "sampling" and np.ptp(seen.weight):
        yield "The weights are sampling weights. If each stands for that many rows, their kind is 'counts'."
    if seen.weight_kind == "counts" and seen.outcome != "proportion":
        yield "Each weight counts as that many rows."
    if len(separating := np.flatnonzero((notes == SEPARATES).any(axis=0))):
        yield (
            f"These features have no finite {RATIOS[seen.outcome]} in the tasks where they"
            f" {CAUSES[seen.outcome]}: {first_few(design.encoder.names[j] for j in separating)}. In q and in"
            " any mean, a penalised estimate stands in."
        )
    if design.filled:
        yield (
            f"Empty cells of {first_few(map(repr, design.filled))} were put at their task's mean, so the"
            " effects of columns that correlate with those are adjusted only in part, and may be spurious."
        )


def _tasks(seen: Observations, arguments: Arguments, design: Design, start: Floats) -> list[Task]:
    efron = traits(arguments.loss(seen.outcome)).efron_ties
    counts = seen.weight_kind != "sampling" and not (seen.weight % 1).any()
    offset = np.zeros(len(seen.y)) if seen.offset is None else seen.offset[:, 0]
    unit = seen.row if seen.groups is None else seen.groups[seen.row]
    tasks = [
        Task(
            Likelihood(seen.outcome, seen.y[rows], seen.weight[rows], offset[rows], efron, counts),
            design.X[rows],
            start[rows],
            unit[rows],
            seen.groups is not None,
            np.zeros(design.X.shape[1], bool),
        )
        for rows in design.parts
    ]
    return [
        task if task.obstacle else replace(task, separating=design.separating(seen, t))
        for t, task in enumerate(tasks)
    ]


def _estimator(model: Estimator) -> Estimator:
    """Return a new estimator with the model's settings, and one seed for all of its folds."""
    unfitted = isinstance(model, TransferRegressor | TransferClassifier) and not hasattr(model, "_model")
    if unfitted and getattr(model._settings().plugin("tuner"), "storage", None) is not None:
        raise InputError("The fits to folds must not join a stored study. Fit the model first.")
    estimator: Estimator = clone(model) if unfitted else same_settings(model)
    return estimator.set_params(random_state=as_seed(estimator.random_state))


def _check_options(level: Any, fdr: Any, cv: Any) -> None:
    for name, value, usual in ("level", level, 0.95), ("fdr", fdr, 0.1):
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise InputError(f"{name} must be between 0 and 1, such as {usual}, not {value!r}.")
    if not isinstance(cv, Integral):
        raise InputError(f"cv must be a number of folds, not {cv!r}. To keep rows together, give groups.")


def _check_family(seen: Observations, arguments: Arguments) -> None:
    if seen.outcome == "classes":
        raise InputError(
            f"Effects need two classes, but y has {seen.n_outputs}. Compare one class with another, or with"
            " all the rest."
        )
    loss = arguments.loss(seen.outcome)
    if (seen.outcome == "real" and not traits(loss).least_squares) or response_of(loss) != Response():
        raise InputError(
            "Effects are for the Gaussian, logistic, binomial, Poisson and Cox families, not for"
            f" {arguments.names(seen.outcome)['loss']!r}. The Gaussian family's intervals allow for unequal"
            " noise, though not for gross outliers."
        )
