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

    `error` is the measure that the loss declares, or None for the outcome's usual one. A deviance takes the
    variance to be proportional to the mean raised to `power`.
    """

    name: str
    outcome: Outcome
    link: Link
    error: Error | None = None
    power: float = 1.0
    efron_ties: bool = False
    has_own_reading: bool = False
    """Whether it reads y otherwise than the built-in family for its outcome, so that none can stand in."""

    @property
    def has_usual_link(self) -> bool:
        """Whether the link is the outcome's usual one, such as the logit for a proportion."""
        return self.link == USUAL_LINKS[self.outcome]

    def on_usual_scale(self, eta: Floats) -> Floats:
        """Convert a linear predictor to the one that gives the same mean under the outcome's usual link."""
        return eta if self.has_usual_link else _TO_USUAL_SCALE[self.link](eta)

    def mean(self, eta: Floats, baselines: Sequence[Floats] = (), task: Ints | int = 0) -> Floats:
        """Return the mean of y, the log relative hazard or, along a last axis, each class's probability.

        The last axis of `eta` has the outputs. The cumulative link needs the entries of `Baselines`, and each
        row's index into them.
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
        """Return the log of each class's probability, or those of failure and success."""
        if self.link == "softmax":
            return np.asarray(special.log_softmax(eta, axis=-1))
        if self.link == "cumulative":
            edges = np.pad(baselines, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))[task]
            # The difference of two expits is this product, in which nothing cancels.
            sides = special.log_expit(edges[..., 1:] - eta) + special.log_expit(eta - edges[..., :-1])
            return np.asarray(sides + np.log(-np.expm1(-np.diff(edges))))
        odds = self.on_usual_scale(eta)
        return np.asarray(special.log_expit(np.concatenate([-odds, odds], axis=-1)))
