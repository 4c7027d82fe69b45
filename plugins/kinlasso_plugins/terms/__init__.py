"""The built-in terms."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.terms.curve import Curve
from kinlasso_plugins.terms.pair import Pair
from kinlasso_plugins.terms.plain import Categorical, Linear

__all__ = ["Categorical", "Curve", "Linear", "Pair"]


@hookimpl
def register_terms(register: Register) -> None:
    register("line", Linear())
    register("levels", Categorical())
    register("curve", Curve())
    register("pair", Pair())
