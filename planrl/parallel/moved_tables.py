"""Fits a member's part of an older checkpoint to an agent whose tables have been rearranged."""

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.knowledge import Knowledge, Tallies
from planrl.parallel.endpoint import pack_all, unpack_all

_MESSAGES = "port/inbox", "merge"


def follow_tables(saved: Arrays, tables: tuple[Knowledge, ...], upgraded: Arrays) -> Arrays:
    """Return `saved` with its trackers, and the parts of its messages, in the order of `tables`.

    `upgraded` is what the agent loaded. A table that was converted counts as shared in full, so the
    other members never get what it had yet to send.
    """
    if "table0/moved_from" not in upgraded or "share0/shared" not in saved:
        return saved
    arrays: NamedArrays = {}
    sources: list[int | np.ndarray] = []
    for number, table in enumerate(tables):
        old = int(upgraded.take(f"table{number}/moved_from", np.int64))
        if old < 0 and isinstance(table, Tallies):
            nothing = np.zeros(0, np.int64)
            tracker = {"shared": table.own[: len(table)], "ranked": nothing, "buckets": nothing}
            sources.append(np.zeros((0, table.events.shape[1] + table.own.shape[1])))
        else:
            share = saved.within(f"share{old}")
            tracker = {name: share.raw(name) for name in share.names()}
            sources.append(old)
        arrays |= in_folder(f"share{number}", tracker)
    for name in filter(saved.__contains__, _MESSAGES):
        messages = unpack_all(saved.take(name, np.int64, (None,)))
        for parts in (message.parts for message in messages if message.parts):
            parts[:] = [parts[each] if isinstance(each, int) else each for each in sources]
        arrays[name] = pack_all(messages)
    others = {name: saved.raw(name) for name in saved.names() if not name.startswith("share")}
    return Arrays(others | arrays, saved.origin, format=saved.format)
