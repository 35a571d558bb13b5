"""Structs: objects whose annotated fields Python and kernels both read and write.

A kernel receives a struct as one pointer, so entering it is cheap however many arrays and functions
it needs, and it compiles once for every function that a field may hold.

    class Counter(Struct):
        count: int                                            # also float and bool
        totals: Floats                                        # any annotation of planrl.jit.arrays
        table: Table                                          # another struct
        score: Annotated[Callable[[Floats], float], COMPILED]  # called by its address
        grow: Callable[[int], None]                           # Python, called with the GIL
        tables: list[Table]                                   # to index; kernels see no length
        add: Annotated[Callable[[Self, int], None], COMPILED]  # a method: counter.add(counter, 3)

A subclass's fields follow its base's, so a field or list can hold a subclass of its type. A method
is compiled for the class that sets it, which lets one compiled loop call any of several kinds.

Kernels assign to scalar fields only. Python owns the arrays: when a callback replaces one, the
kernel must read the field again, since an array that it took earlier is gone. Attributes with no
annotation in the class body are ordinary Python ones.

Numba's own structref needs reference counting, which doubles the time of a step that holds arrays
across a call, and its jitclass cannot be cached on disk.
"""

import functools
import typing
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Self

import numba
import numpy as np
from numba import types

from planrl.jit.arrays import CACHE_LINE_BYTES, Ints, address_of_data
from planrl.jit.cache import Function
from planrl.jit.lowering import OWNER, FunctionField, StructType, word_count
from planrl.jit.user_code import address_of, compile_present, is_kernel

COMPILED = "compiled"

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}

# The words on each side of a struct, which keep other threads' data off its cache lines.
_MARGIN = CACHE_LINE_BYTES // 8

# The object to keep alive for a field, and the words by which a kernel finds it.
_Pinned = tuple[Any, tuple[int, ...]]
_Pin = Callable[[Any], _Pinned]


class Struct:
    """Base class. Scalars start at zero and arrays empty; set other fields before they are used."""

    _numba_type_: ClassVar[StructType]
    _blank: ClassVar[tuple[Any, dict[str, Any]]]  # the words of a new one, and its empty arrays

    def __init_subclass__(cls) -> None:
        hints = typing.get_type_hints(cls, include_extras=True)
        fields = [
            (name, _numba_type(hint, f"{cls.__name__}.{name}"))
            for name, hint in hints.items()
            if name[0] != "_"
        ]
        cls._numba_type_ = StructType(cls.__name__, tuple(fields))
        for name, kind in fields:
            setattr(cls, name, _field(name, kind, cls._numba_type_.offsets[name]))
        size = sum(word_count(kind) for _, kind in fields)
        words, arrays = np.zeros(size + 2 * _MARGIN, np.int64), {}
        for name, kind in fields:
            if isinstance(kind, types.Array):
                arrays[name], (address, *_) = _pinner(kind, cls)(np.zeros((0,) * kind.ndim))
                words[_MARGIN + cls._numba_type_.offsets[name]] = address
        cls._blank = words, arrays

    def __init__(self, **fields: Any) -> None:
        words, self._held = self._blank[0].copy()[_MARGIN:-_MARGIN], self._blank[1].copy()
        self._words, self._address = words, address_of_data(words)
        self._ints: Any = words.data
        self._floats: Any = words.view(np.float64).data
        for name, value in fields.items():
            if name not in self._numba_type_.offsets:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            setattr(self, name, value)


@functools.cache
def entry_point(function: Function) -> Function:
    """Return a kernel as compiled for its annotations, to call with exactly those types.

    That spares Numba's search for the types of the arguments, which costs 0.7 us for each struct.
    """
    if not is_kernel(function):
        return function
    dispatcher: Any = function
    hints = typing.get_type_hints(dispatcher.py_func, include_extras=True)
    types_taken = tuple(_numba_type(hint, name) for name, hint in hints.items() if name != "return")
    return typing.cast(Function, dispatcher.compile(types_taken))


