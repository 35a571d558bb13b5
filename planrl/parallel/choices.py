"""Settles the size, transport and topology of a group, and refuses those that cannot work."""

import dataclasses
import gc
from collections.abc import Sequence

from planrl.agents.base import Agent
from planrl.agents.knowledge import Tallies
from planrl.agents.rates import check_room
from planrl.domains.adapter import compiled_core
from planrl.errors import InputError
from planrl.parallel.launcher import launched_ranks
from planrl.parallel.settings import ASYNCHRONOUS_METHODS, AUTO, Budget, Group
from planrl.parallel.simulated import SimulatedTransport
from planrl.parallel.transport import Transport
from planrl.parallel.world import current_world

# Up to this size, sending selected changes straight to everyone is quicker than a tree.
_LARGEST_DIRECT_GROUP = 16

_WORTH_COLLECTING = 10**6  # entries


def place(group: Group, budget: Budget, agents: int = 1) -> Group:
    """Choose the transport, size and method. Outside MPI the size is by default `agents`."""
    transport = group.transport
    if transport == AUTO and launched_ranks() and not group.network:
        transport = "mpi"
    elif transport == AUTO:
        by_the_clock = budget.seconds and not group.network and (group.agents or agents) > 1
        transport = "threads" if by_the_clock else "simulated"
    if transport == "mpi":
        agents = current_world(mpi=True).size
        if group.agents not in (None, agents):
            raise InputError(
                f"{group.agents} agents need as many MPI ranks, but there are {agents}: start "
                f"with `mpiexec -n {group.agents}`, leave out --agents, or use --transport "
                "threads or simulated"
            )
    agents = group.agents or agents
    return dataclasses.replace(
        group, transport=transport, agents=agents, method=_method(group, agents)
    )


def _method(group: Group, agents: int) -> str:
    if group.method != AUTO:
        return group.method
    if group.implied_method:
        return group.implied_method
    large = group.topology == AUTO and agents > _LARGEST_DIRECT_GROUP
    return "selective" if large or group.topology == "tree" else "async"


def make_transport(group: Group) -> Transport:
    """Return the transport of a group that has been placed."""
    assert group.agents
    if group.transport == "mpi":
        from planrl.parallel.mpi import MpiTransport
        from planrl.parallel.mpi_world import mpi_world

        return MpiTransport(mpi_world())
    if group.transport == "threads":
        from planrl.parallel.threads import ThreadTransport

        return ThreadTransport(group.agents)
    return SimulatedTransport(group.agents, group.cluster)


def connect(group: Group, agent: Agent) -> Group:
    """Choose the topology, for a group of agents like this one."""
    assert group.agents
    if not group.shares:
        return group
    has_tallies = any(isinstance(part, Tallies) for part in agent.knowledge())
    if has_tallies and group.method in ("min", "max"):
        raise InputError(
            f"{type(agent).__name__} shares counts of experience, which can only be added, and "
            f"have no {group.method}: choose another method"
        )
    if group.topology != AUTO:
        return group
    tree_wins = group.agents > _LARGEST_DIRECT_GROUP or not group.selects
    synchronous = group.method not in ASYNCHRONOUS_METHODS
    return dataclasses.replace(group, topology="tree" if synchronous and tree_wins else "direct")


def make_room_for(count: int, agent: Agent) -> None:
    """Refuse at once more agents like this one than a process can hold."""
    size = sum(map(len, agent.tables()))
    check_room(count * size, f"{count:,} agents x {size:,} entries")
    if count * size > _WORTH_COLLECTING:
        gc.collect()  # tables hold cycles, so those of earlier runs could pile up


def check_own_environments(agents: Sequence[Agent]) -> None:
    """Refuse agents that would step one Python environment between them."""
    envs = [id(agent.env.unwrapped) for agent in agents if not compiled_core(agent.env)]
    if len(set(envs)) < len(envs):
        raise InputError("the agents of a group cannot share an environment: make one for each")
