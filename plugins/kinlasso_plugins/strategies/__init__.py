"""The built-in strategies."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.strategies.auto import AUTO
from kinlasso_plugins.strategies.multi_task import MULTI_TASK
from kinlasso_plugins.strategies.two_stage import TWO_STAGE


@hookimpl
def register_strategies(register: Register) -> None:
    register("auto", AUTO)
    for name, strategy in (TWO_STAGE | MULTI_TASK).items():
        register(name, strategy)
