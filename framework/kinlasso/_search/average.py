"""A strategy that averages the candidates of other strategies."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import cast

import numpy as np

from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Params, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.selector import Selector
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.strategy import Strategy
from kinlasso._interfaces.trial import Trial
from kinlasso._search.recipe import Untuned


@dataclass(frozen=True, eq=False)
class Average(Strategy):
    """A strategy whose candidates are those of several others, all scored on the same folds.

    Parameters
    ----------
    about : str
        One line for users.
    members : sequence of Strategy or str
        The strategies, or their registered names. Each keeps its own penalty unless the user names one.
        If one of them chooses sources for a target, all use those.
    selector : Selector, optional
        Weighs the candidates of all members together. Without one, each member makes its own model, and
        the result is the mean of those, with the first member's hyperparameters.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso.datasets import make_two_stage
    >>> from kinlasso.plugin import Average
    >>> halfway = Average("The mean of the two baselines.", ["separate", "pooled"])
    >>> data = make_two_stage(20, alpha=(2, 2))
    >>> model = TransferRegressor(halfway).fit(data.X, data.y, task=data.task)
    >>> sorted(set(model.cv_results_["member"].tolist()))[:2]
    [0.0, 1.0]
    """

    about: str = ""
    members: Sequence[Strategy | str] = ()
    _: KW_ONLY
    selector: Selector | None = None
    _setups: Sequence[Setup] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.members:
            raise InputError("An average needs at least one member.")

    @property
    def joint(self) -> bool:  # type: ignore[override]
        """Whether any member fits the tasks together."""
        return any(member.joint for member in self._strategies)

    @property
    def each_task(self) -> bool:  # type: ignore[override]
        """Whether the selector, or else any member, chooses for each task on its own."""
        return any(part.each_task for part in ([self.selector] if self.selector else self._strategies))

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        members, setups = self._strategies, []
        for number, member in enumerate(members):
            members[number], own = member.prepare(self._job_of(number, job))
            setups.append(own.setup)
            job = job.changed(pool=own.pool)
        return replace(self, members=members, _setups=setups), job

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
        fits = [
            member.conclude(self._job_of(number, job), own)
            for number, member in enumerate(self._strategies)
            if (own := [trial for trial in trials if trial.candidate.params[self._key] == number])
        ]
        return fits[0].changed(
            coef=np.mean([fit.coef for fit in fits], axis=0),
            intercept=np.mean([fit.intercept for fit in fits], axis=0),
            gap=max(fit.gap for fit in fits),
            trials=trials,
        )

    @property
    def _key(self) -> str:
        """The hyperparameter that numbers the members from 0. Nested averages have different ones."""
        inner = [member._key for member in self._strategies if isinstance(member, Average)]
        return f"outer_{max(inner, key=len)}" if inner else "member"

    @property
    def _strategies(self) -> list[Strategy]:
        return [registry().resolve("strategy", member) for member in self.members]

    def _job_of(self, number: int, job: Job) -> Job:
        """Return the job with a member's own penalty, and only the fixed hyperparameters that it has."""
        member, setup = self._strategies[number], self._setups[number] if self._setups else job.setup
        if not self._setups and job.names.get("penalty") == "auto":
            setup = setup.with_penalty(registry().resolve("penalty", member.penalty))
        known = member.hyperparameters() | setup.fields.keys()
        return job.changed(setup=setup, fixed={k: v for k, v in job.fixed.items() if k in known})
