"""Paths of a separable penalty from Gram matrices, whose cost does not depend on the number of rows."""

import numpy as np

from kinlasso.plugin import Floats, Penalty, kernel
from kinlasso_plugins.solvers.cd.active_set import Support, minimise_quadratic
from kinlasso_plugins.solvers.linalg.vectors import add
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates
from kinlasso_plugins.solvers.optimality.regulariser import Regulariser, load


@kernel
def gram_path(
    penalty: Penalty,
    gram: Floats,
    scale: Floats,
    reg: Regulariser,
    lambdas: Floats,
    start: Floats,
    unit: Floats,
    tol: Floats,
    max_iter: int,
    coef: Floats,
    errors: Floats,
) -> None:
    """Fill `coef` (lambdas × fits × features) and `errors` (lambdas × fits).

    A fit's loss is scale·½·uᵀ·gram·u with u = (w, −1): the response is the Gram matrix's last column.
    """
    fits, p = start.shape
    hessian, work = np.empty((p, p)), np.empty((13, p))
    at = Coordinates(work[0], work[1], work[2], work[3], work[4])
    support = Support(np.empty((p, p)), np.empty(p + 1, np.intp), work[5], work[6], work[7], work[8:12])
    curvature = work[12]
    for fit in range(fits):
        centre, pull, anchor = reg.centre[fit], reg.pull[fit], reg.anchor[fit]
        for j in range(p):
            for k in range(p):
                hessian[j, k] = scale[fit] * gram[fit, j, k]
            curvature[j], at.gradient[j], support.factored[j] = (
                hessian[j, j],
                -scale[fit] * gram[fit, p, j],
                -1.0,
            )
        support.members[-1] = 0
        load(reg, fit, curvature, start[fit], at)
        for j in range(p):
            if centre[j] + at.v[j] != 0:
                add(at.gradient, centre[j] + at.v[j], hessian[j])
        smooth = 0.5 * scale[fit] * gram[fit, p, p]
        for j in range(p):
            w = centre[j] + at.v[j]
            smooth += 0.5 * w * (at.gradient[j] - scale[fit] * gram[fit, p, j])
            smooth += 0.5 * pull[j] * (w - anchor[j]) ** 2
            at.gradient[j] += pull[j] * (w - anchor[j])
            hessian[j, j] += pull[j]
        for i in range(len(lambdas)):
            errors[i, fit], smooth, _ = minimise_quadratic(
                penalty, hessian, at, support, p, lambdas[i], smooth, unit[fit], tol[fit], max_iter
            )
            for j in range(p):
                coef[i, fit, j] = centre[j] + at.v[j]
