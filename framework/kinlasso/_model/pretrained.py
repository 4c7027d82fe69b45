"""Matching of a pretrained model's coefficients, by name, to the features of the data."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, counted, first_few, nearest, quiet, recorded, warn, warn_about_data
from kinlasso._input.frames import match_labels
from kinlasso._input.labels import places
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.term import Basis, Knots, Levels, Line, Product
from kinlasso._model.file import read
from kinlasso._model.model import Model
from kinlasso._model.shapes import forms

_SHAPED = re.compile(r"([^:]+) \([^()]+ (\d+|at .+)\)(:|$)")
"""The name of a feature such as `age (curve 1)`, or of a value such as `age (curve at 40)`."""


class Loan(dict[str, Any]):
    """What a saved model was lent, by feature. Its `schema` defines the curves and pairs among them."""

    def __init__(self, coefficients: Mapping[str, Any], schema: Schema) -> None:
        super().__init__(coefficients)
        self.schema = schema


def lent_bases(pretrained: Any, schema: Schema) -> tuple[Basis, ...]:
    """Return the bases to add to a schema, so that it has the curves and pairs of the pretrained models."""
    several = isinstance(pretrained, list | tuple)
    found: dict[tuple[str, ...], Basis] = {}
    for k, lender in enumerate(pretrained if several else [pretrained]):
        with quiet():
            bases = _loan(lender, f"pretrained[{k}]" if several else "pretrained", schema)[1]
        found |= {basis.names: basis for basis in bases if basis.names[0] not in schema.features_by_name}
    return tuple(found.values())


def match_lender(place: str, lender: Any, schema: Schema, seen: Observations) -> Floats:
    """Match one of several models, which may have features that the data lacks. Errors say which it is."""
    name = str(lender) if isinstance(lender, str | os.PathLike) else place
    try:
        with recorded() as caught:
            coef = match_pretrained(lender, schema, seen, place)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    for warning in caught:
        warn(type(warning.message)(f"{name}: {warning.message}"), stacklevel=2)
    return coef


def match_pretrained(pretrained: Any, schema: Schema, seen: Observations, among: str = "") -> Floats:
    """Return coefficients, outputs × features in the user's units, from a model, a file or a mapping.

    For one of several models, `among` says which it is.
    """
    given, bases = _loan(pretrained, among or "pretrained", schema, seen)
    if lacking := [basis for basis in bases if basis.names[0] not in schema.features_by_name]:
        listed = first_few(dict.fromkeys(repr(":".join(basis.columns)) for basis in lacking))
        warn_about_data(
            f"This fit is linear, so it leaves out the pretrained model's curves and pairs: {listed}."
        )
        unlent = {name for basis in lacking for name in basis.names}
        given = {name: value for name, value in given.items() if name not in unlent}
    place = {name: j for j, name in enumerate(schema.names)}
    coef = np.zeros((seen.n_outputs, len(place)))
    absent = [name for name in given if name not in place]
    # That a site has no row with some level of a text column is no mismatch.
    levels = tuple(f"{column}=" for column in schema.levels)
    unknown = [name for name in absent if not str(name).startswith(levels)]
    if unknown and not (among and len(absent) < len(given)):
        raise InputError(
            f"pretrained has {counted(len(unknown), 'feature')} that the data lacks:"
            f" {first_few(map(repr, unknown))}.{nearest(unknown[0], place)}"
        )
    if absent:
        names = first_few(map(repr, absent))
        what = "features" if unknown else "levels"
        warn_about_data(f"pretrained has {what} that the data lacks, which are left out: {names}.")
    for name in given.keys() & place.keys():
        value = np.atleast_1d(given[name])
        if value.shape != (seen.n_outputs,) or value.dtype.kind not in "fiu" or not np.isfinite(value).all():
            wanted = counted(seen.n_outputs, "finite number")
            raise InputError(f"pretrained needs {wanted} for {name!r}, not {given[name]!r}.")
        coef[:, place[name]] = value
    return coef


def _loan(
    lender: Any, title: str, schema: Schema, seen: Observations | None = None
) -> tuple[dict[str, Any], list[Basis]]:
    """Return a lender's coefficients by their names in the data, and the bases of its curves and pairs."""
    if isinstance(lender, str | os.PathLike):
        model, stored = read(lender)
        was_pretrained = stored.get("arguments", {}).get("pretrained") is not None
    elif hasattr(lender, "_model"):
        model, was_pretrained = lender._model, lender.pretrained is not None
    else:
        return _of_mapping(lender, schema)
    if seen:
        _check_outcome(model, seen)
    theirs = model.schema
    # The pooled stage of a pretrained model is only what it was given, not what it learnt.
    lent = np.average(model.coef, axis=0, weights=model.rows) if was_pretrained else model.pooled_coef
    renamed = _names_in(schema, theirs)
    renamed = dict(zip(renamed, _respelt(list(renamed.values()), schema), strict=True))
    if new := sorted(set(_default_names(schema)) - set(renamed.values())):
        listed = first_few(map(repr, new))
        warn_about_data(
            f"The pretrained model lacks features that the data has, which start from 0: {listed}."
        )
    names, bases = [renamed.get(name, name) for name in theirs.names], []
    shaped = theirs.is_shaped & lent.any(axis=0)
    for basis, own in theirs.blocks:
        if shaped[own].any():
            moved = _moved(basis, _columns_in(schema, theirs), schema, f"{title} ")
            names[own] = moved.names if moved else [f"{name} of {title}" for name in basis.names]
            bases += [moved] if moved else []
    return {name: coef for name, coef in zip(names, lent.T, strict=True) if coef.any()}, bases


