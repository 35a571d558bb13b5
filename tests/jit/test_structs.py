from collections.abc import Callable
from typing import Annotated, Self

import numpy as np
import pytest

from planrl.jit import COMPILED, Floats, IntTable, Struct, isolated, kernel, resized


class Inner(Struct):
    cells: IntTable


class Outer(Struct):
    count: int
    total: float
    done: bool
    values: Floats
    inner: Inner
    score: Annotated[Callable[[Floats, int], tuple[float, bool]], COMPILED]
    ask: Callable[[int], int]
    grow: Callable[[], None]


@kernel
def add_up(outer):
    outer.count += outer.inner.cells[1, 2]
    for value in outer.values:
        outer.total += value
    outer.done = not outer.done


@kernel
def call_score(outer, index):
    return outer.score(outer.values, index)


@kernel
def call_python(outer):
    outer.grow()
    return outer.ask(len(outer.values))


def test_python_and_kernels_see_the_same_fields():
    outer = Outer(count=10, values=[1.5, 2.0], inner=Inner(cells=[[0, 1, 2], [3, 4, 5]]))
    add_up(outer)
    assert (outer.count, outer.total, outer.done) == (15, 3.5, True)


def test_one_kernel_calls_any_compiled_function():
    doubling = Outer(values=[4.0], score=lambda values, index: (2 * values[index], True))
    counting = Outer(values=[4.0], score=lambda values, index: (len(values), False))
    assert call_score(doubling, 0) == (8.0, True)
    assert call_score(counting, 0) == (1.0, False)
    with pytest.raises(IndexError):
        call_score(doubling, 1)


def test_a_callback_can_replace_an_array():
    outer = Outer(values=[1.0], ask=lambda length: -length)
    outer.grow = lambda: setattr(outer, "values", resized(outer.values, 3, fill=7))
    assert call_python(outer) == -3
    assert outer.values.tolist() == [1, 7, 7]


def test_an_exception_in_a_callback_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        call_python(Outer(grow=lambda: None, ask=lambda length: 1 // length))


@pytest.mark.parametrize("fields", [{"values": np.zeros((2, 2))}, {"inner": Outer()}, {"typo": 1}])
def test_a_field_refuses_what_a_kernel_would_misread(fields):
    with pytest.raises(TypeError):
        Outer(**fields)


class Shape(Struct):
    area: Annotated[Callable[[Self, float], float], COMPILED]


class Square(Shape):
    side: float


class Oblong(Shape):
    width: int
    height: int


class Drawing(Struct):
    shapes: list[Shape]


@kernel
def square_area(square, scale):
    return scale * square.side**2


@kernel
def oblong_area(oblong, scale):
    return scale * oblong.width * oblong.height


@kernel
def area_of(drawing, index, scale):
    shape = drawing.shapes[index]
    return shape.area(shape, scale)


def test_one_kernel_calls_the_methods_of_several_kinds():
    shapes = [Square(area=square_area, side=1.5), Oblong(area=oblong_area, width=2, height=5)]
    drawing = Drawing(shapes=shapes)
    assert [area_of(drawing, index, 2.0) for index in range(2)] == [4.5, 20.0]
    with pytest.raises(TypeError, match="expected Shape"):
        Drawing(shapes=[drawing])


def test_a_field_that_kernels_cannot_read_is_named():
    with pytest.raises(TypeError, match=r"Scorer.weights: expected .* Floats"):

        class Scorer(Struct):
            weights: np.ndarray


def test_small_arrays_and_structs_share_no_cache_line():
    arrays = [isolated(size % 11 + 1, np.int32) for size in range(100)]
    assert not any(array.any() or array.ctypes.data % 64 for array in arrays)
    arrays += [Inner()._words for _ in range(100)]
    ends = [(each.ctypes.data, each.ctypes.data + each.nbytes - 1) for each in arrays]
    lines = [line for first, last in ends for line in {first // 64, last // 64}]
    assert len(set(lines)) == len(lines)
