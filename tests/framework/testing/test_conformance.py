"""The built-ins pass the conformance suite, and a plugin with any one fault does not."""

import importlib
import sys
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

from kinlasso import plugin, testing
from kinlasso._interfaces.registry import registry
from kinlasso.plugin import Bounds, Knots, Mechanism, Pooled, Range, Recipe, Solver, Term, Tuner, declare
from kinlasso.testing import ConformanceError
from kinlasso_plugins.criteria import CrossValidation
from kinlasso_plugins.families import Real, Survival, TwoClasses
from kinlasso_plugins.losses import Cox, Logistic, Squared
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.penalties import L1, MCP, Group, MultiTask
from kinlasso_plugins.solvers.fista import Fista
from kinlasso_plugins.tuners import Grid
from tiers import tier

QUICK = {"l1", "gaussian", "cv", "offset", "support", "grid", "curve"}
RARE = {"gamtl", "gamtl-signed", "amtl", "mtfl", "mtrl", "mt-sgl", "cd", "fista", "admm"}
RARE |= {"negative-binomial", "quantile", "quantile-level", "unilasso"}
EXAMPLES = {"penalty": 10, "loss": 10, "mechanism": 10, "solver": 20, "term": 10}


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(entry, id=f"{entry.kind} {entry.name}", marks=tier(entry.name, QUICK, RARE))
        for entry in registry().entries()
    ],
)
def test_the_built_ins_conform(entry):
    getattr(testing, f"check_{entry.kind}")(entry.value, examples=EXAMPLES.get(entry.kind, 1))


def like(original, traits=None, **methods):
    """A copy of a built-in penalty or loss, but for some traits and methods."""
    kind = NamedTuple("Copy", [(field, float) for field in original._fields])
    declare(**vars(plugin.traits(original)) | (traits or {}))(kind)
    for generic in plugin.Generic._instances:
        derived = generic.__name__.startswith("stratum") and plugin.traits(original).separable
        if not derived and (method := methods.get(generic.__name__, generic._own_method(type(original)))):
            generic.register(kind)(method)
    return kind(*original)


def shrink_in_place(penalty, x, step, lam):
    x[:] = plugin.prox(Group(), x, step, lam)
    return x


PENALTIES = {
    "prox ignores the step": (
        like(L1(), prox=lambda p, x, step, lam: plugin.prox(L1(), x, 1.0, lam)),
        "prox gives the w that minimises",
    ),
    "prox is a little off": (
        like(L1(), prox=lambda p, x, step, lam: plugin.prox(L1(), x, step, 1.01 * lam)),
        "prox gives the w that minimises",
    ),
    "prox writes to x": (like(Group(), prox=shrink_in_place), "changed x in place"),
    "no prox": (like(L1(), prox=None), r"needs a method: @prox.register\(Copy\)"),
    "not convex": (like(MCP(), {"convex": True}), "With convex=True"),
    "not separable": (like(Group(), {"separable": True}), "With separable=True"),
    "couples tasks": (like(MultiTask(), {"couples_tasks": False}), "Without couples_tasks=True"),
    "distance": (
        like(L1(), subdifferential_distance=lambda p, w, g, lam: abs(g)),
        "subdifferential_distance",
    ),
    "dual norm": (like(L1(), dual_norm=lambda p, z: 2 * abs(z)), "dual_norm"),
    "conjugate": (like(L1(), conjugate=lambda p, z, lam: 0.0), "supremum"),
    "grid out of bounds": (like(MCP(), {"bounds": {"mcp_gamma": Bounds(2)}}), "offers mcp_gamma = 1.5"),
    "not for numba": (like(L1(), value=lambda p, w, lam: lam * abs(float(f"{w:.17g}"))), "numba compiles"),
}


@pytest.mark.parametrize("fault", PENALTIES)
def test_a_broken_penalty(fault):
    penalty, message = PENALTIES[fault]
    with pytest.raises(ConformanceError, match=message):
        testing.check_penalty(penalty, examples=20)


def test_the_smallest_failing_case_is_shown():
    with pytest.raises(ConformanceError) as caught:
        testing.check_penalty(like(L1(), prox=lambda p, x, step, lam: x))
    assert str(caught.value).endswith(
        "case:\n    penalty = Copy()\n    x = 0.1\n    step = 1.0\n    lam = 1.0"
    )


def scaled_derivatives(first, second):
    return lambda loss, y, eta: np.multiply(plugin.derivatives(Logistic(), y, eta), [first, second])


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (like(Logistic(), derivatives=scaled_derivatives(1.01, 1)), r"the gradient at eta\[0, 0\]"),
        (like(Logistic(), derivatives=scaled_derivatives(1, 2)), r"the curvature at eta\[0, 0\]"),
        (like(Logistic(), {"least_squares": True}), "With least_squares=True"),
        (
            like(Logistic(), loss_value=lambda loss, y, eta: plugin.loss_value(Logistic(), y, eta) - 1),
            "not negative",
        ),
    ],
    ids=["gradient", "curvature", "trait", "negative"],
)
def test_a_broken_loss(loss, message):
    with pytest.raises(ConformanceError, match=message):
        testing.check_loss(loss, examples=10)


class Mutates(Mechanism):
    def apply(self, problem, known, params):
        problem.centre[:] += known.pooled
        return problem


