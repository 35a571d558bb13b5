"""A group at work: its members in this process, and the transport that joins them to the rest."""

import contextlib
import dataclasses
import functools
import platform
from collections.abc import Callable, Iterator
from typing import Any

from planrl.agents.archive import Arrays, Header, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.saving import restore, saved_arguments, snapshot
from planrl.parallel import resolve
from planrl.parallel.calibration import Calibration, compile_sharing
from planrl.parallel.curve import CurveRecorder, Probe
from planrl.parallel.endpoint import Endpoint
from planrl.parallel.likeness import check_alike, fingerprint
from planrl.parallel.parcel import CannotSend, Parcel
from planrl.parallel.processes import ProcessTransport
from planrl.parallel.settings import (
    ASYNCHRONOUS_METHODS,
    AUTO,
    Default,
    GroupConfig,
    LearningBudget,
)
from planrl.parallel.starting_agent import StartingAgent, sibling_of
from planrl.parallel.step_budget import StepBudget
from planrl.parallel.tuning import tune, untimed
from planrl.parallel.worker import Worker
from planrl.parallel.worker_process import (
    global_random_states,
    set_global_random_states,
    warn_of_one_process,
)
from planrl.parallel.world import World


class WorkerGroup:
    """Make one and, while it is `launched`, `start` it or load its state, and `run` it.

    All ranks call every method. Only a worker process is given its `transport`.
    """

    def __init__(
        self,
        make_agent: Callable[[int], Agent],
        group: GroupConfig,
        budget: LearningBudget,
        probe: Probe | None = None,
        origin: StartingAgent | None = None,
        samples_curve: bool = True,
        transport: ProcessTransport | None = None,
    ) -> None:
        group, self.budget = resolve.place(group, budget), budget
        self._make_agent, self._probe, self.origin, self.started = make_agent, probe, origin, False
        self._samples_curve = samples_curve
        self.transport = transport or resolve.make_transport(group)
        self._parcels: list[Parcel] = []
        ranks = [endpoint.rank for endpoint in self.transport.endpoints]
        with self.world.leader_first():
            self.agents = [self._make(ranks[0])]
            """Those that were made in this process, by rank."""
            resolve.make_room_for(len(ranks), self.agents[0])
            self.group = self.requested = resolve.connect(group, self.agents[0])
            if transport or resolve.gains_from_processes(self.group, budget, self.agents[0]):
                self.group = dataclasses.replace(self.group, transport="processes")
                self.transport = transport or _process_transport(self.requested, 0)
            for rank in ranks[1:]:
                if self.group.transport == "processes":
                    self._parcels.append(self._parcel_for(rank))
                self.agents.append(self._make(rank))
            resolve.check_own_environments(self.agents)
            self.workers = list(map(self._worker, self.agents, self.transport.endpoints))
            self.agents[0].advance(0, 1)
            if group.shares:
                compile_sharing(self.workers[0], self.group)
        self._fingerprints = self._allgather(
            lambda each: fingerprint(each.agent, each.endpoint.rank, self.group, budget)
        )
        check_alike(self._fingerprints)

    @property
    def world(self) -> World:
        """The processes over which the group is spread at present."""
        return self.transport.world

    @property
    def step_budget(self) -> StepBudget:
        """That of the first agent in this process."""
        return self.workers[0].step_budget

    @contextlib.contextmanager
    def launched(self, follow: Callable[["WorkerGroup"], object]) -> Iterator[None]:
        """Start any worker processes, each of which calls `follow` with its own side of the group.

        If the work cannot be sent to them, all the agents learn in this process.
        """
        with contextlib.ExitStack() as stack:
            if isinstance(self.transport, ProcessTransport):
                for parcel, expected in zip(self._parcels, self._fingerprints[1:], strict=True):
                    parcel.add((follow, expected))
                try:
                    stack.enter_context(self.transport.leading(self._parcels))
                    self.workers = self.workers[:1]
                except CannotSend as reason:
                    warn_of_one_process(reason)
                    self._stay_in_one_process()
                self._parcels.clear()
            yield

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
        """Bring rank 0's `agents` up to date with what the worker processes have learned."""
        if self.group.transport != "processes":
            return
        states = self.world.gather(snapshot(self.workers[0].agent) if self.world.rank else None)
        for rank, state in enumerate(states):
            if not state:
                continue
            agent = self.agents[rank]
            # Only a new agent can be restored, and one that was given no seed has drawn another.
            if agent.steps or agent.seed != state[0]["seed"]:
                self.agents[rank] = sibling_of(agent, **saved_arguments(state[0]))
            restore(self.agents[rank], *state)

    def best(self, judge: Callable[[Agent], float]) -> Agent:
        """Return, on rank 0, the agent that `judge` gives the highest score."""
        scores = self._allgather(lambda worker: judge(worker.agent))
        winner = scores.index(max(scores))
        if self.group.transport != "mpi":
            return self.agents[0 if self.world.rank else winner]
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

    def _parcel_for(self, rank: int) -> Parcel:
        """Pack `make_agent` and what it reads just before the call, which the worker repeats."""
        parcel = Parcel()
        group = functools.partial(
            WorkerGroup, self._make_agent, self.requested, self.budget, origin=self.origin
        )
        transport = functools.partial(_process_transport, self.requested, rank)
        parcel.add(functools.partial(_rejoin, group, transport, global_random_states()))
        return parcel

    def _stay_in_one_process(self) -> None:
        given = self.requested.transport
        transport = given if isinstance(given, Default) else "threads"
        self.group = dataclasses.replace(self.group, transport=transport)
        self.transport = resolve.make_transport(self.group)
        self.workers = list(map(self._worker, self.agents, self.transport.endpoints))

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


def _process_transport(requested: GroupConfig, rank: int) -> ProcessTransport:
    """Processes that stand in for a simulation must give its result."""
    assert requested.agents
    in_lockstep = requested.transport == "simulated" and requested.method in ASYNCHRONOUS_METHODS
    return ProcessTransport(requested.agents, in_lockstep, rank)


def _rejoin(
    make_group: Callable[..., WorkerGroup],
    make_transport: Callable[[], ProcessTransport],
    random_states: Any,
    orders: tuple[Callable[[WorkerGroup], object], dict[str, Any]],
    sockets: list[int],
) -> Callable[..., None]:
    """In a worker process, make its side of the group, and return the function that runs it."""
    follow, expected = orders
    set_global_random_states(random_states)
    transport = make_transport()
    workers = make_group(transport=transport)
    check_alike([expected, *workers._fingerprints])

    def run(*connection_and_rank: object) -> None:
        with contextlib.closing(workers.agents[0].env):
            transport.follow(sockets, lambda: follow(workers))

    return run
