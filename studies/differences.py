"""How often `compare` finds a clear difference between two methods that are equally good.

    python -m studies.differences [DRAWS]

Each method is least squares on its own half of 20 features, which all have the same effect.
"""

import sys

import numpy as np
from sklearn.base import BaseEstimator

from kinlasso import compare


class Half(BaseEstimator):
    def __init__(self, start):
        self.start = start

    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(X[:, self.start :: 2], y)[0]
        return self

    def predict(self, X):
        return X[:, self.start :: 2] @ self.coef_


def is_clear(seed, effect, **settings):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 20))
    y = effect * X.sum(axis=1) + rng.normal(size=100)
    return compare(X, y, None, [Half(0), Half(1)], **settings).differences["finding"][0] != "unclear"


def main(draws=400):
    for settings in {}, {"repeats": 4}, {"scoring": "neg_mean_squared_error"}:
        rates = (np.mean([is_clear(k, effect, **settings) for k in range(int(draws))]) for effect in (0, 0.3))
        print(settings, "without and with effects:", *map("{:.1%}".format, rates), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
