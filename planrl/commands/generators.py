"""Seeds the random generators that a task uses in place of Gymnasium's `np_random`.

Otherwise a constructor may seed them alike, and runs that should be independent draw the same
numbers.
"""

import contextlib
import random
import types
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np

from planrl.domains.adapter import Env, layers
from planrl.jit.hashing import text_key

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random, gymnasium.Space

# These keep no generators but `np_random` and their spaces', and some keep large tables.
_NOT_SEARCHED = "builtins", "gymnasium", "numba", "numpy", "planrl"

# Deeper than this, or in a longer collection, lies data.
_DEEPEST, _LONGEST = 5, 256


def seed_generators(
    key: object, modules: Iterable[types.ModuleType], env: Env | None = None
) -> None:
    """Seed Python's and NumPy's global generators, and those that `modules` and `env` hold."""
    seeds = np.random.default_rng(text_key(repr(key)) % 2**64)
    random.seed(int(seeds.integers(2**32)))
    np.random.seed(seeds.integers(2**32))  # noqa: NPY002
    held = [env.np_random, env.action_space, env.observation_space, *layers(env)] if env else []
    for generator in find_generators(modules, held):
        seed = int(seeds.integers(2**32))
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(seed).state
        else:
            generator.seed(seed)


@contextlib.contextmanager
def fixed_entropy() -> Iterator[None]:
    """Make what is drawn meanwhile the same every time, even from an unseeded `default_rng()`."""
    seed_generators("importing", ())
    source: Any = np.random.bit_generator
    entropy, source.randbits = source.randbits, random.Random(0).getrandbits
    try:
        yield
    finally:
        source.randbits = entropy


def find_generators(modules: Iterable[types.ModuleType], held: Iterable[Any] = ()) -> Iterator[Any]:
    """Yield each generator once, in an order that is the same in every process."""
    namespaces = [vars(module) for module in modules]
    own = {namespace["__name__"] for namespace in namespaces}
    level = [*held, *(v for each in namespaces for k, v in each.items() if not k.startswith("__"))]
    seen: dict[int, Any] = {}
    for _ in range(_DEEPEST):
        fresh = {id(value): value for value in level if id(value) not in seen}
        seen |= fresh
        yield from (value for value in fresh.values() if isinstance(value, _GENERATORS))
        level = [part for value in fresh.values() for part in _parts(value, own)]


def _parts(value: Any, own_modules: set[str]) -> Iterable[Any]:
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return items if len(items) <= _LONGEST else ()
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return [value.__self__]
    if isinstance(value, types.FunctionType):
        cells = [cell for cell in value.__closure__ or () if cell != types.CellType()]
        return [value.__defaults__, *(cell.cell_contents for cell in cells)]
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if value.__module__ in own_modules else ()
    if str(type(value).__module__).partition(".")[0] in _NOT_SEARCHED:
        # But such a wrapper may hold a function of the user's.
        held = vars(value).values() if isinstance(value, gymnasium.Wrapper) else ()
        return [each for each in held if callable(each)]
    return [type(value), *getattr(value, "__dict__", {}).values()]
