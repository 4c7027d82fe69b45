"""The families of two classes, of proportions, and of several classes without an order."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kinlasso.plugin import (
    Bools,
    Family,
    Floats,
    InputError,
    Ints,
    Likelihood,
    Matrix,
    Measures,
    NonNegative,
    OutcomeColumn,
    Penalty,
    Recalibrator,
    Rounds,
    Tasks,
    traits,
    value,
    varies,
)
from kinlasso_plugins.families.classes.measures import BinaryMeasures, ClassMeasures
from kinlasso_plugins.families.classes.recalibration import ClassProfile, ProportionProfile
from kinlasso_plugins.families.likelihoods import BinomialLikelihood
from kinlasso_plugins.families.rounds.by_row import RowRounds
from kinlasso_plugins.families.uncensored import Uncensored, one_sided, smoothed
from kinlasso_plugins.losses import Logistic, Multinomial


class _Binomial(Uncensored):
    """A y from 0 to 1, which the loss takes as the share of successes."""

    ratio = "odds ratio"

    @property
    def measures(self) -> Measures:
        return BinaryMeasures(self.stored)

    @property
    def rounds(self) -> Rounds | None:
        return RowRounds.of(self)

    def with_finite_intercepts(self, data: Tasks) -> Tasks:
        return smoothed(data, np.c_[data.y, 1 - data.y])

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix:
        return one_sided(y[:, 0] > 0, y[:, 0] < 1)

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        if self.stored.has_usual_link:
            return BinomialLikelihood(y, weight, offset, counts)
        return super().likelihood(y, weight, offset, counts)


class TwoClasses(_Binomial):
    """Two classes, with the log odds of the second as the linear predictor."""

    outcome = "binary"
    has_classes = True
    usual_scale = "the log odds"
    separation = "separate the classes of some rows"

    @property
    def recalibration(self) -> Recalibrator | None:
        return ClassProfile.recalibrate if self.stored.has_usual_link else None

    def for_classes(self, n_classes: int) -> Family:
        if n_classes <= 2:
            return self
        if isinstance(self.loss, Logistic):
            return Classes(Multinomial())
        raise InputError(f"y has {n_classes} classes, but this family needs two. Use family='multinomial'.")

    def events(self, y: Floats) -> Bools:
        return y[:, 0] > 0


class Proportions(_Binomial):
    """Proportions of successes, whose weights are the numbers of trials."""

    outcome = "proportion"
    has_trials = True
    usual_scale = "the log odds of success"
    separation = "separate the successes from the failures of some rows"

    @property
    def recalibration(self) -> Recalibrator | None:
        return ProportionProfile.recalibrate if self.stored.has_usual_link else None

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


class Classes(Uncensored):
    """Classes without an order, each with a linear predictor of its own."""

    outcome = "classes"
    has_classes = True
    usual_scale = "a class's linear predictor"
    separation = "separate the classes of some rows"

    @property
    def measures(self) -> Measures:
        return ClassMeasures(self.stored)

    @property
    def recalibration(self) -> Recalibrator | None:
        return ClassProfile.recalibrate

    def for_classes(self, n_classes: int) -> Family:
        return TwoClasses(Logistic()) if n_classes <= 2 and isinstance(self.loss, Multinomial) else self

    def n_outputs(self, n_classes: int) -> int:
        return n_classes

    def for_loss(self, y: Floats, n_classes: int) -> Floats:
        return np.eye(n_classes)[y[:, 0].astype(np.intp)]

    def with_finite_intercepts(self, data: Tasks) -> Tasks:
        return smoothed(data, data.y)

    def fix_shifts(
        self, coef: Floats, intercept: Floats, penalty: Penalty, unpenalised: Ints
    ) -> tuple[Floats, Floats]:
        intercept = intercept - intercept.mean(axis=-1, keepdims=True)
        if isinstance(penalty, NonNegative):
            return coef - coef.min(axis=-2, keepdims=True), intercept
        shift = np.zeros_like(coef[..., :1, :])
        if _leaves_a_shift(penalty, classes := coef.shape[-2]):  # At a median, the ℓ₁ norm is least.
            shift = np.sort(coef, axis=-2)[..., [(classes - 1) // 2], :]
        shift[..., unpenalised] = coef[..., unpenalised].mean(axis=-2, keepdims=True)
        return coef - shift, intercept

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix:
        """A row's class must keep up with every other."""
        n, classes = y.shape
        unit = sparse.eye_array(n * classes, format="csr")
        row, seen, other = np.nonzero((y > 0)[:, :, None] & ~np.eye(classes, dtype=bool))
        return unit[seen * n + row] - unit[other * n + row]

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        raise InputError(
            f"Effects need two classes, but y has {int(y.max()) + 1}. Compare one class with another, or with"
            " all the rest."
        )


def _leaves_a_shift(penalty: Penalty, classes: int) -> bool:
    """Tell whether a penalty can be flat along a shift of all classes, as ℓ₁ is between two middle values."""
    kind = traits(penalty)
    if varies(penalty):
        return False
    if not (kind.separable and kind.convex):
        return kind.separable
    return classes % 2 == 0 and math.isclose(value(penalty, 2.0, 1.0), 2 * value(penalty, 1.0, 1.0))
