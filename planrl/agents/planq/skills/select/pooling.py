"""Splits cells by symbolic context, as the table does when it pools steps.

A door opens in one step and not in another, and the PDDL says that it needs a key. The table tells
those steps apart by their contexts, so they are no evidence that the key must be a variable.
"""

from dataclasses import dataclass

import numpy as np

from planrl.agents.planq.skills.select.evidence import number
from planrl.agents.planq.skills.table.experience import TableExperience
from planrl.agents.planq.symbols.events import conditions
from planrl.jit import Bools, Ints, IntTable, kernel

_BITS_PER_WORD = 63


@dataclass(frozen=True)
class Conditions:
    """Sets of conditions, as rows of words with a bit for each."""

    of_events: IntTable  # by event: those that decide whether it can happen
    in_contexts: IntTable  # by context: those that are present

    @staticmethod
    def of(experience: TableExperience, events: Ints, contexts: Ints) -> "Conditions":
        """Take the keys of the distinct events and contexts."""
        needed = [conditions(experience.event(key)) for key in events.tolist()]
        bits = {name: bit for bit, name in enumerate(sorted(set().union(*needed)))}
        present = [list(experience.context(key) & bits.keys()) for key in contexts.tolist()]
        return Conditions(_as_words(needed, bits), _as_words(present, bits))

    def is_explained(self, events: Ints) -> Bools:
        """Tell whether each event has a condition, so that the PDDL says where it can happen."""
        return np.asarray(self.of_events[events].any(axis=1))

    def split(self, cells: Ints, events: Ints, contexts: Ints) -> Ints:
        """Split each cell by which conditions of its steps' events are in a step's context."""
        if not self.of_events.size:
            return cells
        present = self.in_contexts[contexts]
        needed = np.zeros((cells.max(initial=0) + 1, present.shape[1]), np.int64)
        _gather(needed, cells, self.of_events, events)
        rows, words = np.arange(len(cells)), np.arange(present.shape[1])
        return number(cells, present & needed[cells], rows, words)


def _as_words(sets: list[list[int]], bits: dict[int, int]) -> IntTable:
    words = np.zeros((len(sets), -(-len(bits) // _BITS_PER_WORD)), np.int64)
    for row, names in enumerate(sets):
        for name in names:
            word, bit = divmod(bits[name], _BITS_PER_WORD)
            words[row, word] |= 1 << bit
    return words


@kernel
def _gather(needed: IntTable, cells: Ints, of_events: IntTable, events: Ints) -> None:
    for step in range(len(cells)):
        for word in range(of_events.shape[1]):
            needed[cells[step], word] |= of_events[events[step], word]
