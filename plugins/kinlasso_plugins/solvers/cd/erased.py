"""A loss behind a function pointer, so that one compiled driver serves all losses."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from kinlasso.plugin import (
    Floats,
    Generic,
    InputError,
    Ints,
    Loss,
    compiled,
    kernel,
    stratum_conjugate,
    stratum_derivatives,
    stratum_value,
)
from kinlasso_plugins.solvers.cd.pointers import FIELDS, load, pointer_to

DERIVATIVES, VALUE, CONJUGATE = range(3)
"""A call fills `first` and `second`; does so and returns the value; or returns the conjugate at `first`."""

_VECTOR = types.float64[::1]
_ARGUMENTS = types.intp, types.intp[::1], _VECTOR, types.float64[:, ::1], _VECTOR, _VECTOR, _VECTOR, _VECTOR
_address_of, call = pointer_to(types.float64, *_ARGUMENTS)


class Erased(NamedTuple):
    """The address of `_evaluate` for one type of loss, and the bytes of a loss of that type."""

    address: int
    fields: Floats


def erase(loss: Loss) -> Erased:
    """Return the loss in a form whose numba type is the same for all losses."""
    if any(isinstance(field, np.ndarray) for field in loss):
        raise InputError(f"The fields of the loss {type(loss).__name__} must be numbers, not arrays.")
    fields = np.empty(FIELDS)
    return Erased(_bind(loss, fields), fields)


@Generic
def _conjugate(loss: Loss, y: Floats, z: Floats, weight: Floats) -> Any:
    """Return `stratum_conjugate`, or infinity for a loss without one."""


_conjugate.when(lambda kind: stratum_conjugate.find(kind) is None)(lambda loss, y, z, weight: math.inf)
_conjugate.when(lambda kind: True)(lambda loss, y, z, weight: stratum_conjugate(loss, y, z, weight))


@compiled
def _evaluate(
    pointer: Any,
    what: int,
    bounds: Ints,
    share: Floats,
    y: Floats,
    weight: Floats,
    eta: Floats,
    first: Floats,
    second: Floats,
) -> float:
    """Evaluate Σ share·loss over some strata. The last three arrays are outputs × observations, flat."""
    loss, total, n = load(pointer), 0.0, bounds[-1] - bounds[0]
    shape = len(eta) // max(n, 1), n
    predictor, gradient, curvature = eta.reshape(shape), first.reshape(shape), second.reshape(shape)
    for s in range(len(bounds) - 1):
        own, span = slice(bounds[s], bounds[s + 1]), slice(bounds[s] - bounds[0], bounds[s + 1] - bounds[0])
        if own.start == own.stop:
            continue
        scaled = weight[own]
        if what == CONJUGATE:
            total += share[s] * _conjugate(loss, y[own], gradient[:, span], scaled)
            continue
        if what == VALUE:
            total += share[s] * stratum_value(loss, y[own], predictor[:, span], scaled)
        stratum_derivatives(loss, y[own], predictor[:, span], scaled, gradient[:, span], curvature[:, span])
        for k in range(shape[0]):
            slopes, curvatures = gradient[k, span], curvature[k, span]
            for i in range(len(slopes)):
                slopes[i], curvatures[i] = share[s] * slopes[i], share[s] * curvatures[i]
    return total


@kernel
def _bind(loss: Loss, fields: Floats) -> Any:
    return _address_of(_evaluate, loss, fields)
