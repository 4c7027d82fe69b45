"""A table that is read for a saved model, by the roles that the model remembers."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from kinlasso._cli.columns import Columns, find_roles, given_roles
from kinlasso._cli.files import open_labelled
from kinlasso._cli.options import EvaluateOptions, PredictOptions, RefitOptions
from kinlasso._cli.outcome import censored_outcomes, outcomes
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.cells import as_text
from kinlasso._input.order import date_column
from kinlasso._input.roles import Roles
from kinlasso._input.suspects.identifiers import names_a_date
from kinlasso._input.tables import WORKBOOKS, Table
from kinlasso._input.tables.table import as_integers
from kinlasso._interfaces.baselines import Baselines
from kinlasso._model import Model
from kinlasso._model.table import OrderColumn

_Options = TypeVar("_Options", bound=PredictOptions)


def as_at_fit(options: _Options, roles: Roles, data: Path) -> tuple[_Options, str | None]:
    """Add a model's codes for missing values and, unless the tasks are given, its way of finding them.

    In that case, also return the column that --task-from made at fit, which a new table may have already.
    """
    if options.name and options.task_from:
        raise InputError("Give --task-from or --name, but not both.")
    options = replace(options, na=[*roles.na, *(options.na or ())])
    if options.name or options.task or options.task_from or options.transpose or not roles.task_from:
        return options, None
    by_sheet = roles.task_from == "sheet" and data.suffix.lower() in WORKBOOKS
    return replace(options, task_from="sheet" if by_sheet else "file"), roles.task


def remembered_roles(fitted: TransferRegressor | TransferClassifier) -> Roles:
    """Return a model's roles, with those that a fit in Python has shown."""
    roles, training = fitted._model.schema.roles, fitted._model.training
    return replace(
        roles,
        task=roles.task or (fitted.task_column if isinstance(fitted.task_column, str) else None),
        groups=roles.groups or (training.groups_column if training else None),
        event_value=roles.event_value
        or (() if fitted.event_value is None else (as_text(fitted.event_value),)),
    )


def read_for(
    fitted: TransferRegressor | TransferClassifier, data: Path, options: EvaluateOptions
) -> dict[str, Any]:
    """Return the arguments of `fit`, with the model's features under their names and no other column."""
    return read_with_dates(fitted, data, options)[0]


def read_with_dates(
    fitted: TransferRegressor | TransferClassifier, data: Path, options: EvaluateOptions
) -> tuple[dict[str, Any], str | None]:
    """Return the arguments of `fit`, and any column that dates the rows, though the model may lack it.

    The task is taken out of X and the events are marked, so the estimator is set not to do that again.
    """
    model, family = fitted._model, fitted._model.family
    options, task_at_fit = as_at_fit(options, model.schema.roles, data)
    given = given_roles(options, remembered_roles(fitted))
    given = given if options.name is None else replace(given, task=None)
    _require_roles(model, given, has_task=options.name is not None or bool(options.task_from))
    matrix, table = open_labelled([data], options, len(model.schema.columns), task_at_fit)
    roles = find_roles(_without_none(given, table), table)
    columns = Columns.for_model(model, roles, table, has_features=matrix is None)
    if taken := set(roles.outcome_columns).intersection(columns.features.values()):
        raise InputError(f"Column {min(taken)!r} is a feature of the model, so it cannot be the outcome.")
    aside = []
    if isinstance(options, RefitOptions):
        known = model.parts.get(OrderColumn)
        columns = columns.with_order(table, options.order or (table.get(known.column) if known else None))
        aside = [own for own in map(table.get, model.schema.left_out) if own and own not in columns.kinds]
        columns = replace(columns, kinds=columns.kinds | dict.fromkeys(aside, "any"))
    frame = columns.read(table, matrix)

    arguments = columns.arguments(table, frame, matrix)
    arguments["y"] = censored_outcomes(frame, roles, family, True) if roles.event else outcomes(frame, roles)
    if columns.order:
        arguments["order"] = frame[columns.order]
    if options.name is not None:
        arguments["task"] = as_integers(pl.repeat(options.name, len(frame), eager=True))
    if given.weight and not roles.weight:
        arguments["sample_weight"] = 1
    if given.groups and not roles.groups:
        arguments["groups"] = False
    if matrix is None and model.schema.named:
        arguments["X"] = _with_left_out(arguments["X"], model)
    fitted.set_params(task_column=None, event_value=None if family.is_censored else fitted.event_value)
    named = next((name for name in table.columns if names_a_date(name, False)), None)
    return arguments, (date_column(frame.select(aside)) if aside else None) or named


def _require_roles(model: Model, given: Roles, has_task: bool) -> None:
    family = model.family
    needed = {
        "y": True,
        "task": model.layout == "long" and not has_task,
        "event": family.is_censored,
        "start": Baselines in model.parts and model.parts[Baselines].late_entry,
        "offset": model.needs_offset,
    }
    unknown = [f"--{role}" for role, wanted in needed.items() if wanted and not getattr(given, role)]
    if unknown == ["--task"]:
        raise InputError("Give --task, the column of each row's task, or --name, the task of all rows.")
    if unknown:
        raise InputError(f"A model made in Python does not know its columns. Give {' and '.join(unknown)}.")
    if given.event and not family.is_censored:
        raise InputError(f"--event is for survival, and this model's family is {model.link.name}.")
    if given.event_value and not given.event and (len(given.event_value) > 1 or not model.classes):
        raise InputError("--event-value names one of y's two classes, or else goes with --event.")


def _without_none(roles: Roles, table: Table) -> Roles:
    """Take `--weight none` and `--groups none` out of the roles, and refuse a table that lacks either."""
    for role in "weight", "groups":
        if (name := getattr(roles, role)) and table.get(name) is None:
            if name != "none":
                table.find(name, f"for --{role} (to do without, give --{role} none)")
            roles = replace(roles, **{role: None})  # type: ignore[arg-type]
    return roles


def _with_left_out(X: pl.DataFrame, model: Model) -> pl.DataFrame:
    """Put an empty column for each that the model left out, since its settings may refer to those."""
    columns = {column.name: column for column in X}
    columns |= dict.fromkeys(model.schema.left_out, pl.repeat(None, len(X), eager=True))
    return pl.DataFrame({name: columns[name] for name in model.schema.columns if name in columns})
