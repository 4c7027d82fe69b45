"""What a table can tell about a saved model: by new fits if it is the training table, else by predictions."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from kinlasso._analysis.comparison import Comparison
from kinlasso._analysis.effects.analysis import effects
from kinlasso._analysis.effects.result import Effects
from kinlasso._analysis.evaluate.evaluation import Evaluation
from kinlasso._analysis.new_rows import check_repeatable, compare_again, evaluate, own_columns
from kinlasso._analysis.refitting import Estimator, missing_plugins, same_settings
from kinlasso._analysis.verdict import BASELINES, NO_TRANSFER
from kinlasso._errors import InputError, UnusualRowWarning, quiet, warn, warn_about_data
from kinlasso._input.observations import Observations
from kinlasso._input.schema import CellsFilled
from kinlasso._interfaces.registry import registry
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.repeated_warnings import RepeatedWarnings


@dataclass(frozen=True, eq=False)
class Evidence:
    """The report's measurements. All but the first need the training table."""

    evaluation: Evaluation
    """It is of the saved model or, on the training table, of the out-of-fold predictions."""
    comparison: Comparison | None = None
    effects: Effects | None = None
    no_effects: str = ""
    """Why there are no effects, if they were tried."""
    folds: int = 0
    retuned: bool = False
    """Whether the default tuner or criterion stood in for the model's."""
    joint: Estimator | None = None
    """A fit of `joint` gives scores over kappa and delta. It is None if nothing can be borrowed."""
    caveats: tuple[str, ...] = ()
    """The warnings about this table, which a reader of the page would not see otherwise."""


def can_borrow(fitted: Estimator) -> bool:
    """Tell whether there was a second task or a pretrained model."""
    return len(fitted._model.tasks + fitted._model.lenders) > 1 or fitted.pretrained is not None


def can_refit(fitted: Estimator) -> bool:
    """Tell whether the model's plugins are installed, and warn if they are not."""
    if missing := missing_plugins(fitted):
        warn(UserWarning(f"The page has no held-out errors, which need the {', '.join(missing)}."))
    return not missing


def gather(fitted: Estimator, arguments: dict[str, Any], time: float | None) -> Evidence | None:
    """Measure a loaded model on a table, if that can be done. `arguments` are those of `fit`."""
    fitted.set_params(task_column=None)
    arguments = dict(arguments)
    order = arguments.pop("order", None)
    weight, groups = fitted._weights_and_groups(
        arguments["X"], arguments["sample_weight"], arguments["groups"]
    )
    rows = arguments | {"sample_weight": weight, "groups": groups}
    if (seen := _training_rows(fitted, rows)) is None:
        warn_about_data(
            "This is not the model's training table, so the page evaluates the saved model on it."
        )
        with RepeatedWarnings().of(None) as caught:
            evaluation = evaluate(fitted, **arguments, time=time)
        return Evidence(
            evaluation, caveats=tuple(dict.fromkeys(_without_cells(one.message) for one in caught))
        )
    try:
        check_repeatable(fitted, seen.tasks)
        rows["X"] = own_columns(fitted, rows["X"])
    except InputError as obstacle:
        raise InputError(
            f"These are rows that the model was fitted to. {obstacle} Or give new rows."
        ) from None
    rows["order"] = order
    return _cross_validate(fitted, arguments, rows, time) if can_refit(fitted) else None


def _cross_validate(
    fitted: Estimator, arguments: dict[str, Any], rows: dict[str, Any], time: float | None
) -> Evidence:
    """Measure a model's settings on its training table. `rows` are the arguments with its own columns."""
    again, name = same_settings(fitted), fitted._model.strategy
    retuned = fitted.tuner not in ("auto", "grid") or again.criterion != fitted.criterion
    rivals = [*BASELINES, name, *["auto"] * (name in NO_TRANSFER)] if can_borrow(fitted) else []
    comparison = compare_again(fitted, rows, rivals)
    with quiet():  # `compare` has given the warnings.
        joint = _joint(again, rows) if can_borrow(fitted) else None
        try:
            found, reason = effects(fitted, **arguments), ""
        except InputError as refusal:
            found, reason = None, str(refusal)
    evaluation = comparison.evaluation(name, time=time)
    folds = int(comparison._predicted()[name].rows.fold.max()) + 1
    return Evidence(evaluation, comparison, found, reason, folds, retuned, joint)


def _without_cells(warning: Warning) -> str:
    """Word a warning for a page that is handed on, without the cells that it quotes."""
    if isinstance(warning, UnusualRowWarning):
        return "Some rows are mostly empty, or have values far outside the training range."
    # What follows a colon lists cells or levels, except in the count of empty cells by column.
    lead, colon, _ = str(warning).partition(": ")
    return f"{lead}." if colon and not isinstance(warning, CellsFilled) else str(warning)


def _training_rows(fitted: Estimator, arguments: dict[str, Any]) -> Observations | None:
    """Return the observations of a table if the model was fitted to a large part of them."""
    try:
        with quiet():
            seen = fitted._observe(**arguments)
    except InputError:  # No model can be fitted to it, as to one class alone.
        return None
    return None if has_training_rows(fitted._model, seen) is False else seen


def _joint(again: Estimator, arguments: dict[str, Any]) -> Estimator:
    own = registry().resolve("strategy", again.strategy).hyperparameters()
    params = {name: value for name, value in (again.params or {}).items() if name not in own}
    fitted: Estimator = clone(again).set_params(strategy="joint", params=params).fit(**arguments)
    return fitted
