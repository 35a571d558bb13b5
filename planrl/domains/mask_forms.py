"""Reads the forms in which Gymnasium's `sample` and sb3-contrib take an action mask.

A part of an action is one discrete choice: a Discrete space, or one entry of a MultiDiscrete or
MultiBinary space. Parts come in the order in which `Flattener` has them.
"""

import contextlib
import functools
import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from planrl.domains.actions import Actions
from planrl.errors import InputError
from planrl.jit import Floats

Space = spaces.Space[Any]

_MISFITS = LookupError, TypeError, ValueError

# In Gymnasium's mask of a MultiBinary space, 0 and 1 fix an entry and this leaves it free.
_EITHER = 2


def entries_of(mask: Any, actions: Actions) -> Floats:
    """Return one entry for each action, which is 0 if the action is forbidden.

    Raises:
        InputError: The mask has none of the forms that the space allows.
    """
    if mask is None:
        return np.ones(len(actions))
    if not isinstance(actions, range):
        with contextlib.suppress(*_MISFITS):
            return functools.reduce(np.multiply.outer, _parts(mask, actions.space)).ravel()
    try:
        return np.asarray(mask, np.float64).reshape(len(actions))
    except _MISFITS:
        by_part = "" if isinstance(actions, range) else f", or for each part of {actions.space}"
        raise InputError(
            f"expected an action mask with a 0 or 1 for each of the {len(actions)} actions"
            f"{by_part}, found {mask!r}"
        ) from None


def for_sampling(mask: Any, space: Space) -> Any:
    """Return a mask by parts as `space.sample` takes it. The space may have continuous parts too.

    Raises:
        InputError: The mask does not fit the space.
    """
    if _has_other_masks(space):
        return mask
    try:
        return _nested(iter(_parts(mask, space)), space)
    except _MISFITS:
        raise InputError(f"expected an action mask for {space}, found {mask!r}") from None


def split_batch(masks: Any, actions: Actions, count: int) -> list[tuple[Any, Floats]]:
    """Return each mask in a batch of `count`, and its `entries_of`.

    The entries must not be read as a mask again: for MultiDiscrete([2, 2]), they would pass for
    the two parts end to end.

    Raises:
        InputError: There is another number of masks, or one of them does not fit.
    """
    first_error = None
    for split in _splits(masks, count):
        try:
            return [(mask, entries_of(mask, actions)) for mask in split]
        except InputError as error:
            first_error = first_error or error
    with contextlib.suppress(*_MISFITS):  # sb3-contrib takes an array of any shape.
        rows = np.asarray(masks, np.float64).reshape(count, -1)
        return [(row, entries_of(row, actions)) for row in rows]
    raise first_error or InputError(
        f"expected a mask for each of the {count} observations, found {reprlib.repr(masks)}"
    )


def _has_other_masks(space: Space) -> bool:
    """Whether some of the space is masked otherwise than by parts, which only Gymnasium reads."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(map(_has_other_masks, space.values() if isinstance(space, Mapping) else space))
    return isinstance(space, spaces.Graph | spaces.OneOf | spaces.Sequence | spaces.Text)


def _splits(masks: Any, count: int) -> Iterator[Sequence[Any]]:
    """Yield each way to read a batch as `count` masks, the most usual first."""
    with contextlib.suppress(*_MISFITS):
        if not isinstance(masks, Mapping) and len(masks) == count:
            yield masks
    with contextlib.suppress(*_MISFITS):
        if isinstance(masks, Mapping | tuple):
            yield [_member(masks, index, count) for index in range(count)]
    if count == 1:
        yield [masks]


def _member(batch: Any, index: int, count: int) -> Any:
    """Return one environment's mask, from a dict or tuple that holds a batch for each part."""
    if isinstance(batch, Mapping):
        return {key: _member_of_part(part, index, count) for key, part in batch.items()}
    return tuple(_member_of_part(part, index, count) for part in batch)


def _member_of_part(batch: Any, index: int, count: int) -> Any:
    if batch is None:
        return None
    if isinstance(batch, Mapping) or len(batch) != count:
        return _member(batch, index, count)
    return batch[index]


