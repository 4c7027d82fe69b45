"""Every strategy's held-out error on a table with feature groups.

    python -m studies.strategies FOLDER [FOLDS [STRATEGY ...]]

The folder holds groups.csv, with the columns feature and group, and data.csv.gz, with those features and
either the columns task and y or a column y_NAME for each task.
"""

import sys
import time
from pathlib import Path

from kinlasso import compare
from kinlasso.plugin import registered

from .benchmark.data import grouped


def main(folder, folds=5, *strategies):
    X, y, task, groups = grouped(Path(folder).name, Path(folder).parent)
    print(f"{'strategy':<18} {'error':>8} {'±':>8} {'CPU s a fit':>12}")
    for name in strategies or registered("strategy"):
        started = time.process_time()
        found = compare(X, y, task, [name], cv=int(folds), feature_groups=groups)
        seconds = (time.process_time() - started) / int(folds)
        print(
            f"{name:<18} {found.error[name]:8.4g} {found.standard_error[name]:8.2g} {seconds:12.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
