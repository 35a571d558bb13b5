"""Map worlds that are given by a rule, so that value iteration on the rule is an oracle.

A rule takes (cells, position, pose, action) and gives [(chance, position, pose, cost, dies)].
"""

import itertools
from functools import partial

import gymnasium
import numpy as np

from benchmarks.map_worlds import EXIT, map_space

FLOOR, WALL, SPECIAL = 0, 1, 2
SIDES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
STEPS = 100


class RuleWorld(gymnasium.Env):
    def __init__(self, rule, actions=4, shape=(8, 8), poses=(None,), shares=(0.65, 0.2, 0.15)):
        self.rule, self.shape, self.poses, self.shares = rule, shape, poses, shares
        self.observation_space = map_space(shape)
        self.action_space = gymnasium.spaces.Discrete(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells = self.np_random.choice(len(self.shares), self.shape, p=self.shares)
        start, end = (
            np.unravel_index(n, self.shape) for n in self.np_random.permutation(self.cells.size)[:2]
        )
        self.cells[start], self.cells[end] = FLOOR, EXIT
        self.position, self.pose, self.steps = tuple(map(int, start)), self.poses[0], 0
        return (self.see(), {}) if self.has_way() else self.reset()

    def step(self, action):
        outcomes = self.rule(self.cells, self.position, self.pose, action)
        drawn = self.np_random.choice(len(outcomes), p=[outcome[0] for outcome in outcomes])
        _, self.position, self.pose, cost, dies = outcomes[drawn]
        self.steps += 1
        return (
            self.see(),
            -cost,
            dies or bool(self.cells[self.position] == EXIT),
            self.steps == STEPS,
            {},
        )

    def see(self, state=None):
        position, pose = state or (self.position, self.pose)
        return {"cells": self.cells, "position": np.array(position), "pose": pose}

    def table(self):
        """Return by state that can be reached, and by action, the outcomes."""
        table, waiting = {}, [(self.position, self.pose)]
        while waiting:
            state = waiting.pop()
            if state not in table and self.cells[state[0]] != EXIT:
                table[state] = [
                    self.rule(self.cells, *state, a) for a in range(self.action_space.n)
                ]
                waiting += [o[1:3] for outcomes in table[state] for o in outcomes if not o[4]]
        return table

    def has_way(self):
        ends = (o for actions in self.table().values() for outcomes in actions for o in outcomes)
        return any(self.cells[end[1]] == EXIT for end in ends)

    def costs(self, agent, gamma=0.996):
        """Return log(E[gamma^cost, over successes]) / log(gamma) for the agent, and at best."""
        table, actions = self.table(), self.action_space.n
        numbers = {state: number for number, state in enumerate(table)}
        moves, gains = np.zeros((len(table), actions, len(table))), np.zeros((len(table), actions))
        for state, number in numbers.items():
            for action, outcomes in enumerate(table[state]):
                for chance, position, pose, cost, dies in outcomes:
                    if self.cells[position] == EXIT:
                        gains[number, action] += chance * gamma**cost
                    elif not dies:
                        moves[number, action, numbers[position, pose]] += chance * gamma**cost
        policy = [agent.act(self.see(state)) for state in table]
        own = best = np.full(len(table), 1e-30)
        for _ in range(3 * STEPS):
            own = (gains + moves @ own)[np.arange(len(table)), policy]
            best = (gains + moves @ best).max(axis=1)
        return np.log([max(own[0], 1e-30), best[0]]) / np.log(gamma)


def kind(cells, position):
    inside = all(0 <= index < size for index, size in zip(position, cells.shape, strict=True))
    return cells[position] if inside else WALL


def plus(position, vector):
    return tuple(a + b for a, b in zip(position, vector, strict=True))


def walk(cells, position, vector):
    return position if kind(cells, plus(position, vector)) == WALL else plus(position, vector)


def by_vectors(vectors):
    return lambda cells, at, pose, a: [(1.0, walk(cells, at, vectors[a]), pose, 1.0, False)]


def torus(cells, at, pose, action):
    to = tuple(np.mod(plus(at, SIDES[action]), cells.shape).tolist())
    return [(1.0, at if cells[to] == WALL else to, pose, 1.0, False)]


def conveyor(cells, at, pose, action):
    return [(1.0, walk(cells, at, SIDES[0 if cells[at] == SPECIAL else action]), pose, 1.0, False)]


def one_way(cells, at, pose, action):
    to = walk(cells, at, SIDES[action])
    return [(1.0, at if cells[to] == SPECIAL and action != 1 else to, pose, 1.0, False)]


KING = [vector for vector in itertools.product((-1, 0, 1), repeat=2) if any(vector)]


def no_corner_cutting(cells, at, pose, action):
    dx, dy = KING[action]
    is_shut = WALL in (kind(cells, plus(at, (dx, 0))), kind(cells, plus(at, (0, dy))))
    return [(1.0, at if is_shut else walk(cells, at, (dx, dy)), pose, 1.0, False)]


def ice(cells, at, pose, action):
    to = walk(cells, at, SIDES[action])
    return [(1.0, walk(cells, to, SIDES[action]) if cells[to] == SPECIAL else to, pose, 1.0, False)]


def belts(cells, at, pose, action):
    """Each of four kinds carries whoever ends a move on it one cell further, its own way."""
    to = walk(cells, at, SIDES[action])
    if SPECIAL <= cells[to] < SPECIAL + 4:
        to = walk(cells, to, SIDES[cells[to] - SPECIAL])
    return [(1.0, to, pose, 1.0, False)]


def wind(cells, at, pose, action):
    """Two kinds blow whoever leaves them one or two cells north, as far as walls allow."""
    to = walk(cells, at, SIDES[action])
    for _ in range(cells[at] - WALL):
        to = walk(cells, to, SIDES[3])
    return [(1.0, to, pose, 1.0, False)]


def dizzy(cells, at, pose, action):
    """The pose is drawn afresh at each step, and turns the action by so many sides."""
    to = walk(cells, at, SIDES[(action + pose) % 4])
    return [(chance, to, drawn, 1.0, False) for drawn, chance in enumerate((0.5, 0.3, 0.2))]


def gusts(cells, at, pose, action):
    ends = [
        (chance, walk(cells, at, SIDES[(action + turn) % 4]))
        for chance, turn in ((0.8, 0), (0.2, 1))
    ]
    return [(chance, to, pose, 1.0, bool(cells[to] == SPECIAL)) for chance, to in ends]


def mud(cells, at, pose, action):
    moving = 0.2 if cells[at] == SPECIAL else 1.0
    return [
        (moving, walk(cells, at, SIDES[action]), pose, 1.0, False),
        (1 - moving, at, pose, 1.0, False),
    ]


def guards(cells, at, pose, action):
    """A step that begins next to a guard costs 10."""
    is_watched = any(kind(cells, plus(at, side)) == SPECIAL for side in SIDES)
    return [(1.0, walk(cells, at, SIDES[action]), pose, 10.0 if is_watched else 1.0, False)]


HEADINGS = ("east", "south", "west", "north")


def tank(cells, at, pose, action):
    """It turns either way, or drives. To drive at a mine is fatal, though it does not move."""
    heading = HEADINGS.index(pose)
    if action < 2:
        return [(1.0, at, HEADINGS[(heading + 2 * action - 1) % 4], 1.0, False)]
    to = walk(cells, at, SIDES[heading])
    return [(1.0, at if cells[to] == SPECIAL else to, pose, 1.0, bool(cells[to] == SPECIAL))]


KNIGHT = [v for v in itertools.product((-2, -1, 1, 2), repeat=2) if abs(v[0]) != abs(v[1])]
CUBE = [v for v in itertools.product((-1, 0, 1), repeat=3) if sum(map(abs, v)) == 1]

WORLDS = {
    "line": partial(RuleWorld, by_vectors([(-1,), (1,), (-3,), (4,)]), shape=(30,)),
    "cube": partial(RuleWorld, by_vectors(CUBE), actions=6, shape=(4, 4, 4)),
    "knight": partial(RuleWorld, by_vectors(KNIGHT), actions=8),
    "torus": partial(RuleWorld, torus),
    "conveyor": partial(RuleWorld, conveyor),
    "one way": partial(RuleWorld, one_way),
    "no corner cutting": partial(RuleWorld, no_corner_cutting, actions=8),
    "ice": partial(RuleWorld, ice),
    "belts": partial(RuleWorld, belts, shares=(0.6, 0.12, 0.07, 0.07, 0.07, 0.07)),
    "wind": partial(RuleWorld, wind, shares=(0.55, 0.1, 0.2, 0.15)),
    "dizzy": partial(RuleWorld, dizzy, shape=(6, 6), poses=(0, 1, 2)),
    "gusts": partial(RuleWorld, gusts),
    "mud": partial(RuleWorld, mud),
    "guards": partial(RuleWorld, guards, shares=(0.8, 0.15, 0.05)),
    "tank": partial(RuleWorld, tank, actions=3, poses=HEADINGS),
}
