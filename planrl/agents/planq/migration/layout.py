"""Moves the arrays of formats 1 and 2 to the places that they have in format 3."""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.planq.engine import Engine
from planrl.agents.saved_tables import table_arrays
from planrl.agents.symbolic.scope import to_json

FIRST_FORMAT_WITH_EVENTS = 3

# A table skill's steps, entries, handovers and definitions. Its lists of values follow them.
_TABLES_OF_EXPERIENCE = 4
_COUNTS = "key", "idle_episodes", "endings"
_COUNTS_BY_LITERAL = "broken", "ever_added", "ever_deleted"
_TRACES = "traced", "traces", "fade", "pending", "largest_reward"


def upgrade(saved: Arrays, engine: Engine) -> Arrays:
    """Return arrays that `engine`, which is new, can load. Its table skill's tallies are empty.

    What they will be made from is in `memory/old`. `tableN/moved_from` is the number that a table
    had, or -1 if it is new.
    """
    if saved.format >= FIRST_FORMAT_WITH_EVENTS:
        return saved
    select, tables = saved.within("memory/skill0/select"), engine.parameters()
    has_table = bool(engine.skills) and engine.skills[0].kind == "table"
    # A log that began with an operator that the agent found was not among the shared tables.
    shares_log = "beginnings/events" in select and "steps/events" not in select
    numbers = [-1] * _TABLES_OF_EXPERIENCE + [2 if shares_log else -1] if has_table else []
    # Format 1 has a first table even if no operator uses it, and no table of repairs.
    first = 3 if shares_log else int(has_table or saved.format == 1)
    numbers += range(first, first + len(tables) - len(numbers))
    if saved.format == 1:
        numbers[-1] = -1

    arrays = {name: saved.raw(name) for name in saved.names() if not name.startswith("table")}
    for number, (old, table) in enumerate(zip(numbers, tables, strict=True)):
        moved = table_arrays(table) if old < 0 else _folder(saved, f"table{old}")
        arrays |= in_folder(f"table{number}", {**moved, "moved_from": old})
    arrays |= in_folder(f"table{_TABLES_OF_EXPERIENCE}", _folder(select, "pieces"))
    memory = _from_format_1(saved.within("memory"), engine) if saved.format == 1 else {}
    memory |= {"records": to_json([]), "flicker": to_json({})}
    memory |= in_folder("old/steps", _folder(saved, "table0"))
    log = _folder(saved, "table1") if shares_log else _folder(select, "steps")
    arrays |= in_folder("memory", memory | in_folder("old/log", log))
    if has_table:
        states = saved.within("memory/skills" if saved.format == 1 else "memory/skill0")
        arrays |= in_folder("memory/skill0", _aliasing(states))
    return Arrays(arrays, saved.origin, format=saved.format)


def _folder(saved: Arrays, folder: str) -> NamedArrays:
    within = saved.within(folder)
    return {name: within.raw(name) for name in within.names()}


def _aliasing(states: Arrays) -> NamedArrays:
    """A schema's example is the state and action whose outcomes have differed most often."""
    comparisons = states.take("comparisons", np.int64, (None, None))
    keys = states.take("keys", np.int64, (None,))
    schemas = states.take("schemas", np.int32, keys.shape)
    surprises = states.take("surprises", np.int64, (len(keys), None))
    examples = np.zeros((len(comparisons), 2), np.int64)
    for schema in range(len(examples)):
        if (own := surprises * (schemas == schema)[:, None]).any():
            state, action = np.unravel_index(own.argmax(), own.shape)
            examples[schema] = keys[state], action
    return {"comparisons": comparisons, "examples": examples}


def _from_format_1(old: Arrays, engine: Engine) -> dict[str, Any]:
    """Keep the report's counts and the traces. The rest is as in a new agent."""
    memory: dict[str, Any] = engine.state_dict()
    fits = all(old.raw(f"task/{n}").shape == memory[f"task/{n}"].shape for n in _COUNTS_BY_LITERAL)
    memory |= {f"task/{n}": old.raw(f"task/{n}") for n in _COUNTS + _COUNTS_BY_LITERAL * fits}
    # Its states are known only by their keys, so their variables cannot be selected.
    memory["skill0/select/selects"] = np.zeros(len(engine.observer.operators.names), np.bool_)
    tiled = [number for number, skill in enumerate(engine.skills) if skill.kind == "tiled"]
    for count, number in enumerate(tiled):
        memory |= {f"skill{number}/{n}": old.raw(f"tiled{count}/{n}") for n in _TRACES}
    return memory
