"""One search from start to end: wrap the strategy, prepare it, and fit it."""

from collections.abc import Sequence

from kinlasso._data.arrays import Ints
from kinlasso._interfaces.fit import Fit, check_fit, converted
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.registry import registered
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._search.wrapper import Wrapper, prepared


def search(
    strategy: Strategy, tuner: Tuner, job: Job, fixed: Sequence[tuple[Params, Ints]]
) -> tuple[Job, Fit]:
    """Fit all targets, given in groups with the same fixed hyperparameters. Returns the prepared job too."""
    asked = job.changed(
        setup=job.setup._bounding(job.data, job.setup.bounds),
        fixed={name: value for params, _ in reversed(fixed) for name, value in params.items()},
        fixed_by_group=fixed,
        in_study=tuner.runs_study,
    )
    for wrapper in (Wrapper, *registered("wrapper").values()):
        strategy = wrapper(strategy)
    strategy, job = prepared(strategy, asked)
    fit = strategy.fit(job, tuner)
    check_fit(fit, job)
    return job, converted(fit, job, asked)
