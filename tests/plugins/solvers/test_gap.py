"""All solvers report one error at one point. It follows its definition, and bounds the true excess."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit, xlogy

from kinlasso.plugin import lambda_max, traits
from kinlasso_plugins.losses import Logistic, Squared
from kinlasso_plugins.penalties import L1, MCP, Group, MultiTask
from kinlasso_plugins.solvers import Admm, CoordinateDescent, Fista
from kinlasso_plugins.solvers.cd import design
from oracle import Reference, make_problem, make_tasks

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

LAM = 0.05
EXACT = [(), ("centre",), ("centre", "weights", "pull"), ("centre", "pull", "shared", "no intercept")]
ESTIMATED = [("centre", "forced"), ("nonnegative",), ("nonnegative", "centre", "weights", "pull")]
both_losses = pytest.mark.parametrize("loss", [Squared(), Logistic()], ids=repr)


def problem_for(loss, penalty, changes):
    return make_problem(make_tasks(traits(loss).outcome), loss, penalty, *changes)


def unmoved(problem, start, lam=LAM):
    """Return `cd`'s path of no passes, having checked that the other solvers report the same."""
    solvers = [solver for solver in (CoordinateDescent(), Fista(), Admm()) if not solver.refusal(problem)]
    first, *others = (solver.solve(problem, np.array([lam]), start, 0.0, 0) for solver in solvers)
    assert others
    for path in others:
        np.testing.assert_allclose(path.coef, first.coef, atol=1e-14)
        np.testing.assert_allclose(path.gap, first.gap, rtol=1e-7, atol=1e-11)
    return first


def random_start(problem):
    return np.random.default_rng(1).normal(0, 0.5, problem.centre.shape)


class Model:
    """One model of a problem, written again in numpy, for least squares and logistic regression."""

    def __init__(self, problem, m):
        data, self.problem, self.logistic = problem.data, problem, isinstance(problem.loss, Logistic)
        own = (data.task == m) | problem.shared
        self.X, self.y, self.offset = data.X[data.rows[own]], data.y[own, 0], data.offset[0, own]
        self.share = problem.loss_weight[m] * data.weight[own] / data.weight[own].sum()
        self.strata = [data.task[own] == task for task in np.unique(data.task[own])] * problem.fit_intercept
        self.centre, self.anchor = problem.centre[m, 0], problem.anchor[m, 0]
        self.pull, self.level = problem.pull[m], LAM * problem.weights[m]
        self.null = self.smooth(0 * self.centre)[0]

    def mean(self, eta):
        return expit(eta) if self.logistic else eta

    def intercept(self, eta, rows):
        return brentq(lambda b: self.share[rows] @ (self.mean(eta[rows] + b) - self.y[rows]), -50, 50)

    def smooth(self, w):
        """Return the value of the loss and the pull at the best intercepts, and the fitted means."""
        eta = self.X @ w + self.offset
        for rows in self.strata:
            eta[rows] += self.intercept(eta, rows)
        loss = np.logaddexp(0, eta) - self.y * eta if self.logistic else (eta - self.y) ** 2 / 2
        return self.share @ loss + self.pull @ (w - self.anchor) ** 2 / 2, self.mean(eta)

    def gradient(self, w):
        return self.X.T @ (self.share * (self.smooth(w)[1] - self.y)) + self.pull * (w - self.anchor)

    def curvature(self):
        """Return the loss's mean curvature at zero times each feature's variance, plus the pull."""
        X, mean = self.X.copy(), self.smooth(0 * self.centre)[1]
        for rows in self.strata:
            X[rows] -= np.average(X[rows], axis=0, weights=self.share[rows])
        typical = np.average(mean * (1 - mean), weights=self.share) if self.logistic else 1
        return typical * self.share @ X**2 + self.pull

    def dual(self, w, scale):
        """Return the dual objective at the residuals and the pull's gradient, both times `scale`."""
        theta, force = scale * (self.smooth(w)[1] - self.y), scale * (w - self.anchor)
        q = self.y + theta
        conjugate = xlogy(q, q) + xlogy(1 - q, 1 - q) if self.logistic else theta**2 / 2 + theta * self.y
        return (
            self.share @ (theta * self.offset - conjugate)
            - self.pull @ (force**2 / 2 + force * self.anchor)
            + scale * self.gradient(w) @ self.centre
        )

    def relative_gap(self, w):
        """Return the primal less the dual objective, over the smooth part at zero."""
        gradient, v, edges = self.gradient(w), w - self.centre, self.problem.blocks
        level = self.level[edges[:-1]] * np.sqrt(np.diff(edges))
        size, slope = (np.sqrt(np.add.reduceat(x**2, edges[:-1])) for x in (v, gradient))
        scale, free = min(1, (level / slope).min()), level < np.inf
        return (self.smooth(w)[0] + level[free] @ size[free] - self.dual(w, scale)) / self.null

    def estimated_lasso_gap(self, w):
        """Return the same, with an estimate for each coefficient that is unpenalised or on the bound."""
        gradient, v, step = self.gradient(w), w - self.centre, 1 / self.curvature()
        bound, free = self.problem.nonnegative & (w == 0), self.level < np.inf
        limiting = (self.level > 0) & ~(bound & (gradient > 0))
        scale = (self.level / abs(gradient))[limiting].min(initial=1)
        x = v - step * gradient
        moved = self.centre + np.sign(x) * np.maximum(abs(x) - step * self.level, 0)
        moved = moved.clip(0 if self.problem.nonnegative else -np.inf)
        estimate = abs(moved - w) * np.sqrt(2 * self.null / step)
        exact = np.where(free, self.level, 0) * abs(v) + scale * gradient * v
        of_smooth = self.smooth(w)[0] - self.dual(w, scale) - scale * gradient @ v
        return (of_smooth + np.where(bound | (self.level == 0), estimate, exact)[free].sum()) / self.null


