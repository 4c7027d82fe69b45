"""Subtle bugs in every kind of plugin, each of which the kit must catch at its default settings."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

from kinlasso import plugin, testing
from kinlasso.plugin import Mechanism, Pooled, Range, Recipe, Stage, Tuner, declare
from kinlasso_plugins.criteria import CrossValidation
from kinlasso_plugins.losses import Logistic
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.mechanisms.transfer_lasso import TwoKinks
from kinlasso_plugins.penalties import L1, Slope
from kinlasso_plugins.penalties.slope import _sequence
from kinlasso_plugins.solvers import CoordinateDescent
from kinlasso_plugins.tuners import Grid


def made(traits, fields=None, **methods):
    kind = declare(**traits)(NamedTuple("Planted", [(name, float) for name in fields or {}]))
    for name, method in methods.items():
        getattr(plugin, name).register(kind)(method)
    return kind(**fields or {})


def unpooled_slope(penalty, x, step, lam):
    rank = np.argsort(np.argsort(-abs(x).ravel())).reshape(x.shape)
    return np.sign(x) * np.maximum(abs(x) - step * lam * _sequence(0.1, x.size)[rank], 0)


SEPARABLE = {"convex": True, "separable": True}
PENALTIES = {
    "y_scale is unused": made(
        SEPARABLE,
        {"y_scale": 1.0},
        value=lambda p, w, lam: lam * abs(w),
        prox=lambda p, x, step, lam: x - min(max(x, -step * lam), step * lam),
    ),
    "SLOPE that does not pool": made(
        {"convex": True, "couples_features": True},
        value=lambda p, w, lam: plugin.value(Slope(), w, lam),
        prox=unpooled_slope,
    ),
    "wrong inside the interval only": made(
        SEPARABLE | {"hyperparameters": {"r": Range((1,), 0, 1)}},
        {"r": 1.0},
        value=lambda p, w, lam: lam * p.r * abs(w),
        prox=lambda p, x, step, lam: x - min(max(x, -step * lam * p.r**2), step * lam * p.r**2),
    ),
    "wrong for a negative parameter only": made(
        SEPARABLE | {"per_coefficient": ["other"]},
        {"other": 0.0},
        value=lambda p, w, lam: plugin.value(TwoKinks(0.25, p.other), w, lam),
        prox=lambda p, x, step, lam: plugin.prox(TwoKinks(0.25, abs(p.other)), x, step, lam),
    ),
    "a hyperparameter that does nothing": made(
        SEPARABLE | {"hyperparameters": {"r": Range((1, 2))}},
        {"r": 1.0},
        value=lambda p, w, lam: lam * abs(w),
        prox=lambda p, x, step, lam: x - min(max(x, -step * lam), step * lam),
    ),
}


def mean_in_place_of_sum(loss, y, eta, weight):
    return weight.sum() * np.mean((y[:, 0] - eta[0]) ** 2) / 2


def its_derivatives(loss, y, eta, weight, gradient, curvature):
    gradient[0], curvature[0] = weight.mean() * (eta[0] - y[:, 0]), weight.mean()


LOSSES = {
    "only the total weight": made(
        {"convex": True}, stratum_value=mean_in_place_of_sum, stratum_derivatives=its_derivatives
    ),
    "rounded labels": made(
        SEPARABLE | {"outcome": "binary"},
        loss_value=lambda _, y, eta: plugin.loss_value(Logistic(), 1.0 * (y > 0.5), eta),
        derivatives=lambda _, y, eta: plugin.derivatives(Logistic(), 1.0 * (y > 0.5), eta),
    ),
    "an expectile's sides, which the default hides": made(
        SEPARABLE | {"bounds": {"tau": plugin.Bounds(0, 1)}},
        {"tau": 0.5},
        loss_value=lambda e, y, eta: (e.tau if y > eta else 1 - e.tau) * (y - eta) ** 2,
        derivatives=lambda e, y, eta: (
            2 * (e.tau if y < eta else 1 - e.tau) * (eta - y),
            2 * (e.tau if y < eta else 1 - e.tau),
        ),
    ),
    "a link that is not declared": made(
        SEPARABLE,
        loss_value=lambda _, y, eta: (y - 2 * eta) ** 2 / 2,
        derivatives=lambda _, y, eta: (2 * (2 * eta - y), 4.0),
    ),
    "a kink away from y": made(
        SEPARABLE,
        loss_value=lambda _, y, eta: max(abs(y - eta) - 0.37, 0.0),
        derivatives=lambda _, y, eta: (math.copysign(abs(y - eta) > 0.37, eta - y), 0.0),
    ),
    "overflow": made(
        SEPARABLE,
        loss_value=lambda _, y, eta: np.log(np.cosh(eta - y)),
        derivatives=lambda _, y, eta: (np.tanh(eta - y), 1 - np.tanh(eta - y) ** 2),
    ),
    "a domain that is not declared": made(
        SEPARABLE | {"link": "log"},
        loss_value=lambda _, y, eta: y * np.exp(-eta) - 1 + eta - np.log(y),
        derivatives=lambda _, y, eta: (1 - y * np.exp(-eta), y * np.exp(-eta)),
    ),
}


def reweighting(factor):
    class Planted(Mechanism):
        hyperparameters: ClassVar = {"s": Range((0, 1), low=0, high=1)}

        def apply(self, problem, known, params):
            by_block = np.maximum.reduceat(
                factor(problem, known.pooled, params["s"]).max(axis=0), problem.blocks[:-1]
            )
            return problem.changed(weights=problem.weights * by_block.repeat(np.diff(problem.blocks)))

    return Planted()


class FreesWhatIsExcluded(Mechanism):
    def apply(self, problem, known, params):
        return problem.changed(weights=np.minimum(problem.weights, 5))


class Shifts(Mechanism):
    hyperparameters: ClassVar = {"share": Range((0, 1))}

    def __init__(self, centre):
        self.centre = centre

    def apply(self, problem, known, params):
        return problem.changed(centre=self.centre(problem, known.pooled)) if params["share"] else problem


class AddsItsAnchor(Mechanism):
    def apply(self, problem, known, params):
        return problem.changed(pull=problem.pull + 1, anchor=problem.anchor + known.pooled)


MECHANISMS = {
    "a second pull": AddsItsAnchor(),
    "the first class only": Shifts(lambda p, u: p.centre + u[0]),
    "rows in place of weights": Shifts(
        lambda p, u: p.centre + u / (1 + np.diff(p.data.bounds)[p.tasks, None, None])
    ),
    "the earlier centre, unless neutral": Shifts(lambda p, u: 0 * p.centre + u),
    "another task's size": Shifts(lambda p, u: p.centre + u / (1 + p.data.sizes[: len(p.tasks), None, None])),
    "NaN for a negative coefficient between the grid's values": reweighting(lambda p, u, s: 1 + abs(u**s)),
    "no abs": reweighting(lambda p, u, s: 1 + s * (u <= 0)),
    "an unused hyperparameter": reweighting(lambda p, u, s: 1 + abs(u)),
    "all of X": reweighting(lambda p, u, s: 1 + s * abs(u) + abs(p.data.X).sum(axis=0)),
    "the user's weights": FreesWhatIsExcluded(),
}


def least_squares(data):
    return np.linalg.lstsq(data.X[data.rows], data.y)[0].T


@dataclass(frozen=True)
class ReadsTheWhole(Stage):
    def learn(self, data, known, setup):
        return known.changed(pooled=0.9 * known.pooled + 0.1 * least_squares(data.whole or data))


@dataclass(frozen=True)
class ScreensOnAllRows(Stage):
    kept: object = None

    def select(self, job, trials):
        sizes = abs(least_squares(job.data))
        return job.changed(stages=(*job.stages, replace(self, kept=sizes / sizes.max())))

    def learn(self, data, known, setup):
        return known.changed(pooled=known.pooled * self.kept**0.2)


class TakesThePooledFitOfAllRows(Recipe):
    def candidate(self, job, params):
        pooled = super().candidate(job, {**params, "kappa": 1}).knowledge(job.data).pooled
        return super().candidate(job.changed(pretrained=pooled), params)


class IgnoresWhatIsFixed(Recipe):
    def spaces(self, job):
        return [{"kappa": Range((0, 1))}]


class DropsTheWeights(Mechanism):
    def apply(self, problem, known, params):
        return problem.changed(data=replace(problem.data, weight=np.ones(len(problem.data.y))))


def slopes(data):
    return (data.y[:, 0] * data.weight @ data.X[data.rows])[None] / data.weight.sum()


@dataclass(frozen=True)
class Learns(Stage):
    pooled: object

    def learn(self, data, known, setup):
        return known.changed(pooled=self.pooled(data))


@dataclass(frozen=True)
class KeepsTheStrongerHalf(Stage):
    def select(self, job, trials):
        kept = abs(slopes(job.data)) >= np.median(abs(slopes(job.data)))
        return Learns(lambda data: kept * slopes(data)).select(job, trials)


def first_slope(data):
    return slopes(replace(data, y=data.y - data.offset.T)) * (np.arange(data.n_features) == 0)


def whole_if_small(data):
    small = data.whole is not None and np.diff(data.bounds).min() < 10
    return np.sign(slopes(data.whole if small else data)) * (np.arange(data.n_features) == 0)


def remembered(data, memory={}):  # noqa: B006
    return memory.setdefault((id(data.X), len(data.rows)), (data.X, slopes(data)))[1]


@dataclass(frozen=True)
class KeepsWhatIsHalfAsStrong(Stage):
    def select(self, job, trials):
        kept = (sizes := abs(least_squares(job.data))) >= sizes.max() / 2
        return Learns(lambda data: kept * slopes(data)).select(job, trials)


class Overfits(plugin.Selector):
    def weights(self, job, trials):
        curves = np.concatenate([trial.curve for trial in trials])
        weights = np.zeros((len(curves), len(job.targets)))
        weights[-1 if job.one_se else curves.argmin()] = 1
        return weights


LEAKS = {
    "a threshold on all rows": Recipe("", [KeepsWhatIsHalfAsStrong()], [Offset()]),
    "a cache that mixes up the folds": Recipe("", [Learns(remembered)], [Offset()]),
    "the stronger half of all rows": Recipe("", [KeepsTheStrongerHalf()], [Offset()]),
    "all rows for a small task": Recipe("", [Learns(whole_if_small)], [Offset()]),
    "a stage reads data.whole": Recipe("", [Pooled(), ReadsTheWhole()], [Offset()]),
    "a stage screens on all rows": Recipe("", [Pooled(), ScreensOnAllRows()], [Offset()]),
    "the pooled fit of all rows": TakesThePooledFitOfAllRows("", [Pooled()], [Offset()]),
}
STRATEGIES = {
    "one_se": Recipe("", selector=Overfits()),
    "sources": Recipe("", [Learns(first_slope)], [Offset()]),
    "a stage without offsets": Recipe("", [Learns(slopes)], [Offset()]),
    "a stage without weights": Recipe(
        "", [Learns(lambda d: slopes(replace(d, weight=1 + 0 * d.weight)))], [Offset()]
    ),
    "params": IgnoresWhatIsFixed("", [Pooled()], [Offset()]),
    "the rows' weights": Recipe("", [Pooled()], [Offset(), DropsTheWeights()]),
}


class Doubles(CrossValidation):
    def score(self, candidate, fold, lambdas, start):
        losses, path = super().score(candidate, fold, lambdas, start)
        return 2 * losses, path


class KeepsOneRow(CrossValidation):
    def score(self, candidate, fold, lambdas, start):
        kept = fold.train.kept.copy()
        kept[fold.valid.kept.argmax()] = True
        path = candidate.fit(fold.train.whole.subset(kept), lambdas, start)
        return fold.losses(path, candidate.tasks), path


class TakesTheFirst(Tuner):
    def tune(self, strategy, job):
        point = {
            name: span.grid[0] if isinstance(span, Range) else span
            for name, span in strategy.spaces(job)[0].items()
        }
        return strategy.conclude(job, job.scorer.score([strategy.candidate(job, point)], job.targets))


class MergesTheSpaces(Tuner):
    def tune(self, strategy, job):
        return Grid().tune(replace(strategy, space={}), job)


class TakesTheFirstSpace(Tuner):
    def tune(self, strategy, job):
        return Grid().tune(replace(strategy, space=strategy.spaces(job)[0]), job)


class OnlyTheLasso(CoordinateDescent):
    def solve(self, problem, *arguments):
        return super().solve(
            problem.changed(penalty=L1()) if plugin.traits(problem.penalty).separable else problem, *arguments
        )


class OnlyTheLastLambda(CoordinateDescent):
    def solve(self, problem, lambdas, *arguments):
        return super().solve(problem, np.full(len(lambdas), lambdas[-1]), *arguments)


class TrainsOnMostRows(CrossValidation):
    def folds(self, data, splits, direct):
        return [replace(split, train=data.subset(data.rows % 4 > 0)) for split in splits]


class ForgetsTheLogarithm(Tuner):
    def tune(self, strategy, job):
        def grid(span):
            return Range(tuple(np.exp(span.grid))) if getattr(span, "log", False) else span

        spaces = [{name: grid(span) for name, span in space.items()} for space in strategy.spaces(job)]
        return Grid().tune(replace(strategy, space=spaces), job)


class StaysAboveTheCentre(CoordinateDescent):
    def solve(self, problem, *arguments):
        path = super().solve(problem, *arguments)
        floor = problem.centre if problem.nonnegative else -np.inf
        return plugin.Path(np.maximum(path.coef, floor), path.intercept, path.gap)


PLANTED = {
    "penalty": PENALTIES,
    "loss": LOSSES,
    "mechanism": MECHANISMS,
    "strategy": STRATEGIES,
    "criterion": {
        "twice the loss": Doubles(),
        "one validation row": KeepsOneRow(),
        "overlap": TrainsOnMostRows(),
    },
    "tuner": {
        "no search": TakesTheFirst(),
        "a log scale": ForgetsTheLogarithm(),
        "one space": TakesTheFirstSpace(),
        "outside the spaces": MergesTheSpaces(),
    },
    "solver": {
        "any penalty is the Lasso": OnlyTheLasso(),
        "one λ": OnlyTheLastLambda(),
        "the constraint": StaysAboveTheCentre(),
    },
}


@pytest.fixture(autouse=True)
def _no_shrinking(monkeypatch):
    monkeypatch.setattr("kinlasso.testing._rules._SHRINKING", 0.2)


@pytest.mark.parametrize(
    ("kind", "bug"),
    [
        pytest.param(kind, bug, marks=pytest.mark.full if k == len(bugs) - 1 else pytest.mark.exhaustive)
        for kind, bugs in PLANTED.items()
        for k, bug in enumerate(bugs)
    ],
)
def test_the_kit_catches(kind, bug):
    with pytest.raises(testing.ConformanceError) as caught:
        getattr(testing, f"check_{kind}")(PLANTED[kind][bug])
    assert isinstance(caught.value.__cause__, testing.ConformanceError | None), (
        "It crashed, and broke no rule."
    )


@pytest.mark.parametrize("leak", LEAKS)
def test_the_kit_catches_a_leak(leak):
    with pytest.raises(testing.ConformanceError, match="it has seen the validation rows"):
        testing.check_strategy(LEAKS[leak])


@pytest.mark.exhaustive
def test_a_right_solver_passes_where_the_objective_is_negative():
    testing.check_solver(CoordinateDescent(), losses=["gaussian"], penalties=["l1"])
