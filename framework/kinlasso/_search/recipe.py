"""A strategy as a declaration: stages, mechanisms, a space and a selector."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, TypeAlias, cast

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, nearest
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.evaluation import linear_predictors, task_losses
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Params, Range, Space, check_ranges
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mechanism import Learner, Mechanism
from kinlasso._interfaces.parameters import settable
from kinlasso._interfaces.penalty import Penalty
from kinlasso._interfaces.selector import Selector
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.stage import JointStage, Stage
from kinlasso._interfaces.strategy import Strategy
from kinlasso._interfaces.traits import traits
from kinlasso._interfaces.trial import Trial
from kinlasso._search.pooled import LAMBDA_RATIOS, Pooled, Pretrained, TunedPooled
from kinlasso._search.selectors import Best
from kinlasso._search.staged import StagedCandidate, tune_stages
from kinlasso._search.validation import RecordedParams, check_names, expect

PathRule: TypeAlias = Callable[[Job, Candidate, Trial | None], tuple[Floats, Floats | float]]


@dataclass(frozen=True, eq=False)
class Recipe(Strategy):
    """A strategy declared by its parts: stages learn, mechanisms pass that on, and a selector chooses.

    Parameters
    ----------
    about : str
        One line for users.
    stages : sequence of Stage, default (Pooled(),)
        What is learnt from the training rows, in order. They are skipped if no mechanism can act and
        none of them transforms the features.
    mechanisms : sequence of Mechanism, optional
        How that knowledge changes each task's problem, in order.
    space : Space or sequence of Space, optional
        The hyperparameters to fix, or to search over another `Range`. All others are searched over the
        ranges that their stage or mechanism declares. Several spaces are all searched.
    selector : Selector, default Best()
        How the scores become a model.
    penalty : str or Penalty, default "l1"
        The penalty to use unless the user names one.
    joint : bool, default False
        Whether the whole pool is fitted together, at one λ. A `JointStage` implies it.
    projected : bool, default False
        Whether the search cuts the model down to the features that held-out rows support, or to none.
    derive : callable, optional
        Computes the mechanisms' hyperparameters from those of `space`, which then alone are searched.
    path : callable, optional
        `path(job, candidate, pooled_trial)` returns the falling values of λ and their unit, one number or
        one for each target. Unless `joint`, the first value must be as good as infinite. By default the
        path falls geometrically from λmax or, if a mechanism swaps the penalty, from where the fit first
        moves.
    requires : sequence of callable, optional
        Functions from a job to the job to go on with, which raise an `InputError` to refuse it.
    instead : callable, optional
        A function from a job to another strategy that should serve it, or to None.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso.datasets import make_two_stage
    >>> from kinlasso.plugin import Pooled, Recipe
    >>> from kinlasso_plugins.mechanisms import Offset, Support
    >>> mine = Recipe("Half of the pooled model.", [Pooled()], [Offset(), Support()], {"kappa": 0.5})
    >>> data = make_two_stage(20, alpha=(2, 2))
    >>> TransferRegressor(mine).fit(data.X, data.y, task=data.task).params_["kappa"]
    0.5
    """

    about: str = ""
    stages: Sequence[Stage] = (Pooled(),)
    mechanisms: Sequence[Mechanism] = ()
    space: Space | Sequence[Space] = ({},)
    _: KW_ONLY
    selector: Selector = field(default_factory=Best)
    penalty: str | Penalty = "l1"
    joint: bool = False
    projected: bool = False
    derive: Callable[[Params], Params] | None = None
    path: PathRule | None = None
    requires: Sequence[Callable[[Job], Job]] = ()
    instead: Callable[[Job], Strategy | None] | None = None

    takes_pretrained: ClassVar[bool] = True  # `prepare` asks the stages.

    def __post_init__(self) -> None:
        for kind, parts in (Stage, self.stages), (Mechanism, self.mechanisms), (Selector, [self.selector]):
            if wrong := [part for part in parts if not isinstance(part, kind)]:
                raise InputError(
                    f"This recipe has {wrong[0]!r} where it needs an instance of {kind.__name__}."
                )
        if any(isinstance(stage, JointStage) for stage in self.stages[:-1]):
            raise InputError("A joint stage is learnt with the coefficients, so it must be the last stage.")
        check_names([*self.stages, *self.mechanisms], {})
        for space in self.space if isinstance(self.space, Sequence) else [self.space]:
            check_ranges("This recipe's space", space, int, float, np.number, Range)
        object.__setattr__(self, "joint", self.joint or any(isinstance(s, JointStage) for s in self.stages))
        object.__setattr__(self, "each_task", self.selector.each_task)

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        for step in self.requires:
            job = step(job)
        for stage in self.stages:
            job = stage.prepare(job)
            expect(job, Job, stage, "prepare", "the job")
        self._check_names(job.setup)
        if job.pretrained is not None and not any(stage.takes_pretrained for stage in self.stages):
            raise InputError("This strategy has no pooled stage, so a pretrained model has no place in it.")
        if job.pretrained is not None and not self.mechanisms and {*map(type, self.stages)} == {Pooled}:
            raise InputError("This strategy has no mechanism, so it would ignore the pretrained model.")
        if self.joint and not np.isin(job.targets, job.pool).all():
            raise InputError(
                "This strategy fits its tasks together, so each of them lends to the others."
                " With sources, also name the target."
            )
        job = tune_stages([stage for stage in self.stages if stage._precedes_search], job)
        other = self.instead and self.instead(job)
        return other.prepare(job) if other else (self, job)

    def hyperparameters(self) -> set[str]:
        idle = [] if self._needs_stages({}) else [*self.stages]
        unread = {name for stage in idle for name in stage.hyperparameters}
        return {"lambda_task"}.union(self._declared(), *self._cases()) - self.constants().keys() - unread

    def constants(self) -> Params:
        first, *others = self._cases()
        same = {name: value for name, value in first.items() if all(c.get(name) == value for c in others)}
        return {name: value for name, value in same.items() if not isinstance(value, Range)}

    def spaces(self, job: Job) -> Sequence[Space]:
        own = job.setup.hyperparameters
        spaces: list[Space] = []
        for case in self._cases():
            space: Space = {**own, **case, **job.fixed}
            for stage in self.stages:
                space = stage.adapt(job, space)
            spaces += [space] * (space not in spaces)
        return spaces

    def candidate(self, job: Job, params: Params) -> Candidate:
        job = job.changed(setup=job.setup.with_params(params))
        values = {**job.setup.fields, **self._complete(params)}
        job = self._tune_stages(job, values)
        pooled = [stage for stage in job.stages if isinstance(stage, TunedPooled)]
        for stage in pooled:
            values |= {**stage.candidate.params, "lambda_pool": stage.lam}
        fixed = values.pop("lambda_task", None) if self.joint else values.get("lambda_task")
        candidate = StagedCandidate(
            setup=job.setup,
            params=values,
            tasks=job.pool if self.joint else job.targets,
            lambdas=np.ones(1),
            direct=not (self.joint or job.has_rivals) and all(isinstance(s, Pretrained) for s in job.stages),
            stages=cast(tuple[Stage, ...], job.stages),
            mechanisms=tuple(self.mechanisms) if self.joint or self._borrows(job.fixed) else (),
            joint=self.joint,
            point=params,
        )
        if fixed is None:
            return self._with_path(job, candidate, pooled[-1].trial if pooled else None)
        if self.joint and fixed == math.inf:
            raise InputError("With this strategy, lambda_task must be finite.")
        return replace(candidate, lambdas=np.array([fixed])) if self.joint else replace(candidate, unit=fixed)

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        trials, judges = job.scorer.finalists(trials, job.targets, self.each_task), self.selector.judges(job)
        if len(judges) == len(job.targets):
            return self.selector.select(job, trials).changed(trials=trials)
        wider, own = job.changed(targets=judges), np.searchsorted(judges, job.targets)
        points = [cast(StagedCandidate, trial.candidate).point or {} for trial in trials]
        fit = self.selector.select(
            wider, job.scorer.score([self.candidate(wider, p) for p in points], judges)
        )
        params = [fit.params[place] for place in own]
        mixture = [(one, weights[:, own]) for one, weights in fit.mixture if weights[:, own].any()]
        return fit.changed(
            coef=fit.coef[own], intercept=fit.intercept[own], params=params, trials=trials, mixture=mixture
        )

    def _check_names(self, setup: Setup) -> None:
        """Refuse a name in the space that nothing reads, and one that belongs to two parts."""
        owners = {name: type(one).__name__ for one in (setup.penalty, setup.loss) for name in settable(one)}
        check_names([*self.stages, *self.mechanisms], owners)
        known = owners.keys() | self._declared().keys() | {"lambda_task"}
        for case in self._cases():
            point = RecordedParams(
                {name: span.grid[0] if isinstance(span, Range) else span for name, span in case.items()}
            )
            if self.derive and point.keys() - known:
                self.derive(point)
            if wrong := sorted(case.keys() - known - point.read):
                raise InputError(
                    f"No part of this recipe has the hyperparameter {wrong[0]!r}.{nearest(wrong[0], known)}"
                )

    def _declared(self) -> dict[str, Range | None]:
        """Collect the hyperparameters of the mechanisms and the stages."""
        parts: list[Mechanism | Stage] = [*self.mechanisms, *self.stages]
        return {name: span for part in parts for name, span in part.hyperparameters.items()}

    def _cases(self) -> list[Space]:
        """Spell out the declaration: for each space, the value or the range of every hyperparameter."""
        declared = {name: span for name, span in self._declared().items() if span and not self.derive}
        spaces = self.space if isinstance(self.space, Sequence) else [self.space]
        return [{**declared, **space} for space in spaces]

    def _complete(self, point: Params) -> Params:
        """Add to a point of a space the hyperparameters that follow from it."""
        return {**self.derive(point), **point} if self.derive else point

    def _borrows(self, fixed: Params) -> bool:
        """Tell whether any case lets a mechanism act, so that the stages are needed."""
        return any(
            not mechanism.neutral or any({**case, **fixed}.get(k) != v for k, v in mechanism.neutral.items())
            for mechanism in self.mechanisms
            for case in self._cases()
        )

    def _needs_stages(self, fixed: Params, earlier: Sequence[Learner] = ()) -> bool:
        stages = [*cast(Sequence[Stage], earlier), *self.stages]
        return self.joint or self._borrows(fixed) or any(stage.transforms_features for stage in stages)

    def _tune_stages(self, job: Job, params: Params) -> Job:
        """Tune the stages at one point of the space, after those that have preceded the search."""
        if not self._needs_stages(job.fixed, job.stages):
            return job.changed(stages=())
        for stage in self.stages:
            if stage._precedes_search:
                continue
            before, job = job, tune_stages([stage.with_params(params)], job)
            if job.scorer is not before.scorer:
                raise InputError(
                    f"{type(stage).__name__}.select changes the data of the job, which all candidates must"
                    " share. Set rescales = True in that class, and it is tuned once, before the search."
                )
        return job

    def _with_path(self, job: Job, candidate: StagedCandidate, pooled: Trial | None) -> Candidate:
        penalty = candidate.setup.penalty
        if self.path:
            lambdas, unit = self.path(job, candidate, pooled)
        else:
            lambdas, unit = (_joint_path if self.joint else _own_paths)(job, candidate)
            penalty = candidate.problem(job.data).penalty if candidate.mechanisms else penalty
        # Such a penalty's block spans the tasks, so they need one unit: the norm of theirs.
        if traits(penalty).couples_tasks and np.ptp(unit) > 0:
            unit = float(np.linalg.norm(unit))
        candidate = replace(candidate, lambdas=lambdas, unit=unit)
        # Equal penalties print alike, and == cannot compare their arrays.
        if repr(penalty) == repr(candidate.setup.penalty):
            return candidate
        return replace(candidate, lambdas=_swapped_path(job, candidate))


def _own_paths(job: Job, candidate: StagedCandidate) -> tuple[Floats, Floats]:
    """Let each task's path fall from its own λmax, after a first λ at which it adds nothing of its own."""
    top = candidate.lambda_max(job)
    # A task with a constant y has no λmax of its own, but may need to shed what it is given.
    top = np.where(top > 1e-9 * top.max(), top, top.max() or 1.0)
    return np.r_[1e3, LAMBDA_RATIOS], top / _least_factor(job, candidate)


