"""A group at work: its members in this process, and the transport that joins them to the rest."""

import contextlib
import dataclasses
import functools
import platform
import threading
from collections.abc import Callable, Iterator
from typing import Any

from planrl.agents.archive import Arrays, Header, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.saving import restore, snapshot
from planrl.parallel import resolve
from planrl.parallel.calibration import Calibration, compile_sharing
from planrl.parallel.curve import CurveRecorder, Probe
from planrl.parallel.endpoint import Endpoint
from planrl.parallel.likeness import check_alike, fingerprint
from planrl.parallel.settings import AUTO, GroupConfig, LearningBudget
from planrl.parallel.starting_agent import StartingAgent, sibling_of
from planrl.parallel.step_budget import StepBudget
from planrl.parallel.transport import Result
from planrl.parallel.tuning import tune, untimed
from planrl.parallel.worker import Worker
from planrl.parallel.world import World


class WorkerGroup:
    """Make one and, inside `launch`, `start` it or load its state, and `run` it.

    All ranks call every method.
    """

    def __init__(
        self,
        make_agent: Callable[[int], Agent],
        group: GroupConfig,
        budget: LearningBudget,
        probe: Probe | None = None,
        origin: StartingAgent | None = None,
        samples_curve: bool = True,
    ) -> None:
        group, self.budget = resolve.place(group, budget), budget
        self._make_agent, self._probe, self.origin, self.started = make_agent, probe, origin, False
        self._samples_curve = samples_curve
        self.transport = resolve.make_transport(group)
        ranks = [endpoint.rank for endpoint in self.transport.endpoints]
        with self.world.leader_first():
            threads = set(threading.enumerate())
            self.agents = [self._make(ranks[0])]
            """Those that were made in this process, by rank."""
            resolve.make_room_for(len(ranks), self.agents[0])
            self.agents += [self._make(rank) for rank in ranks[1:]]
            resolve.check_own_environments(self.agents)
            self.group = self.requested = resolve.connect(group, self.agents[0])
            if set(threading.enumerate()) <= threads:
                self._consider_processes()
            self.workers = list(map(self._worker, self.agents, self.transport.endpoints))
            self.agents[0].advance(0, 1)
            if group.shares:
                compile_sharing(self.workers[0], self.group)
        check_alike(
            self._allgather(
                lambda each: fingerprint(each.agent, each.endpoint.rank, self.group, budget)
            )
        )

    @property
    def world(self) -> World:
        """The processes over which the group is spread at present."""
        return self.transport.world

    @property
    def step_budget(self) -> StepBudget:
        """That of the first agent in this process."""
        return self.workers[0].step_budget

    def launch(self, work: Callable[[], Result]) -> Result:
        """Call `work` in every process of the group, with the `workers` that learn there."""

        def with_own_workers() -> Result:
            endpoints = set(self.transport.endpoints)
            self.workers = [worker for worker in self.workers if worker.endpoint in endpoints]
            return work()

        return self.transport.launch(with_own_workers)

    @contextlib.contextmanager
    def owning_env(self) -> Iterator[None]:
        """Surround `start` and `run`, as `Agent.owning_env` does `advance`."""
        with contextlib.ExitStack() as stack:
            for worker in self.workers:
                stack.enter_context(worker.agent.owning_env())
            yield

    def inherit(self) -> None:
        """Fill the agents from the `origin`, if there is one. A resumed group has no need to."""
        if self.origin:
            for worker in self.workers:
                self.origin.fill(worker.agent)
            self._renew_workers()

    def change(self, **settings: Any) -> None:
        """Give a group that has not started other settings than it was made with."""
        self.group = dataclasses.replace(self.group, **settings)
        self._renew_workers()

    def start(self) -> None:
        """Settle the period and the message size."""
        group = self.group
        undecided = group.period == AUTO or (group.selects and group.message_size == AUTO)
        # Processes that stand in for a simulation must choose as it would.
        if (
            group.shares
            and undecided
            and (self.requested.transport != "simulated" or group.network)
        ):
            table_size = sum(len(tracker.ranking.buckets) for tracker in self.workers[0].trackers)
            on_one_machine = (
                not group.network and len(set(self.world.allgather(platform.node()))) == 1
            )
            measurements = [Calibration(worker, group, on_one_machine) for worker in self.workers]
            self.transport.run([each.take_turn for each in measurements], lambda: False)
            group = tune(group, self.budget, measurements[0].costs, table_size)
        self._follow(untimed(group, self.budget))

    def run(self, should_pause: Callable[[], bool]) -> bool:
        """Learn until the budget is spent, and return True, or until asked to pause."""
        return self.transport.run(
            [worker.protocol.take_turn for worker in self.workers], should_pause
        )

    def run_and_catch(self, should_pause: Callable[[], bool]) -> tuple[bool, BaseException | None]:
        """Like `run`, but an exception only pauses the group, and is returned.

        That way the other MPI ranks are still there to help with a checkpoint.
        """
        failures: list[BaseException] = []

        def turn_of(worker: Worker) -> int:
            try:
                return 1 if failures else worker.protocol.take_turn()
            except (Exception, SystemExit) as error:
                failures.append(error)
                return 1

        turns = [functools.partial(turn_of, worker) for worker in self.workers]
        finished = self.transport.run(turns, lambda: bool(failures) or should_pause())
        return finished, next(iter(failures), None)

    def collect(self) -> None:
        """Bring rank 0's `agents` up to date with what their forked copies have learned."""
        if len(self.workers) == len(self.agents):
            return
        states = self.world.gather(snapshot(self.workers[0].agent) if self.world.rank else None)
        for rank, state in enumerate(states):
            if not state:
                continue
            if (agent := self.agents[rank]).steps:  # only a new one can be restored
                self.agents[rank] = sibling_of(
                    agent, seed=agent.seed, rank=rank, **agent.settings()
                )
            restore(self.agents[rank], *state)

    def best(self, judge: Callable[[Agent], float]) -> Agent:
        """Return, on rank 0, the agent that `judge` gives the highest score."""
        scores = self._allgather(lambda worker: judge(worker.agent))
        winner = scores.index(max(scores))
        if len(self.agents) == self.group.agents:
            return self.agents[winner]
        states = self.world.gather([snapshot(self.agents[0])] if self.world.rank == winner else [])
        if states and winner:
            copy = self._make(winner)
            restore(copy, *states[winner][0])
            return copy
        return self.agents[0]

    def timing(self) -> tuple[int, float, float]:
        """Return an agent's mean steps, the seconds taken, and the share not spent learning."""
        steps, learning, clocks = zip(
            *self._allgather(
                lambda each: (
                    each.step_budget.steps,
                    each.step_budget.learn_seconds,
                    each.endpoint.now(),
                )
            ),
            strict=True,
        )
        take_turns = self.group.transport == "simulated" and not self.group.network
        available = clocks[0] if take_turns else sum(clocks)
        idle = max(0.0, 1 - sum(learning) / available) if self.group.shares and available else 0.0
        return round(sum(steps) / len(steps)), max(clocks), idle

    def state_dict(self) -> tuple[Header, NamedArrays] | None:
        """Return, on rank 0, the whole of a paused group."""
        gathered = self.world.gather([worker.state_dict() for worker in self.workers])
        states = [state for process in gathered for state in process]
        arrays: NamedArrays = {}
        for rank, (_, member_arrays) in enumerate(states):
            arrays |= in_folder(f"member{rank}", member_arrays)
        header = {
            "period": self.group.period,
            "message_size": self.group.message_size,
            "members": [member_header for member_header, _ in states],
        }
        return (header, arrays) if states else None

    def load_state_dict(self, header: Header, saved: Arrays) -> None:
        """Undo `state_dict`. Every rank is given all of it."""
        tuned = {name: header[name] for name in ("period", "message_size")}
        self._follow(dataclasses.replace(self.group, **tuned))
        for worker in self.workers:
            rank = worker.endpoint.rank
            worker.load_state_dict(header["members"][rank], saved.within(f"member{rank}"))

    def _make(self, rank: int) -> Agent:
        agent = self._make_agent(rank)
        return self.origin.blank_like(agent) if self.origin else agent

    def _consider_processes(self) -> None:
        gains = resolve.gains_from_processes(self.group, self.budget, self.agents[0])
        if gains and not resolve.relies_on_threads(self.agents[0]):
            self.group = dataclasses.replace(self.group, transport="processes")
            self.transport = resolve.make_transport(self.group)

    def _worker(self, agent: Agent, endpoint: Endpoint) -> Worker:
        curve = CurveRecorder(agent, endpoint, self._probe, self._samples_curve)
        return Worker(StepBudget(agent, endpoint, self.budget, curve), endpoint, self.group)

    def _renew_workers(self) -> None:
        self.workers = [self._worker(worker.agent, worker.endpoint) for worker in self.workers]

    def _follow(self, group: GroupConfig) -> None:
        self.group, self.started = group, True
        for worker in self.workers:
            worker.follow(group)

    def _allgather(self, describe: Callable[[Worker], Any]) -> list[Any]:
        processes = self.world.allgather([describe(worker) for worker in self.workers])
        return [item for process in processes for item in process]
