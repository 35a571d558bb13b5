"""Learns where an action is usually masked, for a program that calls `act` with no mask.

A learner that obeys masks never finds out that a forbidden action is a bad one. So it also fits the
chance that each action is forbidden, as a sum of weights over the slots that give its value.
"""

import math

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Estimates
from planrl.jit import Float32s, Floats, Ints, Struct, isolated, kernel, resized

# Below one half, since a forbidden action may strand a policy, and the next best one seldom does.
_DOUBTFUL = 0.3

# Most masks are as expected, and skipping those saves most of the time.
_NEGLIGIBLE = 0.001


class Legality(Struct):
    """Callers put the slots of one action at one observation in `slots`."""

    doubts: Float32s  # by slot, as are the corrections
    corrections: Float32s
    slots: Ints
    has_seen_masks: bool

    def __init__(self, size: int, active: int) -> None:
        super().__init__(slots=isolated(active, np.int64))
        self.resize(size)

    def resize(self, size: int) -> None:
        """Make room for slots below `size`."""
        self.doubts, self.corrections = resized(self.doubts, size), resized(self.corrections, size)

    def state_dict(self, table: Estimates) -> NamedArrays:
        """Return all that `load_state_dict` needs, by the keys of `table`."""
        if not self.has_seen_masks:
            return {}
        slots = np.flatnonzero(self.corrections)
        own = {"doubts": self.doubts[slots], "corrections": self.corrections[slots]}
        return {"keys": table.keys_of(slots), **own}

    def load_state_dict(self, table: Estimates, saved: Arrays) -> None:
        """Take back `state_dict()`."""
        self.has_seen_masks = "keys" in saved
        if self.has_seen_masks:
            below = None if table.keyed else len(table)
            slots = table.slots_of(saved.take("keys", np.int64, (None,), below))
            self.doubts[slots] = saved.take("doubts", np.float32, slots.shape)
            self.corrections[slots] = saved.take("corrections", np.float32, slots.shape, np.inf)


@kernel(forceinline=True)
def watch(legality: Legality, is_forbidden: bool) -> None:
    """Take in what a mask says of the action."""
    error = is_forbidden - _chance(legality)
    if abs(error) > _NEGLIGIBLE:
        _correct(legality, error / len(legality.slots))


@kernel(forceinline=True)
def foresees(legality: Legality, first: int, allowed: Floats) -> bool:
    """Tell whether `watch` would learn nothing from a mask, where each action has one slot."""
    doubts, surprise = legality.doubts, 0.0
    for action in range(np.uint64(len(allowed))):
        surprise = max(surprise, abs(1.0 - allowed[action] - doubts[np.uint64(first) + action]))
    return surprise <= _NEGLIGIBLE


@kernel
def _correct(legality: Legality, error: float) -> None:
    for signed in legality.slots:
        slot = np.uint64(signed)
        legality.corrections[slot] += 1
        legality.doubts[slot] += error / math.sqrt(legality.corrections[slot])
    legality.has_seen_masks = True


@kernel
def is_doubtful(legality: Legality) -> bool:
    """Tell whether the action is often forbidden here."""
    return _chance(legality) > _DOUBTFUL


@kernel(forceinline=True)
def _chance(legality: Legality) -> float:
    chance = 0.0
    for slot in legality.slots:
        chance += legality.doubts[np.uint64(slot)]
    return chance
