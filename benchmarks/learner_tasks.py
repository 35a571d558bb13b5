"""Small tasks of the kinds that users bring, for scoring the flat learners' defaults.

Those that take an `offset` add it to every reward, which does not change their best policy.
"""

import math

import gymnasium
import numpy as np
from gymnasium import spaces

import planrl
from planrl import integer, normal, uniform


def _box(low, high):
    return spaces.Box(np.array(low, float), np.array(high, float), dtype=np.float64)


def _from_zero(state, parameters, rng):
    state[:] = 0


def _inventory_step(state, order, parameters, rng):
    demand, product = 0, uniform(rng)
    while product > math.exp(-4.0):  # Poisson, with a mean of 4
        demand, product = demand + 1, product * uniform(rng)
    sold = min(state[0], demand)
    left = state[0] - sold
    state[0], state[1] = min(30, left + state[1]), order
    return 10 * sold - 4 * order - 8 * (order > 0) - 0.5 * left + parameters[0], False


def _no_overstocking(state, parameters, allowed):
    for order in range(1, 11):
        allowed[order] = state[0] + state[1] + order <= 30


def inventory(offset=0.0, masked=False):
    """Sell from a stock of up to 30, and order up to 10, which arrive a day later. No end."""
    space = spaces.MultiDiscrete([31, 11])
    mask = _no_overstocking if masked else None
    return planrl.CompiledEnv(
        _from_zero, _inventory_step, space, actions=11, parameters=[offset], mask=mask
    )


def _battery_reset(state, parameters, rng):
    state[0], state[1], state[2], state[3] = 0, 0, 80, 0


def _battery_step(state, action, parameters, rng):
    bought = min(4, max(0, state[0] + action - 1)) - state[0]
    earned = -bought * state[2] * (1.0 if bought > 0 else 0.9)
    hour, state[3] = state[1] + 1, 0.7 * state[3] + 12 * normal(rng)
    price = 80 + 30 * math.sin(2 * math.pi * hour / 24) + state[3]
    state[0], state[1], state[2] = state[0] + bought, min(hour, 47), min(200, max(0, price))
    return earned + parameters[0], hour == 48


def battery(offset=0.0):
    """Sell, hold or buy for 48 hours, at a price that wanders round a daily curve."""
    space = spaces.Tuple([spaces.Discrete(5), spaces.Discrete(48), _box([0], [200])])
    return planrl.CompiledEnv(
        _battery_reset, _battery_step, space, actions=3, parameters=[offset], hidden=1
    )


def pendulum(offset=0.0):
    env = gymnasium.wrappers.DiscretizeAction(gymnasium.make("Pendulum-v1"), 5)
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + offset)


def continuous_car():
    """Pushing costs, and standing still is free."""
    pushes = np.array([[-1], [0], [1]], np.float32)
    env = gymnasium.make("MountainCarContinuous-v0")
    return gymnasium.wrappers.TransformAction(env, pushes.__getitem__, spaces.Discrete(3))


def wide_cart_pole():
    env = gymnasium.Wrapper(gymnasium.make("CartPole-v1"))
    env.observation_space = spaces.Box(-1000, 1000, (4,))
    return env


def machines(offset=0.0):
    """Three machines wear, and one can be repaired each day. No end."""

    def step(state, action, parameters, rng):
        reward = parameters[0]
        for machine in range(3):
            if action == machine + 1:
                reward -= 12 + 2 * state[machine]
                state[machine] = 0
            else:
                reward += (machine + 3) * (1 - (state[machine] / 7) ** 2)
                state[machine] = min(7, state[machine] + (uniform(rng) < 0.25))
        return reward, False

    space = spaces.MultiDiscrete([8] * 3)
    return planrl.CompiledEnv(_from_zero, step, space, actions=4, parameters=[offset])


def queues(offset=0.0):
    """Serve one of two queues, or rest. Waiting costs twice as much in the second. No end."""

    def step(state, action, parameters, rng):
        cost = state[0] + 2 * state[1] + (action < 2)
        for queue, arrivals in enumerate((0.3, 0.25)):
            served = action == queue and uniform(rng) < 0.75
            state[queue] = min(14, max(0, state[queue] - served) + (uniform(rng) < arrivals))
        return parameters[0] - cost, False

    space = spaces.MultiDiscrete([15, 15])
    return planrl.CompiledEnv(_from_zero, step, space, actions=3, parameters=[offset])


def thermostat(offset=0.0):
    """Keep a room at 21 degrees with a slow radiator, for 200 steps of changing weather."""

    def reset(state, parameters, rng):
        state[0], state[1], state[2] = 14 + 10 * uniform(rng), 20, 10 * uniform(rng)

    def step(state, power, parameters, rng):
        room, radiator, outside = state[0], state[1], state[2]
        state[0] += 0.04 * (radiator - room) + 0.04 * (outside - room)
        state[1] += 2.5 * power - 0.2 * (radiator - room)
        state[2] += 0.02 * (5 - outside) + 0.5 * normal(rng)
        return parameters[0] - abs(state[0] - 21) - 0.1 * power, False

    space = _box([0, 0, -20], [40, 80, 40])
    return planrl.CompiledEnv(reset, step, space, 4, parameters=[offset], episode_limit=200)


def puddles():
    """Cross a unit square to its far corner, round two costly puddles."""

    def reset(state, parameters, rng):
        state[0], state[1] = 0.3 * uniform(rng), 0.6 * uniform(rng)

    def step(state, action, parameters, rng):
        state[action // 2] += 0.02 if action % 2 else -0.02
        for axis in range(2):
            state[axis] = min(1, max(0, state[axis] + 0.005 * normal(rng)))
        x, y = state[0], state[1]
        first = math.hypot(x - min(0.45, max(0.1, x)), y - 0.75)
        second = math.hypot(x - 0.45, y - min(0.8, max(0.4, y)))
        return -1 - 400 * max(0, 0.1 - min(first, second)), x + y > 1.9

    return planrl.CompiledEnv(reset, step, _box([0, 0], [1, 1]), 4, episode_limit=500)


def docking():
    """Bring a drifting craft to rest at 100. Its positions do fill their bounds of 500."""

    def reset(state, parameters, rng):
        state[0], state[1] = (200 + 200 * uniform(rng)) * (2 * integer(rng, 2) - 1), 0

    def step(state, action, parameters, rng):
        state[1] = min(30, max(-30, state[1] + action - 1 + 0.1 * normal(rng)))
        state[0] = min(500, max(-500, state[0] + state[1]))
        docked = abs(state[0] - 100) < 15 and abs(state[1]) < 2
        return -1 - 0.2 * (action != 1), docked

    return planrl.CompiledEnv(reset, step, _box([-500, -30], [500, 30]), 3, episode_limit=300)
