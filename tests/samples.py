"""Small seeded data sets, in the form that users bring."""

import numpy as np


def related(family="gaussian", seed=0, sizes=(30, 24, 40), features=8):
    """X, y and task for tasks that share three features and have one more each."""
    rng = np.random.default_rng(seed)
    task = np.repeat(np.arange(len(sizes)), sizes)
    coef = np.zeros((len(sizes), features))
    coef[:, :3] = 1.5, -1, 0.7
    coef[np.arange(len(sizes)), 3 + np.arange(len(sizes)) % (features - 3)] = 1
    X = rng.normal(size=(len(task), features))
    signal = (X * coef[task]).sum(axis=1) + task % 3 - 1
    noisy = signal + rng.normal(size=len(task))
    y = {
        "gaussian": noisy,
        "huber": noisy + 20 * (rng.random(len(task)) < 0.05),
        "logistic": np.where(noisy > 0, "ill", "well"),
        "multinomial": np.array(["low", "mid", "top"])[np.digitize(noisy, [-1, 1])],
        "poisson": rng.poisson(np.exp(signal / 2)),
        "cox": np.c_[np.ceil(10 * rng.exponential(np.exp(-signal / 2))), rng.random(len(task)) < 0.7],
    }[family]
    return X, y, task


def estimator(family, *arguments, **settings):
    from kinlasso import TransferClassifier, TransferRegressor

    if family in ("logistic", "multinomial"):
        return TransferClassifier(*arguments, **settings)
    return TransferRegressor(*arguments, family=family, **settings)


def folds_by(label, count=3):
    """A list of splits that follows a number per row, however the rows are ordered or repeated."""
    return [(np.flatnonzero(label % count != k), np.flatnonzero(label % count == k)) for k in range(count)]
