"""The real sets, their ten 70/30 splits, and the error of a method on them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit

from kinlasso._input.learning import learn_schema
from kinlasso._interfaces.families import as_family
from kinlasso._model.held_out import plain_rows

DEMO = Path(__file__).parents[1] / "bikeshare" / "bikeshare.csv"
ORDINARY = {
    "diamond_clarity": "gaussian",
    "auto_origin": "gaussian",
    "wage_region": "gaussian",
    "hotel_country": "gaussian",
    "concrete_age": "gaussian",
    "saratoga_heating": "gaussian",
    "birthweight_race": "gaussian",
    "loan_state": "gaussian",
    "credit_job": "logistic",
    "churn_state": "logistic",
}
"""Everyday tables of a few hundred rows, whose effects need not be linear."""
FAMILIES = {
    "demo": "gaussian",
    "school": "gaussian",
    "gdsc": "gaussian",
    "abide": "gaussian",
    "heart": "logistic",
    "landmine": "logistic",
    "bike_hourly": "poisson",
    "ovarian": "cox",
    "hiv_nrti": "gaussian",
    **ORDINARY,
}
LINKS = {"logistic": special.logit, "poisson": np.log}


class CannotFit(Exception):
    """A method has no model for a set. The message says why."""


@dataclass(frozen=True)
class Rows:
    """Some rows of a set. If `task` is None, each column of `y` is a task."""

    family: str
    X: pl.DataFrame
    y: np.ndarray
    task: np.ndarray | None
    days: np.ndarray | None = None

    def __getitem__(self, index):
        task, days = (None if column is None else column[index] for column in (self.task, self.days))
        return Rows(self.family, self.X[index], self.y[index], task, days)

    def long(self):
        """Return the rows with one outcome each: all those of the first task, then those of the next."""
        if self.task is not None:
            return self
        task, row = np.indices(self.y.T.shape).reshape(2, -1)
        return replace(self[row], y=self.y[row, task], task=task)

    def splits(self, count=10):
        """Return training and test rows. Each task is split on its own, unless days must stay whole."""
        splitter = StratifiedShuffleSplit if self.days is None else GroupShuffleSplit
        strata = np.zeros(len(self.y)) if self.task is None else self.task
        pairs = splitter(count, test_size=0.3, random_state=0).split(strata, strata, self.days)
        return [(np.sort(train), np.sort(test)) for train, test in pairs]

    def errors(self, predicted):
        """Return each long row's term of `compare`'s error, given its mean, or for Cox its log risk."""
        rows = self.long()
        eta = LINKS.get(self.family, np.asarray)(predicted)[:, None]
        y = rows.y.reshape(len(rows.y), -1)
        return as_family(self.family).measures.errors(plain_rows(y, eta, np.ones(len(y)), rows.task))


def read(name, folder):
    """Read a set. Several outcomes are each divided by their deviation, as in `compare`'s error."""
    path = DEMO if name == "demo" else Path(folder, name, "data.csv.gz")
    table, family = pl.read_csv(path, infer_schema_length=None), FAMILIES[name]
    table = table.rename({"hour": "task", "log_rentals": "y"}) if name == "demo" else table
    if "task" not in table:
        y = table.select("^y_.*$").to_numpy()
        return Rows(family, table.drop("^y_.*$"), y / y.std(axis=0), None)
    y = table.select("time", "event") if family == "cox" else table["y"]
    days = numbered(table["date"]) if "date" in table else None
    X = table.drop("task", "date", "y", "time", "event", strict=False)
    return Rows(family, X, y.to_numpy().astype(float), numbered(table["task"]), days)


def numbered(labels):
    return np.unique(labels.to_numpy(), return_inverse=True)[1]


def encoded(train, test):
    """Encode both X as kinlasso does, with text one-hot and empty cells filled. Add each feature's column."""
    schema = learn_schema(train.X)
    return schema.encode(train.X)[0], schema.encode(test.X)[0], schema.origins
