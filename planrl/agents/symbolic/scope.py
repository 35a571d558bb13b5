"""What a ground task covers beyond its PDDL. An observer widens it as labels and goals demand."""

import contextlib
import json
from typing import Any, NamedTuple

import numpy as np

from planrl.agents.archive import Arrays
from planrl.jit import Bytes
from planrl.planning.pddl.model import Atom


class Scope(NamedTuple):
    capacities: frozenset[tuple[str, int]] = frozenset()
    """By type: the number of slots for the label's objects."""
    facts: frozenset[Atom] = frozenset()
    """The atoms that may hold, of the predicates by which a large task is pruned."""
    goals: frozenset[Atom] = frozenset()
    """Atoms of goals that no operator mentions, and the forms of their comparisons."""

    def to_array(self) -> Bytes:
        return to_json([sorted(part) for part in self])

    @classmethod
    def load(cls, saved: Arrays, name: str) -> "Scope":
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            capacities, facts, goals = (frozenset(map(tuple, p)) for p in from_json(saved, name))
            are_counts = all(type(count) is int and count > 0 for _, count in capacities)
            if are_counts and all(type(word) is str for atom in facts | goals for word in atom):
                return cls(capacities, facts, goals)
        raise saved.damaged(f"its {name} makes no sense")


def load_seating(saved: Arrays, name: str) -> list[tuple[str, str]]:
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return [(str(slot), str(word)) for slot, word in from_json(saved, name)]
    raise saved.damaged(f"its {name} makes no sense")


def to_json(value: object) -> Bytes:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_json(saved: Arrays, name: str) -> Any:
    return json.loads(saved.take(name, np.uint8, (None,)).tobytes())
