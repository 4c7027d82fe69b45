"""The proof that a fold's training problem does not depend on its validation rows.

One job is run twice, the second time with other validation rows in one fold. A strategy may choose a
few numbers from all rows, such as the start of a path or the λ of a stage, and those must not count as a
leak. So the new rows keep each task's means, variances and λmax, and both runs get the same made-up scores.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._estimators import TransferRegressor
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.criterion import Criterion, Fold
from kinlasso._interfaces.hyperparameters import Params, Range
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.scoring.scorer import Scorer
from kinlasso._interfaces.strategy import Strategy
from kinlasso._model.setting_up import make_job
from kinlasso.testing._rules import require


class _Scenario(NamedTuple):
    sizes: tuple[int, ...]
    features: int
    strongest: float
    """The coefficient of the first feature, which sets λmax."""
    fold: int
    """The fold whose validation rows change."""
    others: tuple[float, ...] = (1, -1, 1)
    """The next coefficients. The rest are 0."""


_SMALL_TASK, _WEAK_SIGNAL = _Scenario((12, 36, 60), 8, 8.0, -1), _Scenario((30, 30, 48), 30, 3.0, -1)
_FIRST_FOLD = _Scenario((36, 36, 36), 8, 8.0, 0)
_GRADED = _Scenario((300, 300, 300), 10, 5.0, -1, (3, -2.2, 1.6, -1.2, 0.9, -0.6, 0.4))
"""Wherever a screening of features draws its line, some effect lies near it."""


def corners(strategy: Strategy, job: Job) -> list[Params]:
    """List the first, the middle and the last values of all grids together, and each last value alone."""
    points: list[Params] = []
    for space in strategy.spaces(job):
        grids = {name: span.grid if isinstance(span, Range) else [span] for name, span in space.items()}
        first, *others = (
            {k: float(g[round(at * (len(g) - 1))]) for k, g in grids.items()} for at in (0, 0.5, 1)
        )
        for point in (first, *others, *(first | {name: others[1][name]} for name in grids)):
            points += [point] * (point not in points)
    return points


def strategy_keeps_rows_apart(strategy: Strategy, seed: int) -> None:
    """Whatever a fold's validation rows hold, a candidate fits the same model to its training rows.

    Learn in a stage's `learn` or a candidate's `problem`, from the rows that it is given: not from job.data,
    data.whole, or rows of X that data.rows lacks. Let the search choose hyperparameters.
    """
    for scenario in (_SMALL_TASK, _WEAK_SIGNAL, _GRADED):
        twins = _twins(strategy, _Blind(), seed, scenario)
        (one, job), (other, changed) = map(strategy.prepare, twins)
        folds = [[fold.train for fold in own.scorer.folds[False]] for own in (job, changed)]
        for point in corners(one, job):
            candidate, twin = one.candidate(job, point), other.candidate(changed, point)
            twin = replace(twin, lambdas=candidate.lambdas, unit=candidate.unit)
            # Another fold goes first, so that whatever is remembered from it shows.
            first, second = (
                [own.fit(trains[k], candidate.lambdas[:12:2]) for k in (0, scenario.fold)][1]
                for own, trains in zip((candidate, twin), folds, strict=True)
            )
            _require_same(first, second, f"at {dict(point)} it has seen the validation rows")


def strategy_heeds_weights_and_offsets(strategy: Strategy, seed: int) -> None:
    """Every stage heeds data.weight and data.offset, and so sees only y − offset in rows that have weight."""
    strategy, job = strategy.prepare(next(_twins(strategy, _Blind(), seed, _FIRST_FOLD)))
    light = np.arange(len(job.data.y)) % 4 == 0
    data = replace(job.data, weight=np.where(light, 1e-12, job.data.weight))
    shift = 3 * data.X[data.rows, -1]
    alike = {
        "used rows of weight 1e-12": _spoilt(data, light),
        "ignored the offsets": replace(data, y=data.y + shift[:, None], offset=data.offset + shift),
    }
    for point in corners(strategy, job):
        candidate = strategy.candidate(job, point)
        first, *others = (candidate.fit(rows, candidate.lambdas[:12:2]) for rows in (data, *alike.values()))
        for fault, other in zip(alike, others, strict=True):
            _require_same(first, other, f"at {dict(point)} it has {fault}")


def _spoilt(data: Tasks, chosen: Any) -> Tasks:
    """Turn some rows' outcomes against the others'."""
    return replace(data, y=np.where(chosen[:, None], -5 * data.y, data.y))


def criterion_keeps_rows_apart(criterion: Criterion, seed: int) -> None:
    """If a fold holds rows out, no stage that a criterion fits on that fold depends on them."""
    strategy = registry().resolve("strategy", "trans-lasso")
    for direct in (False, True):
        paths = []
        for job in _twins(strategy, criterion, seed, _FIRST_FOLD, direct):
            fixed = {"lambda_pool": 0.05, "kappa": 0.0 if direct else 1.0, "delta": 0.0}
            candidate = strategy.candidate(job.changed(fixed=fixed), fixed)
            fold, candidate = job.scorer.folds[direct][0], replace(candidate, unit=1.0, direct=direct)
            seen = np.isin(fold.valid.rows, fold.train.rows)
            require(seen.all() or not seen.any(), f"a fold trains on {seen.sum()} of its validation rows.")
            paths.append(criterion.score(candidate, fold, np.array([1.0, 0.3, 0.1]), None)[1])
        if paths and paths[0] is not None and paths[1] is not None:
            _require_same(paths[0], paths[1], "it has let rows leak")


def _require_same(first: Path, second: Path, fault: str) -> None:
    apart = max(abs(first.coef - second.coef).max(), abs(first.intercept - second.intercept).max())
    require(apart < 1e-4, f"{fault}: when those change, a coefficient moves by {apart:.2g}.")


def _twins(
    strategy: Strategy, criterion: Criterion, seed: int, scenario: _Scenario, direct: bool = False
) -> Iterator[Job]:
    """Yield a job and its twin, or nothing if the criterion's first fold trains on every row."""
    generator = np.random.default_rng(seed)
    sizes, features, strongest, k, others = scenario
    X, task = generator.normal(size=(sum(sizes), features)), np.repeat(np.arange(len(sizes)), sizes)
    coef = np.r_[strongest, others, np.zeros(features - 1 - len(others))]
    y = X @ coef + 0.5 * (task - 1) * X[:, 4] + generator.normal(size=len(X))
    model = TransferRegressor(strategy, terms="lines", tol=1e-9, cv=3)  # The twins need the same features.
    arguments = model._arguments()
    job = make_job(TrainingSet.of(model._observe(X, y, task=task), arguments), arguments)
    data, splits = job.data, job.scorer.make_splits()
    train = criterion.folds(data, splits, direct)[k].train
    if (held_out := ~np.isin(data.rows, train.rows)).any():
        for number, whole in enumerate((replace(data), _rotated(data, np.flatnonzero(held_out), generator))):
            kept = [(np.isin(data.rows, s.train.rows), np.isin(data.rows, s.valid.rows)) for s in splits]
            folds = [
                replace(split, train=whole.subset(fitted), valid=whole.subset(scored))
                for split, (fitted, scored) in zip(splits, kept, strict=True)
            ]
            if number and np.array_equal(kept[k][0], ~held_out):
                # No tuning sees what the training rows were taken from, so there any change will do.
                folds[k] = replace(folds[k], train=_spoilt(whole, held_out).subset(~held_out))
            yield job.changed(scorer=Scorer(whole, criterion, folds.copy))


