"""The tasks of the agents in `saved/*.v2.xz`, which release 0.1.0 trained with seed 0.

Each function returns an environment and a model. The files cannot be made again, so a task must
stay as it is.
"""

import gymnasium
import numpy as np

import planrl
from benchmarks import map_worlds
from planrl.domains.region_grid.env import RegionGrid
from planrl.experiments.regions import RegionSetup
from planrl.planning import Text
from tests.agents.planq.worlds import Roads, atoms, example, simple_model

TWO_ROUTES = {"sa": 1, "ag": 20, "sb": 9, "bg": 11}
ONE_ROUTE = {"sa": 2, "ag": 3}


class Orchard(gymnasium.Env):
    """Three of six trees in a row are ripe, and two must be picked.

    An observation is the picker's place and a bit for each tree. Action 0 goes left, 1 goes right
    and 2 picks.
    """

    observation_space = gymnasium.spaces.MultiDiscrete([6] + [2] * 6)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.ripe, self.steps = 0, self.np_random.permutation(6) < 3, 0
        return np.array([self.place, *self.ripe]), {}

    def step(self, action):
        if action == 2:
            self.ripe[self.place] = False
        else:
            self.place = min(max(self.place + 2 * int(action) - 1, 0), 5)
        self.steps += 1
        done = bool(self.ripe.sum() == 1)
        return np.array([self.place, *self.ripe]), -1.0, done, self.steps == 100, {}


class Ledge(gymnasium.Env):
    """Action 0 walks from place 0 to 24. At 20, action 1 jumps to 24, but 3 jumps in 10 fall."""

    observation_space, action_space = gymnasium.spaces.Discrete(25), gymnasium.spaces.Discrete(2)

    def __init__(self, falls_to):
        self.falls_to = falls_to

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return 0, {}

    def step(self, action):
        if action == 0:
            self.place += 1
        elif self.place == 20:
            self.place = self.falls_to if self.np_random.random() < 0.3 else 24
        self.steps += 1
        return self.place, -1.0, self.place == 24, self.steps == 300, {}


class Hallway(gymnasium.Env):
    """From place 3, fetch the key at 0 and take it to 7. The last observed number is noise."""

    observation_space = gymnasium.spaces.MultiDiscrete([8, 2, 3])
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.has_key, self.steps, self.noise = 3, False, 0, self.np_random.integers(3)
        return np.array([self.place, self.has_key, self.noise]), {}

    def step(self, action):
        self.place, self.steps = min(max(self.place + 2 * int(action) - 1, 0), 7), self.steps + 1
        self.has_key |= self.place == 0
        seen = np.array([self.place, self.has_key, self.noise])
        return seen, -1.0, self.has_key and self.place == 7, self.steps == 100, {}


def roads_select():
    env = Roads(TWO_ROUTES)
    return env, env.model()


def roads_classic():
    env = Roads(ONE_ROUTE)
    return env, env.model()


def roads_tiled():
    env, coder = Roads(ONE_ROUTE), planrl.TileCoder([0, 0], [2, 3], tiles=4, tilings=2)
    tiled = planrl.Tiled(lambda place, args: place[::2], coder)
    return env, env.model(abstraction={"drive": tiled})


def roads_own_skills():
    env = Roads(TWO_ROUTES)
    return env, env.model(skills={"drive": lambda place, args: env.towns.index(args[1])})


def taxi_views():
    return gymnasium.make("Taxi-v4"), example("taxi").model


def taxi_repaired():
    """The domain wrongly says that `fetch` leaves someone waiting at the red stand."""
    taxi = example("taxi")
    domain = """(define (domain taxi) (:constants red green yellow blue)
        (:predicates (waiting ?s) (riding))
        (:action fetch :parameters (?s) :precondition (waiting ?s)
          :effect (and (riding) (not (waiting ?s)) (waiting red)))
        (:action deliver :parameters (?s) :precondition (riding)
          :effect (and (waiting ?s) (not (riding)))))"""
    problem = "(define (problem fare) (:domain taxi) (:init) (:goal (waiting blue)))"
    views = {"fetch": taxi.view, "deliver": taxi.view}
    return gymnasium.make("Taxi-v4"), planrl.SymbolicModel(
        Text("d.pddl", domain), Text("p.pddl", problem), taxi.label, taxi.goal, abstraction=views
    )


def region_grid():
    return RegionGrid(3), RegionSetup(3).model


def office():
    errands = example("office")
    return errands.OfficeWorld(), errands.model


def floor_spatial():
    return map_worlds.Floor(8), map_worlds.errand()


def orchard_labelled():
    domain = """(define (domain orchard) (:types tree)
        (:predicates (ripe ?t - tree)) (:functions (apples))
        (:action pick :parameters (?t - tree) :precondition (ripe ?t)
          :effect (and (increase (apples) 1) (not (ripe ?t)))))"""

    def label(seen):
        ripe = np.flatnonzero(seen[1:])
        return {("=", ("apples",), 3 - len(ripe)), *(("ripe", tree) for tree in ripe)}

    return Orchard(), planrl.SymbolicModel(
        Text("d.pddl", domain),
        label=label,
        goal=lambda seen: {(">=", ("apples",), 2)},
        abstraction={"pick": lambda seen, args: (int(args[0]) - int(seen[0]),)},
    )


def high_ledge(falls_to=0):
    actions = """(:action climb :precondition (not (safe)) :effect (safe))
        (:action cross :precondition (safe) :effect (done))"""
    return Ledge(falls_to), simple_model(actions, lambda at: atoms(safe=at >= 20, done=at == 24))


def low_ledge():
    return high_ledge(falls_to=19)


def hallway_found():
    """No operator fetches the key. The one that the agent finds is the first that selects."""
    return Hallway(), simple_model(
        "(:action walk :precondition (safe) :effect (done))",
        lambda seen: atoms(safe=seen[1], done=seen[1] and seen[0] == 7),
        abstraction={"walk": lambda seen, args: (int(seen[0]),)},
    )


def group_on_the_roads(checkpoint, callback):
    """`roads-group.v2.xz` is its checkpoint after about 500 steps, in the middle of a merge."""

    def make_agent(rank):
        return planrl.PlanQ(*roads_select(), seed=0, rank=rank)

    group = {"agents": 3, "period": 70, "method": "visit-count", "transport": "simulated"}
    checkpoint = planrl.Checkpoint(checkpoint, accept_changes=True)
    return planrl.train_group(
        make_agent, 1500, checkpoint=checkpoint, callback=callback, every=500, **group
    ).agent
