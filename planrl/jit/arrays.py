"""Array annotations that mean the same to mypy and to Numba. All are C-contiguous."""

import ctypes
import math
from typing import Annotated, Any, TypeVar

import numpy as np
from numba import types
from numpy.typing import DTypeLike, NDArray

Bools = Annotated[NDArray[np.bool_], types.boolean[::1]]
Bytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
Int32s = Annotated[NDArray[np.int32], types.int32[::1]]
Ints = Annotated[NDArray[np.int64], types.int64[::1]]
UInts = Annotated[NDArray[np.uint64], types.uint64[::1]]
Float32s = Annotated[NDArray[np.float32], types.float32[::1]]
Floats = Annotated[NDArray[np.float64], types.float64[::1]]
BoolTable = Annotated[NDArray[np.bool_], types.boolean[:, ::1]]
Int32Table = Annotated[NDArray[np.int32], types.int32[:, ::1]]
IntTable = Annotated[NDArray[np.int64], types.int64[:, ::1]]
UIntTable = Annotated[NDArray[np.uint64], types.uint64[:, ::1]]
FloatTable = Annotated[NDArray[np.float64], types.float64[:, ::1]]

Scalar = TypeVar("Scalar", bound=np.generic)

CACHE_LINE_BYTES = 64
_NO_BYTES = ctypes.c_char * 0


def isolated(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return zeros that begin a cache line, and share no line with any other array.

    NumPy packs small arrays together. Two agents on threads that write to one line at every step
    can take 2.5 times as long.
    """
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    # np.zeros leaves its pages untouched, so spare capacity costs no memory until it is used.
    memory = np.zeros(size + 2 * CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of_data(memory) % CACHE_LINE_BYTES)


def address_of_data(array: NDArray[Any]) -> int:
    """Return `array.ctypes.data` in a third of the time, if it is contiguous and writable."""
    return ctypes.addressof(_NO_BYTES.from_buffer(array))  # type: ignore[arg-type]


def resized(array: NDArray[Scalar], rows: int, fill: Any = 0) -> NDArray[Scalar]:
    """Return an `isolated` copy of `array` with `rows` rows, the new ones set to `fill`."""
    larger = isolated((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger
