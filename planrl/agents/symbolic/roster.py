"""Seats the label's objects in the slots of a ground task.

A name keeps its slot after it has left, and with it what was learned about its operators, until the
slot is needed for another. Those that have been away longest go first.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Mapping

from planrl.agents.symbolic.slots import slot_names


class Roster:
    """Maps names to slots. An actor's prefers each name's `home`: its slot in the learner's."""

    def __init__(
        self,
        capacities: Iterable[tuple[str, int]],
        seating: Iterable[tuple[str, str]] = (),
        homes: Mapping[tuple[str, str], str] | None = None,
    ) -> None:
        """Nobody is present at first. Slots of the `seating` that do not exist are passed over."""
        self.capacities: Counter[str] = Counter()
        self.names: dict[str, str] = {}
        """By slot, if it has ever been used: its latest name."""
        self.slots: dict[str, str] = {}
        """By name, for those that are present."""
        self.seats: dict[tuple[str, str], str] = {}
        """By name and type, for all that have a slot."""
        self.homes = homes or {}
        self._types: dict[str, str] = {}
        self._vacant: defaultdict[str, OrderedDict[str, None]] = defaultdict(OrderedDict)
        for kind, capacity in sorted(capacities):
            self._grow(kind, capacity)
        for slot, name in seating:
            if slot in self._types:
                self._name(slot, name)
                self._vacant[self._types[slot]].move_to_end(slot)

    def seating(self) -> list[tuple[str, str]]:
        """Return each slot that has a name with that name, the next to be given away first."""
        vacant = [slot for slots in self._vacant.values() for slot in slots if slot in self.names]
        return [(slot, self.names[slot]) for slot in [*vacant, *self.slots.values()]]

    def release(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            slot = self.slots.pop(name)
            self._vacant[self._types[slot]][slot] = None

    def admit(self, types: Mapping[str, str], pinned: Collection[str]) -> list[str]:
        """Seat these names as these types. Return the slots that have passed to another name.

        The `pinned` slots are not given away, so `capacities` may grow before all slots are in use.
        """
        self.release(types.keys() & self.slots.keys())
        newcomers = []
        for name, kind in types.items():
            slot = self.seats.get((name, kind))
            if slot is None:
                newcomers.append(name)
            else:
                self._take(slot, name)
        renamed, waiting = [], Counter(map(types.__getitem__, newcomers))
        if self.homes:
            newcomers.sort(key=lambda name: (name, types[name]) not in self.homes)
        for name in newcomers:
            kind = types[name]
            slot = self.homes.get((name, kind))
            if slot not in self._vacant[kind] or slot in pinned:
                slot = self._vacancy(kind, pinned, waiting[kind])
            assert slot
            self._name(slot, name)
            self._take(slot, name)
            renamed.append(slot)
            waiting[kind] -= 1
        return renamed

    def _vacancy(self, kind: str, pinned: Collection[str], wanted: int) -> str:
        for slot in self._vacant[kind]:
            if slot not in pinned:
                return slot
        self._grow(kind, (self.capacities[kind] + wanted) * 3 // 2 + 2)
        return next(iter(self._vacant[kind]))

    def _grow(self, kind: str, capacity: int) -> None:
        fresh = slot_names(kind, capacity)[self.capacities[kind] :]
        self._types |= dict.fromkeys(fresh, kind)
        self._vacant[kind] = OrderedDict.fromkeys([*fresh, *self._vacant[kind]])
        self.capacities[kind] = capacity

    def _name(self, slot: str, name: str) -> None:
        kind = self._types[slot]
        if slot in self.names:
            self.seats.pop((self.names[slot], kind), None)
        self.names[slot], self.seats[name, kind] = name, slot

    def _take(self, slot: str, name: str) -> None:
        del self._vacant[self._types[slot]][slot]
        self.slots[name] = slot
