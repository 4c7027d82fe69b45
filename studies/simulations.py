"""`auto` where the truth is known, against one Lasso for each task and one for all.

    python -m studies.simulations [DRAWS [TABLE ...]]

The tables are tasks, sources, paper and uneven. Features are standard normal, and the noise has deviation 1.
"""

import sys
import warnings

import numpy as np

from kinlasso import TransferRegressor
from kinlasso.datasets import make_two_stage

FEATURES = 100


def sparse(rng, count, features=FEATURES):
    return rng.permutation(np.r_[rng.choice([-0.7, 0.7], count), np.zeros(features - count)])


def draw(rng, coef, sizes):
    task = np.repeat(np.arange(len(coef)), sizes)
    X = rng.normal(size=(len(task), coef.shape[1]))
    return X, (X * coef[task]).sum(axis=1) + rng.normal(size=len(task)), task


def slopes(model, scale=1):
    """Each task's best linear fit to the model's predictions, and the mean square of what that leaves."""
    if model.coef_.shape[1] == model.n_features_in_:
        return model.coef_, model.intercept_**2
    X = scale * np.random.default_rng(0).normal(size=(20_000, model.n_features_in_))
    predicted = np.column_stack([model.predict(X, task) for task in model.tasks_])
    coef = np.linalg.lstsq(X, predicted)[0]
    return coef.T, ((predicted - X @ coef) ** 2).mean(axis=0)


def error(data, coef, strategy="auto", **settings):
    """The expected squared error on new rows, in the mean of the targets."""
    found, rest = slopes(TransferRegressor(strategy, **settings).fit(*data))
    return 1 + np.mean(((found - coef) ** 2).sum(axis=1) + rest)


def all_tasks(rng, shared, own, rows):
    """Eight tasks with some features in common and some of their own."""
    coef = sparse(rng, shared) + np.array([sparse(rng, own) for _ in range(8)])
    data = draw(rng, coef, rows)
    return [error(data, coef, strategy) for strategy in ("separate", "pooled", "auto")]


def with_sources(rng, good, bad, rows):
    """A target's coefficients, and data with eight sources of 100 rows, of which `good` are near it."""
    own = sparse(rng, 8)
    near = [own + sparse(rng, 2) / 2 for _ in range(8)]
    factor = {"flipped": -1, "three times as large": 3, "a third as large": 1 / 3}.get(bad)
    far = [factor * coef if factor else sparse(rng, 8) for coef in near[good:]]
    return own, draw(rng, np.array([own, *near[:good], *far]), [rows, *[100] * 8])


def one_target(rng, *setting):
    own, data = with_sources(rng, *setting)
    return [error(data, own, strategy, target=0) for strategy in ("separate", "auto")]


def paper(rng, alpha):
    """The sparse model of Okajima and Obuchi, with 400 features. The errors leave out the noise."""
    made = make_two_stage(400, alpha=alpha, random_state=int(rng.integers(2**31)))
    models = (
        TransferRegressor(strategy, fit_intercept=False).fit(made.X, made.y, made.task)
        for strategy in ("separate", "pooled", "auto")
    )
    return [np.mean((slopes(model, made.X.std())[0] - made.coef) ** 2) for model in models]


def uneven(rng, what, factor):
    """Four tasks of 100 × 30 with the same coefficients, and the last one's y, X or noise multiplied.

    Returns the squared errors of the coefficients of the other three tasks, by `auto` on them alone and on
    all four, and then those of the last task, by `separate` and by `auto`.
    """
    coef = np.tile(sparse(rng, 5, 30), (4, 1))
    X, y, task = draw(rng, coef, 100)
    odd = task == 3
    if what == "noise":
        y[odd] += (factor - 1) * (y[odd] - X[odd] @ coef[3])
    elif what == "y":
        y[odd], coef[3] = factor * y[odd], factor * coef[3]
    else:
        X[odd], coef[3] = factor * X[odd], coef[3] / factor
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*other units")
        auto = ((slopes(TransferRegressor().fit(X, y, task))[0] - coef) ** 2).sum(axis=1)
    without = slopes(TransferRegressor().fit(X[~odd], y[~odd], task[~odd]))[0] - coef[:3]
    separate = TransferRegressor("separate").fit(X, y, task).coef_[3] - coef[3]
    return (without**2).sum(axis=1).mean(), auto[:3].mean(), separate @ separate, auto[3]


def main(draws=30, *tables):
    def mean(study, *setting):
        return np.mean([study(np.random.default_rng(seed), *setting) for seed in range(int(draws))], axis=0)

    def head(*titles):
        print(f"\n| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")

    def row(titles, errors):
        cells = [*titles, *(f"{error:#.3g}" for error in errors)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    tables = tables or ("tasks", "sources", "paper", "uneven")
    if "tasks" in tables:
        head("Tasks", "Rows each", "`separate`", "`pooled`", "`auto`")
        for title, shared, own in ("identical", 8, 0), ("partly alike", 8, 2), ("unrelated", 0, 8):
            for rows in 15, 60:
                row([title, rows], mean(all_tasks, shared, own, rows))
    if "sources" in tables:
        head("Sources", "Target's rows", "`separate`", "`auto`")
        kinds = [(4, "unrelated"), (4, "flipped"), (4, "three times as large"), (4, "a third as large")]
        for good, bad in *kinds, (0, "unrelated"), (0, "flipped"):
            for rows in 15, 50:
                row([f"{'half' if good else 'all'} {bad}", rows], mean(one_target, good, bad, rows))
    if "paper" in tables:
        head("Rows per feature", "`separate`", "`pooled`", "`auto`")
        for alpha in (0.2, 0.8), (0.4, 0.4), (0.8, 0.8):
            row([f"{alpha[0]} and {alpha[1]}"], mean(paper, alpha))
    if "uneven" in tables:
        head("Multiplied", "By", "The others, over a fit without it", "The odd task, over `separate`")
        for what in "y", "X", "noise":
            for factor in (3, 100) if what == "noise" else (0.001, 2, 1000):
                without, others, separate, odd = mean(uneven, what, factor)
                print(f"| {what} | {factor} | {others / without:.2f} | {odd / separate:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
