"""What a saved PlanQ agent holds beside its tables. docs/file-formats.md lists the arrays.

Skills are kept by key and suit any problem. What is kept by ground operator returns only to the
same ground task, and the plan under way only with its episode.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.keys import note
from planrl.agents.memory import recall_scalars, scalars
from planrl.agents.planq import replay as replaying
from planrl.agents.planq.costs import families
from planrl.agents.planq.experience import relink
from planrl.agents.planq.monitor import IDLE
from planrl.agents.planq.replay import Replay
from planrl.agents.symbolic.perception import look
from planrl.agents.symbolic.value_keys import value_key
from planrl.jit import Ints

if TYPE_CHECKING:
    from planrl.agents.planq.agent import PlanQ

_ATTEMPTS = ("idle_episodes", "endings", "broken", "ever_added", "ever_deleted")
_EXPLORER = "first_bar searches steps_allowed"
_MONITOR = "attempt_steps dead_end"
_BEHAVIOUR = "greedy_steps allowed_steps quiet_steps surplus may_explore state repeats"


def remember(agent: "PlanQ") -> NamedArrays:
    arrays = in_folder(
        "skills", _skills(agent.replay) | scalars(agent.learner.behaviour, _BEHAVIOUR)
    )
    arrays["starts"] = agent.learner.starts
    arrays |= in_folder("task", _by_operator(agent)) | in_folder("episode", _episode(agent))
    for index, rule in enumerate(agent.tiled.rules.values()):
        arrays |= in_folder(f"tiled{index}", rule.memory())
    return arrays


def recall(agent: "PlanQ", memory: Arrays) -> None:
    _fill({"starts": agent.learner.starts}, memory)
    _recall_skills(agent.replay, memory.within("skills"))
    recall_scalars(agent.learner.behaviour, _BEHAVIOUR, memory.within("skills"))
    for index, rule in enumerate(agent.tiled.rules.values()):
        rule.recall(memory.within(f"tiled{index}"))
    if memory.take("task/key", np.int64) != agent.operators.task_key:
        agent.simulator.running = False
        return
    _recall_by_operator(agent, memory.within("task"))
    if agent.simulator.running:
        _recall_episode(agent, memory.within("episode"))


def _by_state(replay: Replay) -> NamedArrays:
    count = replay.experience.states.count
    return {
        "values": replay.values.values[:count],
        "entries": replay.costs.entries[:count],
        "promise": replay.explorer.promise.values[:count],
        "marks": replay.explorer.marks[:count],
        "last_source": replay.aliasing.last_source[:count],
        "last_edge": replay.aliasing.last_edge[:count],
        "surprises": replay.aliasing.surprises[:count],
        "comparisons": replay.aliasing.comparisons,
    }


def _skills(replay: Replay) -> dict[str, Any]:
    experience, values, entered = replay.experience, replay.values, replay.costs.entry_states
    return {
        "keys": experience.states.keys[: experience.states.count],
        "schemas": experience.schemas[: experience.states.count],
        **_by_state(replay),
        "entry_states": entered.slots[: entered.length],
        "ball": replay.explorer.ball[: replay.explorer.ball_size],
        "destination": replay.explorer.destination,
        "search_credit": replay.explorer.credit,
        "heap": values.heap[: values.heap_size],
        "priorities": values.priorities[: values.heap_size],
        **scalars(replay, "backup_credit"),
        **scalars(replay.explorer, _EXPLORER),
    }


def _recall_skills(replay: Replay, saved: Arrays) -> None:
    experience, values = replay.experience, replay.values
    schema_count, action_count = len(experience.uncertain), experience.tries.shape[1]
    keys = saved.take("keys", np.int64, (None,))
    events = experience.tallies.events[: len(experience.tallies)]
    known = np.isin(events[:, 0], range(schema_count)) & np.isin(events[:, 2], range(action_count))
    if not known.all():
        raise saved.damaged("a transition has an unknown operator or action")
    replay.reserve(len(keys) + 2 * len(events))
    relink(experience, keys, saved.take("schemas", np.int32, keys.shape, below=schema_count))
    count = experience.states.count
    _fill(_by_state(replay), saved)
    for state in saved.take("entry_states", np.int64, (None,), below=count).tolist():
        note(replay.costs.entry_states, state)
    recall_scalars(replay, "backup_credit", saved)
    heap = _distinct_states(saved, "heap", count)
    values.heap_size = len(heap)
    values.heap[: len(heap)], values.queued[heap] = heap, True
    values.priorities[: len(heap)] = saved.take("priorities", np.float64, heap.shape)

    explorer, ball = replay.explorer, _distinct_states(saved, "ball", count)
    explorer.ball[: len(ball)], explorer.ball_size = ball, len(ball)
    explorer.destination = int(saved.take("destination", np.int64, below=count))
    explorer.credit = int(saved.take("search_credit", np.int64))
    recall_scalars(explorer, _EXPLORER, saved)


def _distinct_states(saved: Arrays, name: str, count: int) -> Ints:
    states = saved.take(name, np.int64, (None,), below=count)
    if len(np.unique(states)) < len(states):
        raise saved.damaged(f"its {name} lists a state twice")
    return states


def _tallied_by_operator(agent: "PlanQ") -> NamedArrays:
    attempts = {name: getattr(agent.learner.attempts, name) for name in _ATTEMPTS}
    return {
        **attempts,
        "troubles": agent.replay.costs.troubles,
    }


def _by_operator(agent: "PlanQ") -> dict[str, Any]:
    costs, entries = agent.replay.costs, agent.tiled.entries
    return {
        "key": agent.operators.task_key,
        **_tallied_by_operator(agent),
        "families": families(costs),
        "entrants": costs.entrants[: agent.replay.experience.states.count] + 1,
        "tiled_operators": np.array(list(entries), np.int64),
        "tiled_entries": np.concatenate([np.zeros(0), *entries.values()]),
        "costs": agent.desk.replanner.costs,
        "costs_due": agent.pricing.due,
        "last_schema": agent.desk.monitor.last_schema,
    }


def _recall_by_operator(agent: "PlanQ", saved: Arrays) -> None:
    costs, states = agent.replay.costs, agent.replay.experience.states.count
    count = len(costs.parents)
    _fill(_tallied_by_operator(agent), saved)
    costs.parents[:] = saved.take("families", np.int64, (count,), below=count)
    if np.any(costs.parents[costs.parents] != costs.parents):
        raise saved.damaged("its operators' families make no sense")
    costs.entrants[:states] = saved.take("entrants", np.int64, (states,), below=count + 1) - 1
    agent.tiled.recall_entries(
        saved.take("tiled_operators", np.int64, (None,), below=count).tolist(),
        saved.take("tiled_entries", np.float64, (None,)),
    )
    agent.desk.replanner.set_costs(saved.take("costs", np.float64, (count,), below=np.inf))
    agent.pricing.due = int(saved.take("costs_due", np.int64))
    recall_scalars(agent.desk.monitor, "last_schema", saved)


def _episode(agent: "PlanQ") -> dict[str, Any]:
    monitor, origin = agent.desk.monitor, agent.desk.origin
    return {
        "plan": monitor.plan.steps[: monitor.plan.length],
        "position": monitor.plan.position,
        "origin": np.zeros(0, np.int32) if origin is None else origin,
        "goal": value_key(sorted(monitor.perception.senses.goal.get().tolist())),
        **scalars(monitor, _MONITOR),
        **scalars(agent.learner, "aimless_steps"),
        "action": max(agent.learner.behaviour.action, 0),
        "observation_key": agent.learner.behaviour.observation_key,
    }


def _recall_episode(agent: "PlanQ", saved: Arrays) -> None:
    monitor, strips = agent.desk.monitor, agent.operators.strips
    plan, perception = monitor.plan, monitor.perception
    look(perception)
    if saved.take("goal", np.int64) != value_key(sorted(perception.senses.goal.get().tolist())):
        agent.simulator.running = False
        return
    steps = saved.take("plan", np.int32, (None,), below=strips.operator_count)
    plan.reserve(len(steps))
    plan.steps[:], plan.length = steps, len(steps)
    plan.position = int(saved.take("position", np.int64, below=len(steps) + 1))
    monitor.operator = int(plan.remaining()[0]) if plan.position < plan.length else IDLE
    origin = saved.take("origin", np.int32, (None,), below=strips.atom_count)
    agent.desk.origin = np.unique(origin) if len(steps) else None
    recall_scalars(monitor, _MONITOR, saved)
    recall_scalars(agent.learner, "aimless_steps", saved)
    agent.learner.behaviour.action = int(saved.take("action", np.int64, below=len(agent.actions)))
    agent.learner.behaviour.observation_key = int(saved.take("observation_key", np.int64))
    if not agent.classic:
        replaying.locate(agent.replay, perception)
        agent.replay.applicable_in[perception.applicable.get()] = perception.revision


def _fill(arrays: NamedArrays, saved: Arrays) -> None:
    for name, array in arrays.items():
        array[...] = saved.take(name, array.dtype, array.shape)
