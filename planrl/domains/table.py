"""Compiles a Gymnasium toy-text environment from its table of transitions."""

from typing import Any

import gymnasium
import numpy as np

from planrl.domains.adapter import (
    Env,
    action_range,
    episode_limit,
    patched,
    task_name,
    working_wrappers,
)
from planrl.domains.compiled import CompiledEnv
from planrl.errors import InputError
from planrl.jit import Floats, UInts, kernel
from planrl.jit.rng import uniform

# Positions in `parameters`. A distribution is a run of outcomes whose running total of chances
# ends at 1. Each state and action has one, padded to a power of two, and then comes the start's.
_STATE_STRIDE, _ACTION_SHIFT, _START, _START_COUNT, _DISTRIBUTIONS = range(5)
# An outcome begins with that total. Unsigned, as Numba tests a signed index for being negative.
_STATE, _REWARD, _TERMINATED, _OUTCOME_SIZE = map(np.uint64, range(1, 5))

Outcome = tuple[float, int, float, bool]


def compile_table(env: Env) -> CompiledEnv:
    """Return a compiled environment that behaves as `env` does, time limit included.

    An agent trained in either environment acts and loads in the other.

    Args:
        env: Its `unwrapped.P[state][action]` lists (probability, next state, reward, terminated),
            and its `initial_state_distrib` has a probability for each state.

    Raises:
        InputError: There is no such table, or a wrapper or subclass does more than it says.

    Example:
        agent = QLearning(compile_table(gymnasium.make("Taxi-v4"))).learn(5_000_000)
    """
    actions = action_range(env)
    core: Any = env.unwrapped
    _check_described_by_table(env, core)
    states = int(core.observation_space.n)
    distributions = [
        _distribution_at(core, state, action) for state in range(states) for action in actions
    ]
    shift = (max(map(len, distributions)) * int(_OUTCOME_SIZE) - 1).bit_length()
    table = np.zeros((len(distributions), 1 << shift))
    for row, distribution in zip(table, distributions, strict=True):
        row[: np.size(distribution)] = np.ravel(distribution)
    starts = [
        (chance, state, 0.0, False) for state, chance in enumerate(core.initial_state_distrib)
    ]
    start = _distribution(starts, states, "initial_state_distrib")
    head = [len(actions) << shift, shift, _DISTRIBUTIONS + table.size, len(start)]
    compiled = CompiledEnv(
        _reset,
        _step,
        core.observation_space,
        len(actions),
        parameters=np.concatenate([head, table.ravel(), np.ravel(start)]),
        episode_limit=episode_limit(env),
    )
    compiled.name = task_name(env)
    return compiled


def _check_described_by_table(env: Env, core: Any) -> None:
    spaces = core.observation_space, core.action_space
    redefined = [kind for kind in type(core).__mro__ if {"step", "reset"} & vars(kind).keys()][:-2]
    if not (hasattr(core, "P") and hasattr(core, "initial_state_distrib")):
        cause = "it has no transition table P with an initial_state_distrib"
    elif not all(isinstance(s, gymnasium.spaces.Discrete) and s.start == 0 for s in spaces):
        cause = "its observations and actions are not both Discrete from 0"
    elif wrappers := working_wrappers(env):
        cause = f"its table leaves out the wrapper {type(wrappers[0]).__name__}"
    elif redefined:
        cause = f"its table leaves out what {redefined[0].__name__} does in step or reset"
    elif patched(core):
        cause = "its table leaves out the step or reset that this object was given"
    elif getattr(core, "fickle_passenger", False):
        cause = "its table leaves out the fickle passenger"
    else:
        return
    raise InputError(f"cannot compile {task_name(env) or type(core).__name__}: {cause}")


def _distribution_at(core: Any, state: int, action: int) -> list[Outcome]:
    place = f"P[{state}][{action}]"
    try:
        return _distribution(core.P[state][action], core.observation_space.n, place)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{place}: expected a list of (chance, state, reward, done)") from None


def _distribution(outcomes: list[Outcome], states: int, place: str) -> list[Outcome]:
    distribution, total = [], 0.0
    for chance, state, reward, terminated in outcomes:
        if not (chance >= 0 and 0 <= state < states and state % 1 == 0):
            raise InputError(f"{place}: cannot go to state {state} with probability {chance}")
        if chance:
            total += chance
            distribution.append((total, state, float(reward), bool(terminated)))
    if abs(total - 1) > 1e-6:
        raise InputError(f"{place}: expected probabilities that add up to 1, found {total:g}")
    return [*distribution[:-1], (1.0, *distribution[-1][1:])]


@kernel
def _reset(state: Floats, parameters: Floats, rng: UInts) -> None:
    draw, first = uniform(rng), np.uint64(parameters[_START])
    # Where starts are equally likely this guess is right.
    outcome = first + np.uint64(int(draw * parameters[_START_COUNT])) * _OUTCOME_SIZE
    while outcome > first and parameters[outcome - _OUTCOME_SIZE] > draw:
        outcome -= _OUTCOME_SIZE
    while parameters[outcome] <= draw:
        outcome += _OUTCOME_SIZE
    state[0] = parameters[outcome + _STATE]


@kernel
def _step(state: Floats, action: int, parameters: Floats, rng: UInts) -> tuple[float, bool]:
    row = _DISTRIBUTIONS + int(state[0] * parameters[_STATE_STRIDE])
    outcome = np.uint64(row + (action << int(parameters[_ACTION_SHIFT])))
    if parameters[outcome] < 1.0:
        draw = uniform(rng)
        while parameters[outcome] <= draw:
            outcome += _OUTCOME_SIZE
    state[0] = parameters[outcome + _STATE]
    return parameters[outcome + _REWARD], parameters[outcome + _TERMINATED] != 0.0
