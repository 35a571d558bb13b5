"""Trains one group, once."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from planrl.agents.base import Agent
from planrl.agents.callbacks import Callback, checked_period, showing_progress
from planrl.errors import DivergenceError
from planrl.experiments.checkpoints import Checkpoint, Checkpointer
from planrl.experiments.evaluation import evaluate
from planrl.experiments.signals import Overdue, StopRequest, stop_signals
from planrl.parallel.job import current_world
from planrl.parallel.resolve import place
from planrl.parallel.settings import AUTO, GroupConfig, LearningBudget
from planrl.parallel.starting_agent import StartingAgent
from planrl.parallel.worker_group import WorkerGroup
from planrl.parallel.world import Interrupted, World

_PROGRESS_SECONDS = 0.1

# A run that fails or ends sooner than this leaves no checkpoint. It is quickly done again, and a
# slip in the first steps leaves its folder free for the next try.
_WORTH_KEEPING_SECONDS = 0.25


@dataclass(frozen=True)
class Training:
    """What a group has learned, and what that took. Under MPI every rank gets one."""

    agent: Agent
    """The first agent or, for best-of, the best. On other MPI ranks than 0, that rank's own."""
    agents: list[Agent] = field(repr=False)
    """All of them or, under MPI, this rank's."""
    rank: int
    """Of this process: 0 where results should be printed or saved."""
    group: GroupConfig
    """With every automatic choice filled in."""
    steps: int
    """For each agent."""
    seconds: float
    """Learning and merging, not compiling. Simulated, if the group has a network model."""
    communication_share: float
    """The share of that time that the agents did not spend learning."""
    curve: list[list[float]] = field(repr=False)
    """On rank 0, the first agent's `curve.CURVE_COLUMNS` at every 1% of the run."""


def train_group(
    make_agent: Callable[[int], Agent],
    steps: int | None = None,
    *,
    seconds: float | None = None,
    checkpoint: Checkpoint | str | Path | None = None,
    judge: Callable[[Agent], float] | None = None,
    start: Agent | str | Path | None = None,
    callback: Callback | None = None,
    every: int = 1000,
    progress_bar: bool = False,
    **group: Any,
) -> Training:
    """Train the agents `make_agent(rank)` together, for so many `steps` each or so many `seconds`.

    Args:
        make_agent: The agents must be alike, with one seed, their own ranks, and their own Python
            environments.
        steps: The budget, for each agent.
        seconds: A budget in time instead.
        checkpoint: Where to keep the group's state, and to resume from. Under MPI, rank 0's counts.
        judge: Best-of returns the agent that this scores highest: by default, on its mean return.
        start: An agent, or its file, whose knowledge every member starts with. To go on training,
            give an earlier result's `agent`. Under MPI, rank 0's counts.
        callback: Called with the first agent after each `every` of its steps, on rank 0 alone. If
            it returns False, the whole group stops, and the result is what it has learned so far.
        every: The steps between two such calls.
        progress_bar: Whether to draw one on standard error.
        **group: The fields of `GroupConfig`, such as `agents=4, method="async"`.

    Returns:
        A `Training`, whose `agent` holds what the group has learned.

    Raises:
        KeyboardInterrupt: On Ctrl-C, SIGTERM or SIGHUP. Its `training` holds what was learned.
        InputError: The agents are unlike, or the checkpoint is in use or for other work.

    Example:
        def make_agent(rank):
            return planrl.QLearning(gymnasium.make("Taxi-v4"), seed=0, rank=rank)

        agent = planrl.train_group(make_agent, 20_000, agents=4).agent
    """
    transport = group.get("transport", AUTO)
    over_ranks = transport == "mpi" or (transport == AUTO and not group.get("network"))
    world = current_world(mpi=transport == "mpi") if over_ranks else World()
    # Even a bad argument may strike one rank alone.
    with world.guard():
        budget, every = LearningBudget(steps, seconds), checked_period(callback, every)
        placed = place(GroupConfig(**group), budget)
        if isinstance(checkpoint, str | Path):
            checkpoint = Checkpoint(checkpoint)
        checkpoint = world.allgather(checkpoint)[0]
        origin = world.allgather(None if start is None or world.rank else StartingAgent(start))[0]
        owner = checkpoint.claimed(make_agent) if checkpoint and world.rank == 0 else nullcontext()
        with owner as record, showing_progress(progress_bar and world.rank == 0) as show:
            workers = WorkerGroup(make_agent, placed, budget, origin=origin)
            checkpointer = Checkpointer(checkpoint, workers, record) if checkpoint else None
            training = train(workers, judge, checkpointer, show, callback=callback, every=every)
            show(min(1.0, workers.step_budget.share_done))
            return training


