"""BLAS's symmetric product for compiled code. numba's own `dot` would do twice the work."""

from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic
from scipy.linalg import cython_blas

# Linked by name, since code that holds an address cannot be cached.
binding.add_symbol("kinlasso_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))

# The capsule's name is the C signature, whose integers are `int` unless SciPy was built for 64 bits.
_INTEGER_BITS = 32 if "(char *, char *, int *" in repr(cython_blas.__pyx_capi__["dsyrk"]) else 64


def _add_products(typing: Any, target: Any, panel: Any, rows: Any, columns: Any) -> Any:
    """With Z = panel[:rows, :columns], add ZᵀZ to the lower triangle of target. Both are in C order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, source = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1))
        byte, one = ir.IntType(8), ir.DoubleType()(1.0)

        def reference(value: Any) -> Any:
            if value.type == ir.IntType(64):
                value = builder.trunc(value, ir.IntType(_INTEGER_BITS)) if _INTEGER_BITS < 64 else value
            return cgutils.alloca_once_value(builder, value)

        leading = byte(ord("U")), byte(ord("N")), arguments[3], arguments[2], one
        pointers = [*map(reference, leading), source.data, reference(builder.extract_value(source.shape, 1))]
        pointers += [reference(one), out.data, reference(builder.extract_value(out.shape, 1))]
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "kinlasso_dsyrk"), pointers)

    return types.void(target, panel, types.int64, types.int64), generate


add_products = intrinsic(_add_products)
