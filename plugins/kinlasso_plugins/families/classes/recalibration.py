"""The recalibration of classes and of proportions."""

import numpy as np
from scipy import special

from kinlasso.plugin import Floats, HeldOut
from kinlasso_plugins.families.recalibration import ProfileLikelihood, ratio_if_unseen


class ClassProfile(ProfileLikelihood):
    """The multinomial likelihood. A lone output is the log odds of the second class."""

    def __init__(self, rows: HeldOut) -> None:
        super().__init__(rows)
        outputs = rows.eta.shape[1]
        self._shares = np.c_[1 - rows.y, rows.y] if outputs == 1 else 1.0 * (rows.y == np.arange(outputs))

    @property
    def lacking(self) -> str:
        return "" if self._shares.any(axis=0).all() else "lack a class"

    def shift(self, slope: float) -> Floats:
        shift = self._fit(slope)[0]
        return shift[1:] if self.eta.shape[1] == 1 else shift - shift.mean()

    def loss(self, slope: float) -> float:
        shift, scores = self._fit(slope)
        return -float(self.weight @ (self._shares * special.log_softmax(scores + shift, axis=1)).sum(axis=1))

    def _fit(self, slope: float) -> tuple[Floats, Floats]:
        """Return the shifts at which each class is expected as often as it is seen, and what they shift."""
        scores, weight = self.predictor(slope), self.weight / self.weight.sum()
        scores = np.c_[np.zeros(len(scores)), scores] if scores.shape[1] == 1 else scores
        seen, expected = weight @ self._shares, weight @ special.softmax(scores, axis=1)
        absent = (seen == 0) * expected * ratio_if_unseen(expected * self.weight.sum())
        wanted = seen * (1 - absent.sum()) + absent

        shift = np.log(wanted.clip(1e-300)) - weight @ scores
        shift -= shift[0]
        for _ in range(200):  # Newton's method. A step of at most 1 in the log odds always descends.
            shares = special.softmax(scores + shift, axis=1)[:, 1:]
            curvature = np.diag(weight @ shares + 1e-14) - (shares.T * weight) @ shares
            step = np.r_[0, np.linalg.solve(curvature, wanted[1:] - weight @ shares)]
            shift += step / max(1, np.ptp(step))
            if np.ptp(step) < 1e-9:
                break
        return shift, scores


class ProportionProfile(ClassProfile):
    """The binomial likelihood, with any overdispersion allowed for. Weights are trials."""

    def __init__(self, rows: HeldOut) -> None:
        super().__init__(rows)
        self.size = len(rows.y)

    def dispersion(self, slope: float) -> float:
        mean = special.expit(self.predictor(slope) + self.shift(slope))
        pearson = self.weight @ ((self.y - mean) ** 2 / (mean * (1 - mean)).clip(1e-100))[:, 0]
        return max(1.0, float(pearson) / (self.size - 2))
