"""From an entry to an object file. numba translates each kernel, and LLVM optimises all as one.

numba by itself would optimise each kernel and make machine code of it, and then again within each
caller. Kernels' arguments have the types of `lowering`.
"""

import gc
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba import config, extending, types
from numba.core import codegen, compiler, cpu, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typing import templates

from dicd_cli.learners.linear.refined import kernels
from dicd_cli.learners.linear.refined.cache import SYMBOL, target_machine
from dicd_cli.learners.linear.refined.kernels import Layout
from dicd_cli.learners.linear.refined.lowering import type_of

# Of numba's passes, those that plain loops over arrays need.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    typed_passes.NopythonTypeInference,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


def compile_entry(function: Callable[..., object], layouts: Sequence[Layout]) -> bytes:
    was_collecting, was_disabled = gc.isenabled(), config.DISABLE_JIT
    config.DISABLE_JIT = False  # Kernels cannot run as Python, whatever NUMBA_DISABLE_JIT asks.
    gc.disable()  # Python's garbage collector would take a seventh of the time.
    try:
        with global_compiler_lock:
            for each in kernels.KERNELS:
                _declare(each)
            result = _translate(function, tuple(map(type_of, layouts)), types.float64)
            module = llvm.parse_assembly("")
            _link(result.library, module, set())
    finally:
        config.DISABLE_JIT = was_disabled
        if was_collecting:
            gc.enable()
    for each in module.functions:
        if each.name == result.fndesc.mangled_name:
            each.name = SYMBOL
        elif each.is_declaration:
            each.name = each.name.removeprefix("numba_")  # C's own lgamma will do.
        else:
            each.linkage = "internal"
    for each in module.global_variables:
        each.linkage = "internal"
    machine = target_machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_interleaving = False  # Most loops are short.
    # Vectorised loops would call Intel's library, which only an import of numba loads.
    options.loop_vectorization = not config.USING_SVML
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


class _Library(codegen.JITCodeLibrary):
    """One kernel's LLVM code, left as numba wrote it."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        pass

    def finalize(self) -> None:
        pass


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("kernel")
        for each in _PASSES:
            manager.add_pass(each)
        manager.finalize()
        return [manager]


@cache
def _translate(
    function: Callable[..., object], arguments: tuple[Any, ...], result: Any = None
) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"
    # Sums may be reordered, so that they vectorise. Infinities keep their meaning.
    flags.fastmath = cpu.FastMathOptions({"reassoc", "contract", "arcp", "nsz"})
    library = _Library(context.codegen(), function.__name__)
    pipeline = _Pipeline(context.typing_context, context, library, arguments, result, flags, {})
    return pipeline.compile_extra(function)


def _link(library: Any, module: llvm.ModuleRef, linked: set[object]) -> None:
    linked.add(library)
    is_ours = isinstance(library, _Library)
    module.link_in(library._final_module if is_ours else library._get_module_for_linking(), True)
    for callee in library._linking_libraries * is_ours:
        if callee not in linked:
            _link(callee, module, linked)


@cache
def _declare(function: Callable[..., object]) -> None:
    """Let kernels call this one."""

    @templates.infer_global(function)
    class Template(templates.AbstractTemplate):
        def generic(self, arguments: Sequence[Any], _: object) -> Any:
            return _translate(function, tuple(map(types.unliteral, arguments))).signature

    @extending.lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = _translate(function, signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)
