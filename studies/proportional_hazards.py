"""The level and the power of the test of proportional hazards.

    python -m studies.proportional_hazards [DRAWS] [WORD ...]

Only the designs whose names hold one of the words are run.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
from scipy import special

from kinlasso import TransferRegressor, effects


class Design(NamedTuple):
    tasks: int
    rows: int
    features: int
    effect: float = 0.5
    """The log hazard ratio of each of the first four features, apart from its sign."""
    spread: float = 0.0
    """How much those differ between the tasks, whose follow-up differs too."""
    group: int = 1
    """The rows of a group have correlated features and times."""
    weighted: bool = False
    rare: bool = False
    """Whether the idle features are 1 in 3% of the rows, and otherwise 0."""


DESIGNS = {
    "4 tasks of 200 × 6, whose effects differ": Design(4, 200, 6, spread=0.5),
    "20 tasks of 20 × 6": Design(20, 20, 6),
    "2 tasks of 200 × 6, in 50 groups": Design(2, 200, 6, group=8),
    "2 tasks of 200 × 6, with sampling weights": Design(2, 200, 6, weighted=True),
    "4 tasks of 80 × 100": Design(4, 80, 100),
    "4 tasks of 80 × 100, with effects of ±1": Design(4, 80, 100, effect=1),
    "4 tasks of 80 × 100, with rare features": Design(4, 80, 100, rare=True),
}


def draw(design, fading, rng):
    """Return the table of one draw. If `fading`, the first effect falls by 0.8 at about the median time."""
    task = np.repeat(np.arange(design.tasks), design.rows)
    groups = np.arange(len(task)) % (len(task) // design.group)
    normal = (
        rng.normal(size=(shape := (len(task), design.features + 1))) + rng.normal(size=shape)[groups]
    ) / 2**0.5
    X, exposure = normal[:, 1:], -special.log_ndtr(normal[:, 0])
    if design.rare:
        X[:, 4:] = X[:, 4:] > special.ndtri(0.97)
    coef = design.effect * np.array([1, -1, 1, -1]) + rng.normal(0, design.spread, (design.tasks, 4))
    early = np.exp((X[:, :4] * coef[task]).sum(axis=1))
    late = early * np.exp(-0.8 * fading * X[:, 0])
    event = np.where(exposure < early / 2, exposure / early, 0.5 + (exposure - early / 2) / late)
    censoring = rng.exponential(2 * np.exp(2 * rng.normal(0, design.spread, design.tasks))[task])
    return effects(
        TransferRegressor("pooled", family="cox", cv=3, as_is=True),
        X,
        np.c_[np.minimum(event, censoring), event <= censoring],
        task,
        groups=groups if design.group > 1 else None,
        sample_weight=rng.lognormal(0, 0.7, len(task)) if design.weighted else None,
        cv=5 if design.rows < 100 else 2,
    ).by_feature


def main(draws=100, *words):
    print("| Design | p ≤ 0.05: idle/active columns | Any q ≤ 0.1 | Power at q ≤ 0.1 |\n|---|---|---|---|")
    for name, design in DESIGNS.items():
        if not words or any(word in name for word in words):
            rng = np.random.default_rng([*name.encode()])
            with warnings.catch_warnings(action="ignore"):
                null = [draw(design, False, rng) for _ in range(int(draws))]
                found = [draw(design, True, rng)["q_assumption"][0] <= 0.1 for _ in range(int(draws) // 4)]
            p, q = (np.array([table[f"{test}_assumption"] for table in null]) for test in "pq")
            level = f"{np.mean(p[:, 4:] <= 0.05):.2f}/{np.mean(p[:, :4] <= 0.05):.2f}"
            print(
                f"| {name} | {level} | {(q <= 0.1).any(axis=1).mean():.2f} | {np.mean(found):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
