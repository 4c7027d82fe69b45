"""Exhaustive search."""

import itertools

from kinlasso.plugin import Fit, Job, Params, Range, Space, Strategy, Trial, Tuner, report_progress


class Grid(Tuner):
    """Score every combination of the declared grids, each along a whole path of λ.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.tuners import Grid
    >>> model = TransferRegressor("joint", tuner=Grid())
    """

    def tune(self, strategy: Strategy, job: Job) -> Fit:
        points = {tuple(sorted(p.items())): p for space in strategy.spaces(job) for p in grid_points(space)}
        report_progress("Tuning", 0, len(points))
        candidates = [strategy.candidate(job, point) for point in points.values()]
        if len(candidates) == 1 and len(candidates[0].lambdas) == 1:
            return strategy.refit(job, candidates[0], 0)
        # Small batches keep the workers busy without holding every candidate's warm starts at once.
        workers = job.scorer.workers.count
        size = 1 if workers == 1 else 6 * workers
        trials: list[Trial] = []
        for first in range(0, len(candidates), size):
            trials += job.scorer.score(
                candidates[first : first + size], job.targets, each_task=strategy.each_task
            )
            report_progress("Tuning", len(trials), len(candidates))
        return strategy.conclude(job, trials)


def grid_points(space: Space) -> list[Params]:
    """List every combination of a space's grids."""
    grids = [span.grid if isinstance(span, Range) else (span,) for span in space.values()]
    return [dict(zip(space, map(float, values), strict=True)) for values in itertools.product(*grids)]
