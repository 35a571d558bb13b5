"""Calls the user's `scene` and `targets`, and says what is wrong with their answers."""

import math
import reprlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from planrl.agents.planq.skills.spatial.grid import (
    LARGEST_KIND,
    Grid,
    find_cells,
    set_kinds,
)
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.value_keys import never_recurs, value_key
from planrl.errors import InputError
from planrl.jit import Ints

Scene = Callable[[Any], tuple[ArrayLike, Any, Hashable]]
TargetsOf = Callable[[Any, Args], Iterable[Any]]

MOST_CELLS, MOST_POSES = 2**24, 1000
_MOST_POSITIONS, _MOST_OPERATORS = 2**16, 32  # that are remembered


class _Unfit(Exception):
    """Its arguments are what was wanted, and what was found."""


class SceneReader:
    """Fills a grid. `pose_names` gains the text of each new pose, by key.

    `take_dimensions` is told those of each new shape, and returns those that there must be.
    """

    def __init__(
        self, scene: Scene, pose_names: dict[int, str], take_dimensions: Callable[[int], int]
    ) -> None:
        self._scene, self._pose_names, self._take_dimensions = scene, pose_names, take_dimensions
        self.grid, self._dimensions = Grid(), 0
        # Most answers repeat earlier ones, and to convert them would take longer than the step.
        self._last_map: Hashable = None
        self._last_targets: dict[tuple[str, Args], tuple[Hashable, Ints]] = {}  # by operator
        self._cells_by_position: dict[Hashable, int] = {}
        self._keys: dict[Hashable, int] = {}

    def read(self, observation: Any) -> None:
        answer, grid = self._scene(observation), self.grid
        if not isinstance(answer, (tuple, list)) or len(answer) != 3:
            raise self._refusal("(cells, position, pose)", answer)
        cells, position, pose = answer
        if (contents := _contents(cells)) is None or contents != self._last_map:
            self._last_map = None
            self._take_map(cells)
            self._last_map = contents
        contents, key = _contents(position), self._keys.get(_contents((pose,)))
        cell = self._cells_by_position.get(contents) or self._new_position(position, contents)
        grid.cell, grid.pose = cell, self._new_pose(pose) if key is None else key

    def targets(self, function: TargetsOf, observation: Any, name: str, args: Args) -> Ints:
        """Return the cells of an operator's targets on the latest map."""
        answer: Any = function(observation, args)
        if not isinstance(answer, (np.ndarray, list, tuple, str)) and isinstance(answer, Iterable):
            answer = list(answer)
        contents, last = _contents(answer), self._last_targets.get((name, args))
        if last and contents is not None and contents == last[0]:
            return last[1]
        try:
            cells = self._cells(answer)
        except _Unfit as error:
            raise InputError(
                f"the targets function {_name_of(function)} of ({' '.join((name, *args))}) "
                f"must return {error.args[0]}, found {_show(error.args[1])}"
            ) from None
        if not last and len(self._last_targets) == _MOST_OPERATORS:
            self._last_targets.clear()
        self._last_targets[name, args] = contents, cells
        return cells

    def _cells(self, answer: Any) -> Ints:
        shape, dimensions = self.grid.shape, self._dimensions
        is_mask = isinstance(answer, np.ndarray) and answer.dtype.kind == "b"
        if is_mask and answer.shape == shape:
            return self.grid.inner.compress(answer.ravel())
        is_by_axis = isinstance(answer, tuple) and 1 < len(answer) == dimensions
        if is_by_axis and all(isinstance(part, np.ndarray) and part.ndim for part in answer):
            # With two cells on a plane, np.where's answer would pass for two other cells.
            raise _Unfit("a list of cells or a mask, and not np.where's tuple of arrays", answer)
        indices = None if is_mask else _whole_numbers(answer)
        if indices is None or not _are_indices(indices, dimensions):
            listed = f"a list of cells, each {dimensions} whole numbers"
            raise _Unfit(f"{listed}, or a mask of shape {shape}", answer)
        indices = indices.reshape(-1, dimensions)
        cells = np.empty(len(indices), np.int64)
        if (stray := find_cells(self.grid, indices, cells)) >= 0:
            raise _Unfit(f"cells on the map of shape {shape}", tuple(indices[stray].tolist()))
        return cells

    def _take_map(self, given: Any) -> None:
        cells = _whole_numbers(given)
        if cells is None:
            raise self._refusal("cells that are an array of whole numbers", given)
        if cells.shape != self.grid.shape:
            self._reshape(cells.shape)
        if not set_kinds(self.grid, cells.ravel()):
            largest = max(cells.ravel().tolist(), key=abs)
            raise self._refusal(f"kinds of cell no further from 0 than {LARGEST_KIND}", largest)

    def _new_position(self, position: Any, contents: Hashable) -> int:
        indices, cell = _whole_numbers(position), np.empty(1, np.int64)
        if indices is None or indices.size != self._dimensions:
            raise self._refusal(f"a position of {self._dimensions} whole numbers", position)
        if find_cells(self.grid, indices.reshape(1, -1), cell) >= 0:
            raise self._refusal(f"a position on its map of shape {self.grid.shape}", position)
        if contents is not None and len(self._cells_by_position) < _MOST_POSITIONS:
            self._cells_by_position[contents] = cell.item()
        return int(cell.item())

    def _reshape(self, shape: tuple[int, ...]) -> None:
        if not (1 <= len(shape) <= 3 and 0 < math.prod(shape) <= MOST_CELLS):
            wanted = f"cells whose shape has 1 to 3 dimensions and 1 to {MOST_CELLS:,} cells"
            raise self._refusal(wanted, shape)
        self._dimensions = self._take_dimensions(len(shape))
        if self._dimensions != len(shape):
            raise self._refusal(
                f"cells whose shape has {self._dimensions} dimensions, as before", shape
            )
        self.grid.reshape(shape)
        self._cells_by_position, self._last_targets = {}, {}

    def _new_pose(self, pose: Any) -> int:
        if never_recurs(pose):
            raise self._refusal("a pose that recurs, such as a heading or None", pose)
        key = value_key(pose)
        if key not in self._pose_names and len(self._pose_names) == MOST_POSES:
            raise self._refusal(f"at most {MOST_POSES:,} different poses", pose)
        self._pose_names.setdefault(key, _text_of(pose))
        if contents := _contents((pose,)):
            self._keys[contents] = key
        return key

    def _refusal(self, wanted: str, found: Any) -> InputError:
        return InputError(
            f"the scene function {_name_of(self._scene)} must return {wanted}, found {_show(found)}"
        )