def _swapped_path(job: Job, candidate: StagedCandidate) -> Floats:
    """Move a path to suit a penalty that a mechanism has put in, whose λ has a scale and units of its own.

    It may have no λmax, as a ridge has none. So λ falls from afar, ten steps at a time, and the path starts
    at the last value at which every task's training loss is within 0.1% of that at the first.
    """
    problem, top = candidate.problem(job.data), candidate.lambdas[0] if candidate.joint else 1.0
    ratio, coef, losses, first = LAMBDA_RATIOS[1], None, [], 0
    for step in range(-150, 150, 10):
        path = candidate.setup.solve(problem, np.array([top * ratio**step]), coef)
        eta, coef = linear_predictors(job.data, path, candidate.tasks), path.coef[0]
        losses.append(task_losses(problem.loss, job.data, eta))
        if not np.allclose(losses[-1], losses[0], rtol=1e-3, atol=1e-9 * losses[0].max()):
            first = step - 10
            break
    # A ridge starts a thousand times above the data's curvature, so it needs 30 steps more than the Lasso.
    lambdas: Floats = top * ratio ** np.arange(first, max(first + 30, 0) + len(LAMBDA_RATIOS))
    return lambdas if candidate.joint else np.r_[1e3 * lambdas[0], lambdas]


def _least_factor(job: Job, candidate: StagedCandidate) -> Floats | float:
    """Return the least factor that mechanisms give a task's penalty weights, which moves its λmax."""
    if not candidate.mechanisms:
        return 1.0
    plain, known = candidate.setup.problem(job.data, candidate.tasks), candidate.knowledge(job.data)
    if known.pooled is None or not known.pooled.any():
        return 1.0
    with np.errstate(invalid="ignore", divide="ignore"):
        factors = candidate.transferred(plain, known).weights / plain.weights
    least = np.where(factors > 0, factors, np.inf).min(axis=1)
    return np.where(least < np.inf, least, 1.0)


def _joint_path(job: Job, candidate: StagedCandidate) -> tuple[Floats, float]:
    """Let one path fall from the largest λmax of any task."""
    top = candidate.lambda_max(job).max()
    return float(top or 1.0) * 0.7 ** np.arange(30), 1.0
