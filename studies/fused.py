"""The held-out error of `fused` and its rivals, on tables whose tasks have an order.

    python -m studies.fused [FOLDER]

The folder holds concrete_age/data.csv.gz. Without it, only the demo is run.
"""

import sys
import time
from itertools import pairwise
from pathlib import Path

import polars as pl

from kinlasso import compare
from kinlasso_plugins.strategies import Fused

STRATEGIES = {name: name for name in ("separate", "pooled", "auto", "fused")}


def measure(table, y, task, strategies):
    for name, strategy in strategies.items():
        started = time.process_time()
        found = compare(table.drop(y, task), table[y], table[task], {name: strategy}, terms="lines")
        seconds = (time.process_time() - started) / 5
        print(
            f"  {name:<10} {found.error[name]:8.5g} ± {found.standard_error[name]:.2g}  {seconds:.2f} s a fit"
        )


def main(folder=None):
    print("demo")
    demo = pl.read_csv(Path(__file__).parent / "bikeshare" / "bikeshare.csv")
    measure(demo, "log_rentals", "hour", STRATEGIES | {"cycle": Fused(pairwise([*range(24), 0]))})
    if folder:
        print("concrete_age")
        measure(pl.read_csv(Path(folder, "concrete_age", "data.csv.gz")), "y", "task", STRATEGIES)


if __name__ == "__main__":
    main(*sys.argv[1:])