def _numba_type(hint: Any, place: str) -> Any:
    """Return the type that kernels see for the annotation of a field or argument."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is None or (isinstance(hint, type) and hint in _SCALARS):
        return _SCALARS[hint or type(None)]
    if origin is Annotated:
        inner, marker = arguments
        return _function_type(inner, place, compiled=True) if marker is COMPILED else marker
    if origin is Callable:
        return _function_type(hint, place, compiled=False)
    if hint is Self:
        return OWNER
    if origin is list:
        return types.CPointer(_numba_type(arguments[0], place))
    if origin is tuple:
        return types.Tuple([_numba_type(item, place) for item in arguments])
    if hasattr(hint, "_numba_type_"):
        return hint._numba_type_
    raise TypeError(
        f"{place}: expected int, float, bool, an array type of planrl.jit such as Floats or Ints, "
        f"a Struct, a list of structs or a Callable, found {hint!r}"
    )


def _function_type(hint: Any, place: str, compiled: bool) -> FunctionField:
    arguments, result = typing.get_args(hint)
    taken = tuple(_numba_type(argument, place) for argument in arguments)
    return FunctionField(_numba_type(result, place), taken, compiled)


def _field(name: str, kind: Any, offset: int) -> property:
    """Return the property through which Python reaches the field at word `offset`."""
    if kind == types.float64:
        return property(
            lambda struct: struct._floats[offset],
            lambda struct, value: struct._floats.__setitem__(offset, value),
        )
    if kind == types.int64:
        return property(
            lambda struct: struct._ints[offset],
            lambda struct, value: struct._ints.__setitem__(offset, int(value)),
        )
    if kind == types.boolean:
        return property(
            lambda struct: struct._ints[offset] != 0,
            lambda struct, value: struct._ints.__setitem__(offset, bool(value)),
        )

    # Numba's types are slow to test and to hash, so each class looks at them once.
    pinner: Callable[[Any], _Pin] = functools.cache(functools.partial(_pinner, kind))

    def hold(struct: Struct, value: Any) -> None:
        # Ctrl-C may come between any two lines, so both values stay alive until one write is done.
        held = struct._held
        held["next value"], words = pinner(type(struct))(value)
        if len(words) == 1:
            struct._ints[offset] = words[0]
        else:
            struct._words[offset : offset + len(words)] = words
        held[name] = held["next value"]

    return property(lambda struct: struct._held[name], hold)


class _StructList(list[Struct]):
    """Keeps alive the array of addresses that kernels index."""

    addresses: Ints


def _pinner(kind: Any, owner: type[Struct]) -> _Pin:
    """Return the function that prepares a value for a field of this kind."""
    if isinstance(kind, types.Array):
        return functools.partial(_pin_array, np.dtype(kind.dtype.name), kind.ndim)
    if isinstance(kind, StructType):
        return functools.partial(_pin_struct, kind)
    if isinstance(kind, types.CPointer):
        return functools.partial(_pin_list, kind.dtype)
    if not kind.compiled or numba.config.DISABLE_JIT:
        return lambda function: (function, (id(function),))
    signature = kind.result(*kind.owned_by(owner._numba_type_).arguments)
    kernel_address = functools.lru_cache(maxsize=64)(lambda kernel: address_of(kernel, signature))

    def pin_function(function: Any) -> _Pinned:
        if is_kernel(function):
            return function, (kernel_address(function),)
        compiled = compile_present(function, signature)
        return compiled, (compiled.address,)

    return pin_function


def _pin_array(dtype: np.dtype[Any], dimensions: int, value: Any) -> _Pinned:
    array = np.asarray(value, dtype, "C")
    array = array if array.flags.writeable else array.copy()
    if array.ndim != dimensions:
        raise TypeError(f"expected {dimensions} dimensions, found {array.ndim}")
    return array, (address_of_data(array), *array.shape)


def _pin_struct(kind: StructType, value: Struct) -> _Pinned:
    if value._numba_type_ is not kind and all(
        vars(base).get("_numba_type_") != kind for base in type(value).__mro__
    ):
        raise TypeError(f"expected {kind}, found {value._numba_type_}")
    return value, (value._address,)


def _pin_list(kind: StructType, value: Iterable[Struct]) -> _Pinned:
    structs = _StructList(value)
    structs.addresses = np.array([_pin_struct(kind, each)[1][0] for each in structs], np.int64)
    return structs, (address_of_data(structs.addresses),)
