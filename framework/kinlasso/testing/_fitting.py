"""The rules for criteria, strategies and tuners, which are checked inside whole fits."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from hypothesis import strategies as st
from sklearn.model_selection import PredefinedSplit

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._estimators import TransferRegressor
from kinlasso._interfaces.criterion import Criterion
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Range
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._search.wrapper import Wrapper
from kinlasso.testing._leaks import (
    corners,
    criterion_keeps_rows_apart,
    strategy_heeds_weights_and_offsets,
    strategy_keeps_rows_apart,
)
from kinlasso.testing._rules import agree, require, unchanged, verify

_CASES = {"rows": st.sampled_from([30, 40]), "seed": st.integers(0, 7)}
_MEMORISING = {
    "task": ("separate", {"lambda_task": 1e-3}, 2),
    "pooled": ("trans-lasso", {"lambda_pool": 1e-3, "lambda_task": 10}, 4),
}
"""Each stage memorises noise under this strategy and params, with this many features per three rows."""


def check_criterion(criterion: Criterion, *, examples: int = 4) -> None:
    """Check that a criterion does not flatter a model that has memorised noise, in either stage."""
    require(isinstance(criterion, Criterion), f"{criterion!r} is not an instance of a Criterion.")
    verify(_estimates_the_error, criterion_keeps_rows_apart, examples=examples, criterion=criterion, **_CASES)
    for stage in _MEMORISING:
        verify(_criterion_is_honest, examples=examples, criterion=criterion, stage=stage, **_CASES)
    verify(_criterion_guides, examples=1, criterion=criterion, **_CASES)


def _criterion_is_honest(criterion: Criterion, stage: str, rows: int, seed: int) -> None:
    """No model predicts pure noise. A criterion that says so has let rows leak."""
    strategy, params, thirds = _MEMORISING[stage]
    model = TransferRegressor(strategy, params=params, criterion=criterion, tuner=_Corners())
    _require_honest(model, rows, thirds * rows // 3, seed, least=0.8)


def _criterion_guides(criterion: Criterion, rows: int, seed: int) -> None:
    """A criterion leads to a good model, and to the same one each time."""
    _require_learning(TransferRegressor("offset", criterion=criterion), rows, seed)


def _estimates_the_error(criterion: Criterion, seed: int) -> None:
    """A criterion returns each task's sum of weighted losses, so for an empty model it finds y's variance."""
    X, noise, task = _two_tasks(200, 2, seed)
    ignored = np.arange(len(X)) % 10 == 0
    y, weight = noise * (1 + 3 * task) + 100 * ignored, np.where(ignored, 1e-9, 1)
    for target, variance in (0, 1), (1, 16):
        for strategy in ("separate", "trans-lasso"):
            model = TransferRegressor(
                strategy, target=target, params={"lambda_task": 1e3}, criterion=criterion, tuner=_Corners()
            )
            model.set_params(sources=[1 - target]).fit(X, y, task, sample_weight=weight)
            error = _scored(model, "loss").min()
            require(0.55 < error / variance < 1.7, f"for a variance of {variance} it finds {error:.3g}.")


def check_strategy(strategy: Strategy, *, examples: int = 2) -> None:
    """Check that a strategy learns a plain signal, repeats its result, and lets no validation row leak."""
    require(isinstance(strategy, Strategy), f"{strategy!r} is not an instance of a Strategy.")
    of_fits = _strategy_is_honest, _selects_by_held_out_rows, _strategy_learns
    of_folds = strategy_keeps_rows_apart, strategy_heeds_weights_and_offsets
    of_arguments = _heeds_the_data, _heeds_the_arguments, _heeds_the_sources, _heeds_one_se
    verify(*of_fits, *of_folds, *of_arguments, examples=examples, strategy=strategy, **_CASES)


def check_wrapper(wrapper: type[Wrapper], *, examples: int = 2) -> None:
    """Check that a strategy still passes `check_strategy` inside a wrapper."""
    is_wrapper = isinstance(wrapper, type) and issubclass(wrapper, Wrapper)
    require(is_wrapper, f"{wrapper!r} is not a subclass of Wrapper.")
    check_strategy(wrapper("offset"), examples=examples)


def _strategy_is_honest(strategy: Strategy, rows: int, seed: int) -> None:
    """No model predicts pure noise. If a candidate seems to, it has seen the validation rows."""
    model = TransferRegressor(strategy, tuner=_Corners(), tol=1e-4)
    _require_honest(model, rows, 4 * rows // 3, seed, least=0.6)


def _selects_by_held_out_rows(strategy: Strategy, seed: int) -> None:
    """A strategy or its selector judges candidates by their held-out rows, and never by training rows."""
    _fit_to_misleading_rows(TransferRegressor(strategy, tuner=_Referee(leeway=0.25)), seed)
    if "lambda_pool" in strategy.hyperparameters():
        # Now some candidates are bad at every step of their path, and a plain mean of all lies halfway.
        model = TransferRegressor(strategy, params={"lambda_pool": 1e-3}, tuner=_Referee(leeway=0.6))
        with suppress(InputError):
            _fit_to_misleading_rows(model, seed)


def _strategy_learns(strategy: Strategy, rows: int, seed: int) -> None:
    """A strategy learns a strong signal that all tasks share, and the same way each time."""
    _require_learning(TransferRegressor(strategy, feature_groups=[0, 0, 1, 1]), rows, seed)


def _heeds_the_data(strategy: Strategy, seed: int) -> None:
    """A strategy heeds the rows' weights and offsets, and never gives a task another's model."""
    X, noise, task = _two_tasks(60, 4, seed)
    ignored, offset = np.arange(len(X)) % 4 == 0, 4 * X[:, 3]
    signal = X @ [3, -2, 0, 0] + (task - 0.5) * (X[:, 2] + 10) + offset
    y, weight = np.where(ignored, -signal, signal + noise / 2), np.where(ignored, 1e-9, 1)
    model = TransferRegressor(strategy, tuner=_Corners()).fit(X, y, task, sample_weight=weight, offset=offset)
    error = np.mean((model.predict(X, task, offset) - signal) ** 2)
    fault = f"for the true coefficients [3, -2, ∓0.5, 0] it finds {model.coef_.round(2).tolist()}."
    require(error < 1 and model.coef_[1, 2] - model.coef_[0, 2] > -0.2, fault)


def _heeds_the_arguments(strategy: Strategy, seed: int) -> None:
    """A strategy follows target, penalty_weights, params and pretrained, or raises an InputError."""
    X, noise, task = _two_tasks(30, 4, seed)
    y = X @ [3, 2, 0, 0] + 10 * task + noise

    def fitted(**arguments: Any) -> Any:
        try:
            return TransferRegressor(strategy, tuner=_Corners(), **arguments).fit(X, y, task)
        except InputError as refusal:
            # With these words, the search refuses a strategy that has ignored a part of its job.
            require(not re.search(r"job\.(targets|pretrained)", str(refusal)), str(refusal))
            return None

    if model := fitted(target=1):
        error = np.mean((model.predict(X, 1) - y)[task == 1] ** 2)
        require(error < 4, f"with target=1, its error in that task is {error:.3g}.")
    if model := fitted(penalty_weights=[1, np.inf, 1, 1]):
        require(not model.coef_[:, 1].any(), "it uses a feature whose penalty weight is infinite.")
    if model := fitted():
        searched = strategy.hyperparameters() & model.cv_results_.keys() - {"lambda_task", "lambda_pool"}
        for name in sorted(searched):
            for number in np.unique(model.cv_results_[name][np.isfinite(model.cv_results_[name])])[[0, -1]]:
                if (fixed := fitted(params={name: number})) and name in fixed.cv_results_:
                    others = (tried := _scored(fixed, name))[abs(tried - number) > 0]
                    require(not len(others), f"{name} was fixed at {number:g}, and it tries {others[:1]}.")
    if (right := fitted(pretrained={"x0": 3, "x1": 2})) and (wrong := fitted(pretrained={"x2": -3, "x3": 2})):
        differs = not np.array_equal(right.cv_results_["loss"], wrong.cv_results_["loss"])
        require(differs or strategy.constants(), "it scores the same with any pretrained model.")


def _heeds_the_sources(strategy: Strategy, seed: int) -> None:
    """A pooled model is fitted to the tasks in job.pool, or the strategy raises an InputError."""
    X, noise, task = _two_tasks(30, 4, seed)
    y = X[:, 0] * np.where(task, -6, 2) + noise
    with suppress(InputError):
        model = TransferRegressor(strategy, sources=[0], tuner=_Corners()).fit(X, y, task)
        pooled = model.pooled_coef_[0]
        require(
            pooled >= 0 or agree(pooled, model.coef_[:, 0].mean()),  # The mean stands in for no pooled model.
            f"with the one source, whose coefficient is 2, the pooled one is {pooled:.2g}.",
        )


def _heeds_one_se(strategy: Strategy, seed: int) -> None:
    """With one_se, a strategy chooses a λ no smaller than the best. A path's λ falls from its first step."""
    X, noise, task = _two_tasks(40, 10, seed)
    chosen = []
    for one_se in False, True:
        with suppress(InputError):
            model = TransferRegressor(strategy, tuner=_Corners(most=1), one_se=one_se)
            found = model.fit(X, X[:, 0] - X[:, 1] / 2 + noise, task).params_.get("lambda_task", np.nan)
            chosen.append(np.array([*found.values()] if isinstance(found, dict) else found))
    if len(chosen) == 2:
        require(not (chosen[1] < 0.999 * chosen[0]).any(), f"it takes {chosen[1]} instead of {chosen[0]}.")


