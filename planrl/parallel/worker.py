"""One agent of a group, with its budget, its endpoint, its delta trackers and its protocol."""

from planrl.agents.archive import Arrays, Header, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.saving import restore, snapshot
from planrl.parallel.endpoint import Endpoint
from planrl.parallel.moved_tables import follow_tables
from planrl.parallel.protocols import Protocol, make_trackers, protocol_class
from planrl.parallel.settings import GroupConfig
from planrl.parallel.step_budget import StepBudget


class Worker:
    """Keeps track of changes from the start, but has a protocol only once the group is tuned."""

    protocol: Protocol

    def __init__(self, step_budget: StepBudget, endpoint: Endpoint, group: GroupConfig) -> None:
        self.step_budget, self.endpoint = step_budget, endpoint
        self.agent: Agent = step_budget.agent
        self.trackers = make_trackers(step_budget, group)

    def follow(self, group: GroupConfig) -> None:
        """Take up the protocol of a group whose period and message size are known."""
        self.protocol = protocol_class(group)(self.step_budget, self.endpoint, group, self.trackers)

    def state_dict(self) -> tuple[Header, NamedArrays]:
        """Return everything, while the transport is paused. The arrays may be the live ones."""
        agent, agent_arrays = snapshot(self.agent)
        protocol, arrays = self.protocol.state_dict()
        arrays |= in_folder("agent", agent_arrays) | in_folder("port", self.endpoint.state_dict())
        for number, tracker in enumerate(self.trackers):
            arrays |= in_folder(f"share{number}", tracker.state_dict())
        return {"agent": agent, "protocol": protocol, "pace": self.step_budget.state_dict()}, arrays

    def load_state_dict(self, header: Header, saved: Arrays) -> None:
        """Undo `state_dict`, in a worker that has not learned yet."""
        upgraded = restore(self.agent, header["agent"], saved.within("agent"))
        saved = follow_tables(saved, self.agent.parameters(), upgraded)
        for number, tracker in enumerate(self.trackers):
            tracker.load_state_dict(saved.within(f"share{number}"))
        self.endpoint.load_state_dict(saved.within("port"))
        self.step_budget.load_state_dict(header["pace"])
        self.protocol.load_state_dict(header["protocol"], saved)
