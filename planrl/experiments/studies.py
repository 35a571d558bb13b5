"""A study: one setting, run several times with different seeds, scored and summed up."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.errors import DivergenceError
from planrl.experiments.checkpoints import Checkpoint, Checkpointer
from planrl.experiments.training import Training, train
from planrl.jit import Floats
from planrl.jit.hashing import text_key
from planrl.parallel.curve import Probe
from planrl.parallel.resolve import place
from planrl.parallel.settings import GroupConfig, LearningBudget
from planrl.parallel.starting_agent import StartingAgent
from planrl.parallel.worker_group import WorkerGroup

EPISODE_LENGTH, EPISODE_RETURN = "episode length", "episode return"
REWARD_PER_STEP = "reward per step"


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
    rewards_per_step: list[float | None] = field(default_factory=list)
    """Likewise, for a curve of returns: it stands in if too few episodes end."""
    transport: str | None = None
    """That it ran on."""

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
    budget: LearningBudget
    group: GroupConfig = field(default_factory=GroupConfig)
    runs: int = 1
    seed: int = 0
    lower_is_better: bool = False
    target: float | None = None
    """The quality at which the task counts as learned, if there is a usual one."""
    curve: str = EPISODE_RETURN
    """What the learning curve shows: a mean over the first agent's episodes, or the `probe`."""
    probe: Probe | None = None
    """Scores the first agent at every 1% of a run, off the clock. It must not change the agent."""
    samples_curve: bool = True
    """If not, only a curve's ends are true, and learning need not stop for the points between."""
    scope: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext
    """Surrounds the life of each run's agents, say to close their environments."""
    origin: StartingAgent | None = None
    """What the agents of every run start from."""

    def changed(self, **fields: Any) -> "Study":
        """Return a copy with other values of its own fields or of its group's."""
        names = {each.name for each in dataclasses.fields(GroupConfig)} & set(fields)
        group = dataclasses.replace(self.group, **{name: fields.pop(name) for name in names})
        return dataclasses.replace(self, **{"group": group, **fields})

    def without_curve(self) -> "Study":
        """Return a copy that spends no time on a curve, for a caller who will not show one."""
        return self.changed(probe=None, samples_curve=False)

    def placed(self) -> "Study":
        """Return a copy whose group has its size, method and transport."""
        group = place(self.group, self.budget)
        if group.transport == "simulated" and self.runs > 1:
            # The runs fill the cores, so a process for each agent would gain nothing.
            group = dataclasses.replace(group, transport="simulated")
        return self.changed(group=group)

    def seed_of(self, run: int) -> int:
        """The first run has the study's own seed. The others share none with other studies."""
        return text_key(f"{self.seed} {run}") % 2**53 if run else self.seed

    def workers(self, run: int) -> WorkerGroup:
        """Make the agents of one run."""
        seed = self.seed_of(run)
        make_agent = functools.partial(self.make_agent, seed)
        return WorkerGroup(
            make_agent, self.group, self.budget, self.probe, self.origin, self.samples_curve
        )

    def perform(
        self,
        run: int,
        checkpoint: Checkpoint | None = None,
        progress: Callable[[float], None] = lambda share: None,
        keep: Callable[[Agent], None] = lambda agent: None,
    ) -> tuple[Run, Agent]:
        """Train and score one run. All of the group's ranks call this, and get the same record.

        `keep` is given the agent before any scoring, as `train` says.
        """
        seed = self.seed_of(run)

        def judge(agent: Agent) -> float:
            # With another seed than the score's, so that best-of's winner is evaluated afresh.
            quality = next(iter(self.score(agent, seed + 1).values()))
            return -quality if self.lower_is_better else quality

        with self.scope():
            workers = self.workers(run)
            checkpointer = Checkpointer(checkpoint, workers) if checkpoint else None
            training = train(workers, judge, checkpointer, progress, keep)
            record = None if training.rank else self._record(training, seed)
            record = workers.world.allgather(record)[0]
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

    def _record(self, training: Training, seed: int) -> Run:
        group = training.group
        steps, _, episodes, lengths, returns, probed, rewards = np.array(training.curve).T
        curve = _means(lengths if self.curve == EPISODE_LENGTH else returns, episodes)
        return Run(
            seed=seed,
            transport=group.transport,
            steps=training.steps,
            seconds=training.seconds,
            communication_share=training.communication_share,
            period=int(group.period) if group.shares else None,
            message_size=int(group.message_size) if group.selects else None,
            scores={name: float(v) for name, v in self.score(training.agent, seed).items()},
            curve=probed.tolist() if self.probe else curve,
            rewards_per_step=_means(rewards, steps) if self.curve == EPISODE_RETURN else [],
        )


def _means(totals: Floats, counts: Floats) -> list[float | None]:
    """Return the mean since the point before, at each point of two running sums."""
    means: list[float | None] = [None]
    for total, count in zip(np.diff(totals).tolist(), np.diff(counts).tolist(), strict=True):
        # Where no episode has ended the last value stands; a gap would favour short episodes.
        means.append(total / count if count else means[-1])
    return means
