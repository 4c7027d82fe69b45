"""What each column of a table is for, and how it is read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from kinlasso._cli.options import FileOptions, TableOptions, listed
from kinlasso._data.arrays import Matrix
from kinlasso._errors import InputError
from kinlasso._input.roles import Roles
from kinlasso._input.tables import Kind, Table
from kinlasso._input.tables.stacked import StackedTable
from kinlasso._input.tables.table import as_integers, as_labels
from kinlasso._input.task_order import Declared
from kinlasso._model import Model

_KINDS: dict[str, Kind] = {
    "task": "label",
    "event": "any",
    "start": "number",
    "groups": "label",
    "weight": "number",
    "offset": "number",
}
"""How the column of each role but y is read."""


@dataclass(frozen=True)
class Columns:
    """The columns that are read from one table."""

    roles: Roles
    features: dict[str, str]
    """The table's column for each column of X. There are none if a sparse matrix holds the features."""
    kinds: dict[str, Kind]
    text: list[str]
    """The columns of categories, whether or not they look like numbers."""
    order: str | None = None

    @classmethod
    def of(cls, options: TableOptions, table: Table, has_features: bool = True) -> Self:
        """Choose the columns for a fit. Each is a feature unless it has a role or is dropped."""
        roles = find_roles(given_roles(options, Roles()), table)
        others = {*roles.columns, *_find_all(table, "--drop", options.drop), *table.row_names}
        features = {name: name for name in table.columns if name not in others} if has_features else {}
        if has_features and not features:
            raise InputError(f"{table.path} has no column left to use as a feature.")
        kinds = _kinds(roles, "any")
        kinds.update(dict.fromkeys(features, "any"))
        text = [name for name in _find_all(table, "--text", options.text) if kinds.get(name) == "any"]
        kinds.update(dict.fromkeys(text, "label"))
        return cls(roles, features, kinds, text)

    @classmethod
    def for_model(
        cls, model: Model, roles: Roles, table: Table, has_features: bool, kept: Collection[str] = ()
    ) -> Self:
        """Choose the columns for a saved model, and the `kept` ones.

        The model knows which columns are numbers, even if these rows hold only labelled values.
        """
        features = _model_columns(model, table, {*roles.columns, *kept}) if has_features else {}
        text = [own for name, own in features.items() if name in model.schema.levels]
        kinds: dict[str, Kind] = dict.fromkeys(kept, "label")
        kinds |= _kinds(roles, "any" if model.classes else "number")
        kinds |= {own: "label" if name in model.schema.levels else "number" for name, own in features.items()}
        return cls(roles, features, kinds, text)

    def with_order(self, table: Table, name: str | None) -> Self:
        """Read the rows' times too. Their column keeps any other use that it has."""
        if name is None:
            return self
        order = table.find(name, "for --order")
        if order in {*self.roles.y, self.roles.event}:
            raise InputError(f"Column {order!r} is the outcome, so it cannot be --order.")
        return replace(self, kinds=self.kinds | {order: self.kinds.get(order, "any")}, order=order)

    def read(self, table: Table, matrix: Matrix | None) -> pl.DataFrame:
        """Read the whole table, which has a row for each of the matrix's."""
        frame = table.read(self.kinds or {table.columns[0]: "label"})
        if matrix is not None and len(frame) != matrix.shape[0]:
            raise InputError(
                f"{table.path} has {len(frame):,} rows, but the sparse matrix has {matrix.shape[0]:,}."
            )
        return self.typed(frame)

    def typed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Make the columns of text categorical."""
        return frame.cast({name: pl.Categorical for name in self.text if frame[name].dtype != pl.Enum})

    def task_order(self, table: Table) -> Declared:
        """Return the order that a table which has been read declares for its tasks."""
        return Declared(table.declared_order(self.roles.task) if self.roles.task else ())

    def X(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([frame[own].alias(name) for name, own in self.features.items()])

    def arguments(self, table: Table, frame: pl.DataFrame, matrix: Matrix | None) -> dict[str, Any]:
        """Return the arguments of `fit` but y."""
        roles = self.roles
        return {
            "X": self.X(frame) if matrix is None else matrix,
            "task": roles.task and as_integers(as_labels(frame[roles.task])),
            "groups": roles.groups and frame[roles.groups],
            "sample_weight": roles.weight and table.require(frame[roles.weight]),
            "offset": roles.offset and table.require(frame[roles.offset]),
        }


def given_roles(options: FileOptions, defaults: Roles) -> Roles:
    """Return the roles as the options spell them."""
    given: dict[str, Any] = {}
    for role in vars(defaults):
        if (value := getattr(options, role, None)) is not None:
            given[role] = tuple(value) if isinstance(value, list) else value
    return replace(defaults, **given)


def find_roles(given: Roles, table: Table) -> Roles:
    """Return the roles as the table spells them, and refuse those that contradict each other."""
    if isinstance(table, StackedTable):
        given = replace(given, task=table.task)
    y = tuple(_find_all(table, "--y", list(given.y)))
    found: dict[str, Any] = {
        role: table.find(name, f"for --{role}")
        for role in _KINDS
        if (name := getattr(given, role)) is not None
    }
    earlier: dict[str, str] = {}
    for role, name in (*(("y", name) for name in y), *found.items()):
        # Folds may well keep whole tasks together, so --groups can share its column.
        if name in earlier and (earlier[name], role) != ("task", "groups"):
            raise InputError(f"Column {name!r} is given as both --{earlier[name]} and --{role}.")
        earlier[name] = role
    if len(y) > 1 and (clash := next((role for role in ("task", "event") if role in found), None)):
        raise InputError(
            f"With several --y each column is a task, which does not go with --{clash}."
            " For survival, give the time as --y and the status as --event."
        )
    if given.start and not given.event:
        raise InputError("--start is for survival, and needs --event.")
    return replace(given, y=y, **found)


def _kinds(roles: Roles, y: Kind) -> dict[str, Kind]:
    others = {name: kind for role, kind in _KINDS.items() if (name := getattr(roles, role))}
    return dict.fromkeys(roles.y, y) | others


def _find_all(table: Table, flag: str, names: list[str] | None) -> list[str]:
    return [table.find(name, f"for {flag}") for name in listed(names, table.get)]


def _model_columns(model: Model, table: Table, others: set[str]) -> dict[str, str]:
    """Match the model's columns to the table's by name or, without names, in order among all but `others`."""
    schema = model.schema
    left_out = set(schema.left_out)
    used = [name for name in schema.columns if name not in left_out]
    if schema.named:
        needed = dict(zip(schema.columns, schema.columns_of(model.needed), strict=True))
        used = [name for name in used if needed[name] or table.get(name)] or used[:1]
        return {name: table.find(name, "to give the model") for name in used}
    for labels in schema.columns, schema.labels:
        if labels and all(map(table.get, labels)):
            return {name: table.find(own, "") for name, own in zip(schema.columns, labels, strict=True)}
    rest = [name for name in table.columns if name not in others and name not in table.row_names]
    if len(rest) != len(schema.columns):
        raise InputError(
            f"The model was fitted to {len(schema.columns):,} columns without names, which are matched in"
            f" order, but {table.path} has {len(rest):,} besides y, the task and the like."
        )
    return dict(zip(schema.columns, rest, strict=True))
