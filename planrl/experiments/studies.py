"""A study: one setting, run several times with different seeds, scored and summed up."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.errors import DivergenceError
from planrl.experiments.checkpoints import Checkpoint
from planrl.experiments.training import train
from planrl.jit.hashing import text_key
from planrl.parallel.pace import Probe
from planrl.parallel.settings import Budget, Group
from planrl.parallel.team import Team

EPISODE_LENGTH, EPISODE_RETURN = "episode length", "episode return"


@dataclass(frozen=True)
class Run:
    """The record of one run, all of it JSON."""

    seed: int
    steps: int
    seconds: float
    communication_share: float
    period: int | None
    message_size: int | None
    scores: dict[str, float]
    curve: list[float | None]
    """At 0%, 1%, ... 100% of the budget."""

    @property
    def score(self) -> float:
        """The first of the scores."""
        return next(iter(self.scores.values()))


@dataclass(frozen=True)
class Study:
    """What to train, for how long, and how to judge it."""

    make_agent: Callable[[int, int], Agent]
    """(seed, rank) -> a new agent."""
    score: Callable[[Agent, int], Mapping[str, float]]
    """(agent, seed) -> named figures. The first is the quality of the policy."""
    budget: Budget
    group: Group = field(default_factory=Group)
    runs: int = 1
    seed: int = 0
    lower_is_better: bool = False
    curve: str = EPISODE_RETURN
    """What the learning curve shows: a mean over the first agent's episodes, or the `probe`."""
    probe: Probe | None = None
    """Scores the first agent at every 1% of a run, off the clock. It must not change the agent."""

    def changed(self, **fields: Any) -> "Study":
        """Return a copy with other values of its own fields or of its group's."""
        names = {each.name for each in dataclasses.fields(Group)} & set(fields)
        group = dataclasses.replace(self.group, **{name: fields.pop(name) for name in names})
        return dataclasses.replace(self, **{"group": group, **fields})

    def seed_of(self, run: int) -> int:
        """The first run has the study's own seed. The others share none with other studies."""
        return text_key(f"{self.seed} {run}") % 2**53 if run else self.seed

    def team(self, run: int) -> Team:
        """Make the agents of one run."""
        seed = self.seed_of(run)
        return Team(lambda rank: self.make_agent(seed, rank), self.group, self.budget, self.probe)

    def perform(
        self,
        run: int,
        checkpoint: Checkpoint | None = None,
        progress: Callable[[float], None] = lambda share: None,
    ) -> tuple[Run, Agent]:
        """Train and score one run. All of the group's ranks call this, and get the same record."""
        seed, team = self.seed_of(run), self.team(run)

        def judge(agent: Agent) -> float:
            # With another seed than the score's, so that best-of's winner is evaluated afresh.
            quality = next(iter(self.score(agent, seed + 1).values()))
            return -quality if self.lower_is_better else quality

        training = train(team, judge, checkpoint, progress)
        group, record = training.group, None
        if training.rank == 0:
            record = Run(
                seed=seed,
                steps=training.steps,
                seconds=training.seconds,
                communication_share=training.communication_share,
                period=int(group.period) if group.shares else None,
                message_size=int(group.message_size) if group.selects else None,
                scores={name: float(v) for name, v in self.score(training.agent, seed).items()},
                curve=self._curve(training.curve),
            )
        record = team.world.everyones(record)[0]
        assert record
        return record, training.agent

    def unless_diverged(self, run: int) -> Run | None:
        """Perform one run, and return None if its weights diverge."""
        try:
            return self.perform(run)[0]
        except DivergenceError:
            # Under MPI the other ranks are still waiting for this one.
            if self.group.transport == "mpi":
                raise
            return None

    def _curve(self, points: list[list[float]]) -> list[float | None]:
        _, _, episodes, lengths, returns, probed = np.array(points).T
        if self.probe:
            return list(probed.tolist())
        totals = lengths if self.curve == EPISODE_LENGTH else returns
        curve: list[float | None] = [None]
        for total, count in zip(np.diff(totals).tolist(), np.diff(episodes).tolist(), strict=True):
            # Where no episode has ended the last value stands; a gap would favour short episodes.
            curve.append(total / count if count else curve[-1])
        return curve
