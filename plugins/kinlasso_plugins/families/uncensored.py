"""What the families of fully observed outcomes share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from kinlasso.plugin import Bools, Family, Floats, Matrix, OutcomeColumn, Tasks
from kinlasso_plugins.families.survival.names import refuse_event_as_feature, refuse_survival_as_tasks


class Uncensored(Family):
    """A family that would ignore censoring, and so refuses a table that looks like survival data."""

    def refuse_mistakes(self, columns: Sequence[OutcomeColumn], features: Sequence[OutcomeColumn]) -> None:
        refuse_survival_as_tasks(columns)
        if features and not (self.has_classes or self.has_trials):
            refuse_event_as_feature(columns[0], features)


def smoothed(data: Tasks, shares: Floats) -> Tasks:
    """If a column of `shares` is 0 in a whole task, shrink its y to the mean by one pseudo-observation."""
    lacking = np.any([data.sum_by_task(share) == 0 for share in shares.T], axis=0) & (data.sizes > 0)
    if not lacking.any():
        return data
    mix = (lacking / (data.sizes + 1))[data.task, None]
    average = np.maximum(np.average(data.y, axis=0, weights=data.weight), 1e-10)
    return replace(data, y=(1 - mix) * data.y + mix * average)


def one_sided(cannot_fall: Bools, cannot_rise: Bools) -> Matrix:
    """Return the contrasts of rows whose predictor cannot fall, or cannot rise, without end at no cost."""
    unit = sparse.eye_array(len(cannot_fall), format="csr")
    return sparse.vstack([unit[cannot_fall], -unit[cannot_rise]], "csr")
