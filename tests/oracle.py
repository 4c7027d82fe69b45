"""Seeded problems, and their objectives written again in cvxpy."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from kinlasso.plugin import Problem, Tasks, traits
from kinlasso_plugins import losses, penalties


def make_tasks(outcome="real", sizes=(14, 20, 11), seed=0, as_sparse=False):
    """Weighted tasks with offsets on 6 features in 3 groups. Times have ties, and rows are shuffled."""
    rng = np.random.default_rng(seed)
    n, outputs = sum(sizes), 3 if outcome == "classes" else 1
    X = (rng.normal(size=(n, 6)) + 0.5) * (rng.random((n, 6)) < 0.8)
    signal = X @ [1.0, -0.7, 0, 0, 0.5, 0] + rng.normal(size=n)
    y = {
        "real": signal[:, None],
        "binary": (signal > 0.4)[:, None],
        "count": rng.poisson(np.exp(signal / 2))[:, None],
        "classes": np.eye(3)[np.digitize(signal, [-0.2, 1])],
        "survival": np.c_[np.round(-2 * signal), rng.random(n) < 0.7],
    }[outcome].astype(float)
    rows = np.lexsort([y[:, 0], np.repeat(np.arange(len(sizes)), sizes)])
    return Tasks(
        sparse.csr_array(X) if as_sparse else X,
        rows,
        np.cumsum([0, *sizes]),
        y[rows],
        rng.uniform(0.5, 2, n),
        rng.normal(scale=0.2, size=(outputs, n)),
        np.array([0, 2, 5, 6]),
    )


def make_larger_tasks(outcome="real", sizes=(25, 70), features=48, seed=0, as_sparse=False):
    """Like `make_tasks`, with correlated features in groups of 3. The first task has more features than rows.

    Labels are short of 0 and 1, so that unpenalised features cannot separate them.
    """
    rng = np.random.default_rng(seed)
    n = sum(sizes)
    X = (rng.normal(size=(n, features)) + rng.normal(0.5, 0.5, (n, 1))) * (rng.random((n, features)) < 0.6)
    signal = X @ (rng.normal(size=features) * (rng.random(features) < 0.2)) + rng.normal(size=n)
    y = {"real": signal, "binary": np.where(signal > np.median(signal), 0.95, 0.05)}[outcome][:, None]
    rows = np.lexsort([y[:, 0], np.repeat(np.arange(len(sizes)), sizes)])
    return Tasks(
        sparse.csr_array(X) if as_sparse else X,
        rows,
        np.cumsum([0, *sizes]),
        y[rows],
        rng.uniform(0.5, 2, n),
        rng.normal(scale=0.2, size=(1, n)),
        np.arange(0, features + 1, 3),
    )


def make_problem(data, loss, penalty, *changes, seed=0):
    """A model per task, with any of the changes that mechanisms and settings make."""
    rng = np.random.default_rng(seed)
    problem = Problem.plain(data, loss, penalty, np.arange(data.n_tasks), shared="shared" in changes)
    models, shape = len(problem.weights), problem.centre.shape

    def weights(*by_group):
        same = np.tile(
            np.repeat(np.resize(by_group, len(data.groups) - 1), np.diff(data.groups)), (models, 1)
        )
        return same if traits(penalty).couples_tasks else same * rng.uniform(0.5, 2, (models, 1))

    fields = {
        "shared": {},
        "weights": {"weights": weights(0.5, 1.5, np.inf), "loss_weight": rng.uniform(0.5, 2, models)},
        "forced": {"weights": weights(0.0, 1.0, 2.0)},
        "centre": {"centre": rng.normal(scale=0.4, size=shape) * (rng.random(shape) < 0.7)},
        "pull": {"pull": rng.uniform(0, 1, problem.pull.shape), "anchor": rng.normal(size=shape)},
        "nonnegative": {"nonnegative": True},
        "no intercept": {"fit_intercept": False},
        "all weights": {"weights": weights(1.0, 0.0, np.inf, 0.5, 2.0, 1.0, 1.5, 0.7, 1.0)},
    }
    return problem.changed(**{name: new for change in changes for name, new in fields[change].items()})


def penalty_term(penalty, block):
    """P(block; 1) for a convex built-in."""
    l1, columns = cp.sum(cp.abs(block)), cp.sum(cp.norm(block, axis=0))
    rows = np.sqrt(block.shape[1]) * cp.sum(cp.norm(block, axis=1))
    match penalty:
        case penalties.L1():
            return l1
        case penalties.ElasticNet(ratio, y_scale):
            return ratio * l1 + (1 - ratio) * cp.sum_squares(block) / (2 * y_scale)
        case penalties.Group():
            return rows
        case penalties.SparseGroup(ratio):
            return ratio * l1 + (1 - ratio) * rows
        case penalties.MultiTask():
            return columns
        case penalties.MultiTaskSparseGroup(ratio):
            return ratio * columns + (1 - ratio) * rows
    raise NotImplementedError(penalty)


def loss_term(loss, y, eta, weight):
    """A stratum's weighted negative log-likelihood, up to a constant. `eta` is rows × outputs."""
    first, one = y[:, 0], eta[:, 0]
    match loss:
        case losses.Squared():
            return weight @ cp.square(first - one) / 2
        case losses.Huber(threshold, y_scale):
            return weight @ cp.huber(first - one, threshold * y_scale) / 2
        case losses.Logistic():
            return weight @ (cp.logistic(one) - cp.multiply(first, one))
        case losses.Poisson():
            return weight @ (cp.exp(one) - cp.multiply(first, one))
        case losses.Multinomial():
            return weight @ (cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(y, eta), axis=1))
        case losses.Cox():
            events, logged = weight * y[:, 1], one + np.log(weight)
            times = np.unique(first[events > 0])
            return (
                sum(events[first == t].sum() * cp.log_sum_exp(logged[first >= t]) for t in times)
                - events @ one
            )
    raise NotImplementedError(loss)


