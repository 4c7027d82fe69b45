"""Every registered solver, on every convex problem that it takes."""

import numpy as np
import pytest

from kinlasso._interfaces.registry import registry
from kinlasso.plugin import traits
from kinlasso_plugins.losses import Squared
from kinlasso_plugins.penalties import L1, ElasticNet, Group, MultiTask, MultiTaskSparseGroup, SparseGroup
from oracle import Reference, make_problem, make_tasks

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

LAMBDAS = np.array([0.3, 0.08])
SLOW_TO_COMPILE = [SparseGroup(0.4), MultiTask(), MultiTaskSparseGroup(0.4)]
PENALTIES = [
    L1(),
    ElasticNet(0.6, 2.0),
    Group(),
    *(pytest.param(p, marks=pytest.mark.full) for p in SLOW_TO_COMPILE),
]
CHANGES = [
    (),
    ("shared", "forced"),
    ("weights", "centre", "pull"),
    ("nonnegative", "no intercept"),
    ("nonnegative", "centre", "weights"),
]


def check(problem):
    solvers = [entry for entry in registry().entries("solver") if not entry.value.refusal(problem)]
    assert solvers
    reference = Reference(problem, LAMBDAS[-1])
    for entry in solvers:
        path = entry.value.solve(problem, LAMBDAS, None, 1e-10, 20_000)
        assert path.gap.max() <= 1e-10, entry.name
        assert reference.excess(path.coef[-1], path.intercept[-1]) < 1e-8, entry.name
        assert path.coef.min() >= 0 or not problem.nonnegative, entry.name
        if problem.data.n_outputs == 1:  # Adding a little to all classes may change nothing.
            np.testing.assert_allclose(path.coef[-1], reference.coef, atol=1e-4, err_msg=entry.name)


@pytest.mark.parametrize("changes", CHANGES, ids=", ".join)
@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_least_squares(penalty, changes):
    check(make_problem(make_tasks(), Squared(), penalty, *changes))


@pytest.mark.full
@pytest.mark.parametrize("changes", CHANGES[:3], ids=", ".join)
@pytest.mark.parametrize("family", ["logistic", "multinomial", "poisson", "huber", "cox"])
def test_other_losses(family, changes):
    loss = registry().resolve("loss", family)
    check(make_problem(make_tasks(traits(loss).outcome), loss, L1(), *changes))


@pytest.mark.full
@pytest.mark.parametrize("penalty", [Group(), MultiTask()], ids=repr)
def test_blocks_of_classes(penalty):
    check(make_problem(make_tasks("classes"), registry().resolve("loss", "multinomial"), penalty, "centre"))


@pytest.mark.parametrize("shared", [(), ("shared",)])
def test_sparse_data_with_an_empty_task(shared):
    data = make_tasks(sizes=(14, 0, 20), as_sparse=True)
    check(make_problem(data, Squared(), L1(), "centre", *shared))


def test_some_of_many_tasks():
    data = make_tasks(sizes=[9] * 12)
    check(make_problem(data, Squared(), L1(), "shared").changed(tasks=np.array([2, 5])))
    check(make_problem(data, Squared(), L1(), "pull"))