def models_of(problem):
    return [Model(problem, m) for m in range(len(problem.weights))]


def points_of(problem):
    """Return a point far from the solution and one near it."""
    solution = CoordinateDescent().solve(problem, np.array([LAM]), None, 1e-10, 1000).coef[0]
    return random_start(problem), solution * (1 + 0.05 * random_start(problem))


@pytest.mark.parametrize("changes", EXACT, ids=", ".join)
@pytest.mark.parametrize("penalty", [L1(), Group()], ids=repr)
@both_losses
def test_the_gap_is_the_primal_less_the_dual(loss, penalty, changes):
    problem = problem_for(loss, penalty, changes)
    for start in points_of(problem):
        path = unmoved(problem, start)
        gaps = [
            model.relative_gap(w) for model, w in zip(models_of(problem), path.coef[0, :, 0], strict=True)
        ]
        assert path.gap[0] == pytest.approx(max(gaps), rel=1e-6)


@pytest.mark.parametrize("changes", ESTIMATED, ids=", ".join)
@both_losses
def test_the_gap_with_unpenalised_features_or_a_bound(loss, changes):
    problem = problem_for(loss, L1(), changes)
    for start in points_of(problem):
        path = unmoved(problem, start)
        pairs = zip(models_of(problem), path.coef[0, :, 0], strict=True)
        assert path.gap[0] == pytest.approx(max(model.estimated_lasso_gap(w) for model, w in pairs), rel=1e-6)


@pytest.mark.parametrize("changes", EXACT[1:3] + ESTIMATED, ids=", ".join)
@pytest.mark.parametrize("penalty", [L1(), Group()], ids=repr)
@both_losses
def test_the_gap_bounds_the_excess(loss, penalty, changes):
    problem = problem_for(loss, penalty, ("shared", *changes))
    reference, null = Reference(problem, LAM), Model(problem, 0).null
    for start in points_of(problem):
        path = unmoved(problem, start)
        assert 0 < reference.excess(path.coef[0], path.intercept[0]) <= null * path.gap[0]


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("penalty", [L1(), Group()], ids=repr)
def test_the_kernels_without_gram_matrices_agree(penalty, as_sparse, monkeypatch):
    monkeypatch.setattr(design, "suits_gram", lambda *_: False)
    data = make_tasks(as_sparse=as_sparse)
    for changes in EXACT + ESTIMATED:
        problem = make_problem(data, Squared(), penalty, *changes)
        assert unmoved(problem, random_start(problem)).gap[0] > 0.01


@pytest.mark.parametrize("changes", [(), ("centre",)], ids=", ".join)
@pytest.mark.parametrize("solver", [CoordinateDescent(), Fista(), Admm()], ids=["cd", "fista", "admm"])
def test_a_response_that_varies_only_by_rounding(solver, changes):
    data = make_tasks()
    problem = make_problem(replace(data, y=data.offset.T + 0.1), Squared(), L1(), *changes)
    path = solver.solve(problem, np.array([0.3, 0.0]), None, 1e-6, 1000)
    assert path.gap.max() <= 1e-6
    np.testing.assert_allclose(path.coef[-1], 0, atol=1e-6)


def test_a_huge_lambda_does_not_loosen_the_gap():
    problem = problem_for(Squared(), L1(), ("centre", "shared"))
    start = problem.centre + 1e-6
    gap = unmoved(problem, start, lam=1e6).gap[0]
    assert gap == pytest.approx(6 / Model(problem, 0).null, rel=1e-4)


@pytest.mark.exhaustive
@both_losses
def test_a_concave_penalty_reports_the_distance_to_the_subdifferential(loss):
    problem = problem_for(loss, MCP(3.0), ("shared",))
    w = np.array([0.9, -0.1, 0, 0, 0.05, 0])
    gradient, slope = Model(problem, 0).gradient(w), np.maximum(LAM - abs(w) / 3, 0)
    distance = np.where(w == 0, abs(gradient) - slope, abs(gradient + np.sign(w) * slope)).max()
    # The solvers measure it by a short proximal gradient step, which the penalty's concavity lengthens.
    gap = unmoved(problem, w[None, None]).gap[0]
    assert gap == pytest.approx(distance / lambda_max(problem)[0], rel=0.04)


@both_losses
@pytest.mark.parametrize("as_sparse", [False, True])
def test_a_single_feature(loss, as_sparse):
    dense = make_tasks(traits(loss).outcome)
    dense = replace(dense, X=dense.X[:, :1].copy(), groups=np.arange(2))
    data = replace(dense, X=sparse.csr_array(dense.X)) if as_sparse else dense
    path = unmoved(make_problem(data, loss, L1(), "shared", "forced"), np.full((1, 1, 1), 0.3))
    model = Model(make_problem(dense, loss, L1(), "shared", "forced"), 0)
    assert path.gap[0] == pytest.approx(model.estimated_lasso_gap(np.array([0.3])), rel=1e-6)


@pytest.mark.full
@both_losses
def test_coupled_models_have_one_gap(loss):
    problem = problem_for(loss, MultiTask(), ("centre", "weights", "pull"))
    reference, null = Reference(problem, LAM), sum(model.null for model in models_of(problem))
    for start in points_of(problem):
        path = unmoved(problem, start)
        assert 0 < reference.excess(path.coef[0], path.intercept[0]) <= null * path.gap[0]
