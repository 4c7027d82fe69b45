"""The methods of the study.

A peer is a function of training and test rows, which returns its predictions for the long test rows.
"""

from functools import partial

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from kinlasso import compare

from .curved import catboost, ebm, mgcv
from .glmnet import glmnet
from .mixed import mixed
from .sets import CannotFit, Rows

BOOSTERS = {
    "gaussian": HistGradientBoostingRegressor,
    "poisson": partial(HistGradientBoostingRegressor, loss="poisson"),
    "logistic": HistGradientBoostingClassifier,
}


class Peer(BaseEstimator):
    """A peer as an estimator that takes the tasks itself. It fits when it is asked to predict."""

    def __init__(self, function, family, wide, by_day):
        self.function, self.family, self.wide, self.by_day = function, family, wide, by_day

    def fit(self, X, y, task, groups=None):
        if self.wide:  # The rows come once for each outcome.
            y = y.reshape(task.max() + 1, -1).T
            self.train_ = Rows(self.family, X[: len(y)], y, None)
        else:
            self.train_ = Rows(self.family, X, y.astype(float), task, groups if self.by_day else None)
        return self

    def predict(self, X, task):
        return self.function(self.train_, Rows(self.family, X, np.zeros(len(X)), task))


class BinaryPeer(Peer):
    classes_ = np.arange(2)

    def predict_proba(self, X, task):
        return np.c_[1 - (chance := self.predict(X, task)), chance]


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
    return model.predict_proba(new)[:, 1] if train.family == "logistic" else model.predict(new)


OURS = {
    "auto": {"strategies": ["auto"]},
    "lines": {"strategies": ["auto"], "terms": "lines"},
    **{name: {"strategies": [name]} for name in ("separate", "pooled", "ridge")},
}
PEERS = {
    "mixed": mixed,
    "glmnet-separate": partial(glmnet, "separate"),
    "glmnet-pooled": partial(glmnet, "pooled"),
    "boosting": boosting,
    "catboost": catboost,
    "ebm": ebm,
    "mgcv": mgcv,
}
METHODS = [*OURS, *PEERS]


def measure(method, rows, splits=10):
    """Return the error over all held-out rows, each split's error, and the mean number of columns used."""
    if (settings := OURS.get(method)) is None:
        kind = BinaryPeer if rows.family == "logistic" else Peer
        peer = kind(PEERS[method], rows.family, rows.task is None, rows.days is not None)
        settings = {"strategies": [peer]}
    # Without as_is, no split would train on the copies of its test rows, of which hotel_country has some.
    settings = settings | {"as_is": True, "family": rows.family}
    try:
        found = compare(rows.X, rows.y, rows.task, cv=rows.splits(splits), groups=rows.days, **settings)
    except CannotFit as reason:
        return {"reason": str(reason)}
    result = {"error": next(iter(found.error.values())), "splits": found.folds["estimate"].tolist()}
    return result | {"columns": found.folds["columns"].mean()} if method in OURS else result
