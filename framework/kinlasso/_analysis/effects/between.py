"""The effects of descriptors on the tasks' levels and slopes, by meta-regression with tasks as the units."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import optimize

from kinlasso._analysis.effects.across import ColumnEstimates, JointEstimates
from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.within import LONGEST_STEP, likelihood_of
from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._input.observations import Observations
from kinlasso._interfaces.term import Product

_STEPS = 50


class Regression(NamedTuple):
    """A regression of one number for each task on the descriptors, of which some may not be `determined`."""

    weights: Floats
    """The estimates are these descriptors × tasks times the `values`."""
    values: Floats
    variance: Floats
    """The variance of each value about the regression."""
    fitted: Floats
    determined: Bools
    df: int

    @classmethod
    def of(cls, values: Floats, noise: Floats, descriptors: Floats) -> "Regression":
        """Add to each value's `noise` the τ² of Paule and Mandel, which leaves a χ² equal to its df."""
        design = np.c_[np.ones(len(values)), descriptors]
        inverse = np.linalg.pinv(design, 1e-8)
        df = len(values) - round(np.trace(inverse @ design))
        determined = (np.diag(inverse @ design)[1:] > 1 - 1e-8) & (df > 0)

        def weights(tau2: float) -> Floats:
            root = np.sqrt(noise + tau2)
            return np.asarray(np.linalg.pinv(design / root[:, None], 1e-8) / root)

        def excess(tau2: float) -> float:
            return float(np.sum((values - design @ (weights(tau2) @ values)) ** 2 / (noise + tau2)) - df)

        most = 2 * len(values) * values.var()
        tau2 = optimize.brentq(excess, 0, most, xtol=1e-12 * most) if df and excess(0) > 0 else 0
        found = weights(tau2)
        return cls(found[1:], values, noise + tau2, design @ (found @ values), determined, df)

    def estimates(self, places: Ints, features: Ints, more: Floats | None = None) -> list[ColumnEstimates]:
        """Give some descriptors' estimates to `features`. `more` has further errors, as tasks × sources."""
        weights, features = self.weights[places[self.determined[places]]], features[self.determined[places]]
        covariance = weights * self.variance @ weights.T
        if more is not None:
            covariance += (weights @ more) @ (weights @ more).T
        ones, estimate = np.ones(len(features)), weights @ self.values
        size, df = len(self.values) * ones, self.df * ones
        found = ColumnEstimates(0 * features, features, estimate, covariance, ones, df, size, False)
        return [found] if len(features) else []


def between_tasks(
    seen: Observations, contrasts: Contrasts, joint: JointEstimates, start: Floats, sign: int
) -> dict[str, list[ColumnEstimates]]:
    """Return a descriptor's estimates, and for a pair those on each feature of its other column."""
    found: dict[str, list[ColumnEstimates]] = defaultdict(list)
    if not len(describing := np.flatnonzero(contrasts.describes & contrasts.in_use)):
        return found
    means = contrasts.means - contrasts.means.mean(axis=0)
    descriptors, (effect, error) = means[:, describing], joint.overall()
    # Tasks are compared at equal values of the other features.
    eta = (contrasts.X * start).sum(axis=1) + sign * (means @ effect)[seen.task]
    levels = _levels(seen, eta, descriptors)
    levels = levels._replace(values=sign * levels.values)
    for name, features in contrasts.terms.items():
        if len(places := np.flatnonzero(np.isin(describing, features))):
            found[name] = levels.estimates(places, describing[places], means * error)

    number = {name: j for j, name in enumerate(contrasts.schema.names)}
    names = np.array(contrasts.schema.names)[describing]
    for pair, block in contrasts.schema.blocks:
        if isinstance(pair, Product) and contrasts.moves_slope[block.start]:
            second, places = np.nonzero(np.array(pair.second.names)[:, None] == names)
            grid = np.arange(block.start, block.stop).reshape(len(pair.first.names), -1)
            for name, features in zip(pair.first.names, grid[:, second], strict=True):
                if name in number and (slopes := joint.column(np.array([number[name]]))):
                    fit = Regression.of(slopes.estimate, slopes.steady, descriptors[joint.tasks[slopes.task]])
                    found[":".join(pair.columns)] += fit.estimates(places, features)
    return found


def _levels(seen: Observations, eta: Floats, descriptors: Floats) -> Regression:
    """Regress the tasks' levels by penalised quasi-likelihood, so that a task with no event counts too."""
    order = np.argsort(seen.y[:, 0], kind="stable")
    task, eta, level = seen.task[order], eta[order], np.zeros(len(seen.tasks))
    rows = likelihood_of(seen, order)
    for _ in range(_STEPS):
        at = rows.around(eta + level[task])
        information = np.bincount(task, at.curvature).clip(1e-10)
        step = np.bincount(task, at.residual) / information
        expected = at.curvature * rows.sampling_weight
        squares = np.sum((at.residual - at.curvature * step[task]) ** 2 / rows.copies)
        dispersion = np.clip(
            squares / expected.sum() / (1 - len(level) / rows.copies.sum()), *rows.dispersion_range
        )
        noise = dispersion * np.bincount(task, expected).clip(1e-10) / information**2
        fit = Regression.of(level + step, noise, descriptors)
        change = step - noise / fit.variance * (fit.values - fit.fitted)
        if rows.is_quadratic or np.ptp(change) < 1e-6:
            break
        level += change * min(1, LONGEST_STEP / abs(change).max())
    return fit
