"""Unpenalised shared slopes from statsmodels, with a random intercept or a Cox stratum for each task."""

import numpy as np
from scipy import linalg, special
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.genmod.bayes_mixed_glm import BinomialBayesMixedGLM, PoissonBayesMixedGLM
from statsmodels.regression.mixed_linear_model import MixedLM

from .sets import CannotFit, encoded


def mixed(train, test):
    """Fit `MixedLM` by REML, a Bayesian GLMM with the default priors, or a stratified `PHReg`."""
    train, test = train.long(), test.long()
    X, new, _ = encoded(train, test)
    if X.shape[1] >= len(X):
        raise CannotFit(f"it has no penalty, and there are {X.shape[1]} features for {len(X)} training rows")
    X, new = _independent(X, new)
    if train.family == "cox":
        return new @ PHReg(train.y[:, 0], X, train.y[:, 1], strata=train.task).fit().params
    X, new = np.c_[np.ones(len(X)), X], np.c_[np.ones(len(new)), new]
    if train.family == "gaussian":
        # The default, BFGS, can stop at a variance of 0 that is not the optimum.
        fit = MixedLM(train.y, X, train.task).fit(method="powell")
        intercepts = np.array([fit.random_effects[task].item() for task in range(train.task.max() + 1)])
        return new @ fit.fe_params + intercepts[test.task]
    tasks = np.eye(train.task.max() + 1)[train.task]
    design = train.y, X, tasks, np.zeros(tasks.shape[1], int)
    if train.family == "logistic":
        fit, mean = BinomialBayesMixedGLM(*design).fit_vb(rng=0), special.expit
    else:  # Variational Bayes overflows on large counts, so this is the posterior mode.
        fit, mean = PoissonBayesMixedGLM(*design).fit_map(rng=0), np.exp
    return mean(new @ fit.fe_mean + fit.vc_mean[test.task])


def _independent(X, new):
    """Standardise the features, and drop those that are combinations of others, as R's `lm` does."""
    varies = np.ptp(X, axis=0) > 0
    X, new = ((part[:, varies] - X[:, varies].mean(axis=0)) / X[:, varies].std(axis=0) for part in (X, new))
    kept = linalg.qr(X, mode="r", pivoting=True)[1][: np.linalg.matrix_rank(X)]
    return X[:, kept], new[:, kept]
