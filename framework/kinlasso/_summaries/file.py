"""The summary file: JSON text that a person can read. docs/summaries.md describes the format."""

import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.limits import check_limit
from kinlasso._summaries.disclosure import Limits
from kinlasso._summaries.moments import Moments
from kinlasso._summaries.reduction import OUTCOMES, Reduction
from kinlasso._summaries.terms import Term, Terms

if TYPE_CHECKING:
    from kinlasso._summaries.summary import Summary

FORMAT = 2
"""Format 1 lacks some fields, and its rounds were made from single rows."""
_MARK = "kinlasso_summary_format"


def to_text(summary: "Summary") -> str:
    found = summary._reduction
    terms, tasks = found.plain.terms, list[dict[str, Any]]()
    for t, task in enumerate(found.plain.tasks):
        tasks.append({"task": task, "rows": int(found.plain.rows[t, 0]), "plain": _stored(found.plain, t)})
        if found.working:
            tasks[t] |= {"working": _stored(found.working, t), "deviance": found.deviance[task]}
        if task in found.baselines:
            tasks[t]["baseline"] = found.baselines[task].tolist()
        tasks[t] |= {name: own[task] for name in _OPTIONAL if task in (own := getattr(found, name))}
    content = {
        _MARK: FORMAT,
        "family": summary.family,
        "round": summary.round,
        "start": summary._start,
        "outcome": summary._outcome_names,
        "classes": summary._classes,
        "late_entry": summary._late_entry,
        "min_count": int(summary._limits.min_count),
        "rows_per_feature": float(summary._limits.rows_per_feature),
        **{name: getattr(found, name) for name in _FACTS},
        **{name: getattr(found, name) for name in _LATER_FACTS},
        "event": summary._event,
        "roles": summary._roles,
        "columns": terms.columns,
        "named": terms.named,
        "terms": [[*term, fill] for term, fill in terms.fills.items()],
        "tasks": tasks,
    }
    content["sha256"] = _checksum(content)
    lines = (
        f" {json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in content.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the fields of the summary that a file holds."""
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
        return _parsed(content)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} was changed or damaged after it was made ({error}). Ask for it again."
        ) from error


_FACTS = "has_tasks", "has_offset", "whole_weights", "left_out_rows", "empty_cells"
_LATER_FACTS = "grouped", "groups_column", "weight_kind", "as_is", "codes"
_OPTIONAL = "independent_rows", "withheld", "follow_up"
"""These are stored with the tasks that have them."""


def _checksum(content: dict[str, Any]) -> str:
    """Digest the values and not the bytes, so that a mail program may change the ends of the lines."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _stored(moments: Moments, t: int) -> dict[str, Any]:
    arrays = {"weight": moments.mass, "mean": moments.mean, "scatter": moments.scatter}
    return {name: array[t, 0].tolist() for name, array in arrays.items()}


def _parsed(content: dict[str, Any]) -> dict[str, Any]:
    fills = {Term(column, kind, level): float(fill) for column, kind, level, fill in content["terms"]}
    terms, tasks = Terms(tuple(content["columns"]), content["named"], fills), content["tasks"]
    labels, width = tuple(own["task"] for own in tasks), len(terms) + 2
    check_limit("moments", len(tasks) * width**2)

    def moments(kind: str) -> Moments:
        def stacked(name: str, *shape: int) -> Floats:
            return np.array([own[kind][name] for own in tasks], np.float64).reshape(len(tasks), 1, *shape)

        rows = np.array([[own["rows"]] for own in tasks], np.intp)
        arrays = stacked("weight"), stacked("mean", width), stacked("scatter", width, width)
        return Moments(terms, labels, rows, *arrays)

    weighted = any(own["rows"] != own["plain"]["weight"] for own in tasks)
    kind = ("counts" if content["whole_weights"] else "sampling") if weighted else None
    gaussian = OUTCOMES[content["family"]] == "real"
    by_task: dict[str, Any] = {
        name: {own["task"]: own[name] for own in tasks if name in own} for name in _OPTIONAL
    }
    reduction = Reduction(
        moments("plain"),
        **{name: content[name] for name in _FACTS},
        grouped=content.get("grouped", False),
        groups_column=content.get("groups_column"),
        weight_kind=content.get("weight_kind", kind),
        as_is=tuple(content.get("as_is", ())),
        codes=tuple((column, float(code)) for column, code in content.get("codes", ())),
        working=None if gaussian else moments("working"),
        deviance={} if gaussian else {own["task"]: float(own["deviance"]) for own in tasks},
        baselines={own["task"]: np.array(own["baseline"], np.float64) for own in tasks if "baseline" in own},
        **by_task,
    )
    return {
        "_reduction": reduction,
        "family": content["family"],
        "round": content["round"],
        "_start": content["start"],
        "_outcome_names": tuple(content["outcome"]),
        "_classes": content["classes"] and tuple(content["classes"]),
        "_late_entry": content["late_entry"],
        "_limits": Limits(content["min_count"], content["rows_per_feature"]),
        "_event": content.get("event"),
        "_roles": dict(content["roles"]),
    }
