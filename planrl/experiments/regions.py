"""The experiment of thesis chapter 7: agents on the region grid, scored by their optimality."""

import functools
from dataclasses import dataclass

import numpy as np

from planrl.agents.base import Agent
from planrl.agents.hsmq.agent import HSMQ
from planrl.agents.hyperparameters import check_room
from planrl.agents.planq.agent import PlanQ
from planrl.agents.q_learning import QLearning
from planrl.agents.symbolic.model import CompiledModel
from planrl.domains import simulator
from planrl.domains.region_grid.encodings import ENCODINGS, pose_in_region
from planrl.domains.region_grid.env import ACTIONS, HEADINGS, RegionGrid
from planrl.planning.pddl.syntax import Text

TARGET = 0.95
"""The optimality at which the grid counts as learned."""

TRIPS = 200
_PROBE_TRIPS = 25
_ACTIONS = len(ACTIONS)


@dataclass(frozen=True)
class RegionSetup:
    """One kind of agent on one grid. Its methods are the parts of a `Study`."""

    nr: int
    ng: int = 5
    agent: str = "planq"  # or hsmq, or q
    encoding: str = "successor"
    planner: str = "auto"
    classic: bool = False
    abstraction: bool = True

    def __post_init__(self) -> None:
        check_room(self.pairs, f"{self.pairs // _ACTIONS:,} states x {_ACTIONS} actions")

    @property
    def pairs(self) -> int:
        """About how many values the agent has to learn."""
        poses, trips = len(HEADINGS) * self.ng**2, self.nr**4
        if self.agent == "q":
            return poses * trips * _ACTIONS
        operators = len(HEADINGS) * poses * (1 if self.abstraction else trips) * _ACTIONS
        return operators + (len(HEADINGS) * trips if self.agent == "hsmq" else 0)

    @property
    def usual_steps(self) -> int:
        """A budget with which the agent usually learns a good policy."""
        replays = self.agent == "planq" and not self.classic
        return max(10_000, self.pairs * (5 if replays else 20 * self.ng))

    def make_agent(self, seed: int, rank: int = 0) -> Agent:
        env = RegionGrid(self.nr, self.ng)
        if self.agent == "q":
            return QLearning(env, seed=seed, rank=rank, alpha=0.1, epsilon=1.0, gamma=0.9)
        if self.agent == "hsmq":
            return HSMQ(env, self.model, seed=seed, rank=rank)
        return PlanQ(
            env, self.model, seed=seed, rank=rank, planner=self.planner, classic=self.classic
        )

    @functools.cached_property
    def model(self) -> CompiledModel:
        """The thesis' description of the grid."""
        described = ENCODINGS[self.encoding](self.nr)
        model = CompiledModel(
            described.domain,
            Text(f"the {self.encoding} problem", described.problem),
            described.atoms,
            described.label,
            goal=described.goal,
            abstraction=pose_in_region if self.abstraction else None,
            parameters=RegionGrid(self.nr, self.ng).parameters,
        )
        # With no abstraction, the thesis' operators see the whole state.
        model.used_as_given = set(model.operator_names)
        return model

    def score(self, agent: Agent, seed: int) -> dict[str, float]:
        scores = {"optimality": self.optimality(agent, seed)}
        if isinstance(agent, PlanQ):
            scores["plans"] = agent.planning.plans
            scores["slowest_plan_seconds"] = agent.planning.slowest_seconds
        return scores

    def probe(self, agent: Agent) -> float:
        """A rough optimality, for a learning curve."""
        return self.optimality(agent, agent.seed, _PROBE_TRIPS)

    def optimality(self, agent: Agent, seed: int = 0, trips: int = TRIPS) -> float:
        """Return the fewest steps that greedy trips to random goals could take, over those taken.

        A trip that stalls counts as its limit: twice the way from corner to corner, and 20 more.
        """
        limit = 4 * self.nr * self.ng + 20
        env = RegionGrid(self.nr, self.ng, trip_limit=limit)
        running = agent.simulator_of(env, np.random.SeedSequence(seed))
        fewest = 0
        for _ in range(trips):
            simulator.reset(running)
            fewest += env.fewest_steps(running.observe())
            agent.play(running, limit)
        return fewest / running.steps
