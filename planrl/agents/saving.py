"""Turns an agent into a header and arrays, and back. docs/file-formats.md describes them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from planrl.agents.archive import Arrays, Header, NamedArrays, in_folder, write_archive
from planrl.agents.knowledge import Knowledge
from planrl.agents.locks import FairLock
from planrl.agents.saved_fields import fields, load_totals
from planrl.agents.saved_tables import load_table, table_arrays
from planrl.domains.adapter import Env, compiled_core
from planrl.domains.key_order import key_order
from planrl.domains.normalization import set_statistics, statistics
from planrl.domains.shapes import OBSERVATION_SHAPE, Shapes, declared_shape
from planrl.domains.simulator import Simulator, update_mask
from planrl.domains.stand_in import from_json, to_json
from planrl.errors import InputError
from planrl.jit import UInts

AGENT_CLASSES = "HSMQ", "PlanQ", "QLearning", "Sarsa"
"""The only classes that a file can name. An agent of a subclass is saved as one of these."""

_HEADER_FIELDS = {"agent": str, "seed": int, "rank": int, "settings": dict, "task": dict}
_FIRST_FORMAT_WITH_RESUME = 3
_SAVED_EPISODES = 100_000
_TOTALS = "steps episodes finished_steps finished_return"
_EPISODE = "running terminated reward episode_steps episode_return"


class Saveable(Protocol):
    """What a snapshot needs of an agent. `planrl.agents.base.Agent` describes each member."""

    resume_version: ClassVar[int]
    env: Env
    seed: int
    rank: int
    rng: UInts
    simulator: Simulator
    fair_lock: FairLock
    series_start: int

    def settings(self) -> dict[str, Any]: ...
    def signature(self) -> dict[str, Any]: ...
    def signature_for(self, saved: Arrays) -> dict[str, Any]: ...
    def parameters(self) -> tuple[Knowledge, ...]: ...
    def state_dict(self) -> NamedArrays: ...
    def upgrade(self, saved: Arrays) -> Arrays: ...
    def load_state_dict(self, saved: Arrays) -> None: ...
    def resume_state(self) -> NamedArrays: ...
    def resume(self, saved: Arrays) -> None: ...


Rebuilt = TypeVar("Rebuilt", bound=Saveable)


def save(agent: Saveable, path: str | Path) -> None:
    """Write `agent` to one file, atomically."""
    write_archive(path, "agent", *snapshot(agent))


def rebuild(
    kind: Callable[..., Rebuilt],
    env: Env,
    given: dict[str, Any],
    header: Header,
    arrays: NamedArrays,
) -> Rebuilt:
    """Return a new agent made from a snapshot."""
    agent = kind(env, **saved_arguments(header), **given)
    restore(agent, header, arrays)
    return agent


def snapshot(agent: Saveable) -> tuple[Header, NamedArrays]:
    """Return all that `restore` needs, changing nothing. The arrays may be the agent's own."""
    simulator = agent.simulator
    arrays = {"rng": agent.rng, **in_folder("memory", agent.state_dict())}
    arrays |= in_folder("resume", {**agent.resume_state(), "version": agent.resume_version})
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
        "agent": _class_name(agent),
        "seed": agent.seed,
        "rank": agent.rank,
        "settings": agent.settings(),
        "task": agent.signature(),
        "keys": key_order(simulator.source.flattener.space),
        "spaces": [to_json(agent.env.observation_space), to_json(agent.env.action_space)],
        # A signal handler may save in the middle of a step, from which no episode can go on.
        "dynamics": None if agent.fair_lock.progress else _dynamics(agent),
    }
    return header, arrays


def restore(agent: Saveable, header: Header, arrays: Arrays | NamedArrays) -> Arrays:
    """Put a snapshot into a new agent with the same settings. Return it in today's format."""
    saved = arrays if isinstance(arrays, Arrays) else Arrays(arrays, "the snapshot")
    check_header(header, saved)
    _check_task(header, agent, saved)
    adopt_settings(agent, header)
    saved = agent.upgrade(saved)
    agent.rng[:] = saved.take("rng", np.uint64, (1,))
    for number, table in enumerate(agent.parameters()):
        load_table(table, saved.within(f"table{number}"))
    _restore_simulator(agent, header, saved.within("simulator"))
    can_resume = _resume_version(saved) == agent.resume_version
    agent.simulator.running &= can_resume
    agent.load_state_dict(saved.within("memory"))
    if can_resume:
        agent.resume(saved.within("resume"))
    if "history" in saved:
        _restore_history(agent, saved)
    if "series_start" in saved:
        agent.series_start = saved.take(
            "series_start", np.int64, below=agent.simulator.steps + 1
        ).item()
    _restore_statistics(agent.env, saved.within("normalization"))
    return saved


