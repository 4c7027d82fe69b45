"""Translation of the shared options into an estimator and the arguments of its `fit`."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from kinlasso._cli.files import Source, check_same_rows
from kinlasso._cli.options import Options, Reading, as_is_setting, assigned, listed
from kinlasso._cli.outcome import choose_family, read_y
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.arguments import models_classes
from kinlasso._input.cells import as_text, folded
from kinlasso._input.features import Encoder
from kinlasso._input.tables import Kind, Table
from kinlasso._input.tables.by_feature import read_coefficients, read_groups
from kinlasso._input.tables.table import as_integers
from kinlasso._model.file import is_model_file
from kinlasso._model.prediction import needed_features

_ROLES: dict[str, Kind] = {
    "task": "label",
    "event": "any",
    "start": "number",
    "groups": "label",
    "weight": "number",
    "offset": "number",
}


@dataclass(frozen=True, eq=False)
class Request:
    """A request holds what the user asked for, with the files read."""

    arguments: dict[str, Any]
    """The arguments of `fit` or `compare`: X, y, task, sample_weight, offset and groups."""
    settings: dict[str, Any]
    """The arguments of the estimator's constructor, without `strategy` and `family`."""
    family: str
    roles: dict[str, Any]
    """The columns by their role: a list for "y", and a name or None for the other `_ROLES`.

    The lists "na" and "event_value" hold the codes by which the table was read, and "task_from" is there
    if sheets or files were the tasks.
    """

    def estimator(self, **settings: Any) -> TransferRegressor | TransferClassifier:
        """Make the estimator for this family. `settings` add to the user's, or replace them."""
        if models_classes(self.family, self.arguments["y"]):
            return TransferClassifier(**self.settings | settings)
        return TransferRegressor(family=self.family, **self.settings | settings)

    def save(self, fitted: TransferRegressor | TransferClassifier, path: Path) -> None:
        """Save the model with its columns' roles, so that `predict` and `report` need not be told them."""
        fitted._take_roles(self.roles)
        fitted.save(path)


@dataclass(frozen=True)
class Columns:
    """What each column of a table is for, and how it is read."""

    roles: dict[str, Any]
    features: list[str]
    text: list[str]
    kinds: dict[str, Kind]

    @classmethod
    def of(cls, options: Options, table: Table, only: Sequence[str] = (), has_features: bool = True) -> Self:
        roles = _roles(options, table)
        parts: dict[str, Kind] = dict.fromkeys(roles["y"], "any")
        parts |= {roles[role]: kind for role, kind in _ROLES.items() if roles[role]}
        dropped = {*_columns(table, "--drop", options.drop), *(() if only else table.row_names)}
        offered = (
            ([table.find(n, "to give the model") for n in only] or table.columns) if has_features else ()
        )
        features = [name for name in offered if name not in parts and name not in dropped]
        if has_features and not features:
            raise InputError(f"{table.path} has no column left to use as a feature.")
        kinds: dict[str, Kind] = parts | dict.fromkeys(features, "any")
        text = [name for name in _columns(table, "--text", options.text) if kinds.get(name) == "any"]
        kinds.update(dict.fromkeys(text, "label"))
        return cls(roles, features, text, kinds)

    def typed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Make the columns of --text categorical."""
        return frame.cast({name: pl.Categorical for name in self.text if frame[name].dtype != pl.Enum})

    def X(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([frame[name] for name in self.features])


def read_request(
    options: Options,
    only: Sequence[str] = (),
    optional: Container[str] = (),
    source: Source | None = None,
    numeric_y: bool = False,
) -> Request:
    """Read the files that the options name, and announce the family if it follows from y.

    The features are the columns in `only`, or by default all that have no other role. The table
    may lack those that are `optional`. A `source` is given for rows that a saved model is applied to.
    """
    new_rows, source = source is not None, source or Source.of(vars(options))
    matrix, table = source.open()
    if table is None:
        raise InputError(
            f"{options.data} holds only features. Give y and the task in a table, with --rows FILE."
        )
    if source.task_from:
        options = replace(options, task=source.task_column(table), task_from=source.task_from)  # type: ignore[arg-type]
    if new_rows:
        options = _with_design(options, table)
    if absent := {name for name in only if name in optional and not table.get(name)}:
        only = [name for name in only if name not in absent] or only
        options = replace(options, text=[name for name in options.text or () if name not in absent])
    columns = Columns.of(options, table, only, has_features=matrix is None)
    if new_rows:  # The model knows which columns are numbers, even if these rows hold only labelled values.
        numbers = [*(columns.features if only else ()), *(columns.roles["y"] if numeric_y else ())]
        columns.kinds.update({name: "number" for name in numbers if name not in columns.text})
    roles, frame = columns.roles, columns.typed(table.read(columns.kinds))
    if matrix is not None:
        check_same_rows(matrix, table, len(frame))

    y = read_y(table, frame, roles, new_rows)
    task = as_integers(frame[roles["task"]]) if roles["task"] else None
    arguments = {
        "X": columns.X(frame) if matrix is None else matrix,
        "y": y,
        "task": task,
        "groups": roles["groups"] and frame[roles["groups"]],
        "sample_weight": roles["weight"] and table.require(frame[roles["weight"]]),
        "offset": roles["offset"] and table.require(frame[roles["offset"]]),
    }
    labels = set(roles["y"] if task is None else frame[roles["task"]].unique())
    family = choose_family(options, y)
    return Request(arguments, read_settings(options, table.get, labels, family, y), family, roles)


def read_settings(
    options: Options, column: Callable[[str], str | None], labels: set[str], family: str, y: Any
) -> dict[str, Any]:
    """Return the estimator's arguments. `column` finds a loosely named column; `labels` are the tasks."""
    settings = _settings(options, column, labels)
    if options.event_value and not options.event:
        if len(options.event_value) > 1 or not models_classes(family, y):
            raise InputError("--event-value names one of y's two classes, or else goes with --event.")
        settings["event_value"] = options.event_value[0]
    if models_classes(family, y) and settings.pop("scale_tasks", False):
        raise InputError("--scale-tasks needs a y that is a real number: classes cannot be rescaled.")
    if options.class_weight:
        if not models_classes(family, y):
            raise InputError(f"--class-weight is for classes, and does not go with the family {family}.")
        balanced = options.class_weight == ["balanced"]
        settings["class_weight"] = (
            "balanced" if balanced else assigned("--class-weight", options.class_weight)
        )
    return settings


