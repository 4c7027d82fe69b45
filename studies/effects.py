"""The coverage, false discovery rate, power and width of `effects`, on outcomes with known coefficients.

    python -m studies.effects run RESULTS.jsonl [--draws 200] [--data FOLDER] [--only WORD ...]
    python -m studies.effects table RESULTS.jsonl [--into docs/effects.md]

`run` appends a line for each draw that the file lacks, so it can be stopped and started again. FOLDER holds
the real sets, as for `studies.real_sets`.
"""

import argparse
import json
import re
import time
import warnings
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from kinlasso import TransferClassifier, TransferRegressor, effects
from studies.real_sets.sets import read

INFORMATION = {"gaussian": 1.0, "logistic": 0.2, "poisson": 1.0, "cox": 0.6}
"""One row's rough information on a coefficient, by which the effects are sized."""
SHAPES = {"tall": (4, 400, 10), "wide": (4, 80, 100)}
SHARED, VARYING = 5, 2
FDR = 0.1
CURVE_TESTS = "false bend", "false curve", "false difference", "false group"


def estimator(family, strategy="auto"):
    return (
        TransferClassifier(strategy) if family == "logistic" else TransferRegressor(strategy, family=family)
    )


def outcome(family, eta, rng):
    """Draw y. Counts are overdispersed, and a third of the survival times are censored."""
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    if family == "logistic":
        return (rng.random(len(eta)) < expit(eta)).astype(int)
    if family == "poisson":
        return rng.poisson(2 * np.exp(eta) * rng.gamma(4, 1 / 4, len(eta)))
    event, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2, len(eta))
    return np.c_[np.minimum(event, censoring), event <= censoring]


def coefficients(sizes, features, error, rng):
    """Draw shared effects, and effects in which one task departs, each of 3 to 5.5 rough standard errors.

    `error` is the standard error that one row would give.
    """
    coef, chosen = np.zeros((len(sizes), features)), rng.choice(features, SHARED + VARYING, replace=False)
    size = error * rng.uniform(3, 5.5, len(chosen)) * rng.choice([-1, 1], len(chosen))
    coef[:, chosen[:SHARED]] = size[:SHARED] / np.sqrt(sizes.sum())
    for j, departure in zip(chosen[SHARED:], size[SHARED:], strict=True):
        t = rng.choice(len(sizes), p=sizes / sizes.sum())
        coef[t, j] = departure * np.sqrt(1 / sizes[t] + 1 / (sizes.sum() - sizes[t]))
    return coef


def correlated(rows, features, rng):
    """Draw Gaussian features whose neighbours have a correlation of 0.3."""
    lags = abs(np.subtract.outer(np.arange(features), np.arange(features)))
    return rng.normal(size=(rows, features)) @ np.linalg.cholesky(0.3**lags).T


def score(found, coef, task):
    """Compare one result with the truth. A mean is over the rows of the tasks that have an estimate."""
    own = {name: column.reshape(coef.shape) for name, column in found.by_task.items()}
    table, known = found.by_feature, own["note"] == ""
    precision = np.where(known, own["standard_error"] ** -2.0, 0)
    rows = known * np.bincount(task)[:, None]
    mean, centre = ((coef * weights).sum(0) / weights.sum(0) for weights in (rows, precision))
    spread = np.sqrt((precision * (coef - centre) ** 2).sum(0)).round(6)
    result = {}
    for name, columns, truth in ("task", own, coef), ("mean", table, mean):
        covered = (columns["low"] <= truth) & (truth <= columns["high"])
        for kind, cells in ("zero", truth == 0), ("nonzero", truth != 0):
            result[f"{name} {kind}"] = covered[cells & (columns["note"] == "")]
    for suffix, size in ("", abs(mean) / table["standard_error"]), ("_differs", spread):
        discovered, near = table[f"q{suffix}"] <= FDR, abs(size - 4) <= 0.5
        result[f"false{suffix}"] = np.array([np.sum(discovered & (size == 0)) / max(discovered.sum(), 1)])
        result[f"q{suffix}"], result[f"p{suffix}"] = discovered[near], table[f"p{suffix}"][near] <= 0.05
    return {name: [float(values.sum()), len(values)] for name, values in result.items()}


def simulated(family, shape, rng):
    tasks, rows, features = SHAPES[shape]
    X, task = correlated(tasks * rows, features, rng), np.repeat(np.arange(tasks), rows)
    coef = coefficients(np.full(tasks, rows), features, 1.2 / np.sqrt(INFORMATION[family]), rng)
    y = outcome(family, (X * coef[task]).sum(axis=1) + rng.normal(0, 0.3, tasks)[task], rng)
    if shape == "tall":  # Maximum likelihood does not depend on the fits in folds, so cheap ones will do.
        return score(effects(estimator(family, "pooled").set_params(cv=2), X, y, task, cv=2), coef, task)
    return score(effects(estimator(family), X, y, task), coef, task)


