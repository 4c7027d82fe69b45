"""Random-effects meta-regression: level_t ~ N(m + z_t·g, c + v_t), where v_t is the level's own variance."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special

from kinlasso.plugin import Floats

LEAST_FREEDOM = 3
"""A descriptor must leave this many degrees of freedom, or its estimate's t would have no variance."""


@dataclass(frozen=True, eq=False)
class Regression:
    """Estimates of the tasks' `levels` and their `variances`, both tasks × outputs, and the descriptors Z."""

    levels: Floats
    variances: Floats
    Z: Floats

    def between(self, features: list[int]) -> Floats:
        """Estimate each output's c as Paule and Mandel do, so that the weighted mean square is 1."""
        free = self.freedom(features)

        def excess(c: float, k: int) -> float:
            root = (c + self.variances[:, k]) ** -0.5
            return float(np.square(self._left(features, root, self.levels[:, [k]])).sum() - free)

        return np.array(
            [
                optimize.brentq(excess, 0, top, (k,), xtol=1e-9 * top)
                if free and excess(0, k) > 0 > excess(top, k)  # Levels may differ by rounding alone.
                else 0.0
                for k, top in enumerate(2 * len(self.Z) * self.levels.var(axis=0))
            ]
        )

    def freedom(self, features: list[int]) -> int:
        """Count the residual degrees of freedom."""
        return len(self.Z) - len(self._span(features, np.ones(len(self.Z))).T)

    def tests(self, features: list[int], blocks: list[list[int]]) -> tuple[Floats, Floats, Floats]:
        """Return Knapp and Hartung's F for adding each block to some features, and its degrees of freedom."""
        gain, rank, total = np.zeros(len(blocks)), np.zeros(len(blocks)), 0.0
        for level, root in zip(self.levels.T, self._roots(features), strict=True):
            left = self._left(features, root, np.c_[self.Z, level])
            total += float(left[:, -1] @ left[:, -1])
            for b, block in enumerate(blocks):
                basis, sizes, _ = np.linalg.svd(left[:, block], full_matrices=False)
                new = basis[:, sizes > 1e-8 * linalg.norm(root[:, None] * self.Z[:, block])]
                gain[b] += np.square(left[:, -1] @ new).sum()
                rank[b] = new.shape[1]
        free = self.freedom(features) - rank
        return gain / rank.clip(1) * free / np.maximum(total - gain, 1e-14 * total + 1e-300), rank, free

    def p_values(self, F: Floats, rank: Floats, free: Floats) -> Floats:
        """Return the p-values of `tests`. Of K classes' levels, K − 1 are free."""
        outputs = max(self.levels.shape[1] - 1, 1)
        return np.asarray(special.fdtrc(outputs * rank.clip(1), outputs * free.clip(1), F))

    def solve(self, forced: list[int], chosen: list[int], bounds: Floats) -> tuple[Floats, Floats]:
        """Return g, outputs × descriptors, within `bounds`, and the posterior means of the levels.

        The chosen features have Zellner's prior at its likeliest scale, which shrinks them by 1 − 1/F.
        """
        features, g = forced + chosen, np.zeros((self.levels.shape[1], self.Z.shape[1]))
        ridge = max(self.tests(forced, [chosen])[0][0] - 1, 1e-6) ** -0.5 if chosen else 0.0
        roots, means = self._roots(features), np.empty_like(self.levels)
        for k, root in enumerate(roots):
            level, Z = self.levels[:, k], self.Z[:, features]
            design, prior = self._left([], root, Z), ridge * self._left(forced, root, Z)
            wanted = np.r_[self._left([], root, level[:, None])[:, 0], np.zeros(len(Z))]
            if features:
                # The levels of a text column are collinear, and this picks the solution of least norm.
                tie = 1e-6 * linalg.norm(design) * np.eye(len(features))
                system = np.r_[design, prior, tie], np.r_[wanted, np.zeros(len(features))]
                g[k, features] = optimize.lsq_linear(*system, tuple(bounds[:, features]), "bvls").x
            apart = level - self.Z @ g[k]
            apart -= np.average(apart, weights=root**2)
            means[:, k] = level - self.variances[:, k] * root**2 * apart
        return g, means

    def _roots(self, features: list[int]) -> Floats:
        """Return the roots of the tasks' weights, outputs × tasks."""
        return np.asarray((self.between(features) + self.variances).T ** -0.5)

    def _span(self, features: list[int], root: Floats) -> Floats:
        design = root[:, None] * np.c_[np.ones(len(root)), self.Z[:, features]]
        return np.asarray(linalg.orth(design / linalg.norm(design, axis=0).clip(1e-300), 1e-8))

    def _left(self, features: list[int], root: Floats, columns: Floats) -> Floats:
        """Return the weighted residuals of some columns, given a constant and some features."""
        basis, columns = self._span(features, root), root[:, None] * columns
        return np.asarray(columns - basis @ (basis.T @ columns))
