"""Conditions that several joint strategies put on a job. Each refuses with an `InputError`."""

from kinlasso.plugin import InputError, Job
from kinlasso_plugins.penalties import L1


def two_classes_at_most(job: Job) -> Job:
    """Refuse more than one linear predictor per task."""
    if job.data.n_outputs > 1:
        raise InputError(
            "This strategy cannot fit more than two classes: it relates one vector of coefficients per task."
            " Try 'multitask-lasso' or 'auto'."
        )
    return job


def own_penalty(job: Job) -> Job:
    """Refuse a penalty of the user's, for a strategy that is defined by its own."""
    if not isinstance(job.setup.penalty, L1) or job.setup.nonnegative:
        raise InputError("This strategy is defined by a penalty of its own, so leave penalty at 'auto'.")
    return job


def untransformed(job: Job) -> Job:
    """Refuse an earlier stage that transforms the features, for a stage with an objective of its own."""
    if any(getattr(stage, "transforms_features", False) for stage in job.stages):
        raise InputError("This strategy cannot follow a stage that transforms the features.")
    return job


def require_count(job: Job, name: str, least: int = 1) -> None:
    """Refuse a fixed value that is not a count."""
    if (count := job.fixed.get(name, 1)) < least or count % 1 != 0:
        raise InputError(f"{name} must be a whole number of at least {least}, not {count:g}.")
