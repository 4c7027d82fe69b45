"""The coverage of the default's 90% prediction intervals on the real sets of numbers and counts.

python -m studies.intervals DATA [SPLITS] [SET...]
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
from sklearn.model_selection import GroupKFold

from kinlasso import TransferRegressor
from studies.real_sets.sets import FAMILIES, read


def covered(rows, splits):
    """Tell for each test row of the splits whether its interval holds it. Return the rows' tasks too."""
    inside, tasks = [], []
    for train, test in ((rows[train], rows[test]) for train, test in splits):
        model = TransferRegressor(family=rows.family, unknown_task="pooled")
        model.fit(train.X, train.y, task=train.task, groups=train.days)
        ends = model.predict_interval(test.X, task=test.task)
        inside.append(((ends[..., 0] <= test.y) & (test.y <= ends[..., 1])).T.ravel())
        tasks.append(test.long().task)
    return np.concatenate(inside), np.concatenate(tasks)


def with_noisy_task(rows):
    """Triple the noise of the task of median size, by adding normal noise. Return that task too."""
    task = np.argsort(np.bincount(rows.task), kind="stable")[rows.task.max() // 2]
    model, own = TransferRegressor().fit(rows.X, rows.y, task=rows.task), rows.task == task
    deviation = np.std((rows.y - model.predict(rows.X, task=rows.task))[own])
    noise = np.random.default_rng(0).normal(0, 8**0.5 * deviation, len(own))
    return replace(rows, y=rows.y + own * noise), task


def main(data, splits=3, *names):
    warnings.simplefilter("ignore")  # That a task is new, or a row unusual.
    print("| Set | New rows | New tasks | The noisy task | The others |\n|---|---|---|---|---|")
    for name in names or [name for name, family in FAMILIES.items() if family in ("gaussian", "poisson")]:
        rows = read(name, data)
        cells = [covered(rows, rows.splits(int(splits)))[0], [], [], []]
        if rows.task is not None and rows.task.max() >= 9:
            cells[1] = covered(rows, GroupKFold(5).split(rows.y, groups=rows.task))[0]
        if rows.task is not None and rows.family == "gaussian":
            noisy, task = with_noisy_task(rows)
            inside, tasks = covered(noisy, noisy.splits(int(splits)))
            cells[2:] = inside[tasks == task], inside[tasks != task]
        print(f"| {name} |", *(f"{np.mean(own):.1%} |" if len(own) else "|" for own in cells), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
