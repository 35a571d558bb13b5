"""What a saved PlanQ agent holds beside its tables. docs/file-formats.md lists the arrays.

Skills are kept by key and suit any problem. What is kept by ground operator returns only to the
same ground task, and the plan under way only with its episode.
"""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.planq.execution.revision import RevisingExecutor
from planrl.agents.planq.skills.interface import IDLE
from planrl.agents.planq.training import Trainer
from planrl.agents.saved_fields import fields, load_fields
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.scope import Scope, load_seating, to_json
from planrl.agents.symbolic.symbolic_state import (
    SymbolicState,
    begin_attempt,
    update_symbolic_state,
)
from planrl.agents.symbolic.value_keys import value_key
from planrl.planning.replanning import State

_ATTEMPTS = "idle_episodes endings appeared reliability brought_news"
BY_LITERAL = "broken ever_added ever_deleted"
_PRICES = "usual trust surcharges classes instant no_way"
_BY_SCHEMA = "skipped undoes_goals"
_EXECUTOR = "last_schema now discoveries"
_SEARCHES = "searched_at discoveries_then work_owed work_per_step too_long too_long_until"
_ATTEMPT = "steps cost waste ending may_explore deadline exploring searching began_searching"
_TIMES = "since moved_in done_in"
_PLAN = "dead_end predicted_key"
_REVISION = "searchable plans endings foreseen_costs planned_in"


def state_dict(trainer: Trainer) -> NamedArrays:
    arrays = {
        "plans_made": np.array(trainer.plan_maker.effort.plans),
        **trainer.ground.probe.state_dict(),
        **fields(trainer.loop.executor, _BY_SCHEMA),
        **in_folder("scale", trainer.loop.scale.state_dict()),
        **in_folder("starts", trainer.starts.state_dict()),
        **in_folder("task", _by_operator(trainer)),
        **in_folder("scope", _scope(trainer)),
        **in_folder("episode", _episode(trainer)),
    }
    if trainer.repairer:
        arrays |= in_folder("repair", trainer.repairer.state_dict())
    for number, skill in enumerate(trainer.skills):
        arrays |= in_folder(f"skill{number}", skill.state_dict())
    return arrays


def load_state_dict(trainer: Trainer, saved: Arrays) -> None:
    loop, simulator = trainer.loop, trainer.loop.simulator
    if trainer.repairer:
        trainer.repairer.load_repairs(saved.within("repair"))
    trainer.plan_maker.effort.plans = int(saved.take("plans_made", np.int64, below=np.inf))
    for name, own in fields(loop.executor, _BY_SCHEMA).items():
        flags = saved.take(name, np.bool_, (None,))[: len(own)]
        own[: len(flags)] = flags
    loop.scale.load_state_dict(saved.within("scale"))
    trainer.starts.load_state_dict(saved.within("starts"))
    if "scope/parts" in saved:
        _load_scope(trainer, saved.within("scope"))
    same_task = bool(saved.take("task/key", np.int64) == trainer.operators.task_key)
    if same_task:
        _load_by_operator(trainer, saved.within("task"))
    # A domain that was edited may have the same operators, with other conditions or effects.
    same_literals = (
        same_task and saved.take("task/literals_key", np.int64) == trainer.operators.literals_key
    )
    if same_literals:
        load_fields(loop.attempts, BY_LITERAL, saved.within("task"))
    if simulator.running:
        simulator.running = same_literals and _load_episode(trainer, saved.within("episode"))
    if trainer.repairer:
        trainer.repairer.load_state_dict(saved.within("repair"), same_literals)
    running = loop.executor.attempt if simulator.running else None
    for number, skill in enumerate(trainer.skills):
        skill.load_state_dict(saved.within(f"skill{number}"), same_task, running)


def _scope(trainer: Trainer) -> dict[str, Any]:
    observer, retired = trainer.observer, trainer.costs.outcomes.retired
    return {
        "parts": observer.operators.scope.to_array(),
        "seating": to_json(observer.roster.seating()),
        "retired": retired,
    }


def _load_scope(trainer: Trainer, saved: Arrays) -> None:
    """Move to the saved task, if this problem has all that its scope names."""
    observer, scope = trainer.observer, Scope.load(saved, "parts")
    own = trainer.costs.outcomes.retired
    retired = saved.take("retired", np.float64, (None, own.shape[1]), below=np.inf)
    own[: len(retired)] = retired[: len(own)]
    if scope != observer.operators.scope and observer.groundings.covers(scope):
        observer.reground(scope)
    observer.roster = Roster(observer.operators.scope.capacities, load_seating(saved, "seating"))


