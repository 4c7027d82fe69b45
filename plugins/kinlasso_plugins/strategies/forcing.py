"""What some strategies do so that tasks borrow the coefficients of forced features."""

from dataclasses import replace
from functools import partial

from kinlasso.plugin import Job, Pooled, Recipe


def zero_weights_are_forced(job: Job) -> Job:
    """Force the features of weight 0, so that a task borrows their coefficients and is not left alone.

    A study is left as it is: its other strategies share the job, and its stored trials must stay comparable.
    """
    weights = job.setup.penalty_weights
    if weights is None or weights.all() or job.in_study:
        return job
    return job.changed(setup=replace(job.setup, forced=weights == 0))


def pooling_forced(recipe: Recipe) -> Recipe:
    """Give a recipe a pooled stage whenever features are forced, for their coefficients to start from."""
    pooled = replace(recipe, stages=[Pooled(), *recipe.stages])
    return replace(recipe, instead=partial(_if_forced, pooled))


def _if_forced(recipe: Recipe, job: Job) -> Recipe | None:
    return None if job.setup.forced is None else recipe
