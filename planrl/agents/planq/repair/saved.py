"""Fits what a saved agent says of its repairs to a domain that now declares them."""

from typing import Any

from planrl.agents.archive import Arrays
from planrl.agents.planq.saved_task import reading


def without_found_operators(signature: dict[str, Any], saved: Arrays) -> dict[str, Any]:
    """The user may have copied into the domain an operator that the saved agent found."""
    if "memory/repair/found" not in saved:
        return signature
    with reading(saved.within("memory/repair"), "found") as names:
        found = set(map(str, names))
    others = [each for each in signature["operators"].split() if each.split("/")[0] not in found]
    return signature | {"operators": " ".join(others)}
