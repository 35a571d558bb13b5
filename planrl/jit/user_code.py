"""Compiles users' functions, so that they do what they would do in Python.

Numba freezes the globals that a function reads when it first compiles it, and those of each helper
when it first compiles the helper. So we compile copies, and make new ones when a value has changed.
"""

import functools
import types
import zlib
from collections.abc import Callable, Collection
from typing import Any

import numba
import numpy as np
from numba.core.typing.templates import builtin_registry

from planrl.errors import InputError
from planrl.jit.cache import is_compiled

# Numba copies arrays up to this size into the code, and reads larger ones where they lie.
_LARGEST_FROZEN_BYTES = 10**6

_NUMBAS_OWN_GENERATORS = "numba_get_np_random_state", "numba_get_py_random_state"
_NUMBER_AND_FLAG = numba.types.Tuple([numba.float64, numba.boolean])


def is_kernel(function: Any) -> bool:
    """Whether `function` is one of ours, which read no globals that change."""
    return is_compiled(function) and "_nrt" in function.targetoptions


def address_of(dispatcher: Any, signature: Any) -> int:
    """Compile for `signature` if need be, and return where the machine code begins."""
    dispatcher.compile(signature)
    code = dispatcher.overloads[signature.args]
    if _general(code.signature.return_type) != signature.return_type:
        raise TypeError(f"{dispatcher.__name__} is compiled as {code.signature}, not {signature}")
    return int(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))


def _general(result: Any) -> Any:
    """A constant in a result, as in `return reward, False`, has its own type but the usual form."""
    if isinstance(result, numba.types.Tuple):
        return numba.types.Tuple([numba.types.unliteral(item) for item in result])
    return result


def place_of(function: Any) -> str:
    """Return the file, line and name of a function, for an error message."""
    code = _source(function).__code__
    return f"{code.co_filename}:{code.co_firstlineno}: {code.co_name}"


