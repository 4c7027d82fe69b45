"""The family of counts and other amounts."""

from collections.abc import Sequence

import numpy as np

from kinlasso.plugin import (
    Floats,
    Ints,
    Likelihood,
    Matrix,
    Measures,
    OutcomeColumn,
    Recalibrator,
    Rounds,
    Tasks,
)
from kinlasso_plugins.families.count.measures import CountMeasures, recalibrate
from kinlasso_plugins.families.likelihoods import PoissonLikelihood
from kinlasso_plugins.families.rounds.by_row import RowRounds
from kinlasso_plugins.families.uncensored import Uncensored, one_sided, smoothed


class Counts(Uncensored):
    """Counts, rates and other amounts that cannot be negative."""

    outcome = "count"
    ratio = "rate ratio"
    usual_scale = "the log of the mean"
    separation = "single out rows whose counts are all 0"

    @property
    def measures(self) -> Measures:
        return CountMeasures(self.stored)

    @property
    def recalibration(self) -> Recalibrator | None:
        return recalibrate if self.stored.has_usual_link else None

    @property
    def rounds(self) -> Rounds | None:
        return RowRounds.of(self)

    def read(self, columns: Sequence[OutcomeColumn], new_rows: bool) -> Floats:
        for column in columns:
            column.refuse(column.numbers() < 0, f"Counts cannot be negative, but in {column.title}")
        return super().read(columns, new_rows)

    def with_finite_intercepts(self, data: Tasks) -> Tasks:
        return smoothed(data, data.y)

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix:
        return one_sided(y[:, 0] > 0, np.ones(len(y), bool))

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        if self.stored.has_usual_link and not self.stored.error:
            return PoissonLikelihood(y, weight, offset, counts)
        return super().likelihood(y, weight, offset, counts)
