"""Worlds whose observations hold more than an operator needs, with no abstraction in their models.

Each world has `model()`, and `shortfall(agent)`: how much return the agent loses, 0 at the optimum.
"""

import copy
import functools
import importlib
import itertools
import sys
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

sys.path.insert(0, str(ROOT := Path(__file__).parents[1]))
worlds = importlib.import_module("benchmarks.planq_worlds")


def example(name):
    sys.path.insert(0, str(ROOT / "examples" / name))
    return importlib.import_module(name)


class World(gymnasium.Env):
    """A task over tuples of ints: `starts`, and `outcomes` as (chance, state, reward, ended).

    The observation is the state and then a variable for each of `extras`:
    noise is one of 10 values at every step, a constant one of 1,000 for each episode, and a clock
    counts the steps. drift flips now and then, blur is a random float, and echo is the last action.
    """

    limit, actions = 200, 4

    def __init__(self, extras=(), slip=0.0):
        self.extras, self.slip, self.action_space = extras, slip, Discrete(self.actions)
        self.observation_space = Box(0, 1000, (len(self.starts[0]) + len(extras),), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = options or self.starts[self.np_random.integers(len(self.starts))]
        self.steps, self.values = 0, [0] * len(self.extras)
        return self._observe(0), {}

    def step(self, action):
        draw = self.np_random.random()
        for chance, state, reward, ended in self.outcomes(self.state, int(action)):  # noqa: B007
            if (draw := draw - chance) < 0:
                break
        self.state, self.steps = state, self.steps + 1
        return self._observe(int(action)), reward, ended, self.steps == self.limit, {}

    def _observe(self, action):
        draws = self.np_random.random(len(self.extras)).tolist()
        self.values = list(map(self._next, self.extras, self.values, draws, [action] * len(draws)))
        return self.shown(self.state, self.values)

    def _next(self, kind, value, draw, action):
        match kind:
            case "noise":
                return int(10 * draw)
            case "constant":
                return value if self.steps else int(1000 * draw)
            case "drift":
                return value ^ (draw < 0.02)
        return {"clock": self.steps, "blur": draw, "echo": action}[kind]

    def shown(self, state, extras):
        return (*state, *extras)

    @functools.cached_property
    def _graph(self):
        """Return the reachable states, and a row for each outcome of each action."""
        states, rows = list(self.starts), []
        numbers = {state: number for number, state in enumerate(states)}
        for number, state in enumerate(states):
            for action in range(self.actions):
                for chance, after, reward, ended in self.outcomes(state, action):
                    if not ended and after not in numbers:
                        numbers[after] = len(states)
                        states.append(after)
                    pair, target = number * self.actions + action, -1 if ended else numbers[after]
                    rows.append((pair, target, chance, reward))
        pairs, targets, chances, rewards = np.transpose(rows)
        return numbers, pairs.astype(int), targets.astype(int), chances, rewards

    @functools.cached_property
    def regrets(self):
        """By state: what each action loses against the best, by value iteration."""
        numbers, pairs, targets, chances, rewards = self._graph
        values = np.zeros(len(numbers) + 1)
        for _ in range(self.limit):
            q = np.bincount(pairs, chances * (rewards + values[targets])).reshape(-1, self.actions)
            values[:-1] = q.max(axis=1)
        return dict(zip(numbers, values[:-1, None] - q, strict=True))

    def shortfall(self, agent, allowed=np.inf):
        """Return the mean regret of an episode from each start, and of at least 30 in all.

        Once it is known to be more than `allowed`, the rest are not played.
        """
        regrets, env, total = self.regrets, copy.copy(self), 0.0
        starts = self.starts * -(-30 // len(self.starts))
        for number, start in enumerate(starts):
            observation, ended = env.reset(seed=10**6 + number, options=start)[0], False
            agent.reset()
            while not ended and total <= allowed * len(starts) + 1e-6:
                action = agent.act(observation)
                total += regrets[env.state][action]
                observation, _, terminated, truncated, _ = env.step(action)
                ended = terminated or truncated
        return round(total / len(starts), 6)


def without_abstraction(model, label, goal=None):
    """Return an example's model over other observations."""
    model = copy.copy(model)
    model.label, model.goal, model.abstraction, model.used_as_given = label, goal, {}, set()
    return model


def slips(action, chance):
    """Return the moves that an action makes, with their chances."""
    turns = {0: 1 - chance, 1: chance / 2, 3: chance / 2} if chance else {0: 1.0}
    return [((action + turn) % 4, p) for turn, p in turns.items()]


class Taxi(World):
    """Gymnasium's Taxi as (row, column, passenger, destination)."""

    actions = 6

    def __init__(self, extras=(), rainy=False):
        self.taxi = taxi = gymnasium.make("Taxi-v4", is_rainy=rainy).unwrapped
        self.states = [tuple(map(int, taxi.decode(state))) for state in range(500)]
        self.starts = [self.states[state] for state in np.flatnonzero(taxi.initial_state_distrib)]
        super().__init__(extras)

    def outcomes(self, state, action):
        table = self.taxi.P[self.taxi.encode(*state)][action]
        return [(chance, self.states[after], reward, end) for chance, after, reward, end in table]

    def model(self):
        taxi = example("taxi")
        return without_abstraction(
            taxi.model,
            lambda seen: {("riding",) if seen[2] == 4 else ("waiting", taxi.STANDS[seen[2]])},
            lambda seen: {("waiting", taxi.STANDS[seen[3]])},
        )


class Office(World):
    """Office World as (x, y, errand, progress). A step costs 1 here, and a plant 100."""

    limit, starts = 1000, [(2, 1, errand, 0) for errand in range(4)]

    def __init__(self, extras=()):
        self.office = example("office").OfficeWorld()
        super().__init__(extras)

    def outcomes(self, state, action):
        office = self.office
        office.position, (office.errand, office.progress), office.steps = state[:2], state[2:], 0
        after, reward, ended, _, _ = office.step(action)
        return [(1.0, after, -1.0 - 99 * (ended and not reward), ended)]

    def step(self, action):
        """The agent gets the world's own reward: 1 for the errand, and nothing else."""
        observation, reward, terminated, *rest = super().step(action)
        return observation, float(terminated and reward == -1), terminated, *rest

    def model(self):
        office = example("office")
        return without_abstraction(
            office.model, lambda seen: office.label(seen[:4]), lambda seen: office.goal(seen[:4])
        )


class KeyDoor(World):
    """(row, column, key, open) on a 7 x 7 floor. One operator must find the key and the door."""

    actions, starts = 5, [(0, 0, 0, 0)]

    def outcomes(self, state, action):
        cell, key, is_open = state[:2], *state[2:]
        if action == 4:
            after = *cell, key | (cell == (6, 0)), is_open | (key and cell == (3, 2))
            return [(1.0, after, -1.0, False)]
        cells = [(worlds.moved(cell, move, 7), p) for move, p in slips(action, self.slip)]
        cells = [
            (cell if to[1] == 3 and not (is_open and to[0] == 3) else to, p) for to, p in cells
        ]
        return [(p, (*to, key, is_open), -1.0, to == (0, 6)) for to, p in cells]

    def model(self):
        return worlds.reach_model(lambda seen: seen[:2] == (0, 6))


class Lever(World):
    """(row, column, lever). Stepping on (1, 0) opens a distant gate, which saves the way round."""

    starts = ((0, 0, 0),)

    def outcomes(self, state, action):
        return [(p, *self._moved(state, move)) for move, p in slips(action, self.slip)]

    def _moved(self, state, move):
        cell = worlds.moved(state[:2], move, 8)
        if cell[1] == 4 and cell[0] != 7 and not (cell[0] == 0 and state[2]):
            cell = state[:2]
        return (*cell, state[2] | (cell == (1, 0))), -1.0, cell == (0, 7)

    def model(self):
        return worlds.reach_model(lambda seen: seen[:2] == (0, 7))


class Wind(World):
    """(row, column, wind). Each episode's wind blows one move in four its own way."""

    starts = tuple(itertools.product(range(6), [0], range(4)))

    def outcomes(self, state, action):
        cells = [
            (worlds.moved(state[:2], way, 6), p) for way, p in ((action, 0.75), (state[2], 0.25))
        ]
        tolls = {(2, 2), (2, 3), (4, 3), (0, 3)}
        return [(p, (*to, state[2]), -1.0 - 20 * (to in tolls), to == (3, 5)) for to, p in cells]

    def model(self):
        return worlds.reach_model(lambda seen: seen[:2] == (3, 5))


class Crossing(World):
    """(row, column, light). Entering column 3 on red costs 10. The light changes at random."""

    actions, starts = 5, [(row, 0, light) for row in range(6) for light in range(2)]

    def outcomes(self, state, action):
        cell = worlds.moved(state[:2], action, 6) if action < 4 else state[:2]
        reward = -1.0 - 10 * (state[2] and cell[1] == 3 != state[1])
        return [(0.5, (*cell, light), reward, cell == (2, 5)) for light in range(2)]

    def model(self):
        return worlds.reach_model(lambda seen: seen[:2] == (2, 5))


class TwoLights(Crossing):
    """(row, column, a, b). The light is red if a equals b, so neither tells anything alone."""

    starts = tuple(itertools.product(range(6), [0], range(2), range(2)))

    def outcomes(self, state, action):
        _, after, reward, ended = super().outcomes((*state[:2], state[2] == state[3]), action)[0]
        lights = itertools.product(range(2), repeat=2)
        return [(0.25, (*after[:2], *each), reward, ended) for each in lights]


class Gate(Lever):
    """(row, column, day). The shortcut is open on one day in six, and nothing else shows that."""

    starts = tuple((0, 0, day) for day in range(6))

    def _moved(self, state, move):
        after, reward, ended = super()._moved((*state[:2], state[2] == 5), move)
        return (*after[:2], state[2]), reward, ended


class Parcels(World):
    """(row, column, each parcel's corner or 4 once it is taken, and the parcel that is wanted).

    (take ?p) depends on where ?p is, and on no other parcel.
    """

    actions, corners = 5, ((0, 0), (0, 3), (3, 0), (3, 3))
    starts = tuple(itertools.product([1], [1], *[range(4)] * 3, range(3)))

    def outcomes(self, state, action):
        cell, places, wanted = state[:2], state[2:5], state[5]
        if action < 4:
            cell = worlds.moved(cell, action, 4)
        elif cell in self.corners:
            places = [4 if place == self.corners.index(cell) else place for place in places]
        return [(1.0, (*cell, *places, wanted), -1.0, places[wanted] == 4)]

    def model(self):
        model = worlds.model_of(
            "(:action take :parameters (?p) :effect (taken ?p))",
            "(taken ?p)",
            "(taken p0)",
            lambda seen: {("taken", f"p{n}") for n in range(3) if seen[2 + n] == 4},
            objects="p0 p1 p2",
        )
        return without_abstraction(model, model.label, lambda seen: {("taken", f"p{seen[5]}")})


class Switches(World):
    """(cell, a, b) in a corridor of 9. The way out is left if a equals b, and otherwise right."""

    actions, starts = 2, [(cell, a, b) for cell in range(2, 7) for a in range(2) for b in range(2)]

    def outcomes(self, state, action):
        after = min(max(state[0] + 2 * action - 1, 0), 8), *state[1:]
        return [(1.0, after, -1.0, self.is_out(after))]

    @staticmethod
    def is_out(seen):
        return seen[0] == (0 if seen[1] == seen[2] else 8)

    def model(self):
        return worlds.reach_model(self.is_out)


class Picture(KeyDoor):
    """KeyDoor as a Dict of a 28 x 28 x 3 image, a line of text, and the extras."""

    def __init__(self, extras=()):
        super().__init__(extras)
        image, text = Box(0, 255, (28, 28, 3), np.uint8), gymnasium.spaces.Text(20)
        self.observation_space = Dict(
            image=image, mission=text, extras=Box(0, 1000, (len(extras),))
        )

    def shown(self, state, extras):
        cells = np.zeros((7, 7, 3), np.uint8)
        cells[6, 0, 1], cells[3, 3, 2], cells[(*state[:2], 0)] = 1 - state[2], 1 - state[3], 1
        image = 255 * cells.repeat(4, axis=0).repeat(4, axis=1)
        return {"image": image, "mission": "get out", "extras": np.array(extras, np.float32)}

    def model(self):
        return worlds.reach_model(lambda seen: seen["image"][0, -1, 0] > 0)


class Ferry(World):
    """A Dict of the cell on a 6 x 6 floor, a tide, and slow weather that does not matter.

    The ford at (0, 3) costs 10 at high tide, which is 3 steps of every 6. The bridge is far.
    """

    actions, starts = 5, [(row, 0, tide) for row in (0, 1) for tide in range(6)]

    def __init__(self):
        super().__init__(("drift", "drift", "constant"))
        self.observation_space = Dict(
            cell=Box(0, 5, (2,), np.int64), tide=Discrete(6), weather=Box(0, 1000, (3,))
        )

    def outcomes(self, state, action):
        cell = worlds.moved(state[:2], action, 6) if action < 4 else state[:2]
        cell = state[:2] if cell[1] == 3 and 0 < cell[0] < 5 else cell
        reward = -1.0 - 10 * (cell == (0, 3) and state[2] >= 3)
        return [(1.0, (*cell, (state[2] + 1) % 6), reward, cell == (0, 5))]

    def shown(self, state, extras):
        return {"cell": np.array(state[:2]), "tide": state[2], "weather": np.float32(extras)}

    def model(self):
        return worlds.reach_model(lambda seen: tuple(seen["cell"]) == (0, 5))


class Patrol(World):
    """A Box of fractions: the cell on a 5 x 5 floor, a guard's row, a battery, and slow bits.

    The guard walks at random along column 2, and to meet it costs 20. The battery runs down by
    itself, and lasts longer than any episode.
    """

    actions, starts = 5, [(row, 0, guard) for row in range(5) for guard in range(5)]

    def __init__(self):
        super().__init__(("clock", "drift", "drift"))

    def outcomes(self, state, action):
        cell = worlds.moved(state[:2], action, 5) if action < 4 else state[:2]
        guards = [min(max(state[2] + way, 0), 4) for way in (-1, 1)]
        return [(0.5, (*cell, g), -1.0 - 20 * (cell == (g, 2)), cell == (2, 4)) for g in guards]

    def shown(self, state, extras):
        return np.float32([*np.divide(state, 4), 1 - extras[0] // 10 / 50, *extras[1:]])

    def model(self):
        return worlds.reach_model(lambda seen: seen[0] == 0.5 and seen[1] == 1)


class Kitchen(World):
    """A Dict of the cell on a 5 x 5 floor, the dish in hand, the open hatch, and slow bits.

    Fetch a dish from the stove, and serve it at the open hatch, which changes now and then.
    """

    actions, starts = 5, [(2, 2, 0, hatch) for hatch in range(2)]
    hatches = (4, 0), (4, 4)

    def __init__(self):
        super().__init__(("drift",) * 3)
        self.observation_space = Dict(
            cell=Box(0, 4, (2,), np.int64),
            dish=Discrete(3),
            hatch=Discrete(2),
            radio=Box(0, 1, (3,), np.int64),
        )

    def outcomes(self, state, action):
        cell, dish, hatch = state[:2], *state[2:]
        if action < 4:
            cell = worlds.moved(cell, action, 5)
        elif cell == ((0, 2), self.hatches[hatch])[dish]:
            dish += 1
        changes = (0.97, hatch), (0.03, 1 - hatch)
        return [(p, (*cell, dish, after), -1.0, dish == 2) for p, after in changes]

    def shown(self, state, extras):
        cell, radio = np.array(state[:2]), np.array(extras)
        return {"cell": cell, "dish": state[2], "hatch": state[3], "radio": radio}

    def model(self):
        return worlds.model_of(
            "(:action fetch :effect (holding))"
            " (:action serve :precondition (holding) :effect (and (served) (not (holding))))",
            "(holding) (served)",
            "(served)",
            lambda seen: [set(), {("holding",)}, {("served",)}][seen["dish"]],
        )
