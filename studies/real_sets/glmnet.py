"""The Lasso of R's `cv.glmnet`, with five folds and otherwise its defaults."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import special

from .sets import encoded

SCRIPT = Path(__file__).with_suffix(".R")
FOLDS = 5
MEANS = {"logistic": special.expit, "poisson": np.exp}


def glmnet(how, train, test):
    """Fit each task "separate", or all "pooled" with unpenalised intercepts or Cox strata."""
    fold, train, test = _folds(train), train.long(), test.long()
    X, new, _ = encoded(train, test)
    arrays = {"X": X, "y": train.y, "task": train.task, "fold": np.resize(fold, len(X))}
    with TemporaryDirectory() as folder:
        for name, array in arrays.items():
            array.astype(float).T.tofile(Path(folder, name))
        family = train.family.replace("logistic", "binomial")
        subprocess.run(["Rscript", SCRIPT, folder, family, how], check=True)
        coef = np.fromfile(Path(folder, "coef")).reshape(-1, 1 + X.shape[1])
    eta = coef[test.task, 0] + np.sum(new * coef[test.task, 1:], axis=1)
    return MEANS.get(train.family, np.asarray)(eta)


def _folds(rows):
    """Deal out whole days, or else the rows of each task and class in turn."""
    rng = np.random.default_rng(0)
    if rows.days is not None:
        return rng.permutation(rows.days.max() + 1)[rows.days] % FOLDS
    classes = [rows.y.reshape(len(rows.y), -1)[:, -1]] if rows.family in ("logistic", "cox") else []
    tasks = [] if rows.task is None else [rows.task]
    return np.argsort(np.lexsort([rng.random(len(rows.y)), *classes, *tasks])) % FOLDS
