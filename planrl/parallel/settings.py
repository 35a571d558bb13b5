"""What a group does, and for how long. Plain data: importing this loads nothing heavy."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from planrl.arguments import check_float, check_int
from planrl.errors import InputError

AUTO = "auto"

ALL_REDUCE_METHODS = ("min", "max", "mean", "visit-count")
ASYNCHRONOUS_METHODS = ("async", "abs-async")
METHODS = (AUTO, "best-of", *ALL_REDUCE_METHODS, "selective", *ASYNCHRONOUS_METHODS)
COMBINATIONS = ("sum", "capped-sum", "largest", "mean", "weighted-mean")
UPDATES = ("add", "cancel", "filter", "filter-cancel", "compose")
SCHEDULES = ("uniform", "staggered", "exponential")
TOPOLOGIES = (AUTO, "direct", "tree")
TRANSPORTS = (AUTO, "simulated", "threads", "processes", "mpi")

# The methods to which each option belongs.
OWNERS = {
    "combination": ("selective",),
    "update": ("async",),
    "schedule": ASYNCHRONOUS_METHODS,
    "limit": ("max",),
}

MOST_AGENTS = 16_384

# A day: far below where the simulated clock would overflow.
_LONGEST_DELAY_SECONDS = 86_400


class Default(str):
    """An option's value when the user has given none.

    The same word, given, implies a method, or fixes a transport that `auto` might have changed.
    """


FORMAT_1_UPDATE = Default("filter-cancel")
"""The default of the release that wrote format 1. Work that began with it keeps it to its end."""


def _require_positive(name: str, value: Any) -> None:
    if check_float(name, value) <= 0:
        raise InputError(f"{name} must be more than zero, found {value!r}")


def _require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, found {value!r}")


@dataclass(frozen=True)
class Network:
    """A model of a cluster, which drives the simulated transport's virtual clock.

    Sending b bytes to one agent occupies the sender for latency + b / bandwidth, and the message
    arrives at the end of that time (Hockney's model).

    Args:
        step_seconds: The time that an agent takes to learn from one step.
        latency_seconds: What each message costs, however short.
        bytes_per_second: The bandwidth.

    Example:
        planrl.train_group(make_agent, 10**5, agents=16, network=planrl.Network(1e-6, 5e-5, 1e8))
    """

    step_seconds: float
    latency_seconds: float
    bytes_per_second: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            _require_positive(name, value)
        slowest = max(self.step_seconds, self.latency_seconds, 1 / self.bytes_per_second)
        if slowest > _LONGEST_DELAY_SECONDS:
            raise InputError(
                f"a step, the latency and a byte may each take up to {_LONGEST_DELAY_SECONDS:,} "
                f"seconds, found {slowest:g}"
            )

    @property
    def entry_seconds(self) -> float:
        """The time to rank or merge one entry: 57 ns against a 3 us step in Grounds 4.7.1."""
        return self.step_seconds / 50


NETWORKS = {
    # Grounds 4.3 and 4.7.1 give the bandwidth and the step; the latency is typical of TCP then.
    "ethernet": Network(step_seconds=3e-6, latency_seconds=100e-6, bytes_per_second=12.5e6),
    # Grounds 6.5 gives the bandwidth and the latency; the step is scaled to the faster processor.
    "infiniband": Network(step_seconds=1e-6, latency_seconds=2e-6, bytes_per_second=1.25e9),
}


@dataclass(frozen=True)
class LearningBudget:
    """How long each agent learns: a number of steps, or of seconds."""

    steps: int | None = None
    seconds: float | None = None
    decays: bool = True
    """Whether the step size and the rate of exploration fall to zero over the budget."""

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.seconds is None):
            raise InputError("give a budget in steps or in seconds, and not both")
        if self.steps is None:
            _require_positive("seconds", self.seconds)
        else:
            object.__setattr__(self, "steps", check_int("steps", self.steps, most=2**59))


@dataclass(frozen=True)
class GroupConfig:
    """How many agents learn together, and how they share what they learn."""

    agents: int | None = None
    """By default one for each MPI rank, or just one."""
    method: str = AUTO
    """`auto` is the method of any option below that is given. Otherwise it is async for up to 16
    agents, and for more selective, along a tree."""
    transport: str = AUTO
    period: int | str = AUTO
    """Steps that an agent takes between two of its exchanges."""
    message_size: int | str = AUTO
    """The most changes that an agent sends at once, for the methods that select."""
    combination: str = Default("capped-sum")
    """How `selective` combines several changes to one weight."""
    update: str = Default("compose")
    """How `async` takes in a change."""
    schedule: str = Default("staggered")
    """When the asynchronous methods broadcast."""
    topology: str = AUTO
    """`direct` sends to every other agent; a `tree` takes at most 2 log2(agents) messages."""
    limit: float | None = None
    """`max` shares only weights above this: by default twice a positive initial weight."""
    tolerance: float = 1e-4
    """A change of less than this share of its weight is not selected."""
    network: Network | str | None = None
    """A `Network`, or the name of one, for the simulated transport."""

    def __post_init__(self) -> None:
        if self.agents is not None:
            object.__setattr__(self, "agents", check_int("agents", self.agents, 1, MOST_AGENTS))
        for name in ("period", "message_size"):
            if getattr(self, name) != AUTO:
                object.__setattr__(self, name, check_int(name, getattr(self, name), least=1))
        _require_choice("method", self.method, METHODS)
        _require_choice("transport", self.transport, TRANSPORTS)
        _require_choice("combination", self.combination, COMBINATIONS)
        _require_choice("update", self.update, UPDATES)
        _require_choice("schedule", self.schedule, SCHEDULES)
        _require_choice("topology", self.topology, TOPOLOGIES)
        check_float("tolerance", self.tolerance, 0, 1)
        if self.limit is not None:
            check_float("limit", self.limit)
        for option in self._given_options():
            owners = " and ".join(OWNERS[option])
            if self.method == AUTO and self.implied_method not in OWNERS[option]:
                raise InputError(
                    f"{option} is an option of {owners}, and {self._given_options()[0]} of "
                    f"{self.implied_method}: leave one out, or choose a method"
                )
            changed = getattr(self, option) not in (getattr(GroupConfig, option), FORMAT_1_UPDATE)
            if changed and self.method not in (AUTO, *OWNERS[option]):
                raise InputError(f"{option} is an option of {owners}, not of {self.method}")
        if self.topology == "tree" and self.method in ASYNCHRONOUS_METHODS:
            raise InputError(f"{self.method} broadcasts directly; for a tree, use selective")
        if self.cluster and self.transport not in (AUTO, "simulated"):
            raise InputError(f"a network model needs the simulated transport, not {self.transport}")

    @property
    def implied_method(self) -> str | None:
        """The method that the given options belong to, whatever their values."""
        return next((OWNERS[option][0] for option in self._given_options()), None)

    @property
    def cluster(self) -> Network | None:
        """The network model, if there is one."""
        if self.network is None or isinstance(self.network, Network):
            return self.network
        _require_choice("network", self.network, NETWORKS)
        return NETWORKS[self.network]

    @property
    def shares(self) -> bool:
        """Whether the agents send each other anything."""
        return self.agents != 1 and self.method != "best-of"

    @property
    def selects(self) -> bool:
        """Whether a message holds only the largest changes."""
        return self.shares and self.method not in ALL_REDUCE_METHODS

    def _given_options(self) -> list[str]:
        values = {option: getattr(self, option) for option in OWNERS}
        return [option for option, value in values.items() if not isinstance(value, Default | None)]
