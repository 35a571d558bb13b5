"""What is saved of the selection of variables. docs/file-formats.md lists the arrays."""

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.knowledge import Knowledge, Tallies
from planrl.agents.planq.skills.select.log import ACTION, LENGTH, PIECE_SIZE
from planrl.agents.planq.skills.select.recorder import CONFLICT
from planrl.agents.planq.skills.select.scout import Scout
from planrl.agents.planq.skills.select.selection import DROPPED, Selection
from planrl.agents.planq.skills.select.selector import Selector
from planrl.agents.planq.skills.table.transition_model import NONE
from planrl.agents.saved_fields import check_range, fields, load_fields
from planrl.agents.saved_tables import load_table, table_arrays
from planrl.errors import InputError

_SCOUT = "tried following route route_length credit"


def state_dict(selector: Selector, shared: tuple[Knowledge, ...]) -> NamedArrays:
    recorder, selection, scout = (
        selector.recorder,
        selector.reader.selection,
        selector.recorder.scouts,
    )
    names = ("\t".join([name, *names]) for name, names in selector.reader.names.items())
    arrays = {
        **fields(recorder, "selects review_is_due"),
        **fields(selection, "owners roles probes"),
        "keys": selection.keys(),
        "schedule": recorder.schedule[:, : CONFLICT + 1],
        "absorbed": selector.absorbed[: len(selector.log.steps) if selector.absorbed.any() else 0],
        "names": np.frombuffer("\n".join(names).encode(), np.uint8),
        "scout/keys": scout.states.keys[: scout.states.count],
        **in_folder("scout", fields(scout, _SCOUT, scout.states.count)),
    }
    for name, table in _own_tables(selector, shared).items():
        arrays |= in_folder(name, table_arrays(table))
    return arrays


def check_selects(selector: Selector | None, names: list[str], saved: Arrays) -> None:
    """A table over selected variables is of no use to a model that takes them all."""
    if "selects" in saved:
        selects = saved.take("selects", np.bool_, (None,))
        for schema, name in enumerate(names[: len(selects)]):
            if selects[schema] and not (selector and selector.reader.selects[schema]):
                raise InputError(
                    f"{saved.origin} was saved for another task: {name} selected its variables"
                )


def load_state_dict(selector: Selector, shared: tuple[Knowledge, ...], saved: Arrays) -> None:
    recorder, reader = selector.recorder, selector.reader
    if "selects" not in saved:
        raise InputError(f"{saved.origin} was saved for another task: it selected no variables")
    count = min(len(reader.selects), len(selects := saved.take("selects", np.bool_, (None,))))
    reader.selects[:count] = selects[:count]
    schedule = saved.take("schedule", np.int64, (len(selects), CONFLICT + 1), below=2**62)
    recorder.schedule[:count, : CONFLICT + 1] = schedule[:count]
    load_fields(recorder, "review_is_due", saved)
    for name, table in _own_tables(selector, shared).items():
        load_table(table, saved.within(name))
    _check_log(selector, saved)
    absorbed = saved.take("absorbed", np.float64, (None, selector.absorbed.shape[1]))
    selector.absorbed = absorbed.copy()
    keys = saved.take("keys", np.int64, (None,))
    owners, probes = (
        saved.take("owners", np.int64, keys.shape),
        saved.take("probes", np.int64, (None, 3)),
    )
    check_range(saved, "probes", probes[:, 1], 0, None)
    roles = saved.take("roles", np.int64, (len(keys), None), below=DROPPED + 1)
    reader.selection = Selection(keys, owners, roles, probes)
    lines = saved.take("names", np.uint8, (None,)).tobytes().decode(errors="replace").split("\n")
    reader.names = {name: names for name, *names in (line.split("\t") for line in lines if line)}
    _load_scout(recorder.scouts, saved.within("scout"))


def _own_tables(selector: Selector, shared: tuple[Knowledge, ...]) -> dict[str, Tallies]:
    """Return the parts of the log that are not saved as the agent's tables."""
    log = selector.log
    tables = {"steps": log.steps, "pieces": log.pieces, "beginnings": log.beginnings}
    return {name: table for name, table in tables.items() if table not in shared}


def _check_log(selector: Selector, saved: Arrays) -> None:
    log, actions = selector.log, len(selector.context.agent.actions)
    steps, pieces, beginnings = log.steps, log.pieces, log.beginnings
    check_range(saved, "steps", steps.events[: len(steps), ACTION], 0, actions)
    check_range(saved, "beginnings", beginnings.events[: len(beginnings), -1], 0, actions)
    check_range(saved, "pieces", pieces.events[:, LENGTH], 0, PIECE_SIZE * log.most_rows)
    for table in (steps, beginnings):
        check_range(saved, "log", np.abs(table.own) + np.abs(table.others), 0, np.inf)


def _load_scout(scout: Scout, saved: Arrays) -> None:
    keys = saved.take("keys", np.int64, (None,))
    count, actions = len(keys), scout.tried.shape[1]
    scout.states.keys, scout.states.count = keys.copy(), count
    scout.resize(count + 1)
    limits = {
        "following": (NONE, count),
        "route": (0, count * actions),
        "route_length": (0, count + 1),
    }
    load_fields(scout, _SCOUT, saved, count, limits)
