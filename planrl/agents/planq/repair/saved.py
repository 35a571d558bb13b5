"""Reads what a saved agent says of its repairs, and fits it to a domain that now declares them."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays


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
