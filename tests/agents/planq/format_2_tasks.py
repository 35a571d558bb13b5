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
from tests.agents.planq.worlds import Roads, example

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
