"""The learners that planrl's are timed beside: in C, in JAX, and as a Gymnasium + NumPy loop."""

import json
import subprocess
from pathlib import Path

import gymnasium
import numpy as np

# Q-learning on Taxi, for every peer and for planrl.
TAXI_RATES = {"alpha": 0.5, "epsilon": 0.1, "gamma": 0.99}
ALPHA, EPSILON, GAMMA = TAXI_RATES.values()


def build_sarsa_c(task, folder):
    """Return a function of steps and runs, which gives steps a second and the mean episode."""
    program, source = Path(folder, task), Path(__file__).with_name("sarsa.c")
    switch = f"-D{task.upper().replace('-', '_')}"
    subprocess.run(
        ["gcc", "-O3", "-march=native", switch, source, "-o", program, "-lm"], check=True
    )

    def run(steps, runs):
        figures = json.loads(subprocess.check_output([program, str(steps), str(runs)]))
        return figures["steps_per_second"], figures["episode_length"]

    return run


def prepare_jax_taxi(steps):
    """Return two functions: one draws a run's random numbers, and the other learns from them.

    NumPy draws them, as that is quicker than JAX. Weights have 32 bits, and ties go to the first.
    """
    import jax
    import jax.numpy as jnp

    taxi, rng = gymnasium.make("Taxi-v4").unwrapped, np.random.default_rng(0)
    table = np.array([[taxi.P[state][action][0] for action in range(6)] for state in range(500)])
    onward, rewards = jnp.array(table[..., 1], jnp.int32), jnp.array(table[..., 2], jnp.float32)
    ends = jnp.array(table[..., 3] > 0)
    starts = jnp.array(np.flatnonzero(taxi.initial_state_distrib))
    decay = jnp.array(1 - np.arange(steps) / steps)

    @jax.jit
    def shape(uniform, decay):
        share = uniform[0] / (EPSILON * decay)
        explored = jnp.where(share < 1, (share * 6).astype(int), -1)
        return explored, starts[(uniform[1] * len(starts)).astype(int)], ALPHA * decay

    def draw():
        return jax.block_until_ready(shape(rng.random((2, steps), np.float32), decay))

    def step(carried, drawn):
        (q, state, elapsed), (random_action, start, alpha) = carried, drawn
        action = jnp.where(random_action >= 0, random_action, jnp.argmax(q[state]))
        next_state, terminated = onward[state, action], ends[state, action]
        target = rewards[state, action] + GAMMA * jnp.where(terminated, 0, q[next_state].max())
        q = q.at[state, action].add(alpha * (target - q[state, action]), mode="promise_in_bounds")
        over = terminated | (elapsed == 199)
        return (q, jnp.where(over, start, next_state), jnp.where(over, 0, elapsed + 1)), None

    @jax.jit
    def learn(draws):
        return jax.lax.scan(step, (jnp.zeros((500, 6)), draws[1][0], 0), draws)[0][0]

    return draw, lambda draws: learn(draws).block_until_ready()


def numpy_taxi(steps):
    """Q-learning as tutorials write it."""
    env, rng, q = gymnasium.make("Taxi-v4"), np.random.default_rng(0), np.zeros((500, 6))
    state, _ = env.reset(seed=0)
    for step in range(steps):
        decay = 1 - step / steps
        action = rng.integers(6) if rng.random() < EPSILON * decay else q[state].argmax()
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward + (0 if terminated else GAMMA * q[next_state].max())
        q[state, action] += ALPHA * decay * (target - q[state, action])
        state = env.reset()[0] if terminated or truncated else next_state


def numpy_mountain_car(steps):
    """SARSA(lambda) with ten 9 x 9 tilings, and the settings of the mountain-car task."""
    env, rng = gymnasium.make("MountainCar-v0"), np.random.default_rng(0)
    low, high = env.observation_space.low, env.observation_space.high
    offsets, weights, traces = rng.random((10, 2)), np.zeros((810, 3)), np.zeros((810, 3))

    def choose(observation, decay):
        cells = ((observation - low) * 8 / (high - low) + offsets).astype(int)
        tiles = 81 * np.arange(10) + cells @ [9, 1]
        greedy = weights[tiles].sum(axis=0).argmax()
        return tiles, rng.integers(3) if rng.random() < 0.1 * decay else greedy

    tiles, action = choose(env.reset(seed=0)[0], 1)
    for step in range(steps):
        decay = 1 - step / steps
        observation, reward, terminated, truncated, _ = env.step(action)
        traces[tiles, action] = 1
        error = reward - weights[tiles, action].sum()
        tiles, action = choose(observation, decay)
        error += 0 if terminated else 0.99 * weights[tiles, action].sum()
        weights += 0.05 * decay * error * traces
        traces *= 0.99 * 0.9
        if terminated or truncated:
            traces[:] = 0
            tiles, action = choose(env.reset()[0], decay)
