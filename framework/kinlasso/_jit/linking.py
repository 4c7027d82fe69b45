"""Two numba pipelines, which leave the linking of inner functions to the one that Python calls.

numba links all that a function calls into it, and then optimises and translates the lot. In a deep tree of
calls, the leaves are thus compiled again at every level. Here each function is compiled alone, and only the
kernel at the root sees them together, which halves the time of a first fit.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core import codegen, compiler


class _Unlinked(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that declares the functions it calls. The execution engine already holds their code."""

    _callees: list[Any]
    _linking_libraries: list[Any]

    def finalize(self) -> None:
        self._callees, self._linking_libraries = list(dict.fromkeys(self._linking_libraries)), []
        super().finalize()

    def _verify_declare_only_symbols(self) -> None:
        """Allow declarations."""

    def _get_module_for_linking(self) -> Any:
        module = super()._get_module_for_linking()
        while self._callees:
            module.link_in(self._callees.pop()._get_module_for_linking(), preserve=True)
        return module


class _Whole(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library with its own copies of all that it calls."""

    def _optimize_final_module(self) -> None:
        # A shared symbol would bind to the engine's first copy, which was compiled without its callees.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith("_ZN"):
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class Inner(compiler.Compiler):  # type: ignore[misc]
    """The pipeline of a function that only compiled code calls."""

    library: Any = _Unlinked

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class Outer(Inner):
    """The pipeline of a function that Python may call."""

    library = _Whole
