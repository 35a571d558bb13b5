"""The experiments of Grounds (2007) and Kretchmar (2002), as data for `measurements`."""

from typing import Any

from planrl.experiments.measurements import Settings
from planrl.experiments.sweeps import Experiment, Panel
from planrl.parallel.settings import COMBINATIONS, UPDATES


def _each(name: str, *values: Any, **shared: Any) -> dict[str, Settings]:
    """One line for each value of a setting."""
    return {
        value if isinstance(value, str) else f"{name} = {value}": {name: value, **shared}
        for value in values
    }


_GRID: Settings = {"domain": "grid-low"}
_CAR: Settings = {"domain": "mountain-car", "period": 250}

# The first cluster, with the settings of 5.4, and the second, with those of 6.5.
_ETHERNET = {"network": "ethernet", "timed": True}
_GRID_ETHERNET = {**_GRID, **_ETHERNET, "period": 10_000, "message_size": 256}
_INFINIBAND = {"network": "infiniband", "timed": True}
_GRID_INFINIBAND = {**_GRID, **_INFINIBAND, "period": 1000, "message_size": 128}
_CAR_INFINIBAND = {"domain": "mountain-car", **_INFINIBAND, "period": 100, "message_size": 128}

_SIZES = (2, 4, 16)
_FEW_SIZES = {"values": (4, 16)}
_PERIODS = (1000, 4000, 16_000, 64_000, 256_000)


def _speed_up(title: str, base: Settings, lines: dict[str, Settings]) -> Panel:
    return Panel(title, "speed-up", base, lines, "agents", _SIZES, _FEW_SIZES)


def _on_target(title: str, base: Settings, lines: dict[str, Settings], **along: Any) -> Panel:
    """On grid-low a search is good to a factor of two or three, so close rivals meet here too."""
    ((x, values),) = along.items()
    base = {**base, "agents": 16, "seconds": 0.25, "runs": 100}
    return Panel(f"{title}, 16 agents", "on-target", base, lines, x, values, {"runs": 5})


_SECONDS = (0.15, 0.25)

_STEADY_CAR = {**_CAR, "steps": 25_000, "decays": False, "epsilon": 0.05, "episode_limit": 300}
_MERGE_FUNCTIONS = [
    Panel(
        f"{method}, Mountain Car",
        "curve",
        {**_STEADY_CAR, "method": method, "runs": 50},
        _each("agents", 1, 2, 4, 16),
        quick={"runs": 10},
    )
    for method in ("min", "max", "mean", "visit-count")
]

_BEST_OF = [
    _speed_up(base["domain"], base, _each("method", "best-of", "visit-count"))
    for base in (_CAR, {**_GRID, "period": 1000})
]

_PERIOD = [
    Panel(
        title,
        "least",
        {**base, "method": "visit-count"},
        _each("agents", 2, 16),
        "period",
        _PERIODS,
        {"values": _PERIODS[::2]},
    )
    for title, base in [
        ("grid-low, exchanges free", _GRID),
        ("grid-low, simulated Ethernet", {**_GRID, **_ETHERNET}),
    ]
] + [
    _on_target(
        "0.25 s on simulated Ethernet",
        {**_GRID, **_ETHERNET, "method": "visit-count"},
        {"visit-count": {}},
        period=_PERIODS[:4],
    )
]

_SELECTIVE = {**_GRID_ETHERNET, "method": "selective"}
_COMBINATIONS = [
    _speed_up("grid-low, simulated Ethernet", _SELECTIVE, _each("combination", *COMBINATIONS)),
    Panel(
        "16 agents, a period of 10,000",
        "least",
        {**_SELECTIVE, "agents": 16},
        {"capped-sum": {}},
        "message_size",
        (4, 16, 64, 256, 1024, 4096),
        {"values": (16, 256, 4096)},
    ),
    _on_target(
        "combinations", _SELECTIVE, _each("combination", *COMBINATIONS[1:]), seconds=_SECONDS
    ),
    _on_target("0.25 s", _SELECTIVE, {"capped-sum": {}}, message_size=(4, 16, 64, 256, 1024, 4096)),
]

