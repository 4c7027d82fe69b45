"""Every strategy's held-out error on a table with feature groups.

    python -m studies.strategies FOLDER [FOLDS [STRATEGY ...]]

The folder holds groups.csv, with the columns feature and group, and data.csv.gz, with those features and
either the columns task and y or a column y_NAME for each task.
"""

import sys
from pathlib import Path

from kinlasso import compare
from kinlasso.plugin import registered

from .benchmark.data import grouped


def main(folder, folds=5, *strategies):
    X, y, task, groups = grouped(Path(folder).name, Path(folder).parent)
    # The tasks of these sets have no order, which fused needs.
    names = list(strategies or (name for name in registered("strategy") if name != "fused"))
    found = compare(X, y, task, names, cv=int(folds), feature_groups=groups, progress=True)
    seconds = found.folds["seconds"].reshape(len(names), -1).mean(axis=1)
    print(found, "", "CPU seconds a fit:", *map("{:<18} {:8.1f}".format, names, seconds), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
