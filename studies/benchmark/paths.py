"""Whole paths, by every library, at equal accuracy."""

import copy
import math
import sys
import warnings

import numpy as np

from . import data
from .data import Skipped
from .isolation import isolated, limit
from .problem import Problem
from .report import Row, seconds
from .solvers import FAMILIES, LIMIT, SOLVERS, timed

GAP = 1e-6


def _problem(name, folder):
    if name == "sparse":
        return Problem(*data.load("imdb_genres", folder)[:2])
    X, y, _ = data.correlated(*((20_000, 500) if name == "tall" else (500, 5000)))
    if name == "logistic":
        return Problem(X, (y > 0).astype(float), "logistic")
    if name in ("poisson", "cox", "multinomial"):
        rng = np.random.default_rng(1)
        eta = X[:, rng.choice(X.shape[1], 50)] @ rng.normal(
            scale=0.3, size=(50, 3 if name == "multinomial" else 1)
        )
        y = data.outcome(name, eta, rng).astype(float)
        order = np.argsort(y[:, 0]) if name == "cox" else slice(None)
        return Problem(X[order], y[order], name)
    return Problem(X, y, size=10 if name == "group" else 1)


def attempts(name, folder, library, tol):
    """(tolerance, gap, seconds) of each run in search of the loosest tolerance that reaches `GAP`."""
    warnings.simplefilter("ignore")  # Whether a path converged is for its gap to say.
    problem, solver = _problem(name, folder), SOLVERS[library]
    warm_up = copy.copy(problem)
    warm_up.lambdas = problem.lambdas[:8]
    solver.path(warm_up, tol)
    spent = 0.0
    for _ in range(5):
        with limit(LIMIT):
            coef, taken = solver.path(problem, tol)
        gap, spent = problem.gap(coef) if len(coef) == len(problem.lambdas) else math.inf, spent + taken
        yield tol, gap, taken
        if gap > GAP or (gap < GAP / 4 and library != "kinlasso"):
            tol *= min(max(0.6 * GAP / gap, 0.01), 10) ** (1 / solver.power)
        elif spent > 2:  # Quick paths are repeated, since one run of them is noisy.
            return
        if spent > LIMIT:
            return


def _products(name, folder):
    X = _problem(name, folder).X
    yield min(timed(lambda: X.T @ X)[1] for _ in range(5))


def _race(name, folder, earlier):
    """Each library's seconds (infinite if it missed the gap), the words for them, and its tolerance."""
    times, words, tolerances = {}, {}, {}
    for library, solver in SOLVERS.items():
        if (name == "group" and not solver.has_groups) or (name in FAMILIES and name not in solver.families):
            continue
        try:
            runs = isolated(attempts, name, folder, library, earlier.get(library, solver.tol))
        except Skipped as reason:
            if library == "kinlasso":
                raise
            print(f"Skipped {library}: {reason}.", file=sys.stderr)
            continue
        good = [(taken, tol) for tol, gap, taken in runs if gap <= GAP]
        times[library], tolerances[library] = min(
            good, default=(math.inf, runs[-1][0] if runs else solver.tol)
        )
        if good:
            words[library] = seconds(times[library])
        elif runs:
            gap, taken = min(run[1:] for run in runs)
            words[library] = f"missed the gap ({gap:.0e} in {seconds(taken)})"
        else:
            words[library] = f"over {LIMIT} s"
    return times, words, tolerances


def section(name, work):
    """A section that times one path."""

    def run(folder, earlier):
        times, words, tolerances = _race(name, folder, earlier[0].tolerances if earlier else {})
        ours, peers = times["kinlasso"], sorted(times.keys() - {"kinlasso"}, key=times.get)
        ratio = ours / min(times[peers[0]], LIMIT) if peers else math.nan
        beside = ", ".join(f"{peer} {words[peer]}" for peer in peers)
        rows = [Row(work, words["kinlasso"], beside, f"{ratio:.2f}", times, tolerances)]
        if name == "tall":
            (floor,) = isolated(_products, name, folder)
            rows.append(
                Row("The same", seconds(ours), f"forming XᵀX {seconds(floor)}", f"{ours / floor:.2f}")
            )
        return rows

    return run


SECTIONS = {
    "wide": section("wide", "Path, 500 × 5,000"),
    "tall": section("tall", "Path, 20,000 × 500"),
    "sparse": section("sparse", "Sparse path, imdb_genres"),
    "logistic": section("logistic", "Logistic path, 500 × 5,000"),
    "poisson": section("poisson", "Poisson path, 500 × 5,000"),
    "multinomial": section("multinomial", "Multinomial path, 500 × 5,000"),
    "cox": section("cox", "Cox path, 500 × 5,000"),
    "group": section("group", "Group path, 500 × 5,000"),
}
