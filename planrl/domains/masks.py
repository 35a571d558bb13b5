"""Action masks: which actions an environment allows at present."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from planrl.domains.actions import Actions
from planrl.errors import InputError
from planrl.jit import Floats, FloatTable, Struct, entry_point, isolated, kernel


class Mask(Struct):
    """Holds a 1 for each action that is allowed, and a 0 for each that is not."""

    entries: Floats
    is_given: bool  # if not, the entries mean nothing

    def __init__(self, count: int) -> None:
        super().__init__(entries=isolated(count))
        self.entries[:] = 1.0

    def hold(self, mask: Any, actions: Actions) -> Self:
        """Take a mask that the user has given, and return this one."""
        entries = self.entries
        entries[...], self.is_given = entries_of(mask, actions), True
        if not entry_point(allows_any)(entries):
            raise InputError("the mask allows no action")
        return self


def mask_table(masks: Any, actions: Actions, count: int) -> FloatTable:
    """Return a row of entries for each of `count` masks that the user has given."""
    if not hasattr(masks, "__len__") or len(masks) != count:
        raise InputError(f"expected a mask for each of the {count} observations")
    is_plain = isinstance(masks, np.ndarray) and isinstance(actions, range)
    if not (is_plain and masks.shape == (count, len(actions)) and masks.dtype.kind in "biuf"):
        masks = [entries_of(mask, actions) for mask in masks]
    table = np.array(masks, np.float64, order="C").reshape(count, len(actions))
    allows_any(table.ravel())
    if not table.any(axis=1).all():
        raise InputError(f"mask {table.any(axis=1).argmin()} allows no action")
    return table


def entries_of(mask: Any, actions: Actions) -> Any:
    """Return an array with one entry for each action, from any of the usual forms of a mask.

    Where actions have parts, a mask may be given for each: in a tuple or dict as Gymnasium has
    them, or end to end as Stable-Baselines3 has.
    """
    parts = () if isinstance(actions, range) else actions.shape
    try:
        if parts and isinstance(mask, Mapping):
            mask = [mask[key] for key in actions.keys]  # type: ignore[union-attr]
        if parts and isinstance(mask, tuple | list) and tuple(map(np.size, mask)) == parts:
            mask = np.concatenate(mask)
        entries = np.asarray(mask, np.float64)
        if parts and entries.shape == (sum(parts),):
            by_part = np.split(entries, np.cumsum(parts)[:-1])
            return functools.reduce(np.multiply.outer, by_part).ravel()
        return entries.reshape(len(actions))
    except (LookupError, TypeError, ValueError):
        either = f", or for each of the {sum(parts)} values of their parts" if parts else ""
        raise InputError(
            f"expected an action mask with a 0 or 1 for each of the {len(actions)} actions"
            f"{either}, found {mask!r}"
        ) from None


@kernel
def allows_any(entries: Floats) -> bool:
    """Tell whether some action is allowed, refusing such entries as logits or lists of actions."""
    found = False
    for entry in entries:
        if entry != 0.0 and entry != 1.0:
            raise InputError("an action mask must hold only 0 and 1, or False and True")
        found |= entry == 1.0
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
    mask.is_given = masks.shape[1] > 0
    for action in range(masks.shape[1]):
        mask.entries[action] = masks[row, action]
