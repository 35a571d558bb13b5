"""Small worlds with known optima, and their models, for the PlanQ benchmarks and tests."""

import heapq
from collections import deque

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

import planrl
from planrl.planning import Text

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


def model_of(actions, predicates, goal, label, objects="", facts="", constants="", **functions):
    domain = f"(define (domain d) (:constants {constants}) (:predicates {predicates}) {actions})"
    problem = (
        f"(define (problem p) (:domain d) (:objects {objects}) (:init {facts}) (:goal {goal}))"
    )
    return planrl.SymbolicModel(
        Text("domain", domain), Text("problem", problem), label, **functions
    )


def reach_model(is_there, view=None, skills=None):
    """One operator, which has the whole task to learn."""
    return model_of(
        "(:action go :effect (there))",
        "(there)",
        "(there)",
        lambda observation: {("there",)} if is_there(observation) else set(),
        abstraction={"go": view} if view else None,
        skills=skills,
    )


def moved(cell, action, size):
    return tuple(min(max(at + by, 0), size - 1) for at, by in zip(cell, MOVES[action], strict=True))


class Terrain(gymnasium.Env):
    """A square map from S to G, with Gymnasium's transition table `P`.

    A step pays `step`, less the digit or the `tolls` entry of the cell that it ends in. # is a wall
    and X is fatal. A move goes to either side with the chance `slip` in all.
    """

    action_space = Discrete(4)

    def __init__(self, rows, tolls=None, slip=0.0, scale=1.0, step=-1.0, noise=0.0):
        self.cells, size = "".join(rows), len(rows)
        self.start, self.goal = self.cells.index("S"), self.cells.index("G")
        self.observation_space, self.noise = Discrete(size * size), noise * scale
        self.initial_state_distrib = np.eye(size * size)[self.start]
        tolls = {str(digit): digit for digit in range(10)} | (tolls or {})

        def outcome(state, action, chance):
            row, column = moved(divmod(state, size), action % 4, size)
            after = state if rows[row][column] == "#" else row * size + column
            kind = self.cells[after]
            return chance, after, scale * (step - tolls.get(kind, 0)), kind in "GX"

        turns = {0: 1 - slip, 1: slip / 2, 3: slip / 2} if slip else {0: 1.0}
        self.P = {
            state: {a: [outcome(state, a + turn, p) for turn, p in turns.items()] for a in range(4)}
            for state in range(size * size)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start
        return self.state, {}

    def step(self, action):
        draw = self.np_random.random()
        for chance, after, reward, ended in self.P[self.state][action]:  # noqa: B007
            if (draw := draw - chance) < 0:
                break
        self.state = after
        return after, reward + self.noise * self.np_random.normal(), ended, False, {}

    def model(self):
        return reach_model(lambda state: state == self.goal)


def toll_road(forced=False, scale=1.0):
    """The way round the toll takes 12 steps. If `forced`, that way has a toll of 5 too."""
    rows = ["...5..." if forced else ".......", *["...T..."] * 6]
    rows[3] = "S..T..G"
    return Terrain(rows, tolls={"T": 20}, scale=scale)


def random_terrain(seed, size, kinds, **options):
    """Cells drawn from `kinds`, with a free way along the top and down the right-hand side."""
    cells = np.random.default_rng(seed).choice(list(kinds), (size, size))
    for edge in (cells[0], cells[:, -1]):
        edge[np.isin(edge, list("#X"))] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    return Terrain(["".join(row) for row in cells], **options)


def expected_return(env, horizon, policy=None):
    """The exact mean return within `horizon` steps, of `policy(state)` or the best policy."""
    table, states = env.unwrapped.P, range(len(env.unwrapped.P))
    onward = np.zeros((len(states), env.action_space.n, len(states)))
    rewards = np.zeros(onward.shape[:2])
    for state, actions in table.items():
        for action, outcomes in actions.items():
            for chance, after, reward, ended in outcomes:
                rewards[state, action] += chance * reward
                onward[state, action, after] += chance * (not ended)
    if policy:
        chosen = states, [policy(state) for state in states]
        rewards, onward = rewards[chosen][:, None], onward[chosen][:, None]
    values = np.zeros(len(states))
    for _ in range(horizon):
        values = (rewards + onward @ values).max(axis=1)
    return float(env.unwrapped.initial_state_distrib @ values)


class Places(gymnasium.Env):
    """An empty 7 x 7 floor with eight places, drawn anew each episode. Reaching place 0 ends it."""

    observation_space, action_space = MultiDiscrete([[7, 7]] * 9), Discrete(4)

    def __init__(self, terminates=True):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(49, 9, replace=False).tolist()
        self.cell, *self.places = (divmod(cell, 7) for cell in cells)
        self.steps, self.fewest = 0, int(np.abs(np.subtract(self.cell, self.places[0])).sum())
        return (self.cell, *self.places), {}

    def step(self, action):
        self.cell, self.steps = moved(self.cell, action, 7), self.steps + 1
        won = self.cell == self.places[0]
        truncated = self.steps == 50 or (won and not self.terminates)
        return (self.cell, *self.places), -1.0, won and self.terminates, truncated, {}

    @staticmethod
    def model():
        def offset(seen, args):
            place = seen[1 + int(args[0][1])]
            return place[0] - seen[0][0], place[1] - seen[0][1]

        return model_of(
            "(:action go :parameters (?p) :effect (at ?p))",
            "(at ?p)",
            "(at p0)",
            lambda seen: {("at", f"p{n}") for n, place in enumerate(seen[1:]) if place == seen[0]},
            objects=" ".join(f"p{n}" for n in range(8)),
            abstraction={"go": offset},
        )


class Craft(gymnasium.Env):
    """Make a bed and mine a gem on a fixed 15 x 15 map. Action 4 uses the site that it stands on.

    An observation is the cell, and then the count of each of ITEMS.
    """

    ITEMS = ("wood", "iron", "grass", "stick", "axe", "bed", "gem")
    SITES = ("wood",) * 4 + ("iron",) * 2 + ("grass",) * 2 + ITEMS[3:]
    RECIPES = (("stick", "wood", "wood"), ("axe", "stick", "iron"), ("bed", "wood", "grass"))
    observation_space, action_space = MultiDiscrete([15, 15] + [6] * 7), Discrete(5)

    def __init__(self, layout=0):
        cells = np.random.default_rng(layout).choice(225, 12, replace=False).tolist()
        self.sites = {divmod(cell, 15): site for cell, site in zip(cells, self.SITES, strict=True)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = (7, 7) + (0,) * 7, 0
        return self.state, {}

    def step(self, action):
        cell, counts = self.state[:2], self.state[2:]
        self.state = moved(cell, action, 15) + counts if action < 4 else self._use(cell, counts)
        self.steps += 1
        return self.state, -1.0, all(self.state[-2:]), self.steps == 500, {}

    def _use(self, cell, counts):
        site, have = self.sites.get(cell), dict(zip(self.ITEMS, counts, strict=True))
        parts = next((parts for made, *parts in self.RECIPES if made == site), None)
        if site in self.ITEMS[:3]:
            have[site] = min(have[site] + 1, 5)
        elif site == "gem":
            have["gem"] |= have["axe"]
        elif parts and not have[site] and all(have[part] >= parts.count(part) for part in parts):
            have |= {site: 1} | {part: have[part] - parts.count(part) for part in parts}
        return *cell, *have.values()

    def fewest_steps(self):
        queue, seen = [(0, self.reset()[0])], set()
        while not all((state := queue[0][1])[-2:]):
            steps, _ = heapq.heappop(queue)
            for cell in self.sites if state not in seen else ():
                way = abs(cell[0] - state[0]) + abs(cell[1] - state[1])
                heapq.heappush(queue, (steps + way + 1, self._use(cell, state[2:])))
            seen.add(state)
        return queue[0][0]

    @classmethod
    def model(cls):
        def change(item, before, after):
            return f"(count {item} {after}) (not (count {item} {before}))"

        actions = f"""
          (:action get :parameters (?i ?n ?m)
            :precondition (and (raw ?i) (count ?i ?n) (next ?n ?m))
            :effect (and {change("?i", "?n", "?m")}))
          (:action mine :parameters (?i) :precondition (and (= ?i gem) (count axe n1) (count ?i n0))
            :effect (and {change("?i", "n0", "n1")}))
          (:action carve :parameters (?i ?a ?l ?m ?n)
            :precondition (and (recipe ?i ?a ?a) (count ?i n0)
                               (count ?a ?n) (next ?l ?m) (next ?m ?n))
            :effect (and {change("?i", "n0", "n1")} {change("?a", "?n", "?l")}))
          (:action join :parameters (?i ?a ?b ?k ?l ?m ?n)
            :precondition (and (recipe ?i ?a ?b) (not (= ?a ?b)) (count ?i n0)
                               (count ?a ?l) (next ?k ?l) (count ?b ?n) (next ?m ?n))
            :effect (and {change("?i", "n0", "n1")} {change("?a", "?l", "?k")}
                         {change("?b", "?n", "?m")}))"""
        facts = [f"(next n{n} n{n + 1})" for n in range(5)] + [f"(raw {i})" for i in cls.ITEMS[:3]]
        facts += [f"(recipe {' '.join(recipe)})" for recipe in cls.RECIPES]
        return model_of(
            actions,
            "(count ?i ?n) (next ?n ?m) (raw ?i) (recipe ?i ?a ?b)",
            "(and (count gem n1) (count bed n1))",
            lambda seen: {("count", i, f"n{n}") for i, n in zip(cls.ITEMS, seen[2:], strict=True)},
            constants=" ".join([*cls.ITEMS, *(f"n{n}" for n in range(6))]),
            facts=" ".join(facts),
            abstraction=dict.fromkeys(
                ["get", "mine", "carve", "join"], lambda seen, args: (*seen[:2], args[0])
            ),
        )


class Signposted(gymnasium.Wrapper):
    """A MiniGrid level that shows the pose, and the right turns that face the shortest way."""

    HEADINGS = ((1, 0), (0, 1), (-1, 0), (0, -1))

    def __init__(self, level):
        import minigrid  # noqa: F401 (it registers the levels)

        super().__init__(gymnasium.make(f"MiniGrid-{level}-v0", disable_env_checker=True))
        self.unwrapped.gen_obs = dict  # The usual observation is slow to make, and is not used.

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed)
        grid = self.unwrapped.grid
        goal = grid.width - 2, grid.height - 2
        self.distances, frontier = {goal: 0}, deque([goal])
        while frontier:
            x, y = cell = frontier.popleft()
            for near in ((x + dx, y + dy) for dx, dy in self.HEADINGS):
                if near not in self.distances and grid.get(*near) is None:
                    self.distances[near] = self.distances[cell] + 1
                    frontier.append(near)
        return self._observe(), {}

    def step(self, action):
        _, *outcome = self.env.step(action)
        return self._observe(), *outcome

    def _observe(self):
        (x, y), heading = map(int, self.unwrapped.agent_pos), int(self.unwrapped.agent_dir)
        steps = (self.HEADINGS[(heading + turns) % 4] for turns in range(4))
        ahead = [self.distances.get((x + dx, y + dy), 999) for dx, dy in steps]
        return (
            x,
            y,
            heading,
            self.distances.get((x, y), 999),
            min((0, 1, 3, 2), key=ahead.__getitem__),
        )

    @staticmethod
    def model():
        return reach_model(lambda seen: seen[3] == 0, lambda seen, args: seen[4:])
