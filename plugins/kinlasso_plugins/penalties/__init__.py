"""The built-in penalties."""

from kinlasso.plugin import NonNegative, Register, hookimpl
from kinlasso_plugins.penalties.elastic_net import ElasticNet
from kinlasso_plugins.penalties.group import Group
from kinlasso_plugins.penalties.l1 import L1
from kinlasso_plugins.penalties.mcp import MCP
from kinlasso_plugins.penalties.multitask import MultiTask
from kinlasso_plugins.penalties.multitask_sparse_group import MultiTaskSparseGroup
from kinlasso_plugins.penalties.scad import SCAD
from kinlasso_plugins.penalties.slope import Slope
from kinlasso_plugins.penalties.sparse_group import SparseGroup

__all__ = [
    "L1",
    "MCP",
    "SCAD",
    "ElasticNet",
    "Group",
    "MultiTask",
    "MultiTaskSparseGroup",
    "Slope",
    "SparseGroup",
]


@hookimpl
def register_penalties(register: Register) -> None:
    register("l1", L1())
    register("elastic-net", ElasticNet())
    register("group", Group())
    register("sparse-group", SparseGroup())
    register("mcp", MCP())
    register("scad", SCAD())
    register("slope", Slope())
    register("multitask", MultiTask())
    register("multitask-sparse-group", MultiTaskSparseGroup())
    register("nonnegative", NonNegative(L1()))
    register("nonnegative-group", NonNegative(Group()))
