"""Trains one group, once."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from planrl.agents.base import Agent
from planrl.errors import DivergenceError
from planrl.experiments.checkpoints import Checkpoint, Keeper
from planrl.experiments.evaluation import evaluate
from planrl.parallel.choices import place
from planrl.parallel.settings import Budget, Group
from planrl.parallel.team import Team
from planrl.parallel.world import Interrupted, current_world

_PROGRESS_SECONDS = 0.1

# A run that fails sooner than this leaves no checkpoint, so its folder is free for the next try.
_WORTH_KEEPING_SECONDS = 0.25


@dataclass(frozen=True)
class Training:
    """What a group has learned, and what that took. Under MPI every rank gets one."""

    agent: Agent
    """The first agent or, for best-of, the best. On other MPI ranks than 0, that rank's own."""
    agents: list[Agent] = field(repr=False)
    """Those in this process."""
    rank: int
    """Of this process: 0 where results should be printed or saved."""
    group: Group
    """With every automatic choice filled in."""
    steps: int
    """For each agent."""
    seconds: float
    """Learning and merging, not compiling. Simulated, if the group has a network model."""
    communication_share: float
    """The share of that time that the agents did not spend learning."""
    curve: list[list[float]] = field(repr=False)
    """On rank 0, the first agent's `planrl.parallel.pace.CURVE_COLUMNS` at every 1% of the run."""


def train_group(
    make_agent: Callable[[int], Agent],
    steps: int | None = None,
    *,
    seconds: float | None = None,
    checkpoint: Checkpoint | str | Path | None = None,
    judge: Callable[[Agent], float] | None = None,
    **group: Any,
) -> Training:
    """Train the agents `make_agent(rank)` together, for so many `steps` each or so many `seconds`.

    The agents must have one seed, their own ranks, and their own Python environments. The other
    keywords are those of `Group`, such as `agents=4, method="async", transport="threads"`.
    Best-of returns the agent that `judge` scores highest, by default by its mean greedy return.
    Ctrl-C raises a KeyboardInterrupt whose `training` holds what was learned.
    """
    budget = Budget(steps, seconds)
    placed = place(Group(**group), budget)
    if isinstance(checkpoint, str | Path):
        checkpoint = Checkpoint(checkpoint)
    guard = current_world(mpi=True).guard if placed.transport == "mpi" else contextlib.nullcontext
    with guard():
        return train(Team(make_agent, placed, budget), judge, checkpoint)


def train(
    team: Team,
    judge: Callable[[Agent], float] | None = None,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Training:
    """Run a new team to the end of its budget. All ranks call this."""
    keeper = Keeper(checkpoint, team) if checkpoint else None
    resumed = keeper and keeper.resume()
    with _Watch(team, progress) as watch, _saving_on_failure(team, keeper), team.learning():
        if not resumed:
            team.start()
        _run_to_the_end(team, watch, keeper)
    team.members[0].pace.close()
    contest = team.group.method == "best-of" and team.group.agents != 1
    return _outcome(team, team.best(judge or _mean_return) if contest else team.agents[0])


def _run_to_the_end(team: Team, watch: "_Watch", keeper: Keeper | None) -> None:
    finished, saving_seconds = False, 0.0
    while not finished:
        if keeper and team.world.rank == 0:
            # However often checkpoints are asked for, learning gets at least half the time.
            watch.pause_in(max(keeper.every_seconds, saving_seconds))
        finished = team.run(watch.should_pause)
        began = time.perf_counter()
        interrupted = any(team.world.everyones(watch.interrupted))
        if keeper and (interrupted or not finished):
            keeper.save()
        if interrupted:
            raise Interrupted(_outcome(team, team.agents[0]))
        saving_seconds = time.perf_counter() - began


@contextlib.contextmanager
def _saving_on_failure(team: Team, keeper: Keeper | None) -> Iterator[None]:
    """Keep the work if the user's code raises. Other MPI ranks cannot be asked to stop and help."""
    began = time.perf_counter()
    try:
        yield
    except Exception as error:
        worth_keeping = time.perf_counter() - began > _WORTH_KEEPING_SECONDS and team.started
        sound = team.world.size == 1 and not isinstance(error, DivergenceError)
        if keeper and worth_keeping and sound:
            keeper.save()
        raise


def _mean_return(agent: Agent) -> float:
    return evaluate(agent, episodes=20).mean_return


def _outcome(team: Team, agent: Agent) -> Training:
    curve = team.members[0].pace.curve
    return Training(agent, team.agents, team.world.rank, team.group, *team.timing(), curve)


class _Watch:
    """Shows progress, and tells the transport when a checkpoint is due or Ctrl-C was pressed.

    The first Ctrl-C only sets a flag, so that no step or merge is cut in half. A second one raises.
    """

    def __init__(self, team: Team, progress: Callable[[float], None]) -> None:
        self._pace, self._progress = team.members[0].pace, progress
        self._pause_at, self._show_at = math.inf, 0.0
        self.interrupted = False

    def __enter__(self) -> "_Watch":
        in_main_thread = threading.current_thread() is threading.main_thread()
        self._defers = (
            in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self._defers:
            signal.signal(signal.SIGINT, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._defers:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def pause_in(self, seconds: float) -> None:
        self._pause_at = time.perf_counter() + seconds

    def should_pause(self) -> bool:
        now = time.perf_counter()
        if now > self._show_at:
            self._show_at = now + _PROGRESS_SECONDS
            self._progress(self._pace.share_done)
        return self.interrupted or now > self._pause_at

    def _note(self, *signal_and_frame: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True
