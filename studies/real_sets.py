"""The held-out loss of `auto` beside `separate` and `pooled`, in the mean of ten 70/30 splits of real data.

    python -m studies.real_sets [FOLDER [SET ...]]

A set is FOLDER/NAME/data.csv.gz, with the columns task and y, or task, time and event. A column date keeps
each day's rows on one side, in tuning too. Otherwise each task is split on its own.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit

from kinlasso import compare

DEMO = Path(__file__).parent / "bikeshare" / "bikeshare.csv"
FAMILIES = {
    "demo": "gaussian",
    "school": "gaussian",
    "gdsc": "gaussian",
    "abide": "gaussian",
    "heart": "logistic",
    "landmine": "logistic",
    "bike_hourly": "poisson",
    "ovarian": "cox",
}


def measure(table, family, splits=10):
    """The comparison over all splits."""
    outcome = ["time", "event"] if family == "cox" else ["y"]
    X, days = table.drop("task", "date", *outcome, strict=False), table.get_column("date", default=None)
    splitter = StratifiedShuffleSplit if days is None else GroupShuffleSplit
    cv = list(splitter(splits, test_size=0.3, random_state=0).split(np.zeros(len(X)), table["task"], days))
    y = table.select(outcome) if family == "cox" else table["y"]
    return compare(X, y, table["task"], family=family, cv=cv, groups=days)


def main(folder=None, *names):
    print("| Set | Rows × columns, tasks | Measure | `separate` | `pooled` | `auto` | Gain on the better |")
    print("|---|---|---|---|---|---|---|")
    for name in names or FAMILIES:
        path = DEMO if name == "demo" else Path(folder or "", name, "data.csv.gz")
        if not path.exists():
            print(f"Skipped {name}: there is no {path}.", file=sys.stderr)
            continue
        table = pl.read_csv(path, infer_schema_length=None)
        table = table.rename({"hour": "task", "log_rentals": "y"}) if name == "demo" else table
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*empty")
            found = measure(table, FAMILIES[name])
        separate, pooled, auto = found.error.values()
        features = len(set(table.columns) - {"task", "y", "time", "event", "date"})
        size = f"{len(table):,} × {features}, {table['task'].n_unique()}"
        errors = " | ".join(f"{error:#.4g}" for error in found.error.values())
        gain = 1 - auto / min(separate, pooled)
        print(f"| {name} | {size} | {found.measure} | {errors} | {gain:.1%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
