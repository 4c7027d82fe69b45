"""BLAS's products for compiled code, on parts of matrices. numba's own `dot` takes only whole ones."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic
from scipy.linalg import cython_blas

from kinlasso.plugin import Floats
from kinlasso_plugins.solvers.linalg.vectors import allocation_free

# A capsule's name is the C signature, whose integers are `int` unless SciPy was built for 64 bits.
_INTEGER = types.int32 if "char *, int *" in repr(cython_blas.__pyx_capi__["dsyrk"]) else types.int64
_UPPER, _PLAIN, _TRANSPOSED = map(np.uint8, b"UNT")


def _routine(name: str) -> Any:
    """Return a function that calls a routine with a tuple of arguments, each by reference as in Fortran."""
    # It is linked by name, since code that holds an address cannot be cached.
    binding.add_symbol(f"kinlasso_{name}", get_cython_function_address("scipy.linalg.cython_blas", name))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def reference(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            value = context.cast(builder, value, kind, _INTEGER) if kind == types.intp else value
            return cgutils.alloca_once_value(builder, value)

        pointers = list(map(reference, signature.args[0], cgutils.unpack_tuple(builder, arguments[0])))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, f"kinlasso_{name}"), pointers)

    return intrinsic(lambda typing, arguments: (types.void(arguments), generate))


_syrk, _gemm = _routine("dsyrk"), _routine("dgemm")


@allocation_free
def add_products(target: Floats, panel: Floats, rows: int) -> None:
    """With Z = panel[:rows], add ZᵀZ to the lower triangle of `target`. Both are in C order."""
    width = len(target)
    _syrk((_UPPER, _PLAIN, width, rows, 1.0, panel, width, 1.0, target, width))


@allocation_free
def dot_products(target: Floats, left: Floats, apart: int, count: int, right: Floats, length: int) -> None:
    """Set target[i, j] to the product of right[j, :length] with the i-th of `count` vectors in `left`.

    Those start at every `apart`-th number.
    """
    rows, width = len(right), right.strides[0] // right.itemsize
    _gemm(
        (
            _TRANSPOSED,
            _PLAIN,
            rows,
            count,
            length,
            1.0,
            right,
            width,
            left,
            apart,
            0.0,
            target,
            len(target[0]),
        )
    )
