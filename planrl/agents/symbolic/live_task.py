"""The ground task that one observer is on, the names in its slots, and the move to another task."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from planrl.agents.symbolic.facts import rename
from planrl.agents.symbolic.groundings import Groundings
from planrl.agents.symbolic.labelling import Labeller, link_compiled
from planrl.agents.symbolic.model import Args, CompiledModel
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.scope import Scope
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.planning.pddl.model import Atom, to_pddl


class LiveTask:
    """Whoever keeps anything by operator sets these callbacks.

    on_reground(renumbering): the task has changed. `symbolic` has moved already.
    on_renaming(slots): these slots have passed to other objects.
    check_goals(forms): the task is about to be widened for these parts of a goal. It may raise.
    """

    def __init__(self, groundings: Groundings, operators: Operators) -> None:
        self.groundings, self.operators = groundings, operators
        self.roster = Roster(operators.scope.capacities)
        self.labeller = Labeller(self.operators)
        self.symbolic = SymbolicState(self.labeller)
        self.on_reground: Callable[[Renumbering], None] = lambda renumbering: None
        self.on_renaming: Callable[[list[str]], None] = lambda slots: None
        self.check_goals: Callable[[set[Atom]], None] = lambda forms: None
        self._link()

    def operator(self, operator: int) -> tuple[str, Args]:
        """Return an operator's schema, and its arguments as the label names them."""
        name, args = ground = self.operators.task.operators[operator]
        names = self.roster.names
        return (name, tuple([names.get(slot, slot) for slot in args])) if names else ground

    def atom(self, atom: int) -> Atom:
        """Return an atom over the label's names."""
        return rename(self.operators.task.atoms[atom], self.roster.names)

    def to_pddl(self, operator: int) -> str:
        name, args = self.operator(operator)
        return to_pddl((name, *args))

    def running_slots(self) -> Args:
        running = self.symbolic.running
        return () if running == ABSENT else self.operators.task.operators[running][1]

    def reground(self, scope: Scope, groundings: Groundings | None = None) -> None:
        """Move to the task of another scope or problem. If it cannot be ground, nothing changes."""
        groundings = groundings or self.groundings
        renumbering = Renumbering(self.operators, groundings.operators(scope))
        with signals_held():
            self.groundings, self.operators = groundings, renumbering.new
            self.symbolic.reground(renumbering)
            self._link()
            self.on_reground(renumbering)

    def _link(self) -> None:
        if isinstance(self.groundings.model, CompiledModel):
            link_compiled(self.labeller, self.groundings.model)


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    """Kernels check no bounds, so Ctrl-C must not leave old arrays and new ones side by side."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in signal.valid_signals() if is_main and callable(signal.getsignal(n))]
    held: list[int] = []
    handlers: dict[int, Any] = {}
    try:
        for number in numbers:
            handlers[number] = signal.signal(number, lambda caught, frame: held.append(caught))
        yield
    finally:
        for caught, handler in handlers.items():
            signal.signal(caught, handler)
        for caught in held:
            signal.raise_signal(caught)
