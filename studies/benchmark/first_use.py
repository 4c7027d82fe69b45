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
NEW_PENALTY = """
import time
from kinlasso import TransferRegressor
imported = time.process_time()
from typing import NamedTuple
from kinlasso.datasets import make_two_stage
from kinlasso.plugin import declare, prox, value
data = make_two_stage(50)
TransferRegressor("offset").fit(data.X, data.y, data.task)
start = time.process_time()
@declare(convex=True, separable=True)
class Mine(NamedTuple):
    pass
@value.register(Mine)
def _value(penalty, w, lam):
    return lam * abs(w)
@prox.register(Mine)
def _prox(penalty, x, step, lam):
    return x - min(max(x, -step * lam), step * lam)
TransferRegressor("offset", penalty=Mine()).fit(data.X, data.y, data.task)
print(time.process_time() - start, imported)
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
        penalty = _run(source, cache, "-c", NEW_PENALTY)[0]
        return *map(float, fits), _run(source, other, *TUNE)[1], *map(float, penalty)


def start(folder, earlier):
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE, "framework", "plugins"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        *theirs, _ = _waits(Path(release))
    *ours, imported = _waits(ROOT)
    titles = (
        "First default fit, demo",
        "That, then classes, `scad` and `multitask-lasso`",
        "First `tune`, 20 trials",
        "First fit with a new penalty",
    )
    rows = [
        against(title, own, "version 0.1", old) for title, own, old in zip(titles, ours, theirs, strict=True)
    ]
    return [*rows, against("The same", ours[-1], "importing the estimator", imported)]


SECTIONS = {"start": start}
