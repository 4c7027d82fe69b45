"""The methods of the study.

Each takes training and test rows. It returns its predictions for the long test rows, and the number of input
columns that any task uses, or None if it does not choose columns.
"""

from functools import partial

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from kinlasso import TransferClassifier, TransferRegressor

from .curved import catboost, ebm, mgcv
from .glmnet import glmnet
from .mixed import mixed
from .sets import CannotFit

BOOSTERS = {
    "gaussian": HistGradientBoostingRegressor,
    "poisson": partial(HistGradientBoostingRegressor, loss="poisson"),
    "logistic": HistGradientBoostingClassifier,
}


def kinlasso(strategy, train, test, **settings):
    """Fit a strategy as `compare` does."""
    binary = train.family == "logistic"
    estimator = TransferClassifier if binary else partial(TransferRegressor, family=train.family)
    model = estimator(strategy, **settings).fit(train.X, train.y, train.task, groups=train.days)
    predicted = model.predict_proba(test.X, test.task)[:, 1] if binary else model.predict(test.X, test.task)
    return predicted.ravel(order="F"), np.count_nonzero(model.feature_importances_)


def boosting(train, test):
    """Boost trees with the task as a category, until 15% of the rows show no gain for 20 rounds."""
    if train.family not in BOOSTERS:
        raise CannotFit("scikit-learn's boosting has no Cox loss")
    train, test = train.long(), test.long()
    X, new = (rows.X.with_columns(task=rows.task) for rows in (train, test))
    model = BOOSTERS[train.family](
        learning_rate=0.05,
        max_iter=1000,
        categorical_features=["task", *X.select(pl.col(pl.String)).columns],
        early_stopping=True,
        validation_fraction=0.15,
        n_iter_no_change=20,
        random_state=0,
    ).fit(X, train.y)
    return model.predict_proba(new)[:, 1] if train.family == "logistic" else model.predict(new), None


METHODS = {
    "auto": partial(kinlasso, "auto"),
    "lines": partial(kinlasso, "auto", terms="lines"),
    **{name: partial(kinlasso, name) for name in ("separate", "pooled", "ridge")},
    "mixed": mixed,
    "glmnet-separate": partial(glmnet, "separate"),
    "glmnet-pooled": partial(glmnet, "pooled"),
    "boosting": boosting,
    "catboost": catboost,
    "ebm": ebm,
    "mgcv": mgcv,
}


def measure(method, rows, splits=10):
    """Return the error over all held-out rows, each split's error, and the mean number of columns used."""
    errors, columns = [], []
    for train, test in rows.splits(splits):
        try:
            predicted, used = METHODS[method](rows[train], rows[test])
        except CannotFit as reason:
            return {"reason": str(reason)}
        errors.append(rows[test].errors(predicted))
        columns.append(used)
    result = {"error": np.concatenate(errors).mean(), "splits": [part.mean() for part in errors]}
    return result if None in columns else result | {"columns": np.mean(columns)}
