"""How stages are tuned and run, and the candidates that stand on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, nearest
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.parameters import map_parameters, sliced
from kinlasso._interfaces.problem import Path, Problem
from kinlasso._interfaces.setup import Setup, largest_lambdas
from kinlasso._interfaces.stage import JointStage, Stage
from kinlasso._interfaces.traits import traits
from kinlasso._interfaces.transform import Transform
from kinlasso._search.progress import report_progress
from kinlasso._search.validation import MODEL_ARRAYS, checked_knowledge, checked_problem, expect


def tune_stages(stages: Sequence[Stage], job: Job) -> Job:
    """Tune stages in order, after `job.stages`, and return the job that the last one's `select` gives.

    Candidates that are equal to earlier ones are not scored again.
    """
    for stage in stages:
        candidates, trials = stage.candidates(job), []
        for done, candidate in enumerate(candidates):
            if stage.chooses_pool:
                report_progress("Choosing sources", done, len(candidates))
            tasks = job.targets if stage.chooses_pool else job.pool
            trials.append(job.scorer.score_once(candidate, tasks, keep_paths=not stage.chooses_pool))
        before, job = job, stage.select(job, trials)
        expect(job, Job, stage, "select", "job.changed(...)")
        if job.scorer is not before.scorer and any(earlier.trial for earlier in before.stages):
            raise InputError(
                f"{type(stage).__name__} rescales the tasks after an earlier stage was tuned on them. Set"
                " rescales = True in that class, and rescale an average as a whole, not one of its members."
            )
    return job


def learn(data: Tasks, stages: tuple[Stage, ...], setup: Setup) -> Knowledge:
    """Run tuned stages on some training rows. What the earlier ones learn is cached, for others to share."""
    if not stages:
        return Knowledge()
    known = data.cached(learn, stages[:-1], setup)
    return checked_knowledge(stages[-1], known, stages[-1].learn(data, known, setup), data)


@dataclass(frozen=True, eq=False, kw_only=True)
class StagedCandidate(Candidate):
    """The tasks' problem after mechanisms have passed on what tuned stages learn from the same rows."""

    stages: tuple[Stage, ...] = ()
    mechanisms: tuple[Mechanism, ...] = ()
    joint: bool = False
    """Whether the tasks are fitted together. Otherwise a fixed `lambda_task` acts through `unit`."""
    point: Params | None = None
    """The point of the strategy's space that this candidate stands for."""

    def knowledge(self, data: Tasks) -> Knowledge:
        """Return what the stages learn from some training rows."""
        return data.cached(learn, self.stages, self.setup)

    def lambda_max(self, job: Job) -> Floats:
        """Return each task's λmax before any mechanism, on the features that the stages leave."""
        if transform := self.transform(job.data):
            return largest_lambdas(job.data, job.setup, self.tasks, False, transform)
        return job.lambda_max(self.tasks)

    def transform(self, data: Tasks) -> Transform | None:
        """Return what the stages make of the features of some training rows, if anything."""
        transforms = any(stage.transforms_features for stage in self.stages)
        return self.knowledge(data).transform if transforms else None

    def problem(self, data: Tasks) -> Problem:
        known, forced = self.knowledge(data), self.setup.forced
        problem = self.transferred(self.setup.problem(data, self.tasks), known)
        if known.transform:
            problem = problem.changed(transform=known.transform)
        if forced is not None and known.pooled is not None:
            problem = _centred_on_pooled(problem, forced, known.pooled)
        if self.joint:
            return problem
        if self.params.get("lambda_task") == math.inf:
            # With no pooled model to take it from, a task still fits a forced feature.
            held = math.inf if forced is None or known.pooled is not None else np.where(forced, 0, math.inf)
            return problem.changed(weights=np.broadcast_to(held, problem.weights.shape))
        if self.params.get("lambda_task") == 0:
            return problem.changed(weights=np.where(np.isinf(problem.weights), math.inf, 0))
        return problem.changed(weights=problem.weights * np.reshape(self.unit, (-1, 1)))

    def transferred(self, problem: Problem, known: Knowledge) -> Problem:
        """Apply the mechanisms, to the tasks of each pooled model in turn if there are several."""
        if known.pooled is None or known.pooled.ndim == 2:
            known = _restricted(known, problem.tasks)
            for mechanism in self.mechanisms:
                problem = checked_problem(mechanism, problem, self._applied(mechanism, problem, known))
            return problem
        models, which = np.unique(known.pooled[problem.tasks], axis=0, return_inverse=True)
        arrays = {name: np.array(getattr(problem, name)) for name in MODEL_ARRAYS}
        whole, groups, parts = problem.spread_penalty(*problem.centre.shape), [], []
        for members, pooled in zip(np.equal.outer(range(len(models)), which.ravel()), models, strict=True):
            own: dict[str, Any] = {name: array[members] for name, array in arrays.items()}
            own["penalty"] = sliced(whole, members)
            part = self.transferred(
                problem.changed(tasks=problem.tasks[members], **own), known.changed(pooled=pooled)
            )
            for name, array in arrays.items():
                array[members] = getattr(part, name)
            groups.append(members)
            parts.append(part.penalty)

        def joined(*values: Floats) -> Floats:
            array = np.empty(problem.centre.shape)
            for members, value in zip(groups, values, strict=True):
                array[members] = value
            return array

        return part.changed(tasks=problem.tasks, penalty=map_parameters(joined, *parts), **arrays)

    def _applied(self, mechanism: Mechanism, problem: Problem, known: Knowledge) -> Problem:
        try:
            return mechanism.apply(problem, known, self.params)
        except KeyError as error:
            if not (error.args and isinstance(name := error.args[0], str)):
                raise
            raise InputError(
                f"{type(mechanism).__name__} asks for {name!r}, which is no hyperparameter of this strategy."
                f"{nearest(name, self.params)}"
            ) from error

    def fit(self, data: Tasks, lambdas: Floats, start: Path | None = None) -> Path:
        if self.stages and isinstance(last := self.stages[-1], JointStage):
            return last.fit(self, data, lambdas, start)
        return super().fit(data, lambdas, start)

    def parts(self, count: int) -> Sequence[Candidate]:
        if count == 1 or self.joint or traits(self.setup.penalty).couples_tasks:
            return [self]
        unit = np.broadcast_to(self.unit, self.tasks.shape)
        runs = np.array_split(np.arange(len(self.tasks)), min(count, len(self.tasks)))
        return [replace(self, tasks=self.tasks[run], unit=unit[run]) for run in runs]

    def _average(self, data: Tasks, weights: Floats) -> Path:
        steps, last = np.flatnonzero(weights.any(axis=1)), self.stages[-1] if self.stages else None
        if isinstance(last, JointStage) and len(steps) == 1 and (path := last.refit(self, data, steps[0])):
            share = weights[steps[0], :, None]
            return Path(path.coef * share[:, None], path.intercept * share, path.gap)
        return super()._average(data, weights)

    def _steps_to_solve(self, steps: Ints) -> Ints:
        every = super()._steps_to_solve(steps)
        # On a convex problem the other steps are only warm starts, so a third of them will do.
        convex = traits(self.setup.penalty).convex and traits(self.setup.loss).convex and not self.joint
        return np.union1d(every[:-1:3], steps) if convex else every

    def _params_at(self, step: int, place: int) -> Params:
        # The first λ of a task's own path stands for infinity, unless it leaves some features free.
        weights, params = self.setup.penalty_weights, super()._params_at(step, place)
        unforced = True if self.setup.forced is None else ~self.setup.forced
        far = len(self.lambdas) > 1 and self.lambdas[0] >= 100 * self.lambdas[1]
        if step or self.joint or not far or traits(self.setup.penalty).off_centre:
            return params
        if np.any((weights == 0) & unforced):
            return params
        return {**params, "lambda_task": math.inf}

    def _report(self, fit: Fit, data: Tasks, coef: Floats) -> Fit:
        if (pooled := self.knowledge(data).pooled) is not None and pooled.ndim == 2:
            fit = fit.changed(pooled=pooled)
        if (clusters := self.knowledge(data).clusters) is not None:
            fit = fit.changed(extras={**fit.extras, "clusters": clusters[self.tasks]})
        for stage in self.stages:
            fit = stage.report(fit, self, data, coef)
            expect(fit, Fit, stage, "report", "fit.changed(...)")
        return fit


def _centred_on_pooled(problem: Problem, forced: Bools, pooled: Floats) -> Problem:
    """Centre the forced features on their whole pooled coefficients, and penalise a departure from those."""
    centre = np.where(forced, pooled if pooled.ndim == 2 else pooled[problem.tasks], problem.centre)
    return problem.changed(centre=centre, weights=np.where(forced, 1.0, problem.weights))


def _restricted(known: Knowledge, tasks: Ints) -> Knowledge:
    """Return the knowledge of some tasks, with one pooled model."""
    if known.coef is None and known.links is None and known.clusters is None:
        return known
    return known.changed(
        coef=None if known.coef is None else known.coef[tasks],
        links=None if known.links is None else known.links[:, tasks][:, :, tasks],
        clusters=None if known.clusters is None else known.clusters[tasks],
    )
