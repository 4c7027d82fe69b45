"""Reads the small tables that give each feature's group or coefficient."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kinlasso._errors import InputError
from kinlasso._input.tables import Kind, open_table
from kinlasso._printing import BASELINE, INTERCEPT, unescaped


def read_groups(path: Path) -> dict[str, list[str]]:
    """Read each group's features from the columns `feature` and `group`. An empty group means none."""
    groups: dict[str, list[str]] = {}
    for feature, group in _pairs(path, "group", "label"):
        if group is not None:
            groups.setdefault(group, []).append(feature)
    return groups


def read_coefficients(path: Path, decimal: str | None = None) -> dict[str, float]:
    """Read the columns `feature` and `coefficient`, without the intercept or baseline, which tasks fit."""
    coefficients: dict[str, float] = {}
    for feature, coefficient in _pairs(path, "coefficient", "number", decimal):
        if feature in coefficients:
            raise InputError(f"{path} gives {feature!r} twice. Keep one task's rows, or give the model file.")
        if feature.lower() != INTERCEPT and not feature.startswith(BASELINE):
            coefficients[feature] = coefficient
    return coefficients


def _pairs(path: Path, name: str, kind: Kind, decimal: str | None = None) -> Iterator[tuple[str, Any]]:
    table = open_table(path, decimal=decimal)
    feature, value = (
        table.find(column, f"(it needs 'feature' and {name!r})") for column in ("feature", name)
    )
    for frame in table.batches({feature: "label", value: kind}):
        values = table.require(frame[value]) if kind == "number" else frame[value]
        yield from zip(map(unescaped, table.require(frame[feature])), values, strict=True)
