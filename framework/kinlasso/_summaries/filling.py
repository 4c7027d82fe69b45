"""The filling of empty cells from their rows, with the filler of a fit to the rows.

Whoever has the rows fills a column that is partly empty. The fill of a column that a whole task lacks is
linear in that task's other columns, so the coordinator can make it from moments.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Label
from kinlasso._input.filler import Filler, Normal, TaskOfRows, condition
from kinlasso._input.filling import filler_of_variables
from kinlasso._input.schema import Schema
from kinlasso._summaries.variables import Variables


def with_filler(
    schema: Schema, features: Floats, weight: Floats, copies: Floats | None, task: TaskOfRows, usable: Bools
) -> Schema:
    """Let the columns of the `usable` features fill each other. Each row stands for some `copies`."""
    own = {schema.columns[j]: schema.origins == j for j in np.unique(schema.origins[usable])}
    filler = filler_of_variables(
        schema, lambda name: features[:, own[name]], weight, task, list(own), stored=True, copies=copies
    )
    return replace(schema, filler=filler)


def filled(schema: Schema, features: Floats, task: TaskOfRows) -> Floats:
    """Return the features with a value for each NaN that the filler knows."""
    found, number = features.copy(), _numbers(schema, task[0])[task[1]]
    for normal, j in _blocks(schema):
        rows = np.flatnonzero(np.isnan(features[:, j]).any(axis=1))
        known, means = features[np.ix_(rows, j)], normal.means[number[rows]]
        guess = means + condition(known - means, normal.covariance)[0]
        # Rounding in the sum of a text's shares would pass for a variable that marks its empty cells.
        sums = np.where(schema.is_level[j], guess @ np.equal.outer(normal.columns, normal.columns), 1)
        found[np.ix_(rows, j)] = np.where(np.isnan(known), guess / np.where(sums, sums, 1), known)
    return found


def filling_map(
    variables: Variables, schema: Schema, task: Label, lacking: Bools, fills: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return A and b, such that a task's row z has the features A·z + b.

    The `lacking` features are filled from the others. A cell that is still empty besides takes its task's
    mean, or any of the `fills` that is not NaN.
    """
    features, number = Variables.of(schema), _numbers(schema, [task])[0]
    means = np.array([*features.fills.values()])
    for normal, j in _blocks(schema):
        means[j] = normal.means[number]
    own = means if fills is None else np.where(np.isnan(fills), means, fills)
    A, b = variables.map_to(replace(features, fills=dict(zip(features.fills, own, strict=True))))
    for normal, j in _blocks(schema):
        if lacking[j].any():
            slopes = condition(np.where(lacking[j], np.nan, np.eye(len(j))), normal.covariance)[0].T
            A[j], b[j] = slopes @ A[j], np.where(lacking[j], means[j] + slopes @ (b[j] - means[j]), b[j])
    return A, b


def _blocks(schema: Schema) -> list[tuple[Normal, Ints]]:
    """Return each block of the filler, with its features."""
    place = {name: j for j, name in enumerate(schema.names)}
    normals = schema.filler.normals if schema.filler else ()
    return [(normal, np.array([place[name] for name in normal.names])) for normal in normals]


def _numbers(schema: Schema, tasks: Sequence[Label]) -> Ints:
    return (schema.filler or Filler((), ())).numbers(tasks)
