"""Teaches Numba to read, write and call the fields of a struct.

A struct is a row of 64-bit words: one for a scalar, a nested struct's address or a function's, and
for an array its data pointer followed by its shape.
"""

import hashlib
import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

_WORD = ir.IntType(64)
_CALL = "planrl.call_function_field"


def word_count(kind: Any) -> int:
    """How many words a field of this Numba type takes."""
    return 1 + kind.ndim if isinstance(kind, types.Array) else 1


class StructType(types.Type):
    """Holds no reference to the Python class, so a cache outlives the renaming of one."""

    def __init__(self, name: str, fields: tuple[tuple[str, Any], ...]) -> None:
        self.fields = fields
        self.kinds = dict(fields)
        starts = itertools.accumulate((word_count(kind) for _, kind in fields), initial=0)
        self.offsets = dict(zip(self.kinds, starts, strict=False))
        super().__init__(f"{name}_{hashlib.sha256(repr(fields).encode()).hexdigest()[:8]}")


OWNER = StructType("Owner", ())
"""The first argument of a method, before the class that sets the method is known."""


class FunctionField(types.Callable):
    """A function with one signature: `compiled` code's address, or a Python callable."""

    def __init__(self, result: Any, arguments: tuple[Any, ...], compiled: bool) -> None:
        self.result, self.arguments, self.compiled = result, arguments, compiled
        super().__init__(f"{'compiled' if compiled else 'python'}{arguments}->{result}")

    def owned_by(self, owner: Any) -> "FunctionField":
        """Return a method's type with `owner` in the place of OWNER."""
        arguments = tuple(owner if kind == OWNER else kind for kind in self.arguments)
        return FunctionField(self.result, arguments, self.compiled)

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        if kws or len(args) != len(self.arguments):
            return None
        arguments = self.owned_by(args[0]).arguments if args else ()
        if any(context.can_convert(*pair) is None for pair in zip(args, arguments, strict=True)):
            return None
        return templates.signature(self.result, *arguments, recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [self.result(*self.arguments)], False

    def get_impl_key(self, signature: Any) -> str:
        return _CALL


extending.register_model(StructType)(extending.models.OpaqueModel)
extending.register_model(FunctionField)(extending.models.OpaqueModel)


@extending.infer_getattr
class _StructAttributes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.kinds.get(name)


@extending.unbox(StructType)
def _unbox(struct: StructType, instance: Any, boxing: Any) -> Any:
    address = boxing.pyapi.object_getattr_string(instance, "_address")
    pointer = boxing.pyapi.long_as_voidptr(address)
    boxing.pyapi.decref(address)
    return extending.NativeValue(pointer)


def _word(builder: Any, pointer: Any, offset: int, kind: Any = _WORD) -> Any:
    word = builder.gep(builder.bitcast(pointer, _WORD.as_pointer()), [_WORD(offset)], inbounds=True)
    return builder.bitcast(word, kind.as_pointer())


@extending.lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    kind, offset = struct.kinds[name], struct.offsets[name]
    if kind == types.boolean:
        return builder.icmp_signed("!=", builder.load(_word(builder, pointer, offset)), _WORD(0))
    if not isinstance(kind, types.Array):
        return builder.load(_word(builder, pointer, offset, context.get_value_type(kind)))
    # Numba's own helpers for this emit five times the instructions, which makes compiling slow.
    model = context.data_model_manager[kind]
    item_size = _WORD(np.dtype(kind.dtype.name).itemsize)
    data = builder.load(
        _word(builder, pointer, offset, context.get_data_type(kind.dtype).as_pointer())
    )
    array, place = model.get_value_type()(None), model.get_field_position
    count, stride = _WORD(1), item_size
    for axis in reversed(range(kind.ndim)):
        length = builder.load(_word(builder, pointer, offset + 1 + axis))
        array = builder.insert_value(array, length, [place("shape"), axis])
        array = builder.insert_value(array, stride, [place("strides"), axis])
        count = length if axis == kind.ndim - 1 else builder.mul(count, length)
        stride = builder.mul(stride, length) if axis else stride
    for name, value in ("nitems", count), ("itemsize", item_size), ("data", data):
        array = builder.insert_value(array, value, place(name))
    return array


@extending.lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    (struct, given), (pointer, value) = signature.args, values
    kind = struct.kinds[name]
    if kind not in (types.int64, types.float64, types.boolean):
        raise TypeError(f"a kernel can assign to scalar fields only, not to {name}")
    value = context.cast(builder, value, given, kind)
    if kind == types.boolean:
        value = builder.zext(value, _WORD)
    builder.store(value, _word(builder, pointer, struct.offsets[name], value.type))


@extending.lower_builtin(_CALL, FunctionField, types.VarArg(types.Any))
def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    field, convention = signature.args[0], context.call_conv
    if not field.compiled:
        return _call_python(context, builder, field, values)
    function_type = convention.get_function_type(field.result, field.arguments)
    function = builder.bitcast(values[0], function_type.as_pointer())
    status, result = convention.call_function(
        builder, function, field.result, field.arguments, values[1:]
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def _call_python(context: Any, builder: Any, field: FunctionField, values: Any) -> Any:
    """Call with the GIL held. An exception unwinds through the kernels to their Python caller."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()

    def leave_if(failed: Any) -> None:
        with cgutils.if_unlikely(builder, failed):
            python.gil_release(gil)
            context.call_conv.return_exc(builder)

    boxed = [
        python.from_native_value(*pair) for pair in zip(field.arguments, values[1:], strict=True)
    ]
    returned = python.call_function_objargs(values[0], boxed)
    for argument in boxed:
        python.decref(argument)
    leave_if(cgutils.is_null(builder, returned))
    result = python.to_native_value(field.result, returned)
    python.decref(returned)
    leave_if(result.is_error)
    python.gil_release(gil)
    return result.value
