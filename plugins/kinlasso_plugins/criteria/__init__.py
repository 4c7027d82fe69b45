"""The built-in criteria."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.criteria.held_out import CrossValidation, HoldOut
from kinlasso_plugins.criteria.leave_one_out import ApproximateLeaveOneOut

__all__ = ["ApproximateLeaveOneOut", "CrossValidation", "HoldOut"]


@hookimpl
def register_criteria(register: Register) -> None:
    register("cv", CrossValidation())
    register("holdout", HoldOut())
    register("alo", ApproximateLeaveOneOut())
