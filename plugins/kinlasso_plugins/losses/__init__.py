"""The built-in losses."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.losses.cox import Cox
from kinlasso_plugins.losses.efron import CoxEfron
from kinlasso_plugins.losses.huber import Huber
from kinlasso_plugins.losses.logistic import Logistic
from kinlasso_plugins.losses.multinomial import Multinomial
from kinlasso_plugins.losses.poisson import Poisson
from kinlasso_plugins.losses.squared import Squared
from kinlasso_plugins.losses.tweedie import Gamma, Tweedie

__all__ = ["Cox", "CoxEfron", "Gamma", "Huber", "Logistic", "Multinomial", "Poisson", "Squared", "Tweedie"]


@hookimpl
def register_losses(register: Register) -> None:
    register("gaussian", Squared())
    register("logistic", Logistic())
    register("binomial", Logistic())  # Under this name, y may hold proportions.
    register("multinomial", Multinomial())
    register("poisson", Poisson())
    register("gamma", Gamma())
    register("tweedie", Tweedie())
    register("huber", Huber())
    register("cox", Cox())
    register("cox-efron", CoxEfron())
