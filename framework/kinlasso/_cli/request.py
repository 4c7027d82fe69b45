"""Translation of the shared options into an estimator and the arguments of its `fit`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from kinlasso._cli.files import check_same_rows, open_data
from kinlasso._cli.options import Options, Reading, assigned, listed
from kinlasso._cli.outcome import choose_family, read_y
from kinlasso._errors import InputError, warn_about_data
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.arguments import models_classes
from kinlasso._input.cells import warn_of_lookalikes
from kinlasso._input.tables import Kind, Table
from kinlasso._input.tables.by_feature import read_coefficients, read_groups
from kinlasso._input.tables.table import as_integers
from kinlasso._model.file import is_model_file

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

    The lists "na" and "event_value" hold the codes by which the table was read.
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
        return frame.cast(dict.fromkeys(self.text, pl.Categorical))

    def X(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([frame[name] for name in self.features])


def read_request(options: Options, only: Sequence[str] = (), optional: Sequence[str] = ()) -> Request:
    """Read the files that the options name, and announce the family if it follows from y.

    The features are the columns in `only`, or by default all that have no other role. The table may
    lack the columns of the roles in `optional`.
    """
    matrix, table = open_data(
        options.data,
        options.rows,
        sheet=options.sheet,
        decimal=options.decimal,
        na=options.na,
        transpose=options.transpose,
    )
    if table is None:
        raise InputError(
            f"{options.data} holds only features. Give y and the task in a table, with --rows FILE."
        )
    for role in optional:
        if (name := getattr(options, role)) and table.get(name) is None:
            warn_about_data(f"{table.path} has no column {name!r}, so it is read without --{role}.")
            options = replace(options, **{role: None})  # type: ignore[arg-type]
    columns = Columns.of(options, table, only, has_features=matrix is None)
    roles, frame = columns.roles, columns.typed(table.read(columns.kinds))
    if matrix is not None:
        check_same_rows(matrix, table, len(frame))

    y = read_y(table, frame, roles)
    for name in (roles["task"], *roles["y"]):
        if name and frame[name].dtype in (pl.String, pl.Categorical):
            warn_of_lookalikes(name, frame[name].drop_nulls().unique(maintain_order=True))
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
    given["na"] = [*fitted._roles.get("na", ()), *(reading.na or ())]
    if (task := given.pop("name")) is not None:
        given["task"] = None
    options = Options(data, **given)
    if isinstance(fitted.task_column, str) and task is None:
        options = replace(options, task=options.task or fitted.task_column)
    needed = {
        "y": True,
        "task": model.layout == "long" and task is None,
        "event": model.outcome == "survival",
        "start": model.late_entry,
        "offset": model.needs_offset,
    }
    if unknown := [f"--{role}" for role, wanted in needed.items() if wanted and not getattr(options, role)]:
        if unknown == ["--task"]:
            raise InputError("Give --task, the column of each row's task, or --name, the task of all rows.")
        raise InputError(f"A model made in Python does not know its columns. Give {' and '.join(unknown)}.")

    text = [name for name, levels in encoder.levels.items() if levels and encoder.named]
    options = replace(options, family=model.family, text=text)
    # Other rows need not share the training table's design, but a binomial weight is a number of trials.
    design = ["groups"] if model.outcome == "proportion" else ["groups", "weight"]
    optional = [role for role in design if not getattr(reading, role)]
    arguments = read_request(options, encoder.columns if encoder.named else (), optional).arguments
    X = arguments["X"]
    if task is not None:
        arguments["task"] = as_integers(pl.repeat(task, X.shape[0], eager=True))
    if X.shape[1] != len(encoder.columns):
        raise InputError(
            f"The model was fitted to {len(encoder.columns):,} columns, but {options.data} has"
            f" {X.shape[1]:,} besides y, the task and the like."
        )
    if isinstance(X, pl.DataFrame):
        X.columns = list(encoder.columns)
    return arguments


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
    if not roles["event"] and (options.start or options.event_value):
        raise InputError(
            f"--{'start' if options.start else 'event-value'} is for survival, and needs --event."
        )
    return roles | {"na": options.na or [], "event_value": options.event_value or []}


def _number_or_word(text: str | None) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


def _settings(options: Options, column: Callable[[str], str | None], labels: set[str]) -> dict[str, Any]:
    def renamed(by_feature: Mapping[str, float]) -> dict[str, float]:
        return {column(name) or name: value for name, value in by_feature.items()}

    lower, upper = renamed(assigned("--lower", options.lower)), renamed(assigned("--upper", options.upper))
    plugins = "penalty", "solver", "criterion", "tuner"
    same_name = *plugins, "unknown_task", "cv", "one_se", "relax", "scale_tasks", "tol", "max_iter"
    settings = {name: getattr(options, name) for name in same_name} | {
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
