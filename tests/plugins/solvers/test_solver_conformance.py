"""The built-in solvers pass the checks that plugin authors run."""

import pytest

from kinlasso.testing import check_solver
from kinlasso_plugins.solvers import Admm, CoordinateDescent, Fista

each = pytest.mark.parametrize("solver", [CoordinateDescent(), Fista(), Admm()], ids=["cd", "fista", "admm"])


@pytest.mark.full
@each
def test_a_few_problems(solver):
    check_solver(solver, examples=10)


@pytest.mark.exhaustive
@each
def test_many_problems(solver):
    check_solver(solver, examples=200)
