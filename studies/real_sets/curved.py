"""Peers that fit curves and pairs, each with the task as a category and at one fixed setting."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl


def _frames(train, test):
    """Return both X with the task as a column of text, and with a level of its own for empty text."""
    return [
        rows.X.with_columns(pl.col(pl.String).fill_null("empty"), task=rows.task.astype(str))
        for rows in (train, test)
    ]


def _predicted(model, new, family):
    return model.predict_proba(new)[:, 1] if family == "logistic" else model.predict(new)


def catboost(train, test):
    """Boost 500 trees of depth 6 at a learning rate of 0.05."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    X, new = _frames(train, test)
    model = (CatBoostClassifier if train.family == "logistic" else CatBoostRegressor)(
        iterations=500,
        learning_rate=0.05,
        cat_features=X.select(pl.col(pl.String)).columns,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    return _predicted(model.fit(X.to_pandas(), train.y), new.to_pandas(), train.family)


def ebm(train, test):
    """Fit the Explainable Boosting Machine with its defaults, but for 4 bags in place of 14."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    X, new = _frames(train, test)
    kind = ExplainableBoostingClassifier if train.family == "logistic" else ExplainableBoostingRegressor
    types = ["nominal" if dtype == pl.String else "auto" for dtype in X.dtypes]
    model = kind(feature_types=types, outer_bags=4, n_jobs=1)
    return _predicted(model.fit(X.to_pandas(), train.y), new.to_pandas(), train.family)


def mgcv(train, test):
    """Fit R's `bam`, with a shrinkage spline for each number and random effects for the task and text."""
    X, new = _frames(train, test)
    means = X.select(pl.selectors.numeric()).mean().row(0, named=True)
    table = pl.concat([X, new]).with_columns(pl.col(name).fill_null(mean) for name, mean in means.items())
    table = table.select(pl.col(pl.String).rank("dense").cast(pl.String).str.replace("^", "level"), *means)
    table.columns = [f"x{j}" for j in range(table.width)]
    with TemporaryDirectory() as folder:
        y = pl.Series(np.r_[train.y, np.full(len(new), np.nan)]).fill_nan(None)
        table.with_columns(y=y).write_csv(Path(folder, "rows.csv"))
        family = train.family.replace("logistic", "binomial")
        subprocess.run(["Rscript", Path(__file__).with_name("mgcv.R"), folder, family], check=True)
        return np.fromfile(Path(folder, "predicted"))
