"""A model's coefficients beside all else that it takes to score a row by hand."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._input.tables.output import INTERCEPT
from kinlasso._interfaces.baselines import Baselines
from kinlasso._model.model import Model

POOLED_NAME = "(pooled)"


def coef_table(model: Model, pooled: bool) -> dict[str, NDArray[Any]]:
    """Return columns with a row for each task, output and feature. Each output's intercept comes first."""
    schema, training = model.schema, model.training
    tasks, coef, intercept = model.tasks, model.coef, model.intercept
    measured, varied = model.measured, model.varied
    if pooled:
        tasks, coef, intercept = (POOLED_NAME,), model.pooled_coef[None], model.pooled_intercept[None]
        measured, varied = measured.any(axis=0) | (model.feature_scale > 0), model.feature_scale > 0
    coef, intercept, is_text = model.sign * coef, model.sign * intercept, schema.is_level
    first_level = np.searchsorted(schema.origins, schema.origins)
    unknown = np.full(len(is_text), np.nan)

    def column(of_intercept: Any, of_features: Any, kind: type = float) -> NDArray[Any]:
        cells: NDArray[Any] = np.empty((*intercept.shape, 1 + len(is_text)), kind)
        cells[..., :1], cells[..., 1:] = of_intercept, of_features
        # A baseline takes the place of the intercept.
        return cells[..., int(Baselines in model.parts and not intercept.any()) :].ravel()

    task, names = np.array(tasks, object)[:, None, None], np.array(schema.names, object)
    table = {"task": column(task, task, object)}
    if model.classes:
        described = model.classes if coef.shape[1] > 1 else [model.classes[model.event_class]]
        classes = np.array(described, object)[:, None]
        table["class"] = column(classes, classes, object)
    notes = np.where(varied, "", np.where(measured, "constant", "unmeasured"))
    return table | {
        "feature": column(INTERCEPT, names, object),
        "coefficient": column(intercept[..., None], coef) + 0.0,  # Adding 0.0 turns -0.0 into 0.0.
        "fill": column(np.nan, unknown if schema.fill is None else schema.fill),
        "low": column(np.nan, training.low if training else unknown),
        "high": column(np.nan, training.high if training else unknown),
        "reference": column("", np.where(is_text, names[first_level], ""), object),
        "contrast": column(np.nan, np.where(is_text, coef - coef[..., first_level], np.nan)),
        "note": column("", notes[..., None, :], object),
    }
