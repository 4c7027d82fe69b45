"""A numba pipeline for functions that kernels call, which leaves their linking to the kernel.

numba links all that a function calls into it, and then optimises and translates the lot. In a deep tree of
calls, the leaves are thus compiled again at every level. Here each function is compiled alone, and only the
kernel at the root sees them together, which halves the time of a first fit.
"""

from typing import Any

from numba.core import codegen, compiler


class _Unlinked(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that declares the functions it calls. The execution engine already holds their code."""

    _callees: list[Any]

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


class LinkedLate(compiler.Compiler):  # type: ignore[misc]
    """numba's own pipeline, on a library that is not linked until a kernel uses it."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unlinked(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
