"""Matching of a pretrained model's coefficients, by name, to the features of the data."""

import os
from collections.abc import Mapping, Sequence
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, counted, first_few, nearest, recorded, warn, warn_about_data
from kinlasso._input.frames import match_labels
from kinlasso._input.labels import places
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import find_spelt
from kinlasso._model.file import read
from kinlasso._model.model import Model


def match_lender(place: str, lender: Any, schema: Schema, seen: Observations) -> Floats:
    """Match one of several models, which may have features that the data lacks. Errors say which it is."""
    name = str(lender) if isinstance(lender, str | os.PathLike) else place
    try:
        with recorded() as caught:
            coef = match_pretrained(lender, schema, seen, lenient=True)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    for warning in caught:
        warn(type(warning.message)(f"{name}: {warning.message}"), stacklevel=2)
    return coef


def match_pretrained(pretrained: Any, schema: Schema, seen: Observations, *, lenient: bool = False) -> Floats:
    """Return coefficients, outputs × features in the user's units, from a model, a file or a mapping."""
    if isinstance(pretrained, str | os.PathLike):
        model, stored = read(pretrained)
        given = _of_model(model, stored.get("arguments", {}).get("pretrained") is not None, schema, seen)
    elif hasattr(pretrained, "_model"):
        given = _of_model(pretrained._model, pretrained.pretrained is not None, schema, seen)
    elif hasattr(pretrained, "items"):
        given = {schema.column_labelled(key) or _name(key): value for key, value in pretrained.items()}
        given = dict(zip(_respelt(list(given), schema), given.values(), strict=True))
    else:
        raise InputError(
            "pretrained must be a fitted model, its file, or a mapping from feature to coefficient."
        )

    place = {name: j for j, name in enumerate(schema.names)}
    coef = np.zeros((seen.n_outputs, len(place)))
    absent = [name for name in given if name not in place]
    # That a site has no row with some level of a text column is no mismatch.
    levels = tuple(f"{column}=" for column in schema.levels)
    unknown = [name for name in absent if not str(name).startswith(levels)]
    if unknown and not (lenient and len(absent) < len(given)):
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


def _names_in(schema: Schema, lender: Schema) -> Sequence[str]:
    """Return the names that the lender's features have in the data."""
    if (found := match_labels(lender, schema)) is None:
        names = list(compress(schema.names, ~schema.is_shaped))
        if len(lender.names) != len(names):
            raise InputError(
                f"The pretrained model has {len(lender.names)} features and the data {len(names)}."
                " Without names on both sides they are matched by position."
            )
        return names
    columns = [own if j is None else schema.columns[j] for own, j in zip(lender.labels, found, strict=True)]
    pairs = zip(lender.names, lender.origins, strict=True)
    return [columns[j] + name.removeprefix(lender.columns[j]) for name, j in pairs]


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


def _of_model(model: Model, was_pretrained: bool, schema: Schema, seen: Observations) -> Mapping[str, Floats]:
    _check_outcome(model, seen)
    if (shaped := model.schema.is_shaped).any():
        raise InputError(
            f"The pretrained model has a curve or a pair, {model.schema.names[shaped.argmax()]!r}, which was"
            " learnt from its own rows. Only lines and levels can be lent."
        )
    names = _respelt(_names_in(schema, model.schema), schema)
    if new := sorted(set(schema.names) - set(names)):
        listed = first_few(map(repr, new))
        warn_about_data(
            f"The pretrained model lacks features that the data has, which start from 0: {listed}."
        )
    # The pooled stage of a pretrained model is only what it was given, not what it learnt.
    lent = np.average(model.coef, axis=0, weights=model.rows) if was_pretrained else model.pooled_coef
    return {name: coef for name, coef in zip(names, lent.T, strict=True) if coef.any()}
