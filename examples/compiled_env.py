"""A compiled environment: steer a puck with thrusters until it rests on a spot."""

import gymnasium
import numpy as np

import planrl


def reset(state, parameters, rng):
    state[0], state[1] = 2 * planrl.uniform(rng) - 1, 0.0


def step(state, action, parameters, rng):
    thrust, wind = parameters[0], parameters[1]
    state[1] = min(max(state[1] + thrust * (action - 1) + wind * planrl.normal(rng), -0.2), 0.2)
    state[0] = min(max(state[0] + state[1], -1.0), 1.0)
    return -1.0, abs(state[0]) < 0.1 and abs(state[1]) < 0.03


space = gymnasium.spaces.Box(np.array([-1, -0.2]), np.array([1, 0.2]), dtype=np.float64)
env = planrl.CompiledEnv(reset, step, space, actions=3, parameters=[0.02, 0.002], episode_limit=200)

if __name__ == "__main__":
    agent = planrl.Sarsa(env, seed=0).learn(1_000_000)
    print(planrl.evaluate(agent))