class UserFunction:
    """A function of the user's, compiled with the values that its globals and closure have now.

    Indexing is checked, so that a slip raises IndexError and does not corrupt what was learned.

    Raises:
        InputError: It draws random numbers that no seed reaches.
        NumbaError, TypeError: It does not compile with that signature.
    """

    def __init__(self, function: Any, signature: Any) -> None:
        self._readings: list[tuple[Callable[[], Any], Any]] = []
        self._copies: dict[Any, Any] = {}
        self._draws_in_python = False
        compiled = self._copy_function(function)
        compiled.targetoptions["forceinline"] = True  # into the function that checks its flag
        if signature.return_type == _NUMBER_AND_FLAG:
            # Given the signature, Numba would turn any number in the flag's place into True.
            compiled.compile(signature.args)
            if _general(compiled.nopython_signatures[0].return_type) != _NUMBER_AND_FLAG:
                compiled = _checking_flag(compiled)
                # Numba passes a tuple as it would pass its items, so callers see no difference.
                signature = _NUMBER_AND_FLAG(numba.types.StarArgTuple.from_types(signature.args))
        self._compiled, self.address = compiled, address_of(compiled, signature)
        code = compiled.overloads[signature.args].library.get_llvm_str()
        if self._draws_in_python or any(name in code for name in _NUMBAS_OWN_GENERATORS):
            raise InputError(
                f"{place_of(function)} draws from a `random` module, itself or in a helper, and no "
                "seed reaches that in compiled code; use planrl.uniform(rng), "
                "planrl.integer(rng, count) or planrl.normal(rng)"
            )

    def is_stale(self) -> bool:
        """Whether a value that was compiled in has changed since."""
        for read, frozen in self._readings:
            present = read()
            if present is not frozen and not _is_same_number(present, frozen):
                return True
        return False

    def _copy_function(self, function: Any) -> Any:
        """Return a dispatcher that has compiled nothing yet, and whose helpers are copies too."""
        source = _source(function)
        names = _names_in(self._freeze(lambda: source.__code__, ()))
        self._draws_in_python |= {"objmode", "random"} <= names
        namespace = {"__name__": source.__globals__.get("__name__")}
        cells = tuple(types.CellType() for _ in source.__closure__ or ())
        twin = types.FunctionType(source.__code__, namespace, None, source.__defaults__, cells)
        options = {**getattr(function, "targetoptions", {}), "nopython": True, "boundscheck": True}
        copy = numba.jit(twin, locals=getattr(function, "locals", {}), **options)
        self._copies[function] = copy
        namespace |= self._freeze_entries(source.__globals__, names)
        for cell, original in zip(cells, source.__closure__ or (), strict=True):
            cell.cell_contents = self._freeze(functools.partial(_contents, original), names)
        return copy

    def _freeze_entries(self, namespace: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
        return {
            name: self._freeze(functools.partial(namespace.get, name), names)
            for name in namespace.keys() & names
        }

    def _freeze(self, read: Callable[[], Any], names: Collection[str]) -> Any:
        value = read()
        self._readings.append((read, value))
        return self._copy(value, names)

    def _copy(self, value: Any, names: Collection[str]) -> Any:
        """Return what stands for `value` in a copy. Of a module, only these `names` count."""
        if (is_compiled(value) and not is_kernel(value)) or _is_jitable(value):
            return self._copies.get(value) or self._copy_helper(value)
        if isinstance(value, types.ModuleType):
            return self._copies.get((value, names)) or self._copy_module(value, names)
        if isinstance(value, np.ndarray) and value.nbytes <= _LARGEST_FROZEN_BYTES:
            self._freeze(lambda: zlib.crc32(value.tobytes()), names)
        if isinstance(value, tuple):
            items = tuple(self._copy(item, names) for item in value)
            return items if type(value) is tuple else value
        return value

    def _copy_helper(self, helper: Any) -> Any:
        copy = self._copy_function(helper)
        # One that declares signatures has its arguments converted to those.
        if not getattr(helper, "_can_compile", True):
            for signature in helper.nopython_signatures:
                copy.compile(signature)
            copy.disable_compile()
        return copy

    def _copy_module(self, module: types.ModuleType, names: Collection[str]) -> types.ModuleType:
        self._copies[module, names] = module
        entries = self._freeze_entries(vars(module), names)
        if any(entry is not vars(module)[name] for name, entry in entries.items()):
            copy = self._copies[module, names] = types.ModuleType(module.__name__)
            vars(copy).update(vars(module) | entries)
            return copy
        return module


def compile_present(function: Any, signature: Any) -> UserFunction:
    """Return `UserFunction(function, signature)`, compiling only if the last one is stale."""
    latest = _latest(function, signature)
    if latest[0].is_stale():
        latest[0] = UserFunction(function, signature)
    return latest[0]


@functools.lru_cache(maxsize=256)
def _latest(function: Any, signature: Any) -> list[UserFunction]:
    return [UserFunction(function, signature)]


def _checking_flag(function: Any) -> Any:
    message = f"{place_of(function)} must return a number and then True or False"

    def number_and_flag(*arguments: Any) -> tuple[float, bool]:
        number, flag = function(*arguments)
        if flag != 0 and flag != 1:
            raise InputError(message)
        return number, flag == 1

    return numba.njit(number_and_flag)


def _source(function: Any) -> Any:
    return getattr(function, "py_func", function)


def _is_jitable(value: Any) -> bool:
    """Whether `value` is a helper of the user's under `numba.extending.register_jitable`."""
    if not isinstance(value, types.FunctionType):
        return False
    kinds = [kind for function, kind in builtin_registry.globals if function is value]
    overloads = [getattr(each, "_overload_func", None) for kind in kinds for each in kind.templates]
    return "register_jitable" in repr(overloads)


def _names_in(code: types.CodeType) -> frozenset[str]:
    """Return the globals and attributes that some code names, nested functions included."""
    nested = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return frozenset(code.co_names).union(*nested)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _is_same_number(first: Any, second: Any) -> bool:
    return type(first) is type(second) and isinstance(first, int | float) and first == second
