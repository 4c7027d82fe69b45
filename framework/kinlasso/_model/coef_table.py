"""A model's coefficients beside all else that it takes to score a row by hand."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.baselines import Baselines
from kinlasso._model.model import Model
from kinlasso._model.shapes import tabulated
from kinlasso._printing import BASELINE, INTERCEPT

POOLED_NAME = "(pooled)"

Block: TypeAlias = dict[str, Any]
"""Some rows of the table, by column."""

_BLANK = {
    "task": 0,
    "class": 0,
    "feature": "",
    **dict.fromkeys(["coefficient", "fill", "low", "high"], np.nan),
    "reference": "",
    "contrast": np.nan,
    "note": "",
    **dict.fromkeys(["knot", "second_knot"], np.nan),
    "used": True,
}


def coef_table(model: Model, pooled: bool, zeros: bool = True) -> dict[str, NDArray[Any]]:
    """Return columns whose rows are, for each task and output, its intercept or thresholds and its features.

    Then come the values of its curves and pairs, and its baseline. Without `zeros`, what is 0 throughout
    is left out.
    """
    tasks = np.array([POOLED_NAME] if pooled else model.tasks, object)
    coef = model.sign * (model.pooled_coef[None] if pooled else model.coef)
    task, output = np.indices((*coef.shape[:2], 1))[:2]
    names, constants = _constants(model, pooled)
    blocks = [{"feature": names, "coefficient": model.sign * constants}, _features(model, coef, pooled)]
    blocks += _shapes(model, coef)
    blocks = [{"task": task, "class": output} | block for block in blocks] + list(_hazards(model, pooled))
    table = _stacked(blocks)
    listed = np.flatnonzero(table.pop("used") | zeros)
    order = listed[np.lexsort((table["class"][listed], table["task"][listed]))]
    table = {name: column[order] for name, column in table.items()}
    table["task"] = tasks[table["task"]]
    table["coefficient"] += 0.0  # This turns -0.0 into 0.0.
    if model.classes and (coef.shape[1] > 1 or len(model.classes) == 2):
        described = model.classes if coef.shape[1] > 1 else [model.classes[model.event_class]]
        table["class"] = np.array(described, object)[table["class"]]
    else:
        del table["class"]
    return table


def fill_table(model: Model, pooled: bool) -> dict[str, NDArray[Any]]:
    """Return each task's regression of each feature that may be empty on the other columns of its row."""
    filler, rows = model.schema.filler, []
    for task in [None] if pooled else model.tasks:
        for names, intercepts, slopes in filler.regressions(task) if filler else ():
            both, features = np.c_[intercepts, slopes], (INTERCEPT, *names)
            listed = np.argwhere((both != 0) | (np.arange(len(features)) == 0)).tolist()
            rows += [(POOLED_NAME if pooled else task, names[i], features[j], both[i, j]) for i, j in listed]
    kinds = {"task": object, "empty": object, "feature": object, "coefficient": float}
    return {name: np.array([row[k] for row in rows], kinds[name]) for k, name in enumerate(kinds)}


def _stacked(blocks: list[Block]) -> dict[str, NDArray[Any]]:
    """Join blocks of rows. The columns of each broadcast to its coefficients, or else are blank."""

    def column(name: str) -> NDArray[Any]:
        kind = object if _BLANK[name] == "" else type(_BLANK[name])
        own = ((np.asarray(b.get(name, _BLANK[name]), kind), b["coefficient"].shape) for b in blocks)
        return np.concatenate([np.broadcast_to(*pair).ravel() for pair in own])

    return {name: column(name) for name in _BLANK if any(name in b for b in blocks)}


def _features(model: Model, coef: Floats, pooled: bool) -> Block:
    """List the lines and the levels."""
    schema, training, measured, varied = model.schema, model.training, model.measured, model.varied
    if pooled:
        measured, varied = measured.any(axis=0) | (model.feature_scale > 0), model.feature_scale > 0
    names, unknown = np.array(schema.names, object), np.full(len(schema.names), np.nan)
    first_level = np.searchsorted(schema.origins, schema.origins)
    contrast = np.where(schema.is_level, coef - coef[..., first_level], np.nan)
    regressed = np.isin(schema.columns, schema.filler.columns if schema.filler else [])
    block = {
        "feature": names,
        "coefficient": coef,
        "fill": unknown if schema.fill is None else np.where(regressed[schema.origins], np.nan, schema.fill),
        "low": training.low if training else unknown,
        "high": training.high if training else unknown,
        "reference": np.where(schema.is_level, names[first_level], ""),
        "contrast": contrast,
        "note": np.where(varied, "", np.where(measured, "constant", "unmeasured"))[..., None, :],
        "used": (coef != 0) | (abs(contrast) > 0),  # A level at 0 still differs from a reference that is not.
    }
    return {name: column[..., ~schema.is_shaped] for name, column in block.items()}


def _shapes(model: Model, coef: Floats) -> Iterator[Block]:
    """List the values of each curve and pair at its knots."""
    shaped = model.schema.is_shaped
    for basis, features in model.schema.blocks:
        if shaped[features].any():
            names, knots, table = tabulated(basis)
            own = coef[..., features]
            yield {
                "feature": names,
                "coefficient": own @ table.T,
                "knot": knots[:, 0],
                "second_knot": knots[:, 1],
                "used": own.any(axis=-1, keepdims=True),
            }


def _hazards(model: Model, pooled: bool) -> Iterator[Block]:
    """List each task's log cumulative hazard from each of its event times on, until its follow-up ends."""
    if model.link.link == "hazard":
        for t, (times, levels) in enumerate(model.baselines[-1:] if pooled else model.baselines[:-1]):
            names = [f"{BASELINE} {time:.15g})" for time in times[:-1]] + [f"{BASELINE} end of follow-up)"]
            steps = np.r_[levels[:-1], levels[-2] if len(levels) > 1 else -np.inf]
            yield {"task": t, "feature": names, "coefficient": steps, "knot": times, "second_knot": np.nan}


def _constants(model: Model, pooled: bool) -> tuple[list[str], Floats]:
    """Return the names of what the link takes besides the features, and that as tasks × outputs × names."""
    intercept = (model.pooled_intercept[None] if pooled else model.intercept)[..., None]
    if model.link.link == "cumulative":
        thresholds = np.array(model.parts[Baselines].by_task)[:, None]
        classes = (model.classes or ())[:: model.sign]  # If the first of two is the event, it comes last.
        names = [f"(threshold {low}|{high})" for low, high in pairwise(classes)]
        return names, (thresholds[-1:] if pooled else thresholds[:-1]) - intercept
    if Baselines in model.parts and not intercept.any():
        return [], intercept[..., :0]
    return [INTERCEPT], intercept
