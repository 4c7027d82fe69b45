"""The variance of one task's estimates: the sandwich, and the family's own where few rows carry them."""

from dataclasses import dataclass

import numpy as np

from kinlasso._data.arrays import Floats, Ints, sums_by
from kinlasso._interfaces.likelihood import Likelihood, Quadratic

MODEL_DF = 50
"""Without groups, the family's own variance counts as this many degrees of freedom beside the sandwich's."""


@dataclass(frozen=True, eq=False)
class Noise:
    """The variance of each feature's estimate, and the terms from which covariances follow."""

    variance: Floats
    steady: Floats
    """The variance by which to weigh an estimate: the family's own, if that needs no residuals.

    Large estimates go with small residuals, so weights from the sandwich would inflate a mean.
    """
    df: Floats
    units: Ints
    """The independent units, which are groups or rows."""
    sandwich: Floats
    """Each unit's influence on each estimate. Its products are the sandwich's part of the covariance."""
    modelled: Floats
    """The same for each observation, if its residual were of the size that the family expects."""
    pearson: Floats
    """Each observation's standardised residual."""

    def correlation(self, others: Ints) -> Floats:
        """Return the correlation of each estimate with some others."""
        influence = np.nan_to_num(np.r_[self.sandwich, self.modelled], posinf=0, neginf=0)
        influence /= np.where(influence.any(axis=0), np.linalg.norm(influence, axis=0), 1)
        return np.asarray(influence.T @ influence[:, others])

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def of(
        cls,
        rows: Likelihood,
        at: Quadratic,
        Z: Floats,
        explained: Floats,
        fitted: int,
        unit: Ints,
        grouped: bool,
    ) -> "Noise":
        """Take estimates whose errors are Zᵀ times the residuals, less what their corrections explain."""
        copies, count = rows.copies[:, None], rows.copies.sum()
        inflation, (least, most) = count / (count - fitted), rows.dispersion_range
        expected = (at.curvature * rows.sampling_weight)[:, None]
        if rows.is_collapsible and not rows.is_quadratic:
            expected = expected * _negative_binomial(rows, at, inflation)[:, None]
        squares = ((at.residual[:, None] - explained) ** 2 / copies).sum(axis=0)
        dispersion = np.clip(inflation * squares / expected.sum(), least, most)
        terms = expected * Z**2
        total = terms.sum(axis=0)
        modelled = dispersion * (Z * at.information(Z)).sum(axis=0) * total / (at.curvature @ Z**2)

        units, unit = np.unique(unit, return_inverse=True)
        scores = at.scores(Z)

        def by_unit(values: Floats) -> Floats:
            """Sum over each unit. The copies of a row are independent, unless a group holds them."""
            return sums_by(unit, values if grouped else values / np.sqrt(copies))

        # Satterthwaite's degrees of freedom are fewer if a few units, or a few events, carry the estimate.
        few_events = least * (terms * (Z * rows.sampling_weight[:, None]) ** 2).sum(axis=0) / 2
        sandwich_df = np.maximum(total**2 / ((by_unit(terms) ** 2).sum(axis=0) + few_events), 1)
        influence = by_unit(scores - Z * explained)
        sandwich = (influence**2).sum(axis=0) * inflation * (1 + 1 / sandwich_df)

        share = sandwich_df / (sandwich_df + (1 if grouped else MODEL_DF))
        variance = share * sandwich + (1 - share) * modelled
        if grouped:  # The family knows nothing of the correlation within groups, so it can only add.
            variance, df = np.maximum(variance, sandwich), sandwich_df
        else:
            df = 1 / (share**2 / sandwich_df + (most > least) * (1 - share**2) / (count - fitted))
        if not rows.is_quadratic:
            # With O events where few, E, are expected, (O − E)/√E has a long tail. The likelihood ratio's
            # root is near (O − E)/√(⅔E + ⅓O), and the squared scores stand for O.
            variance = np.maximum(variance, (2 * variance + (scores**2 / copies).sum(axis=0)) / 3)
        # The normal approximation fails if one row makes an estimate, so none may move it by its error.
        variance = np.maximum(variance, ((scores / copies) ** 2).max(axis=0))
        return cls(
            variance,
            modelled if least == most and not grouped else variance,
            df,
            units,
            influence * np.sqrt(share),
            np.sqrt(expected) * Z * np.sqrt((1 - share) * modelled / total),
            np.nan_to_num(at.residual / np.sqrt(expected * copies)[:, 0], posinf=0, neginf=0),
        )


def _negative_binomial(rows: Likelihood, at: Quadratic, inflation: float) -> Floats:
    """Return the factor 1 + αμ on each count's variance, with α from Pearson's χ².

    Whatever the model omits multiplies a count's mean, so large counts are the most overdispersed. They also
    carry the estimates, whose errors one factor for all rows would understate.
    """
    mean = at.curvature / rows.weight
    squares = inflation * (at.residual / rows.weight) ** 2 / mean.clip(1e-3 * mean.mean())
    return np.asarray(1 + mean * max(rows.weight @ (squares - 1) / at.curvature.sum(), 0))