def check_tuner(tuner: Tuner, *, examples: int = 2) -> None:
    """Check that a tuner finds a good candidate, keeps to the strategy's space, and repeats its result."""
    require(isinstance(tuner, Tuner), f"{tuner!r} is not an instance of a Tuner.")
    verify(_tuner_learns, _stays_inside, _tunes_by_held_out_rows, examples=examples, tuner=tuner, **_CASES)
    either = registry().resolve("strategy", "offset-or-support")
    for strategy in (either, replace(either, space=either.space[::-1])):
        verify(_explores, examples=examples, tuner=tuner, strategy=strategy, **_CASES)


def _tuner_learns(tuner: Tuner, rows: int, seed: int) -> None:
    """A tuner finds a good candidate in the strategy's space, and the same one each time."""
    _require_learning(model := TransferRegressor("joint", params={"delta": 0.7}, tuner=tuner), rows, seed)
    delta, chosen, span = model.params_["delta"], model.params_["kappa"], _kappas()
    require(delta == 0.7, f"delta was fixed at 0.7, and it chose {delta}.")
    for kappa in chosen.values() if isinstance(chosen, dict) else [chosen]:
        require(span.low <= kappa <= span.high, f"it chose kappa = {kappa}, outside {span}.")


def _tunes_by_held_out_rows(tuner: Tuner, seed: int) -> None:
    """A tuner judges candidates and their λ by held-out rows, and never by training rows."""
    # With only two candidates, even a short random search meets the good one.
    strategy = replace(registry().resolve("strategy", "offset"), space={"kappa": Range((0, 1)), "delta": 0})
    for params in {}, {"lambda_pool": 1e-3, "lambda_task": np.inf}:
        model = _fit_to_misleading_rows(TransferRegressor(strategy, params=params, tuner=tuner), seed)
        largest = abs(model.coef_).max()
        require(largest < 0.4, f"it keeps a coefficient of {largest:.2g}, which harms every held-out fold.")


