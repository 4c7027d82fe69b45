"""The data that is timed: seeded simulations, the demo table, and real sets from a folder."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import softmax

DEMO = Path(__file__).parents[1] / "bikeshare" / "bikeshare.csv"


class Skipped(Exception):
    """A peer or a data set is not here."""


def correlated(rows, features, tasks=1):
    """X, y and task. Features are AR(0.5), 50 are true, and the noise is a third of the signal."""
    rng = np.random.default_rng(0)
    X = lfilter([np.sqrt(0.75)], [1, -0.5], rng.normal(size=(rows, features)))
    true, task = rng.choice(features, 50, replace=False), np.arange(rows) % tasks
    coef = rng.normal(size=50) + rng.normal(size=(tasks, 50)) * (rng.random((tasks, 50)) < 0.1)
    signal = np.einsum("ij,ij->i", X[:, true], coef[task])
    return X, signal + rng.normal(scale=signal.std() / 3, size=rows), task


def outcome(family, eta, rng):
    """Draw y from a linear predictor, which has a column for each class or just one."""
    if family == "multinomial":
        return rng.multinomial(1, softmax(eta, axis=1)).argmax(axis=1)
    eta = eta[:, 0]
    if family == "cox":
        time, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2, len(eta))
        return np.c_[np.minimum(time, censoring), time <= censoring]
    if family == "poisson":
        return rng.poisson(np.exp(eta / 2))
    noise = rng.logistic(size=len(eta)) if family == "logistic" else rng.normal(size=len(eta))
    return (eta + noise > 0).astype(int) if family == "logistic" else eta + noise


def simulated(family, rows, features, tasks, classes=3, seed=0):
    """X, y and task. Features are independent, and five have effects, which vary a little between tasks."""
    rng, classes = np.random.default_rng(seed), classes if family == "multinomial" else 1
    coef = 0.7 * rng.choice([-1, 1], (classes, 5)) + 0.2 * rng.normal(size=(tasks, classes, 5))
    X, task = rng.normal(size=(rows, features)), np.arange(rows) % tasks
    return X, outcome(family, np.einsum("ij,ikj->ik", X[:, :5], coef[task]), rng), task


def very_sparse(columns):
    """200 rows in 5 tasks, with 20 ones each among many columns, as rare variants or words are."""
    rng = np.random.default_rng(0)
    cells = np.arange(200).repeat(20), rng.integers(columns, size=4000)
    X = sparse.csr_array((np.ones(4000), cells), shape=(200, columns))
    return X, X @ (rng.random(columns) < 0.05) + rng.normal(size=200), np.arange(200) % 5


def spectra():
    """60 mixtures of 12 smooth bands at 700 wavelengths, in 3 tasks, with a thousandth of noise."""
    rng = np.random.default_rng(0)
    middle, width = rng.random((12, 1)), rng.uniform(0.03, 0.15, (12, 1))
    amounts, task = rng.random((60, 12)), np.arange(60) % 3
    X = amounts @ np.exp(-(((np.linspace(0, 1, 700) - middle) / width) ** 2) / 2)
    y = amounts[:, 0] + 0.1 * task * amounts[:, 1]
    return X + rng.normal(scale=1e-3, size=X.shape), y + rng.normal(scale=1e-3, size=60), task


def load(name, folder):
    """X, y and task of the demo table, the spectra, or a set in `folder`."""
    if name == "spectra":
        return spectra()
    if name == "demo":
        return _split(pl.read_csv(DEMO, infer_schema_length=None), "log_rentals", "hour")
    if folder is None or not (folder / name).is_dir():
        raise Skipped(f"needs a DATA folder with {name}/")
    if (folder / name / "X.npz").exists():
        X, rows = sparse.load_npz(folder / name / "X.npz"), pl.read_csv(folder / name / "rows.csv.gz")
        return sparse.csr_matrix(X, dtype=float), rows["y"].to_numpy().astype(float), rows["task"].to_numpy()
    return _split(pl.read_csv(folder / name / "data.csv.gz", infer_schema_length=None), "y", "task")


def grouped(name, folder):
    """X, y, task and the feature groups of a set in `folder`. Columns y_NAME are a task each."""
    if folder is None or not (folder / name).is_dir():
        raise Skipped(f"needs a DATA folder with {name}/")
    table = pl.read_csv(folder / name / "data.csv.gz", infer_schema_length=None)
    members = pl.read_csv(folder / name / "groups.csv", infer_schema=False)
    X = table.select(members["feature"].unique(maintain_order=True).to_list())
    groups = dict(members.group_by("group", maintain_order=True).agg("feature").rows())
    y, task = (table["y"], table["task"]) if "task" in table.columns else (table.select("^y_.*$"), None)
    return X, y, task, groups


def _split(table, y, task):
    X = table.drop(y, task).cast(pl.Float64).to_numpy(order="c")
    return X, table[y].to_numpy().astype(float), table[task].to_numpy()
