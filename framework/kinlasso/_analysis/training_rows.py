"""What can be measured on rows that a model was fitted to: its settings, by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._analysis.compare import compare
from kinlasso._analysis.comparison import Comparison
from kinlasso._analysis.evaluate.evaluation import Evaluation
from kinlasso._analysis.refitting import Estimator, same_settings
from kinlasso._errors import InputError, first_few, quiet, quoted, warn_about_data
from kinlasso._input.frames import Frame, match_labels
from kinlasso._input.labels import Label
from kinlasso._input.observations import Observations
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.findings import Recalibrations

_SEEN = "Many or all of these are rows that the model was fitted to, so its own predictions would flatter it."


def cross_validate(fitted: Estimator, rows: dict[str, Any], seen: Observations, time: Any) -> Evaluation:
    """Evaluate a model's settings on its training rows, or refuse. `rows` are as `compare` takes them."""
    model, task = fitted._model, None
    if rows["task"] is not None and model.layout != "single":  # Settings name tasks as the model spells them.
        task = np.full(seen.n_rows, None)
        task[seen.row] = np.array(seen.tasks, object)[seen.task]
    try:
        rows = rows | {"X": own_columns(fitted, rows["X"]), "task": task, "weight_kind": seen.weight_kind}
        check_repeatable(fitted, seen.tasks)
        with quiet():  # `fit` has told what there is to tell of these rows.
            comparison = compare_again(fitted, rows, [])
    except InputError as obstacle:
        raise InputError(
            f"{_SEEN} Give new rows, for these cannot be cross-validated. {obstacle}"
        ) from obstacle
    warn_about_data(f"{_SEEN} The measures are those of cross-validation, with the model's settings.")
    evaluation = comparison.evaluation(model.strategy, time=time)
    sentence = evaluation.sentence
    return replace(evaluation, sentence=f"In cross-validation {sentence[0].lower()}{sentence[1:]}")


def check_repeatable(fitted: Estimator, tasks: Sequence[Label]) -> None:
    """Refuse a model that fits to a table of these tasks would not describe."""
    if Recalibrations in fitted._model.parts:
        raise InputError("The model was recalibrated after its fit. Use it as it was before that.")
    sources = fitted._model.sources or ()
    if absent := [
        quoted(task) for task, k in zip(sources, find_spelt(sources, tasks), strict=True) if k is None
    ]:
        raise InputError(f"The model also borrowed from {first_few(absent)}. Give all rows to compare.")


def compare_again(fitted: Estimator, arguments: dict[str, Any], rivals: Sequence[str]) -> Comparison:
    """Cross-validate some strategies, and then the model's own unless it is among them, with its settings."""
    settings = same_settings(fitted).get_params(deep=False)
    strategies = {name: name for name in rivals} | {fitted._model.strategy: settings.pop("strategy")}
    settings |= {"family": settings["family"] or fitted._model.link.name, "task_column": None}
    if not isinstance(settings["cv"], Integral):  # A splitter or a list may not suit these rows.
        settings["cv"] = 5
    return compare(strategies=strategies, **settings | arguments)


def own_columns(fitted: Estimator, X: Any) -> Any:
    """Return the columns that the model had. Any other, such as the outcome, must not become a feature."""
    schema = fitted._model.schema
    if (frame := Frame.of(X)) is None or (found := match_labels(schema, frame)) is None:
        return X
    places = dict(zip(schema.columns, found, strict=True))
    if absent := [
        quoted(name) for name, at in places.items() if at is None and schema.levels.get(name) != ()
    ]:
        raise InputError(f"The model's features were chosen among more columns: {first_few(absent)}.")
    return frame.only([at for name, at in places.items() if at is not None and schema.levels.get(name) != ()])