def train(
    workers: WorkerGroup,
    judge: Callable[[Agent], float] | None = None,
    checkpointer: Checkpointer | None = None,
    progress: Callable[[float], None] = lambda share: None,
    keep: Callable[[Agent], None] = lambda agent: None,
    *,
    callback: Callback | None = None,
    every: int = 1000,
) -> Training:
    """Run a new group to the end of its budget. All ranks call this.

    `keep` is given the agent as soon as learning stops, for whatever reason, and then best-of's
    winner. A signal waits until the checkpoint is written and `keep` has returned.
    """
    # Only best-of has a use for the judge, so no other method needs it to pickle.
    judge = judge if workers.group.method == "best-of" else None
    follow = functools.partial(_follow, judge, checkpointer.checkpoint if checkpointer else None)
    with stop_signals(deferred=True) as stop:
        try:
            with workers.launched(follow):
                training, interrupted = _train(
                    workers, judge, checkpointer, progress, keep, callback, every
                )
        except Overdue:
            if workers.world.size > 1:
                raise
            keep(workers.agents[0])
            training, interrupted = _outcome(workers, workers.agents[0]), True
    if interrupted or stop.signal:
        raise Interrupted(training)
    return training


def _follow(
    judge: Callable[[Agent], float] | None, checkpoint: Checkpoint | None, workers: WorkerGroup
) -> None:
    """Do a worker process' part. Whatever is to be kept or shown, its parent does."""
    checkpointer = Checkpointer(checkpoint, workers) if checkpoint else None
    _train(workers, judge, checkpointer, lambda share: None, lambda agent: None)


def _train(
    workers: WorkerGroup,
    judge: Callable[[Agent], float] | None,
    checkpointer: Checkpointer | None,
    progress: Callable[[float], None],
    keep: Callable[[Agent], None],
    callback: Callback | None = None,
    every: int = 1000,
) -> tuple[Training, bool]:
    """Return the outcome, and whether a signal has come."""
    if not (resumed := checkpointer and checkpointer.resume()):
        workers.inherit()
    if callback and workers.world.rank == 0:
        workers.step_budget.callback, workers.step_budget.every = callback, every
    with stop_signals(deferred=True) as stop:
        run = _CheckpointedRun(workers, checkpointer, _PauseMonitor(workers, progress, stop))
        try:
            with workers.owning_env():
                if not resumed:
                    workers.start()
                run.run()
        except (Exception, SystemExit, Overdue) as error:
            with stop.saving():
                if run.save_after(error):
                    keep(workers.agents[0])
            if isinstance(error, _AnotherRankFailed):
                workers.world.allgather(None)  # which waits for that rank to end the job
            raise
        agent = workers.agents[0]
        with run.saving():
            run.save()
            keep(agent)
            workers.collect()
        if not run.interrupted:
            step_budget = workers.step_budget
            step_budget.curve.close(step_budget.steps)
            if workers.group.method == "best-of" and workers.group.agents != 1:
                keep(agent := workers.best(judge or _mean_return))
        training = _outcome(workers, agent)
        return training, any(workers.world.allgather(stop.signal))


class _AnotherRankFailed(Exception):
    """The group has paused, and the rank that met an exception is about to report it."""


