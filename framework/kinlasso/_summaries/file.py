"""The summary file: JSON text that a person can read. docs/methods/summaries.md describes the format."""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from kinlasso._data.sample import Sample
from kinlasso._errors import InputError
from kinlasso._input.limits import check_limit
from kinlasso._summaries.reduction import Facts, ReducedTask, Reduction, TaskFacts, check_size
from kinlasso._summaries.variables import Kind, Variable, Variables

FORMAT = 2
"""Format 1 lacks some fields, and its rounds were made from single rows."""
_MARK = "kinlasso_summary_format"


def to_text(found: Reduction) -> str:
    tasks = TypeAdapter(list[TaskFacts]).dump_python(list(found.tasks.values()), exclude_defaults=True)
    for stored, (label, task) in zip(tasks, found.tasks.items(), strict=True):
        stored |= {"task": label, "rows": task.whole.rows}
        for kind, own in zip(("plain", "working"), task.plain + task.working, strict=False):
            stored[kind] = {"weight": own.mass, "mean": own.mean.tolist(), "scatter": own.scatter.tolist()}
    content = {
        _MARK: FORMAT,
        **TypeAdapter(Facts).dump_python(found),
        "columns": found.variables.columns,
        "named": found.variables.named,
        "terms": [[*one, fill] for one, fill in found.variables.fills.items()],
        "tasks": tasks,
    }
    content["sha256"] = _checksum(content)
    lines = (f' "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read(path: str | os.PathLike[str]) -> Reduction:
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
        return _reduction(content)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error
    except (ValueError, LookupError, TypeError) as error:
        why = f"{error.errors()[0]['loc']} is wrong" if isinstance(error, ValidationError) else error
        raise InputError(
            f"{path} was changed or damaged after it was made ({why}). Ask for it again."
        ) from error


def _checksum(content: dict[str, Any]) -> str:
    """Digest the values and not the bytes, so that a mail program may change the ends of the lines."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _reduction(content: dict[str, Any]) -> Reduction:
    facts, stored = TypeAdapter(Facts).validate_python(content), content["tasks"]
    terms = TypeAdapter(list[tuple[str, Kind, str, float]]).validate_python(content["terms"])
    fills = {Variable(column, kind, level): fill for column, kind, level, fill in terms}
    variables, width = Variables(tuple(content["columns"]), content["named"], fills), len(fills) + 2
    check_size(len(stored), 1, len(variables))

    def samples(task: dict[str, Any], kind: str) -> tuple[Sample, ...]:
        if kind not in stored[0]:
            return ()
        own = task[kind]
        mean, scatter = np.reshape(own["mean"], width), np.reshape(own["scatter"], (width, width))
        return (Sample(int(task["rows"]), float(own["weight"]), mean.astype(float), scatter.astype(float)),)

    tasks = {
        own["task"]: ReducedTask(plain=samples(own, "plain"), working=samples(own, "working"), **vars(notes))
        for own, notes in zip(stored, TypeAdapter(list[TaskFacts]).validate_python(stored), strict=True)
    }
    found = Reduction(variables=variables, tasks=tasks, **vars(facts))
    if "weight_kind" in content or all(task.whole.rows == task.whole.mass for task in tasks.values()):
        return found
    return replace(found, weight_kind="counts" if found.whole_weights else "sampling")  # This is format 1.