def read_again(
    fitted: TransferRegressor | TransferClassifier, data: Path, reading: Reading
) -> dict[str, Any]:
    """Return the arguments of `fit`, with the model's features under their names and no other column."""
    model, encoder = fitted._model, fitted._model.encoder
    given: dict[str, Any] = {name: own or fitted._roles.get(name, own) for name, own in vars(reading).items()}
    source = Source.of(vars(reading) | {"data": data}).as_at_fit(fitted._roles, reading.name)
    if (task := given.pop("name")) is not None:
        given["task"] = None
    if not given["groups"] and model.training:
        given["groups"] = model.training.groups_column
    if not given["event_value"] and fitted.event_value is not None:
        given["event_value"] = [as_text(fitted.event_value)]
    options = Options(data, **given)
    if isinstance(fitted.task_column, str) and task is None:
        options = replace(options, task=options.task or fitted.task_column)
    needed = {
        "y": True,
        "task": model.layout == "long" and task is None and not source.task_from,
        "event": model.outcome == "survival",
        "start": model.late_entry,
        "offset": model.needs_offset,
    }
    if unknown := [f"--{role}" for role, wanted in needed.items() if wanted and not getattr(options, role)]:
        if unknown == ["--task"]:
            raise InputError("Give --task, the column of each row's task, or --name, the task of all rows.")
        raise InputError(f"A model made in Python does not know its columns. Give {' and '.join(unknown)}.")

    text = [name for name, levels in encoder.levels.items() if levels and encoder.named]
    options = replace(options, family=model.link.name, text=text)
    used = [name for name in encoder.columns if encoder.levels.get(name) != () or not encoder.named]
    unneeded = set(used) - {encoder.columns[j] for j in encoder.origins[needed_features(model)]}
    numeric_y = model.outcome in ("real", "count", "survival")
    request = read_request(options, used if encoder.named else (), unneeded, source, numeric_y)
    arguments, X = request.arguments, request.arguments["X"]
    for role, name, none in ("weight", "sample_weight", 1), ("groups", "groups", False):
        if getattr(options, role) and not request.roles[role]:
            arguments[name] = none
    if model.outcome == "survival" and fitted.event_value is not None:  # The model will look for its label.
        label = as_text(fitted.event_value)
        status = pl.last().replace_strict({1: label, 0: f"not {label}"}, default=None)
        arguments["y"] = arguments["y"].with_columns(status)
    if task is not None:
        arguments["task"] = as_integers(pl.repeat(task, X.shape[0], eager=True))
    if not encoder.named and X.shape[1] != len(used):
        raise InputError(
            f"The model was fitted to {len(encoder.columns):,} columns, but {options.data} has"
            f" {X.shape[1]:,} besides y, the task and the like."
        )
    if isinstance(X, pl.DataFrame):
        arguments["X"] = _as_named_at_fit(X, encoder)
    return arguments


