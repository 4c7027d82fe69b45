"""What the strategies that fit all tasks together have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from kinlasso.plugin import (
    Candidate,
    Floats,
    InputError,
    Job,
    Params,
    Problem,
    Setup,
    Smooth,
    Space,
    Strategy,
    Tasks,
    information,
    lambda_max,
    profile,
)
from kinlasso_plugins.penalties import L1


@dataclass(frozen=True, eq=False, kw_only=True)
class Plain(Candidate):
    """A model for each task, which only the penalty ties to the others."""

    def problem(self, data: Tasks) -> Problem:
        return self.setup.problem(data, self.tasks)


@dataclass(frozen=True, eq=False)
class Together(Strategy):
    """Minimises Σ_t L_t(w_t) + P(W; lambda_task) over the whole pool. Subclasses add to that."""

    about: str = ""
    penalty: str = "l1"
    joint = True

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        if job.pretrained is not None:
            raise InputError("This strategy has no pooled stage, so a pretrained model has no place in it.")
        if not np.isin(job.targets, job.pool).all():
            raise InputError(
                "This strategy fits its tasks together, so each of them lends to the others."
                " With sources, also name the target."
            )
        return self, job

    def space(self, job: Job) -> Space:
        """Where to look for the strategy's own hyperparameters, besides `lambda_task`."""
        return {}

    def hyperparameters(self) -> set[str]:
        return {"lambda_task"}

    def spaces(self, job: Job) -> Sequence[Space]:
        return [{**job.setup.hyperparameters, **self.space(job), **job.fixed, **self.constants()}]

    def candidate(self, job: Job, params: Params) -> Candidate:
        setup, params = job.setup.with_params(params), dict(params)
        fixed = params.pop("lambda_task", None)
        if fixed == np.inf:
            raise InputError("With this strategy, lambda_task must be finite.")
        recipe = self.recipe(job, setup, {**setup.fields, **params})
        return replace(
            recipe, lambdas=self.path(recipe.problem(job.data)) if fixed is None else np.array([fixed])
        )

    def recipe(self, job: Job, setup: Setup, params: Params) -> Candidate:
        """A candidate, yet without its path."""
        return Plain(setup=setup, params=params, tasks=job.pool, lambdas=np.empty(0))

    def path(self, problem: Problem) -> Floats:
        """The values of `lambda_task` to try."""
        return float(lambda_max(problem).max() or 1.0) * 0.7 ** np.arange(30)


def curvature(problem: Problem) -> float:
    """The loss's second derivative in a typical coefficient, at zero: the unit of a quadratic penalty.

    It is 1 for least squares on standardised features, whatever the units of y.
    """
    smooth = Smooth.of(problem)
    data, X, total = smooth.data, smooth.data.X, smooth.data.weight.sum()
    share = np.bincount(data.rows, data.weight, X.shape[0]) / total
    squares = share @ X.power(2) if sparse.issparse(X) else np.einsum("i,ij,ij->j", share, X, X)
    bend = (
        information(problem.loss, data, profile(smooth, np.zeros(problem.centre.shape)).losses).sum() / total
    )
    return float(bend * np.mean(squares - (share @ X) ** 2)) or 1.0


def refuse_classes(job: Job, reason: str) -> None:
    """For a strategy that is defined for one linear predictor per task."""
    if job.data.n_outputs > 1:
        raise InputError(
            f"This strategy cannot fit more than two classes: {reason}. Try 'multitask-lasso' or 'auto'."
        )


def refuse_penalty(job: Job) -> None:
    """For a strategy that is defined by a penalty of its own."""
    if not isinstance(job.setup.penalty, L1) or job.setup.nonnegative:
        raise InputError("This strategy is defined by a penalty of its own, so leave penalty at 'auto'.")


def require_count(job: Job, name: str) -> None:
    """For a hyperparameter that counts something."""
    if (count := job.fixed.get(name, 1)) < 1 or count % 1 != 0:
        raise InputError(f"{name} must be a whole number of at least 1, not {count:g}.")
