"""The episode under way, as a resumed run needs it, and the upgrade of a file of format 1."""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.planq.classic.loop import Loop
from planrl.agents.planq.engine import Engine
from planrl.agents.planq.transition import IDLE
from planrl.agents.saved_fields import fields, load_fields
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import begin_attempt, update_symbolic_state
from planrl.agents.symbolic.value_keys import value_key
from planrl.planning.replanning import State

_LOOP = "idle_steps deadline explored"
_EXECUTOR = "steps dead_end predicted_key"
_TIMES = "since", "moved_in", "done_in"

# What format 1 has of the report's counts, and of a Tiled skill.
_COUNTS = "key", "idle_episodes", "endings"
_COUNTS_BY_LITERAL = "broken", "ever_added", "ever_deleted"
_SARSA_RULE = "traced", "traces", "tiles", "fade", "pending", "largest_reward", "action"


def episode_state(loop: Loop) -> NamedArrays:
    executor, symbolic, plan = loop.executor, loop.executor.symbolic, loop.executor.plan
    origin, observer = executor.plan_maker.origin, executor.plan_maker.observer
    episode = {
        "goal": _goal_key(observer),
        "plan": np.pad(plan.remaining(), (plan.position, 0)),
        "position": plan.position,
        "origin": np.zeros(0, np.int32) if origin is None else origin.atoms,
        **fields(loop, _LOOP),
        **fields(executor, _EXECUTOR),
    }
    if symbolic.is_extended:
        # Times are kept as ages, since a loaded agent counts its updates afresh.
        episode |= {name: symbolic.updates - getattr(symbolic.extended, name) for name in _TIMES}
    return {
        "task": np.array(_task_key(observer)),
        **fields(executor, "last_schema"),
        **in_folder("episode", episode if loop.simulator.running else {}),
    }


def resume_episode(loop: Loop, saved: Arrays) -> bool:
    """Take `episode_state` back, and return whether the episode goes on."""
    executor, symbolic = loop.executor, loop.executor.symbolic
    observer, operators = executor.plan_maker.observer, symbolic.operators
    if saved.take("task", np.int64) != _task_key(observer):
        return False
    load_fields(executor, "last_schema", saved)
    if not loop.simulator.running:
        return False
    saved = saved.within("episode")
    if observer.python:
        observer.python.begin_learning_episode()
    update_symbolic_state(symbolic)
    if observer.operators is not operators or saved.take("goal", np.int64) != _goal_key(observer):
        return False
    plan = executor.plan
    steps = saved.take("plan", np.int32, (None,), below=operators.strips.operator_count)
    plan.reserve(max(len(steps), len(plan.steps)))
    plan.steps[: len(steps)], plan.length = steps, len(steps)
    plan.position = int(saved.take("position", np.int64, below=len(steps) + 1))
    begin_attempt(symbolic, int(steps[plan.position]) if plan.position < len(steps) else IDLE)
    origin = saved.take("origin", np.int32, (None,), below=operators.strips.atom_count)
    executor.plan_maker.origin = State(np.unique(origin)) if len(steps) else None
    load_fields(loop, _LOOP, saved)
    load_fields(executor, _EXECUTOR, saved)
    if symbolic.is_extended:
        load_fields(symbolic.extended, " ".join(_TIMES), saved)
        for name in _TIMES:
            setattr(symbolic.extended, name, symbolic.updates - getattr(symbolic.extended, name))
    return True


def _task_key(observer: Observer) -> int:
    """A domain that was edited may have the same operators, with other conditions or effects."""
    return value_key([observer.operators.task_key, observer.operators.literals_key])


def _goal_key(observer: Observer) -> int:
    return value_key(sorted(observer.labeller.goal.get().tolist()))


def from_format_1(saved: Arrays, engine: Engine) -> Arrays:
    """Keep the weights and the report's counts. `engine` is new, and fills in the rest."""
    old = saved.within("memory")
    memory: dict[str, Any] = engine.state_dict()
    fits = all(old.raw(f"task/{n}").shape == memory[f"task/{n}"].shape for n in _COUNTS_BY_LITERAL)
    names = _COUNTS + _COUNTS_BY_LITERAL * fits
    memory |= {f"task/{name}": old.raw(f"task/{name}") for name in names}
    # Format 1 has a first table even if no operator uses it, and then one for each Tiled skill.
    tables, has_first = {}, engine.skills[0].kind == "classic"
    tiled = [number for number, skill in enumerate(engine.skills) if skill.kind == "tiled"]
    for count, number in enumerate(tiled):
        memory |= {f"skill{number}/{n}": old.raw(f"tiled{count}/{n}") for n in _SARSA_RULE}
        for name in ("keys", "weights", "visits", "changes"):
            tables[f"table{count + has_first}/{name}"] = saved.raw(f"table{count + 1}/{name}")
    return saved.updated(tables | in_folder("memory", memory))
