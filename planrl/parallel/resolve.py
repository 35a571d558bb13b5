"""Settles the size, transport and topology of a group, and refuses those that cannot work."""

import dataclasses
import gc
import math
import os
from collections.abc import Sequence

from planrl.agents.base import Agent
from planrl.agents.hyperparameters import check_room
from planrl.agents.knowledge import Tallies
from planrl.domains.adapter import compiled_core
from planrl.errors import InputError
from planrl.parallel.job import current_world
from planrl.parallel.launcher import launched_ranks
from planrl.parallel.processes import ProcessTransport
from planrl.parallel.settings import (
    ASYNCHRONOUS_METHODS,
    AUTO,
    Default,
    GroupConfig,
    LearningBudget,
)
from planrl.parallel.simulated import SimulatedTransport
from planrl.parallel.transport import Transport
from planrl.parallel.tuning import untimed
from planrl.parallel.worker_process import CAN_START

# Up to this size, sending selected changes straight to everyone is quicker than a tree.
_LARGEST_DIRECT_GROUP = 16

_WORTH_COLLECTING = 10**6  # entries

_MOST_AUTOMATIC_PROCESSES = 32

# Starting a process takes half a second, which only a run of some length can make up for. An
# exchange between processes takes as long as a few dozen steps of a quick Python environment.
_STEPS_WORTH_A_START, _PERIOD_WORTH_PROCESSES = 2000, 20


def core_count() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def place(group: GroupConfig, budget: LearningBudget, agents: int = 1) -> GroupConfig:
    """Choose the transport, size and method. Outside MPI the size is by default `agents`."""
    transport = group.transport
    if transport == AUTO and launched_ranks() and not group.network:
        transport = "mpi"
    elif transport == AUTO:
        by_the_clock = budget.seconds and not group.network and (group.agents or agents) > 1
        transport = Default("threads" if by_the_clock else "simulated")
    if transport == "mpi":
        agents = current_world(mpi=True).size
        if group.agents not in (None, agents):
            raise InputError(
                f"{group.agents} agents need as many MPI ranks, but there are {agents}: start "
                f"with `mpiexec -n {group.agents}`, leave out --agents, or use --transport "
                "processes, threads or simulated"
            )
    agents = group.agents or agents
    return dataclasses.replace(
        group, transport=transport, agents=agents, method=_method(group, agents)
    )


def _method(group: GroupConfig, agents: int) -> str:
    if group.method != AUTO:
        return group.method
    if group.implied_method:
        return group.implied_method
    large = group.topology == AUTO and agents > _LARGEST_DIRECT_GROUP
    return "selective" if large or group.topology == "tree" else "async"


def gains_from_processes(group: GroupConfig, budget: LearningBudget, agent: Agent) -> bool:
    """Tell whether a group that `auto` has placed in one process should have one for each agent.

    A budget in steps must give the simulated result, so no measured time enters this choice.
    """
    assert group.agents
    if not isinstance(group.transport, Default) or group.network or not agent.simulator.in_python:
        return False
    if core_count() == 1 or not CAN_START or not 1 < group.agents <= _MOST_AUTOMATIC_PROCESSES:
        return False
    # A subclass may hold more than a snapshot brings back from its process.
    if not type(agent).__module__.startswith("planrl."):
        return False
    if budget.steps is None:
        return True
    seldom = not group.shares or int(untimed(group, budget).period) >= _PERIOD_WORTH_PROCESSES
    starts_in_turn = math.ceil((group.agents - 1) / (core_count() - 1))
    return seldom and budget.steps >= _STEPS_WORTH_A_START * starts_in_turn


def make_transport(group: GroupConfig) -> Transport:
    """Return the transport of a group that has been placed."""
    assert group.agents
    if group.transport == "mpi":
        from planrl.parallel.mpi import MpiTransport
        from planrl.parallel.mpi_world import mpi_world

        return MpiTransport(mpi_world())
    if group.transport == "threads":
        from planrl.parallel.threads import ThreadTransport

        return ThreadTransport(group.agents)
    if group.transport == "processes":
        return ProcessTransport(group.agents, in_lockstep=False)
    return SimulatedTransport(group.agents, group.cluster)


def connect(group: GroupConfig, agent: Agent) -> GroupConfig:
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
    size = sum(map(len, agent.parameters()))
    check_room(count * size, f"{count:,} agents x {size:,} entries")
    if count * size > _WORTH_COLLECTING:
        gc.collect()  # tables hold cycles, so those of earlier runs could pile up


def check_own_environments(agents: Sequence[Agent]) -> None:
    """Refuse agents that would step one Python environment between them."""
    envs = [id(agent.env.unwrapped) for agent in agents if not compiled_core(agent.env)]
    if len(set(envs)) < len(envs):
        raise InputError("the agents of a group cannot share an environment: make one for each")
