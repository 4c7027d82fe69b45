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


def fitted(rows):
    model = TransferRegressor(family=rows.family, unknown_task="pooled")
    return model.fit(rows.X, rows.y, task=rows.task, groups=rows.days)


def inside(model, rows, added=0):
    """Tell whether each interval holds its row's outcome, to which something may be added."""
    ends, y = model.predict_interval(rows.X, task=rows.task), rows.y + added
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


def coverage(rows, splits):
    return np.concatenate([inside(fitted(rows[train]), rows[test]) for train, test in splits]).mean()


def with_noisy_task(rows, splits):
    """Return the coverage of a task whose noise is tripled, which is another in each split, and of the rest.

    The tasks are drawn from the larger half. Their few test rows get a hundred draws of the added noise.
    """
    rng, sizes, found = np.random.default_rng(0), np.bincount(rows.task), []
    errors = rows.y - fitted(rows).predict(rows.X, task=rows.task)
    for train, test in splits:
        own = rows.task == rng.choice(np.flatnonzero(sizes >= np.median(sizes)))
        noise = own * rng.normal(0, 8**0.5 * errors[own].std(), (101, len(own)))
        held = inside(fitted(replace(rows, y=rows.y + noise[0])[train]), rows[test], noise[1:, test])
        found.append([held[:, own[test]].mean(), held[:, ~own[test]].mean()])
    return np.mean(found, axis=0)


def main(data, splits=5, *names):
    warnings.simplefilter("ignore")  # That a task is new, or a row unusual.
    print("| Set | New rows | New tasks | The noisy task | The others |\n|---|---|---|---|---|")
    for name in names or [name for name, family in FAMILIES.items() if family in ("gaussian", "poisson")]:
        rows = read(name, data)
        cells = [coverage(rows, rows.splits(int(splits))), None, None, None]
        if rows.task is not None and rows.task.max() >= 9:
            cells[1] = coverage(rows, GroupKFold(5).split(rows.y, groups=rows.task))
        if rows.task is not None and rows.family == "gaussian":
            cells[2:] = with_noisy_task(rows, rows.splits(int(splits)))
        print(f"| {name} |", *("|" if own is None else f"{own:.1%} |" for own in cells), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
