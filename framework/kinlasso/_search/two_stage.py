"""The two-stage schedule: a pooled model, then each task's own, changed by mechanisms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.criterion import Candidate
from kinlasso._interfaces.hyperparameters import Params, Range, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.null import lambda_max
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.strategy import Fit, Strategy, chosen_steps, heaviest_steps, mixed_fit
from kinlasso._interfaces.traits import traits
from kinlasso._interfaces.trial import Trial, first_least
from kinlasso._search.pooled import FALL, PooledStage

BEYOND = 1e3
"""A path starts at this many units, far above λmax, where the task adds nothing to what it is given."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SecondStage(Candidate):
    """Each task's own problem, after the mechanisms have passed on what the pooled stage learnt."""

    mechanisms: Sequence[Mechanism]
    source: PooledStage | Floats | None

    def pooled(self, data: Tasks) -> Floats | None:
        """u, for these training rows."""
        if isinstance(self.source, PooledStage):
            return np.asarray(self.source.solution(data, self.params["lambda_pool"]).coef[0, 0])
        return self.source

    def parts(self, count: int) -> Sequence[Candidate]:
        if count == 1 or traits(self.setup.penalty).couples_tasks:
            return [self]
        unit = np.broadcast_to(self.unit, self.tasks.shape)
        runs = np.array_split(np.arange(len(self.tasks)), min(count, len(self.tasks)))
        return [replace(self, tasks=self.tasks[run], unit=unit[run]) for run in runs]

    def problem(self, data: Tasks) -> Problem:
        problem = self.setup.problem(data, self.tasks)
        if (pooled := self.pooled(data)) is not None:
            for mechanism in self.mechanisms:
                problem = mechanism.apply(problem, Knowledge(pooled=pooled), self.params)
        if self.params.get("lambda_task") == math.inf:
            return problem.changed(weights=np.broadcast_to(math.inf, problem.weights.shape))
        if self.params.get("lambda_task") == 0:
            return problem.changed(weights=np.where(np.isinf(problem.weights), math.inf, 0))
        return problem.changed(weights=problem.weights * np.reshape(self.unit, (-1, 1)))


