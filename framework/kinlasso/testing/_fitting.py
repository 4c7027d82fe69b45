"""The rules for criteria, strategies and tuners, which are checked inside whole fits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from kinlasso._data.arrays import Floats, Ints
from kinlasso._estimators import TransferRegressor
from kinlasso._interfaces.criterion import Criterion
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Range
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso.testing._rules import require, unchanged, verify

_CASES = {"rows": st.sampled_from([30, 40]), "seed": st.integers(0, 7)}
_MEMORISING = {
    "task": ("separate", {"lambda_task": 1e-3}, 2),
    "pooled": ("trans-lasso", {"lambda_pool": 1e-3, "lambda_task": 10}, 4),
}
"""Each stage memorises noise under this strategy and params, with this many features per three rows."""


def check_criterion(criterion: Criterion, *, examples: int = 4) -> None:
    """Check that a criterion does not flatter a model that has memorised noise, in either stage.

    Parameters
    ----------
    criterion : Criterion
        The instance that a plugin registers.
    examples : int, default 4
        The number of data sets that are tried for each rule.

    Raises
    ------
    ConformanceError
        If a rule is broken.

    Examples
    --------
    >>> from kinlasso.testing import check_criterion
    >>> from kinlasso_plugins.criteria import HoldOut
    >>> check_criterion(HoldOut(), examples=1)
    """
    require(isinstance(criterion, Criterion), f"{criterion!r} is not an instance of a Criterion.")

    def rule(stage: str, rows: int, seed: int) -> None:
        """No model predicts pure noise. A criterion that says so has let rows leak."""
        strategy, params, thirds = _MEMORISING[stage]
        model = TransferRegressor(strategy, params=params, criterion=criterion, tuner=_Corners())
        _require_honest(model, rows, thirds * rows // 3, seed, least=0.8)

    for stage in _MEMORISING:
        verify(rule, examples, stage=st.just(stage), **_CASES)


def check_strategy(strategy: Strategy, *, examples: int = 2) -> None:
    """Check that a strategy learns a plain signal, repeats its result, and lets no validation row leak.

    Parameters
    ----------
    strategy : Strategy
        The instance that a plugin registers.
    examples : int, default 2
        The number of data sets that are tried for each rule.

    Raises
    ------
    ConformanceError
        If a rule is broken.

    Examples
    --------
    >>> from kinlasso.testing import check_strategy
    >>> from kinlasso.plugin import Recipe
    >>> check_strategy(Recipe("One Lasso per task."), examples=1)
    """
    require(isinstance(strategy, Strategy), f"{strategy!r} is not an instance of a Strategy.")

    def honest(rows: int, seed: int) -> None:
        """No model predicts pure noise. If a candidate seems to, it has seen the validation rows."""
        _require_honest(
            TransferRegressor(strategy, tuner=_Corners(), tol=1e-4), rows, 4 * rows // 3, seed, least=0.6
        )

    def learns(rows: int, seed: int) -> None:
        """A strategy learns a strong signal that all tasks share, and the same way each time."""
        _require_learning(TransferRegressor(strategy, feature_groups=[0, 0, 1, 1]), rows, seed)

    for rule in (honest, learns):
        verify(rule, examples, **_CASES)


def check_tuner(tuner: Tuner, *, examples: int = 2) -> None:
    """Check that a tuner finds a good candidate, keeps to the strategy's space, and repeats its result.

    Parameters
    ----------
    tuner : Tuner
        The instance that a plugin registers.
    examples : int, default 2
        The number of data sets that are tried for each rule.

    Raises
    ------
    ConformanceError
        If a rule is broken.

    Examples
    --------
    >>> from kinlasso.testing import check_tuner
    >>> from kinlasso_plugins.tuners import Grid
    >>> check_tuner(Grid(), examples=1)
    """
    require(isinstance(tuner, Tuner), f"{tuner!r} is not an instance of a Tuner.")
    span = registry().resolve("mechanism", "offset").hyperparameters["kappa"]

    def rule(rows: int, seed: int) -> None:
        """A tuner finds a good candidate in the strategy's space, and the same one each time."""
        model = TransferRegressor("joint", params={"delta": 0.7}, tuner=tuner)
        _require_learning(model, rows, seed)
        require(
            model.params_["delta"] == 0.7, f"delta was fixed at 0.7, and it chose {model.params_['delta']}."
        )
        chosen = model.params_["kappa"]
        for kappa in chosen.values() if isinstance(chosen, dict) else [chosen]:
            require(span.low <= kappa <= span.high, f"it chose kappa = {kappa}, outside {span}.")

    verify(rule, examples, **_CASES)


@dataclass(frozen=True)
class _Corners(Tuner):
    """A tuner that scores the first, middle and last values of all grids, even if that is one candidate."""

    def tune(self, strategy: Strategy, job: Job) -> Fit:
        points: list[dict[str, float]] = []
        for space in strategy.spaces(job):
            grids = {name: span.grid if isinstance(span, Range) else [span] for name, span in space.items()}
            for share in (0, 0.5, 1):
                point = {name: float(grid[round(share * (len(grid) - 1))]) for name, grid in grids.items()}
                points += [point] * (point not in points)
        with unchanged(data=job.data):
            trials = job.scorer.score([strategy.candidate(job, point) for point in points], job.targets)
            return strategy.conclude(job, trials)


def _two_tasks(rows: int, features: int, seed: int) -> tuple[Floats, Floats, Ints]:
    """Draw X, noise of variance 1, and each row's task."""
    generator = np.random.default_rng(seed)
    X, noise = generator.normal(size=(2 * rows, features)), generator.normal(size=2 * rows)
    return X, noise / noise.std(), np.arange(2 * rows) // rows


def _require_honest(model: Any, rows: int, features: int, seed: int, least: float) -> None:
    results = model.fit(*_two_tasks(rows, features, seed)).cv_results_
    error = results["loss"][results["stage"] == "task"].min(initial=np.inf)
    require(
        error >= least,
        f"on noise of variance 1 with {features} features, the estimated error is {error:.2g}.",
    )


def _require_learning(model: Any, rows: int, seed: int) -> None:
    X, noise, task = _two_tasks(rows, 4, seed)
    signal = X @ [3, 2, 0, 0] + 5 * task
    coef = model.fit(X, signal + noise, task).coef_
    error = np.mean((model.predict(X, task) - signal) ** 2)
    require(
        error < 2,
        f"for the true coefficients [3, 2, 0, 0] it finds {coef.round(2).tolist()}.",
    )
    require(
        np.array_equal(coef, model.fit(X, signal + noise, task).coef_),
        "a second fit gives other coefficients.",
    )
