"""Everything that a strategy and a tuner are given for one fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.setup import Setup
from kinlasso._search.pooled import PooledStage, choose_pooled, pooled_candidate
from kinlasso._search.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Job:
    """The data and the user's choices. Tasks are numbers here, and features are standardised."""

    scorer: Scorer
    setup: Setup
    targets: Ints
    """The tasks that need a model."""
    pool: Ints
    """The tasks that lend their rows, in rising order. Targets that the user has named are among them."""
    fixed: Params = field(default_factory=dict)
    """The hyperparameters that the user has set."""
    pretrained: Floats | None = None
    """Outputs × features: stands in for the pooled stage."""
    choose_sources: bool = False
    """Whether the user has named targets, and so allows a strategy to leave other tasks out of the pool."""
    one_se: bool = False
    random_state: int = 0
    names: Mapping[str, str] = field(default_factory=dict)
    """What the user called the strategy, the penalty, the loss and the criterion; "auto" if left open."""

    @property
    def data(self) -> Tasks:
        return self.scorer.data

    def changed(self, **values: Any) -> Self:
        """A copy with other values in some fields. It shares the pooled fits made so far."""
        return replace(self, **values)

    def pooled_stage(self, setup: Setup) -> PooledStage:
        """The pooled stage under a penalty and a loss, tuned on first use unless `lambda_pool` is fixed."""
        lam = self.fixed.get("lambda_pool")

        def make() -> PooledStage:
            candidate = pooled_candidate(self.data, setup, self.pool)
            return (
                choose_pooled(self.scorer, candidate, self.one_se)
                if lam is None
                else PooledStage(candidate, lam)
            )

        return self.data.memo(("pooled stage", setup.key, lam, self.pool.tobytes()), make)
