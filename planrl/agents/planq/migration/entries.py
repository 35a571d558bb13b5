"""Converts where an old table's operators began, and after which successes."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from planrl.agents.archive import Arrays
from planrl.agents.planq.migration.steps import fill_tallies
from planrl.agents.planq.skills.table.indices import components
from planrl.agents.planq.skills.table.skill import TableSkill
from planrl.agents.planq.symbols.events import SUCCESS
from planrl.agents.planq.symbols.names import OperatorNames
from planrl.agents.saved_fields import check_range
from planrl.agents.symbolic.operators import Operators
from planrl.jit import Ints
from planrl.jit.hashing import text_key

# A handover is copied for each short name in its class, up to so many.
_MOST_NAMES = 64

# An operator's schema, state and full name, the short names that it stands for, the exit that it
# followed as (schema, state, action) or else (), and a count.
_Beginning = tuple[int, int, int, list[int], tuple[int, ...], float]


def load_entries(skill: TableSkill, saved: Arrays) -> None:
    """Fill a new skill's tallies of entries and of handovers."""
    experience, operators = skill.experience, skill.context.operators
    names, success = OperatorNames(operators), experience.key_of(SUCCESS)
    select = saved.within("skill0/select")
    selects = select.take("selects", np.bool_, (None,)) if "selects" in select else np.zeros(0)
    selecting = set(itertools.compress(operators.schema_keys.tolist(), selects))
    beginnings = [*_beginnings_by_class(saved, selecting, operators, names)]
    if selecting:
        beginnings += _logged_beginnings(select, selecting, operators, names)
    entries: dict[tuple[int, ...], float] = defaultdict(float)
    handovers: dict[tuple[int, ...], float] = defaultdict(float)
    # Only an operator's first state counted as an entry. One that has none takes its handovers.
    entered = {ground for _, _, ground, _, after, count in beginnings if count and not after}
    for schema, state, ground, short_names, after, count in beginnings:
        entries[schema, state, ground, short_names[0]] += count * (
            not after or ground not in entered
        )
        for name in short_names if after else ():
            handovers[(*after, state, success, schema, name)] += count / len(short_names)
    for tallies, counts in ((experience.entries, entries), (experience.handovers, handovers)):
        events = np.array([*counts], np.int64).reshape(-1, tallies.events.shape[1])
        own = np.array([*counts.values()]).reshape(-1, 1)
        fill_tallies(tallies, events, own, np.zeros_like(own))


def _beginnings_by_class(
    saved: Arrays, selecting: set[int], operators: Operators, names: OperatorNames
) -> Iterator[_Beginning]:
    """Yield those of the schemas that do not select, which were kept by class of operators."""
    table = saved.within("skills" if saved.format == 1 else "skill0")
    keys = table.take("keys", np.int64, (None,))
    schemas = table.take("schemas", np.int32, keys.shape, below=len(operators.names))
    schema_keys = operators.schema_keys[schemas]
    counts = table.take("entries", np.float64, keys.shape, below=np.inf)
    classes, members = _classes(saved, len(keys), operators)
    followed: dict[int, list[tuple[tuple[int, ...], float]]] = defaultdict(list)
    if saved.format > 1:
        edges = table.take("edges", np.int64, (None, 3), below=np.inf)
        handovers = table.take("handovers", np.int64, (None, 2))
        check_range(saved, "edges", edges[:, 0], 0, len(keys))
        check_range(saved, "handovers", handovers, 0, np.array([len(edges), len(keys)]))
        times = table.take("handover_counts", np.float64, (len(handovers),), below=np.inf)
        for (edge, state), count in zip(handovers.tolist(), times.tolist(), strict=True):
            source, action, _ = edges[edge]
            if schema_keys[source] not in selecting:
                followed[state].append(((schema_keys[source], keys[source], action), count))

    task = saved.take("task/key", np.int64)
    short_names: dict[int, list[int]] = {}
    for state in sorted({*np.flatnonzero(counts).tolist(), *followed}):
        if schema_keys[state] in selecting:
            continue
        schema, key, own = schema_keys[state], keys[state], classes[state]
        if own not in members:
            # The operators of another problem are unknown, so the class is named in their place. A
            # schema's key is the short name of its operators, unless they have free arguments.
            ground, short = text_key(f"{task} {schema} {own}"), [schema]
        else:
            if own not in short_names:
                short_names[own] = sorted({names.of(each) for each in members[own]})[:_MOST_NAMES]
                # Operators form a class by having an entry in common.
                for each in members[own]:
                    yield schema, key, names.ground(each), [names.of(each)], (), 0.0
            ground, short = names.ground(members[own][0]), short_names[own]
        for after, count in [((), counts[state]), *followed[state]]:
            yield schema, key, ground, short, after, count


def _classes(saved: Arrays, count: int, operators: Operators) -> tuple[Ints, dict[int, list[int]]]:
    """Return the class that began in each state or -1, and on the same task its operators."""
    task = saved.within("task" if saved.format == 1 else "skill0/task")
    parents = task.take("families" if saved.format == 1 else "parents", np.int64, (None,))
    entrants = task.take("entrants", np.int64, (count,)) - (saved.format == 1)
    check_range(saved, "classes", np.append(parents, entrants[entrants != -1]), 0, len(parents))
    heads = components(len(parents), np.arange(len(parents)), parents)
    classes, members = np.append(heads, -1)[entrants], defaultdict(list)
    if saved.take("task/key", np.int64) == operators.task_key:
        for operator in np.flatnonzero(np.isin(heads[: len(operators.schemas)], classes)).tolist():
            members[heads[operator]].append(operator)
    return classes, members


def _logged_beginnings(
    select: Arrays, selecting: set[int], operators: Operators, names: OperatorNames
) -> Iterator[_Beginning]:
    """Yield those of the schemas that select, which were logged with all their variables."""
    events = select.take("beginnings/events", np.int64, (None, 6))
    counts = select.take("beginnings/own", np.float64, (len(events), 1), below=np.inf)
    numbers = {key: operator for operator, key in enumerate(operators.keys.tolist())}
    for (schema, state, ground, *after), count in zip(events.tolist(), counts[:, 0], strict=True):
        name = names.of(numbers[ground]) if ground in numbers else schema
        if schema in selecting or after[0] in selecting:
            yield schema, state, ground, [name], tuple(after) if after[0] else (), count
