"""The experiment of thesis chapter 7: agents on the region grid, scored by their optimality."""

import numpy as np

from planrl.agents.base import Agent
from planrl.agents.symbolic.model import CompiledModel
from planrl.domains import simulator
from planrl.domains.region_grid.encodings import ENCODINGS, pose_in_region
from planrl.domains.region_grid.env import RegionGrid
from planrl.planning.pddl.syntax import Text

TRIPS = 200


def region_model(
    env: RegionGrid, encoding: str = "successor", abstraction: bool = True
) -> CompiledModel:
    """Return the thesis' description of a region grid."""
    described = ENCODINGS[encoding](env.nr)
    return CompiledModel(
        described.domain,
        Text(f"{encoding} problem", described.problem),
        described.atoms,
        described.label,
        goal=described.goal,
        abstraction=pose_in_region if abstraction else None,
        parameters=env.parameters,
    )


def optimality(agent: Agent, trips: int = TRIPS) -> float:
    """Return the fewest steps that greedy trips to random goals could take, over the steps taken.

    A trip that stalls counts as its limit: twice the way from corner to corner, and 20 for turns.
    """
    assert isinstance(agent.env, RegionGrid)
    nr, ng = agent.env.nr, agent.env.ng
    limit = 4 * nr * ng + 20
    env = RegionGrid(nr, ng, trip_limit=limit)
    running = agent.simulator_of(env, np.random.SeedSequence(agent.seed, spawn_key=(2,)))
    fewest = 0
    for _ in range(trips):
        simulator.reset(running)
        fewest += env.fewest_steps(running.state[:5].tolist())
        agent.play(running, limit)
    return fewest / running.steps
