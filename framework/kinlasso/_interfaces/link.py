"""The closed set of links, through which a stored model predicts without any plugin."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from kinlasso._data.arrays import Floats, Ints

Outcome: TypeAlias = Literal["real", "count", "binary", "proportion", "classes", "ordered", "survival"]
"""The forms of y. The loss for a "proportion" is a "binary" one, which takes soft labels."""
Link: TypeAlias = Literal[
    "identity", "log", "softplus", "logit", "probit", "cloglog", "softmax", "cumulative", "hazard"
]
Error: TypeAlias = Literal["squared", "absolute", "poisson", "gamma", "tweedie"]

USUAL_LINKS: dict[Outcome, Link] = {
    "real": "identity",
    "count": "log",
    "binary": "logit",
    "proportion": "logit",
    "classes": "softmax",
    "ordered": "cumulative",
    "survival": "hazard",
}
_TO_USUAL_SCALE: dict[Link, Callable[[Floats], Floats]] = {
    "softplus": lambda eta: np.log(np.logaddexp(0, eta).clip(1e-300)),
    "probit": lambda eta: special.log_ndtr(eta) - special.log_ndtr(-eta),
    "cloglog": lambda eta: (rate := np.exp(eta.clip(-700, 700))) + np.log(-np.expm1(-rate)),
}


@dataclass(frozen=True)
class StoredFamily:
    """What a model keeps of its family: enough to predict, and to be evaluated, without the plugin.

    Parameters
    ----------
    name : str
        The family's registered name.
    outcome : {"real", "count", "binary", "proportion", "classes", "ordered", "survival"}
        The form of y.
    link : str
        One that `declare` lists, or "softmax" or "hazard".
    error : str, optional
        The measure of error that the loss declares, unless that is the outcome's usual one.
    power : float, default 1.0
        The power of the mean to which a deviance takes the variance to be proportional.
    efron_ties : bool, default False
        Whether tied events follow Efron's rule.
    """

    name: str
    outcome: Outcome
    link: Link
    error: Error | None = None
    power: float = 1.0
    efron_ties: bool = False

    @property
    def has_usual_link(self) -> bool:
        """Whether the link is the outcome's usual one, such as the logit for a proportion."""
        return self.link == USUAL_LINKS[self.outcome]

    def on_usual_scale(self, eta: Floats) -> Floats:
        """Convert a linear predictor to the one that gives the same mean under the outcome's usual link.

        Parameters
        ----------
        eta : ndarray
            The linear predictor under `link`.

        Returns
        -------
        ndarray
            The log of the mean or the log odds. Under a usual link, it is `eta` itself.
        """
        return eta if self.has_usual_link else _TO_USUAL_SCALE[self.link](eta)

    def mean(self, eta: Floats, baselines: Sequence[Floats] = (), task: Ints | int = 0) -> Floats:
        """Invert the link.

        Parameters
        ----------
        eta : ndarray of shape (..., n_outputs)
            The linear predictor.
        baselines : sequence of ndarray
            Each task's `Family.baseline`. The cumulative link needs them.
        task : int or ndarray of shape (...)
            Each row's index into `baselines`.

        Returns
        -------
        ndarray of shape (...) or (..., n_classes)
            The mean of y, the log relative hazard, or the probability of each class.
        """
        if self.outcome in ("binary", "classes", "ordered"):
            return np.exp(self.log_probabilities(eta, baselines, task))
        eta = self.on_usual_scale(eta[..., 0])
        if self.outcome == "proportion":
            return np.asarray(special.expit(eta))
        return np.exp(eta) if self.outcome == "count" else eta

    def log_probabilities(
        self, eta: Floats, baselines: Sequence[Floats] = (), task: Ints | int = 0
    ) -> Floats:
        """Compute the logarithm of each class's probability, which stays finite where that rounds to 0.

        Parameters
        ----------
        eta : ndarray of shape (..., n_outputs)
            The linear predictor.
        baselines : sequence of ndarray
            Each task's thresholds θ, for the cumulative link: P(class ≤ k) = expit(θ_k − η).
        task : int or ndarray of shape (...)
            Each row's index into `baselines`.

        Returns
        -------
        ndarray of shape (..., n_classes)
            The natural logarithms. For a proportion, they are those of failure and of success.
        """
        if self.link == "softmax":
            return np.asarray(special.log_softmax(eta, axis=-1))
        if self.link == "cumulative":
            edges = np.pad(baselines, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))[task]
            # The difference of two expits is this product, in which nothing cancels.
            sides = special.log_expit(edges[..., 1:] - eta) + special.log_expit(eta - edges[..., :-1])
            return np.asarray(sides + np.log(-np.expm1(-np.diff(edges))))
        odds = self.on_usual_scale(eta)
        return np.asarray(special.log_expit(np.concatenate([-odds, odds], axis=-1)))
