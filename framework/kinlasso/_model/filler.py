"""The filler that a model keeps: that of its own columns, and of the few others that help to fill them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from kinlasso._input.filler import Normal
from kinlasso._input.filling import learn_filler
from kinlasso._input.learning import training_cells
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._model.model import Model

LEAST_GAIN = 0.002
"""A helper must explain this share of a column's variance, where only the empty cells count."""


def with_filler(model: Model, seen: Observations, *, helpers: bool) -> Model:
    """Let a model fill the columns that it uses, whether or not its training rows had empty cells.

    Without `helpers`, no other column has any part in a prediction.
    """
    schema = model.schema
    if schema.fill is None:
        return model
    cells, rows = training_cells(schema, seen.X), np.unique(seen.row)
    used = np.flatnonzero(schema.columns_of(model.needed))
    empty = {schema.columns[j]: float(np.isnan(cells[rows, j]).mean()) for j in used}
    columns = with_helpers(schema, empty, len(rows)) if helpers else list(empty)
    filler = learn_filler(schema, cells, seen.row_weight, seen.task_of_rows, columns, stored=True)
    return replace(model, schema=replace(schema, filler=filler))


def with_helpers(schema: Schema, empty: Mapping[str, float], rows: int) -> list[str]:
    """Return some columns, whose shares of `empty` cells are given, and the others that help to fill them."""
    kept = set(empty)
    for normal in schema.filler.normals if schema.filler else ():
        for name in filter(empty.get, set(normal.columns)):
            chance = 2 * np.log(len(schema.columns) * 10) / (1 + rows * (1 - empty[name]))
            kept.update(_helpers(normal, name, max(LEAST_GAIN / empty[name], chance)))
    return [name for name in schema.columns if name in kept]


def _helpers(normal: Normal, column: str, least: float) -> Iterator[str]:
    """Choose columns by forward selection, while each explains the `least` share of a column's variance."""
    left, own = normal.covariance, np.equal(normal.columns, column)
    while (usable := ~own & (left.diagonal() > 1e-6 * normal.covariance.diagonal())).any():
        gain = (left[own] ** 2).sum(axis=0) / np.where(usable, left.diagonal(), np.inf)
        if gain[best := gain.argmax()] <= least * normal.covariance.diagonal()[own].sum():
            return
        yield normal.columns[best]
        left = left - np.outer(left[best], left[best] / left[best, best])
