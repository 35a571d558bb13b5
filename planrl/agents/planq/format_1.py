"""Upgrades a PlanQ agent that was saved in format 1.

Its counts, weights, entries, costs and the figures of its report survive. It never saw a reward, so
each of its transitions costs one step until it is tried again. It begins a new episode.
"""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, in_folder
from planrl.agents.planq import serialization
from planrl.agents.planq.attempts import ACHIEVED, ENDINGS
from planrl.agents.planq.execution import outcomes
from planrl.agents.planq.skills.table.transition_model import AMOUNTS, CUT_SHORT
from planrl.agents.planq.training import Trainer
from planrl.agents.saved_tables import table_arrays

_SARSA_RULE = "traced traces tiles fade pending largest_reward action"


def upgrade(trainer: Trainer, saved: Arrays) -> Arrays:
    """Return the arrays of format 2. `trainer` is new, and fills in what format 1 lacks."""
    if "memory/skills/keys" not in saved:
        return saved
    old = saved.within("memory")
    same_task = bool(old.take("task/key", np.int64) == trainer.operators.task_key)
    memory: dict[str, Any] = serialization.state_dict(trainer)
    memory["task/key"] = old.take("task/key", np.int64)
    if same_task:
        memory |= in_folder("task", _by_operator(old.within("task"), memory))
    arrays: dict[str, Any] = {"simulator/running": False}
    # Format 1 has a first table even if no operator uses it, and then one for each Tiled skill.
    tiled = shift = 0
    for number, skill in enumerate(trainer.skills):
        if skill.kind == "table":
            arrays |= {f"table0/{n}": _widened(saved, f"table0/{n}") for n in ("own", "others")}
            memory |= in_folder("skill0", _table(old, same_task))
            del memory["skill0/progress/values"]
            # Its states are known only by their keys, so their variables cannot be selected.
            memory["skill0/select/selects"] = np.zeros(len(trainer.operators.names), np.bool_)
            for shift, log in enumerate(skill.parameters()[1:], 1):
                arrays |= in_folder(f"table{shift}", table_arrays(log))
        elif skill.kind == "tiled":
            rule = {name: old.raw(f"tiled{tiled}/{name}") for name in _SARSA_RULE.split()}
            memory |= in_folder(f"skill{number}", rule)
            tiled += 1
            for name in ("keys", "weights", "visits", "changes"):
                arrays[f"table{number + shift}/{name}"] = saved.raw(f"table{tiled}/{name}")
    if trainer.repairer:
        ledger = table_arrays(trainer.repairer.ledger.tallies)
        arrays |= in_folder(f"table{len(trainer.agent.parameters()) - 1}", ledger)
    return saved.updated(arrays | in_folder("memory", memory))


def _widened(saved: Arrays, name: str) -> Any:
    return np.pad(saved.take(name, np.float64, (None, 1)), ((0, 0), (0, len(AMOUNTS) - 1)))


def _table(old: Arrays, same_task: bool) -> dict[str, Any]:
    """Format 1 has no state for a transition that was cut short, so one is put in."""

    def by_state(name: str, filler: int = 0) -> Any:
        array = old.raw(name)
        if array.ndim == 0 or len(array) < CUT_SHORT:
            raise old.damaged(f"its {name} is too short")
        return np.insert(array, CUT_SHORT, filler, axis=0)

    names = "schemas", "entries", "last_source", "last_edge", "surprises"
    table = {name: by_state(f"skills/{name}") for name in names}
    table |= {
        "keys": by_state("skills/keys", CUT_SHORT),
        "comparisons": old.raw("skills/comparisons"),
    }
    table["varies"] = np.zeros(len(table["keys"]), np.bool_)
    if same_task:
        table |= {
            "task/entrants": by_state("task/entrants") - 1,
            "task/parents": old.raw("task/families"),
        }
    return table


def _by_operator(old: Arrays, new: dict[str, Any]) -> dict[str, Any]:
    records = new["task/records"].copy()
    endings = old.take("endings", np.int64, new["task/endings"].shape)
    searched, _, strikes, wasted, failed_at = old.take("troubles", np.float64, (len(records), 5)).T
    records[:, outcomes.ATTEMPTS] = endings[:, ENDINGS].sum(axis=1)
    records[:, outcomes.SUCCESSES] = endings[:, ACHIEVED]
    records[:, outcomes.SUCCESS_RATE] = endings[:, ACHIEVED] > 0
    records[:, outcomes.MEAN_COST] = old.take("costs", np.float64, (len(records),))
    records[:, outcomes.FAILURES_IN_A_ROW :] = np.transpose([strikes, wasted, failed_at, searched])
    names, by_literal = (
        ["idle_episodes", "endings", "last_schema"],
        serialization.BY_LITERAL.split(),
    )
    if all(old.raw(name).shape == new[f"task/{name}"].shape for name in by_literal):
        names += by_literal
    return {"records": records, **{name: old.raw(name) for name in names}}
