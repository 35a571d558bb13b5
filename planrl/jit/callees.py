"""Compiles a kernel that another kernel calls only as far as LLVM's intermediate code.

Numba would give each callee a Python wrapper, optimise it together with all of its own callees, and
turn it into machine code, though only the outermost kernel's copy ever runs. Leaving that to the
outermost kernel halves the time of a first run.
"""

from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import codegen, compiler, typed_passes, typing, untyped_passes

from planrl.garbage import collector_paused

_NEEDLESS_PASSES = typed_passes.NopythonRewrites, untyped_passes.InlineClosureLikes


class Callee:
    """Answers in a dispatcher's place when Numba types and lowers a call from compiled code."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._signatures: dict[tuple[Any, ...], Any] = {}
        dispatcher.get_call_template = self._call_template
        dispatcher.get_overload = self._key

    def _call_template(self, args: Any, kws: Any) -> tuple[Any, Any, Any, dict[str, Any]]:
        python_signature, args = self._dispatcher.fold_argument_types(
            tuple(map(_general, args)), kws
        )
        if args not in self._signatures:
            self._signatures[args] = self._compile(args)
        name = self._dispatcher.py_func.__name__
        template = typing.make_concrete_template(name, name, [self._signatures[args]])
        return template, python_signature, args, {}

    def _key(self, args: Any) -> tuple["Callee", tuple[Any, ...]]:
        return self, tuple(args)

    def _compile(self, args: tuple[Any, ...]) -> Any:
        dispatcher, flags = self._dispatcher, compiler.Flags()
        target, function = dispatcher.targetctx, dispatcher.py_func
        dispatcher.targetdescr.options.parse_as_flags(flags, dispatcher.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _Unoptimised(target.codegen(), function.__qualname__)
        result = compiler.compile_extra(
            dispatcher.typingctx, target, function, args, None, flags, {}, library, Pipeline
        )
        target.insert_user_function(self._key(args), result.fndesc, [library])
        return result.signature


def _general(kind: Any) -> Any:
    """Numba would compile a callee anew for each constant argument, and for each integer width."""
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind == numba.int32 else kind


class Pipeline(compiler.Compiler):
    """Leaves out the passes for array expressions and closures, which only allocating code has."""

    def compile_extra(self, function: Any) -> Any:
        with collector_paused():
            return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        if not self.state.flags.nrt:
            pipeline.passes = [each for each in pipeline.passes if each[0] not in _NEEDLESS_PASSES]
            pipeline.finalize()
        return [pipeline]


class _Unoptimised(codegen.JITCodeLibrary):
    """A library that is only ever linked into others, and so links in its own callees only then."""

    _whole_module: Any = None

    def add_ir_module(self, text: Any) -> None:
        module = llvm.parse_assembly(str(text))
        # Keeping variables in registers shrinks the code that each caller must copy to a third.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        if self._whole_module is None:
            own_module = codegen.JITCodeLibrary._get_module_for_linking
            callees_first: dict[Any, None] = {}
            _gather(self, callees_first)
            # The linker drops a function that nothing calls yet, so callers must come first.
            first, *rest = map(own_module, reversed(callees_first))
            self._whole_module = first.clone()
            for module in rest:
                self._whole_module.link_in(module, preserve=True)
        return self._whole_module


def _gather(library: Any, found: dict[Any, None]) -> None:
    if library not in found:
        for callee in library._linking_libraries if isinstance(library, _Unoptimised) else ():
            _gather(callee, found)
        found[library] = None
