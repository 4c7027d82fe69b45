"""The built-in strategies."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.strategies.default import AUTO
from kinlasso_plugins.strategies.joint import JOINT
from kinlasso_plugins.strategies.two_stage import TWO_STAGE


@hookimpl
def register_strategies(register: Register) -> None:
    register("auto", AUTO)
    for name, strategy in (TWO_STAGE | JOINT).items():
        register(name, strategy)
