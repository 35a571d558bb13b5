"""Every repair that was made or withdrawn, in a table that is saved and shared like any other.

An entry is a JSON text, cut into rows. Entries are only ever added, so that a group's members agree
once they have all the rows: of the entries about one repair, that with the highest turn stands.
"""

import contextlib
import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from planrl.agents.keys import note
from planrl.agents.knowledge import Tallies, row_of
from planrl.agents.planq.domain_learner import Repair
from planrl.agents.planq.repair.repairs import KINDS, MISSING_OPERATOR, in_order
from planrl.jit.hashing import text_key

# A row has the entry's key, the row's position, the number of rows, and then this many words.
_WORDS = 13


class _Entry(NamedTuple):
    turn: int
    is_withdrawn: bool
    fields: tuple[str, str, str, str, bool]


class Ledger:
    def __init__(self) -> None:
        self.tallies = Tallies(3 + _WORDS)

    def standing(self) -> tuple[Repair, ...]:
        entries = self._latest().values()
        return in_order(Repair(*entry.fields) for entry in entries if not entry.is_withdrawn)

    def write(self, made: Iterable[Repair], withdrawn: Iterable[Repair]) -> None:
        for repair, is_withdrawn in [*((r, True) for r in withdrawn), *((r, False) for r in made)]:
            last = self._latest().get(_subject(repair))
            turn = last.turn + 1 if last else 0
            self._add(json.dumps(_Entry(turn, is_withdrawn, dataclasses.astuple(repair))))

    def _add(self, text: str) -> None:
        count = -(-len(text) // (8 * _WORDS))
        words = np.frombuffer(text.ljust(8 * _WORDS * count).encode(), "<i8").reshape(count, _WORDS)
        for position, part in enumerate(words.tolist()):
            row = row_of(self.tallies, np.array([text_key(text), position, count, *part]))
            self.tallies.own[row, 0] += 1.0
            note(self.tallies.changes, row)

    def _latest(self) -> dict[tuple[str, ...], _Entry]:
        return {_subject(Repair(*entry.fields)): entry for entry in sorted(self._entries())}

    def _entries(self) -> Iterator[_Entry]:
        """Yield the entries of which all rows have arrived."""
        parts = defaultdict(list)
        for key, _, count, *words in sorted(self.tallies.events[: len(self.tallies)].tolist()):
            parts[key, count].append(words)
        for (_, count), rows in parts.items():
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                turn, is_withdrawn, fields = json.loads(np.array(rows, "<i8").tobytes())
                kind, operator, pddl, why, keeps_skill = fields
                if len(rows) == count and kind in KINDS:
                    fields = kind, str(operator), str(pddl), str(why), bool(keeps_skill)
                    yield _Entry(int(turn), bool(is_withdrawn), fields)


def _subject(repair: Repair) -> tuple[str, ...]:
    """A new text for an operator replaces the old one."""
    return repair.kind, repair.operator, "" if repair.kind == MISSING_OPERATOR else repair.pddl
