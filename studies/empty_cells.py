"""The bias and coverage of `effects` when a confounder has empty cells.

    python -m studies.empty_cells [DRAWS] [FAMILY ...]

`cause` has an effect of 1 under least squares and 0.5 otherwise, and is 3 deviations higher in one of three
tasks. `proxy` correlates with it by 0.7, and has no effect. Both biases are shares of the true effect.
"""

import sys
import warnings

import numpy as np
import polars as pl

from kinlasso import effects
from studies.effects import INFORMATION, estimator, outcome

ROWS = 900
HOLES = {
    "a quarter, at random": lambda rng, proxy, task: rng.random(ROWS) < 0.25,
    "a quarter, where the proxy is high": lambda rng, proxy, task: proxy + rng.normal(size=ROWS) > 0.954,
    "one whole task": lambda rng, proxy, task: task == 2,
}


def draw(family, holes, seed):
    """Return the errors in the mean effects of the cause and the proxy, and whether the intervals cover."""
    rng, truth = np.random.default_rng(seed), np.array([1 if family == "gaussian" else 0.5, 0])
    task, (proxy, own, other) = np.arange(ROWS) % 3, rng.normal(size=(3, ROWS))
    cause = 0.7 * proxy + 0.51**0.5 * own
    y = outcome(family, truth[0] * cause, rng)
    cause = np.where(HOLES[holes](rng, proxy, task), np.nan, cause + 3 * (task == 2))
    X = pl.DataFrame({"cause": cause, "proxy": proxy, "other": other})
    # Tasks of this size get maximum likelihood whatever the strategy, so the cheapest will do.
    model = estimator(family, "pooled").set_params(params={"lambda_pool": 0.01}, as_is=True)
    found = {name: own[:2] for name, own in effects(model, X, y, task, cv=2).by_feature.items()}
    return np.r_[(found["estimate"] - truth) / truth[0], (found["low"] < truth) & (truth < found["high"])]


def main(draws=200, *families):
    warnings.filterwarnings("ignore", "Filled")
    print("| Family | Empty | Bias: cause | proxy | Coverage: cause | proxy |\n|---|---|---|---|---|---|")
    for family in families or INFORMATION:
        for holes in HOLES:
            means = np.mean([draw(family, holes, seed) for seed in range(int(draws))], axis=0)
            cells = family, holes, *(f"{one:+.1%}" for one in means[:2]), *(f"{one:.0%}" for one in means[2:])
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
