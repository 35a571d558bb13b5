"""Reads what a saved agent says of its repairs, and fits it to a domain that now declares them."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import Skill
from planrl.agents.saved_tables import table_arrays

_LOG = "memory/skill0/select/steps", "memory/skill0/select/pieces"


@contextlib.contextmanager
def reading(saved: Arrays, name: str) -> Iterator[Any]:
    """Yield a saved JSON text's value, and blame the file if that has the wrong form."""
    text = saved.take(name, np.uint8, (None,)).tobytes()
    try:
        yield json.loads(text)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError):
        raise saved.damaged(f"its {name} of repairs make no sense") from None


def without_found_operators(signature: dict[str, Any], saved: Arrays) -> dict[str, Any]:
    """The user may have copied into the domain an operator that the saved agent found."""
    if "memory/repair/found" not in saved:
        return signature
    with reading(saved.within("memory/repair"), "found") as names:
        found = set(map(str, names))
    others = [each for each in signature["operators"].split() if each.split("/")[0] not in found]
    return signature | {"operators": " ".join(others)}


def with_shared_log(saved: Arrays, skills: Sequence[Skill], tables: Sequence[Knowledge]) -> Arrays:
    """The log that a found operator began is one of the agent's tables once that is declared."""
    if f"{_LOG[0]}/events" not in saved or not skills or len(skills[0].parameters()) == 1:
        return saved
    folders = ["table0", *_LOG, *(f"table{number}" for number in range(1, len(tables)))]
    return saved.updated(
        {
            f"table{number}/{name}": saved.raw(f"{folders[number]}/{name}")
            for number, table in enumerate(tables)
            for name in table_arrays(table)
        }
    )