class _CheckpointedRun:
    """One run of a group's learning, with its checkpoints. All ranks call every method."""

    def __init__(
        self, workers: WorkerGroup, checkpointer: Checkpointer | None, monitor: "_PauseMonitor"
    ) -> None:
        self._workers, self._checkpointer, self._monitor = workers, checkpointer, monitor
        self._began = time.perf_counter()
        self._in_step = workers.world.size == 1  # whether every rank knows of a failure
        self.interrupted = False

    def run(self) -> None:
        """Learn until the budget is spent or a signal comes."""
        workers, checkpointer, monitor = self._workers, self._checkpointer, self._monitor
        saving_seconds = 0.0
        while True:
            if checkpointer and workers.world.rank == 0:
                # However often checkpoints are asked for, learning gets at least half the time.
                monitor.pause_in(max(checkpointer.every_seconds, saving_seconds))
            if checkpointer and workers.world.size > 1:
                finished = self._run_in_step()
            else:
                finished = workers.run(monitor.should_pause)
            began = time.perf_counter()
            self.interrupted = any(workers.world.allgather(monitor.stop.signal))
            is_stopped = any(workers.world.allgather(workers.step_budget.is_stopped))
            if finished or self.interrupted or is_stopped:
                return
            if checkpointer:
                with self.saving():
                    checkpointer.save()
            saving_seconds = time.perf_counter() - began

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Keep a signal from ending any rank until rank 0 has written its files."""
        with self._monitor.stop.saving():
            yield
            self._workers.world.barrier()

    def save(self) -> None:
        """Write the last checkpoint, which stands if scoring or saving then fails."""
        if self._checkpointer and (self.interrupted or self._is_worth_keeping()):
            self._checkpointer.save()

    def save_after(self, error: BaseException) -> bool:
        """Write a checkpoint although the user's code has raised, and tell whether there is one."""
        if not (self._checkpointer and self._in_step and self._workers.started):
            return False
        if isinstance(error, Overdue) and self._workers.group.transport != "simulated":
            return False  # An agent is still in the middle of its step.
        diverged = any(self._workers.world.allgather(isinstance(error, DivergenceError)))
        if diverged or not self._is_worth_keeping():
            return False
        self._checkpointer.save()
        # A rank that reported its exception sooner would end rank 0 before the file was written.
        self._workers.world.barrier()
        return True

    def _run_in_step(self) -> bool:
        finished, failure = self._workers.run_and_catch(self._monitor.should_pause)
        self._in_step = any(self._workers.world.allgather(failure is not None))
        if self._in_step:
            raise failure or _AnotherRankFailed()
        return finished

    def _is_worth_keeping(self) -> bool:
        seconds = time.perf_counter() - self._began
        return self._workers.world.allgather(seconds > _WORTH_KEEPING_SECONDS)[0]


def _mean_return(agent: Agent) -> float:
    return evaluate(agent, episodes=20).mean_return


def _outcome(workers: WorkerGroup, agent: Agent) -> Training:
    curve = workers.step_budget.curve.points
    return Training(
        agent, workers.agents, workers.world.rank, workers.group, *workers.timing(), curve
    )


class _PauseMonitor:
    """Shows progress, and tells the transport when a checkpoint is due or a signal has come."""

    def __init__(
        self, workers: WorkerGroup, progress: Callable[[float], None], stop: StopRequest
    ) -> None:
        self._step_budget, self._progress, self.stop = workers.step_budget, progress, stop
        self._pause_at, self._show_at = math.inf, 0.0

    def pause_in(self, seconds: float) -> None:
        self._pause_at = time.perf_counter() + seconds

    def should_pause(self) -> bool:
        now = time.perf_counter()
        if now > self._show_at:
            self._show_at = now + _PROGRESS_SECONDS
            self._progress(self._step_budget.share_done)
        return self.stop.signal is not None or self._step_budget.is_stopped or now > self._pause_at
