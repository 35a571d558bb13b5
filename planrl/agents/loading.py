"""Makes an agent from its file, in the user's environment or in a stand-in for one."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium

from planrl.agents.archive import Arrays, Header, read_archive
from planrl.agents.saving import AGENT_CLASSES, check_header, restore, saved_arguments
from planrl.agents.symbolic.probe import Probe, ProbedStandIn
from planrl.domains.adapter import Env, numbered_actions
from planrl.domains.key_order import in_key_order
from planrl.domains.stand_in import StandIn, from_json, from_summaries
from planrl.errors import InputError


def load(path: str | Path, env: Env | None = None, **given: Any) -> Any:
    """Open a saved agent.

    Args:
        path: The file that `save` wrote.
        env: Where the agent is to go on learning. Without one it acts, plans, reports and is
            evaluated in an environment that you name, but `learn` raises an `InputError`.
        **given: A file holds no code, so a PlanQ or HSMQ agent is given its `model=` again.

    Returns:
        A `QLearning`, `Sarsa`, `PlanQ` or `HSMQ`: whichever was saved.

    Raises:
        InputError: The file is damaged, is for another task, or needs an environment.

    Example:
        action = planrl.load("taxi.planrl", model=model).act(observation)
    """
    if env is not None:
        numbered_actions(env)  # An unusable environment is no fault of the file.
    header, arrays = read_archive(path, "agent")
    check_header(header, arrays)
    name, arguments = header["agent"], saved_arguments(header)
    if name not in AGENT_CLASSES:
        raise InputError(f"{path} holds a kind of agent that this release lacks: {name}")
    kind = getattr(import_module("planrl"), name)
    if fixed := sorted(arguments.keys() & given.keys()):
        raise InputError(f"{path} fixes {fixed[0]}, so load cannot take it")
    if "model" in inspect.signature(kind).parameters and "model" not in given:
        raise InputError(
            f"{path} holds a {name} agent, which needs its model again: model= or --model"
        )
    try:
        inspect.signature(kind).bind(env, **arguments, **given)
    except TypeError as error:
        raise InputError(f"{path} holds a {name} agent: {error}") from None
    if env is None:
        env = _stand_in(header, arrays, has_model="model" in given)
    try:
        agent = kind(in_key_order(env, header.get("keys", [])), **arguments, **given)
    except InputError as error:
        task = header["task"].get("environment")
        known_as = f" ({task})" if task else ""
        raise InputError(f"{path} was saved for another task{known_as}: {error}") from None
    restore(agent, header, arrays)
    return agent


def _stand_in(header: Header, saved: Arrays, has_model: bool) -> Env:
    """Return an environment that has what the file says of the real one, and cannot run."""
    task, needs = header["task"], f"{saved.origin} needs its environment, as in load(path, env)"
    if "normalization/obs_rms0/mean" in saved:
        raise InputError(f"{needs}: it sees observations through NormalizeObservation")
    if "operators" in task and "memory/probe" not in saved:
        raise InputError(f"{needs}, since it is of format 1; once saved again, it needs none")
    try:
        described = header.get("spaces") or from_summaries(task["observations"], task["actions"])
        observations, actions = (from_json(each) if each else None for each in described)
    except Exception as error:  # Gymnasium's spaces raise almost anything
        raise saved.damaged(f"its spaces make no sense: {error}") from None
    if has_model and observations is None:
        observations = gymnasium.Space()  # A model's functions read observations of any kind.
    if observations is None or actions is None:
        raise InputError(f"{needs}: the file does not describe its spaces")
    if has_model or "spaces" not in header:
        task["observations"] = None  # Their summary would differ, with no real one to compare.
    if "operators" in task:
        return ProbedStandIn(observations, actions, Probe.load(saved.within("memory")))
    return StandIn(observations, actions, task.get("environment"))
