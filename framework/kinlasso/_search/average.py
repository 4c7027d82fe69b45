"""A strategy that averages the candidates of other strategies."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import cast

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit, Member, fit_folds, held_out, mean_fit
from kinlasso._interfaces.hyperparameters import Params, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.selector import Selector
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.stage import Stage
from kinlasso._interfaces.strategy import Strategy
from kinlasso._interfaces.trial import Trial
from kinlasso._search.recipe import Untuned
from kinlasso._search.staged import tune_stages


@dataclass(frozen=True, eq=False)
class Average(Strategy):
    """A strategy whose candidates are those of several others, all scored on the same folds.

    Parameters
    ----------
    about : str
        One line for users.
    members : sequence of Strategy or str
        The strategies, or their registered names. Each keeps its own penalty unless the user names one.
        If one of them chooses sources for a target, all use those. A hyperparameter in `params` is fixed in
        every member that has it, and refused if it contradicts one that defines a member.
    selector : Selector, optional
        Weighs the candidates of all members together. Without one, each member makes its own model, and
        the result is the mean of those, with the first member's hyperparameters and scores.
    shares : callable, optional
        Gives the weights of that mean, which are otherwise equal. `shares(job, fits)` receives each member's
        `Fit` with its `folds`, and returns a number for each.
    optional : mapping from str to Strategy, optional
        Further members by name, which are left out of a job that they refuse. The model records why.
    stages : sequence of Stage, optional
        Stages that precede the search, for all members.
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
    _prepared: Sequence[tuple[Member, Setup]] = field(default=(), repr=False)
    _left_out: Sequence[Member] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.members:
            raise InputError("An average needs at least one member.")

    @property
    def joint(self) -> bool:  # type: ignore[override]
        """Whether any member that cannot be left out fits the tasks together."""
        return any(member.joint for member in self._strategies[: len(self.members)])

    @property
    def each_task(self) -> bool:  # type: ignore[override]
        """Whether the selector, or else any member, chooses for each task on its own."""
        return any(part.each_task for part in ([self.selector] if self.selector else self._strategies))

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        for step in self.requires:
            job = step(job)
        if other := self.instead and self.instead(job):
            self._refuse_unused(job, [other], "With these tasks and settings, another strategy takes over.")
            return other.prepare(job)
        job, members, prepared, left_out = tune_stages(self.stages, job), [], [], []
        for number, (choice, member) in enumerate(
            zip((*self.members, *self.optional), self._strategies, strict=True)
        ):
            name = registry().name("strategy", choice)
            try:
                member, own = member.prepare(self._job_of(number, job))
            except InputError as refusal:
                if number < len(self.members):
                    raise
                left_out.append(Member(name, 0.0, math.nan, str(refusal)))
            else:
                members.append(member)
                prepared.append((Member(name, 1.0, math.nan), own.setup))
                job = job.changed(pool=own.pool, pools=own.pools)
        self._refuse_unused(job, members, " ".join(member.left_out for member in left_out))
        return replace(self, members=members, optional={}, _prepared=prepared, _left_out=left_out), job

    def hyperparameters(self) -> set[str]:
        return set().union(*(member.hyperparameters() for member in self._strategies))

    def spaces(self, job: Job) -> Sequence[Space]:
        members = enumerate(self._strategies)
        return [{**s, self._key: k} for k, member in members for s in member.spaces(self._job_of(k, job))]

    def candidate(self, job: Job, params: Params) -> Candidate:
        number = int(params[self._key])
        point = {name: value for name, value in params.items() if name != self._key}
        own = self._strategies[number].candidate(self._job_of(number, job), point)
        # A criterion may score direct candidates in another way, and rivals must be scored alike.
        untuned = Untuned(
            lambda: replace(own.tuned(), params={**own.params, self._key: number}, direct=False)
        )
        return cast(Candidate, untuned)

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        if self.selector:
            return self.selector.select(job, trials).changed(trials=trials)
        scored = {
            k: [t for t in trials if t.candidate.params[self._key] == k] for k in range(len(self._strategies))
        }
        scored = {k: list(map(self._plain, own)) for k, own in scored.items() if own}
        fits = [self._strategies[k].conclude(self._job_of(k, job), own) for k, own in scored.items()]
        shares, loss = np.full(len(fits), 1 / len(fits)), [math.nan] * len(fits)
        if len(fits) > 1 and (self.shares or self.projected or isinstance(job.max_features, int)):
            fits = [fit_folds(job, fit) for fit in fits]
        if self.shares and len(fits) > 1 and all(fit.folds for fit in fits):
            shares, loss = self.shares(job, fits), [_held_out_deviance(job, fit) for fit in fits]
        named = [self._prepared[k][0] for k in scored if len([*self._prepared, *self._left_out]) > 1]
        return mean_fit(shares, fits).changed(
            members=[
                *(m._replace(share=float(s), loss=v) for m, s, v in zip(named, shares, loss, strict=False)),
                *self._left_out,
            ],
        )

    def _plain(self, trial: Trial) -> Trial:
        """Return a trial as its member made it."""
        params = {name: value for name, value in trial.candidate.params.items() if name != self._key}
        return replace(trial, candidate=replace(trial.candidate, params=params))

    @property
    def _key(self) -> str:
        """The hyperparameter that numbers the members from 0. Nested averages have different ones."""
        inner = [member._key for member in self._strategies if isinstance(member, Average)]
        return f"outer_{max(inner, key=len)}" if inner else "member"

    @property
    def _strategies(self) -> list[Strategy]:
        return [registry().resolve("strategy", member) for member in (*self.members, *self.optional.values())]

    def _job_of(self, number: int, job: Job) -> Job:
        """Return the job with a member's own penalty, and only the fixed hyperparameters that it has."""
        member, setup = self._strategies[number], self._prepared[number][1] if self._prepared else job.setup
        if not self._prepared and job.names.get("penalty") == "auto":
            setup = setup.with_penalty(registry().resolve("penalty", member.penalty))
        if isinstance(member, Average):  # It has members of its own to ask.
            return job.changed(setup=setup)
        for name, value in member.constants().items():
            if job.fixed.get(name, value) != value:
                raise InputError(
                    f"{registry().name('strategy', member)!r}, a member of this average, fixes {name} at"
                    f" {value:g}, so it cannot be set to {job.fixed[name]:g}."
                )
        known = member.hyperparameters() | setup.fields.keys()
        return job.changed(setup=setup, fixed={k: v for k, v in job.fixed.items() if k in known})

    def _refuse_unused(self, job: Job, serving: Sequence[Strategy], why: str) -> None:
        """Refuse a fixed hyperparameter that belongs only to members that do not serve this job."""
        taken = {name for one in serving for name in (*one.hyperparameters(), *one.constants())}
        if unused := sorted(job.fixed.keys() & self.hyperparameters() - taken):
            raise InputError(f"params sets {unused[0]}, which this fit would ignore. {why}")


def _held_out_deviance(job: Job, fit: Fit) -> float:
    loss, rows = held_out(job, fit)
    return float(2 * loss.sum() / (rows.sum() or math.nan))
