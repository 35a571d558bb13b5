"""The agents whose files of format 2 are in fixtures/. Changing one makes its file useless."""

import gymnasium
import numpy as np
from gymnasium.spaces import MultiDiscrete

import planrl
from planrl.planning import Text
from tests.agents.helpers import INVENTORY, lake
from tests.agents.planq.worlds import example


def grid(*extra, columns=4, is_declared=True):
    """Return a FrozenLake that is not slippery, with observations (row, column, *extra)."""
    space = MultiDiscrete([4, columns, *(2 for _ in extra)]) if is_declared else None
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("FrozenLake-v1", is_slippery=False),
        lambda cell: np.array([*divmod(cell, 4), *extra]),
        space,
    )


def crossing(**functions):
    return planrl.SymbolicModel(
        Text("domain", "(define (domain d) (:predicates (across)) (:action go :effect (across)))"),
        Text("problem", "(define (problem p) (:domain d) (:init) (:goal (across)))"),
        lambda seen: {("across",)} if tuple(seen[:2]) == (3, 3) else set(),
        **functions,
    )


def taxi_table():
    return planrl.compile_table(gymnasium.make("Taxi-v4"))


COMPILED = {
    "q-learning": lambda: planrl.QLearning(INVENTORY, seed=0),
    "sarsa": lambda: planrl.Sarsa(lake(), seed=0),
    "hsmq": lambda: planrl.HSMQ(taxi_table(), example("taxi").model, seed=0),
}


def group_on_the_lake(checkpoint, **options):
    ice = lake()
    group = {"agents": 2, "period": 50, "message_size": 16, "transport": "simulated"}
    return planrl.train_group(
        lambda rank: planrl.Sarsa(ice, seed=0, rank=rank),
        4000,
        checkpoint=checkpoint and planrl.Checkpoint(checkpoint, accept_changes=True),
        **group,
        **options,
    ).agent
