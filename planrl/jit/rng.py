"""Random numbers for kernels: SplitMix64, whose whole state is one word in the caller's array."""

import math

import numpy as np

from planrl.jit.arrays import UInts, resized
from planrl.jit.cache import kernel
from planrl.jit.hashing import GOLDEN_GAMMA, scramble


def make_rng(seed: np.random.SeedSequence) -> UInts:
    """Return the state of a new random stream."""
    return resized(np.asarray(seed.generate_state(1, np.uint64), np.uint64), 1)


@kernel
def _bits(rng: UInts) -> np.uint64:
    rng[0] += GOLDEN_GAMMA
    return scramble(rng[0])


@kernel
def two_uint32(rng: UInts) -> tuple[int, int]:
    """Draw two integers from 0 to 2^32 - 1, for the price of one."""
    bits = _bits(rng)
    return int(np.int64(bits >> np.uint64(32))), int(np.int64(bits & np.uint64(0xFFFFFFFF)))


@kernel
def uniform(rng: UInts) -> float:
    """Return a random float from [0, 1).

    Args:
        rng: The random stream that a `CompiledEnv` gives to its `reset` and `step`.

    Example:
        state[0] = planrl.uniform(rng) - 0.5
    """
    # Through int64, since x86 before AVX-512 has no conversion from an unsigned integer.
    return float(np.int64(_bits(rng) >> np.uint64(11))) * 2.0**-53


@kernel
def integer(rng: UInts, count: int) -> int:
    """Return a random integer from 0 to count - 1.

    Args:
        rng: The random stream that a `CompiledEnv` gives to its `reset` and `step`.
        count: How many integers there are to choose from.

    Example:
        state[0] = 1 + planrl.integer(rng, 6)
    """
    return int(uniform(rng) * count)


@kernel
def normal(rng: UInts) -> float:
    """Return a draw from the standard normal distribution, by the Box-Muller transform.

    Args:
        rng: The random stream that a `CompiledEnv` gives to its `reset` and `step`.

    Example:
        state[0] += 0.02 * planrl.normal(rng)
    """
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(rng)))
    return radius * math.cos(2.0 * math.pi * uniform(rng))
