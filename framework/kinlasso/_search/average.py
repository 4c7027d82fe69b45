"""A strategy that averages other strategies."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.findings import Member, Members, Panels
from kinlasso._interfaces.fit import Fit, converted, mean_fit
from kinlasso._interfaces.hyperparameters import Params, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mixture import fit_folds
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.selector import Selector
from kinlasso._interfaces.stage import JointStage, Stage
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._interfaces.trial import Trial
from kinlasso._search.staged import tune_stages
from kinlasso._search.wrapper import prepared


class _Serving(NamedTuple):
    """A member that has taken the job, as it has prepared itself and the job."""

    name: str
    strategy: Strategy
    job: Job
    changes: Mapping[str, Any]
    """The fields of the job that it has set for itself alone."""


_SHARED = {"scorer", "rescaling", "targets", "pool", "pools"}
"""The fields of a job that follow the average, whatever a member has made of them."""


@dataclass(frozen=True, eq=False)
class Average(Strategy):
    """The mean of several strategies, which are all scored on the same folds.

    Parameters
    ----------
    about : str
        One line for users.
    members : sequence of Strategy or str
        The strategies, or their registered names. Each keeps its own penalty unless the user names one.
        If one of them chooses sources for a target, all use those. A hyperparameter in `params` is fixed in
        every member that has it, and refused if it contradicts one that defines a member.
    selector : Selector, optional
        Weighs the candidates of all members together, and reports the heaviest one's `member`. Without one,
        each member makes its own model, and the mean has the first member's hyperparameters and scores.
        With one, the members must see the same data, so none is rescaled or projected on its own.
    shares : callable, optional
        Gives the weights of that mean, which are otherwise equal. `shares(job, fits)` receives each member's
        `Fit` with its `folds`, and returns a number for each. They are divided by their sum.
    optional : mapping from str to Strategy, optional
        Further members by name, which are left out of a job that they refuse. The model records why.
    stages : sequence of Stage, optional
        Stages that are tuned once, before the search. They come before each member's own stages, and their
        hyperparameters keep the values of their fields.
    projected : bool, default False
        Whether to project the result to the fewest features that cost next to nothing.
    requires : sequence of callable, optional
        As in `Recipe`.
    instead : callable, optional
        As in `Recipe`. It is asked before the stages are tuned.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso.datasets import make_two_stage
    >>> from kinlasso.plugin import Average
    >>> halfway = Average("The mean of the two baselines.", ["separate", "pooled"])
    >>> data = make_two_stage(20, alpha=(2, 2))
    >>> TransferRegressor(halfway).fit(data.X, data.y, task=data.task).coef_.shape
    (2, 20)
    """

    about: str = ""
    members: Sequence[Strategy | str] = ()
    _: KW_ONLY
    selector: Selector | None = None
    shares: Callable[[Job, Sequence[Fit]], Floats] | None = None
    optional: Mapping[str, Strategy] = field(default_factory=dict)
    stages: Sequence[Stage] = ()
    projected: bool = False
    requires: Sequence[Callable[[Job], Job]] = ()
    instead: Callable[[Job], Strategy | None] | None = None
    _serving: Sequence[_Serving] = field(default=(), repr=False)
    _left_out: Sequence[Member] = field(default=(), repr=False)

    takes_pretrained: ClassVar[bool] = True  # Each member is asked when it is prepared.

    def __post_init__(self) -> None:
        if not self.members:
            raise InputError("An average needs at least one member.")
        if any(isinstance(stage, JointStage) for stage in self.stages):
            raise InputError("A joint stage is learnt with the coefficients, so it belongs in a member.")

    @property
    def joint(self) -> bool:  # type: ignore[override]
        """Whether any member that cannot be left out fits the tasks together."""
        return any(member.joint for member in self._strategies[: len(self.members)])

    @property
    def each_task(self) -> bool:  # type: ignore[override]
        """Whether the selector, or else any member, chooses for each task on its own."""
        return any(part.each_task for part in ([self.selector] if self.selector else self._strategies))

    def hyperparameters(self) -> set[str]:
        return set().union(*(member.hyperparameters() for member in self._strategies))

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        for step in self.requires:
            job = step(job)
        if other := self.instead and self.instead(job):
            self._refuse_unused(job, [other], "With these tasks and settings, another strategy takes over.")
            return other.prepare(job)
        for stage in sorted(self.stages, key=lambda stage: not stage._precedes_search):
            job = tune_stages([stage], stage.prepare(job))
        job = job.changed(inputs=None)  # The members' models must be of the same features.
        serving, left_out = [], []
        choices = [(registry().name("strategy", member), member) for member in self.members]
        for number, (name, choice) in enumerate([*choices, *self.optional.items()]):
            try:
                member, own = _prepare_member(name, registry().resolve("strategy", choice), job)
            except InputError as refusal:
                if number < len(self.members):
                    raise
                left_out.append(Member(name, 0.0, math.nan, str(refusal)))
            else:
                changes = {k: v for k, v in vars(own).items() if v is not vars(job)[k] and k not in _SHARED}
                serving.append(_Serving(name, member, own, changes))
                job = job.changed(pool=own.pool, pools=own.pools)
        reasons = " ".join(member.left_out for member in left_out)
        self._refuse_unused(job, [member.strategy for member in serving], reasons)
        if job.in_study and len(serving) == 1 and not self.selector:  # The study has no member to choose.
            return serving[0].strategy, serving[0].job.changed(fixed=job.fixed)
        return replace(self, _serving=serving, _left_out=left_out), job

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        if self.selector or tuner.runs_study:
            return super().fit(job, tuner)
        fits = []
        for member in self._serving:
            own = _job_of(member, job).changed(
                with_folds=job.with_folds or self._weighs, has_rivals=job.has_rivals or len(self._serving) > 1
            )
            if member.job.rescaling is not None:
                own = own.rescaled(*member.job.rescaling)
            fits.append(converted(member.strategy.fit(own, tuner), own, job))
        return self._mean(job, self._serving, fits)

    # A selector and a study choose among the candidates of all members. For them, the average is one space
    # in which the member is a further dimension.

    def spaces(self, job: Job) -> Sequence[Space]:
        return [
            {**space, self._dimension: number}
            for number, member in enumerate(self._serving)
            for space in member.strategy.spaces(_job_of(member, job))
        ]

    def candidate(self, job: Job, params: Params) -> Candidate:
        member = self._serving[number := int(params[self._dimension])]
        own = member.strategy.candidate(_job_of(member, job), self._without_member(params))
        return replace(own, params={**own.params, self._dimension: number}, direct=False)

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        if self.selector:
            trials = job.scorer.finalists(trials, job.targets, self.each_task)
            return self.selector.select(job, trials).changed(trials=trials)
        by_member: list[list[Trial]] = [[] for _ in self._serving]
        for trial in trials:
            own = replace(trial.candidate, params=self._without_member(trial.candidate.params))
            by_member[int(trial.candidate.params[self._dimension])].append(replace(trial, candidate=own))
        tried = [(member, own) for member, own in zip(self._serving, by_member, strict=True) if own]
        fits = [member.strategy.conclude(_job_of(member, job), own) for member, own in tried]
        if job.with_folds or self._weighs:
            fits = [fit_folds(job, fit) for fit in fits]
        return self._mean(job, [member for member, _ in tried], fits)

    def _mean(self, job: Job, members: Sequence[_Serving], fits: Sequence[Fit]) -> Fit:
        """Average the members' fits, and record each member's share."""
        shares, losses = np.full(len(fits), 1 / len(fits)), [math.nan] * len(fits)
        if self.shares and len(fits) > 1 and all(fit.folds for fit in fits):
            shares = _normalised(self.shares(job, fits), len(fits))
            losses = [fit.held_out_deviance(job) for fit in fits]
        record = [
            Member(member.name, float(share), loss)
            for member, share, loss in zip(members, shares, losses, strict=True)
        ]
        mean = mean_fit(shares, fits)
        # With nothing to borrow from, that members were left out is no news.
        is_alone = job.data.n_tasks == 1 and job.pretrained is None
        if len(fits) == 1 and (is_alone or not self._left_out):
            return mean
        # A member's panels describe its own model, and not the mean.
        return mean.changed(parts=mean.parts.without(Panels).adding(Members((*record, *self._left_out))))

    @property
    def _weighs(self) -> bool:
        """Whether the shares depend on the members' held-out predictions."""
        return self.shares is not None and len(self._serving) > 1

    @property
    def _strategies(self) -> list[Strategy]:
        """The members that serve the job or, before there is one, all of them."""
        if self._serving:
            return [member.strategy for member in self._serving]
        return [registry().resolve("strategy", member) for member in (*self.members, *self.optional.values())]

    @property
    def _dimension(self) -> str:
        """The name of the dimension that numbers the members from 0. Nested averages have different ones."""
        inner = [
            one._dimension for member in self._strategies if isinstance(one := member.innermost, Average)
        ]
        return f"outer_{max(inner, key=len)}" if inner else "member"

    def _without_member(self, params: Params) -> Params:
        return {name: value for name, value in params.items() if name != self._dimension}

    def _refuse_unused(self, job: Job, serving: Sequence[Strategy], why: str) -> None:
        """Refuse a fixed hyperparameter that belongs only to members that do not serve this job."""
        taken = {name for one in serving for name in (*one.hyperparameters(), *one.constants())}
        if unused := sorted(job.fixed.keys() & self.hyperparameters() - taken):
            raise InputError(f"params sets {unused[0]}, which this fit would ignore. {why}")


