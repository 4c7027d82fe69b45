"""How near 60 Optuna trials come to the best of the generalized Trans-Lasso paper's 176 (κ, δ) pairs.

Both searches use the same folds, one (κ, δ) and one step of the λ path for all tasks, and the mean held-out
deviance over all rows.
"""

import argparse
import time
from pathlib import Path

import polars as pl

from kinlasso import TransferRegressor
from kinlasso.plugin import Pooled, Range, Recipe
from kinlasso_plugins.mechanisms import Offset, Support

PAPER_GRID = Recipe(
    "The paper's grid.",
    [Pooled()],
    [Offset(), Support()],
    {"kappa": Range(tuple(k / 10 for k in range(16))), "delta": Range(tuple(k / 10 for k in range(11)))},
)


def least_loss(data, seed, strategy, tuner):
    """The best validation score that a search finds, and its CPU seconds."""
    start = time.process_time()
    results = TransferRegressor(strategy, tuner=tuner, random_state=seed).fit(**data).cv_results_
    return results["loss"][results["stage"] == "task"].min(), time.process_time() - start


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="CSV files of numbers, with a y and a task")
    parser.add_argument("--y", default="y")
    parser.add_argument("--task", default="task")
    parser.add_argument("--strategy", default="joint", help="what Optuna searches; auto for all that fit")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args(arguments)
    print("table,seed,grid,optuna,excess_percent,grid_seconds,optuna_seconds")
    for path in options.tables:
        table = pl.read_csv(path, infer_schema_length=None)
        data = {"X": table.drop(options.y, options.task), "y": table[options.y], "task": table[options.task]}
        for seed in range(options.seeds):
            grid, grid_time = least_loss(data, seed, PAPER_GRID, "grid")
            found, own_time = least_loss(data, seed, options.strategy, "optuna")
            excess = 100 * (found / grid - 1)
            print(
                f"{path},{seed},{grid:.5g},{found:.5g},{excess:.2f},{grid_time:.1f},{own_time:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
