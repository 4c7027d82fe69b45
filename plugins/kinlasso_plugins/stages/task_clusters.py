"""The clusters of Kang, Grauman and Sha's MTFL: tasks share a few directions within each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from kinlasso.plugin import Candidate, Floats, InputError, Ints, Job, JointStage, Path, Range, Tasks
from kinlasso_plugins.stages.requirements import require_count

MOST_CLUSTERED = 200
"""The most tasks. Trying one in another cluster takes a singular value decomposition."""


@dataclass(frozen=True)
class TaskClusters(JointStage):
    """At each λ, start from a ridge fit per task. Then cluster and fit in turn, until no task moves."""

    clusters: float = 2

    hyperparameters: ClassVar[Mapping[str, Range | None]] = {"clusters": Range((2, 3))}

    def prepare(self, job: Job) -> Job:
        require_count(job, "clusters")
        if len(job.pool) > MOST_CLUSTERED:
            raise InputError(
                f"This strategy clusters at most {MOST_CLUSTERED} tasks, not {len(job.pool):,}. Try 'mtrl'."
            )
        return job

    def fit(self, candidate: Candidate, data: Tasks, lambdas: Floats, start: Path | None) -> Path:
        setup = candidate.setup
        ridge = replace(candidate, setup=setup.with_params({"trace_ratio": 0})).problem(data)
        path = setup.solve(ridge, lambdas, None if start is None else start.coef[-1])
        for step, lam in enumerate(lambdas):
            coef, intercept, labels = path.coef[step], path.intercept[step], np.full(len(candidate.tasks), -1)
            while (labels != (labels := regrouped(coef[:, 0], labels, int(self.clusters)))).any():
                path.gap[step] = 0
                for members in np.equal.outer(np.unique(labels), labels):
                    problem = replace(candidate, tasks=candidate.tasks[members]).problem(data)
                    found = setup.solve(problem, np.array([lam]), coef[members])
                    coef[members], intercept[members] = found.coef[0], found.intercept[0]
                    path.gap[step] = max(path.gap[step], found.gap[0])
        return path


def regrouped(coef: Floats, clusters: Ints, count: int) -> Ints:
    """Move tasks one at a time while that lowers Σ_c ‖W_c‖_*². A task in cluster −1 is yet to be placed."""
    points, clusters = np.transpose(np.linalg.qr(coef.T, mode="r")), clusters.copy()  # Tasks × tasks.

    def penalty(members: Ints) -> float:
        return float(np.linalg.svd(points[members], compute_uv=False).sum() ** 2)

    margin, moved = 1e-6 * np.vdot(points, points), True
    while moved:
        moved = False
        for task in np.argsort(-np.linalg.norm(points, axis=1), kind="stable"):
            old, clusters[task] = clusters[task], -1
            others = [np.flatnonzero(clusters == c) for c in range(min(count, len(coef)))]
            rise = np.array([penalty(np.append(members, task)) - penalty(members) for members in others])
            clusters[task] = old if old >= 0 and rise[old] <= rise.min() + margin else rise.argmin()
            moved |= clusters[task] != old
    return clusters