def _of_mapping(lender: Any, schema: Schema) -> tuple[dict[str, Any], list[Basis]]:
    if lender is None:
        return {}, []
    if not hasattr(lender, "items"):
        raise InputError(
            "pretrained must be a fitted model, its file, or a mapping from feature to coefficient."
        )
    given = {schema.column_labelled(key) or _name(key): value for key, value in lender.items()}
    given = dict(zip(_respelt(list(given), schema), given.values(), strict=True))
    if isinstance(lender, Loan):
        shaped = lender.schema.is_shaped
        used = (b for b, own in lender.schema.blocks if shaped[own].any() and given.keys() & b.names)
        return given, [moved for basis in used if (moved := _moved(basis, {}, schema, ""))]
    found = {name: _SHAPED.search(str(name)) for name in given.keys() - set(_default_names(schema))}
    curved = {name: match[1] for name, match in found.items() if match and match[1] in schema.columns}
    if curved:  # Their names do not say enough about the knots and scales of the lender's rows.
        warn_about_data(
            "pretrained lends only its lines and levels, without the curves and pairs of"
            f" {first_few(map(repr, sorted(set(curved.values()))))}. Its model file would lend those."
        )
    return {name: value for name, value in given.items() if name not in curved}, []


def _moved(basis: Basis, columns: Mapping[str, str], schema: Schema, prefix: str) -> Basis | None:
    """Give a lender's basis the data's columns and levels, or return None if the data lacks a column.

    The `prefix` of its labels sets its features apart from those that the fit learns from its own rows.
    """
    found: list[Line | Levels | Knots] = []
    for form in forms(basis):
        column = columns.get(form.column, form.column)
        levels = schema.levels.get(column)
        if column not in schema.columns or levels == () or isinstance(form, Levels) != bool(levels):
            return None
        if isinstance(form, Levels) and levels:
            table = np.eye(len(form.levels)) if form.table is None else form.table
            rows = [0 * table[0] if k is None else table[k] for k in find_spelt(levels, form.levels)]
            form = replace(form, levels=levels, table=np.array(rows))
        form = replace(form, column=column)
        found.append(form if isinstance(form, Line) else replace(form, label=prefix + form.label))
    return Product(*found[:2]) if len(found) > 1 else found[0]


def _name(key: Any) -> Any:
    return str(key) if isinstance(key, Integral) else key


def _respelt(names: Sequence[Any], schema: Schema) -> list[Any]:
    """Spell the lender's levels as the data does, as `sex=male` for `sex=Male`. An exact match wins."""
    spelt, taken = {}, set(names)
    for column, levels in schema.levels.items():
        lent = [name for name in names if str(name).startswith(f"{column}=")]
        found = find_spelt([name.removeprefix(f"{column}=") for name in lent], levels)
        for name, place in zip(lent, found, strict=True):
            if place is not None and (own := f"{column}={levels[place]}") not in taken:
                spelt[name] = own
                taken.add(own)
    return [spelt.get(name, name) for name in names]


def _default_names(schema: Schema) -> list[str]:
    """Return the names of the lines and levels that the columns have without any term."""
    return list(replace(schema, bases=()).names)


def _columns_in(schema: Schema, lender: Schema) -> dict[str, str]:
    """Return the names that the lender's columns have in the data."""
    with quiet():
        found = match_labels(lender, schema)
    if found is None:
        return _names_in(schema, lender)
    pairs = zip(lender.columns, lender.labels, found, strict=True)
    return {name: label if j is None else schema.columns[j] for name, label, j in pairs}


def _names_in(schema: Schema, lender: Schema) -> dict[str, str]:
    """Return the names that the lender's lines and levels have in the data."""
    if match_labels(lender, schema) is None:
        theirs, ours = _default_names(lender), _default_names(schema)
        if len(theirs) != len(ours):
            raise InputError(
                f"The pretrained model has {len(theirs)} features and the data {len(ours)}."
                " Without names on both sides they are matched by position."
            )
        return dict(zip(theirs, ours, strict=True))
    columns, plain = _columns_in(schema, lender), replace(lender, bases=())
    pairs = ((name, plain.columns[j]) for name, j in zip(plain.names, plain.origins, strict=True))
    return {name: columns[column] + name.removeprefix(column) for name, column in pairs}


def _check_outcome(model: Model, seen: Observations) -> None:
    """Refuse a model whose coefficients are effects on another kind of outcome, or on other classes."""
    theirs, ours, classes = model.link, seen.family.stored, model.classes or ()
    if theirs.outcome != ours.outcome:
        raise InputError(
            f"The pretrained model predicts another kind of outcome: its family is {theirs.name!r}, and this"
            f" fit's is {ours.name!r}."
        )
    if places(seen.classes or (), classes) != list(range(len(classes))):
        raise InputError(f"The pretrained model has the classes {classes}, but y has {seen.classes}.")
