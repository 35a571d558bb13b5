"""One agent of a group, with all that goes with it."""

from planrl.agents.archive import Arrays, Header, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.saving import restore, snapshot
from planrl.parallel.pace import Pace
from planrl.parallel.port import Port
from planrl.parallel.protocols import Protocol, make_shares, protocol_class
from planrl.parallel.settings import Group


class Member:
    """Keeps track of changes from the start, but has a protocol only once the group is tuned."""

    protocol: Protocol

    def __init__(self, pace: Pace, port: Port, group: Group) -> None:
        self.pace, self.port = pace, port
        self.agent: Agent = pace.agent
        self.shares = make_shares(pace, group)

    def follow(self, group: Group) -> None:
        """Take up the protocol of a group whose period and message size are known."""
        self.protocol = protocol_class(group)(self.pace, self.port, group, self.shares)

    def state(self) -> tuple[Header, NamedArrays]:
        """Return everything, while the transport is paused. The arrays may be the live ones."""
        agent, agent_arrays = snapshot(self.agent)
        protocol, arrays = self.protocol.state()
        arrays |= in_folder("agent", agent_arrays) | in_folder("port", self.port.state())
        for number, share in enumerate(self.shares):
            arrays |= in_folder(f"share{number}", share.state())
        return {"agent": agent, "protocol": protocol, "pace": self.pace.state()}, arrays

    def restore(self, header: Header, saved: Arrays) -> None:
        """Undo `state`, in a member that has not learned yet."""
        restore(self.agent, header["agent"], saved.within("agent"))
        for number, share in enumerate(self.shares):
            share.restore(saved.within(f"share{number}"))
        self.port.restore(saved.within("port"))
        self.pace.restore(header["pace"])
        self.protocol.restore(header["protocol"], saved)
