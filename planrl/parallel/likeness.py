"""What the members of a group must have in common for their weights to mean the same."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.agents.knowledge import Estimates
from planrl.domains.adapter import Env
from planrl.domains.compiled import CompiledEnv
from planrl.domains.key_order import key_order
from planrl.errors import InputError
from planrl.parallel.settings import GroupConfig, LearningBudget

# These decide how an agent comes by its values, and not what they are values of.
FREE_SETTINGS = "alpha", "epsilon", "lambda_", "planner"


def fingerprint(
    agent: Agent, rank: int, group: GroupConfig, budget: LearningBudget
) -> dict[str, Any]:
    """Return the aspects in which a member must be like the others."""
    if agent.rank != rank:
        raise InputError(f"agent {rank} of the group was made with rank={agent.rank}")
    # MPI ranks that disagreed on these would wait for one another for ever.
    aspects = {**vars(group), **dataclasses.asdict(budget)}
    if not group.shares:
        return aspects
    parts = agent.knowledge()
    weights = [part.weights[: len(part)] for part in parts if isinstance(part, Estimates)]
    return {
        **aspects,
        "kind": type(agent).__name__,
        "seed": agent.seed,
        "task": agent.signature(),
        "observation keys": key_order(agent.simulator.source.flattener.space),
        **{name: value for name, value in agent.settings().items() if name not in FREE_SETTINGS},
        **env_settings(agent.env),
        "table sizes": [len(part) for part in parts],
        "starting weights": [f"{zlib.crc32(each.data):08x}" for each in weights],
    }


def env_settings(env: Env) -> dict[str, str]:
    """Return the settings that are known to define the task, as text.

    The arguments of a user's own Python environment are left out: one may be a port or a log file.
    """
    core = env.unwrapped
    if isinstance(core, CompiledEnv):
        return {"environment": core.fingerprint()}
    if not (core.spec and type(core).__module__.startswith("gymnasium.")):
        return {}
    arguments = sorted(core.spec.kwargs.items())
    shown = [f"{k}={np.asarray(v, object).tolist()}" for k, v in arguments if k != "render_mode"]
    return {"environment": f"{core.spec.id}({', '.join(shown)})"}


def check_alike(fingerprints: Sequence[dict[str, Any]]) -> None:
    """Refuse a group whose members differ."""
    for rank, found in enumerate(fingerprints):
        for aspect, expected in fingerprints[0].items():
            if found.get(aspect, expected) != expected:
                raise InputError(
                    f"the agents of a group must be alike, but agent 0 has {aspect} {expected} "
                    f"and agent {rank} has {found[aspect]}"
                )
