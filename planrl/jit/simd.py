"""A few floats held in one vector register, for loops too short for LLVM to vectorise.

Lanes add and multiply, with one another or with a float on the right. Outside compiled code they
are NumPy arrays, so each function here is also its own definition.

With plain loops in their place, a step of SARSA takes 16 to 31% longer with AVX-512, and 20 to 40%
longer with AVX2 (Pole, Mountain Car and Acrobot, and Pole with default tiles; Zen 5, Numba 0.68).
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

Lanes = NDArray[np.float64]


def zeros(width: int) -> Lanes:
    """Return `width` lanes of zero. Here and below, `width` must be a constant."""
    return np.zeros(width)


def load(array: Lanes, start: int, count: int, width: int) -> Lanes:
    """Return up to `count` numbers from `array[start]` on. Lanes beyond them are zero."""
    taken = array[start : start + min(count, width)]
    return np.concatenate([taken, np.zeros(width - len(taken))])


def store(array: NDArray[Any], start: int, lanes: Lanes) -> None:
    """Write every lane, from `array[start]` on. The caller has made room."""
    array[start : start + len(lanes)] = lanes


def floor(lanes: Lanes) -> Lanes:
    """Round each lane down."""
    return np.floor(lanes)


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"lanes{width}")


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def _of_width(width: Any) -> _LanesType | None:
    return _LanesType(width.literal_value) if isinstance(width, types.IntegerLiteral) else None


extending.type_callable(zeros)(lambda context: lambda width: _of_width(width))
extending.type_callable(load)(lambda context: lambda array, start, count, width: _of_width(width))
extending.type_callable(store)(lambda context: lambda array, start, lanes: types.none)
extending.type_callable(floor)(lambda context: lambda lanes: lanes)


def _spread(builder: Any, value: Any, width: int) -> Any:
    single = builder.insert_element(
        ir.VectorType(value.type, width)(None), value, ir.IntType(32)(0)
    )
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), width)(None))


def _address(context: Any, builder: Any, signature: Any, values: Any, width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    element = context.get_data_type(signature.args[0].dtype)
    vector = ir.VectorType(element, width)
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@extending.lower_builtin(zeros, types.Integer)
def _zeros(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_constant_null(signature.return_type)


@extending.lower_builtin(load, types.Array, types.Integer, types.Integer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    width, empty = signature.return_type.width, context.get_constant_null(signature.return_type)
    count = _spread(builder, values[2], width)
    wanted = builder.icmp_signed("<", count.type(list(range(width))), count)
    address = _address(context, builder, signature, values, width)
    name, alignment = f"llvm.masked.load.v{width}f64.p0", ir.IntType(32)(8)
    return _call(builder, name, empty.type, address, alignment, wanted, empty)


@extending.lower_builtin(store, types.Array, types.Integer, _LanesType)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes, width = values[2], signature.args[2].width
    element = context.get_data_type(signature.args[0].dtype)
    if isinstance(element, ir.IntType):
        lanes = builder.fptosi(lanes, ir.VectorType(element, width))
    builder.store(lanes, _address(context, builder, signature, values, width), align=4)
    return context.get_dummy_value()


@extending.lower_builtin(floor, _LanesType)
def _floor(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    name = f"llvm.floor.v{signature.return_type.width}f64"
    return _call(builder, name, values[0].type, values[0])


def _define(operation: Any, instruction: str) -> None:
    @extending.type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _LanesType) else None

    @extending.lower_builtin(operation, _LanesType, _LanesType)
    @extending.lower_builtin(operation, _LanesType, types.float64)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = values
        if right.type != left.type:
            right = _spread(builder, right, left.type.count)
        return getattr(builder, instruction)(left, right, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")
