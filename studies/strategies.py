"""Every strategy's held-out error on a table with feature groups.

    python studies/strategies.py FOLDER [FOLDS [STRATEGY ...]]

The folder holds groups.csv, with the columns feature and group, and data.csv.gz, with those features and
either the columns task and y or a column y_NAME for each task.
"""

import sys
import time
from pathlib import Path

import polars as pl

from kinlasso import compare
from kinlasso_plugins.strategies.multi_task import MULTI_TASK
from kinlasso_plugins.strategies.two_stage import TWO_STAGE


def main(folder, folds=5, *strategies):
    table = pl.read_csv(Path(folder, "data.csv.gz"), infer_schema_length=None)
    members = pl.read_csv(Path(folder, "groups.csv"), infer_schema=False)
    X = table.select(members["feature"].unique(maintain_order=True))
    groups = dict(members.group_by("group", maintain_order=True).agg("feature").rows())
    y, task = (table["y"], table["task"]) if "task" in table.columns else (table.select("^y_.*$"), None)
    print(f"{'strategy':<18} {'error':>8} {'±':>8} {'CPU s a fit':>12}")
    for name in strategies or ["auto", *TWO_STAGE, *MULTI_TASK]:
        started = time.process_time()
        found = compare(X, y, task, [name], cv=int(folds), feature_groups=groups)
        seconds = (time.process_time() - started) / int(folds)
        print(
            f"{name:<18} {found.error[name]:8.4g} {found.standard_error[name]:8.2g} {seconds:12.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
