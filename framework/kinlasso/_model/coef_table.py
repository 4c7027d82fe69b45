"""A model's coefficients beside all else that it takes to score a row by hand."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.baselines import Baselines
from kinlasso._model.model import Model
from kinlasso._printing import INTERCEPT

POOLED_NAME = "(pooled)"


def coef_table(model: Model, pooled: bool) -> dict[str, NDArray[Any]]:
    """Return columns with a row for each task, output and feature. Intercepts or thresholds come first."""
    schema, training = model.schema, model.training
    tasks, coef, measured, varied = model.tasks, model.coef, model.measured, model.varied
    if pooled:
        tasks, coef = (POOLED_NAME,), model.pooled_coef[None]
        measured, varied = measured.any(axis=0) | (model.feature_scale > 0), model.feature_scale > 0
    constant_names, constants = _constants(model, pooled)
    coef, is_text = model.sign * coef, schema.is_level
    first_level = np.searchsorted(schema.origins, schema.origins)
    unknown = np.full(len(is_text), np.nan)

    def column(of_constants: Any, of_features: Any, kind: type = float) -> NDArray[Any]:
        halves = np.broadcast_to(of_constants, constants.shape), np.broadcast_to(of_features, coef.shape)
        return np.concatenate([half.astype(kind) for half in halves], axis=-1).ravel()

    task, names = np.array(tasks, object)[:, None, None], np.array(schema.names, object)
    table = {"task": column(task, task, object)}
    if model.classes and (coef.shape[1] > 1 or len(model.classes) == 2):
        described = model.classes if coef.shape[1] > 1 else [model.classes[model.event_class]]
        classes = np.array(described, object)[:, None]
        table["class"] = column(classes, classes, object)
    notes = np.where(varied, "", np.where(measured, "constant", "unmeasured"))
    return table | {
        "feature": column(constant_names, names, object),
        "coefficient": column(model.sign * constants, coef) + 0.0,  # Adding 0.0 turns -0.0 into 0.0.
        "fill": column(np.nan, unknown if schema.fill is None else schema.fill),
        "low": column(np.nan, training.low if training else unknown),
        "high": column(np.nan, training.high if training else unknown),
        "reference": column("", np.where(is_text, names[first_level], ""), object),
        "contrast": column(np.nan, np.where(is_text, coef - coef[..., first_level], np.nan)),
        "note": column("", notes[..., None, :], object),
    }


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
