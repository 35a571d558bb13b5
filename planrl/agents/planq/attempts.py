"""A tally of how each operator's attempts have ended, for the report on the user's model."""

import numpy as np

from planrl.agents.planq.declared import DeclaredStruct, Field, axes_of
from planrl.agents.planq.recency import recent_mean
from planrl.agents.planq.transition import Ending
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.jit import Bools, FloatTable, Ints, IntTable, kernel

# Columns of `endings`, by operator.
ENDINGS = ACHIEVED, BROKE, TERMINATED, DEAD_END, TIMED_OUT = range(Ending.REPLACED)
SUCCESS_STEPS = len(ENDINGS)

# Columns of `reliability`, by schema.
GREEDY_TRIES, GREEDY_RATE, _WAS_LATE = range(3)


class Attempts(DeclaredStruct):
    """An attempt that was dropped for a new goal or a new plan is not counted."""

    endings: IntTable
    idle_episodes: Ints  # one count: of the times that the goal was reached and the episode went on
    broken: Ints  # by position in the task's preconditions
    ever_added: Bools  # by position in its add effects
    ever_deleted: Bools
    appeared: Ints  # by operator: 1 + an atom that came true when it last broke, or 0
    # Of the greedy attempts. The nth weighs n, so that the rate is the recent one.
    reliability: FloatTable
    brought_news: Bools  # by schema: whether the label has shown something new while it ran

    FIELDS = {  # noqa: RUF012
        "endings": Field("operators", SUCCESS_STEPS + 1, least=0),
        "idle_episodes": Field("one", least=0),
        "broken": Field("preconditions", least=0),
        "ever_added": Field("add_effects"),
        "ever_deleted": Field("delete_effects"),
        "appeared": Field("operators", least=0, below="atoms"),
        "reliability": Field("schemas", 3, least=0),
        "brought_news": Field("schemas"),
    }

    def __init__(self, operators: Operators) -> None:
        super().__init__()
        self.allocate(axes_of(operators) | {"one": 1})

    def reground(self, renumbering: Renumbering) -> None:
        """An operator that is no more leaves its endings to another of its schema."""
        old, new, endings = renumbering.old, renumbering.new, self.endings
        self.appeared = renumbering.atoms.renumber(self.appeared - 1) + 1
        super().reground(renumbering)
        heirs = {key: heir for heir, key in enumerate(new.schema_keys[new.schemas].tolist())}
        tried = np.flatnonzero(endings.any(axis=1))
        for operator in tried[renumbering.renumber(tried) == ABSENT]:
            if (key := int(old.schema_keys[old.schemas[operator]])) in heirs:
                self.endings[heirs[key]] += endings[operator]


@kernel
def count_ending(
    attempts: Attempts,
    symbolic: SymbolicState,
    operator: int,
    ending: int,
    steps: int,
    is_greedy: bool,
) -> None:
    """An attempt `is_greedy` unless it left a known way in order to explore."""
    operators = symbolic.operators
    attempts.endings[operator, ending] += 1
    attempts.endings[operator, SUCCESS_STEPS] += steps if ending == ACHIEVED else 0
    # An attempt that is cut off is made again, so only a second delay in a row is a failure.
    record = attempts.reliability[operators.schemas[operator]]
    first_delay = ending == TIMED_OUT and not record[_WAS_LATE]
    record[_WAS_LATE] = ending == TIMED_OUT
    if is_greedy and not first_delay:
        record[GREEDY_TRIES] += 1.0
        achieved = 1.0 * (ending == ACHIEVED)
        record[GREEDY_RATE] = recent_mean(record[GREEDY_RATE], achieved, record[GREEDY_TRIES], 1.0)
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