def strong(family, rng):
    """Four shared effects of ±0.5 (Cox) or ±0.8 (logistic) in the wide design, under `pooled`."""
    tasks, rows, features = SHAPES["wide"]
    X, task = rng.normal(size=(tasks * rows, features)), np.repeat(np.arange(tasks), rows)
    coef = np.array([1, -1, 1, -1]) * {"cox": 0.5, "logistic": 0.8}[family]
    table = effects(estimator(family, "pooled"), X, outcome(family, X[:, :4] @ coef, rng), task).by_feature
    covered = (table["low"][:4] <= coef) & (coef <= table["high"][:4])
    return {"size": [np.sum(table["estimate"][:4] / coef), 4], "covered": [float(covered.sum()), 4]}


def bent(family, rng):
    """Four tasks of 150 rows under the default. x0 bends, x1 is straight, and x2 only follows x0's bend."""
    X, task = correlated(600, 8, rng), np.repeat(np.arange(4), 150)
    X[:, 2] += abs(X[:, 0])
    y = outcome(family, (0.8 * abs(X[:, 0]) + 0.3 * X[:, 1]) / np.sqrt(INFORMATION[family]) - 0.6, rng)
    table = pd.DataFrame(effects(estimator(family), X, y, task, cv=2).by_feature).drop_duplicates("column")
    real, found = table.column.isin(["x0", "x1"]), table.q <= FDR
    return {
        "bend found": [float(table.p_bends[table.column == "x0"].item() <= 0.05), 1],
        "false finds": [(found & ~real).sum() / max(found.sum(), 1), 1],
    }


def fixed_curves(family, rng):
    """Four tasks of 150 rows, with a curve that is straight, one that is 0, and one that all tasks share."""
    X, task = correlated(600, 5, rng), np.repeat(np.arange(4), 150)
    y = outcome(family, X[:, 0] * rng.normal(0.3, 0.2, 4)[task] + 0.5 * abs(X[:, 2]) - 0.4, rng)
    settings = {"terms": dict.fromkeys(range(3), "curve"), "feature_groups": {"idle": [3, 4]}, "cv": 2}
    found = effects(estimator(family, "pooled").set_params(**settings), X, y, task, cv=2)
    table = pd.DataFrame(found.by_feature)
    tests, band = table.groupby("column").first(), table[table.column == "x2"].dropna(subset="knot")
    truth = 0.5 * (abs(band.knot) - abs(band.knot[band.note == "reference"].item()))
    nulls = tests.p_bends["x0"], tests.p["x1"], tests.p_differs["x2"], found.by_group["p"][0]
    rejected = {name: [float(p <= 0.05), 1] for name, p in zip(CURVE_TESTS, nulls, strict=True)}
    return rejected | {"band": [int(((band.low <= truth) & (truth <= band.high)).sum()), len(band) - 1]}


def descriptors(family, rng):
    """Twelve tasks of 10 to 100 rows. One descriptor moves the levels by 0.4, and the other follows x."""
    task = np.repeat(np.arange(12), rng.integers(10, 100, 12))
    z = rng.normal(size=(12, 2))[task]
    x = z[:, 1] + rng.normal(size=len(task))
    y = outcome(family, 0.4 * z[:, 0] + 0.5 * x + rng.normal(0, 0.3, 12)[task], rng)
    table = effects(estimator(family, "pooled").set_params(cv=2), np.c_[z, x], y, task, cv=2).by_feature
    return {"between": [int(np.sum((table["low"][:2] <= [0.4, 0]) & (table["high"][:2] >= [0.4, 0]))), 2]}


@cache
def real(name, folder):
    rows = read(name, folder)
    return rows.X.to_numpy().astype(float), rows.y, rows.task


def on_real_features(name, folder, rng):
    X, _, task = real(name, folder)
    X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    coef = coefficients(np.bincount(task), X.shape[1], 2.0, rng)
    y = outcome("gaussian", (X * coef[task]).sum(axis=1), rng)
    return score(effects(TransferRegressor(), X, y, task), coef, task)


def shuffled(folder, rng):
    X, y, task = real("gdsc", folder)
    found = effects(TransferRegressor(), X, y, rng.permutation(task))
    return {"quiet": [float(not (found.by_feature["q_differs"] <= FDR).any()), 1]}


def width(rng):
    """Six related tasks of 60 × 200, with 8 shared effects of ±0.5 and 4 that vary, by 0.25."""
    X, task, coef = correlated(360, 200, rng), np.repeat(np.arange(6), 60), np.zeros((6, 200))
    chosen = rng.choice(200, 12, replace=False)
    coef[:, chosen] = np.c_[np.tile(rng.choice([-0.5, 0.5], 8), (6, 1)), rng.normal(0, 0.25, (6, 4))]
    y = outcome("gaussian", (X * coef[task]).sum(axis=1), rng)
    auto, separate = (effects(TransferRegressor(name), X, y, task).by_task for name in ("auto", "separate"))
    return {"width": [np.mean(auto["high"] - auto["low"]) / np.mean(separate["high"] - separate["low"]), 1]}


