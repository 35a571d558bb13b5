"""What the learner has lately seen and tried, over the label's own names."""

import itertools
from collections import deque
from collections.abc import Collection
from typing import Any, NamedTuple

from planrl.planning.pddl.model import Atom, Signatures

State = frozenset[Any]
"""The items of a label: its atoms, and any numbers."""

Goal = frozenset[Any] | None
"""The items that the goal function gave, or None for the problem's goal."""

_REMEMBERED_EVENTS, _REMEMBERED_STARTS = 2048, 16


class Leg(NamedTuple):
    """Some steps in the state `before`, the last of which led to `after`."""

    operator: Atom  # its name and arguments, or () if none ran
    origin: State  # where its attempt began
    before: State
    after: State
    steps: int
    upset: bool  # the change was not predicted, and made the goal dearer


class Trial(NamedTuple):
    """A finished attempt, other than one that failed because it explored."""

    operator: Atom
    origin: State  # where it began or, if it went well with no invariant, where its effects came
    goal: Goal
    achieved: bool
    upset: bool

    @property
    def went_well(self) -> bool:
        return self.achieved and not self.upset


class Start(NamedTuple):
    state: State
    goal: Goal


class Evidence:
    """Only the latest events are kept, so that what has stopped being true is forgotten."""

    def __init__(self) -> None:
        self.events: deque[Leg | Trial] = deque(maxlen=_REMEMBERED_EVENTS)
        self.starts: dict[Start, bool] = {}
        """Where episodes began, the latest last, and whether the agent had a plan there."""

    def note_start(self, start: Start, has_plan: bool) -> None:
        self.starts.pop(start, None)
        self.starts[start] = has_plan
        if len(self.starts) > _REMEMBERED_STARTS:
            del self.starts[next(iter(self.starts))]

    def legs(self) -> list[Leg]:
        return [event for event in self.events if isinstance(event, Leg)]

    def trials(self, name: str | None = None) -> list[Trial]:
        """Return the trials of one schema, or of all."""
        trials = [event for event in self.events if isinstance(event, Trial)]
        return [trial for trial in trials if name in (None, trial.operator[0])]

    def upsets(self, name: str) -> list[tuple[Leg, Goal]]:
        """Return the legs in which a schema broke a plan and its attempt ended, with the goals."""
        return [
            (leg, trial.goal)
            for leg, trial in itertools.pairwise(self.events)
            if isinstance(leg, Leg) and isinstance(trial, Trial) and leg.upset
            if trial.operator[0] == name
        ]

    def forget_attempts(self, names: Collection[str]) -> None:
        """Keep the changes, but not how these schemas fared, since they are not what they were."""
        events = list(self.events)
        self.events.clear()
        for event in events:
            if not event.operator or event.operator[0] not in names:
                self.events.append(event)
            elif isinstance(event, Leg):
                self.events.append(event._replace(operator=(), upset=False))

    def to_json(self) -> dict[str, Any]:
        """Each set is listed once, as the positions of its items."""
        items: dict[Any, int] = {}
        sets: dict[frozenset[Any], int] = {}

        def packed(value: Any) -> Any:
            return {"set": sets.setdefault(value, len(sets))} if type(value) is frozenset else value

        events = [list(map(packed, event)) for event in self.events]
        starts = [[*map(packed, start), has_plan] for start, has_plan in self.starts.items()]
        listed = [[items.setdefault(i, len(items)) for i in sorted(s, key=repr)] for s in sets]
        return {"items": list(items), "sets": listed, "events": events, "starts": starts}

    @classmethod
    def from_json(cls, saved: dict[str, Any], predicates: Signatures) -> "Evidence":
        """Raises TypeError, ValueError or LookupError for what `to_json` did not write."""
        items = list(map(as_tuples, saved["items"]))
        for name, *args in items:
            if name in predicates and list(map(type, args)) != [str] * len(predicates[name]):
                return cls()  # The domain has been edited since.
        sets = [frozenset(items[position] for position in listed) for listed in saved["sets"]]

        def unpacked(fields: list[Any], *kinds: Any) -> list[Any]:
            values = [sets[f["set"]] if isinstance(f, dict) else as_tuples(f) for f in fields]
            if not all(isinstance(value, kind) for value, kind in zip(values, kinds, strict=True)):
                raise TypeError(fields)
            return values

        evidence, goal = cls(), frozenset | None
        for fields in saved["events"]:
            evidence.events.append(
                Leg(*unpacked(fields, tuple, frozenset, frozenset, frozenset, int, bool))
                if len(fields) == len(Leg._fields)
                else Trial(*unpacked(fields, tuple, frozenset, goal, bool, bool))
            )
        for fields in saved["starts"]:
            state, wanted, has_plan = unpacked(fields, frozenset, goal, bool)
            evidence.note_start(Start(state, wanted), has_plan)
        return evidence


def as_tuples(value: Any) -> Any:
    """Undo what JSON does to tuples."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value
