"""What the two learners without a hierarchy, `QLearning` and `Sarsa`, have in common."""

import inspect
from typing import Any, ClassVar

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.centring import Centring
from planrl.agents.choice import Query
from planrl.agents.rates import Rates
from planrl.domains.adapter import Env


class FlatAgent(Agent):
    """A rate that is `given` as None is automatic, and starts from its entry in `defaults`.

    With both `alpha` and `epsilon` given, nothing is automatic: the learner is the textbook's.
    """

    _FORMAT_1_DEFAULTS: ClassVar[tuple[tuple[str, float], ...]]

    def __init__(
        self,
        env: Env,
        seed: int | None,
        rank: int,
        given: dict[str, float | None],
        **defaults: float,
    ) -> None:
        super().__init__(env, seed, rank)
        chosen = {name: value for name, value in given.items() if value is not None}
        if {"alpha", "epsilon"} <= chosen.keys():
            chosen.setdefault("initial_weight", 0.0)
        self.rates = Rates(**(defaults | chosen))
        self._settings = dict.fromkeys(given) | {name: getattr(self.rates, name) for name in chosen}
        self.centring = Centring(wanted="initial_weight" not in chosen)
        self._query = Query(self.simulator.source.flattener)

    def settings(self) -> dict[str, Any]:
        return dict(self._settings)

    def former_defaults(self, saved: dict[str, Any]) -> dict[str, Any]:
        """Return those `saved` settings that format 1 chose for arguments left out here."""
        arguments = inspect.signature(self._own_class()).parameters
        return {
            name: value
            for name, value in (("initial_weight", 0.0), *self._FORMAT_1_DEFAULTS)
            if self._settings[name] == arguments[name].default and saved.get(name) == value
        }

    def remake(self, **arguments: Any) -> None:
        """Become a new agent with these arguments, in the same environment."""
        self._own_class().__init__(self, self.env, **arguments)

    def _own_class(self) -> Any:
        """A user's subclass may take other arguments."""
        return next(kind for kind in type(self).__mro__ if FlatAgent in kind.__bases__)

    def memory(self) -> NamedArrays:
        return in_folder("centring", self.centring.memory())

    def upgrade(self, saved: Arrays) -> Arrays:
        # Format 1 ranked an untried action by its initial value, and plays so until it learns more.
        flag = "memory/untried_last"
        return saved if flag in saved else saved.updated({flag: False})

    def recall(self, memory: Arrays) -> None:
        self.centring.recall(memory.within("centring"))
