"""Building blocks of the compiled core: cached kernels, and structs shared with Python."""

from planrl.jit.arrays import (
    Bools,
    BoolTable,
    Bytes,
    Float32s,
    Floats,
    FloatTable,
    Int32s,
    Int32Table,
    Ints,
    IntTable,
    UInts,
    UIntTable,
    isolated,
    resized,
)
from planrl.jit.cache import kernel
from planrl.jit.structs import COMPILED, Struct, entry_point

__all__ = [
    "COMPILED",
    "BoolTable",
    "Bools",
    "Bytes",
    "Float32s",
    "FloatTable",
    "Floats",
    "Int32Table",
    "Int32s",
    "IntTable",
    "Ints",
    "Struct",
    "UIntTable",
    "UInts",
    "entry_point",
    "isolated",
    "kernel",
    "resized",
]
