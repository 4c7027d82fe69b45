"""Each path kernel of `cd`, alone and inside proximal Newton, against cvxpy on tens of features."""

from functools import cache

import numpy as np
import pytest

from kinlasso.plugin import traits
from kinlasso_plugins.losses import Logistic, Squared
from kinlasso_plugins.penalties import L1, Group
from kinlasso_plugins.solvers.cd import CoordinateDescent, columns, newton, squares
from oracle import Reference, make_larger_tasks, make_problem

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

LAMBDAS = np.array([0.4, 0.2, 0.1, 0.03])
DESCENT = {columns.GRAM: "descent, Gram", columns.DENSE: "descent, dense", columns.SPARSE: "descent, sparse"}
KERNELS = [
    ("Gram", L1()),
    ("wide", L1()),
    ("descent, dense", L1()),
    ("descent, sparse", L1()),
    ("descent, Gram", Group()),
    ("descent, dense", Group()),
    ("descent, sparse", Group()),
]
CHANGES = [
    ("centre", "weights"),
    ("centre", "all weights", "pull", "shared"),
    ("centre", "weights", "all weights", "pull", "nonnegative"),
    ("nonnegative", "no intercept"),
]


def force(kernel, monkeypatch):
    """Steer `cd` to a kernel, and return a list that gets the name and width of each that finishes."""
    ran = []

    def spy(function, name):
        def call(*arguments):
            finished = function(*arguments)
            if finished is not False:
                ran.append((name or DESCENT[arguments[1].form], arguments[-2].shape[-1]))
            return finished

        monkeypatch.setattr(squares, function.__name__, call)

    spy(squares.gram_path, "Gram")
    spy(squares.wide_path, "wide")
    spy(squares.descent_path, None)
    for module in (squares, newton):
        monkeypatch.setattr(module, "suits_gram", lambda *_, **__: "Gram" in kernel)
    if kernel == "descent, dense":  # A separable penalty gets there when the wide path runs out of slots.
        monkeypatch.setattr(squares, "MOST_SLOTS", 1)
    return ran


def problem_for(loss, penalty, changes, features, as_sparse=False):
    data = make_larger_tasks(traits(loss).outcome, features=features, as_sparse=as_sparse)
    return make_problem(data, loss, penalty, *changes)


@cache
def reference_for(loss_type, penalty_type, changes, features):
    """The key holds types, since all tuples without fields are equal."""
    return Reference(problem_for(loss_type(), penalty_type(), changes, features), LAMBDAS[-1])


def check(problem, reference, lambdas=LAMBDAS, start=None):
    path = CoordinateDescent().solve(problem, lambdas, start, 1e-10, 20_000)
    assert path.gap.max() <= 1e-10
    assert path.coef.min() >= 0 or not problem.nonnegative
    assert abs(reference.excess(path.coef[-1], path.intercept[-1])) < 1e-7
    np.testing.assert_allclose(path.coef[-1], reference.coef, atol=3e-4)


@pytest.mark.parametrize("changes", CHANGES, ids=", ".join)
@pytest.mark.parametrize("loss", [Squared(), Logistic()], ids=repr)
@pytest.mark.parametrize(("kernel", "penalty"), KERNELS, ids=str)
def test_a_kernel_finds_the_minimum(kernel, penalty, loss, changes, monkeypatch):
    ran = force(kernel, monkeypatch)
    problem = problem_for(loss, penalty, changes, 48, as_sparse="sparse" in kernel)
    reference = reference_for(type(loss), type(penalty), changes, 48)
    check(problem, reference)
    check(problem, reference, LAMBDAS[-1:], np.random.default_rng(0).normal(0, 0.2, problem.centre.shape))
    assert {name for name, _ in ran} == {kernel}


@pytest.mark.parametrize("kernel", ["wide", "descent, sparse"])
def test_newton_on_a_working_set(kernel, monkeypatch):
    ran = force(kernel, monkeypatch)
    data = make_larger_tasks("binary", sizes=(40,), features=150, as_sparse="sparse" in kernel)
    problem = make_problem(data, Logistic(), L1(), "centre", "weights", "pull")
    few = np.arange(150) % 15 < 2
    problem = problem.changed(centre=problem.centre * few, pull=problem.pull * np.roll(few, 1))
    check(problem, Reference(problem, LAMBDAS[-1]))
    assert {name for name, _ in ran} == {kernel}
    assert min(width for _, width in ran) < 75


def test_the_wide_path_reuses_its_slots(monkeypatch):
    ran = force("wide", monkeypatch)
    monkeypatch.setattr(squares, "MOST_SLOTS", 30)
    problem = make_problem(make_larger_tasks(sizes=(25, 20), features=90), Squared(), L1(), "centre")
    check(problem, Reference(problem, LAMBDAS[-1]))
    assert ran == [("wide", 90)]
