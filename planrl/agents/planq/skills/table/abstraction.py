"""How a table finds its abstract states. By default, each is what the operator's view gives.

`select/` subclasses both classes, and so a model with only plain views never compiles it.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple, Self

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import Variables
from planrl.agents.symbolic.labelling import view_key
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.jit import COMPILED, Bools, Ints, IntTable, Struct, kernel


class Locator(Struct):
    """locate(operator) reads one observer, and fills in the fields that `Projection` describes."""

    symbolic: SymbolicState
    locate: Annotated[Callable[[Self, int], None], COMPILED]
    recorded: int  # the key under which the learner records the state
    key: int
    fine_key: int
    probes: int


class Projection(NamedTuple):
    """Recorded states as the table and its exploration see them."""

    keys: Ints  # in the table
    # Exploration also tries each action in each of these finer states, under each of the probes,
    # which are bits. A state with no probes has no finer one.
    fine_keys: Ints
    probes: Ints


class Abstraction:
    def locator(self, observer: Observer, records: bool) -> Locator:
        """Return a locator. One that `records` is the learner's, and follows each `review`.

        Any other is used only until more is learned.
        """
        return Locator(symbolic=observer.symbolic, locate=_locate_by_view)

    def project(self, schemas: Ints, recorded: Ints) -> Projection:
        """Project recorded states, given their schemas' keys. FAILED and SUCCEEDED are kept."""
        return Projection(recorded, recorded, np.zeros(len(recorded), np.int64))

    def awaits_target(self, steps: IntTable) -> Bools:
        """Tell which steps lead to a state whose description has yet to arrive from the group."""
        return np.zeros(len(steps), np.bool_)

    def review(self) -> bool:
        """Choose the abstract states anew, if that is due. Return whether `project` has changed."""
        return False

    def reground(self, renumbering: Renumbering, names: list[str]) -> None:
        """Follow the learner to a new task, in which the table serves the schemas `names`."""

    def variables(self, name: str) -> Variables | None:
        return None

    def parameters(self) -> tuple[Knowledge, ...]:
        """Return the tables that say what the recorded keys stand for."""
        return ()

    def state_dict(self) -> NamedArrays:
        return {}

    def load_state_dict(self, saved: Arrays) -> None:
        """Take `state_dict` back. The tables have been loaded."""

    def resume_state(self) -> NamedArrays:
        return {}

    def resume(self, saved: Arrays) -> None:
        """Take `resume_state` back."""


@kernel
def _locate_by_view(locator: Locator, operator: int) -> None:
    locator.recorded = locator.key = view_key(locator.symbolic.labeller, operator)
