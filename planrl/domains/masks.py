"""Action masks: which actions an environment allows at present."""

from typing import Any, Self

import numpy as np

from planrl.domains.actions import Actions
from planrl.domains.mask_forms import entries_of, split_batch
from planrl.errors import InputError
from planrl.jit import Floats, FloatTable, Struct, entry_point, isolated, kernel


class Mask(Struct):
    """Holds a 1 for each action that is allowed, and a 0 for each that is not.

    A mask that allows nothing counts as none. An episode's last observation often has one, and a
    vector environment puts one in the place of a mask that is missing.
    """

    entries: Floats
    is_given: bool  # if not, the entries mean nothing

    def __init__(self, count: int) -> None:
        super().__init__(entries=isolated(count))
        self.entries[:] = 1.0

    def hold(self, mask: Any, actions: Actions) -> Self:
        """Take a mask that the user has given, and return this one."""
        entries = self.entries
        entries[...] = entries_of(mask, actions)
        self.is_given = entry_point(allows_any)(entries)
        return self


def mask_table(masks: Any, actions: Actions, count: int) -> FloatTable:
    """Return a row of entries for each of `count` masks that the user has given."""
    is_plain = isinstance(masks, np.ndarray) and isinstance(actions, range)
    if not (is_plain and masks.shape == (count, len(actions)) and masks.dtype.kind in "biuf"):
        masks = [entries for _, entries in split_batch(masks, actions, count)]
    table = np.array(masks, np.float64, order="C").reshape(count, len(actions))
    allows_any(table.ravel())
    return table


@kernel
def allows_any(entries: Floats) -> bool:
    """Tell whether some action is allowed, and turn each positive entry into 1.

    sb3-contrib takes any number but 0 as a permission. Logits would mean the opposite of what was
    intended, so negative numbers are refused.
    """
    found = False
    for action, entry in enumerate(entries):
        if entry != 0.0 and entry != 1.0:
            if not entry > 0.0:
                raise InputError(
                    "an action mask must hold only 0 and 1, or other positive numbers for 1"
                )
            entries[action] = 1.0
        found |= entry != 0.0
    return found


@kernel(forceinline=True)
def forbids(mask: Mask, action: int) -> bool:
    """Tell whether a mask is given, and rules `action` out."""
    return mask.is_given and mask.entries[action] == 0.0


@kernel(forceinline=True)
def apply_mask(values: Floats, mask: Mask) -> None:
    """Give the forbidden actions the value minus infinity."""
    if mask.is_given:
        for action in range(np.uint64(len(mask.entries))):
            values[action] = values[action] if mask.entries[action] else -np.inf


@kernel(forceinline=True)
def take_row(mask: Mask, masks: FloatTable, row: int) -> None:
    """Hold one of many masks. A table with no columns stands for none."""
    allowed = 0.0
    for action in range(masks.shape[1]):
        mask.entries[action] = masks[row, action]
        allowed += masks[row, action]
    mask.is_given = allowed > 0.0
