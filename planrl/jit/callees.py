"""Compiles a kernel that another kernel calls only as far as LLVM's intermediate code.

Numba would give each callee a Python wrapper, optimise it together with all of its own callees, and
turn it into machine code, though only the outermost kernel's copy ever runs. Leaving that to the
outermost kernel halves the time of a first run.
"""

from typing import Any

import numba
from numba.core import codegen, compiler, typing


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
            dispatcher.typingctx, target, function, args, None, flags, {}, library
        )
        target.insert_user_function(self._key(args), result.fndesc, [library])
        return result.signature


def _general(kind: Any) -> Any:
    """Numba would compile a callee anew for each constant argument, and for each integer width."""
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind == numba.int32 else kind


class _Unoptimised(codegen.JITCodeLibrary):
    """A library that is only ever linked into others."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