def cost(name, folder, rng):
    """The processor time of `effects` in default fits, once all is compiled."""
    data, model = real(name, folder), TransferRegressor(random_state=int(rng.integers(2**31)))
    model.fit(*data)
    start = time.process_time()
    model.fit(*data)
    fitted = time.process_time()
    effects(model, *data)
    return {"cost": [(time.process_time() - fitted) / (fitted - start), 1]}


def experiments(folder):
    """Return each experiment's function, and the share of the draws that it gets."""
    found = {f"{f}, {s}": (partial(simulated, f, s), 1) for s in SHAPES for f in INFORMATION}
    found |= {f"strong {f}": (partial(strong, f), 1) for f in ("logistic", "cox")}
    for experiment, share in (fixed_curves, 1), (descriptors, 1), (bent, 0.2):
        found |= {f"{experiment.__name__} {f}": (partial(experiment, f), share) for f in INFORMATION}
    found["width"] = width, 0.05
    if folder:
        found["shuffled gdsc"] = partial(shuffled, folder), 0.25
        for name in ("abide", "gdsc"):
            found[f"gaussian, {name}'s X"] = partial(on_real_features, name, folder), 0.1
            found[f"cost on {name}"] = partial(cost, name, folder), 0.005
    return found


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run(path, draws, folder, only):
    done = {(line["experiment"], line["draw"]) for line in lines(path)}
    for draw in range(draws):
        for name, (experiment, share) in experiments(folder).items():
            if draw < share * draws and (name, draw) not in done and any(word in name for word in only):
                with warnings.catch_warnings(action="ignore"):
                    counts = experiment(np.random.default_rng([draw, *name.encode()]))
                with path.open("a") as file:
                    print(json.dumps({"experiment": name, "draw": draw, "counts": counts}), file=file)


def table(path):
    """Return the results as Markdown."""
    results = defaultdict(list)
    for line in lines(path):
        results[line["experiment"]].append(line["counts"])

    def rate(name, *keys):
        totals = [np.sum([counts[key] for counts in results[name]], axis=0) for key in keys]
        return "/".join(f"{total / count:.2f}" if count else "–" for total, count in totals)

    columns = {
        "Coverage in a task": ("task zero", "task nonzero"),
        "Coverage of the mean": ("mean zero", "mean nonzero"),
        "False discovery rate": ("false", "false_differs"),
        "Power at p ≤ 0.05": ("p", "p_differs"),
        "Power at q ≤ 0.1": ("q", "q_differs"),
    }
    text = [f"| Design | Draws | {' | '.join(columns)} |", "|---" * (len(columns) + 2) + "|"]
    names = [name for name in experiments("any") if name in results]
    for name in (name for name in names if "false" in results[name][0]):
        cells = [name, str(len(results[name])), *(rate(name, *keys) for keys in columns.values())]
        text.append(f"| {' | '.join(cells)} |")
    of_families = {
        "A straight column has `p_bends` ≤ 0.05": ("fixed_curves", "false bend"),
        "An idle curve has `p` ≤ 0.05": ("fixed_curves", "false curve"),
        "A shared curve has `p_differs` ≤ 0.05": ("fixed_curves", "false difference"),
        "An idle group has `p` ≤ 0.05": ("fixed_curves", "false group"),
        "Coverage at the knots": ("fixed_curves", "band"),
        "Coverage for descriptors": ("descriptors", "between"),
        "The default finds a bend": ("bent", "bend found"),
        "Its false discovery rate": ("bent", "false finds"),
    }
    text += ["", f"| Measure | Draws | {' | '.join(INFORMATION)} |", "|---" * 6 + "|"]
    for title, (name, key) in of_families.items():
        if draws := min(len(results[f"{name} {family}"]) for family in INFORMATION):
            text.append(
                f"| {title} | {draws} | {' | '.join(rate(f'{name} {f}', key) for f in INFORMATION)} |"
            )
    text += ["", "| Measure | Draws | Result |", "|---|---|---|"]
    titles = {
        "size": "Strong effects: mean estimate over the truth, {}",
        "covered": "Strong effects: coverage of the mean, {}",
        "width": "Width of a task's intervals under `auto`, over that under `separate`",
        "quiet": "Share of shuffles of gdsc's tissue labels in which no feature differs at q ≤ 0.1",
        "cost": "Processor time in default fits: {}",
    }
    for name in names:
        for key in filter(titles.__contains__, results[name][0]):
            text.append(
                f"| {titles[key].format(name.split()[-1])} | {len(results[name])} | {rate(name, key)} |"
            )
    return "\n".join(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("results", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--data", help="the folder of the real sets")
    parser.add_argument("--only", nargs="+", default=[""], help="run the experiments whose names hold these")
    parser.add_argument("--into", type=Path, help="a page in which the tables replace those between markers")
    options = parser.parse_args()
    if options.action == "run":
        run(options.results, options.draws, options.data, options.only)
    elif options.into:
        marked = re.compile(r"(?<=<!-- study -->\n).*?(?=<!-- end -->)", re.DOTALL)
        page = options.into.read_text(encoding="utf-8")
        options.into.write_text(marked.sub(f"\n{table(options.results)}\n\n", page), encoding="utf-8")
    else:
        print(table(options.results))


if __name__ == "__main__":
    main()
