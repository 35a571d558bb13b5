"""Turns a step into an event of `MotionExperience`, and judges whether the model foresaw it."""

from collections.abc import Callable

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.skills.spatial import experience as column
from planrl.agents.planq.skills.spatial.experience import MotionExperience, is_familiar, record
from planrl.agents.planq.skills.spatial.grid import WINDOW, Grid, offset_between
from planrl.agents.planq.skills.spatial.motion import (
    NEXT_POSE,
    OFFSET,
    SURVIVAL,
    Motion,
    ask,
    is_drawn,
    is_tried,
    write_chances,
)
from planrl.jit import Floats, Ints, Struct, kernel

# The model is in doubt once a run of unlikely steps has less than this chance.
_IMPLAUSIBLE = 1e-4


class Step(Struct):
    experience: MotionExperience
    event: Ints
    cell: int
    landing: int
    row: int
    # What was foreseen, by move of the row.
    chances: Floats
    survivals: Floats
    plausibility: float
    is_surprising: bool  # stays true until the model is fitted again
    make_room: Callable[[int], None]

    def __init__(self, experience: MotionExperience) -> None:
        event = np.zeros(column.CELLS + WINDOW)
        super().__init__(
            experience=experience, event=event, plausibility=1.0, make_room=self._make_room
        )

    def _make_room(self, moves: int) -> None:
        self.chances, self.survivals = np.zeros((2, moves))


@kernel
def begin_step(step: Step, motion: Motion, grid: Grid, row: int) -> None:
    """Note the window and the forecast, before the map changes."""
    if len(step.chances) < len(motion.moves):
        step.make_room(len(motion.moves))
    event, cell = step.event, grid.cell
    step.cell, step.row = cell, row
    event[column.DIMENSIONS] = len(grid.sizes)
    event[column.POSE], event[column.ACTION] = (
        motion.poses[row // motion.actions],
        row % motion.actions,
    )
    for offset in range(len(grid.shifts)):
        nearby = cell + grid.shifts[offset]
        wrapped = grid.wrapped[nearby]
        event[column.CELLS + offset] = 2 * grid.kinds[wrapped] + (wrapped != nearby)
    write_chances(motion, grid, cell, row, False, step.chances)
    for index in range(motion.starts[row + 1] - motion.starts[row]):
        root = motion.moves[motion.starts[row] + index, SURVIVAL]
        step.survivals[index] = ask(motion, grid, cell, root)
    step.is_surprising |= not is_tried(motion, grid.kinds[cell + grid.shifts[motion.aims[row]]])


@kernel
def end_step(
    step: Step, motion: Motion, grid: Grid, penalty: float, setback: float, succeeded: bool
) -> None:
    """Record the step. `setback` is what the cells may be to blame for, as in `Transition`."""
    event, offset = step.event, offset_between(grid, step.cell, grid.cell)
    event[column.HARM], event[column.NEXT_POSE] = column.UNHARMED, grid.pose
    if setback > TOLERANCE:
        event[column.HARM] = column.SET_BACK if setback < np.inf else column.ENDED
    if offset < 0:
        # A jump that succeeds, as into a teleporter, is taken for the move that led into it.
        offset, event[column.NEXT_POSE] = motion.aims[step.row] * succeeded, event[column.POSE]
        event[column.HARM] = column.UNHARMED if succeeded else column.JUMPED
    event[column.OFFSET], step.landing = offset, grid.wrapped[step.cell + grid.shifts[offset]]
    chance = _relative_chance(step, motion)
    step.plausibility = step.plausibility * chance if chance < 0.5 else 1.0
    if step.plausibility < _IMPLAUSIBLE:
        step.is_surprising, step.plausibility = True, 1.0
    elif is_familiar(step.experience, event, grid.neighbours, motion.aims[step.row]):
        return
    record(step.experience, event, setback if event[column.HARM] == column.SET_BACK else penalty)


@kernel(forceinline=True)
def has_died(step: Step) -> bool:
    return bool(step.event[column.HARM] == column.ENDED or step.event[column.HARM] == column.JUMPED)


@kernel
def changed_neighbours(step: Step, grid: Grid) -> int:
    """Return as bits the offsets next to an agent that kept still, whose cells have changed."""
    event, bits = step.event, 0
    if grid.cell == step.cell and grid.pose == event[column.POSE]:
        for offset in range(grid.neighbours):
            kind = grid.kinds[grid.wrapped[grid.cell + grid.shifts[offset]]]
            bits |= int(kind != event[column.CELLS + offset] >> 1) << offset
    return bits


@kernel
def _relative_chance(step: Step, motion: Motion) -> float:
    """Return the chance that the event was given, over that of the likeliest."""
    event, first, chance, likeliest = step.event, motion.starts[step.row], 0.0, 0.0
    for index in range(motion.starts[step.row + 1] - first):
        move, survival = motion.moves[first + index], step.survivals[index]
        likeliest = max(likeliest, step.chances[index] * max(survival, 1.0 - survival))
        pose = move[NEXT_POSE]
        is_its_pose = is_drawn(motion, pose) or motion.poses[pose] == event[column.NEXT_POSE]
        if is_its_pose and move[OFFSET] == event[column.OFFSET]:
            chance = step.chances[index] * (1.0 - survival if has_died(step) else survival)
    return float(chance / likeliest)
