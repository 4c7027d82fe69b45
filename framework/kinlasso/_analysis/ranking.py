"""The measure that ranks a comparison's methods, and their paired differences in it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from kinlasso._data.arrays import Floats


@dataclass(frozen=True, eq=False)
class Ranking:
    """Each method's `estimate` of a measure, with its standard error and its value in each fold."""

    title: str
    higher_is_better: bool
    estimate: dict[str, float]
    standard_error: dict[str, float]
    by_fold: dict[str, Floats]
    spread: dict[tuple[str, str], float]
    """The standard error of each pair's difference."""
    reach: float
    """A difference is clear beyond so many standard errors."""
    is_scoring: bool = False

    @classmethod
    def of_scores(cls, title: str, higher_is_better: bool, by_fold: dict[str, Floats], ratio: float) -> Self:
        """Apply the corrected resampled t-test. `ratio` is that of test rows to training rows.

        The mean of J folds' values, with sample variance s², has the variance (1/J + ratio)·s² (Nadeau and
        Bengio, 2003).
        """
        count = len(next(iter(by_fold.values())))

        def spread(values: Floats) -> float:
            return float(np.sqrt((1 / count + ratio) * values.var(ddof=1)))

        return cls(
            title,
            higher_is_better,
            estimate={name: float(own.mean()) for name, own in by_fold.items()},
            standard_error={name: spread(own) for name, own in by_fold.items()},
            by_fold=by_fold,
            spread={(a, b): spread(by_fold[a] - by_fold[b]) for a in by_fold for b in by_fold},
            reach=float(special.stdtrit(count - 1, 0.975)),
            is_scoring=True,
        )

    def loss(self, name: str) -> float:
        """Return the estimate in the sign that makes lower better."""
        return -self.estimate[name] if self.higher_is_better else self.estimate[name]

    def finding(self, name: str, reference: str) -> str:
        """Tell whether a method is "better" or "worse" than another, or that is "unclear"."""
        if name == reference:
            return "reference"
        gain = self.loss(reference) - self.loss(name)
        least = max(self.reach * self.spread[name, reference], 5e-4 * abs(self.estimate[reference]))
        return "unclear" if not abs(gain) > least else "better" if gain > 0 else "worse"

    def difference(self, name: str, reference: str) -> dict[str, Any]:
        """Return a line of `Comparison.differences`."""
        gap, spread = self.estimate[name] - self.estimate[reference], self.spread[name, reference]
        ends = {"low": gap - self.reach * spread, "high": gap + self.reach * spread}
        line = {"strategy": name, "reference": reference, "difference": gap, "standard_error": spread}
        return {**line, **ends, "finding": self.finding(name, reference)}

    def worded(self, name: str, reference: str, among: int) -> str:
        """Word a difference: that of errors as a share of the reference's, and that of scores as it is."""
        gap, spread = self.estimate[name] - self.estimate[reference], self.spread[name, reference]
        unit = abs(self.estimate[reference]) or 1
        size = (
            f"{abs(gap):.3g} ± {spread:.2g}"
            if self.is_scoring
            else f"{abs(gap) / unit:.1%} ± {spread / unit:.1%}"
        )
        measure, rank = self.title if self.is_scoring else "error", f" (the best of {among})" * (among > 1)
        return (
            f"the {measure} of {name}{rank} is {size} {'below' if gap < 0 else 'above'} that of {reference}"
        )
