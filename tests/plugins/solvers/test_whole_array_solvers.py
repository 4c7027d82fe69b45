"""What FISTA and ADMM refuse, and how they stop."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from kinlasso.plugin import lambda_max
from kinlasso_plugins.losses import Logistic, Squared
from kinlasso_plugins.penalties import L1, MCP, MultiTask
from kinlasso_plugins.solvers.admm import Admm
from kinlasso_plugins.solvers.fista import Fista
from oracle import Reference, make_problem, make_tasks

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
both = pytest.mark.parametrize("solver", [Fista(), Admm()], ids=repr)


def test_refusals_say_why():
    data = make_tasks()
    wide = replace(data, X=sparse.csr_array((45, 10_000)))
    uneven = make_problem(data, Squared(), MultiTask()).changed(weights=np.ones((3, 6)) * [[1], [1], [2]])
    assert "least-squares" in Admm().refusal(make_problem(data, Logistic(), L1()))
    assert "convex" in Admm().refusal(make_problem(data, Squared(), MCP()))
    assert "256 MiB" in Admm().refusal(make_problem(data, Squared(), L1()).changed(data=wide))
    assert "same penalty weights" in Fista().refusal(uneven)


@pytest.mark.parametrize(
    ("solver", "loss"), [(Fista(), Squared()), (Admm(), Squared()), (Fista(), Logistic())]
)
def test_the_gap_bounds_the_excess_of_an_unfinished_solve(solver, loss):
    problem = make_problem(make_tasks("binary"), loss, L1(), "shared", "pull")
    reference = Reference(problem, 0.02)
    paths = [solver.solve(problem, np.array([0.02]), None, 0.0, passes) for passes in (0, 1, 3, 8)]
    excess = np.array([reference.excess(path.coef[0], path.intercept[0]) for path in paths])
    gaps = np.array([path.gap[0] for path in paths])
    null = excess[0] + reference.least
    assert (excess <= null * gaps + 1e-9).all()
    assert 0 < gaps[-1] < gaps[1] / 10


@both
@pytest.mark.parametrize("changes", [(), ("forced",)])
def test_tasks_that_an_intercept_fits_exactly(solver, changes):
    data = make_tasks(sizes=(1, 8))
    data = replace(data, y=0 * data.y + 0.1, offset=0 * data.offset)
    path = solver.solve(make_problem(data, Squared(), L1(), *changes), np.array([0.1, 0.0]), None, 1e-10, 5)
    assert path.gap.max() < 1e-12
    assert not path.coef.any()


@both
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_units_of_y_do_not_matter(solver, scale):
    data, lambdas = make_tasks(), np.array([0.3, 0.05])
    scaled = replace(data, y=scale * data.y, offset=scale * data.offset)
    plain = solver.solve(make_problem(data, Squared(), L1()), lambdas, None, 1e-8, 1000)
    other = solver.solve(make_problem(scaled, Squared(), L1()), scale * lambdas, None, 1e-8, 1000)
    np.testing.assert_allclose(other.coef / scale, plain.coef, atol=1e-7)


@pytest.mark.full
def test_a_concave_penalty_ends_at_a_stationary_point():
    data = make_tasks(sizes=(40,))
    problem = make_problem(data, Squared(), MCP(3.0))
    lambdas = lambda_max(problem) * [1, 0.5, 0.2]
    path = Fista().solve(problem, lambdas, None, 1e-10, 5000)
    w, X = path.coef[-1, 0, 0], data.X[data.rows]
    residual = data.y[:, 0] - data.offset[0] - X @ w - path.intercept[-1, 0]
    push, slope = X.T @ (data.weight * residual) / data.weight.sum(), np.maximum(lambdas[-1] - abs(w) / 3, 0)
    assert not path.coef[0].any()
    assert 0 < np.count_nonzero(w) < 6
    np.testing.assert_allclose(
        push, np.where(w == 0, push.clip(-slope, slope), np.sign(w) * slope), atol=1e-9
    )
