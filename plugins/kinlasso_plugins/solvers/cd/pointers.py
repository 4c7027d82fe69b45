"""Function pointers, by which a kernel that is compiled once calls the methods of any loss or penalty."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

FIELDS = 512
"""A buffer of this many numbers holds the fields of a loss or a penalty."""


def _unpack(typing: Any, pointer: Any) -> Any:
    """Read a value that `pack_value` wrote. Indexing the pointer would misread a field that is a bool."""
    return pointer.dtype(pointer), lambda context, builder, _, values: context.unpack_value(
        builder, pointer.dtype, values[0]
    )


load = intrinsic(_unpack)


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Return a value whose arrays have no owner, since numba's record of one ends with the kernel's call."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    for i, field in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        value = builder.insert_value(
            value, _borrowed(context, builder, field, builder.extract_value(value, i)), i
        )
    return value


def pointer_to(result: Any, *arguments: Any) -> tuple[Any, Any]:
    """Return two intrinsics for functions that take a pointer to a value, and arguments of some numba types.

    `address_of(function, value, fields)` copies the value into the array `fields`, and returns the address of
    the function compiled for its type. `call(address, address_of_fields, arguments)` calls that function.
    The caller must keep `fields` alive, and any arrays that the value holds.
    """

    def address_of(typing: Any, function: Any, value: Any, fields: Any) -> Any:
        found = function.dispatcher.get_compile_result(result(types.CPointer(value), *arguments))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if context.get_abi_sizeof(context.get_data_type(value)) > 8 * FIELDS:
                raise ValueError(f"A loss or a penalty can have at most {FIELDS} fields.")
            data = context.make_array(fields)(context, builder, values[2]).data
            pointer = builder.bitcast(data, context.get_value_type(types.CPointer(value)))
            context.pack_value(builder, value, _borrowed(context, builder, value, values[1]), pointer)
            context.add_linking_libs([found.library])
            return builder.ptrtoint(context.declare_function(builder.module, found.fndesc), cgutils.intp_t)

        return types.intp(function, value, fields), generate

    def call(typing: Any, address: Any, fields: Any, rest: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            convention, kinds = context.call_conv, (types.voidptr, *arguments)
            function = builder.inttoptr(values[0], convention.get_function_type(result, kinds).as_pointer())
            given = builder.inttoptr(values[1], cgutils.voidptr_t), *cgutils.unpack_tuple(builder, values[2])
            status, returned = convention.call_function(builder, function, result, kinds, given)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return returned

        return result(types.intp, types.intp, types.Tuple(arguments)), generate

    return intrinsic(address_of), intrinsic(call)