def _parts(mask: Any, space: Space) -> list[Floats]:
    """Return a vector for each part, with an entry for each of its values."""
    parts, of_empty_part = _given_parts(mask, space)
    if not any(part.any() for part in parts):
        return [np.ones(len(part)) for part in parts]
    return [part if part.any() else of_empty_part(len(part)) for part in parts]


def _given_parts(mask: Any, space: Space) -> tuple[list[Floats], Any]:
    """Return the parts as they are given, and a function for what an empty one stands for.

    Gymnasium takes the first value of a part that allows nothing, and sb3-contrib takes any.
    """
    try:
        return _by_structure(mask, space), lambda size: np.eye(1, size)[0]
    except _MISFITS:
        return _end_to_end(mask, space), np.ones


def _by_structure(mask: Any, space: Space) -> list[Floats]:
    if mask is None:
        return [np.ones(size) for size in _sizes(space)]
    if isinstance(space, spaces.Discrete):
        return [_numbers(mask).reshape(int(space.n))]
    if isinstance(space, spaces.MultiBinary):
        settings = _numbers(mask).reshape(math.prod(space.shape), 1)
        if not np.isin(settings, (0, 1, _EITHER)).all():
            raise ValueError
        return list(((settings == (0, 1)) | (settings == _EITHER)).astype(np.float64))
    if isinstance(space, spaces.Dict):
        pairs = [(mask[key], subspace) for key, subspace in space.items()]
    elif isinstance(mask, tuple | list) or getattr(mask, "dtype", None) == np.dtype(object):
        if isinstance(space, spaces.MultiDiscrete):
            return list(_by_position(mask, space.nvec.tolist()))
        pairs = list(zip(mask, space, strict=True))  # type: ignore[call-overload]
    else:
        raise TypeError
    return [part for pair in pairs for part in _given_parts(*pair)[0]]


def _by_position(mask: Any, sizes: Any) -> Iterator[Floats]:
    """Follow the nested lists of a MultiDiscrete space's sizes."""
    if isinstance(sizes, int):
        yield np.ones(sizes) if mask is None else _numbers(mask).reshape(sizes)
    else:
        for pair in zip(mask, sizes, strict=True):
            yield from _by_position(*pair)


def _end_to_end(mask: Any, space: Space) -> list[Floats]:
    """Read an array of any shape, as sb3-contrib does."""
    ends = np.cumsum(_sizes(space))
    return np.split(_numbers(mask).reshape(ends[-1]), ends[:-1])


def _numbers(mask: Any) -> Floats:
    numbers = np.asarray(mask, np.float64)
    # The product of two negative entries would pass for a permission.
    if not (numbers >= 0).all():
        raise ValueError
    return numbers


def _sizes(space: Space) -> list[int]:
    match space:
        case spaces.Discrete():
            return [int(space.n)]
        case spaces.MultiDiscrete():
            return list(space.nvec.ravel().tolist())
        case spaces.MultiBinary():
            return [2] * math.prod(space.shape)
        case spaces.Tuple():
            return [size for subspace in space for size in _sizes(subspace)]
        case spaces.Dict():
            return [size for subspace in space.values() for size in _sizes(subspace)]
    return []


def _nested(parts: Iterator[Floats], space: Space) -> Any:
    match space:
        case spaces.Discrete():
            return (next(parts) > 0).astype(np.int8)
        case spaces.MultiDiscrete():
            return tuple(_nested(parts, space[index]) for index in range(len(space.nvec)))
        case spaces.MultiBinary():
            allowed = np.array([next(parts) > 0 for _ in _sizes(space)])
            settings = np.where(allowed.all(axis=1), _EITHER, allowed[:, 1])
            return settings.astype(np.int8).reshape(space.shape)
        case spaces.Tuple():
            return tuple(_nested(parts, subspace) for subspace in space)
        case spaces.Dict():
            return {key: _nested(parts, subspace) for key, subspace in space.items()}
    return None
