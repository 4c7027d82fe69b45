"""One search from start to end."""

from collections.abc import Sequence

from kinlasso._data.arrays import Ints
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.strategy import Strategy, Tuner


def search(
    strategy: Strategy, tuner: Tuner, job: Job, fixed: Sequence[tuple[Params, Ints]]
) -> list[tuple[Job, Fit]]:
    """Prepare a strategy and tune it, once for each group of targets with the same fixed hyperparameters."""
    strategy, job = strategy.prepare(job.changed(fixed=fixed[0][0]))
    parts = [job.changed(fixed=params, targets=targets) for params, targets in fixed]
    return [(part, tuner.tune(strategy, part)) for part in parts]
