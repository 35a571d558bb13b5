"""Keeps an attempt going while an atom that it needs flickers, as under sensor noise.

The loss of an atom is an event like any other. If no operator explains it and the atom usually comes
straight back, it costs next to nothing, and so is no reason to end the attempt. The evidence is kept
by predicate, in two stages. First the atom must be seen to come back after it has ended attempts.
The agent may have restored it then, so it must also come back while its loss is ignored.
"""

import math
from dataclasses import dataclass, field

from planrl.agents.planq.symbols.events import Kind, Symbols
from planrl.agents.planq.symbols.graph import State

# An atom has come straight back if it took at most this many steps, and it must have so often.
_QUICK_STEPS, _LEAST_RETURNS = 2, 3
# It must come back after at least this share of its losses.
_LEAST_SHARE = 1 / 3
# A loss is ignored for this many times the mean wait, and for so many steps at most.
_GRACE_FACTOR, _LONGEST_GRACE = 4, 20


@dataclass
class Losses:
    """What has followed the losses of one predicate's atoms."""

    heeded: int = 0
    heeded_returns: int = 0
    ignored: int = 0
    ignored_returns: int = 0
    waits: int = 0  # the steps of all returns
    # Two of the actions that came before a loss. If only one ever has, it is the cause.
    actions: list[int] = field(default_factory=list)

    @property
    def grace(self) -> int:
        """The steps for which a loss is ignored, which are 0 unless the atom flickers."""
        returns = self.heeded_returns
        if len(self.actions) == 1 or returns < _LEAST_RETURNS:
            return 0
        # Trials are allowed to fail the more often, the more returns have been seen.
        if self.ignored_returns + math.log2(returns) / 2 < _LEAST_SHARE * self.ignored:
            return 0
        if not self.ignored and returns < _LEAST_SHARE * self.heeded:
            return 0
        mean_wait = self.waits / (returns + self.ignored_returns)
        return min(math.ceil(_GRACE_FACTOR * mean_wait), _LONGEST_GRACE)

    @property
    def is_confirmed(self) -> bool:
        return self.grace > 0 and self.ignored_returns >= _LEAST_RETURNS


@dataclass
class FlickerFilter:
    """Follows one stream. Only one that `learns` adds to `losses`, which are by predicate."""

    RESUMED = "lost", "held", "predicates", "waited", "grace"

    losses: dict[str, Losses]
    learns: bool
    # The loss that is being waited out: the atoms, and those of them that held before.
    lost: frozenset[int] = frozenset()
    held: frozenset[int] = frozenset()
    predicates: list[str] = field(default_factory=list)
    waited: int = 0
    grace: int = 0  # or 0, if the loss was heeded

    def goes_on_ignoring(self, observed: State) -> bool:
        """Take in a step, and tell whether the loss is still to be ignored."""
        if not self.lost:
            return False
        self.waited += 1
        has_returned = observed.atoms & self.lost == self.held
        if not has_returned and self.waited < (self.grace or _QUICK_STEPS):
            return self.grace > 0
        for losses in self._learning():
            losses.waits += self.waited * has_returned
            losses.ignored += self.grace > 0
            losses.ignored_returns += has_returned and self.grace > 0
            losses.heeded_returns += has_returned and self.grace == 0
        self.forget()
        return False

    def ignores(
        self,
        symbols: Symbols,
        state: State,
        observed: State,
        lost: frozenset[int],
        action: int | None,
    ) -> bool:
        """Take in a change of the `lost` atoms that would end an attempt, and tell whether to ignore it.

        `action` is the one before it, or None if the skill does not try others.
        """
        graph = symbols.graph
        events = symbols.explain(state, observed), symbols.explain(observed, state)
        unexplained = {
            c.name for event in events for c in event if c.kind in (Kind.ADD, Kind.DELETE)
        }
        names = symbols.operators.atom_keys
        if not lost or any(names[atom] not in unexplained for atom in lost - graph.derived_atoms):
            return False
        self.lost, self.held, self.waited = lost, lost & state.atoms, 0
        self.predicates = sorted({symbols.operators.task.atoms[atom][0] for atom in lost})
        self.grace = min(self.losses.get(name, Losses()).grace for name in self.predicates)
        for losses in self._learning():
            losses.heeded += self.grace == 0
            if action is not None and action not in losses.actions and len(losses.actions) < 2:
                losses.actions.append(action)
        return self.grace > 0

    def forget(self) -> None:
        self.lost, self.grace = frozenset(), 0

    def _learning(self) -> list[Losses]:
        return [self.losses.setdefault(name, Losses()) for name in self.predicates if self.learns]
