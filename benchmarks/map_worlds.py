"""Small worlds of cells with a new map each episode, and the best that can be done on each map."""

import heapq

import gymnasium
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

import planrl
from planrl.planning import Text

DOMAIN = Text(
    "domain",
    """(define (domain errand) (:predicates (arrived))
  (:action go :parameters () :precondition (and) :effect (arrived)))""",
)
PROBLEM = Text("problem", "(define (problem errand) (:domain errand) (:init) (:goal (arrived)))")
EXIT = 9


def errand():
    """Return the model of a world whose observation has `cells`, `position` and perhaps `pose`."""
    go = planrl.Spatial(
        lambda seen: (seen["cells"], seen["position"], seen.get("pose")),
        lambda seen, args: seen["cells"] == EXIT,
    )

    def label(seen):
        return {("arrived",)} if seen["cells"][tuple(seen["position"])] == EXIT else set()

    return planrl.SymbolicModel(DOMAIN, PROBLEM, label, abstraction={"go": go})


def map_space(shape):
    return gymnasium.spaces.Dict(
        cells=gymnasium.spaces.Box(0, EXIT, shape, np.int64),
        position=gymnasium.spaces.MultiDiscrete(shape),
    )


class RandomLake(gymnasium.Env):
    """Gymnasium's slippery FrozenLake on a new 8x8 map each episode, with 200 steps for it."""

    observation_space, action_space = map_space((8, 8)), gymnasium.spaces.Discrete(4)
    STEPS, KINDS = 200, dict(zip("SFHG", (0, 1, 2, EXIT), strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rows = generate_random_map(8, seed=int(self.np_random.integers(2**31)))
        self.lake, self.steps = FrozenLakeEnv(desc=rows), 0
        self.cells = np.array([[self.KINDS[letter] for letter in row] for row in rows])
        state, _ = self.lake.reset(seed=int(self.np_random.integers(2**31)))
        return self.see(state), {}

    def step(self, action):
        state, reward, terminated, _, _ = self.lake.step(int(action))
        self.steps += 1
        return self.see(state), reward, terminated, self.steps == self.STEPS, {}

    def see(self, state):
        return {"cells": self.cells, "position": np.array(divmod(state, 8))}

    def success_chance(self, policy=None):
        """Return that of a policy by state, or of the best, by value iteration on the true map."""
        table = np.zeros((64, 4, 3, 4))
        for state, actions in self.lake.P.items():
            for action, outcomes in actions.items():
                table[state, action, : len(outcomes)] = outcomes
        chances, after, rewards, _ = np.moveaxis(table, -1, 0)
        values = np.zeros(64)
        for _ in range(self.STEPS):
            q = (chances * (rewards + values[after.astype(int)])).sum(axis=2)
            values = q.max(axis=1) if policy is None else q[np.arange(64), policy]
        return values[0]


class Floor(gymnasium.Env):
    """Eight moves over floor, carpet, mud and walls. A diagonal costs 1.41 straight moves."""

    COSTS = (1.0, 2.0, 6.0, np.inf)
    MOVES = tuple((x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y)
    action_space = gymnasium.spaces.Discrete(8)

    def __init__(self, size=12):
        self.size, self.observation_space = size, map_space((size, size))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.least_cost = 0, np.inf
        while self.least_cost == np.inf:
            self.cells = self.np_random.choice(4, (self.size,) * 2, p=[0.4, 0.2, 0.2, 0.2])
            start, end = (
                divmod(int(n), self.size) for n in self.np_random.permutation(self.size**2)[:2]
            )
            self.cells[start], self.cells[end], self.position = 0, EXIT, start
            self.least_cost = self.dijkstra()
        return self.see(), {}

    def step(self, action):
        self.position, cost = self.move(self.position, self.MOVES[action])
        self.steps += 1
        return (
            self.see(),
            -cost,
            bool(self.cells[self.position] == EXIT),
            self.steps == 20 * self.size,
            {},
        )

    def see(self):
        return {"cells": self.cells, "position": np.array(self.position)}

    def move(self, position, move):
        x, y = position[0] + move[0], position[1] + move[1]
        if not (0 <= x < self.size and 0 <= y < self.size) or self.cells[x, y] == 3:
            return position, 1.0
        return (x, y), self.COSTS[self.cells[x, y] % EXIT] * (2**0.5 if all(move) else 1.0)

    def dijkstra(self):
        queue, done = [(0.0, self.position)], set()
        while queue:
            cost, position = heapq.heappop(queue)
            if self.cells[position] == EXIT:
                return cost
            if position not in done:
                done.add(position)
                for after, step in (self.move(position, move) for move in self.MOVES):
                    heapq.heappush(queue, (cost + step, after))
        return np.inf


class Rink(gymnasium.Env):
    """Four moves among walls, from corner to corner. A move goes sideways with chance `slip`.

    The pose is one of `poses`, drawn afresh at each step, and changes nothing.
    """

    MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, size, slip=0.0, poses=1):
        self.size, self.slip, self.poses = size, slip, poses
        self.observation_space = map_space((size, size))
        self.observation_space["pose"] = gymnasium.spaces.Discrete(poses)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells = (self.np_random.random((self.size,) * 2) < 0.1).astype(np.int64)
        self.cells[:2, :2] = self.cells[-2:, -2:] = 0
        self.cells[-1, -1], self.position, self.steps = EXIT, (0, 0), 0
        return self.see(), {}

    def step(self, action):
        if self.np_random.random() < self.slip:
            action += self.np_random.choice((1, 3))
        x, y = np.add(self.position, self.MOVES[action % 4])
        if min(x, y) >= 0 and max(x, y) < self.size and self.cells[x, y] != 1:
            self.position = x, y
        self.steps += 1
        has_arrived = bool(self.cells[self.position] == EXIT)
        return self.see(), -1.0, has_arrived, self.steps == 20 * self.size, {}

    def see(self):
        pose = int(self.np_random.integers(self.poses))
        return {"cells": self.cells, "position": np.array(self.position), "pose": pose}
