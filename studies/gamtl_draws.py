"""GAMTL's expected test error on its paper's artificial data: trained on 70% of the rows, tuned on the rest.

python -m studies.gamtl_draws [DRAWS]
"""

import sys

import numpy as np

from kinlasso import TransferRegressor
from kinlasso.datasets import make_gamtl

STRATEGIES = "separate", "group-lasso", "gamtl"


def fit(data, strategy):
    rows = len(data.y) // len(data.coef)
    train = np.arange(len(data.y)) % rows < round(0.7 * rows)
    split = np.flatnonzero(train), np.flatnonzero(~train)
    model = TransferRegressor(
        strategy, feature_groups=data.feature_groups, cv=[split], fit_intercept=False, standardize=False
    )
    chosen = model.fit(data.X, data.y, data.task).params_
    return model.set_params(params=chosen).fit(data.X[train], data.y[train], data.task[train])


def main(draws=30):
    print(
        f"| Rows per task | {' | '.join(f'`{name}`' for name in STRATEGIES)} | Flow from 1–4 to 5–8 | Back |"
    )
    print("|---" * (len(STRATEGIES) + 3) + "|")
    for rows in 30, 50, 70, 100:
        errors, flow = [], 0
        for seed in range(int(draws)):
            data = make_gamtl(rows, random_state=seed)
            models = [fit(data, name) for name in STRATEGIES]
            errors.append([np.mean(((m.coef_ - data.coef) ** 2).sum(axis=1) + data.noise**2) for m in models])
            norms = np.linalg.norm(models[-1].coef_.reshape(8, 2, -1), axis=2)
            flow += np.einsum("gst,sg->st", models[-1].links_, norms)
        means, spreads = np.mean(errors, axis=0), np.std(errors, axis=0) / np.sqrt(len(errors))
        cells = " | ".join(f"{mean:.3g} ± {spread:.2g}" for mean, spread in zip(means, spreads, strict=True))
        forth, back = flow[:4, 4:].sum() / flow.sum(), flow[4:, :4].sum() / flow.sum()
        print(f"| {rows} | {cells} | {forth:.0%} | {back:.0%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
