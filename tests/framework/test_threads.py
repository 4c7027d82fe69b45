"""Fits that run at once in threads leave the process as they found it."""

import logging
import os
import pickle
import random
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from kinlasso import TransferRegressor
from kinlasso._model.blas import one_blas_thread
from kinlasso_plugins.tuners import Optuna
from samples import related
from tiers import tier


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def global_state():
    return {
        "warning filters": list(warnings.filters),
        "warning display": (warnings.showwarning, warnings._showwarnmsg_impl),
        "BLAS": blas_threads(),
        "logging": (optuna.logging.get_verbosity(), logging.root.level),
        "floating-point errors": np.geterr(),
        "random states": (pickle.dumps(np.random.get_state()), random.getstate()),  # noqa: NPY002
        "environment": dict(os.environ),
        "joblib": type(joblib.parallel.get_active_backend()[0]),
        "scikit-learn": sklearn.get_config(),
    }


@pytest.fixture
def eager_threads(monkeypatch):
    """Makes threads take turns often, above all in `catch_warnings`, and gives BLAS two threads."""
    enter, interval = warnings.catch_warnings.__enter__, sys.getswitchinterval()

    def enter_slowly(self):
        log = enter(self)
        time.sleep(0.002)
        return log

    monkeypatch.setattr(warnings.catch_warnings, "__enter__", enter_slowly)
    sys.setswitchinterval(1e-5)
    with threadpool_limits(2, "blas"):
        yield
    sys.setswitchinterval(interval)


def test_the_last_fit_to_end_restores_blas(eager_threads):
    before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert set(blas_threads()) <= {1}
    second.__exit__(None, None, None)
    assert blas_threads() == before


X, y, task = related()
FRAME = pd.DataFrame(X).add_prefix("x")
CASES = {
    "outliers": ({"strategy": "offset", "family": "huber"}, FRAME, np.r_[1e6, y[1:]]),
    "lenders": ({"strategy": "offset", "pretrained": [{"x0": 1.0}, {"x1": -1.0}]}, FRAME, y),
    "study": ({"strategy": "offset", "tuner": Optuna(3)}, X, y),
    "default": ({}, FRAME, y),
}


@pytest.mark.parametrize("case", [pytest.param(name, marks=tier(name, ["outliers"], [])) for name in CASES])
def test_eight_fits_at_once(case, eager_threads):
    settings, features, outcome = CASES[case]

    def fit(_=None):
        return TransferRegressor(cv=2, **settings).fit(features, outcome, task).coef_

    alone = fit()  # This also imports what a fit needs, which may add filters of its own.
    before = global_state()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(fit, range(8)))
    assert global_state() == before
    assert_allclose(together, [alone] * 8, atol=1e-9)
