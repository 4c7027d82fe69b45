"""Approximate against exact leave-one-out, for the pooled stage at the λ that the former chooses.

    python -m studies.leave_one_out TABLE ...

A table is a CSV file of numbers with the columns task and y.
"""

import sys

import numpy as np
import polars as pl
from sklearn.preprocessing import scale

from kinlasso import TransferRegressor


def errors(X, y, task):
    """Both mean squared errors. X is standardised once, so that λ means the same without any one row."""
    X, model = scale(X), TransferRegressor("pooled", criterion="alo", standardize=False)
    scores = model.fit(X, y, task).cv_results_
    model.set_params(params={"lambda_pool": model.params_["lambda_pool"]})
    residuals = []
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        residuals.append(y[row] - model.fit(X[rest], y[rest], task[rest]).predict(X[[row]], task[[row]]))
    return scores["loss"][scores["stage"] == "pooled"].min(), np.mean(np.square(residuals))


if __name__ == "__main__":
    for path in sys.argv[1:]:
        table = pl.read_csv(path, infer_schema_length=None)
        near, exact = errors(
            *(part.to_numpy() for part in (table.drop("y", "task"), table["y"], table["task"]))
        )
        print(f"{path}: approximate {near:.5g}, exact {exact:.5g}, {near / exact - 1:+.2%}", flush=True)
