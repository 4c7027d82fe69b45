"""Each library's best way to a path. A function takes a problem and the library's own tolerance.

It returns the coefficients, lambdas × features, and the CPU seconds. These leave out the copy of X into
the library's favourite layout, and centring for those that cannot fit an intercept.
"""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .data import Skipped


def timed(function, *arguments, **options):
    """A call's result and its CPU seconds."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def _by_columns(X):
    return X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)


def _centred(problem):
    """X and y for a solver without an intercept, and the options that centre a sparse X."""
    X, y, mean = problem.X, problem.y - problem.y.mean(), np.asarray(problem.X.mean(axis=0)).ravel()
    if sparse.issparse(X):
        return X.tocsc(), y, {"X_offset": mean, "X_scale": np.ones_like(mean)}
    return np.asfortranarray(X - mean), y, {}


def _refit(model, name, values, X, y):
    """The path of an estimator that has no function for one."""
    return np.array([model.set_params(**{name: value}).fit(X, y).coef_.flatten() for value in values])


def _kinlasso(problem, tol):
    from kinlasso import regularization_path

    options = {"family": "logistic", "fit_intercept": False} if problem.logistic else {}
    if problem.size > 1:
        options |= {"penalty": "group", "feature_groups": np.arange(problem.X.shape[1]) // problem.size}
    path, seconds = timed(regularization_path, problem.X, problem.y, problem.lambdas, tol=tol, **options)
    return path.coef, seconds


def _scikit_learn(problem, tol):
    from sklearn.linear_model import LogisticRegression, lasso_path

    if problem.logistic:
        model = LogisticRegression(
            solver="liblinear", l1_ratio=1, fit_intercept=False, tol=tol, random_state=0
        )
        return timed(_refit, model, "C", 1 / (len(problem.y) * problem.lambdas), problem.X, problem.y)
    X, y, options = _centred(problem)
    path, seconds = timed(lasso_path, X, y, alphas=problem.lambdas, tol=tol, max_iter=10**6, **options)
    return path[1].T, seconds


def _celer(problem, tol):
    from celer import celer_path

    common = {"alphas": problem.lambdas, "tol": tol, "max_iter": 100, "prune": True}
    if problem.logistic:  # Its logistic loss is a sum, not a mean.
        common |= {"alphas": len(problem.y) * problem.lambdas, "use_PN": True}
        path, seconds = timed(celer_path, _by_columns(problem.X), 2 * problem.y - 1, "logreg", **common)
        return path[1].T, seconds
    X, y, options = _centred(problem)
    if problem.size > 1:
        options |= {"groups": problem.size, "alphas": np.sqrt(problem.size) * problem.lambdas}
    path, seconds = timed(celer_path, X, y, "grouplasso" if problem.size > 1 else "lasso", **common | options)
    return path[1].T, seconds


def _skglm(problem, tol):
    import skglm

    X, y, lambdas = _by_columns(problem.X), problem.y, problem.lambdas
    if problem.logistic:
        model = skglm.SparseLogisticRegression(tol=tol, fit_intercept=False, warm_start=True)
        return timed(_refit, model, "alpha", lambdas, X, y)
    if problem.size > 1:
        model = skglm.GroupLasso(problem.size, tol=tol, warm_start=True)
        return timed(_refit, model, "alpha", np.sqrt(problem.size) * lambdas, X, y)
    path, seconds = timed(skglm.Lasso(tol=tol).path, X, y, lambdas)
    return path[1][:-1].T, seconds


def _adelie(problem, tol):
    import adelie

    X = _by_columns(problem.X)
    state, seconds = timed(
        adelie.grpnet,
        adelie.matrix.sparse(X) if sparse.issparse(X) else X,
        (adelie.glm.binomial if problem.logistic else adelie.glm.gaussian)(problem.y),
        groups=np.arange(0, X.shape[1], problem.size),
        lmda_path=problem.lambdas,
        intercept=not problem.logistic,
        tol=tol,
        irls_tol=tol,
        max_iters=10**7,
        early_exit=False,
        progress_bar=False,
    )
    return state.betas.toarray(), seconds


def _glmnet(problem, tol):
    probe = ["Rscript", "-e", "quit(status = !nzchar(system.file(package = 'glmnet')))"]
    if not shutil.which("Rscript") or subprocess.run(probe).returncode:
        raise Skipped("needs R with glmnet (r-cran-glmnet in Debian, r-glmnet in conda-forge)")
    X, arrays = _by_columns(problem.X), {"y": problem.y, "lambdas": problem.lambdas}
    arrays |= (
        {"data": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else {"data": X.T}
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            array.astype(float).tofile(Path(folder, name))
        family = "binomial" if problem.logistic else "gaussian"
        command = ["Rscript", Path(__file__).with_name("glmnet.R"), folder, family, str(tol)]
        seconds = float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        return np.fromfile(Path(folder, "coef")).reshape(-1, X.shape[1]), seconds


class Solver(NamedTuple):
    path: Callable
    tol: float
    """The first tolerance to try."""
    power: float = 1
    """The gap falls like the tolerance to this power."""
    has_groups: bool = True


SOLVERS = {
    "kinlasso": Solver(_kinlasso, 1e-6),
    "scikit-learn": Solver(_scikit_learn, 5e-7, has_groups=False),
    "celer": Solver(_celer, 3e-7),
    "skglm": Solver(_skglm, 3e-7),
    "adelie": Solver(_adelie, 1e-14, 0.5),
    "glmnet": Solver(_glmnet, 1e-14, 0.5, has_groups=False),
}
