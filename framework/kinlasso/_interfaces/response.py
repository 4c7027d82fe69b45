"""The links and the measures of error that a loss may name. A model stores the names, and needs no plugin."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from kinlasso._data.arrays import Floats

Link: TypeAlias = Literal["identity", "log", "softplus", "logit", "probit", "cloglog"]
Error: TypeAlias = Literal["squared", "absolute", "poisson", "gamma", "tweedie"]

LINKS: dict[Link, tuple[str, Callable[[Floats], Floats]]] = {
    "identity": ("real", lambda eta: eta),
    "log": ("count", lambda eta: eta),
    "softplus": ("count", lambda eta: np.log(np.logaddexp(0, eta).clip(1e-300))),
    "logit": ("binary", lambda eta: eta),
    "probit": ("binary", lambda eta: special.log_ndtr(eta) - special.log_ndtr(-eta)),
    "cloglog": ("binary", lambda eta: (rate := np.exp(eta.clip(-700, 700))) + np.log(-np.expm1(-rate))),
}
"""Each link has its kind of outcome, and a map to that outcome's usual scale: y, log mean or log odds."""

ERRORS: dict[Error, str] = {
    "squared": "mean squared error",
    "absolute": "mean absolute error",
    "poisson": "deviance",
    "gamma": "gamma deviance",
    "tweedie": "Tweedie deviance",
}


class Response(NamedTuple):
    """How a loss departs from the usual link and measure of error of its outcome. None means not at all."""

    link: Link | None = None
    error: Error | None = None
    power: float = 1.0
    """The power of the mean to which a deviance takes the variance to be proportional."""

    def on_usual_scale(self, eta: Floats) -> Floats:
        """Convert a linear predictor to the one that gives the same mean under the outcome's usual link."""
        return eta if self.link is None else LINKS[self.link][1](eta)

    def errors(self, y: Floats, mean: Floats) -> Floats:
        """Return each observation's term of the declared error."""
        if self.error in ("squared", "absolute"):
            return np.asarray(abs(y - mean) ** (2 if self.error == "squared" else 1))
        if (power := self.power) == 1:
            return np.asarray(2 * special.kl_div(y, mean))
        if power == 2:
            return np.asarray(2 * (y / mean - 1 - np.log(y / mean)))
        a, b = 1 - power, 2 - power
        return np.asarray(2 * (y**b / (a * b) - y * mean**a / a + mean**b / b).clip(0))
