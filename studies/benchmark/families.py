"""Default fits of classes, counts and survival, beside one pooled `cv.glmnet`."""

import sys
import warnings

import numpy as np

from kinlasso import TransferClassifier, TransferRegressor

from ..real_sets import sets
from .data import simulated
from .fits import fastest
from .isolation import isolated
from .report import Row, against, seconds
from .solvers import in_r, timed

SHAPES = [
    ("logistic", 200, 2000, 5),
    ("logistic", 300, 1200, 6),
    ("logistic", 30_000, 30, 5),
    ("poisson", 10_000, 30, 20),
    ("multinomial", 1000, 100, 5),
    ("cox", 200, 2000, 5),
]


def estimator(family, **settings):
    if family in ("logistic", "multinomial"):
        return TransferClassifier(**settings)
    return TransferRegressor(family=family, **settings)


def _seconds(family, *shapes):
    warnings.simplefilter("ignore")
    for shape in shapes:
        table = simulated(family, *shape)
        estimator(family).fit(*table)
        yield fastest(estimator(family).fit, table)[1]


def _title(family, rows, features, tasks):
    return f"`auto`, {family}, {rows:,} × {features:,} in {tasks:,} tasks"


def families(folder, earlier):
    rows = []
    for family, *shape in SHAPES:
        X, y, _ = simulated(family, *shape)
        theirs = min(
            in_r("cv.R", {"data": X.T, "y": y.T, "rows": np.array(len(X))}, family)[1] for _ in range(3)
        )
        (ours,) = isolated(_seconds, family, shape)
        rows.append(against(_title(family, *shape), ours, "cv.glmnet", theirs))
    return rows


def _real_seconds(name, folder):
    warnings.simplefilter("ignore")
    rows = sets.read(name, folder)
    model = estimator(sets.FAMILIES[name]).fit(rows.X, rows.y, rows.task)
    yield fastest(model.fit, (rows.X, rows.y, rows.task))[1]


def clinical(folder, earlier):
    shape = 200, 20_000, 5
    work = [(_title("cox", *shape), *isolated(_seconds, "cox", shape))]
    for name in "landmine", "bike_hourly":
        if folder is None or not (folder / name).is_dir():
            print(f"Skipped auto on {name}: it needs a DATA folder with {name}/.", file=sys.stderr)
            continue
        work.append((f"`auto`, {name}", *isolated(_real_seconds, name, folder)))
    return [Row(title, seconds(taken)) for title, taken in work]


def _once(family, *shape):
    warnings.simplefilter("ignore")
    estimator(family).fit(*simulated(family, 300, 10, 3))
    yield timed(estimator(family).fit, *simulated(family, *shape))[1]


def corners(folder, earlier):
    classes, tasks = ("multinomial", 3000, 30, 5), ("gaussian", 500_000, 5, 100_000)
    return [
        Row(f"{_title(*classes)}, 30 classes", seconds(*isolated(_once, *classes, 30))),
        Row(_title(*tasks), seconds(*isolated(_once, *tasks))),
    ]


def scaling(folder, earlier):
    tall = (3000, 30, 5), (30_000, 30, 5), (30_000, 30, 50)
    wide = (200, 1000, 5), (200, 10_000, 5)
    rows = []
    for family in "gaussian", "logistic", "poisson", "multinomial", "cox":
        base, more_rows, more_tasks, narrow, broad = isolated(_seconds, family, *tall, *wide)
        ratios = more_rows / base, more_tasks / base, broad / narrow
        growth = ", ".join(f"×{ratio:.1f}" for ratio in ratios)
        rows.append(Row(f"Tenfold rows, tasks, features: {family}", growth))
    return rows


SECTIONS = {section.__name__: section for section in (families, clinical, corners, scaling)}
