"""Two numba pipelines, which leave all of LLVM's work to the function that Python calls.

numba links all that a function calls into it, and then optimises and translates the lot. In a deep tree of
calls, the leaves are thus compiled again at every level. Here an inner function stays as LLVM's intermediate
code, and the kernel at the root optimises and translates everything once.
"""

import gc
from functools import cached_property
from types import CodeType
from typing import Any

from llvmlite.binding import Linkage, parse_assembly
from numba.core import codegen, compiler, compiler_machinery, config, registry, typed_passes, types

from kinlasso._jit.inference import Remembering
from kinlasso._jit.lowering import Lowering
from kinlasso._jit.reference import Reference, mark_references


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        mark_references(module, self.codegen.target_data)
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # It unboxes the arguments: long, and run only once.
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Leave this to the passes over the whole module, which repeat it."""
        module.data_layout = str(self.codegen.target_data)

    def add_linking_library(self, library: Any) -> None:
        """Note a callee and all that it calls, so that the root links each function once."""
        super().add_linking_library(library)
        if isinstance(library, _Unlinked):
            self._linking_libraries += dict.fromkeys(library._linking_libraries)

    def _late_calls(self) -> list[str]:
        """List the variables through which functions that call each other do so."""
        return [v.name for v in self._final_module.global_variables if v.name.startswith(".numba.unresolved")]


class _Unlinked(_Library):
    """A library that is only ever linked into others."""

    def finalize(self) -> None:
        inherited = any(getattr(callee, "recurses", False) for callee in self._linking_libraries)
        self.recurses = inherited or bool(self._late_calls())
        if self.recurses:  # Functions that call each other are looked up in the engine.
            super().finalize()
            self._linking_libraries.clear()
            return
        self._finalized = True
        # numba writes to each function's environment, so the engine must hold that one variable.
        own = [str(v) for v in self._final_module.global_variables if v.name.startswith("_ZN08NumbaEnv")]
        self.codegen._add_module(parse_assembly("\n".join(own)))
        self.codegen._engine.finalize_object()


class _Whole(_Library):
    """A library with its own copies of all that it calls."""

    def _optimize_final_module(self) -> None:
        # A private function can be dropped once it is inlined, and binds to no other library's copy.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith("_ZN"):
                function.linkage = Linkage.internal
        # numba would first run a cheap round of passes, and level 3 makes these loops no faster.
        passes, builder = self.codegen._module_pass_manager(opt=min(config.OPT, 2))
        passes.run(self._final_module, builder)
        self._dynamic_globals += self._late_calls()  # Another process would lack them, so nothing is cached.


def _needless_passes(code: CodeType, arguments: Any) -> set[str]:
    """Name the passes that some code can do without. Each would analyse all of it again."""
    needless = {"AnnotateTypes", "DumpParforDiagnostics"}
    if not any(isinstance(constant, CodeType) for constant in code.co_consts):
        needless |= {"InlineClosureLikes", "MakeFunctionToJitFunction"}
    if not code.co_exceptiontable:
        needless |= {"WithLifting"}
    if any(isinstance(kind, Reference) for kind in arguments):  # `by_reference` says what this means.
        needless |= {"NopythonRewrites", "ReconstructSSA", "PreLowerStripPhis"}
    return needless


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "kinlasso_lowering", Lowering


class Inner(compiler.Compiler):  # type: ignore[misc]
    """The pipeline of a function that only compiled code calls."""

    library: Any = _Unlinked

    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [
            (_Lower if step is typed_passes.NativeLowering else step, about)
            for step, about in pipeline.passes
            if step.__name__ not in self.skipped
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.skipped = _needless_passes(function.__code__, self.state.args)
        self.state.typingctx = Remembering(self.state.typingctx)
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collects = gc.isenabled()
        gc.disable()  # The compiler makes millions of objects, and few of them are garbage before it ends.
        try:
            return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()


class Outer(Inner):
    """The pipeline of a function that Python may call."""

    library = _Whole


COMPILER = Outer, Lowering, Remembering, Reference
"""Cached code depends on the files of these classes too."""


class Callee(registry.CPUDispatcher):  # type: ignore[misc]
    """A function that only compiled code calls."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        unwrapped = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options | unwrapped, pipeline_class=Inner)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile once for all integers, where numba would compile again for each constant."""
        plain = [types.unliteral(a) if isinstance(a, types.IntegerLiteral) else a for a in arguments]
        return super().get_call_template(plain, keywords)


class Shared(registry.CPUDispatcher):  # type: ignore[misc]
    """A function that Python may call, and of which compiled callers get an inner copy."""

    @cached_property
    def _callee(self) -> Any:
        return Callee(self.py_func, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)

    def compile(self, signature: Any) -> Any:
        self._callee.compile(signature)  # If the function is recursive, it calls the inner copy.
        return super().compile(signature)