def _stays_inside(tuner: Tuner, rows: int, seed: int) -> None:
    """A Range's low and high are values of the hyperparameter, on a log scale too."""
    narrow = Range((0.05, 0.1, 0.4), low=0.05, high=0.4, log=True)
    strategy = replace(registry().resolve("strategy", "offset"), space={"kappa": narrow})
    kappa = _scored(TransferRegressor(strategy, tuner=tuner).fit(*_two_tasks(rows, 4, seed)), "kappa")
    outside = kappa[(kappa < 0.0499) | (kappa > 0.4001)]
    require(not len(outside), f"it tries kappa = {outside[:1]}, outside {narrow}.")


def _explores(tuner: Tuner, strategy: Strategy, seed: int) -> None:
    """A tuner scores only points of the spaces, for the targets, and finds one that matters in any."""
    X, noise, task = _two_tasks(100, 30, seed)
    rows = (task == 0) | (np.arange(len(X)) % 5 == 0)  # The second task is too small to learn alone.
    signal, span = X.sum(axis=1) + 3 * task, _kappas()
    model = TransferRegressor(strategy, target=1, sources=[0], tuner=tuner)
    if "kappa" in model.fit(X[rows], (signal + noise)[rows], task[rows]).cv_results_:
        kappa, delta = _scored(model, "kappa"), _scored(model, "delta")
        inside = (span.low <= kappa) & (kappa <= span.high) & (delta >= 0) & ((kappa == 0) | (delta == 0))
        require(inside.all(), f"it tries kappa = {kappa[~inside][:1]} with delta = {delta[~inside][:1]}.")
    error = np.mean((model.predict(X, 1) - signal)[task == 1] ** 2)
    require(error < 10, f"it chooses {model.params_}, with an error of {error:.3g}. kappa = 1 gives below 2.")


