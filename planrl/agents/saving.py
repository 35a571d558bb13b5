"""Saving and loading agents. docs/file-formats.md describes the file."""

import inspect
import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from planrl.agents.archive import (
    Arrays,
    Header,
    NamedArrays,
    in_folder,
    read_archive,
    write_archive,
)
from planrl.agents.base import Agent
from planrl.agents.flat import FlatAgent
from planrl.agents.saved_fields import fields, load_totals
from planrl.agents.saved_tables import load_table, table_arrays
from planrl.domains.adapter import Env, compiled_core, numbered_actions
from planrl.domains.key_order import in_key_order, key_order
from planrl.domains.normalization import set_statistics, statistics
from planrl.domains.simulator import update_mask
from planrl.domains.stand_in import StandIn, from_json, from_summaries, to_json
from planrl.errors import InputError

# The only classes that a file can name, with their modules.
_AGENTS = {
    "HSMQ": "planrl.agents.hsmq.agent",
    "PlanQ": "planrl.agents.planq.agent",
    "QLearning": "planrl.agents.q_learning",
    "Sarsa": "planrl.agents.sarsa",
}

_HEADER_FIELDS = {"agent": str, "seed": int, "rank": int, "settings": dict, "task": dict}
_SAVED_EPISODES = 100_000
_TOTALS = "steps episodes finished_steps finished_return"
_EPISODE = "running terminated reward episode_steps episode_return"


def save(agent: Agent, path: str | Path) -> None:
    """Write `agent` to one file, atomically."""
    write_archive(path, "agent", *snapshot(agent))


def load(path: str | Path, env: Env | None = None, **given: Any) -> Any:
    """Return a saved agent.

    Args:
        path: The file that `save` wrote.
        env: Where the agent is to go on learning. Without one it can only act.
        **given: A file holds no code, so a PlanQ or HSMQ agent is given its `model=` again.

    Raises:
        InputError: The file is damaged, or is for another task.

    Example:
        action = planrl.load("taxi.planrl").act(observation)
    """
    if env is not None:
        numbered_actions(env)  # An unusable environment is no fault of the file.
    header, arrays = read_archive(path, "agent")
    _check_fields(header, arrays)
    env = _stand_in(header, arrays) if env is None else env
    name = header["agent"]
    if name not in _AGENTS:
        raise InputError(f"{path} holds a kind of agent that this release lacks: {name}")
    kind = getattr(import_module(_AGENTS[name]), name)
    arguments = _arguments(header)
    if fixed := sorted(arguments.keys() & given.keys()):
        raise InputError(f"{path} fixes {fixed[0]}, so load cannot take it")
    try:
        inspect.signature(kind).bind(env, **arguments, **given)
    except TypeError as error:
        raise InputError(f"{path} holds a {name} agent: {error}") from None
    try:
        agent = kind(in_key_order(env, header.get("keys", [])), **arguments, **given)
    except InputError as error:
        task = header["task"].get("environment")
        known_as = f" ({task})" if task else ""
        raise InputError(f"{path} was saved for another task{known_as}: {error}") from None
    restore(agent, header, arrays)
    return agent


def rebuild(
    kind: Callable[..., Agent], env: Env, given: dict[str, Any], header: Header, arrays: NamedArrays
) -> Agent:
    """Return a new agent made from a snapshot."""
    agent = kind(env, **_arguments(header), **given)
    restore(agent, header, arrays)
    return agent


def snapshot(agent: Agent) -> tuple[Header, NamedArrays]:
    """Return all that `restore` needs, changing nothing. The arrays may be the agent's own."""
    simulator = agent.simulator
    arrays = {"rng": agent.rng, **in_folder("memory", agent.state_dict())}
    for number, table in enumerate(agent.parameters()):
        arrays |= in_folder(f"table{number}", table_arrays(table))
    place = fields(simulator, f"{_TOTALS} {_EPISODE}")
    arrays |= in_folder("simulator", {**place, "state": simulator.state, "rng": simulator.rng})
    if agent.series_start:
        arrays["series_start"] = np.array(agent.series_start)
    moments = statistics(agent.env)
    arrays |= in_folder("normalization", {k: v.astype(np.float64) for k, v in moments.items()})
    if len(history := simulator.log.latest(_SAVED_EPISODES)):
        arrays["history"] = np.array(list(vars(history).values()), np.float64)
    header = {
        "agent": _name(agent),
        "seed": agent.seed,
        "rank": agent.rank,
        "settings": agent.settings(),
        "task": agent.signature(),
        "keys": key_order(simulator.source.flattener.space),
        "spaces": [to_json(agent.env.observation_space), to_json(agent.env.action_space)],
        # A signal handler may save in the middle of a step, from which no episode can go on.
        "dynamics": None if agent.turn.progress else _dynamics(agent),
    }
    return header, arrays


