"""Reading again the data that a model was fitted to."""

from dataclasses import replace
from typing import Any

import polars as pl

from kinlasso._cli.options import Options
from kinlasso._cli.request import read_request
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor


def read_again(fitted: TransferRegressor | TransferClassifier, options: Options) -> dict[str, Any]:
    """Return the arguments of `fit`, with the model's features under their names and no other column."""
    model, encoder = fitted._model, fitted._model.encoder
    if isinstance(fitted.task_column, str):
        options = replace(options, task=options.task or fitted.task_column)
    needed = {
        "y": True,
        "task": model.layout == "long",
        "event": model.outcome == "survival",
        "offset": model.needs_offset,
    }
    if unknown := [f"--{role}" for role, wanted in needed.items() if wanted and not getattr(options, role)]:
        raise InputError(f"A model made in Python does not know its columns. Give {' and '.join(unknown)}.")

    text = [name for name, levels in encoder.levels.items() if levels and encoder.named]
    options = replace(options, family=model.family, text=text)
    arguments = read_request(options, encoder.columns if encoder.named else ()).arguments
    X = arguments["X"]
    if X.shape[1] != len(encoder.columns):
        raise InputError(
            f"The model was fitted to {len(encoder.columns):,} columns, but {options.data} has"
            f" {X.shape[1]:,} besides y, the task and the like."
        )
    if isinstance(X, pl.DataFrame):
        X.columns = list(encoder.columns)
    return arguments
