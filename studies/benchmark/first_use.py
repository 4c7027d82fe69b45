"""What a new user waits for: CPU seconds with an empty cache, beside the last release."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from .data import DEMO
from .report import against

ROOT = Path(__file__).parents[2]
RELEASE = "b760f54"

FITS = f"""
import time
import polars as pl
from kinlasso import TransferClassifier, TransferRegressor
table = pl.read_csv({str(DEMO)!r})
X, y, task = table.drop("log_rentals", "hour").to_numpy(), table["log_rentals"].to_numpy(), table["hour"]
TransferRegressor().fit(X, y, task)
first = time.process_time()
TransferClassifier().fit(X, y > y.mean(), task)
TransferRegressor(penalty="scad").fit(X, y, task)
TransferRegressor("multitask-lasso").fit(X, y, task)
print(first, time.process_time())
"""
NEW_PENALTIES = """
import time
from kinlasso import TransferRegressor
imported = time.process_time()
from typing import NamedTuple
import numpy as np
from kinlasso.datasets import make_two_stage
from kinlasso.plugin import declare, prox, value
def fit(penalty, features=50, **settings):
    data, start = make_two_stage(features), time.process_time()
    TransferRegressor("offset", penalty=penalty, **settings).fit(data.X, data.y, data.task)
    return time.process_time() - start
@declare(convex=True, separable=True)
class Separable(NamedTuple):
    pass
@value.register(Separable)
def _value(penalty, w, lam):
    return lam * abs(w)
@prox.register(Separable)
def _prox(penalty, x, step, lam):
    return x - min(max(x, -step * lam), step * lam)
@declare(convex=True, couples_features=False)
class Block(NamedTuple):
    pass
@value.register(Block)
def _block_value(penalty, w, lam):
    return lam * np.sqrt(w.size * (w * w).sum())
@prox.register(Block)
def _block_prox(penalty, x, step, lam):
    return x * max(0.0, 1 - step * lam * np.sqrt(x.size / max((x * x).sum(), 1e-300)))
groups = lambda features: {"feature_groups": np.arange(features) // 5}
fit("l1")
separable = fit(Separable())
fit("group", **groups(50))
print(separable, fit(Block(), **groups(50)), imported)
for penalty, grouped in (Separable(), False), ("l1", False), (Block(), True), ("group", True):
    print(min(fit(penalty, 400, **groups(400) if grouped else {}) for _ in range(2)))
"""
TUNE = "-m", "kinlasso", "tune", DEMO, "--y", "log_rentals", "--task", "hour", "--trials", "20", "-o", "m.kin"


def _run(source, cache, *arguments):
    """Run Python on some source of kinlasso. Return what it prints, and its CPU seconds."""
    path = os.pathsep.join(str(source / part) for part in ("framework", "plugins"))
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": path}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.check_output([sys.executable, *arguments], env=environment, cwd=cache)
    return printed.split(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _waits(source):
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as other:
        fits = _run(source, cache, "-c", FITS)[0]
        return *map(float, fits), _run(source, other, *TUNE)[1]


def start(folder, earlier):
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE, "framework", "plugins"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        theirs = _waits(Path(release))
    titles = (
        "First default fit, demo",
        "That, then classes, `scad` and `multitask-lasso`",
        "First `tune`, 20 trials",
    )
    waits = zip(titles, _waits(ROOT), theirs, strict=True)
    return [against(title, own, "version 0.1", old) for title, own, old in waits]


def penalties(folder, earlier):
    with tempfile.TemporaryDirectory() as cache:
        separable, block, imported, *warm = map(float, _run(ROOT, cache, "-c", NEW_PENALTIES)[0])
    return [
        against("First fit with a new separable penalty", separable, "importing the estimator", imported),
        against("First fit with a new block penalty", block, "importing the estimator", imported),
        against("Tuned `offset` with that separable penalty", warm[0], "the built-in `l1`", warm[1]),
        against("Tuned `offset` with that block penalty", warm[2], "the built-in `group`", warm[3]),
    ]


SECTIONS = {"start": start, "penalties": penalties}