def _rotated(data: Tasks, chosen: Any, generator: np.random.Generator) -> Tasks:
    """Rotate each column of some rows at random, keeping its norm, its mean and its slope on feature 0."""
    table = np.c_[data.X[data.rows], data.y]
    for task in range(data.n_tasks):
        own = chosen[data.task[chosen] == task]
        free = linalg.null_space(np.c_[np.ones(len(own)), table[own, 0]].T)
        before, after = free.T @ table[own, 1:], generator.normal(size=(free.shape[1], data.n_features))
        after *= np.linalg.norm(before, axis=0) / np.linalg.norm(after, axis=0)
        table[own, 1:] += free @ (after - before)
    X = np.empty(data.X.shape)
    X[data.rows] = table[:, :-1]
    return replace(data, X=X, y=table[:, -1:].copy())


class _Blind(Criterion):
    """A criterion that fits as usual, but finds the best λ at the same step of every path."""

    def score(
        self, candidate: Candidate, fold: Fold, lambdas: Floats, start: Path | None
    ) -> tuple[Floats, Path]:
        steps = np.searchsorted(-candidate.lambdas, -lambdas)
        curve = 1 + (steps / len(candidate.lambdas) - 0.6) ** 2
        return np.outer(curve, fold.valid.sizes), candidate.fit(fold.train, lambdas, start)