def _by_operator(trainer: Trainer) -> dict[str, Any]:
    executor = trainer.loop.executor
    return {
        "key": trainer.operators.task_key,
        "reprice_at": trainer.reprice_at,
        "literals_key": trainer.operators.literals_key,
        **fields(trainer.loop.attempts, f"{_ATTEMPTS} {BY_LITERAL}"),
        **fields(trainer.costs.outcomes, "records"),
        **fields(trainer.prices, _PRICES),
        **fields(executor.symbolic, "learned_as"),
        **fields(executor, _EXECUTOR),
        **(_searches(executor) if isinstance(executor, RevisingExecutor) else {}),
    }


def _searches(executor: RevisingExecutor) -> dict[str, Any]:
    wait = executor.too_long_until - executor.symbolic.updates
    return {**fields(executor, _SEARCHES), "too_long_until": wait}


def _load_by_operator(trainer: Trainer, saved: Arrays) -> None:
    executor, strips = trainer.loop.executor, trainer.operators.strips
    limits = {
        "appeared": (0, strips.atom_count + 1),
        **dict.fromkeys(["classes", "learned_as"], (0, len(trainer.prices.usual))),
        **dict.fromkeys(["records", "trust", "surcharges", "no_way"], (0, np.inf)),
    }
    load_fields(trainer.loop.attempts, _ATTEMPTS, saved, limits=limits)
    load_fields(trainer.costs.outcomes, "records", saved, limits=limits)
    load_fields(trainer.prices, _PRICES, saved, limits=limits)
    load_fields(executor.symbolic, "learned_as", saved, limits=limits)
    load_fields(executor, _EXECUTOR, saved)
    trainer.reprice_at = saved.take("reprice_at", np.int64, (2,)).tolist()
    if isinstance(executor, RevisingExecutor):
        load_fields(executor, _SEARCHES, saved)
        executor.too_long_until += executor.symbolic.updates + trainer.loop.simulator.running
        trainer.publish_prices()


def _episode(trainer: Trainer) -> dict[str, Any]:
    executor, origin = trainer.loop.executor, trainer.plan_maker.origin
    return {
        "plan": executor.plan.steps[: executor.plan.length],
        "position": executor.plan.position,
        "origin": np.zeros(0, np.int32) if origin is None else origin.atoms,
        "goal": _goal_key(trainer),
        **fields(trainer.loop, "idle_steps"),
        **in_folder("numbers", _numbers(executor.symbolic)),
        **fields(executor.attempt, _ATTEMPT),
        **fields(executor, _PLAN),
        **in_folder("tabu", executor.tabu.state_dict()),
        **(fields(executor, _REVISION) if isinstance(executor, RevisingExecutor) else {}),
    }


def _load_episode(trainer: Trainer, saved: Arrays) -> bool:
    """Return whether the episode can go on."""
    executor, operators, strips = trainer.loop.executor, trainer.operators, trainer.operators.strips
    if trainer.observer.python:
        trainer.observer.python.begin_learning_episode()
    update_symbolic_state(executor.symbolic)
    if trainer.operators is not operators or saved.take("goal", np.int64) != _goal_key(trainer):
        return False
    plan, steps = executor.plan, saved.take("plan", np.int32, (None,), below=strips.operator_count)
    plan.reserve(max(len(steps), len(plan.steps)))
    plan.steps[: len(steps)], plan.length = steps, len(steps)
    plan.position = int(saved.take("position", np.int64, below=len(steps) + 1))
    executor.attempt.operator = int(plan.remaining()[0]) if plan.position < plan.length else IDLE
    begin_attempt(executor.symbolic, executor.attempt.operator)
    if executor.symbolic.is_extended:
        _load_numbers(executor.symbolic, saved.within("numbers"))
    origin = saved.take("origin", np.int32, (None,), below=strips.atom_count)
    trainer.plan_maker.origin = State(np.unique(origin)) if len(steps) else None
    load_fields(trainer.loop, "idle_steps", saved)
    load_fields(executor.attempt, _ATTEMPT, saved)
    load_fields(executor, _PLAN, saved)
    executor.tabu.load_state_dict(saved.within("tabu"))
    if isinstance(executor, RevisingExecutor):
        load_fields(executor, _REVISION, saved)
    return True


def _numbers(symbolic: SymbolicState) -> dict[str, Any]:
    """Times are kept as ages, since a loaded agent counts its updates afresh."""
    times = fields(symbolic.extended, _TIMES) if symbolic.is_extended else {}
    return {name: symbolic.updates - time for name, time in times.items()}


def _load_numbers(symbolic: SymbolicState, saved: Arrays) -> None:
    load_fields(symbolic.extended, _TIMES, saved)
    for name in _TIMES.split():
        setattr(symbolic.extended, name, symbolic.updates - getattr(symbolic.extended, name))


def _goal_key(trainer: Trainer) -> int:
    return value_key(sorted(trainer.observer.symbolic.labeller.goal.get().tolist()))
