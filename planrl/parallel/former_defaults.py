"""Lets an unedited program go on with work that began under the defaults of an earlier release.

Each function returns those `saved` settings that stand in for arguments which were left out.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from planrl.parallel.settings import FORMAT_1_UPDATE, Default

if TYPE_CHECKING:  # The command line must start without importing Numba.
    from planrl.agents.base import Agent

# By class and argument: what `settings` has if it is left out, today and in format 1.
_LEARNER_DEFAULTS: dict[str, dict[str, tuple[float | None, float]]] = {
    "QLearning": {"alpha": (None, 0.4), "epsilon": (None, 1.0), "initial_weight": (None, 0.0)},
    "Sarsa": {
        "alpha": (None, 0.3),
        "epsilon": (None, 0.2),
        "gamma": (0.995, 0.99),
        "lambda_": (0.85, 0.8),
        "initial_weight": (None, 0.0),
    },
}


def former_group_settings(options: Mapping[str, Any], saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return the update of format 1, if the work has it and the group's `options` name none."""
    is_left_out = isinstance(options.get("update", FORMAT_1_UPDATE), Default)
    keeps_it = is_left_out and saved.get("update") == FORMAT_1_UPDATE
    return {"update": FORMAT_1_UPDATE} if keeps_it else {}


def former_learner_settings(
    agent: "Agent", saved: Mapping[str, Any], file_format: int
) -> dict[str, Any]:
    """Return the tiles of formats 1 and 2, and the rates of format 1, that were not given."""
    own, former = agent.settings(), former_tiles(agent, saved) if file_format <= 2 else {}
    for kind in type(agent).__mro__ if file_format == 1 else ():
        for name, defaults in _LEARNER_DEFAULTS.get(kind.__name__, {}).items():
            if (own[name], saved.get(name)) == defaults:
                former[name] = saved[name]
    return former


def former_tiles(agent: "Agent", saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return the saved tiles if `agent` was given none, since the default ones may have changed."""
    is_left_out = getattr(agent, "has_default_tiles", False)
    return {"features": saved.get("features")} if is_left_out else {}
