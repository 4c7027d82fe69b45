"""How well `auto` and R's lme4 predict the mean scores of 50 unseen schools from their descriptors.

python -m studies.new_tasks DATA [SPLITS]
"""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from kinlasso import TransferRegressor

DESCRIPTORS = "MEANSES", "Size", "Sector", "PRACAD", "DISCLIM"
LME4 = """
rows <- read.csv(file("stdin"))
rows$Size <- rows$Size / 1000
columns <- setdiff(names(rows), c("y", "task", "new"))
model <- lme4::lmer(reformulate(c(columns, "(1 | task)"), "y"), rows[rows$new == 0, ])
cat(predict(model, rows[rows$new == 1, ], re.form = NA))
"""


def lme4(table, new):
    """Fit all columns as fixed effects, with a random intercept for each school."""
    rows = table.with_columns(new=new.astype(int)).write_csv()
    done = subprocess.run(["Rscript", "-e", LME4], input=rows, stdout=subprocess.PIPE, text=True, check=True)
    return np.array(done.stdout.split(), float)


def auto(table, new):
    train, X = table.filter(~new), table.drop("task", "y")
    model = TransferRegressor(unknown_task="pooled").fit(X.filter(~new), train["y"], task=train["task"])
    with warnings.catch_warnings(action="ignore"):  # That the task is new.
        return model.predict(X.filter(new), task="new")


def without_descriptors(table, new):
    return auto(table.drop(DESCRIPTORS), new)


def main(data, splits=10):
    table = pl.read_csv(Path(data, "math_schools", "data.csv.gz"))
    task, y = np.unique(table["task"], return_inverse=True)[1], table["y"].to_numpy()
    print("| Method | Mean squared error of the schools' means |\n|---|---|")
    for method in lme4, auto, without_descriptors:
        errors = []
        for seed in range(int(splits)):
            schools = np.random.default_rng(seed).choice(task.max() + 1, 50, replace=False)
            new = np.isin(task, schools)
            sums = np.bincount(task[new], method(table, new) - y[new])
            errors.append(np.mean((sums[schools] / np.bincount(task)[schools]) ** 2))
        print(f"| {method.__name__.replace('_', ' ')} | {np.mean(errors):.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
