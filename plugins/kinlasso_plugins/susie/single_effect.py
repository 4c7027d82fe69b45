"""The posterior of one effect, which picks a feature and a pattern of sizes over the tasks."""

from typing import NamedTuple

import numpy as np
from scipy import special

from kinlasso.plugin import Floats, Ints

OWN_SHARES, PRIORS = np.array([0, 0.1, 0.5, 1]), np.array([0.4, 0.2, 0.1, 0.1])
"""The shares c/v of an effect's variance that the tasks do not have in common, and their probabilities.

What remains is the probability of an effect in one task alone.
"""
LEAST_SIZE, SIZES = 16, 5
"""An effect's variance is `LEAST_SIZE`·4ᵏ squared standard errors, with probability 2⁻ᵏ⁻¹."""
ODDS_AGAINST = 0.25
"""The prior odds that an effect does not exist. Without them, a lone feature would always make a set."""
SHORTLIST = 300
"""So many features get a Bayes factor. The others, whose scores are weaker, count as 1."""


class Information(NamedTuple):
    """What the rows tell of each feature's coefficients, as tasks × features.

    Between the tasks, a feature's information matrix is at most diag(own) − common·commonᵀ, which is exact
    for an effect that all tasks share. Its true diagonal is `alone`. `plain` is that before any adjustment.
    """

    own: Floats
    common: Floats
    alone: Floats
    plain: Floats


class Effect(NamedTuple):
    """The posterior of one effect, for the `features` that may carry it."""

    log_odds: float
    """The log of the mean Bayes factor, against there being no such effect."""
    features: Ints
    probability: Floats
    same: Floats
    """The part of each `probability` in which all tasks have the same coefficient."""
    alone: Floats
    """The probability of each task that the effect is in it alone."""
    coef: Floats
    """The posterior mean, as tasks × `features`."""
    spent: Floats
    """The degrees of freedom that it takes from each task."""

    @property
    def log_evidence(self) -> float:
        """The log Bayes factor of having this effect among the unknowns, which may find it absent."""
        return float(np.logaddexp(self.log_odds, np.log(ODDS_AGAINST)) - np.log1p(ODDS_AGAINST))

    def discounted(self, excess: float, step: float) -> "Effect":
        """Correct a log Bayes factor that was too high by `excess`, and shorten the mean to a `step`."""
        # The rest of the probability is with no effect, or with features whose Bayes factors are near 1.
        before, after = special.log_expit(self.log_odds - np.array([0, excess]) - np.log1p(ODDS_AGAINST))
        probability, same, alone = (
            np.exp(after - before) * part for part in (self.probability, self.same, self.alone)
        )
        return Effect(
            self.log_odds - excess, self.features, probability, same, alone, step * self.coef, self.spent
        )


def single_effect(score: Floats, information: Information, prior: Floats, greedy: bool) -> Effect:
    """Weigh every feature, size and pattern, given the scores, tasks × features, without this effect.

    If `greedy`, the effect is taken to exist, and to be that of the likeliest feature.
    """
    strength = _strength(score, information)
    listed = np.argsort(np.where(prior > 0, -strength, np.inf))[: min(SHORTLIST, np.count_nonzero(prior))]
    s, (h, u, alone, plain) = score[:, listed], (part[:, listed] for part in information)
    first = max(np.ceil(np.log(max(strength[listed[0]], 1) / LEAST_SIZE) / np.log(4)) + 1 - SIZES, 0)
    k = (first + np.arange(SIZES)).reshape(-1, 1, 1, 1)  # The axes are sizes, patterns, tasks and features.
    v, log_prior = LEAST_SIZE * 4**k / plain.sum(axis=0), np.log(prior[listed] / 2 ** (k + 1))

    task_share = (plain / plain.sum(axis=0)).mean(axis=1, keepdims=True)
    present = task_share > 1e-9
    log_joint, mean_joint, spent_joint = _in_all_tasks(s, h, u, v)
    log_joint += log_prior + np.log(PRIORS)[:, None, None]
    variance = 1 / (task_share.clip(1e-9) / v + alone)
    log_alone = (variance * s**2 + np.log(variance * task_share.clip(1e-9) / v)) / 2
    log_alone = np.where(present, log_alone + log_prior + np.log((1 - PRIORS.sum()) / present.sum()), -np.inf)

    by_feature = np.logaddexp(_log_sum(log_joint), _log_sum(log_alone))
    log_odds = np.logaddexp.reduce(by_feature)
    log_total = np.logaddexp(log_odds, np.log(ODDS_AGAINST + 1 - prior[listed].sum()))
    if greedy:
        log_total = np.where(np.arange(len(listed)) == by_feature.argmax(), by_feature, np.inf)
    joint, single = np.exp(log_joint - log_total), np.exp(log_alone - log_total)
    probability = joint.sum(axis=(0, 1, 2)) + single.sum(axis=(0, 1, 2))
    coef = (joint * mean_joint).sum(axis=(0, 1)) + s * (single * variance).sum(axis=(0, 1))
    spent = (joint * spent_joint).sum(axis=(0, 1, 3)) + single.sum(axis=(0, 1, 3))
    kept, same = probability >= 1e-12 * probability.max(), joint[:, 0].sum(axis=(0, 1))
    by_task = single.sum(axis=(0, 1, 3))
    return Effect(log_odds, listed[kept], probability[kept], same[kept], by_task, coef[:, kept], spent)


def _log_sum(logs: Floats) -> Floats:
    """Sum over all axes but the features', on a log scale."""
    top = logs.max(axis=(0, 1, 2))
    return np.asarray(top + np.log(np.exp(logs - top).sum(axis=(0, 1, 2))))


def _strength(score: Floats, information: Information) -> Floats:
    """Return about twice each feature's log Bayes factor, under the pattern and size that suit it best."""
    tasks, least = len(score), 1e-9 * information.plain.sum(axis=0) + 1e-300
    together = information.own.sum(axis=0) - information.common.sum(axis=0) ** 2
    by_task = score**2 / np.maximum(information.alone, least)
    spread = by_task.mean(axis=0).clip(1)
    shared = score.sum(axis=0) ** 2 / np.maximum(together, least)
    apart = np.maximum(by_task.max(axis=0) - 2 * np.log(tasks), tasks * (spread - 1 - np.log(spread)))
    return np.asarray(np.maximum(shared, apart))


def _in_all_tasks(s: Floats, h: Floats, u: Floats, v: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the log Bayes factor, the mean and the degrees of freedom of b ~ N(0, a·11ᵀ + c·I), a + c = v.

    The posterior covariance M is first found for the information diag(h). Sherman and Morrison's formula
    then takes u·uᵀ from that.
    """

    def over_tasks(values: Floats) -> Floats:
        return np.asarray(values.sum(axis=2, keepdims=True))

    c = v * OWN_SHARES[:, None, None]
    a, k = v - c, 1 / (1 + c * h)
    gain = 1 + a * over_tasks(k * h)
    Ms, Mu = (k * (a / gain * over_tasks(k * z) + c * z) for z in (s, u))
    left, overlap = (1 - over_tasks(u * Mu)).clip(1e-12), over_tasks(u * Ms)
    log_factor = over_tasks(s * Ms + np.log(k)) + overlap**2 / left - np.log(gain * left)
    return log_factor / 2, Ms + Mu * (overlap / left), 1 - k + h * k**2 * (a / gain)