def _as_named_at_fit(X: pl.DataFrame, encoder: Encoder) -> pl.DataFrame:
    """Give the columns the model's names and order. Those that it left out are not read, and stay empty."""
    if not encoder.named:
        return X.rename(dict(zip(X.columns, encoder.columns, strict=True)))
    by_name = {folded(name): X[name] for name in X.columns} | {name: X[name] for name in X.columns}
    by_name |= {name: pl.repeat(None, len(X), eager=True) for name, own in encoder.levels.items() if not own}
    found = {name: by_name.get(name, by_name.get(folded(name))) for name in encoder.columns}
    return pl.DataFrame({name: column for name, column in found.items() if column is not None})


def _with_design(options: Options, table: Table) -> Options:
    """Take `--weight none` and `--groups none` out of the options, and refuse a table that lacks either."""
    for role in "weight", "groups":
        if (name := getattr(options, role)) and table.get(name) is None:
            if name != "none":
                table.find(name, f"for --{role} (to do without, give --{role} none)")
            options = replace(options, **{role: None})  # type: ignore[arg-type]
    return options


def _columns(table: Table, flag: str, names: list[str] | None) -> list[str]:
    return [table.find(name, f"for {flag}") for name in listed(names, table.get)]


def _roles(options: Options, table: Table) -> dict[str, Any]:
    roles: dict[str, Any] = {"y": _columns(table, "--y", options.y)}
    for role in _ROLES:
        name = getattr(options, role)
        roles[role] = None if name is None else table.find(name, f"for --{role}")
    flags: dict[str, str] = {}
    # Folds may well keep whole tasks together, so --groups can share its column.
    uses = [*(("y", name) for name in roles["y"]), *((role, roles[role]) for role in _ROLES)]
    for role, name in uses:
        if name in flags and (flags[name], role) != ("task", "groups"):
            raise InputError(f"Column {name!r} is given as both --{flags[name]} and --{role}.")
        if name is not None:
            flags[name] = role
    if len(roles["y"]) > 1 and (clash := next((role for role in ("task", "event") if roles[role]), None)):
        raise InputError(
            f"With several --y each column is a task, which does not go with --{clash}."
            " For survival, give the time as --y and the status as --event."
        )
    if options.start and not roles["event"]:
        raise InputError("--start is for survival, and needs --event.")
    stacked = {"task_from": options.task_from} if options.task_from else {}
    return roles | {"na": options.na or [], "event_value": options.event_value or []} | stacked


def _number_or_word(text: str | None) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


def _settings(options: Options, column: Callable[[str], str | None], labels: set[str]) -> dict[str, Any]:
    def renamed(by_feature: Mapping[str, float]) -> dict[str, float]:
        return {column(name) or name: value for name, value in by_feature.items()}

    lower, upper = renamed(assigned("--lower", options.lower)), renamed(assigned("--upper", options.upper))
    plugins = "penalty", "solver", "criterion", "tuner"
    same_name = (
        *plugins,
        "unknown_task",
        "cv",
        "one_se",
        "relax",
        "scale_tasks",
        "tol",
        "max_iter",
        "weight_kind",
    )
    settings = {name: getattr(options, name) for name in same_name} | {
        "as_is": as_is_setting(options, column),
        "n_jobs": options.jobs,
        "random_state": options.seed,
        "fit_intercept": not options.no_intercept,
        "standardize": not options.no_standardize,
        "max_features": _number_or_word(options.max_features),
        "forced": [column(name) or name for name in listed(options.force, column)] or None,
        "bounds": {name: (lower.get(name), upper.get(name)) for name in lower | upper} or None,
        "params": assigned("--set", options.assignments) or None,
        "penalty_weights": renamed(assigned("--penalty-weights", options.penalty_weights)) or None,
        "target": listed(options.target, labels.__contains__) or None,
        "sources": listed(options.sources, labels.__contains__) or None,
    }
    if path := options.feature_groups:
        groups = read_groups(path).items()
        settings["feature_groups"] = {group: [column(one) or one for one in some] for group, some in groups}
    if paths := options.pretrained:
        lenders = [p if is_model_file(p) else renamed(read_coefficients(p, options.decimal)) for p in paths]
        settings["pretrained"] = lenders if len(lenders) > 1 else lenders[0]
    return {name: value for name, value in settings.items() if value is not None}
