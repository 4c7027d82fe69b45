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

LIMIT = 12
"""CPU seconds, after which a path is given up. R gets a few more, to start."""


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

    options = {"family": problem.family, "fit_intercept": problem.family == "gaussian"}
    if problem.size > 1:
        options |= {"penalty": "group", "feature_groups": np.arange(problem.X.shape[1]) // problem.size}
    path, seconds = timed(regularization_path, problem.X, problem.y, problem.lambdas, tol=tol, **options)
    return path.coef.reshape(len(path.coef), -1), seconds


def _scikit_learn(problem, tol):
    from sklearn.linear_model import LogisticRegression, lasso_path

    if problem.family == "logistic":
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
    if problem.family == "logistic":  # Its logistic loss is a sum, not a mean.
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
    if problem.family == "logistic":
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
    if problem.family == "cox":
        glm = adelie.glm.cox(np.zeros(len(problem.y)), *problem.y.T.copy(), tie_method="breslow")
    else:
        glm = getattr(adelie.glm, problem.family.replace("logistic", "binomial"))(problem.y)
    state, seconds = timed(
        adelie.grpnet,
        adelie.matrix.sparse(X) if sparse.issparse(X) else X,
        glm,
        groups=np.arange(0, X.shape[1], problem.size),
        lmda_path=problem.lambdas,
        intercept=problem.family == "gaussian",
        tol=tol,
        irls_tol=tol,
        max_iters=10**7,
        early_exit=False,
        progress_bar=False,
    )
    return state.betas.toarray(), seconds


def in_r(script, arrays, *arguments, timeout=None):
    """Run an R script on a folder of arrays. Return the coefficients that it wrote, and its seconds."""
    probe = ["Rscript", "-e", "quit(status = !nzchar(system.file(package = 'glmnet')))"]
    if not shutil.which("Rscript") or subprocess.run(probe).returncode:
        raise Skipped("needs R with glmnet (r-cran-glmnet in Debian, r-glmnet in conda-forge)")
    with tempfile.TemporaryDirectory() as folder:
        for name, array in (arrays | {"coef": np.empty(0)}).items():
            array.astype(float).tofile(Path(folder, name))
        command = ["Rscript", Path(__file__).with_name(script), folder, *map(str, arguments)]
        seconds = float(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=timeout).stdout)
        return np.fromfile(Path(folder, "coef")), seconds


def _glmnet(problem, tol):
    X, arrays = (
        _by_columns(problem.X),
        {"y": problem.y.T, "lambdas": problem.lambdas, "rows": np.array(len(problem.y))},
    )
    arrays |= (
        {"data": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else {"data": X.T}
    )
    coef, seconds = in_r("glmnet.R", arrays, problem.family, tol, timeout=LIMIT + 5)
    return coef.reshape(-1, problem.outputs * X.shape[1]), seconds


class Solver(NamedTuple):
    path: Callable
    tol: float
    """The first tolerance to try."""
    power: float = 1
    """The gap falls like the tolerance to this power."""
    has_groups: bool = True
    families: tuple = ("gaussian", "logistic")


FAMILIES = "gaussian", "logistic", "poisson", "cox", "multinomial"
SOLVERS = {
    "kinlasso": Solver(_kinlasso, 1e-6, families=FAMILIES),
    "scikit-learn": Solver(_scikit_learn, 5e-7, has_groups=False),
    "celer": Solver(_celer, 3e-7),
    "skglm": Solver(_skglm, 3e-7),
    "adelie": Solver(_adelie, 1e-14, 0.5, families=FAMILIES[:-1]),  # Its penalty always groups the classes.
    "glmnet": Solver(_glmnet, 1e-14, 0.5, has_groups=False, families=FAMILIES),
}