@dataclass(frozen=True, eq=False)
class TwoStage(Strategy):
    """A strategy as a declaration: `TwoStage("One line for users.", [Offset()], {"kappa": 1})`.

    Whatever `settings` does not mention is searched over the range that its mechanism declares. With
    several settings, all are searched and the best wins. A `Range` for `lambda_pool` is in multiples
    of the value with the least pooled loss. Every task is tuned on its own rows.
    """

    about: str = ""
    mechanisms: Sequence[Mechanism] = ()
    settings: Space | Sequence[Space] = ({},)
    derive: Callable[[Params], Params] | None = None
    """Computes the mechanisms' hyperparameters from those in `settings`, which then alone are searched."""
    penalty: str = "l1"
    each_task: bool = True

    def cases(self) -> list[Space]:
        """The declaration, spelt out: for each setting, every hyperparameter's value or range."""
        declared = (
            {} if self.derive else {k: v for m in self.mechanisms for k, v in m.hyperparameters.items()}
        )
        settings = self.settings if isinstance(self.settings, Sequence) else [self.settings]
        return [{**declared, **setting} for setting in settings]

    def complete(self, params: Params) -> Params:
        """A point of a case, with what follows from it."""
        return {**self.derive(params), **params} if self.derive else params

    def hyperparameters(self) -> set[str]:
        declared = {name for mechanism in self.mechanisms for name in mechanism.hyperparameters}
        return declared.union(*self.cases(), ["lambda_pool", "lambda_task"]) - self.constants().keys()

    def constants(self) -> Params:
        first, *others = self.cases()
        same = {
            name: value for name, value in first.items() if all(case.get(name) == value for case in others)
        }
        return {name: value for name, value in same.items() if not isinstance(value, Range)}

    def spaces(self, job: Job) -> Sequence[Space]:
        # Every value of these needs a pooled stage of its own, so samplers keep to their grids.
        parts = {name: span.discrete() for name, span in job.setup.hyperparameters.items()}
        spaces: list[Space] = []
        for case in self.cases():
            space = {**parts, **case, **job.fixed}
            if job.pretrained is not None:
                space.pop("lambda_pool", None)
            if space not in spaces:
                spaces.append(space)
        return spaces

    def candidate(self, job: Job, params: Params) -> SecondStage:
        setup = job.setup.with_params(params)
        params = {**setup.fields, **self.complete(params)}
        source: PooledStage | Floats | None = None
        if self._borrows(job):
            source = self.pooled_stage(job, setup) if job.pretrained is None else job.pretrained
        if isinstance(source, PooledStage):
            factor = 1.0 if "lambda_pool" in job.fixed else params.get("lambda_pool", 1.0)
            params["lambda_pool"] = factor * source.lam
            if source.candidate.setup.ridge:
                params["ridge_pool"] = source.candidate.setup.ridge
        lambdas, unit = (
            (np.ones(1), params["lambda_task"]) if "lambda_task" in params else self.path(job, setup)
        )
        return SecondStage(
            setup=setup,
            params=params,
            tasks=job.targets,
            lambdas=lambdas,
            unit=unit,
            direct=not isinstance(source, PooledStage),
            mechanisms=self.mechanisms,
            source=source,
        )

    def pooled_stage(self, job: Job, setup: Setup) -> PooledStage:
        """What the tasks borrow from, unless there are pretrained coefficients."""
        return job.pooled_stage(setup)

    def path(self, job: Job, setup: Setup) -> tuple[Floats, Floats]:
        """The values of `lambda_task` to try, the first as good as infinite, and each target's unit."""
        key = "lambda_max", setup.key, job.targets.tobytes()
        top = job.data.memo(key, lambda: lambda_max(setup.problem(job.data, job.targets)))
        # A task with a constant y has no λmax of its own, but may need to shed what it is given.
        return np.r_[BEYOND, FALL], np.where(top > 1e-9 * top.max(), top, top.max() or 1.0)

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        if not self.each_task:
            return super().conclude(job, trials)
        losses = np.concatenate([trial.by_task for trial in trials])
        # A task with no held-out row follows the others.
        losses = np.where(trials[0].sizes.sum(axis=0) > 0, losses, losses.sum(axis=1, keepdims=True))
        starts = np.cumsum([0, *(len(trial.curve) for trial in trials)])
        best = first_least(losses)
        winner = np.searchsorted(starts, best, side="right") - 1
        steps = best - starts[winner]
        if job.one_se:
            steps = np.array([trials[w].within_one_se(steps[t], t) for t, w in enumerate(winner)])
        parts = [
            (trials[w].candidate, chosen_steps(np.where(winner == w, steps, -1))) for w in np.unique(winner)
        ]
        return self.mix(job, parts).changed(trials=trials)

    def refit(self, job: Job, candidate: Candidate, step: int) -> Fit:
        return self.mix(job, [(candidate, chosen_steps(np.full(len(job.targets), step)))])

    def mix(self, job: Job, parts: Sequence[tuple[Candidate, Floats]]) -> Fit:
        """`mixed_fit`, with the pooled stage of the heaviest candidate."""
        fit = mixed_fit(job, parts)
        heaviest, _ = max(parts, key=lambda part: part[1].sum())
        assert isinstance(heaviest, SecondStage)
        fit = fit.changed(pooled=heaviest.pooled(job.data), params=_with_infinities(fit.params, parts))
        if not isinstance(stage := heaviest.source, PooledStage):
            return fit
        gap = float(stage.solution(job.data, heaviest.params["lambda_pool"]).gap[0])
        return fit.changed(gap=max(fit.gap, gap), pooled_trial=stage.trial)

    def _borrows(self, job: Job) -> bool:
        """Whether any case lets a mechanism act. If none does, there is no need for a pooled stage."""
        return any(
            not mechanism.neutral
            or any({**case, **job.fixed}.get(k) != v for k, v in mechanism.neutral.items())
            for mechanism in self.mechanisms
            for case in self.cases()
        )


def _with_infinities(chosen: Sequence[Params], parts: Sequence[tuple[Candidate, Floats]]) -> list[Params]:
    """A path's first λ only stands for infinity, unless it leaves some features free."""
    weights = parts[0][0].setup.penalty_weights
    if len(parts[0][0].lambdas) == 1 or (weights is not None and not weights.all()):
        return list(chosen)
    return [
        {**own, "lambda_task": math.inf} if step == 0 else own
        for own, (_, step) in zip(chosen, heaviest_steps(parts), strict=True)
    ]