def minimise(objective, constraints=()):
    accuracy = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)
    cp.Problem(cp.Minimize(objective), list(constraints)).solve("CLARABEL", canon_backend="SCIPY", **accuracy)


class Reference:
    """cvxpy's solution of a problem at one λ."""

    def __init__(self, problem, lam):
        data, (models, outputs, features) = problem.data, problem.centre.shape
        X = data.X.toarray() if sparse.issparse(data.X) else data.X
        self._w = w = cp.Variable((models * outputs, features))
        self._b = b = cp.Variable((len(problem.tasks), outputs))
        terms, constraints = [], [w >= 0] * problem.nonnegative
        if not problem.fit_intercept or traits(problem.loss).outcome == "survival":
            constraints.append(b == 0)
        for i, task in enumerate(problem.tasks):
            m, span = 0 if problem.shared else i, data.span(task)
            if size := data.sizes[problem.tasks if problem.shared else task].sum() * (data.sizes[task] > 0):
                eta = (
                    X[data.rows[span]] @ w[m * outputs : (m + 1) * outputs].T
                    + b[i : i + 1]
                    + data.offset[:, span].T
                )
                terms.append(
                    problem.loss_weight[m]
                    / size
                    * loss_term(problem.loss, data.y[span], eta, data.weight[span])
                )
        pull, centre = np.repeat(problem.pull, outputs, axis=0), problem.centre.reshape(w.shape)
        terms.append(cp.sum(cp.multiply(pull, cp.square(w - problem.anchor.reshape(w.shape)))) / 2)
        height = models * outputs if traits(problem.penalty).couples_tasks else outputs
        for top in range(0, models * outputs, height):
            for first, last in zip(data.groups, data.groups[1:], strict=False):
                block, weight = np.s_[top : top + height, first:last], problem.weights[top // outputs, first]
                if weight < np.inf:
                    terms.append(lam * weight * penalty_term(problem.penalty, w[block] - centre[block]))
                else:
                    constraints.append(
                        w[block] == np.maximum(centre[block], 0 if problem.nonnegative else -np.inf)
                    )
        self._objective = sum(terms)
        minimise(self._objective, constraints)
        self.coef, self.intercept, self.least = (
            w.value.reshape(problem.centre.shape),
            b.value,
            self._objective.value,
        )

    def excess(self, coef, intercept):
        """How far the objective at another solution is above the least."""
        self._w.value, self._b.value = coef.reshape(self._w.shape), intercept
        return self._objective.value - self.least
