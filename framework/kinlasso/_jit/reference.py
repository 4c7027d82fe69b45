"""References to `NamedTuple`s in compiled code.

numba passes a tuple as all the numbers in it, seven or more for each array, and counts references to each
array. For a solver's state, that is more code than the solver's arithmetic.
"""

from typing import Any

from numba.core import cgutils, imputils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):  # type: ignore[misc]
    """The numba type of a pointer to a `NamedTuple`, whose fields read as the tuple's do."""

    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        super().__init__(f"Reference({target})")

    @property
    def key(self) -> Any:
        return self.target


@register_model(Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Reference) -> None:
        pointer = manager.lookup(kind.target).get_value_type().as_pointer()
        pointer.is_reference = True
        super().__init__(manager, kind, pointer)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        field = dict(zip(kind.target.fields, kind.target, strict=True)).get(name)
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    index = kind.target.fields.index(name)
    place, field = cgutils.gep_inbounds(builder, pointer, 0, index), kind.target[index]
    if isinstance(field, types.BaseNamedTuple):
        return place
    return imputils.impl_ret_borrowed(context, builder, field, builder.load(place))


@intrinsic  # type: ignore[untyped-decorator]
def by_reference(typing: Any, state: Any) -> Any:
    """Return a reference to a `NamedTuple`, which compiles faster than a tuple of many arrays.

    Only compiled code can call this. Fields are read by name, and generic functions select their methods as
    for the tuple. The reference keeps nothing alive: the arrays must be the kernel's arguments or views of
    them, and the function that makes the reference must not return it.

    A function that takes a reference is compiled as control code. Each of its variables has one type
    throughout, and its own loops use vector instructions only if it is `compiled` with `reorders`.
    """
    return Reference(state)(state), lambda _, builder, __, values: cgutils.alloca_once_value(
        builder, values[0]
    )


def mark_references(module: Any, layout: Any) -> None:
    """Tell LLVM that what a function gets by reference never changes, so that loops read it only once."""
    for function in module.functions:
        for argument in function.args:
            if getattr(argument.type, "is_reference", False):
                argument.add_attribute("noalias")
                argument.attributes.align = 8
                argument.attributes.dereferenceable = argument.type.pointee.get_abi_size(layout)