def with_resume_part(saved: Arrays) -> Arrays:
    """Offer the `memory` of format 1 or 2, which held the resume state too, as version 1 of it."""
    if saved.format >= _FIRST_FORMAT_WITH_RESUME:
        return saved
    memory = saved.within("memory")
    arrays = {name: memory.raw(name) for name in memory.names()}
    return saved.updated(in_folder("resume", {**arrays, "version": 1}))


def _resume_version(saved: Arrays) -> int | None:
    return int(saved.take("resume/version", np.int64)) if "resume/version" in saved else None


def adopt_settings(agent: Saveable, header: Header) -> bool:
    """Give a new flat agent the settings of a snapshot, and tell whether that replaced its tables.

    Format 1 had other defaults, so the call that made a saved agent may now make another.
    """
    remake = getattr(agent, "remake", None)
    if remake is None or header["agent"] != _class_name(agent):
        return False
    own, saved = json.loads(json.dumps([agent.settings(), header["settings"]]))
    if own != saved:
        remake(**saved_arguments(header))
    return bool(own != saved)


def saved_arguments(header: Header) -> dict[str, Any]:
    """Return the keyword arguments with which the saved agent was made, but for its model."""
    return {"seed": header["seed"], "rank": header["rank"], **header["settings"]}


def _class_name(agent: Saveable) -> str:
    names = [kind.__name__ for kind in type(agent).__mro__]
    return next((name for name in names if name in AGENT_CLASSES), names[0])


def _dynamics(agent: Saveable) -> str | None:
    """Identify the environment in which an episode can go on. One in Python cannot be saved."""
    core = compiled_core(agent.env)
    return f"{core.fingerprint()}, limit {agent.simulator.episode_limit}" if core else None


def check_header(header: Header, saved: Arrays) -> None:
    """Raise an `InputError` if a field is missing, or is of the wrong type."""
    for field, kind in _HEADER_FIELDS.items():
        if not isinstance(header.get(field), kind):
            raise saved.damaged(f"its header has no {field}")
    keys = header.get("keys", [])
    if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
        raise saved.damaged("its header's keys are not a list of names")


def _check_task(header: Header, agent: Saveable, arrays: Arrays) -> None:
    origin = arrays.origin
    if header["agent"] != _class_name(agent):
        raise InputError(f"{origin} holds a {header['agent']} agent, not a {_class_name(agent)}")
    saved = {**header["task"], "keys": header.get("keys") or None}
    keys = key_order(agent.simulator.source.flattener.space)
    signature = agent.signature_for(arrays)
    for aspect, found in {**signature, "keys": keys or None}.items():
        expected = saved.get(aspect)
        if None not in (expected, found) and expected != found:
            raise InputError(
                f"{origin} was saved for another task: expected {aspect} {expected}, found {found}"
            )
    if OBSERVATION_SHAPE in signature:
        # Where a shape was not observed, as in a file of format 2, the spaces tell.
        before = Shapes(saved.get(OBSERVATION_SHAPE), _saved_shape(header, arrays))
        now = Shapes(signature[OBSERVATION_SHAPE], declared_shape(agent.env.observation_space))
        if shapes := before.conflict(now):
            raise InputError(
                f"{origin} was saved for another task: expected {OBSERVATION_SHAPE} {shapes[0]}, "
                f"found {shapes[1]}"
            )


def _saved_shape(header: Header, saved: Arrays) -> str | None:
    try:
        description, _ = header.get("spaces") or (None, None)
        return declared_shape(from_json(description)) if description else None
    except Exception as error:  # Gymnasium's spaces raise almost anything
        raise saved.damaged(f"its spaces make no sense: {error}") from None


def _restore_simulator(agent: Saveable, header: Header, saved: Arrays) -> None:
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


def _restore_history(agent: Saveable, saved: Arrays) -> None:
    table = saved.take("history", np.float64, (4, None))
    ends, _, lengths, _ = table
    if not (np.all(lengths >= 0) and np.all(np.diff(np.r_[0, ends, agent.simulator.steps]) >= 0)):
        raise saved.damaged("its history does not add up")
    agent.simulator.log.extend(table)


def _restore_statistics(env: Env, saved: Arrays) -> None:
    own = {name: array for name, array in statistics(env).items() if name in saved}
    taken = {name: saved.take(name, np.float64, array.shape) for name, array in own.items()}
    set_statistics(env, {name: taken[name].astype(own[name].dtype) for name in own})
