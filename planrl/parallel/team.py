"""A group at work: its members in this process, and the transport that joins them to the rest."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from planrl.agents.archive import Arrays, Header, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.saving import restore, snapshot
from planrl.parallel import choices
from planrl.parallel.costs import Measurement, compile_sharing
from planrl.parallel.likeness import check_alike, fingerprint
from planrl.parallel.member import Member
from planrl.parallel.origin import Origin, sibling_of
from planrl.parallel.pace import Pace, Probe
from planrl.parallel.port import Port
from planrl.parallel.settings import AUTO, Budget, Group
from planrl.parallel.transport import Result
from planrl.parallel.tuning import tune, untimed
from planrl.parallel.world import World


class Team:
    """Make one and, inside `launch`, `start` or `restore` it and `run` it.

    All ranks call every method.
    """

    def __init__(
        self,
        make_agent: Callable[[int], Agent],
        group: Group,
        budget: Budget,
        probe: Probe | None = None,
        origin: Origin | None = None,
    ) -> None:
        group, self.budget = choices.place(group, budget), budget
        self._make_agent, self._probe, self.origin, self.started = make_agent, probe, origin, False
        self.transport = choices.make_transport(group)
        ranks = [port.rank for port in self.transport.ports]
        with self.world.leader_first():
            threads = set(threading.enumerate())
            self.agents = [self._make(ranks[0])]
            """Those that were made in this process, by rank."""
            choices.make_room_for(len(ranks), self.agents[0])
            self.agents += [self._make(rank) for rank in ranks[1:]]
            choices.check_own_environments(self.agents)
            self.group = self.requested = choices.connect(group, self.agents[0])
            if set(threading.enumerate()) <= threads:
                self._consider_processes()
            self.members = list(map(self._member, self.agents, self.transport.ports))
            self.agents[0].advance(0, 1)
            if group.shares:
                compile_sharing(self.members[0], self.group)
        check_alike(
            self._everyones(lambda m: fingerprint(m.agent, m.port.rank, self.group, budget))
        )

    @property
    def world(self) -> World:
        """The processes over which the group is spread at present."""
        return self.transport.world

    def launch(self, work: Callable[[], Result]) -> Result:
        """Call `work` in every process of the group, with the `members` that learn there."""

        def with_own_members() -> Result:
            ports = set(self.transport.ports)
            self.members = [member for member in self.members if member.port in ports]
            return work()

        return self.transport.launch(with_own_members)

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """Surround `start` and `run`, as `Agent.learning` does `advance`."""
        with contextlib.ExitStack() as stack:
            for member in self.members:
                stack.enter_context(member.agent.learning())
            yield

    def inherit(self) -> None:
        """Fill the members from the `origin`, if there is one. A `restore` makes this needless."""
        if self.origin:
            for member in self.members:
                self.origin.fill(member.agent)
            self.members = [self._member(member.agent, member.port) for member in self.members]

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
            table_size = sum(len(share.ranking.buckets) for share in self.members[0].shares)
            measurements = [Measurement(member, group) for member in self.members]
            self.transport.run([each.take_turn for each in measurements], lambda: False)
            group = tune(group, self.budget, measurements[0].costs, table_size)
        self._follow(untimed(group, self.budget))

    def run(self, should_pause: Callable[[], bool]) -> bool:
        """Learn until the budget is spent, and return True, or until asked to pause."""
        return self.transport.run(
            [member.protocol.take_turn for member in self.members], should_pause
        )

    def run_and_catch(self, should_pause: Callable[[], bool]) -> tuple[bool, BaseException | None]:
        """Like `run`, but an exception only pauses the group, and is returned.

        That way the other MPI ranks are still there to help with a checkpoint.
        """
        failures: list[BaseException] = []

        def turn_of(member: Member) -> int:
            try:
                return 1 if failures else member.protocol.take_turn()
            except (Exception, SystemExit) as error:
                failures.append(error)
                return 1

        turns = [functools.partial(turn_of, member) for member in self.members]
        finished = self.transport.run(turns, lambda: bool(failures) or should_pause())
        return finished, next(iter(failures), None)

    def collect(self) -> None:
        """Bring rank 0's `agents` up to date with what their forked copies have learned."""
        if len(self.members) == len(self.agents):
            return
        states = self.world.gather(snapshot(self.members[0].agent) if self.world.rank else None)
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
        scores = self._everyones(lambda member: judge(member.agent))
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
            *self._everyones(lambda m: (m.pace.steps, m.pace.learn_seconds, m.port.now())),
            strict=True,
        )
        take_turns = self.group.transport == "simulated" and not self.group.network
        available = clocks[0] if take_turns else sum(clocks)
        share = max(0.0, 1 - sum(learning) / available) if self.group.shares and available else 0.0
        return round(sum(steps) / len(steps)), max(clocks), share

    def state(self) -> tuple[Header, NamedArrays] | None:
        """Return, on rank 0, the whole of a paused group."""
        gathered = self.world.gather([member.state() for member in self.members])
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

    def restore(self, header: Header, saved: Arrays) -> None:
        """Undo `state`. Every rank is given all of it."""
        tuned = {name: header[name] for name in ("period", "message_size")}
        self._follow(dataclasses.replace(self.group, **tuned))
        for member in self.members:
            rank = member.port.rank
            member.restore(header["members"][rank], saved.within(f"member{rank}"))

    def _make(self, rank: int) -> Agent:
        agent = self._make_agent(rank)
        return self.origin.blank_like(agent) if self.origin else agent

    def _consider_processes(self) -> None:
        gains = choices.gains_from_processes(self.group, self.budget, self.agents[0])
        if gains and not choices.relies_on_threads(self.agents[0]):
            self.group = dataclasses.replace(self.group, transport="processes")
            self.transport = choices.make_transport(self.group)

    def _member(self, agent: Agent, port: Port) -> Member:
        return Member(Pace(agent, port, self.budget, self._probe), port, self.group)

    def _follow(self, group: Group) -> None:
        self.group, self.started = group, True
        for member in self.members:
            member.follow(group)

    def _everyones(self, describe: Callable[[Member], Any]) -> list[Any]:
        processes = self.world.everyones([describe(member) for member in self.members])
        return [item for process in processes for item in process]
