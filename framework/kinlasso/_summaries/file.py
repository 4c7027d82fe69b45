"""The summary file: JSON text that a person can read. docs/summaries.md describes the format."""

import hashlib
import json
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, TypeAdapter, ValidationError

from kinlasso._data.arrays import Label
from kinlasso._data.sample import Sample
from kinlasso._errors import InputError
from kinlasso._input.limits import check_limit
from kinlasso._input.roles import Roles
from kinlasso._interfaces.family import Family
from kinlasso._summaries.moments import Moments
from kinlasso._summaries.reduction import Facts, Notes, Reduction
from kinlasso._summaries.variables import Kind, Variable, Variables

FORMAT = 2
"""Format 1 lacks some fields, and its rounds were made from single rows."""
_MARK = "kinlasso_summary_format"


def _without_nulls(roles: Any) -> Any:
    return {name: own for name, own in roles.items() if own is not None} if isinstance(roles, dict) else roles


@dataclass(frozen=True, kw_only=True)
class Heading:
    """What a summary is of, and how it was made."""

    family: str
    loss: str = ""
    """The family's loss with the values of its fields, if it has any."""
    round: int
    start: str
    """The digest of the model at which this round was made, or nothing in the first."""
    outcome: tuple[str, ...]
    classes: tuple[Label, ...] | None
    event: Label | None = None
    late_entry: bool
    min_count: int
    rows_per_feature: float
    roles: Annotated[Roles, BeforeValidator(_without_nulls)]


@dataclass(frozen=True)
class _Moments:
    weight: float
    mean: list[float]
    scatter: list[list[float]]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Task(Notes):
    task: Label
    rows: int
    plain: _Moments
    working: _Moments | None = None


@dataclass(frozen=True)
class _Body:
    columns: tuple[str, ...]
    named: bool
    terms: list[tuple[str, Kind, str, float]]
    tasks: list[_Task]


def loss_text(family: Family) -> str:
    return repr(family.loss) if len(family.loss) else ""


def to_text(heading: Heading, found: Reduction) -> str:
    variables = found.plain.variables
    body = _Body(
        variables.columns,
        variables.named,
        [(*one, fill) for one, fill in variables.fills.items()],
        [_stored_task(found, t) for t in range(len(found.plain.tasks))],
    )
    content = {
        _MARK: FORMAT,
        **TypeAdapter(Heading).dump_python(heading),
        **TypeAdapter(Facts).dump_python(found),
        **TypeAdapter(_Body).dump_python(body, exclude_defaults=True),
    }
    for task in content["tasks"] if found.working else ():
        task.setdefault("deviance", 0.0)
    content["sha256"] = _checksum(content)
    lines = (f' "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read(path: str | os.PathLike[str]) -> tuple[Heading, Reduction]:
    check_limit("summary bytes", os.path.getsize(path), str(path))
    try:
        content = json.loads(Path(path).read_bytes())
        version, checksum = content[_MARK], content.pop("sha256")
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a summary, or not a whole one. `summarize` makes them.") from error
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has summary format {version!r}, and this kinlasso reads up to {FORMAT}. Upgrade it."
        )
    try:
        if checksum != _checksum(content):
            raise ValueError("its checksum does not match")
        return TypeAdapter(Heading).validate_python(content), _reduction(content)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error
    except ValueError as error:
        why = (
            f"its field {error.errors()[0]['loc'][0]!r} is wrong"
            if isinstance(error, ValidationError)
            else error
        )
        raise InputError(
            f"{path} was changed or damaged after it was made ({why}). Ask for it again."
        ) from error


def _checksum(content: dict[str, Any]) -> str:
    """Digest the values and not the bytes, so that a mail program may change the ends of the lines."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _stored_task(found: Reduction, t: int) -> _Task:
    def stored(moments: Moments) -> _Moments:
        _, mass, mean, scatter = moments.sample(t)
        return _Moments(mass, mean.tolist(), scatter.tolist())

    task, working = found.plain.tasks[t], stored(found.working) if found.working else None
    rows = int(found.plain.rows[t, 0])
    return _Task(task=task, rows=rows, plain=stored(found.plain), working=working, **vars(found.notes[task]))


def _reduction(content: dict[str, Any]) -> Reduction:
    body, facts = TypeAdapter(_Body).validate_python(content), TypeAdapter(Facts).validate_python(content)
    fills = {Variable(column, kind, level): fill for column, kind, level, fill in body.terms}
    variables, width = Variables(body.columns, body.named, fills), len(fills) + 2
    check_limit("moments", len(body.tasks) * width**2)

    def moments(stored: list[_Moments | None]) -> Moments:
        samples = [
            Sample(
                task.rows, own.weight, np.reshape(own.mean, width), np.reshape(own.scatter, (width, width))
            )
            for task, own in zip(body.tasks, stored, strict=True)
            if own
        ]
        if not 0 < len(samples) == len(body.tasks):
            raise ValueError("it lacks some moments")
        return Moments.of_samples(variables, [own.task for own in body.tasks], samples)

    known = dict(vars(facts))
    if "weight_kind" not in content and any(own.rows != own.plain.weight for own in body.tasks):  # Format 1.
        known["weight_kind"] = "counts" if facts.whole_weights else "sampling"
    working = [own.working for own in body.tasks]
    return Reduction(
        plain=moments([own.plain for own in body.tasks]),
        working=moments(working) if any(working) else None,
        notes={own.task: _notes(own) for own in body.tasks},
        **known,
    )


def _notes(task: _Task) -> Notes:
    return Notes(**{own.name: getattr(task, own.name) for own in fields(Notes)})
