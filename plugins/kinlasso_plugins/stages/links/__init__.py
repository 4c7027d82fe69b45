"""The links of group asymmetric multi-task learning, by Oliveira, Gonçalves and Von Zuben (2019)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from kinlasso.plugin import (
    Candidate,
    Fit,
    Floats,
    InputError,
    Job,
    JointStage,
    Path,
    Range,
    Space,
    Tasks,
    Transfers,
    Trial,
    traits,
)
from kinlasso_plugins.mechanisms import Asymmetric
from kinlasso_plugins.selectors.noise import typical_curvature
from kinlasso_plugins.stages.links.alternation import Alternation
from kinlasso_plugins.stages.requirements import require_count, two_classes_at_most, untransformed

MOST_LINKS = 1_000_000
"""The most entries of B. Every round of every fit visits them all."""
WEAKER = 0.2
"""The share of `lambda_links` and `lambda_pull` along the second continuation path to a final fit."""
CLEARLY_LOWER = 3
"""How many times lower F must end on that path. A slightly lower minimum mostly predicts worse."""


@dataclass(frozen=True, kw_only=True)
class Links(JointStage):
    """Learn GAMTL's links B together with the coefficients W, for the mechanism `Asymmetric`.

    It alternates between B and W from W = 0. Any other mechanisms of the recipe act first, so with
    `Offset` the penalty shrinks toward the pooled model while the links pull tasks toward each other.

    Parameters
    ----------
    signed : bool, default False
        Whether a link may be negative.
    by_group : bool, default True
        Whether each feature group has its own matrix of links. Otherwise all features share one.
    tuning_rounds : int, default 25
        The default of the hyperparameter `rounds`, at each λ, if any weight is tuned. With few rows, the
        objective's slow tail leads to tasks that fit their rows exactly and so give for nothing.
        Stopping short of it is both faster and more accurate.

    Examples
    --------
    >>> from kinlasso.plugin import Pooled, Recipe
    >>> from kinlasso_plugins.mechanisms import Asymmetric, Offset
    >>> from kinlasso_plugins.stages import Links
    >>> both = Recipe("GAMTL around the pooled model.", [Pooled(), Links()], [Offset(), Asymmetric()])
    >>> sorted(both.hyperparameters())
    ['kappa', 'lambda_links', 'lambda_pool', 'lambda_pull', 'lambda_task', 'rounds']
    """

    signed: bool = False
    by_group: bool = True
    tuning_rounds: int = 25
    _path: tuple[float, ...] = field(default=(), repr=False)
    """The values of λ that a search passes through. F is not convex, so the way to a λ matters."""

    hyperparameters: ClassVar[Mapping[str, Range | None]] = {"rounds": None}

    def prepare(self, job: Job) -> Job:
        require_count(job, "rounds")
        if job.setup.relax:
            raise InputError("This strategy cannot relax: its pull shrinks the coefficients by design.")
        if traits(job.setup.penalty).couples_tasks:
            raise InputError(
                "This strategy couples the tasks by links, so its penalty must take one at a time."
            )
        groups, tasks = self._n_groups(job.data), len(job.pool)
        if (count := groups * tasks**2) > MOST_LINKS:
            raise InputError(
                f"{tasks:,} tasks and {groups:,} feature groups make {count:,} links; the limit is"
                f" {MOST_LINKS:,}. Use fewer tasks or larger feature_groups, or the strategy 'auto'."
            )
        return untransformed(two_classes_at_most(job))

    def adapt(self, job: Job, space: Space) -> Space:
        if not Asymmetric.hyperparameters.keys() <= space.keys():
            raise InputError("The stage Links needs the mechanism Asymmetric in the same recipe.")
        # A link pays for itself by ‖w^g‖², which falls as more groups divide the signal among them.
        units = {"lambda_links": self._n_groups(job.data) ** -0.5, "lambda_pull": typical_curvature(job)}
        scaled = {k: _scaled(span, unit) for k, unit in units.items() if isinstance(span := space[k], Range)}
        is_tuned = scaled or "lambda_task" not in space
        return {"rounds": self.tuning_rounds, **space, **scaled} if is_tuned else space

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        tuned = replace(self, _path=tuple(links_path(job)[0]))
        return job.changed(stages=(*untransformed(job).stages, tuned))

    def fit(self, candidate: Candidate, data: Tasks, lambdas: Floats, start: Path | None) -> Path:
        alternation = self._alternation(candidate, data)
        way = np.r_[self._approach(candidate, 0), lambdas] if start is None else lambdas
        states = alternation.follow(way, None if start is None else start.coef[-1])
        return Path.joined([state.solution for state in states[-len(lambdas) :]])

    def refit(self, candidate: Candidate, data: Tasks, step: int) -> Path | None:
        # While B = 0 a strong pull is a strong ridge. That can keep every loss so high that no link is worth
        # its price, on these rows though not on the folds'. So a path with a weaker pull is tried as well.
        if not len(way := self._approach(candidate, step)):
            return None
        weaker = {name: WEAKER * candidate.params[name] for name in Asymmetric.hyperparameters}
        own = self._alternation(candidate, data)
        gentle = self._alternation(replace(candidate, params={**candidate.params, **weaker}), data)
        starts = (one.follow(way, None)[-1].solution.coef[0] for one in (own, gentle))
        validated, rival = (own.minimise(start, candidate.lambdas[step]) for start in starts)
        return (rival if CLEARLY_LOWER * rival.value < validated.value else validated).solution

    def report(self, fit: Fit, candidate: Candidate, data: Tasks, coef: Floats) -> Fit:
        alternation = self._alternation(candidate, data)
        links = alternation.at(coef, passes=1000).links
        norms = np.sqrt(np.add.reduceat(coef[:, 0] ** 2, alternation.groups[:-1], axis=1))
        groups = data.group_names if self.by_group else ("all features",)
        tasks = tuple(data.labels[task] for task in candidate.tasks)
        transfers = Transfers(groups, tasks, links, links * norms.T[:, :, None])
        return fit.changed(parts=fit.parts.adding(transfers))

    def _approach(self, candidate: Candidate, step: int) -> Floats:
        """Return the values of λ before a step. With `rounds`, a fixed λ is reached as a search would."""
        if len(candidate.lambdas) > 1 or not (self.by_group and "rounds" in candidate.params):
            return candidate.lambdas[:step]
        return np.array([lam for lam in self._path if lam > 1.001 * candidate.lambdas[0]])

    def _alternation(self, candidate: Any, data: Tasks) -> Alternation:
        others = tuple(one for one in candidate.mechanisms if not isinstance(one, Asymmetric))
        problem = replace(candidate, mechanisms=others).problem(data)
        return Alternation(problem, candidate.setup, candidate.params, self._n_groups(data), self.signed)

    def _n_groups(self, data: Tasks) -> int:
        return len(data.groups) - 1 if self.by_group else 1


def links_path(job: Job, *_: object) -> tuple[Floats, float]:
    """Return a short path, since each of its steps is a whole alternation."""
    return float(job.lambda_max(job.pool).max() or 1.0) / 2 * 0.65 ** np.arange(16), 1.0


def _scaled(span: Range, unit: float) -> Range:
    low, high = (end and unit * end for end in (span.low, span.high))
    return Range(tuple(unit * value for value in span.grid), low, high, span.log)