def _kappas() -> Any:
    return registry().resolve("mechanism", "offset").hyperparameters["kappa"]


@dataclass(frozen=True)
class _Corners(Tuner):
    """A tuner that scores the corners of all grids, even if that is one candidate."""

    most: int | None = None

    def tune(self, strategy: Strategy, job: Job) -> Fit:
        points = corners(strategy, job)[: self.most]
        with unchanged(data=job.data):
            trials = job.scorer.score([strategy.candidate(job, point) for point in points], job.targets)
            return strategy.conclude(job, trials)


@dataclass(frozen=True)
class _Referee(Tuner):
    """A tuner that lets the model lie only a share of the way from the best scored one to the worst."""

    leeway: float

    def tune(self, strategy: Strategy, job: Job) -> Fit:
        candidates = [strategy.candidate(job, point) for point in corners(strategy, job)]
        trials = job.scorer.score(candidates, job.targets)
        fit = strategy.conclude(job, trials)
        best, worst = min(trials, key=lambda t: t.curve.min()), max(trials, key=lambda t: t.curve.max())
        low, high = best.curve.min(), worst.curve.max()
        if high > 1.1 * low:
            ends = (best.candidate, int(best.curve.argmin())), (worst.candidate, int(worst.curve.argmax()))
            good, bad = (strategy.refit(job, *end).coef for end in ends)
            fault = f"its model leans from one with a held-out loss of {low:.3g} to one with {high:.3g}."
            require(np.vdot(fit.coef - good, bad - good) <= self.leeway * np.sum((bad - good) ** 2), fault)
        return fit


def _fit_to_misleading_rows(model: Any, seed: int) -> Any:
    """Fit three folds whose slopes contradict each other, so that only the empty model predicts well.

    Feature k has the slope 3 in fold k and −0.3 in the others. On all rows, least squares gives each 0.8.
    """
    X, noise, task = _two_tasks(300, 3, seed)
    fold = np.arange(len(X)) % 3
    y = 3.3 * X[np.arange(len(X)), fold] - 0.3 * X.sum(axis=1) + noise / 2
    return model.set_params(cv=PredefinedSplit(fold), terms="lines").fit(X, y, task)


def _two_tasks(rows: int, features: int, seed: int) -> tuple[Floats, Floats, Ints]:
    """Draw X, noise of variance 1, and each row's task."""
    generator = np.random.default_rng(seed)
    X, noise = generator.normal(size=(2 * rows, features)), generator.normal(size=2 * rows)
    return X, noise / noise.std(), np.arange(2 * rows) // rows


def _scored(model: Any, name: str) -> Floats:
    """Return a column of `cv_results_`, for the candidates of the last stage."""
    return np.asarray(model.cv_results_[name][model.cv_results_["stage"] == "task"])


def _require_honest(model: Any, rows: int, features: int, seed: int, least: float) -> None:
    error = _scored(model.fit(*_two_tasks(rows, features, seed)), "loss").min(initial=np.inf)
    require(
        error >= least, f"on noise of variance 1 and {features} features, it finds an error of {error:.2g}."
    )


def _require_learning(model: Any, rows: int, seed: int) -> None:
    X, noise, task = _two_tasks(rows, 4, seed)
    signal = X @ [3, 2, 0, 0] + 5 * task
    coef = model.fit(X, signal + noise, task).coef_
    error = np.mean((model.predict(X, task) - signal) ** 2)
    require(error < 2, f"for the true coefficients [3, 2, 0, 0] it finds {coef.round(2).tolist()}.")
    again = model.fit(X, signal + noise, task).coef_
    require(np.array_equal(coef, again), "a second fit gives other coefficients.")
