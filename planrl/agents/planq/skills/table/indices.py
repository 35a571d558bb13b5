"""Groups and looks up the items of arrays."""

import numpy as np

from planrl.agents.keys import KeyIndex
from planrl.jit import Ints


def components(count: int, ends: Ints, other_ends: Ints) -> Ints:
    """Return for each of `count` items the least one that these links connect it to."""
    heads = np.arange(count)
    while len(ends):
        first, second = heads[ends], heads[other_ends]
        apart = first != second
        ends, other_ends = ends[apart], other_ends[apart]
        np.minimum.at(heads, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(heads, higher := heads[heads]):
            heads = higher
    return heads


def first_alike(values: Ints) -> Ints:
    """Return for each value the position at which it first occurs."""
    _, firsts, numbers = np.unique(values, return_index=True, return_inverse=True)
    return firsts[numbers]


def positions_of(values: Ints, among: Ints) -> Ints:
    """Return where each value is in a sorted array, or -1."""
    positions = np.searchsorted(among, values)
    if not len(among):
        return positions - 1
    return np.where(np.append(among, 0)[positions] == values, positions, -1)


def index_of(keys: Ints, spare: int = 1) -> KeyIndex:
    """Return an index in which each key's slot is its position."""
    index = KeyIndex()
    index.keys, index.count = keys, len(keys)
    index.resize(len(keys) + spare)
    return index
