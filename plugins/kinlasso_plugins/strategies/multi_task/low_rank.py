"""Tasks that share a few directions: all together (MTRL), or within clusters (MTFL)."""

from dataclasses import dataclass, replace

import numpy as np

from kinlasso.plugin import (
    Floats,
    InputError,
    Ints,
    Job,
    Params,
    Path,
    Problem,
    Range,
    Setup,
    Space,
    Strategy,
    Tasks,
)
from kinlasso_plugins.strategies.multi_task.together import (
    Plain,
    Together,
    curvature,
    refuse_classes,
    refuse_penalty,
    require_count,
)
from kinlasso_plugins.strategies.multi_task.trace_norm import SquaredTraceNorm

MOST_CLUSTERED = 200
"""Tasks. Trying one in another cluster takes a singular value decomposition."""


@dataclass(frozen=True, eq=False, kw_only=True)
class OneBlock(Plain):
    """The penalty sees all of W at once, whatever the feature groups."""

    def problem(self, data: Tasks) -> Problem:
        return super().problem(data.memo("one group", lambda: replace(data, groups=data.groups[[0, -1]])))


@dataclass(frozen=True, eq=False)
class Mtrl(Together):
    """Zhang and Yeung's objective: over covariances Ω of trace 1, the least tr(WᵀΩ⁻¹W) is (Σσ)²."""

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        refuse_classes(job, "its covariance is between tasks, not classes")
        if job.setup.penalty_weights is not None:
            raise InputError(
                "This strategy penalises directions, not features, so it takes no penalty_weights."
            )
        refuse_penalty(job)
        return super().prepare(job.changed(setup=job.setup.with_penalty(SquaredTraceNorm())))

    def hyperparameters(self) -> set[str]:
        return {"lambda_task", "trace_ratio"}

    def recipe(self, job: Job, setup: Setup, params: Params) -> OneBlock:
        return OneBlock(setup=setup, params=params, tasks=job.pool, lambdas=np.empty(0))

    def path(self, problem: Problem) -> Floats:
        return 100 * curvature(problem) * 0.5 ** np.arange(25)


@dataclass(frozen=True, eq=False, kw_only=True)
class Clustered(OneBlock):
    """At each λ, starts from a ridge fit per task. Then it clusters and fits in turn, until no task moves."""

    def fit(self, data: Tasks, lambdas: Floats, start: Path | None = None) -> Path:
        ridge = OneBlock(
            setup=self.setup.with_params({"trace_ratio": 0}), params={}, tasks=self.tasks, lambdas=lambdas
        )
        path = ridge.fit(data, lambdas, start)
        for step, lam in enumerate(lambdas):
            coef, intercept, clusters = path.coef[step], path.intercept[step], np.full(len(self.tasks), -1)
            while (
                clusters != (clusters := regrouped(coef[:, 0], clusters, int(self.params["clusters"])))
            ).any():
                path.gap[step] = 0
                for members in np.equal.outer(np.unique(clusters), clusters):
                    problem = replace(self, tasks=self.tasks[members]).problem(data)
                    found = self.setup.solve(problem, np.array([lam]), coef[members])
                    coef[members], intercept[members] = found.coef[0], found.intercept[0]
                    path.gap[step] = max(path.gap[step], found.gap[0])
        return path


@dataclass(frozen=True, eq=False)
class Mtfl(Mtrl):
    """Kang, Grauman and Sha's objective: the squared trace norm of each cluster's coefficients."""

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        require_count(job, "clusters")
        if len(job.pool) > MOST_CLUSTERED:
            raise InputError(
                f"This strategy clusters at most {MOST_CLUSTERED} tasks, not {len(job.pool):,}. Try 'mtrl'."
            )
        return super().prepare(job)

    def hyperparameters(self) -> set[str]:
        return {"lambda_task", "clusters"}

    def constants(self) -> Params:
        return {"trace_ratio": 1}

    def space(self, job: Job) -> Space:
        return {"clusters": Range((2, 3))}

    def recipe(self, job: Job, setup: Setup, params: Params) -> Clustered:
        return Clustered(setup=setup, params=params, tasks=job.pool, lambdas=np.empty(0))


def regrouped(coef: Floats, clusters: Ints, count: int) -> Ints:
    """Move tasks one at a time while that lowers Σ_c ‖W_c‖_*². A task in cluster −1 is yet to be placed."""
    points, clusters = np.transpose(np.linalg.qr(coef.T, mode="r")), clusters.copy()  # Tasks × tasks.

    def charge(members: Ints) -> float:
        return float(np.linalg.svd(points[members], compute_uv=False).sum() ** 2)

    margin, moved = 1e-6 * np.vdot(points, points), True
    while moved:
        moved = False
        for task in np.argsort(-np.linalg.norm(points, axis=1), kind="stable"):
            old, clusters[task] = clusters[task], -1
            others = [np.flatnonzero(clusters == c) for c in range(min(count, len(coef)))]
            rise = np.array([charge(np.append(members, task)) - charge(members) for members in others])
            clusters[task] = old if old >= 0 and rise[old] <= rise.min() + margin else rise.argmin()
            moved |= clusters[task] != old
    return clusters
