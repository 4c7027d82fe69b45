"""From a strategy's fit to a model in the user's units and names."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments
from kinlasso._input.labels import Label
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.findings import Extras, Factors, Lent, Scales
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job, Rescaling
from kinlasso._interfaces.null import best_intercepts
from kinlasso._interfaces.penalty import NonNegative
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.trial import Trial
from kinlasso._model.model import Model


def assemble(training: TrainingSet, arguments: Arguments, job: Job, fit: Fit) -> Model:
    """Convert a fit to the user's units and names."""
    seen, data, targets = training.seen, training.raw, training.targets
    scale = training.task_scale[targets]
    coef, intercept = fit.coef * scale[:, None, None], fit.intercept * scale[:, None]
    labels = tuple(seen.tasks[t] for t in targets)

    pooled = None if fit.pooled is None else fit.pooled * training.typical_scale
    if pooled is None:
        pooled = np.average(coef, axis=0, weights=data.sizes[targets])
    typical = _in_typical_units(data, job.rescaling)
    pooled_eta = _predictor(typical, pooled[None], np.arange(data.n_tasks))
    pooled_intercept = _one_intercept(training, job, typical, pooled_eta)
    family = arguments.family_for(seen.outcome).with_loss(job.setup.loss)
    baselines = _baselines(training, family, coef, job.rescaling, pooled) if family.has_baseline else None

    share = np.zeros(data.n_tasks)
    for pool, weight in job.pools or [(job.pool, 1.0)]:
        share[pool] += weight
    lent = np.setdiff1d(np.flatnonzero(share), [] if arguments.target is None else targets)
    extras = {**fit.extras, "source_shares": share[lent]} if len(job.pools) > 1 else fit.extras
    chose_sources = arguments.target is not None or arguments.sources is not None
    coef, intercept = _in_user_units(training, family, fit, coef, intercept)
    pooled, pooled_intercept = _in_user_units(training, family, fit, pooled, pooled_intercept)
    if (given := job.pretrained) is not None:
        given = _in_user_units(training, family, fit, given * training.typical_scale, pooled_intercept)[0]
    strategy = fit.strategy or registry().name("strategy", arguments.strategy)
    return Model(
        schema=training.schema,
        link=family.stored,
        strategy=strategy,
        penalty=_type_name("penalty", fit.penalty),
        layout=seen.layout,
        tasks=labels,
        lenders=tuple(task for task in training.all_tasks if task not in set(labels))
        if chose_sources
        else (),
        sources=tuple(seen.tasks[t] for t in lent) if chose_sources else None,
        classes=seen.classes,
        event=seen.event,
        needs_offset=seen.offset is not None,
        coef=coef,
        intercept=intercept,
        pooled_coef=pooled,
        pooled_intercept=pooled_intercept,
        rows=np.diff(data.bounds)[targets],
        task_scale=scale,
        feature_scale=training.standardized.deviation,
        params=_by_name(fit.params, labels),
        results=_results(fit),
        parts=fit.parts.adding(
            baselines,
            None if given is None else Lent(given),
            Scales(rescaled) if (rescaled := _rescaled(job.rescaling, seen.tasks)) else None,
            Extras({name: _storable(name, value, strategy) for name, value in extras.items()}),
        ),
    )


def _storable(name: str, value: Any, strategy: str) -> Any:
    """Return an extra as the model file will give it back."""
    try:
        return json.loads(json.dumps(value, default=lambda array: array.tolist()))
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"The extra {name!r} of the strategy {strategy!r} cannot be saved. It may hold numbers and text,"
            " in arrays, lists and mappings."
        ) from None


def _in_user_units(
    training: TrainingSet, family: Family, fit: Fit, coef: Floats, intercept: Floats
) -> tuple[Floats, Floats]:
    """Convert to the original features, and fix by convention the shifts that the likelihood cannot see."""
    standardized, weights = training.standardized, training.penalty_weights
    unpenalised = np.empty(0, np.intp) if weights is None else standardized.source[weights == 0]
    return family.fix_shifts(*standardized.in_user_units(coef, intercept), fit.penalty, unpenalised)


def _in_typical_units(data: Tasks, rescaling: Rescaling | None) -> Tasks:
    """Leave out the rescaled tasks, whose rows are not in the units of the pooled model."""
    if rescaling is None:
        return data
    distance = abs(np.log(rescaling)).max(axis=0)
    return data.subset((distance == distance.min())[data.task])


