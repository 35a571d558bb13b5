"""A tally of how each operator's attempts have ended, for the report on the user's model."""

import numpy as np

from planrl.agents.symbolic.perception import Perception
from planrl.jit import Bools, Ints, IntTable, Struct, kernel
from planrl.planning.task import Strips

# Columns of `endings`, by operator.
ENDINGS = ACHIEVED, BROKE, TERMINATED, TRAPPED, TIMED_OUT = range(5)
SUCCESS_STEPS = 5


class Attempts(Struct):
    """An attempt that was dropped for a new goal or a new plan is not counted."""

    endings: IntTable
    idle_episodes: Ints  # one count: of the times that the goal was reached and the episode went on
    broken: Ints  # by position in the task's preconditions
    ever_added: Bools  # by position in its add effects
    ever_deleted: Bools

    def __init__(self, strips: Strips) -> None:
        super().__init__(
            endings=np.zeros((strips.operator_count, SUCCESS_STEPS + 1)),
            idle_episodes=np.zeros(1),
            broken=np.zeros(len(strips.preconditions)),
            ever_added=np.zeros(len(strips.add_effects)),
            ever_deleted=np.zeros(len(strips.delete_effects)),
        )


@kernel
def count_ending(
    attempts: Attempts, perception: Perception, operator: int, ending: int, steps: int
) -> None:
    attempts.endings[operator, ending] += 1
    if ending == ACHIEVED:
        attempts.endings[operator, SUCCESS_STEPS] += steps
    operators = perception.operators
    if ending == BROKE and not operators.has_invariant[operators.schemas[operator]]:
        starts = operators.strips.precondition_starts
        for index in range(starts[operator], starts[operator + 1]):
            attempts.broken[index] += not perception.holds[operators.strips.preconditions[index]]


@kernel
def note_effects(attempts: Attempts, perception: Perception, operator: int) -> None:
    """Note which of the running operator's effects hold now."""
    strips, holds = perception.operators.strips, perception.holds
    for index in range(strips.add_starts[operator], strips.add_starts[operator + 1]):
        attempts.ever_added[index] |= holds[strips.add_effects[index]]
    for index in range(strips.delete_starts[operator], strips.delete_starts[operator + 1]):
        attempts.ever_deleted[index] |= not holds[strips.delete_effects[index]]
