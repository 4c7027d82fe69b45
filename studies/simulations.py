"""`auto` where the truth is known: against the right baseline, and against a user who knows the good sources.

    python -m studies.simulations [DRAWS]

There are 100 standard normal features and noise of deviation 1. Errors are expected squared errors.
"""

import sys

import numpy as np

from kinlasso import TransferRegressor

FEATURES = 100


def sparse(rng, count):
    return rng.permutation(np.r_[rng.choice([-0.7, 0.7], count), np.zeros(FEATURES - count)])


def draw(rng, coef, sizes):
    task = np.repeat(np.arange(len(coef)), sizes)
    X = rng.normal(size=(len(task), FEATURES))
    return X, (X * coef[task]).sum(axis=1) + rng.normal(size=len(task)), task


def error(data, coef, strategy="auto", **settings):
    model = TransferRegressor(strategy, **settings).fit(*data)
    return 1 + np.mean(((model.coef_ - coef) ** 2).sum(axis=1) + model.intercept_**2)


def all_tasks(rng, shared, own, rows):
    """Eight tasks with some features in common and some of their own: `separate`, `pooled` and `auto`."""
    coef = sparse(rng, shared) + np.array([sparse(rng, own) for _ in range(8)])
    data = draw(rng, coef, rows)
    return [error(data, coef, strategy) for strategy in ("separate", "pooled", "auto")]


def one_target(rng, good, bad, rows):
    """Eight sources of 100 rows: `separate`, `auto` on the good sources alone, and `auto` on all."""
    own = sparse(rng, 8)
    near = [own + sparse(rng, 2) / 2 for _ in range(8)]
    far = [-coef if bad == "flipped" else sparse(rng, 8) for coef in near[good:]]
    data = draw(rng, np.array([own, *near[:good], *far]), [rows, *[100] * 8])
    separate = error(data, own, "separate", target=0)
    informed = error(data, own, target=0, sources=range(1, good + 1)) if good else separate
    return separate, informed, error(data, own, target=0)


def main(draws=30):
    def row(title, study, *setting):
        errors = np.mean([study(np.random.default_rng(seed), *setting) for seed in range(int(draws))], axis=0)
        cells = " | ".join(f"{error:.2f}" for error in errors)
        print(f"| {title} | {setting[-1]} | {cells} | {errors[2] / errors[:2].min():.3f} |", flush=True)

    print("| Tasks | Rows each | `separate` | `pooled` | `auto` | Over the better |\n" + "|---" * 6 + "|")
    for title, shared, own in ("identical", 8, 0), ("partly alike", 8, 2), ("unrelated", 0, 8):
        for rows in 15, 60:
            row(title, all_tasks, shared, own, rows)
    print("\n| Sources | Target's rows | `separate` | Good sources alone | `auto` | Over the better |")
    print("|---" * 6 + "|")
    for good, share in (4, "half"), (0, "all"):
        for bad in "unrelated", "flipped":
            for rows in 15, 50:
                row(f"{share} {bad}", one_target, good, bad, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
