"""Generic functions: one name, a method per type, callable from Python and from numba."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global

from kinlasso._errors import InputError
from kinlasso._jit.linking import Callee
from kinlasso._jit.reference import Reference

Method = Callable[..., Any]
_Method = TypeVar("_Method", bound=Method)


class MissingMethod(InputError, TypeError):
    """A generic function has no method for a type."""


class Generic:
    """A generic function, which selects its method by the type of its first argument, a `NamedTuple`.

    Methods are plain functions in the subset of Python that numba compiles. In compiled code the method is
    selected once, at compile time, so a call costs no more than the method written in place. The
    decorated function gives the name, the signature and the docstring, and its body is never run.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> from kinlasso.plugin import Generic
    >>> @Generic
    ... def area(shape): ...
    >>> class Square(NamedTuple):
    ...     side: float
    >>> @area.register(Square)
    ... def _(shape):
    ...     return shape.side**2
    >>> area(Square(3.0))
    9.0
    """

    _instances: ClassVar[list["Generic"]] = []
    _revision = 0
    """This counts registrations, so that code compiled before a method was replaced is not reused."""

    def __init__(self, declaration: Method) -> None:
        self.__name__ = declaration.__name__
        self._home = f"{declaration.__module__}:{declaration.__qualname__}"
        self.__doc__ = declaration.__doc__
        self.__signature__ = inspect.signature(declaration)
        self._methods: dict[type, Method] = {}
        self._rules: list[tuple[Callable[[type], bool], Method]] = []
        Generic._instances.append(self)
        template = type("_Call", (_Call,), {"key": self})
        infer_global(self, types.Function(template))

    def register(self, kind: type) -> Callable[[_Method], _Method]:
        """Return a decorator that makes a function the method for one type."""

        def add(method: _Method) -> _Method:
            self._methods[kind] = method
            Generic._revision += 1
            return method

        return add

    def when(self, applies: Callable[[type], bool]) -> Callable[[_Method], _Method]:
        """Return a decorator that makes a function the method for all types that pass a test.

        A method registered for the type itself takes precedence, and so does an earlier test.
        """

        def add(method: _Method) -> _Method:
            self._rules.append((applies, method))
            Generic._revision += 1
            return method

        return add

    def _own_method(self, kind: type) -> Method | None:
        """Return the method registered for exactly this type, if there is one."""
        return self._methods.get(kind)

    def find(self, kind: type) -> Method | None:
        """Look up the method for a type, if there is one."""
        kind = getattr(kind, "__stands_for__", kind)
        by_rule = (method for applies, method in self._rules if applies(kind))
        return self._own_method(kind) or next(by_rule, None)

    def defined_for(self, value: object) -> bool:
        """Tell whether the type of a value has a method."""
        return self.find(type(value)) is not None

    def method(self, kind: type) -> Method:
        """Look up the method for a type, or raise an `InputError` that names the function and the type."""
        if method := self.find(kind):
            return method
        name = getattr(kind, "__stands_for__", kind).__name__
        raise MissingMethod(
            f"{name} has no method {self.__name__}. Define one with @{self.__name__}.register({name})."
        )

    def __call__(self, value: Any, *arguments: Any) -> Any:
        return self.method(type(value))(value, *arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._home,)


def scripted_methods() -> list[tuple[Generic, type, Method]]:
    """Return the methods that a script has given to a library's generics, which no other process has."""
    return [
        (generic, kind, method)
        for generic in Generic._instances
        for kind, method in generic._methods.items()
        if method.__module__ == "__main__" and not generic._home.startswith("__main__:")
    ]


@functools.cache
def _callee(method: Method) -> Any:
    return Callee(method, {"error_model": "numpy", "_nrt": True, "fastmath": False})


class _Call(AbstractTemplate):  # type: ignore[misc]
    """The typing of a generic function. numba's `overload` would compile anew for each caller's options."""

    def generic(self, arguments: Any, keywords: Any) -> Any:
        if not isinstance(arguments[0], types.BaseNamedTuple | Reference):
            return None
        self.method = types.Dispatcher(_callee(self.key.method(arguments[0].instance_class)))
        return self.method.get_call_type(self.context, arguments, keywords)

    def get_impl_key(self, signature: Any) -> Any:
        return self.method.get_overload(signature)