def _rescaled(rescaling: Rescaling | None, tasks: Sequence[Label]) -> dict[Label, Factors] | None:
    """Return the factors of the tasks that differ from the typical one, or None if none does."""
    if rescaling is None:
        return None
    factors = map(Factors, rescaling.effects.tolist(), rescaling.noise.tolist())
    return {task: own for task, own in zip(tasks, factors, strict=True) if own != (1, 1)} or None


def _type_name(kind: str, value: Any) -> str:
    """Return the registered name of a penalty's or a loss's type, whatever the values of its fields."""

    def types(value: Any) -> tuple[type, ...]:
        return (NonNegative, type(value.penalty)) if isinstance(value, NonNegative) else (type(value),)

    names = (entry.name for entry in registry().entries(kind) if types(entry.value) == types(value))
    return next(names, " ".join(part.__name__ for part in types(value)))


def _predictor(data: Tasks, coef: Floats, tasks: Ints) -> Floats:
    """Return X·w for each observation, with one model for all of `tasks` or one each."""
    path = Path(np.ascontiguousarray(coef[None]), np.zeros((1, len(tasks), data.n_outputs)), np.zeros(1))
    return np.asarray(linear_predictors(replace(data, offset=np.zeros_like(data.offset)), path, tasks)[0])


def _one_intercept(training: TrainingSet, job: Job, data: Tasks, eta: Floats) -> Floats:
    """Find the best intercept for all rows together, in the user's units of y."""
    if not job.setup.fit_intercept:
        return np.zeros(data.n_outputs)
    scale = training.task_scale[data.task]
    merged = replace(data, bounds=data.bounds[[0, -1]], y=data.y * scale[:, None], offset=data.offset * scale)
    loss = replace(job.setup, y_scale=job.setup.y_scale * training.typical_scale).with_params({}).loss
    return np.asarray(best_intercepts(loss, merged, eta)[0])


def _baselines(
    training: TrainingSet, family: Family, coef: Floats, rescaling: Rescaling | None, pooled: Floats
) -> Baselines:
    """Estimate the baseline at x = 0 of each target, and then of the pool."""

    def baseline(data: Tasks, eta: Floats, span: slice, coef: Floats) -> Floats:
        at_origin = training.standardized.in_user_units(coef, np.zeros(1))[1]
        return family.baseline(
            data.y[span], eta[0, span] + data.offset[0, span] - at_origin, data.weight[span]
        )

    data, targets = training.data, training.targets
    eta, typical = _predictor(data, coef, targets), _in_typical_units(data, rescaling)
    own = (baseline(data, eta, data.span(task), w) for task, w in zip(targets, coef, strict=True))
    pooled_eta = _predictor(typical, pooled[None], np.arange(data.n_tasks))
    return Baselines((*own, baseline(typical, pooled_eta, slice(None), pooled)), data.y.shape[1] == 3)


def _by_name(params: Sequence[Params], labels: Sequence[Label]) -> dict[str, float | dict[Label, float]]:
    """Return each hyperparameter as one number, or by task where the tasks differ."""
    found: dict[str, float | dict[Label, float]] = {}
    for name in sorted({name for own in params for name in own}):
        by_task = {label: float(own[name]) for label, own in zip(labels, params, strict=True) if name in own}
        values = set(by_task.values())
        found[name] = values.pop() if len(values) == 1 and len(by_task) == len(labels) else by_task
    return found


def _results(fit: Fit) -> dict[str, list[Any]]:
    """Tabulate the scores, with a row for each candidate and λ, the pooled stage's fit."""
    blocks = [_block("pooled", fit.pooled_trial, "lambda_pool")] if fit.pooled_trial else []
    blocks += [_block("task", trial, "lambda_task") for trial in fit.trials]
    params = {name for block in blocks for name in block} - {"stage", *_SCORES}
    return {
        name: [value for block in blocks for value in block.get(name, [math.nan] * len(block["stage"]))]
        for name in ("stage", *sorted(params), *_SCORES)
    }


_SCORES = "loss", "standard_error"


def _block(stage: str, trial: Trial, path_name: str) -> dict[str, list[Any]]:
    candidate, steps = trial.candidate, len(trial.curve)
    return {
        "stage": [stage] * steps,
        **{name: [float(value)] * steps for name, value in candidate.params.items()},
        path_name: (candidate.lambdas[:steps] * np.median(candidate.unit)).tolist(),
        "loss": trial.curve.tolist(),
        "standard_error": trial.standard_error().tolist(),
    }
