"""Array annotations that mean the same to mypy and to Numba. All are C-contiguous."""

from typing import Annotated, Any, TypeVar

import numpy as np
from numba import types
from numpy.typing import NDArray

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


def resized(array: NDArray[Scalar], rows: int, fill: Any = 0) -> NDArray[Scalar]:
    """Return a copy of `array` with `rows` rows, the new ones set to `fill`."""
    # np.zeros leaves its pages untouched, so spare capacity costs no memory until it is used.
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger
