"""Score tests of curves and pairs against a linear model, from one set of training rows.

A feature z with a normal prior of variance τ has the log Bayes factor ½·(τc²/(1 + τG) − log(1 + τG)), where c
is its score and G its information, once the lines and the tasks' means are removed from it. A term's features
count as independent, and its Bayes factor is averaged over a few values of τ.
"""

from typing import Any

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Job, Path, Tasks, linear_predictors, losses, traits
from kinlasso_plugins.curves.offers import MOST_CURVES, Offer, Offers

VARIANCES = 4.0 ** np.arange(-5, 1)
"""The prior variances τ of a term, in units of the noise in one row."""
LEAST_EVIDENCE = -0.5
"""Terms enter while their log Bayes factor exceeds this. A doubtful one costs little, since it is shrunk."""
_TINY = 1e-300


class Screening:
    """The evidence for each offer in some training rows, given the linear model of the pool on those rows."""

    def __init__(self, job: Job, data: Tasks, linear: Path, offers: Offers) -> None:
        _, gradient, curvature = losses(job.setup.loss, data, linear_predictors(data, linear, job.pool)[0])
        kept = np.ones(len(data.y), bool) if data.kept is None else data.kept
        sampled = kept[offers.sample]
        rows = (np.cumsum(kept) - 1)[offers.sample[sampled]]
        self._job, self._task, self._n_tasks = job, data.task[rows], data.n_tasks
        gradient, curvature = gradient[:, rows], curvature[:, rows].mean(axis=0).clip(0)
        # The scores' own spread is the unit, so the tests hold if the model is overdispersed or overfitted.
        copies = data.weight[rows] if job.weights_count else np.ones(len(rows))
        dispersion = (gradient**2 / copies).mean(axis=0).sum() / max(curvature.sum(), _TINY) or 1.0
        self._gradient, self._curvature = gradient / dispersion, curvature / dispersion
        self._rows = copies.sum()
        self._unit = self._rows / (self._curvature.sum() or 1.0)
        """The variance of the noise in one row's linear predictor."""
        self._line = np.square(linear.coef).mean() + self._unit / data.sizes.sum()
        self._weighted = self._sums_by_task(self._curvature)

        X, columns = data.X[data.rows[rows]], job.columns_of(np.arange(data.n_features))[:, 0]
        promise = np.bincount(columns, self._promise(X, linear)).astype(np.float64)
        self.offers, self._share = offers.among(promise), offers.share
        if not self.offers:
            return
        self._widths = np.array([offer.features.shape[1] for offer in self.offers])
        self._starts = np.cumsum(self._widths) - self._widths
        Z = np.concatenate([offer.features.T for offer in self.offers]).T[sampled]
        if job.rescaling is not None:
            Z *= np.divide(*job.rescaling)[self._task, None]
        leading = np.argsort(-promise, kind="stable")[:MOST_CURVES]
        self._Z = Z = self._without(X[:, np.isin(columns, leading)], Z)
        by_task = self._weighted @ Z**2
        self._score, self._information = self._gradient @ Z, by_task.sum(axis=0)
        self._differences = self._by_task(by_task)

    def evidence(self) -> float:
        """Return the log Bayes factor against the linear model, if one curve or one pair is expected."""
        if not self.offers:
            return -np.inf
        factors = np.logaddexp.reduce([*self._factors(), *self._differences])
        factors -= np.log(2 * len(VARIANCES))
        is_pair = np.array([len(offer.columns) > 1 for offer in self.offers])
        # The offers of wide data are the luckiest of many, and the prior is spread over all of those.
        chance = 0.5 * self._share / np.bincount(is_pair)[is_pair * 1]
        return float(np.logaddexp(np.log1p(-chance), np.log(chance) + factors).sum())

    def select(self, most: int) -> list[tuple[Offer, float]]:
        """Choose offers by forward selection, up to `most` features. Each comes with a penalty weight.

        That is the prior deviation of a line's coefficient over that of the term's. It can be called once.
        """
        if not self.offers:
            return []
        chosen: dict[int, float] = {}
        has_dispersion = traits(self._job.setup.loss).has_dispersion
        factor, noise = np.empty((0, self._Z.shape[1])), 1.0
        widths = self._widths.astype(float)
        while (fits := widths <= most - len(factor)).any():
            factors = np.logaddexp(self._factors(noise), self._differences)
            total = np.logaddexp.reduce(factors)
            best = int(np.where(fits, total, -np.inf).argmax())
            if total[best] - np.log(2 * len(VARIANCES)) <= LEAST_EVIDENCE:
                break
            posterior, widths[best] = np.exp(factors[:, best] - total[best]), np.inf
            chosen[best] = variance = self._unit * np.exp(posterior @ np.log(VARIANCES))
            # The other terms' scores and information, given this one: a step of Cholesky's factorisation.
            own = slice(self._starts[best], self._starts[best] + self._widths[best])
            gram = (self._Z[:, own].T * self._curvature) @ self._Z - factor[:, own].T @ factor
            inverse = np.linalg.inv(np.linalg.cholesky(gram[:, own] + np.eye(len(gram)) * noise / variance))
            rows, explained = inverse @ gram, self._score[:, own] @ inverse.T
            self._score = self._score - explained @ rows
            self._information = np.maximum(self._information - np.square(rows).sum(axis=0), 0)
            factor = np.concatenate([factor, rows])
            if has_dispersion:
                noise = max(noise - np.square(explained).sum() / self._rows, 0.01)
        return [(self.offers[k], (self._line / variance) ** 0.5) for k, variance in chosen.items()]

    def _promise(self, X: Floats, linear: Path) -> Floats:
        """Return for each feature the χ² of its slopes, plus that of its square's score."""
        variance = X.var(axis=0)
        slopes = np.square(linear.coef[0]).mean(axis=(0, 1)) * variance * self._curvature.sum()
        squares = self._centred(np.square(X).clip(max=9 * variance))
        information = self._curvature @ squares**2 + 1e-9 * self._curvature.sum() * variance**2
        return np.asarray(slopes + np.square(self._gradient @ squares).mean(axis=0) / information.clip(_TINY))

    def _sums_by_task(self, weight: Floats) -> Any:
        """Return the sparse matrix that adds up each task's weighted rows, which follow one another."""
        bounds = np.searchsorted(self._task, np.arange(self._n_tasks + 1))
        return sparse.csr_array((weight, np.arange(len(weight)), bounds), (self._n_tasks, len(weight)))

    def _centred(self, Z: Floats) -> Floats:
        mass = np.bincount(self._task, self._curvature, self._n_tasks).clip(_TINY)
        means = (self._weighted @ Z / mass[:, None])[self._task]
        return np.asarray(np.subtract(Z, means, out=means))

    def _without(self, X: Floats, Z: Floats) -> Floats:
        """Remove the tasks' means and the lines X from the features Z."""
        X, Z = self._centred(X), self._centred(Z)
        weighted = X.T * self._curvature
        gram = weighted @ X
        ridge = 1e-6 * gram.diagonal() + 1e-12 * gram.trace() + _TINY
        Z -= X @ np.linalg.solve(gram + np.diag(ridge), weighted @ Z)
        return Z

    def _factors(self, noise: float = 1.0) -> Floats:
        """Return the log Bayes factors of shared effects, as variances × offers."""
        return self._summed(self._score[:, None] / noise, self._information[None] / noise)

    def _by_task(self, information: Floats) -> Floats:
        """Return those of effects that differ between the tasks, from each task's information."""
        share = information / self._information.clip(_TINY)
        # The residuals lack the noise that each task's level took up. Over many small tasks, that adds up.
        rows = np.bincount(self._task, minlength=self._n_tasks)[:, None]
        information = information * rows / (rows - 1).clip(1)
        score = np.array([self._sums_by_task(own) @ self._Z for own in self._gradient])
        return self._summed(score - share * self._score[:, None], information * (1 - share).clip(0))

    def _summed(self, score: Floats, information: Floats) -> Floats:
        """Sum over scores of outputs × tasks × features. The classes' scores lack one degree of freedom."""
        variance, outputs = self._unit * VARIANCES[:, None, None], len(score)
        squares, spread = np.square(score).mean(axis=0), variance * information
        terms = (variance * squares / (1 + spread) - np.log1p(spread)).sum(axis=1)
        return np.asarray(max(outputs - 1, 1) / 2 * np.add.reduceat(terms, self._starts, axis=1))
