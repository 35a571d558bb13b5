"""The operators that plans avoid for the rest of an episode, and the circles that put them there.

A *chain* is a run of operators that each succeeded, towards one goal. If it comes back to a state,
the plan that was followed from there has failed, whatever the PDDL says.
"""

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.planq.skills.interface import IDLE
from planrl.agents.saved_fields import check_range, fields, load_fields
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.jit import Ints, IntTable, Struct, kernel

# A state whose row is taken pushes the other out. Some state of a circle nearly always stays.
_ROWS = 256
_MOST = 64  # of one operator's count
# Columns of `visits`.
_KEY, _CHAIN, _OPERATOR, _RETURNS = range(4)


class TabuList(Struct):
    counts: Ints  # by operator: how often it has let the plan down
    is_any: bool
    visits: IntTable  # the states of the chain, with the operator that was begun in each
    chain: int
    returns: int  # to the present state

    def __init__(self, operator_count: int) -> None:
        super().__init__(counts=np.zeros(operator_count), visits=np.zeros((_ROWS, 4)), chain=1)

    def reground(self, renumbering: Renumbering) -> None:
        self.counts = renumbering.carry(self.counts)
        self.visits[:, _OPERATOR] = renumbering.renumber(self.visits[:, _OPERATOR])

    def operators(self) -> tuple[int, ...]:
        """Return each tabu operator, as often as it has let the plan down."""
        if not self.is_any:
            return ()
        avoided = np.flatnonzero(self.counts)
        return tuple(np.repeat(avoided, self.counts[avoided]).tolist())

    def state_dict(self) -> NamedArrays:
        return fields(self, "counts is_any visits chain")

    def load_state_dict(self, saved: Arrays) -> None:
        load_fields(self, "counts is_any visits chain", saved, limits={"counts": (0, _MOST + 1)})
        check_range(saved, "visits", self.visits[:, _OPERATOR], IDLE, max(len(self.counts), 1))


@kernel(forceinline=True)
def make_tabu(tabu: TabuList, operator: int, again: bool) -> None:
    """If not `again`, an operator that is tabu already counts no more than before."""
    if tabu.counts[operator] == _MOST:  # Let all take turns afresh.
        clear_tabu(tabu)
    tabu.counts[operator] += again or tabu.counts[operator] == 0
    tabu.is_any = True


@kernel
def clear_tabu(tabu: TabuList) -> None:
    if tabu.is_any:
        for operator in range(len(tabu.counts)):
            tabu.counts[operator] = 0
    tabu.is_any = False


@kernel(forceinline=True)
def break_chain(tabu: TabuList) -> None:
    tabu.chain += 1


@kernel(forceinline=True)
def note_visit(tabu: TabuList, key: int, operator: int) -> None:
    """Note that an operator begins in the state with this key."""
    visit = tabu.visits[key % _ROWS]
    visit[_KEY], visit[_CHAIN] = key, tabu.chain
    visit[_OPERATOR], visit[_RETURNS] = operator, tabu.returns


@kernel(forceinline=True)
def closes_circle(tabu: TabuList, key: int) -> bool:
    """Whether the chain has been in this state before. If so, what was begun there is tabu."""
    visit = tabu.visits[key % _ROWS]
    if visit[_KEY] != key or visit[_CHAIN] != tabu.chain or visit[_OPERATOR] == IDLE:
        return False
    tabu.returns = visit[_RETURNS] + 1
    make_tabu(tabu, visit[_OPERATOR], True)
    return True
