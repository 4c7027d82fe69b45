"""The families of real numbers, of counts and other amounts, and of proportions."""

from collections.abc import Sequence

import numpy as np

from kinlasso.plugin import Family, Floats, InputError, Ints, Likelihood, Matrix, OutcomeColumn, Tasks, traits
from kinlasso_plugins.families.classes import TwoClasses
from kinlasso_plugins.families.likelihoods import BinomialLikelihood, GaussianLikelihood, PoissonLikelihood
from kinlasso_plugins.families.uncensored import Uncensored, one_sided, smoothed


class Real(Uncensored):
    """Real numbers, which the linear predictor estimates directly.

    Parameters
    ----------
    loss : Loss
        A loss for the outcome "real".
    """

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        if traits(self.loss).least_squares and not self.stored.error:
            return GaussianLikelihood(y, weight, offset, counts)
        return super().likelihood(y, weight, offset, counts)


class Counts(Uncensored):
    """Counts, rates and other amounts that cannot be negative.

    Parameters
    ----------
    loss : Loss
        A loss for the outcome "count".
    """

    outcome = "count"
    ratio = "rate ratio"
    usual_scale = "the log of the mean"
    separation = "single out rows whose counts are all 0"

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


class Proportions(Uncensored):
    """Proportions of successes, whose weights are the numbers of trials.

    Parameters
    ----------
    loss : Loss
        A loss for the outcome "binary".
    """

    outcome = "proportion"
    has_trials = True
    ratio = "odds ratio"
    usual_scale = "the log odds of success"
    separation = "separate the successes from the failures of some rows"

    def read(self, columns: Sequence[OutcomeColumn], new_rows: bool) -> Floats:
        advice = (
            "Divide the successes by the trials, and give the trials as sample_weight."
            ' For numbered classes, use family="multinomial".'
        )
        for column in columns:
            outside = (column.numbers() < 0) | (column.numbers() > 1)
            column.refuse(outside, f"Proportions go from 0 to 1, but in {column.title}", advice)
        y = super().read(columns, new_rows)
        if not (new_rows or ((y > 0).any() and (y < 1).any())):
            raise InputError("A binomial model needs both successes and failures, but y lacks one of them.")
        return y

    def for_classes(self, n_classes: int) -> Family | None:
        return None if traits(self.loss).link else TwoClasses(self.loss).for_classes(n_classes)

    def with_finite_intercepts(self, data: Tasks) -> Tasks:
        return smoothed(data, np.c_[data.y, 1 - data.y])

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix:
        return one_sided(y[:, 0] > 0, y[:, 0] < 1)

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        if self.stored.has_usual_link:
            return BinomialLikelihood(y, weight, offset, counts)
        return super().likelihood(y, weight, offset, counts)
