"""Records the data and settings of a study, so that it is never resumed with others."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kinlasso.plugin import Floats, InputError, Job, Tasks

FORMAT = 1
KEY = "kinlasso"
"""This user attribute of the study holds the format, the fingerprint and the space."""
TOLERANCE = 1e-9
"""Two sketches are of the same array if they differ by less than this share of their size."""


def fingerprint(
    job: Job, strategies: list[str] | str, penalties: list[str] | str, pareto: bool = False
) -> dict[str, Any]:
    """Return the settings and a linear sketch of each array, under the names that error messages use.

    A hash would not do for the arrays: standardising rounds differently from one machine to another.
    """
    data, setup = job.data, job.setup
    # ALO and hold-out keep each split's validation rows, so these tell the splits apart for any criterion.
    folds = job.scorer.folds[False]
    sides = [_observations(part) for fold in folds for part in (fold.train, fold.valid)]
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
    weights = setup.penalty_weights
    if weights is not None and setup.forced is not None:  # To be forced is more than to have the weight 0.
        weights = np.where(setup.forced, -2, weights)
    arrays = {
        "the features' values": (data.X @ _projection(data.n_features))[data.rows],
        "y": data.y,
        "the rows' tasks": data.task,
        "the rows' weights": data.weight,
        "the offset": data.offset,
        "the feature groups": data.groups,
        "the penalty weights": weights,
        "the bounds": None if setup.bounds is None else np.arctan(setup.bounds),
        "the pretrained coefficients": job.pretrained,
        "the targets": job.targets,
        "the sources": job.pool,
        "the folds (cv, groups or the seed)": np.concatenate(sides),
    }
    return {"settings": settings, "sketches": {name: _sketch(array) for name, array in arrays.items()}}


def check_format(stored: Mapping[str, Any], label: str) -> None:
    if stored["format"] > FORMAT:
        raise InputError(
            f"{label} has study format {stored['format']}, and this kinlasso reads up to {FORMAT}."
            " Upgrade kinlasso."
        )


def check_same(stored: Mapping[str, Any], own: Mapping[str, Any], label: str) -> None:
    """Refuse a study with another fingerprint. Only the entries that the study has stored are compared."""
    differences = [
        f"{name} ({_shown(old)} in the study, {_shown(own['settings'][name])} now)"
        for name, old in ({"pareto": False} | stored["settings"]).items()
        if old != own["settings"][name]
    ] or [
        name
        for name, old in stored["sketches"].items()
        if not np.allclose(own["sketches"][name], old, rtol=0, atol=TOLERANCE * old[0])
    ]
    # y and the tasks order the rows, so if they differ, all else does too.
    differences = [name for name in differences if name in ("y", "the rows' tasks")] or differences
    if differences:
        raise InputError(
            f"{label} was made with other data or settings. It differs in {'; '.join(differences)}."
            " Use the same, or start another study."
        )


def _shown(value: object) -> str:
    return ",".join(value) if isinstance(value, list) else str(value)


def _observations(part: Tasks) -> Floats:
    return np.zeros(0) if part.kept is None else part.kept.astype(np.float64)


def _sketch(array: Any) -> list[float]:
    """Return the norm and the inner products with two fixed vectors. Infinity counts as −1."""
    values = np.nan_to_num(np.ravel([] if array is None else array).astype(np.float64), posinf=-1)
    vectors = _projection(2 * len(values)).reshape(2, -1)
    return [float(np.linalg.norm(values)), *(vectors @ values).tolist()]


def _projection(length: int) -> Floats:
    """Return pseudo-random numbers in [0.5, 1.5) that do not depend on any library's version."""
    index = np.arange(1, length + 1, dtype=np.uint64)
    return 0.5 + ((index * index * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(11)) / 2.0**53
