"""Reinforcement learning scaled up by PDDL planning and by parallel agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planrl.errors import InputError as InputError
    from planrl.errors import LimitError as LimitError
    from planrl.errors import PlanrlError as PlanrlError
    from planrl.errors import UnsolvableError as UnsolvableError

# Names load on first use: importing Numba would make `planrl --help` wait.
_EXPORTS = {
    "InputError": "planrl.errors",
    "LimitError": "planrl.errors",
    "PlanrlError": "planrl.errors",
    "UnsolvableError": "planrl.errors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'planrl' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
