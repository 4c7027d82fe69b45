"""From a strategy's fit to a model in the user's units and names."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats, Label
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments
from kinlasso._input.learning import resolve_terms
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.evaluation import bare_predictor
from kinlasso._interfaces.findings import Extras, Factors, Lent, Scales
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job, Rescaling
from kinlasso._interfaces.null import best_intercepts
from kinlasso._interfaces.parameters import settable
from kinlasso._interfaces.penalty import NonNegative, Penalty
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.term import Line
from kinlasso._interfaces.trial import Trial
from kinlasso._model.model import Model

_SCORES = "loss", "standard_error"


def assemble(training: TrainingSet, arguments: Arguments, job: Job, fit: Fit) -> Model:
    """Convert a fit to the user's units and names."""
    seen, targets, solution = training.seen, training.targets, _Solution(training, job, fit)
    tasks = tuple(seen.tasks[t] for t in targets)
    strategy = fit.strategy or registry().name("strategy", arguments.strategy)
    shares = _source_shares(arguments, job)
    extras = {**fit.extras, "source_shares": list(shares.values())} if len(job.pools) > 1 else fit.extras
    chose_sources = arguments.target is not None or arguments.sources is not None
    coef, intercept = solution.in_user_units(solution.coef, solution.intercept)
    pooled_coef, pooled_intercept = solution.in_user_units(solution.pooled_coef, solution.pooled_intercept)
    untuned = {k: v for k, v in settable(job.setup.loss).items() if k not in job.setup.hyperparameters}
    return Model(
        schema=training.schema,
        link=solution.family.stored,
        layout=seen.layout,
        tasks=tasks,
        lenders=tuple(task for task in training.all_tasks if chose_sources and task not in tasks),
        sources=tuple(seen.tasks[t] for t in shares) if chose_sources else None,
        classes=seen.classes,
        event=seen.event,
        needs_offset=seen.offset is not None,
        coef=coef,
        intercept=intercept,
        pooled_coef=pooled_coef,
        pooled_intercept=pooled_intercept,
        rows=np.diff(training.raw.bounds)[targets],
        task_scale=training.task_scale[targets],
        feature_scale=training.standardized.deviation,
        strategy=strategy,
        penalty=_penalty_name(fit.penalty),
        params=_by_name([{**untuned, **own} for own in fit.params], tasks),
        results=_results(fit),
        parts=fit.parts.adding(
            solution.baselines(),
            solution.lent(),
            _scales(job.rescaling, seen.tasks),
            _extras(extras, strategy),
        ),
    )


def without_idle_terms(model: Model, terms: Any) -> Model:
    """Drop the curves and pairs that nothing uses, unless the user's `terms` has fixed them."""
    schema, lent = model.schema, model.parts.get(Lent)
    if not schema.bases:
        return model
    fixed = resolve_terms(terms, schema)
    kept = ~schema.is_shaped | model.needed | (lent is not None and lent.coef.any(axis=0))
    for basis, own in schema.blocks:
        kept[own] = kept[own].any() or any(set(basis.columns) == set(columns) for columns in fixed)
    bases = [basis for basis, own in schema.blocks if kept[own].any() and basis in schema.bases]
    curved = {basis.columns for basis in bases if not isinstance(basis, Line)}
    return replace(
        model,
        schema=replace(
            schema,
            bases=tuple(basis for basis in bases if basis.columns in curved),
            fill=None if schema.fill is None else schema.fill[kept],
        ),
        coef=model.coef.compress(kept, axis=-1),
        pooled_coef=model.pooled_coef.compress(kept, axis=-1),
        feature_scale=model.feature_scale[kept],
    ).with_parts(lent and Lent(lent.coef.compress(kept, axis=-1)))