def _contents(value: Any) -> Hashable:
    """Return what equal answers share, and no later change of this one alters; or None."""
    if type(value) is np.ndarray:
        return None if value.dtype.hasobject else (value.dtype, value.shape, value.tobytes())
    try:
        contents = tuple(value) if type(value) in (list, tuple) else None
        hash(contents)
    except TypeError:
        return None
    return contents


def _whole_numbers(value: Any) -> Ints | None:
    """Return an array that kernels can read, or None if `value` is no array of whole numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    kind = array.dtype.kind
    if kind in "iub" or (kind == "f" and np.all((array == np.rint(array)) & (abs(array) < 2**63))):
        whole = np.asarray(array, np.int64, "C")
        return whole if whole.flags.writeable else whole.copy()
    return None


def _are_indices(array: Ints, dimensions: int) -> bool:
    """Rows of index tuples will do, and so will a single one, and plain numbers along a line."""
    if array.ndim == 2:
        return bool(array.shape[1] == dimensions)
    return array.ndim < 2 and (array.size in (0, dimensions) or dimensions == 1)


def _text_of(pose: Any) -> str:
    if isinstance(pose, tuple | list) or (isinstance(pose, np.ndarray) and pose.ndim):
        return f"({', '.join(map(_text_of, pose))})"
    return str(pose)


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", function))


def _show(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > 8:
        return f"an array of {value.dtype} with shape {value.shape}"
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray) else value)