class Overwrites(Offset):
    def apply(self, problem, known, params):
        return problem.changed(centre=np.broadcast_to(params["kappa"] * known.pooled, problem.centre.shape))


class SplitsGroups(Mechanism):
    hyperparameters: ClassVar = {"boost": Range((1.0,))}

    def apply(self, problem, known, params):
        return problem.changed(weights=problem.weights * (1 + (known.pooled == 0).all(axis=0)))


@pytest.mark.full
@pytest.mark.parametrize(
    ("mechanism", "message"),
    [
        (Mutates(), "changed problem.centre in place"),
        (Overwrites(), "keeps all that earlier mechanisms have done"),
        pytest.param(SplitsGroups(), "weights differ within a group", marks=pytest.mark.full),
    ],
    ids=["mutates", "overwrites", "splits groups"],
)
def test_a_broken_mechanism(mechanism, message):
    with pytest.raises(ConformanceError, match=message):
        testing.check_mechanism(mechanism)


class ForgetsThePull(Fista):
    def solve(self, problem, *arguments):
        return super().solve(problem.changed(pull=0 * problem.pull), *arguments)


class RefusesAll(Solver):
    def refusal(self, problem):
        return "it is lazy"

    solve = None


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        pytest.param(ForgetsThePull(), "with its best intercepts scores", marks=pytest.mark.full),
        (RefusesAll(), "refuses every"),
    ],
)
def test_a_broken_solver(solver, message):
    with pytest.raises(ConformanceError, match=message):
        testing.check_solver(solver, losses=["gaussian"], penalties=["l1"], examples=10)


class TrainsOnAllRows(CrossValidation):
    def folds(self, data, splits, direct):
        return [replace(split, train=data) for split in splits]


class PoolsAllRows(CrossValidation):
    """The subtle leak: only the first stage sees the validation rows."""

    def score(self, candidate, fold, lambdas, start):
        path = candidate.setup.solve(candidate.problem(fold.train.whole).changed(data=fold.train), lambdas)
        return fold.losses(path, candidate.tasks), path


@pytest.mark.parametrize("criterion", [TrainsOnAllRows(), PoolsAllRows()])
def test_a_criterion_that_leaks(criterion):
    with pytest.raises(ConformanceError, match="has let rows leak"):
        testing.check_criterion(criterion, examples=1)


class PeeksAtAllRows(Recipe):
    def candidate(self, job, params):
        everything = np.linalg.lstsq(job.data.X[job.data.rows], job.data.y)[0].T
        return super().candidate(job.changed(pretrained=everything), params)


def test_a_strategy_that_leaks():
    with pytest.raises(ConformanceError, match="it has seen the validation rows"):
        testing.check_strategy(PeeksAtAllRows("", [Pooled()], [Offset()]), examples=1)


class IgnoresWhatIsFixed(Tuner):
    def tune(self, strategy, job):
        return Grid().tune(strategy, job.changed(fixed={"kappa": 1, "delta": 0}))


def test_a_tuner_that_leaves_its_space():
    with pytest.raises(ConformanceError, match=r"delta was fixed at 0\.7"):
        testing.check_tuner(IgnoresWhatIsFixed(), examples=1)


class WeighsNothing(Real):
    def likelihood(self, y, weight, offset, counts):
        return super().likelihood(y, np.ones_like(weight), offset, counts)


class DropsTheIntercept(Real):
    def fix_shifts(self, coef, intercept, penalty, unpenalised):
        return coef, 0 * intercept


class ForgetsThePredictor(Survival):
    def baseline(self, y, eta, weight):
        return super().baseline(y, 0 * eta, weight)


class ReversesTheContrasts(TwoClasses):
    def contrasts(self, y, bounds):
        return -super().contrasts(y, bounds)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (Real(Logistic()), "its loss's is 'binary'"),
        (WeighsNothing(Squared()), "minus the loss's gradient"),
        pytest.param(
            DropsTheIntercept(Squared()), "predicts otherwise|the loss changes", marks=pytest.mark.full
        ),
        pytest.param(ForgetsThePredictor(Cox()), "with a constant offset", marks=pytest.mark.full),
        pytest.param(ReversesTheContrasts(Logistic()), "it rises along", marks=pytest.mark.full),
    ],
    ids=["outcome", "likelihood", "shifts", "baseline", "contrasts"],
)
def test_a_broken_family(family, message):
    with pytest.raises(ConformanceError, match=message):
        testing.check_family(family, examples=1)


class Ramp(Term):
    """A line between the quartiles, which forgets that they may be equal."""

    def ends(self, column):
        return np.quantile(column.values, [0.25, 0.75], weights=column.weight, method="inverted_cdf")

    def learn(self, column):
        return [Knots(column.name, ends := self.ends(column), ends[:, None])]


class UnweightedRamp(Ramp):
    def ends(self, column):
        return np.quantile(column.values, [0.25, 0.75]) + np.array([0, 1])


@pytest.mark.parametrize(
    ("term", "message"), [(Ramp(), "few rows or one value"), (UnweightedRamp(), "with the copies")]
)
def test_a_broken_term(term, message):
    with pytest.raises(ConformanceError, match=message):
        testing.check_term(term)


def test_without_hypothesis_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    monkeypatch.delitem(sys.modules, "kinlasso.testing")
    with pytest.raises(ImportError, match=r"pip install 'kinlasso\[testing\]'"):
        importlib.import_module("kinlasso.testing")
