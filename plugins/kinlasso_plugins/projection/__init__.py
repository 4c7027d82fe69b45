"""Projection predictive selection: the few features that imitate a model at next to no cost."""

from dataclasses import dataclass

from kinlasso.plugin import Fit, Job, Strategy, Tuner, Wrapper
from kinlasso_plugins.projection.panel import project


@dataclass(frozen=True, eq=False)
class Projected(Wrapper):
    """Reduce a strategy's models to a panel of few input columns, whose size is chosen on held-out rows.

    The panel keeps to `max_features`, and "all" turns the projection off. The model of a single strategy is
    left as it is if its size is allowed; that of an average is cut to the columns that are worth their cost.
    Under bounds, a nonnegative penalty, a fixed λ, `one_se` or a study, only `max_features` applies.

    Parameters
    ----------
    needs_evidence : bool, default True
        Whether the panel is no larger than held-out rows support, and so is empty on noise.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.wrappers import Projected
    >>> model = TransferRegressor(Projected("offset"))
    """

    needs_evidence: bool = True

    projected = False  # It needs no second projection.

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        # A projection would break a constraint, or change the one model that the user has asked for.
        if job.setup.bounds is not None or job.setup.nonnegative or job.wants_one_model:
            return self.wrapped.prepare(job)
        return super().prepare(job)

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        if job.max_features == "all":
            return super().fit(job, tuner)
        return project(job, super().fit(job.changed(with_folds=True), tuner), self.needs_evidence)


class ProjectedIfAsked(Wrapper):
    """Project the models if the user sets `max_features`, or the strategy is declared as `projected`."""

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        strategy, job = super().prepare(job)
        if not _projects(strategy) and (strategy.projected or isinstance(job.max_features, int)):
            return Projected(strategy, needs_evidence=strategy.projected), job
        return strategy, job


def _projects(strategy: Strategy) -> bool:
    return isinstance(strategy, Projected) or (isinstance(strategy, Wrapper) and _projects(strategy.wrapped))
