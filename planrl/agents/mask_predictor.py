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
_OFTEN = 0.3

# Most masks are as expected, and skipping those saves most of the time.
_NEGLIGIBLE = 0.001


class MaskPredictor(Struct):
    """A linear estimate of the chance that an action is forbidden.

    Callers first put the slots of one action at one observation in `slots`.
    """

    weights: Float32s  # by slot
    corrections: Float32s  # by slot: how often its weight has been updated
    slots: Ints
    has_seen_masks: bool

    def __init__(self, size: int, active: int) -> None:
        super().__init__(slots=isolated(active, np.int64))
        self.resize(size)

    def resize(self, size: int) -> None:
        """Make room for slots below `size`."""
        self.weights = resized(self.weights, size)
        self.corrections = resized(self.corrections, size)

    def state_dict(self, table: Estimates) -> NamedArrays:
        """Return all that `load_state_dict` needs, by the keys of `table`."""
        if not self.has_seen_masks:
            return {}
        slots = np.flatnonzero(self.corrections)
        own = {"doubts": self.weights[slots], "corrections": self.corrections[slots]}
        return {"keys": table.keys_of(slots), **own}

    def load_state_dict(self, table: Estimates, saved: Arrays) -> None:
        """Take back `state_dict()`."""
        self.has_seen_masks = "keys" in saved
        if self.has_seen_masks:
            below = None if table.keyed else len(table)
            slots = table.slots_of(saved.take("keys", np.int64, (None,), below))
            self.weights[slots] = saved.take("doubts", np.float32, slots.shape)
            self.corrections[slots] = saved.take("corrections", np.float32, slots.shape, np.inf)


@kernel(forceinline=True)
def train_predictor(predictor: MaskPredictor, is_forbidden: bool) -> None:
    """Take in what a mask says of the action."""
    error = is_forbidden - _chance(predictor)
    if abs(error) > _NEGLIGIBLE:
        _correct(predictor, error / len(predictor.slots))


@kernel(forceinline=True)
def predicts_mask(predictor: MaskPredictor, first: int, allowed: Floats) -> bool:
    """Tell whether a mask is as predicted. Each action has one slot, from `first` on."""
    weights, surprise = predictor.weights, 0.0
    for action in range(np.uint64(len(allowed))):
        surprise = max(surprise, abs(1.0 - allowed[action] - weights[np.uint64(first) + action]))
    return surprise <= _NEGLIGIBLE


@kernel
def _correct(predictor: MaskPredictor, error: float) -> None:
    for signed in predictor.slots:
        slot = np.uint64(signed)
        predictor.corrections[slot] += 1
        predictor.weights[slot] += error / math.sqrt(predictor.corrections[slot])
    predictor.has_seen_masks = True


@kernel
def is_often_forbidden(predictor: MaskPredictor) -> bool:
    """Tell whether the action is often forbidden here."""
    return _chance(predictor) > _OFTEN


@kernel(forceinline=True)
def _chance(predictor: MaskPredictor) -> float:
    chance = 0.0
    for slot in predictor.slots:
        chance += predictor.weights[np.uint64(slot)]
    return chance
