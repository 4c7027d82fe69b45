"""`TwoStage` and `PooledStage` as release 0.1 had them, on top of `Recipe` and `Pooled`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from kinlasso._compat.members import _pooled_stage
from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, nearest
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit, Mixture, fit_mixture, mixture_of, one_step
from kinlasso._interfaces.hyperparameters import Params, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.strategy import Strategy
from kinlasso._interfaces.trial import Trial
from kinlasso._search.pooled import Pooled, TunedPooled, pooled_candidate
from kinlasso._search.recipe import Recipe, own_paths
from kinlasso._search.selectors import Best
from kinlasso._search.staged import StagedCandidate
from kinlasso._search.validation import check_names, field_owners

PooledStage = TunedPooled


@dataclass(frozen=True, eq=False)
class TwoStage(Strategy):
    """A `Recipe` with the stage `Pooled` and the selector `Best`, whose steps a subclass may override."""

    about: str = ""
    mechanisms: Sequence[Mechanism] = ()
    settings: Space | Sequence[Space] = ({},)
    derive: Callable[[Params], Params] | None = None
    penalty: str = "l1"
    each_task: bool = True

    def __post_init__(self) -> None:
        declared = Recipe(mechanisms=self.mechanisms, space=self.settings)._declared()
        for name in set().union(*self.settings if isinstance(self.settings, Sequence) else [self.settings]):
            # A mechanism may read a setting that it never declared, so only a near miss is refused.
            if not self.derive and name not in declared and get_close_matches(name, declared, cutoff=0.75):
                raise InputError(
                    f"No mechanism of this strategy has the setting {name!r}.{nearest(name, declared)}"
                )

    def cases(self) -> list[Space]:
        return Recipe(mechanisms=self.mechanisms, space=self.settings, derive=self.derive)._cases()

    def complete(self, params: Params) -> Params:
        return Recipe(derive=self.derive)._complete(params)

    def hyperparameters(self) -> set[str]:
        return self._recipe().hyperparameters()

    def constants(self) -> Params:
        return self._recipe().constants()

    def spaces(self, job: Job) -> Sequence[Space]:
        recipe = self._recipe()
        check_names(self.mechanisms, field_owners(job.setup))
        return recipe.spaces(job)

    def candidate(self, job: Job, params: Params) -> Candidate:
        recipe = replace(
            self._recipe(),
            stages=[_Overridden(owner=self)],
            path=lambda _, one, __: self.path(job, one.setup),
        )
        return _SecondStage(**vars(recipe.candidate(job, params).tuned()))

    def pooled_stage(self, job: Job, setup: Setup) -> PooledStage:
        return _pooled_stage(job, setup)  # type: ignore[no-any-return]

    def path(self, job: Job, setup: Setup) -> tuple[Floats, Floats]:
        return own_paths(job.changed(setup=setup), pooled_candidate(job.data, setup, job.targets), None)

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        if not self.each_task:
            return super().conclude(job, trials)
        mixture = mixture_of(trials, Best(each_task=True).weights(job, trials))
        return self.mix(job, [part for part in mixture if part[1].any()]).changed(trials=trials)

    def refit(self, job: Job, candidate: Candidate, step: int) -> Fit:
        return self.mix(job, one_step(job, candidate, step))

    def mix(self, job: Job, parts: Mixture) -> Fit:
        return fit_mixture(job, parts)

    def _recipe(self) -> Recipe:
        return Recipe(
            self.about, [Pooled()], self.mechanisms, self.cases(), penalty=self.penalty, derive=self.complete
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _SecondStage(StagedCandidate):
    """A candidate whose pooled stage follows `params["lambda_pool"]`, which a subclass may replace."""

    def knowledge(self, data: Tasks) -> Knowledge:
        if self.stages and isinstance(stage := self.stages[-1], TunedPooled):
            return Knowledge(stage.solution(data, self.params["lambda_pool"]).coef[0, 0])
        return super().knowledge(data)


@dataclass(frozen=True)
class _Overridden(Pooled):
    """The pooled stage that a `TwoStage` returns."""

    owner: TwoStage = field(kw_only=True)

    def candidates(self, job: Job) -> Sequence[Candidate]:
        return []

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        if job.pretrained is not None:
            return super().select(job, trials)
        stage = self.owner.pooled_stage(job, job.setup)
        if ridge := getattr(stage.candidate.setup, "ridge", 0):
            params = {**stage.candidate.params, "ridge_pool": ridge}
            stage = replace(stage, candidate=replace(stage.candidate, params=params))
        if self.multiple != 1 and "lambda_pool" not in job.fixed:
            stage = replace(stage, lam=self.multiple * stage.lam, known={})
        return stage.select(job, [])


def as_recipe(strategy: Strategy) -> Strategy:
    """Return the recipe of a `TwoStage` that overrides none of its schedule, and any other as it is."""
    schedule = "prepare", "spaces", "candidate", "conclude"
    plain = all(getattr(type(strategy), step, None) is getattr(TwoStage, step) for step in schedule)
    return strategy._recipe() if plain and isinstance(strategy, TwoStage) else strategy


def _pickled(name: Callable[[dict[str, Any]], str]) -> type:
    """Make a class whose pickled instances wake up as the registered strategy that `name` finds."""

    def restore(self: Any, state: dict[str, Any]) -> None:
        strategy = registry().resolve("strategy", name(state))
        vars(self).update(vars(strategy))
        object.__setattr__(self, "__class__", type(strategy))

    return type("Pickled", (Recipe,), {"__setstate__": restore})


Auto = _pickled(lambda state: "auto")
DataShared = _pickled(lambda state: "data-shared")
Gamtl = _pickled(
    lambda state: "gamtl-signed" if state["signed"] else "gamtl" if state["by_group"] else "amtl"
)
Mtfl = _pickled(lambda state: "mtfl")
Mtrl = _pickled(lambda state: "mtrl")
Together = _pickled(lambda state: "multitask-lasso" if state["penalty"] == "multitask" else "mt-sgl")
