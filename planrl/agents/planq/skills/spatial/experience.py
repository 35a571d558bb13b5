"""Tallies of what each action did, with the kinds of all the cells in the window around it."""

import numpy as np

from planrl.agents.keys import KeyIndex, find, insert, note
from planrl.agents.knowledge import Estimates, Tallies, row_of, slot_of, weight_of
from planrl.agents.planq.skills.spatial.grid import OUTSIDE, WINDOW
from planrl.jit import Floats, FloatTable, Int32Table, Ints, IntTable, Struct, kernel, resized
from planrl.jit.hashing import extend_key

# Columns of an event. A cell of the window is written as twice its kind. One in the margin has the
# kind at the opposite edge, and 1 added.
DIMENSIONS, POSE, ACTION, OFFSET, NEXT_POSE, HARM, CELLS = range(7)
# Values of HARM. ENDED is a death or a dead end. A jump out of the window is as bad, since nothing
# tells where it leads. SET_BACK has made the goal dearer.
UNHARMED, ENDED, JUMPED, SET_BACK = range(4)
# Columns of the amounts. A row that was SET_BACK has the setbacks in the place of the penalties.
COUNT, PENALTY = range(2)

# An action that has been tried so often beside each of its neighbours adds no rows, which bounds
# memory. The choice does not look at the outcome, so it biases no chance.
_ENOUGH_TRIES = 256


class MotionExperience(Struct):
    tallies: Tallies
    tries: Estimates  # by `try_key`
    recorded: float  # the steps in `tallies`

    def __init__(self) -> None:
        super().__init__(tallies=Tallies(CELLS + WINDOW, 2), tries=Estimates())
        self._counted = np.zeros(0)
        self._numbers, self._categories = KeyIndex(), np.zeros((0, WINDOW), np.int32)

    def dimensions(self) -> int:
        """Return those of the maps so far, or 0."""
        return int(self.tallies.events[0, DIMENSIONS])

    def amounts(self) -> FloatTable:
        """Return by row the whole group's."""
        rows = len(self.tallies)
        return np.asarray(self.tallies.own[:rows] + self.tallies.others[:rows])

    def situations(self) -> Ints:
        """Return by row a number that it shares with those of the same pose, action and window."""
        keys = np.zeros(len(self.tallies), np.int64)
        _write_situations(self.tallies.events, keys)
        return np.unique(keys, return_inverse=True)[1]

    def absorb(self, loaded: bool = False) -> None:
        """Count the tries that other agents have made and, if the rows were `loaded`, all."""
        rows = np.arange(len(self.tallies)) if loaded else self.tallies.arrivals.drain()
        if len(self._counted) < len(self.tallies):
            self._counted = resized(self._counted, len(self.tallies.others))
        others = self.tallies.others[rows, COUNT]
        counts = others - self._counted[rows] + loaded * self.tallies.own[rows, COUNT]
        _count_rows(self, rows, counts)
        self._counted[rows] = others

    def categories(self) -> tuple[Int32Table, Ints]:
        """Return the rows' windows in small numbers, and the cell that each number stands for."""
        done, rows = len(self._categories), len(self.tallies)
        cells = self.tallies.events[done:rows, CELLS:].flatten()
        numbers = np.zeros(len(cells), np.int64)
        while not _number(self._numbers, cells, numbers):
            self._numbers.resize(2 * len(self._numbers.keys) + WINDOW)
        self._categories = np.vstack([self._categories, numbers.reshape(-1, WINDOW).astype("i4")])
        return self._categories, self._numbers.keys[: self._numbers.count]


@kernel
def _write_situations(events: IntTable, out: Ints) -> None:
    """Write by row a key of its pose, action and window."""
    for row in range(len(out)):
        key = extend_key(events[row, POSE], events[row, ACTION])
        for cell in events[row, CELLS:]:
            key = extend_key(key, cell)
        out[row] = key


@kernel
def _number(numbers: KeyIndex, cells: Ints, out: Ints) -> bool:
    """Return false if `numbers` needs more room."""
    for index, cell in enumerate(cells):
        if numbers.count == len(numbers.keys):
            return False
        out[index] = find(numbers, cell)
        if out[index] < 0:
            out[index] = insert(numbers, cell)
    return True


@kernel(forceinline=True)
def try_key(pose: int, action: int, underfoot: int, offset: int, kind: int) -> int:
    """Name the tries of an action in a pose, on one kind of cell and with another at an offset."""
    return extend_key(extend_key(extend_key(pose, underfoot), action * WINDOW + offset), kind)


@kernel(forceinline=True)
def _key_at(event: Ints, offset: int) -> int:
    underfoot, kind = _kind(event[CELLS]), _kind(event[CELLS + offset])
    return try_key(event[POSE], event[ACTION], underfoot, offset, kind)


@kernel(forceinline=True)
def _kind(written: int) -> int:
    return OUTSIDE if written & 1 else written >> 1


@kernel
def _count_rows(experience: MotionExperience, rows: Ints, counts: Floats) -> None:
    for index, row in enumerate(rows):
        _count_tries(experience, experience.tallies.events[row], counts[index])


@kernel
def _count_tries(experience: MotionExperience, event: Ints, count: float) -> None:
    experience.recorded += count
    for offset in range(WINDOW):
        slot = slot_of(experience.tries, _key_at(event, offset))
        experience.tries.weights[slot] += count


@kernel
def is_familiar(experience: MotionExperience, event: Ints, neighbours: int, aim: int) -> bool:
    """Whether the event's action has been tried enough beside each neighbour, and at its aim."""
    for index in range(neighbours + 1):
        key = _key_at(event, index if index < neighbours else aim)
        if weight_of(experience.tries, key) < _ENOUGH_TRIES:
            return False
    return True


@kernel
def record(experience: MotionExperience, event: Ints, penalty: float) -> None:
    tally(experience.tallies, event, max(penalty, 0.0))
    _count_tries(experience, event, 1.0)


@kernel
def tally(tallies: Tallies, event: Ints, amount: float) -> None:
    """Count an event once, and add `amount` to its second column, if it has one."""
    row = row_of(tallies, event)
    for column in range(tallies.own.shape[1]):
        tallies.own[row, column] += amount if column else 1.0
    note(tallies.changes, row)
