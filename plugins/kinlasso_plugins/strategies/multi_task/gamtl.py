"""Group asymmetric multi-task learning, of Oliveira, Gonçalves and Von Zuben (2019)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kinlasso.plugin import (
    Candidate,
    Fit,
    Floats,
    InputError,
    Job,
    Params,
    Problem,
    Range,
    Setup,
    Strategy,
    lambda_max,
)
from kinlasso_plugins.mechanisms import Asymmetric
from kinlasso_plugins.strategies.multi_task.alternation import Alternation, Descent
from kinlasso_plugins.strategies.multi_task.together import Together, curvature, refuse_classes

MOST_LINKS = 1_000_000
"""Entries of B. Every round of every fit visits them all."""


@dataclass(frozen=True, eq=False)
class Gamtl(Together):
    """Learns the coefficients W together with the links B, under the `Asymmetric` mechanism."""

    penalty: str = "group"
    signed: bool = False
    """Whether a link may be negative."""
    by_group: bool = True
    """If not, all features share one matrix of links, and there is no penalty."""

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        refuse_classes(job, "a link joins two tasks' coefficients, not their classes")
        if job.setup.relax:
            raise InputError("This strategy cannot relax: its pull shrinks the coefficients by design.")
        groups, tasks = self._n_groups(job), len(job.pool)
        if (count := groups * tasks**2) > MOST_LINKS:
            raise InputError(
                f"{tasks:,} tasks and {groups:,} feature groups make {count:,} links;"
                f" the limit is {MOST_LINKS:,}. Use fewer tasks or larger feature_groups, or the strategy 'auto'."
            )
        return super().prepare(job)

    def hyperparameters(self) -> set[str]:
        return {*Asymmetric.hyperparameters, "lambda_task"} - self.constants().keys()

    def constants(self) -> Params:
        return {} if self.by_group else {"lambda_task": 0}

    def ranges(self, job: Job) -> Mapping[str, Range]:
        links, pull = Asymmetric.hyperparameters.values()
        return {
            # A link pays for itself by ‖w^g‖², which falls as more groups divide the signal among them.
            "lambda_links": _scaled(links, self._n_groups(job) ** -0.5),
            "lambda_pull": _scaled(pull, curvature(job.setup.problem(job.data, job.pool))),
        }

    def recipe(self, job: Job, setup: Setup, params: Params) -> Alternation:
        return Alternation(
            setup=setup,
            params=params,
            tasks=job.pool,
            lambdas=np.empty(0),
            n_groups=self._n_groups(job),
            signed=self.signed,
        )

    def path(self, problem: Problem) -> Floats:
        return float(lambda_max(problem).max() or 1.0) * 0.5 * 0.65 ** np.arange(16)

    def refit(self, job: Job, candidate: Candidate, step: int) -> Fit:
        assert isinstance(candidate, Alternation)
        fit = super().refit(job.changed(targets=job.pool), replace(candidate, tuning=False), step)
        descent = Descent(candidate, job.data)
        links = descent.at(fit.coef).links
        norms = np.sqrt(np.add.reduceat(fit.coef[:, 0] ** 2, descent.groups[:-1], axis=1))
        targets = np.searchsorted(job.pool, job.targets)
        return fit.changed(
            coef=fit.coef[targets],
            intercept=fit.intercept[targets],
            params=fit.params[: len(targets)],
            links=links,
            flow=links * norms.T[:, :, None],
            group_names=None if self.by_group else ["all features"],
        )

    def _n_groups(self, job: Job) -> int:
        return len(job.data.groups) - 1 if self.by_group else 1


def _scaled(span: Range, unit: float) -> Range:
    low, high = (end and unit * end for end in (span.low, span.high))
    return Range(tuple(unit * value for value in span.grid), low, high, span.log)
