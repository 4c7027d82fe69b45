"""Scores candidates on the folds, following each path only as far as it is worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.cache import Cache
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import SEGMENT, Candidate
from kinlasso._interfaces.criterion import Criterion, Fold
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.null import check_finite
from kinlasso._interfaces.problem import Path, side_by_side
from kinlasso._interfaces.scoring.convergence import Shortfall, decisive, shortfalls
from kinlasso._interfaces.scoring.workers import Workers
from kinlasso._interfaces.traits import traits
from kinlasso._interfaces.trial import Trial

LARGE, SHORT_SEGMENT = 1000, 3
"""With this many rows and features, a step past the best λ costs much, so segments are shorter."""
RISE = 0.01
"""A curve has turned up once it is this share above its least value."""
FLAT = 1e-3
"""A curve has levelled off once its last three steps change it by less than this share."""
SMALL = 50_000
"""With fewer cells in X, counted once for each output, a step costs little."""
ROOM = 2**22
"""About this many coefficients of the folds' paths are kept, to spare fitting the folds again."""
PART, MOST_PARTS = 2**20, 16
"""A final fit is divided by task, into parts of about this many entries of X."""

Watch = Callable[[int, float], None]
"""A callback for a fold's number and the least mean deviance on the folds so far. It may raise to stop."""


@dataclass(eq=False)
class _Walk:
    """One candidate's walk down its path: the losses and the solutions so far, by fold and by segment."""

    candidate: Candidate
    losses: list[list[Floats]]
    paths: list[list[Path]]
    keeps_paths: bool
    steps: int = 0
    """The end of the current segment. A fold that was scored before may have gone further."""
    shortfalls: list[tuple[int, Shortfall]] = field(default_factory=list)

    def solved(self, fold: int) -> int:
        return sum(map(len, self.losses[fold]))

    def kept_paths(self, n_folds: int) -> tuple[Path | None, ...]:
        by_fold = self.paths[:n_folds] if self.keeps_paths else []
        return tuple(Path.joined(segments) if segments else None for segments in by_fold)


