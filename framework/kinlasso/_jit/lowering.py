"""Short LLVM code for what loops are made of: indexing, slicing, ranges and arithmetic.

numba's general code for `x[i]` is some fifty instructions, and for a slice some hundreds. It takes longer to
write, parse and simplify those than to do anything else. Here the common cases get the few instructions that
would remain, with the same meaning. All other cases are left to numba.
"""

import operator
from functools import cache
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, ir, lowering, types

from kinlasso._jit.inference import Remembering, is_extremum
from kinlasso._jit.reference import Reference

SHORT = 200
"""A function without loops is always inlined if it has fewer steps than this."""

_INTEGER = cgutils.intp_t
_ZERO, _ONE, _END = map(_INTEGER, (0, 1, types.intp.maxval))
_DATA, _SHAPE, _STRIDES = range(4, 7)
"""These are the places of an array's fields, after its owner, its parent, its size and that of an item."""
_SCALAR = types.Integer | types.Float | types.Boolean


class Lowering(lowering.Lower):  # type: ignore[misc]
    """numba's translation of typed code to LLVM's, with shortcuts."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self._borrowed = set() if self.generator_info else self._find_borrowed()
        self._direct_optimiser()

    def _direct_optimiser(self) -> None:
        """Keep LLVM from copying loops into their callers, and from vectorising those of control code."""
        attributes = self.function.attributes
        if self.func_ir.variable_lifetime.cfg.loops() and "alwaysinline" not in attributes:
            attributes.add("noinline")
        elif sum(len(block.body) for block in self.blocks.values()) < SHORT and "noinline" not in attributes:
            attributes.add("alwaysinline")
        if not self.flags.fastmath and any(
            isinstance(kind, Reference) for kind in self.fndesc.typemap.values()
        ):
            attributes.add("optsize")

    def _find_borrowed(self) -> set[str]:
        """Find the variables that hold only arguments or parts of them, which the caller keeps alive."""
        steps = [step for block in self.blocks.values() for step in block.find_insts(ir.Assign)]
        counted = [(step.target.name, step.value) for step in steps if self._counts(step.target.name)]
        sources = [(name, self._sources(value)) for name, value in counted]
        owners = {name for name, parts in sources if parts is None}
        while more := {name for name, parts in sources if parts and owners.intersection(parts)} - owners:
            owners |= more
        return {name for name, _ in counted} - owners

    def _sources(self, value: Any) -> list[str] | None:
        """Name the variables of whose parts a value is made. Return None if it may hold anything new."""
        if not isinstance(value, ir.Expr):
            return [] if isinstance(value, ir.Arg) else [value.name] if type(value) is ir.Var else None
        if value.op == "build_tuple":
            return [item.name for item in value.items]
        if value.op not in ("getattr", "getitem", "static_getitem", "exhaust_iter"):
            return None
        kind = self.typeof(value.value.name)
        if isinstance(kind, Reference):
            return []
        if isinstance(kind, types.BaseTuple):
            is_part = value.op != "getattr" or value.attr in getattr(kind, "fields", ())
        else:
            is_part = value.op.endswith("getitem") and self._indexes(value.value, value)
        return [value.value.name] if is_part else None

    def lower_inst(self, step: Any) -> None:
        name = (
            step.target.name
            if isinstance(step, ir.Assign)
            else step.value
            if isinstance(step, ir.Del)
            else ""
        )
        if name in self._borrowed:
            counts, self.context.enable_nrt = self.context.enable_nrt, False
            if not isinstance(step, ir.Del):
                super().lower_inst(step)
            self.context.enable_nrt = counts
        elif isinstance(step, ir.Del) and not self._counts(name):
            return
        elif not (isinstance(step, ir.SetItem | ir.StaticSetItem) and self._store(step)):
            super().lower_inst(step)

    def _counts(self, name: str) -> bool:
        """Tell whether a variable holds anything whose references are counted."""
        return bool(
            self.context.enable_nrt and _is_counted(self.typeof(name), self.context.data_model_manager)
        )

    def alloca_lltype(self, name: str, kind: Any, datamodel: Any = None) -> Any:
        if self.context.enable_debuginfo:  # Only a debugger needs the type's size, which is slow to find.
            return super().alloca_lltype(name, kind, datamodel)
        return cgutils.alloca_once(self.builder, kind, name=name)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        shortcut = getattr(self, f"_short_{expression.op}", None)
        value = shortcut(result, expression) if shortcut else None
        return super().lower_expr(result, expression) if value is None else value

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        if operation is operator.pow or not all(isinstance(kind, _SCALAR) for kind in signature.args):
            return super().lower_binop(result, expression, operation)
        typing = Remembering(self.context.typing_context)
        function = typing.resolve_value_type(operation)
        signature = typing.resolve_function_type(function, signature.args, {})
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        value = self.context.get_function(function, signature)(self.builder, operands)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def _short_call(self, result: Any, call: Any) -> Any:
        function = getattr(self.typeof(call.func.name), "typing_key", None)
        kinds = [types.unliteral(self.typeof(argument.name)) for argument in call.args]
        if call.kws or call.vararg or result != self.fndesc.calltypes[call].return_type:
            return None
        if is_extremum(function, kinds):
            first, second = (self._cast_var(argument, result) for argument in call.args)
            compare = self.builder.icmp_signed if result == types.intp else self.builder.fcmp_ordered
            return self.builder.select(compare("<" if function is min else ">", second, first), second, first)
        if function is len and type(kinds[0]) is types.Array and kinds[0].ndim:
            return self.builder.extract_value(self.loadvar(call.args[0].name), [_SHAPE, 0])
        if function in (range, slice) and len(kinds) < 3 and set(kinds) <= {types.intp, types.none}:
            given = [
                None if kind == types.none else self._cast_var(argument, kind)
                for argument, kind in zip(call.args, kinds, strict=True)
            ]
            start, stop = [None, None, *given][-2:]
            return self._pack(result, start or _ZERO, stop or _END, _ONE)
        return None

    def _short_getiter(self, result: Any, expression: Any) -> Any:
        """Start a range whose step is 1."""
        [call, *others] = self.func_ir._definitions.get(expression.value.name) or [None]
        if result != types.range_iter64_type or others or getattr(call, "op", None) != "call":
            return None
        if getattr(self.typeof(call.func.name), "typing_key", None) is not range or call.vararg:
            return None
        if len(call.args) == 3:
            return None
        start, stop = cgutils.unpack_tuple(self.builder, self.loadvar(expression.value.name), 2)
        cells = [cgutils.alloca_once(self.builder, _INTEGER) for _ in range(2)]
        self.builder.store(start, cells[0])
        self.builder.store(self.builder.sub(stop, start), cells[1])
        return self._pack(result, cells[0], stop, _ONE, cells[1])

    def _short_iternext(self, result: Any, expression: Any) -> Any:
        if self.typeof(expression.value.name) != types.range_iter64_type:
            return None
        builder, iterator = self.builder, self.loadvar(expression.value.name)
        place, _, step, left = cgutils.unpack_tuple(builder, iterator, 4)
        value, count = builder.load(place), builder.load(left)
        builder.store(builder.add(value, step, flags=["nsw"]), place)
        builder.store(builder.sub(count, _ONE, flags=["nsw"]), left)
        return self._pack(result, value, builder.icmp_signed(">", count, _ZERO))

    def _short_pair_first(self, result: Any, expression: Any) -> Any:
        is_index = self.typeof(expression.value.name).first_type == result == types.intp
        return self.builder.extract_value(self.loadvar(expression.value.name), 0) if is_index else None

    def _short_pair_second(self, result: Any, expression: Any) -> Any:
        return self.builder.extract_value(self.loadvar(expression.value.name), 1)

    def _short_getattr(self, result: Any, expression: Any) -> Any:
        if expression.attr != "shape" or type(self.typeof(expression.value.name)) is not types.Array:
            return None
        return self.builder.extract_value(self.loadvar(expression.value.name), _SHAPE)

    def _short_getitem(self, result: Any, expression: Any) -> Any:
        if not (isinstance(result, _SCALAR | types.Array) and self._indexes(expression.value, expression)):
            return None
        kind, array = self.typeof(expression.value.name), self.loadvar(expression.value.name)
        data, shape, strides = self._locate(expression.value, _index_of(expression))
        if not shape:
            item = self.context.unpack_value(self.builder, kind.dtype, data)
            return self.context.cast(self.builder, item, kind.dtype, result)
        items = shape[0]
        for length in shape[1:]:
            items = self.builder.mul(items, length)
        owner, parent, _, itemsize = cgutils.unpack_tuple(self.builder, array, 4)
        extents = [cgutils.pack_array(self.builder, numbers) for numbers in (shape, strides)]
        view_kind = kind.copy(ndim=len(shape))
        view = self._pack(view_kind, owner, parent, items, itemsize, data, *extents)
        self.incref(view_kind, view)
        return view

    _short_static_getitem = _short_getitem

    def _store(self, step: Any) -> bool:
        """Write a number into one place of an array, or along one axis. Return False for other cases."""
        if not (isinstance(self.typeof(step.value.name), _SCALAR) and self._indexes(step.target, step)):
            return False
        data, shape, strides = self._locate(step.target, _index_of(step))
        kind = self.typeof(step.target.name)
        value = self._cast_var(step.value, kind.dtype)
        if not shape:
            self.context.pack_value(self.builder, kind.dtype, value, data)
        elif len(shape) == 1:
            with cgutils.for_range(self.builder, shape[0]) as loop:
                place = self._advance(data, loop.index, strides[0], kind.ndim == 1 and kind.is_contig)
                self.context.pack_value(self.builder, kind.dtype, value, place)
        return len(shape) < 2

    def _indexes(self, array: Any, step: Any) -> bool:
        """Tell whether a step indexes an array of numbers, by integers and by slices without a step."""
        kind, index = self.typeof(array.name), _index_of(step)
        if type(kind) is not types.Array or index is None or self.context.enable_boundscheck:
            return False
        parts = self._parts(index)
        plain = all(isinstance(part, types.Integer) or _is_span(part) for part in parts)
        return bool(
            plain and kind.aligned and 0 < len(parts) <= kind.ndim and isinstance(kind.dtype, _SCALAR)
        )

    def _parts(self, index: Any) -> list[Any]:
        kind = self.typeof(index.name)
        return list(kind) if isinstance(kind, types.BaseTuple) else [kind]

    def _locate(self, variable: Any, index: Any) -> tuple[Any, list[Any], list[Any]]:
        """Return the address, the shape and the strides of the part of an array that an index selects."""
        builder, kind, array = self.builder, self.typeof(variable.name), self.loadvar(variable.name)
        parts, given = self._parts(index), self.loadvar(index.name)
        is_tuple = isinstance(self.typeof(index.name), types.BaseTuple)
        values = cgutils.unpack_tuple(builder, given, len(parts)) if is_tuple else [given]
        data, shape, strides = builder.extract_value(array, _DATA), [], []
        for axis in range(kind.ndim):
            length, stride = (builder.extract_value(array, [field, axis]) for field in (_SHAPE, _STRIDES))
            if axis < len(parts):
                if isinstance(parts[axis], types.Integer):
                    first = self.context.cast(builder, values[axis], parts[axis], types.intp)
                    first, length = self._wrapped(first, length) if parts[axis].signed else first, None
                else:
                    first, length = self._span(values[axis], length)
                is_unit = (kind.layout, axis) in (("C", kind.ndim - 1), ("F", 0))
                data = self._advance(data, first, stride, is_unit)
            if length is not None:
                shape.append(length)
                strides.append(stride)
        return data, shape, strides

    def _wrapped(self, index: Any, length: Any) -> Any:
        """Count a negative index from the end."""
        is_negative = self.builder.icmp_signed("<", index, _ZERO)
        return self.builder.select(is_negative, self.builder.add(index, length), index)

    def _span(self, span: Any, length: Any) -> tuple[Any, Any]:
        """Return a slice's first index and its length, within an axis of some length."""
        start, stop = (self._wrapped(end, length) for end in cgutils.unpack_tuple(self.builder, span, 2))
        start = self._clipped(start, _ZERO, length)
        return start, self.builder.sub(self._clipped(stop, start, length), start, flags=["nsw"])

    def _clipped(self, value: Any, least: Any, most: Any) -> Any:
        signature = llvm.FunctionType(_INTEGER, [_INTEGER, _INTEGER])
        for name, bound in (("llvm.smax", least), ("llvm.smin", most)):
            value = self.builder.call(
                self.module.declare_intrinsic(name, [_INTEGER], signature), [value, bound]
            )
        return value

    def _advance(self, data: Any, index: Any, stride: Any, is_unit: bool) -> Any:
        if is_unit:
            return self.builder.gep(data, [index])
        place = self.builder.gep(
            self.builder.bitcast(data, cgutils.voidptr_t), [self.builder.mul(index, stride)]
        )
        return self.builder.bitcast(place, data.type)

    def _pack(self, kind: Any, *fields: Any) -> Any:
        value = self.context.get_constant_undef(kind)
        for place, field in enumerate(fields):
            value = self.builder.insert_value(value, field, place)
        return value


@cache
def _is_counted(kind: Any, models: Any) -> bool:
    return bool(models[kind].contains_nrt_meminfo())


def _index_of(step: Any) -> Any:
    """Return the variable that holds the index of a read or a write, if there is one."""
    return step.index if isinstance(step.index, ir.Var) else step.index_var


def _is_span(kind: Any) -> bool:
    return isinstance(kind, types.SliceType) and not kind.has_step
