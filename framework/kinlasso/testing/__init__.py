"""Conformance checks for each kind of plugin, and Hypothesis strategies for testing other properties.

Each `check_*` takes what a plugin registers, and tries each rule on as many cases as `examples` says, with
other values of the hyperparameters too. If one fails, it raises `ConformanceError` with the rule and the
smallest case found. The strategies `groups`, `tasks` and `problems` are called without `draw`, which
Hypothesis supplies. This module needs `pip install 'kinlasso[testing]'`.

Examples
--------
>>> from kinlasso.testing import check_penalty
>>> from kinlasso_plugins.penalties import L1
>>> check_penalty(L1(), examples=5)
"""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ImportError("Checking plugins needs Hypothesis. Install it with: pip install 'kinlasso[testing]'")

from kinlasso.testing._cases import groups, problems, tasks
from kinlasso.testing._family import check_family
from kinlasso.testing._fitting import check_criterion, check_strategy, check_tuner, check_wrapper
from kinlasso.testing._loss import check_loss
from kinlasso.testing._mechanism import check_mechanism
from kinlasso.testing._penalty import check_penalty
from kinlasso.testing._rules import ConformanceError
from kinlasso.testing._solver import check_solver
from kinlasso.testing._term import check_term

__all__ = [
    "ConformanceError",
    "check_criterion",
    "check_family",
    "check_loss",
    "check_mechanism",
    "check_penalty",
    "check_solver",
    "check_strategy",
    "check_term",
    "check_tuner",
    "check_wrapper",
    "groups",
    "problems",
    "tasks",
]
