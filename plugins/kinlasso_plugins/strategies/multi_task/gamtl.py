"""Group asymmetric multi-task learning, of Oliveira, Gonçalves and Von Zuben (2019)."""

from dataclasses import dataclass, fields, replace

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
    Space,
    Strategy,
    lambda_max,
    traits,
)
from kinlasso_plugins.mechanisms import Asymmetric
from kinlasso_plugins.strategies.multi_task.alternation import Alternation, Descent, TwoWays
from kinlasso_plugins.strategies.multi_task.together import Together, curvature, refuse_classes, require_count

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
    rounds: int = 25
    """At each λ, if any weight is tuned. With few rows, F's slow tail leads to tasks that fit their rows
    exactly and so give for nothing. Stopping short of it is both faster and more accurate."""

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        refuse_classes(job, "a link joins two tasks' coefficients, not their classes")
        require_count(job, "rounds")
        if job.setup.relax:
            raise InputError("This strategy cannot relax: its pull shrinks the coefficients by design.")
        if traits(job.setup.penalty).couples_tasks:
            raise InputError(
                "This strategy couples the tasks by links, so its penalty must take one at a time."
            )
        groups, tasks = self._n_groups(job), len(job.pool)
        if (count := groups * tasks**2) > MOST_LINKS:
            raise InputError(
                f"{tasks:,} tasks and {groups:,} feature groups make {count:,} links; the limit is"
                f" {MOST_LINKS:,}. Use fewer tasks or larger feature_groups, or the strategy 'auto'."
            )
        return super().prepare(job)

    def hyperparameters(self) -> set[str]:
        return {*Asymmetric.hyperparameters, "lambda_task", "rounds"} - self.constants().keys()

    def constants(self) -> Params:
        return {} if self.by_group else {"lambda_task": 0}

    def space(self, job: Job) -> Space:
        if self.hyperparameters() - {"rounds"} <= job.fixed.keys():
            return {}
        declared = Asymmetric.hyperparameters
        return {
            # A link pays for itself by ‖w^g‖², which falls as more groups divide the signal among them.
            "lambda_links": _scaled(declared["lambda_links"], self._n_groups(job) ** -0.5),
            "lambda_pull": _scaled(declared["lambda_pull"], curvature(job.setup.problem(job.data, job.pool))),
            "rounds": self.rounds,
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

    def candidate(self, job: Job, params: Params) -> Candidate:
        candidate = super().candidate(job, params)
        assert isinstance(candidate, Alternation)
        if not (self.by_group and "lambda_task" in params and "rounds" in params):
            return candidate
        # Go the way that a search would, so that a tuned model's `params_` give that model again.
        path = self.path(candidate.problem(job.data))
        return replace(candidate, approach=path[path > 1.001 * params["lambda_task"]])

    def path(self, problem: Problem) -> Floats:
        return float(lambda_max(problem).max() or 1.0) / 2 * 0.65 ** np.arange(16)

    def refit(self, job: Job, candidate: Candidate, step: int) -> Fit:
        assert isinstance(candidate, Alternation)
        if len(way := np.r_[candidate.approach, candidate.lambdas[: step + 1]]) > 1:
            recipe = {field.name: getattr(candidate, field.name) for field in fields(candidate) if field.init}
            candidate, step = TwoWays(**recipe | {"approach": way[:-1], "lambdas": way[-1:]}), 0
        fit = super().refit(job.changed(targets=job.pool), candidate, step)
        descent = Descent(candidate, job.data)
        links = descent.at(fit.coef, passes=1000).links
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
