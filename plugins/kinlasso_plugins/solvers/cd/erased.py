"""A loss behind a function pointer, so that the driver is compiled for each penalty and not for each pair."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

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

DERIVATIVES, VALUE, CONJUGATE = range(3)
"""A call fills `first` and `second`; does so and returns the value; or returns the conjugate at `first`."""

_VECTOR = types.float64[::1]
_ARGUMENTS = types.intp, types.intp[::1], _VECTOR, types.float64[:, ::1], _VECTOR, _VECTOR, _VECTOR, _VECTOR


class Erased(NamedTuple):
    """The address of `_evaluate` for one type of loss, and the bytes of a loss of that type."""

    address: int
    fields: Floats


def erase(loss: Loss) -> Erased:
    """Return the loss in a form whose numba type is the same for all losses."""
    if any(isinstance(field, np.ndarray) for field in loss):
        raise InputError(f"The fields of the loss {type(loss).__name__} must be numbers, not arrays.")
    fields = np.empty(512)
    return Erased(_bind(loss, fields), fields)


@Generic
def _conjugate(loss: Loss, y: Floats, z: Floats, weight: Floats) -> Any:
    """Return `stratum_conjugate`, or infinity for a loss without one."""


_conjugate.when(lambda kind: stratum_conjugate.find(kind) is None)(lambda loss, y, z, weight: math.inf)
_conjugate.when(lambda kind: True)(lambda loss, y, z, weight: stratum_conjugate(loss, y, z, weight))


def _unpack(typing: Any, pointer: Any) -> Any:
    """Read a value that `pack_value` wrote. Indexing the pointer would misread a field that is a bool."""
    return pointer.dtype(pointer), lambda context, builder, _, values: context.unpack_value(
        builder, pointer.dtype, values[0]
    )


_load = intrinsic(_unpack)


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
    loss, total, n = _load(pointer), 0.0, bounds[-1] - bounds[0]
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


def _address(typing: Any, function: Any, loss: Any, fields: Any) -> Any:
    """Copy the loss into `fields`, and return the address of `function` compiled for a pointer to it."""
    result = function.dispatcher.get_compile_result(types.float64(types.CPointer(loss), *_ARGUMENTS))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(fields)(context, builder, arguments[2]).data
        pointer = builder.bitcast(data, context.get_value_type(types.CPointer(loss)))
        context.pack_value(builder, loss, arguments[1], pointer)
        context.add_linking_libs([result.library])
        return builder.ptrtoint(context.declare_function(builder.module, result.fndesc), cgutils.intp_t)

    return types.intp(function, loss, fields), generate


def _call(typing: Any, loss: Any, arguments: Any) -> Any:
    """Call `_evaluate` on an `Erased` loss, with a tuple of its other arguments."""
    kinds = types.CPointer(types.float64), *_ARGUMENTS

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (address, fields), rest = (cgutils.unpack_tuple(builder, value) for value in values)
        convention, data = context.call_conv, context.make_array(loss[1])(context, builder, fields).data
        function = builder.inttoptr(address, convention.get_function_type(types.float64, kinds).as_pointer())
        status, result = convention.call_function(builder, function, types.float64, kinds, [data, *rest])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(loss, arguments), generate


_address_of, call = intrinsic(_address), intrinsic(_call)


@kernel
def _bind(loss: Loss, fields: Floats) -> Any:
    return _address_of(_evaluate, loss, fields)
