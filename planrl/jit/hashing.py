"""Stable 64-bit keys: the same in every process, on every machine and in every release.

Saved agents and messages carry these keys, so changing anything here changes the file format.
"""

import hashlib

import numpy as np

from planrl.jit.arrays import Ints
from planrl.jit.cache import kernel

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood 2014): a bijection on 64 bits."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def extend_key(key: int, value: int) -> int:
    """Return the key of a sequence, given the key of all but its last `value`."""
    bits = np.uint64(np.int64(key)) + (np.uint64(np.int64(value)) + np.uint64(1)) * GOLDEN_GAMMA
    return int(np.int64(scramble(bits)))


@kernel
def sequence_key(key: int, values: Ints) -> int:
    """Extend `key` by each of `values` in turn."""
    for value in values:
        key = extend_key(key, value)
    return key


def text_key(text: str) -> int:
    """Return the key of a name."""
    return bytes_key(text.encode())


def bytes_key(data: bytes) -> int:
    """Return the key of some bytes."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little", signed=True)
