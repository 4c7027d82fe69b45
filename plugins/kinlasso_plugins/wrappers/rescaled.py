"""Any strategy on tasks that have been brought to one scale."""

from kinlasso.plugin import Job, Strategy, Wrapper, tune_stages
from kinlasso_plugins.stages.common_scale import CommonEffects, CommonSpread


class Rescaled(Wrapper):
    """Bring tasks in other units, or with much more noise, to the typical task's scale before the search.

    Only clear departures count, so most data is left as it is. Each model ends up in its own task's units.
    With a fixed λ, `one_se` or a study, no task is rescaled.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.wrappers import Rescaled
    >>> model = TransferRegressor(Rescaled("offset"))
    """

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        if not (job.wants_one_model or job.rescaling):
            job = tune_stages([CommonSpread(), CommonEffects()], job)
        return super().prepare(job)
