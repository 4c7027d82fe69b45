"""The built-in strategies."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.strategies.default import AUTO, HIERARCHICAL, TWO_STAGE_AVERAGE
from kinlasso_plugins.strategies.fused import Fused
from kinlasso_plugins.strategies.joint import JOINT
from kinlasso_plugins.strategies.reweighted import ADAPTIVE, TRANSFER_LASSO
from kinlasso_plugins.strategies.ridge import RIDGE
from kinlasso_plugins.strategies.two_stage import TWO_STAGE
from kinlasso_plugins.strategies.unilasso import UNILASSO
from kinlasso_plugins.susie import SUSIE

__all__ = ["Fused"]


@hookimpl
def register_strategies(register: Register) -> None:
    register("auto", AUTO)
    register("two-stage-average", TWO_STAGE_AVERAGE)
    register("hierarchical", HIERARCHICAL)
    register("ridge", RIDGE)
    register("susie", SUSIE)
    register("unilasso", UNILASSO)
    register("adaptive", ADAPTIVE)
    register("transfer-lasso", TRANSFER_LASSO)
    register("fused", Fused())
    for name, strategy in (TWO_STAGE | JOINT).items():
        register(name, strategy)