class _Solution:
    """The tasks' models and the pooled one, on standardised features and in the user's units of y."""

    def __init__(self, training: TrainingSet, job: Job, fit: Fit) -> None:
        self._training, self._job, self._penalty = training, job, fit.penalty
        self.family = training.seen.family.with_loss(job.setup.loss)
        scale = training.task_scale[training.targets, None]
        self.coef, self.intercept = fit.coef * scale[..., None], fit.intercept * scale
        if fit.pooled is None:
            self.pooled_coef = np.average(self.coef, axis=0, weights=training.raw.sizes[training.targets])
        else:
            self.pooled_coef = fit.pooled * training.typical_scale
        self.pooled_intercept = self._best_intercept() + fit.pooled_shift * training.typical_scale

    def in_user_units(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Convert to the original features, and fix the shifts that the likelihood cannot see."""
        standardized, weights = self._training.standardized, self._training.penalty_weights
        unpenalised = np.empty(0, np.intp) if weights is None else standardized.source[weights == 0]
        return self.family.fix_shifts(
            *standardized.in_user_units(coef, intercept), self._penalty, unpenalised
        )

    def lent(self) -> Lent | None:
        if (given := self._job.pretrained) is None:
            return None
        return Lent(self.in_user_units(given * self._training.typical_scale, self.pooled_intercept)[0])

    def baselines(self) -> Baselines | None:
        """Estimate the baseline of each target, and then of the pool, if the family has any."""
        if not self.family.has_baseline:
            return None
        data, targets = self._training.data, self._training.targets
        eta = bare_predictor(data, self.coef, targets)
        own = [self._baseline(data, eta, w, data.span(t)) for t, w in zip(targets, self.coef, strict=True)]
        pooled = self._baseline(*self._pooled_rows(data), self.pooled_coef, slice(None))
        return Baselines((*own, pooled), late_entry=self.family.is_censored and data.y.shape[1] == 3)

    def _baseline(self, data: Tasks, eta: Floats, coef: Floats, rows: slice) -> Floats:
        """A baseline holds where the original features are 0, and not the standardised ones."""
        at_origin = self._training.standardized.in_user_units(coef, np.zeros(1))[1]
        return self.family.baseline(
            data.y[rows], eta[0, rows] + data.offset[0, rows] - at_origin, data.weight[rows]
        )

    def _best_intercept(self) -> Floats:
        """Find the pooled model's best intercept for all rows together."""
        training, setup = self._training, self._job.setup
        if not setup.fit_intercept:
            return np.zeros(training.raw.n_outputs)
        data, eta = self._pooled_rows(training.raw)
        scale = training.task_scale[data.task]
        merged = replace(
            data, bounds=data.bounds[[0, -1]], y=data.y * scale[:, None], offset=data.offset * scale
        )
        loss = replace(setup, y_scale=setup.y_scale * training.typical_scale).with_params({}).loss
        return np.asarray(best_intercepts(loss, merged, eta)[0])

    def _pooled_rows(self, data: Tasks) -> tuple[Tasks, Floats]:
        """Return the rows that are in the pooled model's units, as a rescaled task's are not, and its X·w."""
        if self._job.rescaling is not None:
            data = data.subset(self._job.rescaling.typical[data.task])
        return data, bare_predictor(data, self.pooled_coef[None], np.arange(data.n_tasks))


def _source_shares(arguments: Arguments, job: Job) -> dict[int, float]:
    """Return, for each task that lent its rows, the share of the model that it lent them to."""
    share = np.zeros(job.data.n_tasks)
    for pool, weight in job.pools or [(job.pool, 1.0)]:
        share[pool] += weight
    if arguments.target is not None:
        share[job.targets] = 0
    return {task: own for task, own in enumerate(share.tolist()) if own}


def _scales(rescaling: Rescaling | None, tasks: Sequence[Label]) -> Scales | None:
    """Return the factors of the tasks that differ from the typical one, or None if none does."""
    if rescaling is None:
        return None
    factors = map(Factors, rescaling.effects.tolist(), rescaling.noise.tolist())
    by_task = {task: own for task, own in zip(tasks, factors, strict=True) if own != (1, 1)}
    return Scales(by_task) if by_task else None


def _extras(extras: Mapping[str, Any], strategy: str) -> Extras | None:
    """Return the extras as JSON values, so that they are the same after the model has been saved."""
    values = {}
    for name, value in extras.items():
        try:
            values[name] = json.loads(json.dumps(value, default=lambda array: array.tolist()))
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                f"The extra {name!r} of the strategy {strategy!r} cannot be saved. It may hold numbers and"
                " text, in arrays, lists and mappings."
            ) from None
    return Extras(values) if values else None


def _penalty_name(penalty: Penalty) -> str:
    """Return the registered name of a penalty's type, whatever the values of its fields."""

    def types(value: Any) -> tuple[type, ...]:
        return (NonNegative, type(value.penalty)) if isinstance(value, NonNegative) else (type(value),)

    names = (entry.name for entry in registry().entries("penalty") if types(entry.value) == types(penalty))
    return next(names, " ".join(kind.__name__ for kind in types(penalty)))


def _by_name(params: Sequence[Params], labels: Sequence[Label]) -> dict[str, float | dict[Label, float]]:
    """Return each hyperparameter as one number, or by task where the tasks differ."""
    found: dict[str, float | dict[Label, float]] = {}
    for name in sorted({name for own in params for name in own}):
        by_task = {label: float(own[name]) for label, own in zip(labels, params, strict=True) if name in own}
        values = set(by_task.values())
        found[name] = values.pop() if len(values) == 1 and len(by_task) == len(labels) else by_task
    return found


def _results(fit: Fit) -> dict[str, list[Any]]:
    """Tabulate the scores, with a row for each candidate and λ, those of the pooled stage first."""
    blocks = [_block("pooled", fit.pooled_trial, "lambda_pool")] if fit.pooled_trial else []
    blocks += [_block("task", trial, "lambda_task") for trial in fit.trials]
    params = {name for block in blocks for name in block} - {"stage", *_SCORES}
    return {
        name: [value for block in blocks for value in block.get(name, [math.nan] * len(block["stage"]))]
        for name in ("stage", *sorted(params), *_SCORES)
    }


def _block(stage: str, trial: Trial, path_name: str) -> dict[str, list[Any]]:
    candidate, steps = trial.candidate, len(trial.curve)
    return {
        "stage": [stage] * steps,
        **{name: [float(value)] * steps for name, value in candidate.params.items()},
        path_name: (candidate.lambdas[:steps] * np.median(candidate.unit)).tolist(),
        "loss": trial.curve.tolist(),
        "standard_error": trial.standard_error().tolist(),
    }