_ASYNC = {**_GRID_ETHERNET, "method": "async"}
_UNIFORM = {"update": "cancel", "schedule": "uniform"}
# Staggered is the default, and so has the same cells as cancel among the updates.
_SCHEDULES = {
    "staggered": {"update": "cancel"},
    **_each("schedule", "exponential", update="cancel"),
}
_UPDATES = [
    _speed_up("updates, grid-low, simulated Ethernet", _ASYNC, _each("update", *UPDATES)),
    _speed_up("schedules, with cancel", _ASYNC, {"uniform": _UNIFORM, **_SCHEDULES}),
    _on_target("updates", _ASYNC, _each("update", *UPDATES[1:]), seconds=_SECONDS),
    _on_target("schedules", _ASYNC, _SCHEDULES, seconds=_SECONDS),
]

_METHODS = _each("method", "visit-count", "selective", "async", "abs-async")
_METHODS["async"]["update"] = "filter-cancel"  # the thesis' own, where the default is ours
_PROTOCOLS = [
    _speed_up("grid-low, simulated Ethernet", _GRID_ETHERNET, _METHODS),
    _speed_up("grid-low, simulated InfiniBand", _GRID_INFINIBAND, _METHODS),
    _speed_up("Mountain Car, simulated InfiniBand", _CAR_INFINIBAND, _METHODS),
]

# HSMQ's policy is only recursively optimal, so the target is one that every agent can reach.
_PLANQ = [
    Panel(
        "Steps to 0.85 optimality",
        "least",
        {"target": 0.85, "steps": 20_000_000, "runs": 5},
        {
            "Q-learning": {"agent": "q", "values": (2, 3, 4)},
            "HSMQ": {"agent": "hsmq"},
            "classic PlanQ, no abstraction": {
                "classic": True,
                "abstraction": False,
                "values": (2, 3, 4),
            },
            "classic PlanQ": {"classic": True},
            "PlanQ": {"steps": 100_000},
        },
        "nr",
        (2, 3, 4, 6, 10),
        {"values": (2, 3, 4), "runs": 3},
    ),
    Panel(
        "Time for 100,000 steps of classic PlanQ",
        "learn_seconds",
        {"classic": True, "steps": 100_000, "runs": 3},
        {
            "GraphPlan, adjacency": {
                "planner": "graphplan",
                "encoding": "adjacency",
                "values": (5, 10, 20),
            },
            "GraphPlan, successor": {"planner": "graphplan"},
            "default planner, adjacency": {"encoding": "adjacency"},
            "default planner, successor": {},
        },
        "nr",
        (5, 10, 20, 40, 70),
        {"values": (5, 10, 20), "runs": 1},
    ),
]

_BANDITS = [
    Panel(title, measure, {"runs": 2000}, _each("agents", 1, 2, 5, 10), quick={"runs": 500})
    for title, measure in [("Reward", "mean_reward"), ("Best arm", "optimal_action_rate")]
]

_SHARING = [
    Panel(
        title,
        measure,
        {"runs": 10_000},
        _each("agents", 2, 10),
        "period",
        (1, 3, 10, 30, 100, 300, 1000),
        {"runs": 500},
    )
    for title, measure in [("Reward", "overall_reward"), ("Best arm", "final_optimal_rate")]
]

_SCALING = [
    Panel(
        "grid-high, exchanges free",
        "speed-up",
        {"domain": "grid-high", "method": "selective", "period": 500, "message_size": 256},
        {"selective": {}, "selective, fewer runs": {"values": (256,), "runs": 5}},
        "agents",
        (2, 4, 8, 16, 32, 64, 128),
        {"values": (4, 16, 64), "runs": 3},
    )
]

EXPERIMENTS = {
    "merge-functions": Experiment("Min, max, mean and visit-count (4.4)", _MERGE_FUNCTIONS),
    "best-of": Experiment("Best-of against merging (4.6)", _BEST_OF),
    "period": Experiment("The merge period (4.8)", _PERIOD),
    "combinations": Experiment("Combination functions and message size (5.3-5.5)", _COMBINATIONS),
    "updates": Experiment("Update functions and schedules (6.2-6.3)", _UPDATES),
    "protocols": Experiment("Synchronous, asynchronous and absolute (6.4-6.5)", _PROTOCOLS),
    "planq": Experiment("PlanQ against Q and HSMQ, and its time (7.4-7.8)", _PLANQ),
    "bandits": Experiment("Parallel bandits (Kretchmar, figure 4)", _BANDITS),
    "sharing": Experiment("Does sharing less often help? (Kretchmar, section 5)", _SHARING),
    "scaling": Experiment("Speed-up from 2 to 256 agents", _SCALING),
}
