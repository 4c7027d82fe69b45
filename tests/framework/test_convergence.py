"""The warning about gaps inside folds, and warnings that many folds repeat."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from kinlasso import TransferRegressor, compare
from kinlasso._errors import DataWarning, warn
from kinlasso._input.schema import CellsFilled
from kinlasso._model.repeated_warnings import RepeatedWarnings
from kinlasso.plugin import registered
from samples import related

X, Y, TASK = related()


@dataclass
class Stalling:
    """Solves as usual, but claims a gap of 0.03 inside folds, for each λ below `start`."""

    start: float = np.inf
    priority: int = 0

    def refusal(self, problem):
        return None

    def solve(self, problem, lambdas, start, tol, max_iter):
        path = registered("solver")["cd"].solve(problem, lambdas, start, tol, max_iter)
        stalled = (lambdas < self.start) & (len(problem.data.y) < len(Y))
        return replace(path, gap=np.where(stalled, 0.03, path.gap))


def messages(strategy, **settings):
    with warnings.catch_warnings(record=True, action="always") as caught:
        TransferRegressor(strategy, **settings).fit(X, Y, TASK)
    return [str(one.message) for one in caught if one.category is ConvergenceWarning]


@pytest.mark.parametrize(("strategy", "n_jobs"), [("separate", 2), ("pooled", None), ("auto", None)])
def test_a_gap_in_the_folds_alone_is_told_once(strategy, n_jobs):
    (message,) = messages(strategy, solver=Stalling(), n_jobs=n_jobs)
    assert "In the folds" in message
    assert all(part in message for part in ("0.03", "tolerance", "max_iter"))
    assert messages(strategy) == messages(strategy, solver=Stalling(), tol=0.05) == []


def test_a_gap_well_past_the_best_lambda_is_not_told():
    model = TransferRegressor("pooled").fit(X, Y)
    best = model.params_["lambda_pool"]
    assert np.nanmin(model.cv_results_["lambda_pool"]) < 0.7 * best
    with warnings.catch_warnings(action="error"):
        TransferRegressor("pooled", solver=Stalling(0.7 * best)).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="In the folds"):
        TransferRegressor("pooled", solver=Stalling(0.9 * best)).fit(X, Y)


def test_the_final_fit_and_the_folds_share_one_warning():
    (message,) = messages("separate", solver="fista", max_iter=2)
    assert message.startswith("The solver stopped")
    assert "In the folds, the gap was up to" in message


def test_each_kind_of_warning_is_told_once():
    repeated = RepeatedWarnings()
    with warnings.catch_warnings(record=True, action="always") as caught:
        for number, strategy in enumerate([None, "separate", "separate", "auto"]):
            with repeated.of(strategy):
                warn(DataWarning(f"Left out {number}."))
                if strategy:
                    warn(ConvergenceWarning(f"Gap {number}."))
                if strategy == "auto":
                    warn(CellsFilled(Counter(age=1)))
        repeated.warn()
    assert [(one.category, str(one.message)[:64]) for one in caught] == [
        (DataWarning, "Left out 0."),
        (ConvergenceWarning, "While comparing 'separate', 'auto', on a part of the rows: Gap 1"),
        (DataWarning, "While comparing 'auto', on a part of the rows: Filled 1 empty ce"),
    ]


def test_compare_tells_once_what_its_folds_warn_of():
    y = np.where(TASK == 2, 1000 * Y, Y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        compare(X, y, TASK, ["pooled", "auto"], cv=2, solver=Stalling())
    gap, units = (str(one.message) for one in caught)
    assert gap.startswith("While comparing 'pooled', 'auto', on a part of the rows: The solver stopped")
    assert units.startswith("While comparing 'auto'")
    assert "other units" in units
