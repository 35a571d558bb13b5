"""Takes saved arrays back into structs. Kernels check no bounds, so every index is checked here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.jit import Struct

Limits = Mapping[str, tuple[float, float]]
"""By name: the least value, and one more than the greatest."""


def fields(struct: Struct, names: str, rows: int | None = None) -> NamedArrays:
    """Return the fields whose names are listed with spaces between; of an array, its `rows`."""
    values = {name: np.asarray(getattr(struct, name)) for name in names.split()}
    return {name: value[:rows] if value.ndim else value for name, value in values.items()}


def load_fields(
    struct: Struct, names: str, saved: Arrays, rows: int | None = None, limits: Limits | None = None
) -> None:
    """Set what `fields` returned, in place."""
    for name, own in fields(struct, names, rows).items():
        value = saved.take(name, own.dtype, own.shape)
        if limits and name in limits:
            check_range(saved, name, value, *limits[name])
        if own.ndim:
            own[...] = value
        else:
            setattr(struct, name, value.item())


def load_totals(struct: Struct, names: str, saved: Arrays) -> None:
    """Set scalar fields, of which the integers are counts and so cannot be negative."""
    for name in names.split():
        kind = type(getattr(struct, name))
        setattr(struct, name, saved.take(name, kind, below=np.inf if kind is int else None).item())


def check_range(saved: Arrays, name: str, array: Any, least: Any, below: Any) -> None:
    """Refuse a saved array with an entry outside [least, below). None stands for no limit."""
    if np.any(array < least) or (below is not None and np.any(array >= below)):
        raise saved.damaged(f"its {name} holds a value out of range")