def restore(agent: Agent, header: Header, arrays: Arrays | NamedArrays) -> None:
    """Put a snapshot into a new agent that was made with the same settings."""
    saved = arrays if isinstance(arrays, Arrays) else Arrays(arrays, "the snapshot")
    _check_fields(header, saved)
    _check_task(header, agent, saved.origin)
    adopt_settings(agent, header)
    saved = agent.upgrade(saved)
    agent.rng[:] = saved.take("rng", np.uint64, (1,))
    for number, table in enumerate(agent.parameters()):
        load_table(table, saved.within(f"table{number}"))
    _recall_simulator(agent, header, saved.within("simulator"))
    agent.load_state_dict(saved.within("memory"))
    if "history" in saved:
        _recall_history(agent, saved)
    if "series_start" in saved:
        agent.series_start = saved.take("series_start", np.int64, below=agent.steps + 1).item()
    _recall_statistics(agent.env, saved.within("normalization"))


def adopt_settings(agent: Agent, header: Header) -> bool:
    """Give a new flat agent the settings of a snapshot, and tell whether that replaced its tables.

    Format 1 had other defaults, so the call that made a saved agent may now make another.
    """
    if not isinstance(agent, FlatAgent) or header["agent"] != _name(agent):
        return False
    own, saved = json.loads(json.dumps([agent.settings(), header["settings"]]))
    if own != saved:
        agent.remake(**_arguments(header))
    return bool(own != saved)


def _stand_in(header: Header, saved: Arrays) -> Env:
    """Return an environment that has the saved spaces, and nothing else."""
    task, needs = header["task"], f"{saved.origin} needs its environment, as in load(path, env)"
    if "normalization/obs_rms0/mean" in saved:
        raise InputError(f"{needs}: it sees observations through NormalizeObservation")
    if "operators" in task:
        raise InputError(f"{needs}: a model's label is tried out on one")
    try:
        described = header.get("spaces") or from_summaries(task["observations"], task["actions"])
        if None not in described:
            observations, actions = map(from_json, described)
            if "spaces" not in header:
                task["observations"] = None  # which are all of one type in a Box
            return StandIn(observations, actions, task.get("environment"))
    except Exception as error:  # Gymnasium's spaces raise almost anything
        raise saved.damaged(f"its spaces make no sense: {error}") from None
    raise InputError(f"{needs}: the file does not describe its spaces")


def _arguments(header: Header) -> dict[str, Any]:
    return {"seed": header["seed"], "rank": header["rank"], **header["settings"]}


def _name(agent: Agent) -> str:
    names = [kind.__name__ for kind in type(agent).__mro__]
    return next((name for name in names if name in _AGENTS), names[0])


def _dynamics(agent: Agent) -> str | None:
    """Identify the environment in which an episode can go on. One in Python cannot be saved."""
    core = compiled_core(agent.env)
    return f"{core.fingerprint()}, limit {agent.simulator.episode_limit}" if core else None


def _check_fields(header: Header, saved: Arrays) -> None:
    for field, kind in _HEADER_FIELDS.items():
        if not isinstance(header.get(field), kind):
            raise saved.damaged(f"its header has no {field}")
    keys = header.get("keys", [])
    if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
        raise saved.damaged("its header's keys are not a list of names")


def _check_task(header: Header, agent: Agent, origin: str) -> None:
    if header["agent"] != _name(agent):
        raise InputError(f"{origin} holds a {header['agent']} agent, not a {_name(agent)}")
    saved = {**header["task"], "keys": header.get("keys") or None}
    keys = key_order(agent.simulator.source.flattener.space)
    for aspect, found in {**agent.signature(), "keys": keys or None}.items():
        expected = saved.get(aspect)
        if None not in (expected, found) and expected != found:
            raise InputError(
                f"{origin} was saved for another task: expected {aspect} {expected}, found {found}"
            )


def _recall_simulator(agent: Agent, header: Header, saved: Arrays) -> None:
    simulator, core = agent.simulator, compiled_core(agent.env)
    load_totals(simulator, f"{_TOTALS} episode_steps", saved)
    simulator.rng[:] = saved.take("rng", np.uint64, (1,))
    if core and header.get("dynamics") == _dynamics(agent):
        load_totals(simulator, _EPISODE, saved)
        simulator.state[:] = saved.take("state", np.float64, simulator.state.shape)
        if simulator.running and not core.can_step_from(simulator.state):
            raise saved.damaged("its state lies outside the environment")
        if simulator.running and simulator.may_mask:
            update_mask(simulator)


def _recall_history(agent: Agent, saved: Arrays) -> None:
    table = saved.take("history", np.float64, (4, None))
    ends, _, lengths, _ = table
    if not (np.all(lengths >= 0) and np.all(np.diff(np.r_[0, ends, agent.steps]) >= 0)):
        raise saved.damaged("its history does not add up")
    agent.simulator.log.extend(table)


def _recall_statistics(env: Env, saved: Arrays) -> None:
    own = {name: array for name, array in statistics(env).items() if name in saved}
    taken = {name: saved.take(name, np.float64, array.shape) for name, array in own.items()}
    set_statistics(env, {name: taken[name].astype(own[name].dtype) for name in own})