def _prepare_member(name: str, member: Strategy, job: Job) -> tuple[Strategy, Job]:
    """Prepare a member with its own penalty, unless the user has named one."""
    if job.names.get("penalty") == "auto":
        job = job.changed(setup=job.setup.with_penalty(registry().resolve("penalty", member.penalty)))
    return prepared(member, job.changed(fixed=_fixed_in(name, member, job)))


def _job_of(member: _Serving, job: Job) -> Job:
    """Return the average's job with what a member has settled for itself."""
    setup = member.job.setup._bounding(job.data, job.setup.bounds)
    own = job.changed(**{**member.changes, "setup": setup, "fixed": job.fixed})
    return own.changed(fixed=_fixed_in(member.name, member.strategy, own))


def _fixed_in(title: str, member: Strategy, job: Job) -> Params:
    """Return those of the user's hyperparameters that a member has, and refuse one that contradicts it."""
    if isinstance(member.innermost, Average):  # It has members of its own to ask.
        return job.fixed
    for name, value in member.constants().items():
        if job.fixed.get(name, value) != value:
            raise InputError(
                f"{title!r}, a member of this average, fixes {name} at"
                f" {value:g}, so it cannot be set to {job.fixed[name]:g}."
            )
    known = member.hyperparameters() | job.setup.fields.keys()
    return {name: value for name, value in job.fixed.items() if name in known}


def _normalised(weights: Floats, count: int) -> Floats:
    if np.shape(weights) != (count,) or not 0 < np.sum(weights) < math.inf:
        raise InputError(f"shares must return {count} finite numbers with a positive sum, not {weights!r}.")
    return np.asarray(weights / np.sum(weights))
