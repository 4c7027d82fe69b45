"""How many features `auto` keeps when none has an effect, and the tasks differ only in their means.

python -m studies.noise [DRAWS]
"""

import sys

import numpy as np

from kinlasso import TransferClassifier, TransferRegressor

FAMILIES = "gaussian", "logistic", "multinomial", "poisson", "cox"
TALL, WIDE = (3, 100, 15), (3, 25, 100)


def noise(seed, tasks, rows, features, family="gaussian"):
    """X, y and task, where y depends on the task alone."""
    rng = np.random.default_rng(seed)
    task = np.repeat(np.arange(tasks), rows)
    X, level = rng.normal(size=(len(task), features)), task % 3 - 1
    y = {
        "gaussian": level + rng.normal(size=len(task)),
        "logistic": level + rng.logistic(size=len(task)) > 0,
        "multinomial": np.digitize(level + rng.logistic(size=len(task)), [-0.7, 0.7]),
        "poisson": rng.poisson(np.exp(1 + level / 2)),
        "cox": np.c_[rng.exponential(np.exp(level)), rng.random(len(task)) < 0.7],
    }[family]
    return X, y, task


def size(model):
    return np.count_nonzero(model.feature_importances_)


def main(draws=20):
    print("| Family | Rows × features | No feature | At most five |\n|---|---|---|---|")
    for family in FAMILIES:
        classes = family in ("logistic", "multinomial")
        model = TransferClassifier() if classes else TransferRegressor(family=family)
        for shape in TALL, WIDE:
            sizes = np.array([size(model.fit(*noise(seed, *shape, family))) for seed in range(int(draws))])
            cells = family, f"{shape[0] * shape[1]} × {shape[2]}", (sizes == 0).sum(), (sizes <= 5).sum()
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
