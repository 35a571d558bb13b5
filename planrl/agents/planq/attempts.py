"""A tally of how each operator's attempts have ended, for the report on the user's model."""

import numpy as np

from planrl.agents.planq.recency import recent_mean
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.jit import Bools, FloatTable, Ints, IntTable, Struct, kernel

# Columns of `endings`, by operator.
ENDINGS = ACHIEVED, BROKE, TERMINATED, TRAPPED, TIMED_OUT = range(5)
SUCCESS_STEPS = 5
UNCOUNTED = -1

# Columns of `reliability`, by schema.
EARNEST_TRIES, EARNEST_RATE, _WAS_LATE = range(3)


class Attempts(Struct):
    """An attempt that was dropped for a new goal or a new plan is not counted."""

    endings: IntTable
    idle_episodes: Ints  # one count: of the times that the goal was reached and the episode went on
    broken: Ints  # by position in the task's preconditions
    ever_added: Bools  # by position in its add effects
    ever_deleted: Bools
    appeared: Ints  # by operator: 1 + an atom that came true when it last broke, or 0
    # Of the attempts that were not trials. The nth weighs n, so that the rate is today's.
    reliability: FloatTable
    brought_news: Bools  # by schema: whether the label has shown something new while it ran

    def __init__(self, operators: Operators) -> None:
        strips = operators.strips
        super().__init__(
            endings=np.zeros((strips.operator_count, SUCCESS_STEPS + 1)),
            idle_episodes=np.zeros(1),
            broken=np.zeros(len(strips.preconditions)),
            ever_added=np.zeros(len(strips.add_effects)),
            ever_deleted=np.zeros(len(strips.delete_effects)),
            appeared=np.zeros(strips.operator_count),
            reliability=np.zeros((len(operators.names), 3)),
            brought_news=np.zeros(len(operators.names)),
        )

    def reground(self, renumbering: Renumbering) -> None:
        """An operator that is no more leaves its endings to another of its schema."""
        old, new = renumbering.old, renumbering.new
        endings = renumbering.carry(self.endings)
        heirs = dict(zip(new.schema_keys[new.schemas].tolist(), range(len(endings)), strict=True))
        tried = np.flatnonzero(self.endings.any(axis=1))
        for operator in tried[renumbering.renumber(tried) == ABSENT]:
            if (key := int(old.schema_keys[old.schemas[operator]])) in heirs:
                endings[heirs[key]] += self.endings[operator]
        self.endings, self.reliability = endings, renumbering.schemas.carry(self.reliability)
        self.brought_news = renumbering.schemas.carry(self.brought_news)
        self.appeared = renumbering.carry(renumbering.atoms.renumber(self.appeared - 1) + 1)
        for name, starts, atoms in (
            ("broken", "precondition_starts", "preconditions"),
            ("ever_added", "add_starts", "add_effects"),
            ("ever_deleted", "delete_starts", "delete_effects"),
        ):
            setattr(self, name, renumbering.carry_literals(getattr(self, name), starts, atoms))


@kernel
def count_ending(
    attempts: Attempts,
    symbolic: SymbolicState,
    operator: int,
    ending: int,
    steps: int,
    earnest: bool,
) -> None:
    """An attempt is `earnest` unless it tried things out in the place of a known way."""
    operators = symbolic.operators
    attempts.endings[operator, ending] += 1
    attempts.endings[operator, SUCCESS_STEPS] += steps if ending == ACHIEVED else 0
    # An attempt that is cut off is made again, so only a second delay in a row is a failure.
    record = attempts.reliability[operators.schemas[operator]]
    first_delay = ending == TIMED_OUT and not record[_WAS_LATE]
    record[_WAS_LATE] = ending == TIMED_OUT
    if earnest and not first_delay:
        record[EARNEST_TRIES] += 1.0
        achieved = 1.0 * (ending == ACHIEVED)
        record[EARNEST_RATE] = recent_mean(
            record[EARNEST_RATE], achieved, record[EARNEST_TRIES], 1.0
        )
    if ending == BROKE and not operators.has_invariant[operators.schemas[operator]]:
        attempts.appeared[operator] = symbolic.appeared + 1
        starts = operators.strips.precondition_starts
        for index in range(starts[operator], starts[operator + 1]):
            attempts.broken[index] += not symbolic.holds[operators.strips.preconditions[index]]


@kernel
def note_effects(attempts: Attempts, symbolic: SymbolicState, operator: int) -> None:
    """Note which of the running operator's effects hold now."""
    strips, holds = symbolic.operators.strips, symbolic.holds
    attempts.brought_news[symbolic.operators.schemas[operator]] |= symbolic.has_news
    for index in range(strips.add_starts[operator], strips.add_starts[operator + 1]):
        attempts.ever_added[index] |= holds[strips.add_effects[index]]
    for index in range(strips.delete_starts[operator], strips.delete_starts[operator + 1]):
        attempts.ever_deleted[index] |= not holds[strips.delete_effects[index]]
