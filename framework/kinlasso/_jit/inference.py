"""Type inference that remembers its answers. numba searches all its templates anew for every `i + 1`."""

from collections.abc import Sequence
from types import BuiltinFunctionType
from typing import Any, ClassVar

from numba.core import types


def is_extremum(function: Any, kinds: Sequence[Any]) -> bool:
    """Tell whether a call is `min` or `max` of two numbers, for which numba would compile a function."""
    return function in (min, max) and len(kinds) == 2 and set(kinds) <= {types.intp, types.float64}


class Remembering:
    """A view of numba's typing context that resolves Python's operators and built-ins once for some types."""

    _known: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_setitem(self, *kinds: Any) -> Any:
        return type(self._context).resolve_setitem(self, *kinds)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        plain, key = getattr(function, "typing_key", function), (function, *arguments)
        if keywords or not (isinstance(plain, BuiltinFunctionType | str) or plain in (range, slice)):
            return self._context.resolve_function_type(function, arguments, keywords)
        if is_extremum(plain, kinds := [types.unliteral(kind) for kind in arguments]):
            return self._context.unify_types(*kinds)(*kinds)
        if plain in (min, max) or not all(map(_is_simple, arguments)):
            return self._context.resolve_function_type(function, arguments, keywords)
        if key not in self._known:
            self._known[key] = self._context.resolve_function_type(function, arguments, keywords)
        return self._known[key]


def _is_simple(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return all(map(_is_simple, kind))
    return isinstance(kind, types.Number | types.Boolean | types.Array | types.SliceType | types.NoneType)
