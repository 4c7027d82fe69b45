"""The sizes past which input is refused, before memory is spent on it."""

from typing import NamedTuple

from kinlasso._errors import InputError


class Limit(NamedTuple):
    most: int
    unit: str
    advice: str


LIMITS = {
    "columns": Limit(5_000_000, "features", "Drop the rarest, or hash them into fewer."),
    "table columns": Limit(100_000, "columns in a table", "Bring wider data as an array or an npz file."),
    "line": Limit(2**24, "characters in a line", "Bring wider data as an array or an npz file."),
    "levels": Limit(10_000, "levels in a text column", "Merge the rare levels, or drop the column."),
    "class cells": Limit(
        100_000_000, "rows × classes", "Merge rare classes, or fit on a sample of the rows."
    ),
    "cells": Limit(1_000_000_000, "encoded cells (rows × features)", "Bring the data as a sparse matrix."),
    "sparse bytes": Limit(2**34, "bytes of sparse data", "Fit on a sample of the rows."),
    "tasks": Limit(100_000, "tasks", "Check that the task column names tasks and not rows."),
    "coefficients": Limit(100_000_000, "coefficients (tasks × features)", "Merge tasks, or drop features."),
    "summarised features": Limit(
        2_000, "features and levels to summarise", "Drop identifiers and other columns, or merge levels."
    ),
    "moments": Limit(100_000_000, "moments (tasks × folds × features²)", "Drop features, or lower cv."),
    "summary bytes": Limit(2**30, "bytes in a summary", "Summarise fewer tasks or features."),
    "model bytes": Limit(2**31, "bytes in a model", "Fit fewer tasks or features."),
    "model header bytes": Limit(2**28, "bytes of names and tuning results", "Fit fewer tasks or features."),
}


def check_limit(name: str, count: int, where: str = "The data") -> None:
    """Refuse a `count` above the limit of that name. `where` is the subject of the message."""
    limit = LIMITS[name]
    if count > limit.most:
        raise InputError(f"{where} has {count:,} {limit.unit}; the limit is {limit.most:,}. {limit.advice}")
