"""Records the data and settings of a study, so that it is never resumed with others."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kinlasso.plugin import InputError, Ints, Job, NonNegative, Strategy, traits
from kinlasso_plugins.tuners.optuna.contenders import Contender, Pair, built_in_name
from kinlasso_plugins.tuners.optuna.description import TOLERANCE, are_alike, describe, projection, sketch

FORMAT = 1
KEY = "kinlasso"
"""This user attribute of the study holds the format, the fingerprint and the space."""
_AS_IS = "It took identifiers, codes, levels and copied rows as they are: set as_is=True (--as-is)."
_AS_IN_RELEASE_0_1 = {
    "the rows' weights": "It took whole weights as counts: set weight_kind='counts' (--weight-kind).",
    "y": (
        f"{_AS_IS} It modelled the class that sorts last: name that as event_value (--event-value). Under"
        " a robust loss, a y over 100 robust deviations out has spoilt its trials."
    ),
    **dict.fromkeys(["the features' values", "the rows' tasks", "the folds"], _AS_IS),
    **{f"the number of {things}": _AS_IS for things in ("observations", "features", "tasks")},
}
"""Release 0.1 read some tables in another way. By what differs, these say how to have it that way again."""


def fingerprint(
    job: Job, strategies: list[str] | str, penalties: list[str] | str, pareto: bool = False
) -> dict[str, Any]:
    """Return the settings and a sketch of each array, under the names that error messages use."""
    data, setup = job.data, job.setup
    # ALO and hold-out keep each split's validation rows, so these tell the splits apart for any criterion.
    folds = job.scorer.folds[False]
    settings = {
        "the number of observations": len(data.y),
        "the number of features": data.n_features,
        "the number of tasks": data.n_tasks,
        "the strategies": strategies,
        "the penalties": penalties,
        "the family": job.names.get("loss"),
        "the criterion": job.names.get("criterion"),
        "the fixed hyperparameters": ", ".join(f"{k}={v!r}" for k, v in sorted(job.fixed.items())) or "none",
        "the number of folds": len(folds),
        "one_se": bool(job.one_se),
        "relax": setup.relax,
        "fit_intercept": setup.fit_intercept,
        "tol": setup.tol,
        "max_iter": setup.max_iter,
        "pareto": pareto,
    }
    return {"settings": settings, "sketches": _sketches(job, np.arange(data.n_tasks))}


def in_stored_order(own: dict[str, Any], stored: Mapping[str, Any], job: Job) -> dict[str, Any]:
    """Return the fingerprint for a study of release 0.1, which sorted the tasks, and a folder's as text."""
    labels = job.data.labels
    for key in (lambda t: (isinstance(labels[t], str), labels[t]), lambda t: str(labels[t])):
        if "plugins" not in stored and (order := sorted(range(len(labels)), key=key)) != sorted(order):
            sketches = _sketches(job, np.array(order))
            if all(are_alike(old, sketches[name]) for name, old in stored["sketches"].items()):
                return own | {"sketches": sketches}
    return own


def _sketches(job: Job, order: Ints) -> dict[str, list[float]]:
    """Sketch each array of a job, with its tasks in some order."""
    data, setup, number = job.data, job.setup, np.argsort(order)
    index = np.argsort(number[data.task], kind="stable")
    parts = (part for fold in job.scorer.folds[False] for part in (fold.train, fold.valid))
    sides = [np.zeros(0) if part.kept is None else part.kept[index] for part in parts]
    weights = setup.penalty_weights
    if weights is not None and setup.forced is not None:  # To be forced is more than to have the weight 0.
        weights = np.where(setup.forced, -2, weights)
    arrays = {
        "the features' values": (data.X @ projection(data.n_features))[data.rows[index]],
        "y": data.y[index],
        "the rows' tasks": number[data.task[index]],
        "the rows' weights": data.weight[index],
        "the offset": data.offset[:, index],
        "the feature groups": data.groups,
        "the penalty weights": weights,
        "the bounds": None if setup.bounds is None else np.arctan(setup.bounds[:, order]),
        "the pretrained coefficients": job.pretrained,
        "the targets": np.sort(number[job.targets]),
        "the sources": np.sort(number[job.pool]),
        "the folds (cv, groups or the seed)": np.concatenate(sides),
    }
    return {name: sketch(array) for name, array in arrays.items()}


def check_format(stored: Mapping[str, Any], label: str) -> None:
    if stored["format"] > FORMAT:
        raise InputError(
            f"{label} has study format {stored['format']}, and this kinlasso reads up to {FORMAT}."
            " Upgrade kinlasso."
        )


def check_same(stored: Mapping[str, Any], own: Mapping[str, Any], label: str) -> None:
    """Refuse a study with another fingerprint. Only the entries that the study has stored are compared."""
    differences = (
        _changed({"pareto": False} | stored["settings"], own["settings"])
        or [name for name, old in stored["sketches"].items() if not are_alike(old, own["sketches"][name])]
        or _changed(stored.get("plugins", {}), own["plugins"])[:1]  # A part's fields differ if its type does.
    )
    # y and the tasks order the rows, so if they differ, all else does too.
    differences = [name for name in differences if name in ("y", "the rows' tasks")] or differences
    if not differences:
        return
    message = (
        f"{label} was made with other data or settings. It differs in {'; '.join(differences)}."
        " Use the same, or start another study."
    )
    ways = [way for start, way in _AS_IN_RELEASE_0_1.items() if any(d.startswith(start) for d in differences)]
    if ways and "plugins" not in stored:
        message += f" If the data is unchanged, the cause is that release 0.1 stored it. {ways[0]}"
    raise InputError(message)


def _changed(stored: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
    """Name the entries that both have, with other values."""
    return [
        f"{name} ({_shown(old)} in the study, {_shown(own[name])} now)"
        for name, old in stored.items()
        if not _is_same(old, own.get(name, old))
    ]


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=TOLERANCE)
    return are_alike(old, new) if _is_sketch(old) and _is_sketch(new) else bool(old == new)


def _is_sketch(value: object) -> bool:
    return isinstance(value, list) and isinstance(value[0], float)


def _shown(value: object) -> str:
    if _is_sketch(value):
        return "an array"
    return ",".join(value) if isinstance(value, list) else str(value)


def plugins(
    job: Job, contenders: Mapping[Pair, Contender], declared: Mapping[str, Strategy]
) -> dict[str, Any]:
    """Describe the plugins of a study. A built-in strategy has no fields to set, so its name will do."""
    setup, parts = job.setup, dict[str, Any]()
    parts |= {"family": setup.loss, "criterion": job.scorer.criterion, "y_scale": setup.y_scale}
    parts |= {f"solver[{name!r}]": solver for name, solver in setup.solvers.items()}
    for (name, title), (_, own) in contenders.items():
        parts[f"strategy[{name!r}]"] = built_in_name(declared[name]) or declared[name]
        penalty = own.setup.penalty
        parts[f"penalty[{title!r}] of {name!r}"] = NonNegative(penalty) if own.setup.nonnegative else penalty
        if not (traits(penalty).convex and traits(setup.loss).convex):  # Each solver finds its own minimum.
            parts["the solver"] = next(iter(setup.solvers))
    return {path: value for name, part in parts.items() for path, value in describe(name, part)}
