"""The built-in losses."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.losses.cox import Cox
from kinlasso_plugins.losses.efron import CoxEfron
from kinlasso_plugins.losses.huber import Huber
from kinlasso_plugins.losses.logistic import Logistic
from kinlasso_plugins.losses.multinomial import Multinomial
from kinlasso_plugins.losses.poisson import Poisson
from kinlasso_plugins.losses.squared import Squared

__all__ = ["Cox", "CoxEfron", "Huber", "Logistic", "Multinomial", "Poisson", "Squared"]


@hookimpl
def register_losses(register: Register) -> None:
    register("gaussian", Squared())
    register("logistic", Logistic())
    register("binomial", Logistic())  # Under this name, y may hold proportions.
    register("multinomial", Multinomial())
    register("poisson", Poisson())
    register("huber", Huber())
    register("cox", Cox())
    register("cox-efron", CoxEfron(), replaceable=True)
