"""Which strategies leave the choice to the study, and which weigh all its trials themselves."""

from kinlasso.plugin import Average, Best, Fit, Job, Recipe, Strategy, Trial


def takes_the_best(strategy: Strategy) -> bool:
    """Tell whether a strategy only picks the least loss, which a study does for it."""
    conclude, selector = type(strategy.innermost).conclude, getattr(strategy.innermost, "selector", None)
    if conclude in (Recipe.conclude, Average.conclude):
        return type(selector) is Best
    return conclude is Strategy.conclude


def fit_of_one(strategy: Strategy, job: Job, trial: Trial, step: int | None) -> Fit:
    """Fit a trial for all tasks, at a step or else its best, and apply the one-standard-error rule."""
    step = trial.best_step() if step is None else step
    if job.one_se or getattr(getattr(strategy.innermost, "selector", None), "one_se", False):
        step = trial.within_one_se(step)
    return strategy.refit(job, trial.candidate, step)
