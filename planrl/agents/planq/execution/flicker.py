"""Keeps an attempt going while an atom that it needs flickers, as under sensor noise.

The loss of an atom is an event like any other. If no operator explains it, the atom usually comes
straight back and going on without it does no harm, it is no reason to end the attempt. All that
shows only if the attempt goes on, since the next operator may undo it for good. So a learner tries
ignoring such a loss, about log2(n) times in n, and keeps the evidence by predicate.
A skill that could learn to fetch the atom back repeats its last action during such a trial.
"""

import math
from dataclasses import dataclass, field

from planrl.agents.planq.symbols.events import Kind, Symbols
from planrl.agents.planq.symbols.graph import State

# Trials begin after so many losses, and so many returns show that a predicate flickers.
_LEAST_LOSSES = _LEAST_RETURNS = 3
# At least one in so many of the ignored losses must come back.
_LOSSES_PER_RETURN = 3
# A loss is ignored for this many times the mean wait, and for so many steps at most.
_GRACE_FACTOR, _LONGEST_GRACE = 4, 20
# To wait for an atom doubles the cost of the steps that are lost, so going on may cost that much.
_MOST_RELATIVE_COST = 2


@dataclass
class Losses:
    """The times that one predicate's atoms would have ended an attempt."""

    count: int = 0
    ignored: int = 0
    returns: int = 0  # of those that were ignored
    waits: int = 0  # the steps until those returns
    steps: int = 0  # that were taken while a loss was ignored
    relative_cost: float = 0.0  # of those steps, in the usual steps of their attempts
    # Two of the actions that came before a loss. If only one ever has, it is the cause.
    actions: list[int] = field(default_factory=list)
    is_fatal: bool = False  # the user's functions raise an error while it is lost

    @property
    def flickers(self) -> bool:
        is_usual = self.returns >= max(_LEAST_RETURNS, self.ignored / _LOSSES_PER_RETURN)
        return is_usual and not (self.is_fatal or self.is_harmful)

    @property
    def is_harmful(self) -> bool:
        """Whether the loss is real though it is short, as when a light turns red."""
        return self.relative_cost > _MOST_RELATIVE_COST * self.steps

    @property
    def deserves_trial(self) -> bool:
        if self.count < _LEAST_LOSSES or len(self.actions) == 1 or self.is_fatal:
            return False
        promising = 0 if self.is_harmful else _LOSSES_PER_RETURN * self.returns
        return self.ignored - promising < math.log2(self.count)

    @property
    def grace(self) -> int:
        """The steps for which a loss is ignored."""
        mean_wait = self.waits / self.returns if self.returns else 1.0
        return min(math.ceil(_GRACE_FACTOR * mean_wait), _LONGEST_GRACE)


@dataclass
class FlickerFilter:
    """Follows one stream. Only one that `learns` makes trials, and adds to `losses`."""

    RESUMED = "lost", "held", "predicates", "waited", "grace"

    losses: dict[str, Losses]  # by predicate
    learns: bool
    # The loss that is being ignored: the atoms, and those of them that held before.
    lost: frozenset[int] = frozenset()
    held: frozenset[int] = frozenset()
    predicates: list[str] = field(default_factory=list)
    waited: int = 0
    grace: int = 0

    def begin_ignoring(
        self,
        symbols: Symbols,
        state: State,
        observed: State,
        lost: frozenset[int],
        action: int | None,
    ) -> bool:
        """Take in a change of the `lost` atoms that would end an attempt. Return true to ignore it.

        `action` is the one before it, or None if the skill does not try others.
        """
        events = symbols.explain(state, observed), symbols.explain(observed, state)
        unexplained = {
            c.name for event in events for c in event if c.kind in (Kind.ADD, Kind.DELETE)
        }
        names = symbols.operators.atom_keys
        if not lost or any(
            names[atom] not in unexplained for atom in lost - symbols.graph.derived_atoms
        ):
            return False
        self.predicates = sorted({symbols.operators.task.atoms[atom][0] for atom in lost})
        for losses in self._learning():
            losses.count += 1
            if action is not None and action not in losses.actions and len(losses.actions) < 2:
                losses.actions.append(action)
        known = [self.losses.get(name, Losses()) for name in self.predicates]
        if not all(each.flickers or (self.learns and each.deserves_trial) for each in known):
            return False
        self.lost, self.held, self.waited = lost, lost & state.atoms, 0
        self.grace = max(each.grace for each in known)
        return True

    def wait(self, observed: State, has_succeeded: bool, relative_cost: float) -> bool | None:
        """Take in a step. Return None to go on ignoring the loss, or else whether it came back.

        A trial also ends if the operator has succeeded without the atoms, or has come to harm.
        """
        self.waited += 1
        has_returned = observed.atoms & self.lost == self.held
        is_over = self.waited >= self.grace or (has_succeeded and self.is_trial)
        for losses in self._learning():
            losses.steps += 1
            losses.relative_cost += relative_cost
            is_over |= losses.is_harmful
        if not (has_returned or is_over):
            return None
        for losses in self._learning():
            losses.ignored, losses.returns = losses.ignored + 1, losses.returns + has_returned
            losses.waits += self.waited * has_returned
        self.forget()
        return has_returned

    @property
    def is_trial(self) -> bool:
        """Whether a loss is being ignored that is not yet known to be flicker."""
        return bool(self.lost) and not all(each.flickers for each in self._learning())

    def give_up_trial(self) -> bool:
        """Never try the predicates of the present trial again. Return whether there is one."""
        if not self.is_trial:
            return False
        for losses in self._learning():
            losses.is_fatal |= not losses.flickers
        return True

    def forget(self) -> None:
        self.lost = frozenset()

    def _learning(self) -> list[Losses]:
        return [self.losses.setdefault(name, Losses()) for name in self.predicates if self.learns]
