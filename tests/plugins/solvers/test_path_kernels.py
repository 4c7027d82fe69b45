"""Each form of the loss with each inner solver of `cd`, against cvxpy on tens of features."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from kinlasso import TransferClassifier
from kinlasso.plugin import declare, derivatives, loss_value, traits
from kinlasso_plugins.losses import Cox, Logistic, Multinomial, Squared
from kinlasso_plugins.penalties import L1, Group
from kinlasso_plugins.solvers import cd
from kinlasso_plugins.solvers.cd import CoordinateDescent, columns, design
from kinlasso_plugins.solvers.linalg.moments import Moments
from oracle import Reference, make_larger_tasks, make_problem, make_tasks
from studies.benchmark.data import simulated

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

LAMBDAS = np.array([0.4, 0.2, 0.1, 0.03])
DESCENT = {columns.GRAM: "descent, Gram", columns.DENSE: "descent, dense", columns.SPARSE: "descent, sparse"}
KERNELS = [
    ("Gram", L1()),
    ("working set", L1()),
    ("working set, sparse", L1()),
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
    """Steer `cd` to an inner solver, and return a list that gets the name of each that finishes."""
    ran, follow_path = [], cd.follow_path

    def spy(penalty, loss, inner, *rest):
        finished, name = follow_path(penalty, loss, inner, *rest), type(inner).__name__
        if finished and name == "WorkingSet":
            ran.append("working set" + ", sparse" * (loss.X.dense.size == 0))
        elif finished:
            ran.append("Gram" if name == "FullSet" else DESCENT[inner.columns.form])
        return finished

    monkeypatch.setattr(cd, "follow_path", spy)
    monkeypatch.setattr(design, "suits_gram", lambda *_: "Gram" in kernel)
    if "descent" in kernel:  # A separable penalty gets there when the working set runs out of slots.
        monkeypatch.setattr(design, "MOST_SLOTS", 1)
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


@pytest.mark.full
@pytest.mark.parametrize("changes", CHANGES, ids=", ".join)
@pytest.mark.parametrize(
    ("kernel", "penalty", "loss"),
    [(*pair, loss) for pair in KERNELS for loss in [Squared(), Logistic()][: 1 if "Gram" in pair[0] else 2]],
    ids=str,
)
def test_a_kernel_finds_the_minimum(kernel, penalty, loss, changes, monkeypatch):
    ran = force(kernel, monkeypatch)
    problem = problem_for(loss, penalty, changes, 48, as_sparse="sparse" in kernel)
    reference = reference_for(type(loss), type(penalty), changes, 48)
    check(problem, reference)
    check(problem, reference, LAMBDAS[-1:], np.random.default_rng(0).normal(0, 0.2, problem.centre.shape))
    assert set(ran) == {kernel}


@pytest.mark.full
@pytest.mark.parametrize("kernel", ["working set", "descent, sparse"])
def test_newton_on_few_of_many_features(kernel, monkeypatch):
    ran = force(kernel, monkeypatch)
    data = make_larger_tasks("binary", sizes=(40,), features=150, as_sparse="sparse" in kernel)
    problem = make_problem(data, Logistic(), L1(), "centre", "weights", "pull")
    few = np.arange(150) % 15 < 2
    problem = problem.changed(centre=problem.centre * few, pull=problem.pull * np.roll(few, 1))
    check(problem, Reference(problem, LAMBDAS[-1]))
    assert ran == [kernel]


@pytest.mark.full
@pytest.mark.parametrize("changes", CHANGES[:2], ids=", ".join)
@pytest.mark.parametrize("loss", [Cox(), Multinomial()], ids=repr)
def test_the_full_hessian_and_its_diagonal_lead_to_one_minimum(loss, changes, monkeypatch):
    paths = []
    for kernel in "working set", "descent, dense":
        ran = force(kernel, monkeypatch)
        paths.append(
            CoordinateDescent().solve(
                make_problem(make_tasks(traits(loss).outcome), loss, L1(), *changes),
                LAMBDAS,
                None,
                1e-9,
                20_000,
            )
        )
        assert ran == [kernel]
        assert paths[-1].gap.max() <= 1e-9
    np.testing.assert_allclose(paths[0].coef, paths[1].coef, atol=1e-5)


@pytest.mark.parametrize("changes", [(), ("shared",), ("no intercept",)], ids=", ".join)
def test_newton_converges_in_a_few_steps_on_the_exact_hessian_of_classes(changes):
    problem = make_problem(make_tasks("classes", sizes=(60, 90)), Multinomial(), L1(), *changes)
    near = CoordinateDescent().solve(problem, np.array([0.0301]), None, 1e-12, 1000).coef[0]
    assert CoordinateDescent().solve(problem, np.array([0.03]), near, 1e-14, 3).gap[0] < 1e-13


@pytest.mark.full
def test_newton_does_not_cycle_between_the_valleys_of_a_concave_penalty(recwarn):
    X, y, task = simulated("logistic", 3120, 200, 3)
    TransferClassifier("offset", penalty="mcp").fit(X[:120], y[:120], task[:120])
    assert [str(warning.message) for warning in recwarn] == []


@declare(convex=True, separable=True, outcome="real")
class Stiff(NamedTuple):
    doubled: bool
    factor: int


loss_value.register(Stiff)(lambda loss, y, eta: (1 + loss.doubled) * loss.factor * (eta - y) ** 2 / 2)
derivatives.register(Stiff)(
    lambda loss, y, eta: ((1 + loss.doubled) * loss.factor * (eta - y), (1.0 + loss.doubled) * loss.factor)
)


def test_a_loss_keeps_its_fields_behind_the_pointer():
    problem = make_problem(make_tasks(), Squared(), L1())
    expected = CoordinateDescent().solve(problem, LAMBDAS, None, 1e-10, 1000).coef
    for loss, factor in (Stiff(True, 3), 6), (Stiff(False, 5), 5):
        found = CoordinateDescent().solve(problem.changed(loss=loss), factor * LAMBDAS, None, 1e-10, 1000)
        np.testing.assert_allclose(found.coef, expected, atol=1e-6)


def test_the_working_set_reuses_its_slots(monkeypatch):
    ran = force("working set", monkeypatch)
    monkeypatch.setattr(design, "MOST_SLOTS", 30)
    problem = make_problem(make_larger_tasks(sizes=(25, 20), features=90), Squared(), L1(), "centre")
    check(problem, Reference(problem, LAMBDAS[-1]))
    assert ran == ["working set"]


@pytest.mark.parametrize("penalty", [L1(), Group()], ids=repr)
def test_moments_stand_in_for_the_rows(penalty):
    problem = problem_for(Squared(), penalty, CHANGES[0], 48)
    data, reference = problem.data, reference_for(Squared, type(penalty), CHANGES[0], 48)
    tables = [np.c_[data.X[data.rows], data.y[:, 0] - data.offset[0]][data.span(t)] for t in problem.tasks]
    pairs = [(table, data.weight[data.span(t)]) for t, table in zip(problem.tasks, tables, strict=True)]
    means = np.array([np.average(table, axis=0, weights=weight) for table, weight in pairs])
    products = np.array([np.cov(table.T, aweights=weight, bias=True) for table, weight in pairs])
    rowless = problem.changed(data=data.subset(np.zeros(len(data.y), bool)))
    path = cd.solve_on(design.Design(Moments(means, products)), rowless, LAMBDAS, None, 1e-10, 20_000)
    assert abs(reference.excess(path.coef[-1], path.intercept[-1])) < 1e-7