@dataclass(eq=False)
class Scorer:
    """The data, its folds and the workers of one fit."""

    data: Tasks
    criterion: Criterion
    make_splits: Callable[[], Sequence[Fold]]
    """It is called on first need, since a fit with every hyperparameter fixed makes no folds."""
    n_jobs: int | None = None
    shortfalls: list[Shortfall] = field(default_factory=list, kw_only=True, repr=False)
    """The solutions inside folds that did not converge, and that can have changed the model."""
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)
    _room: int = field(default=ROOM, init=False, repr=False)
    _paused: dict[tuple[int, bytes], _Walk] = field(default_factory=dict, init=False, repr=False)
    """The walks that have folds left to score, by their candidate's identity and the scored tasks."""

    @cached_property
    def folds(self) -> dict[bool, Sequence[Fold]]:
        """The criterion's folds, for candidates that are `direct` and for the others."""
        return {direct: self.criterion.folds(self.data, self._splits, direct) for direct in (True, False)}

    @cached_property
    def _splits(self) -> Sequence[Fold]:
        return self.make_splits()

    @cached_property
    def workers(self) -> Workers:
        return Workers(self.n_jobs, _Shared(self.data, self.criterion, self.folds))

    def score(
        self,
        candidates: Sequence[Candidate],
        tasks: Ints,
        *,
        each_task: bool = False,
        keep_paths: bool = False,
        steps: int | None = None,
        watch: Watch | None = None,
        folds: int | None = None,
    ) -> list[Trial]:
        """Score candidates by their held-out loss. No candidate's result depends on the others.

        A path is solved on every fold a segment at a time, until its loss has turned up or levelled off.

        Parameters
        ----------
        tasks : array of int
            The tasks whose validation rows count.
        each_task : bool, default False
            Whether a path also goes on while any single task still gains.
        keep_paths : bool, default False
            Whether the trials must keep each fold's solutions. They may anyway.
        steps : int, optional
            The length of the first segment.
        watch : callable, optional
            It is called after each fold of the first segment, with the fold's number and the least mean
            deviance so far. It may raise an exception to give up.
        folds : int, optional
            Score only this many folds, the same for every candidate. If there are more, the trials are
            `partial`, and a later call with the same candidate and tasks goes on from their solutions.
        """
        if folds is not None and folds < 1:
            raise InputError(f"A candidate is scored on at least one fold, so folds cannot be {folds}.")
        walks = [self._walk(candidate, tasks, keep_paths, steps) for candidate in candidates]
        counts = {walk: len(walk.losses[:folds]) for walk in walks}
        trials: dict[_Walk, Trial] = {}
        walking = walks
        while walking:
            legs = [(walk, fold) for walk in walking for fold in range(counts[walk])]
            for batch in [[leg] for leg in legs] if watch else [legs]:
                self._advance(batch, tasks)
                if watch:
                    walk, fold = batch[0]
                    watch(fold, float(self._trial(walk, tasks, fold + 1).curve.min()))
            for walk in walking:
                trials[walk] = self._trial(walk, tasks, counts[walk])
                walk.steps += self._next_segment(trials[walk])
            walking = [walk for walk in walking if not _has_ended(trials[walk], each_task)]
            watch = None
        for walk in walks:
            self.shortfalls.extend(decisive(walk.shortfalls, trials[walk]))
            if trials[walk].partial:
                self._paused[id(walk.candidate), tasks.tobytes()] = walk
        return [replace(trials[walk], paths=walk.kept_paths(counts[walk])) for walk in walks]

    def finalists(self, trials: Sequence[Trial], tasks: Ints, each_task: bool = False) -> Sequence[Trial]:
        """Keep the trials that were scored on all folds. If none was, finish those that came furthest."""
        if not all(trial.partial for trial in trials):
            return [trial for trial in trials if not trial.partial]
        most = max((len(trial.losses) for trial in trials), default=0)
        furthest = [trial.candidate for trial in trials if len(trial.losses) == most]
        return self.score(furthest, tasks, each_task=each_task)

    def held_out(self, trials: Sequence[Trial], task: int) -> tuple[Tasks, Floats]:
        """Return a task's validation rows, and their linear predictors from the folds that held them out.

        The predictors include the offset. They have a row for each step of each trial, as a selector's
        weights do, and the shape steps × outputs × observations. A row appears once for each fold that
        validates on it. Solutions that a trial has not kept are found again, once for all tasks.
        """
        folds = self.folds[False]
        if any(np.isin(fold.valid.rows, fold.train.rows).all() for fold in folds if len(fold.valid.y)):
            raise InputError("This criterion holds out no rows, so it has no held-out predictions. Use 'cv'.")
        if not all(task in trial.candidate.tasks for trial in trials):
            raise InputError(f"Task {task} has no held-out predictions, since not every candidate fits it.")
        parts = [fold.valid.subset(fold.valid.task == task) for fold in folds]
        by_trial = []
        for trial in trials:
            paths = zip(parts, self._fold_paths(trial), strict=True)
            by_fold = [linear_predictors(part, path, trial.candidate.tasks) for part, path in paths]
            by_trial.append(np.concatenate([eta[: len(trial.curve)] for eta in by_fold], axis=2))
        rows, order = _stacked(parts)
        return rows, np.concatenate(by_trial).take(order, axis=2)

    def rescaled(self, x_factor: Floats, y_factor: Floats) -> "Scorer":
        """Return a scorer on the same folds, with each task's X and y multiplied by a factor."""
        X, rows = self.data.X, self.data.rows
        if not np.allclose(x_factor, 1):  # Outcomes that share a row each get a copy of it.
            X, rows, by_row = X[rows], np.arange(len(rows)), x_factor[self.data.task, None]
            X = sparse.csr_array(X * by_row) if sparse.issparse(X) else np.multiply(X, by_row, out=X)

        def scaled(part: Tasks) -> Tasks:
            factor, own = y_factor[part.task], rows if part is self.data else rows[part.kept]
            return replace(part, X=X, rows=own, y=part.y * factor[:, None], offset=part.offset * factor)

        return self.mapped(scaled)

    def mapped(self, change: Callable[[Tasks], Tasks]) -> "Scorer":
        """Return a scorer on the same folds, after one change to the data and to each part of a fold."""
        data, folds = change(self.data), []
        for fold in self._splits:
            train, valid = (replace(change(part), whole=data) for part in (fold.train, fold.valid))
            both = fold.both and replace(change(fold.both), whole=data)
            folds.append(replace(fold, train=train, valid=valid, both=both))
        return Scorer(data, self.criterion, lambda: folds, self.n_jobs, shortfalls=self.shortfalls)

    def score_once(self, candidate: Candidate, tasks: Ints, keep_paths: bool) -> Trial:
        """Score a candidate, or return the trial of an equal one that was scored before."""
        inputs = candidate, tasks, keep_paths
        return self._cache.get(inputs, lambda: self.score([candidate], tasks, keep_paths=keep_paths)[0])

    def refit(self, candidates: Sequence[tuple[Candidate, Floats]]) -> list[Path]:
        """Fit candidates to all rows, and average each path by its weights, lambdas × its tasks."""
        if len(candidates) > 1:
            return self.workers.map(_refit, candidates)
        # A lone candidate is spread by task. The data's size says how, so that `n_jobs` changes no result.
        (candidate, weights), data = candidates[0], self.data
        parts = candidate.parts(min(1 + data.X.size * len(data.y) // (data.X.shape[0] * PART), MOST_PARTS))
        shared = _Shared(data, self.criterion, {})  # Spares the folds, if none have been made.
        if len(parts) == 1 or traits(candidate.problem(data).penalty).couples_tasks:
            return [_refit(shared, candidate, weights)]
        workers = self.workers if "workers" in vars(self) else Workers(self.n_jobs, shared)
        paths = workers.map(
            _refit, [(part, weights[:, np.isin(candidate.tasks, part.tasks)]) for part in parts]
        )
        return [side_by_side(paths)]

    def refit_folds(self, candidates: Sequence[tuple[Candidate, Floats]]) -> list[list[Path]]:
        """Do as `refit` does on the training rows of each fold."""
        folds = range(len(self.folds[False]))
        results = self.workers.map(_refit_fold, [(*call, fold) for fold in folds for call in candidates])
        self.shortfalls.extend(shortfall for _, short in results for shortfall in short.values())
        paths = (path for path, _ in results)
        return [[next(paths) for _ in candidates] for _ in folds]

    def fits_folds(self, candidate: Candidate) -> bool:
        """Tell whether scoring a candidate fits it to the folds of `refit_folds`, unlike leave-one-out."""
        return list(self.folds[candidate.direct]) == list(self.folds[False])

    def _walk(self, candidate: Candidate, tasks: Ints, keep_paths: bool, steps: int | None) -> _Walk:
        """Put a candidate at the start of its path, with whatever its partial trials have solved."""
        walk = self._paused.pop((id(candidate), tasks.tobytes()), None)
        if walk is None or (keep_paths and not walk.keeps_paths):
            folds, keeps = self.folds[candidate.direct], keep_paths or self._has_room_for(candidate)
            walk = _Walk(candidate, [[] for _ in folds], [[] for _ in folds], keeps)
        walk.steps = steps or self._first_segment(candidate)
        return walk

    def _fold_paths(self, trial: Trial) -> Sequence[Path]:
        """Return a trial's solutions on each fold's training rows. Leave-one-out has fitted all rows."""
        candidate, folds = trial.candidate, range(len(self.folds[False]))
        kept = [path for path in trial.paths if path]
        if self.fits_folds(candidate) and len(kept) == len(folds):
            return kept
        calls = [(candidate, fold, candidate.lambdas[: len(trial.curve)]) for fold in folds]
        return self._cache.get(calls, lambda: self.workers.map(_fit_fold, calls))

    def _is_costly(self, candidate: Candidate) -> bool:
        """Tell whether a step of a path outweighs a call's overhead. With small Gram matrices it does not."""
        data, squares = self.data, traits(candidate.setup.loss).least_squares
        rows = data.sizes.sum()
        return bool(
            rows * data.n_features * data.n_outputs > SMALL
            and not (squares and data.n_features * data.n_tasks < 2 * rows)
        )

    def _first_segment(self, candidate: Candidate) -> int:
        if self._is_large:
            return SHORT_SEGMENT
        return 2 * SHORT_SEGMENT if self._is_costly(candidate) else SEGMENT

    def _next_segment(self, trial: Trial) -> int:
        """Return the next segment's length. Where late steps cost the most, it shortens near the turn."""
        if not (self._is_large or self._is_costly(trial.candidate)):
            return SEGMENT
        if not (self._is_large or self.data.n_outputs > 1):  # More calls would cost what fewer steps save.
            return SHORT_SEGMENT
        before, last = np.r_[0, 0, -np.diff(trial.curve)][-2:]
        return 1 if last < 0 else 2 if last < before / 2 else SHORT_SEGMENT

    @cached_property
    def _is_large(self) -> bool:
        return bool(min(self.data.sizes.sum(), self.data.n_features) >= LARGE)

    def _has_room_for(self, candidate: Candidate) -> bool:
        """Reserve room for a candidate's solutions, if enough of `ROOM` is left."""
        data, steps = self.data, min(len(candidate.lambdas), SEGMENT)
        size = len(self.folds[False]) * steps * len(candidate.tasks) * data.n_outputs * data.n_features
        keeps = self.fits_folds(candidate) and size <= self._room
        self._room -= keeps * size
        return keeps

    def _advance(self, legs: list[tuple[_Walk, int]], tasks: Ints) -> None:
        calls, due = [], []
        for walk, fold in legs:
            if len(lambdas := walk.candidate.lambdas[walk.solved(fold) : walk.steps]):
                start = walk.paths[fold][-1] if walk.paths[fold] else None
                calls.append((walk.candidate, fold, lambdas, start, walk.keeps_paths))
                due.append((walk, fold))
        for (walk, fold), (losses, path, short) in zip(due, self.workers.map(_score, calls), strict=True):
            if not (first := walk.solved(fold)) and np.isnan(losses[:, tasks]).all(axis=0).any():
                check_finite(walk.candidate.setup.loss, losses)
            walk.shortfalls += [(first + step, shortfall) for step, shortfall in short.items()]
            walk.losses[fold].append(np.nan_to_num(losses[:, tasks], nan=1e300, posinf=1e300))
            if path is not None:
                walk.paths[fold] = [*walk.paths[fold], path] if walk.keeps_paths else [path]

    def _trial(self, walk: _Walk, tasks: Ints, n_folds: int) -> Trial:
        sizes = [fold.valid.sizes[tasks] for fold in self.folds[walk.candidate.direct][:n_folds]]
        losses = [np.concatenate(parts)[: walk.steps] for parts in walk.losses[:n_folds]]
        return Trial(walk.candidate, np.array(losses), np.array(sizes), partial=n_folds < len(walk.losses))


@dataclass(frozen=True, eq=False)
class _Shared:
    data: Tasks
    criterion: Criterion
    folds: dict[bool, Sequence[Fold]]


def _score(
    shared: _Shared, candidate: Candidate, fold: int, lambdas: Floats, start: Path | None, keep_path: bool
) -> tuple[Floats, Path | None, dict[int, Shortfall]]:
    split = shared.folds[candidate.direct][fold]
    losses, path = shared.criterion.score(candidate, split, lambdas, start)
    short = shortfalls(path, candidate.setup.tolerance(split.train))
    return losses, path if keep_path or path is None else path.at(-1), short


def _fit_fold(shared: _Shared, candidate: Candidate, fold: int, lambdas: Floats) -> Path:
    return candidate.fit(shared.folds[False][fold].train, lambdas)


def _stacked(parts: Sequence[Tasks]) -> tuple[Tasks, Ints]:
    """Join some rows of one task, sorted by y as a loss needs them. Returns the order too."""
    order = np.argsort(np.concatenate([part.y[:, 0] for part in parts]), kind="stable")
    stacked = replace(
        parts[0],
        rows=np.concatenate([part.rows for part in parts])[order],
        bounds=np.sum([part.bounds for part in parts], axis=0),
        y=np.concatenate([part.y for part in parts])[order],
        weight=np.concatenate([part.weight for part in parts])[order],
        offset=np.hstack([part.offset for part in parts]).take(order, axis=1),
        whole=None,
        kept=None,
    )
    return stacked, order


def _refit(shared: _Shared, candidate: Candidate, weights: Floats) -> Path:
    return candidate._average(shared.data, weights)


def _refit_fold(
    shared: _Shared, candidate: Candidate, weights: Floats, fold: int
) -> tuple[Path, dict[int, Shortfall]]:
    data = shared.folds[False][fold].train
    path = candidate._average(data, weights)
    return path, shortfalls(path, candidate.setup.tolerance(data))


def _has_ended(trial: Trial, each_task: bool) -> bool:
    curve = trial.curve
    if len(curve) == len(trial.candidate.lambdas):
        return True
    if np.ptp(curve) <= FLAT * curve[0]:  # Hardly a feature has entered yet.
        return False
    if each_task and np.any(trial.by_task[-1] < (1 - RISE) * trial.by_task[:-1].min(axis=0, initial=np.inf)):
        return False
    if len(curve) > 4 and (np.diff(curve[1:], 2) < 0).all() and curve.argmin() == len(curve) - 1:
        return False  # It has only begun to fall, as a ridge's does by tiny steps that grow.
    turned_up = curve[-1] > (1 + RISE) * curve.min() and curve.argmin() < len(curve) - 2
    # A relaxed curve is level between the entries of any two features.
    return bool(turned_up or (np.ptp(curve[-4:]) < FLAT * curve[-1] and not trial.candidate.setup.relax))
