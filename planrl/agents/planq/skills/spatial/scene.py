"""Calls the user's `scene` and `targets`, and says what is wrong with their answers."""

import contextlib
import math
import reprlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from planrl.agents.planq.skills.spatial.grid import (
    LARGEST_KIND,
    OFF_THE_MAP,
    Grid,
    find_cells,
    set_scene,
)
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.value_keys import never_recurs, value_key
from planrl.errors import InputError
from planrl.jit import Ints

Scene = Callable[[Any], tuple[ArrayLike, Any, Hashable]]
TargetsOf = Callable[[Any, Args], Iterable[Any]]

MOST_CELLS, MOST_POSES = 2**24, 1000


class SceneReader:
    """Fills a grid. `pose_names` gains the text of each new pose, by key.

    `take_dimensions` is told those of each new shape, and returns those that there must be.
    """

    def __init__(
        self, scene: Scene, pose_names: dict[int, str], take_dimensions: Callable[[int], int]
    ) -> None:
        self._scene, self._pose_names, self._take_dimensions = scene, pose_names, take_dimensions
        self._keys: dict[Any, int] = {}
        self.grid, self._dimensions = Grid(), 0

    def read(self, observation: Any) -> None:
        answer, grid = self._scene(observation), self.grid
        if not isinstance(answer, (tuple, list)) or len(answer) != 3:
            raise self._refusal("(cells, position, pose)", answer)
        cells, position = _whole_numbers(answer[0]), _whole_numbers(answer[1])
        if cells is None:
            raise self._refusal("cells that are an array of whole numbers", answer[0])
        if cells.shape != grid.shape:
            self._reshape(cells.shape)
        if position is None or position.size != self._dimensions:
            raise self._refusal(f"a position of {self._dimensions} whole numbers", answer[1])
        try:
            pose = self._keys[answer[2]]
        except (KeyError, TypeError):
            pose = self._new_pose(answer[2])
        fault = set_scene(grid, cells.ravel(), position.ravel(), pose)
        if fault == OFF_THE_MAP:
            raise self._refusal(f"a position on its map of shape {grid.shape}", answer[1])
        if fault:
            largest = max(cells.ravel().tolist(), key=abs)
            raise self._refusal(f"kinds of cell no further from 0 than {LARGEST_KIND}", largest)

    def targets(self, function: TargetsOf, observation: Any, name: str, args: Args) -> Ints:
        """Return the cells of an operator's targets on the latest map."""
        answer, shape, dimensions = function(observation, args), self.grid.shape, self._dimensions
        if isinstance(answer, np.ndarray):
            if answer.dtype.kind == "b" and answer.shape == shape:
                return self.grid.inner.compress(answer.ravel())
        elif not isinstance(answer, (list, str)) and isinstance(answer, Iterable):
            answer = list(answer)
        indices, wanted = _whole_numbers(answer), None
        is_mask = isinstance(answer, np.ndarray) and answer.dtype.kind == "b"
        if indices is not None and not is_mask and _are_indices(indices, dimensions):
            indices = indices.reshape(-1, dimensions)
            cells = np.empty(len(indices), np.int64)
            stray = find_cells(self.grid, indices, cells)
            if stray < 0:
                return cells
            wanted, answer = f"cells on the map of shape {shape}", tuple(indices[stray].tolist())
        wanted = (
            wanted
            or f"a list of cells, each {dimensions} whole numbers, or a mask of shape {shape}"
        )
        raise InputError(
            f"the targets function {_name_of(function)} of ({' '.join((name, *args))}) "
            f"must return {wanted}, found {_show(answer)}"
        )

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

    def _new_pose(self, pose: Any) -> int:
        if never_recurs(pose):
            raise self._refusal("a pose that recurs, such as a heading or None", pose)
        key = value_key(pose)
        if key not in self._pose_names and len(self._pose_names) == MOST_POSES:
            raise self._refusal(f"at most {MOST_POSES:,} different poses", pose)
        self._pose_names.setdefault(key, str(np.array(pose, object).tolist()))
        with contextlib.suppress(TypeError):  # A list or an array will do, though it is slower.
            self._keys[pose] = key
        return key

    def _refusal(self, wanted: str, found: Any) -> InputError:
        return InputError(
            f"the scene function {_name_of(self._scene)} must return {wanted}, found {_show(found)}"
        )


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


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", function))


def _show(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > 8:
        return f"an array of {value.dtype} with shape {value.shape}"
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray) else value)
