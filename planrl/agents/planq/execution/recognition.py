"""Tells an actor which of its operators the learner knows, when their tasks or names differ."""

import numpy as np

from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import ABSENT, Matching


class Recognition:
    """Keeps the `learned_as` of an actor's observer, by the learner's present task and names.

    An operator is a stranger if the learner lacks it, or has another name in one of its slots.
    """

    def __init__(self, own: Observer, learner: Observer) -> None:
        self._own, self._known, self._names = own, learner.operators, dict(learner.roster.names)
        self.match_tasks()

    def match_tasks(self) -> None:
        operators, known = self._own.operators, self._known
        self._strangers = len(known.schemas) + operators.schemas.astype(np.int64)
        self._rows = np.arange(len(operators.schemas))
        if operators is not known:
            sources = Matching(known.identities, operators.identities).sources
            self._rows = np.where(sources == ABSENT, self._strangers, sources)
        self._own.symbolic.learned_as = self._rows
        # By object, and last for the padding of `arguments`.
        self._is_strange = np.zeros(len(operators.problem.objects) + 1, np.bool_)
        self.rename(list(self._own.roster.names))

    def rename(self, slots: list[str]) -> bool:
        """Take in the new names of these slots. Return whether `learned_as` has changed."""
        operators, names, changed = self._own.operators, self._own.roster.names, False
        for slot in slots:
            index = operators.object_ids[slot]
            # Nothing has been learned about a slot that the learner has never used.
            is_strange = self._names.get(slot, names[slot]) != names[slot]
            changed |= is_strange != self._is_strange[index]
            self._is_strange[index] = is_strange
        if changed:
            strange = np.zeros(len(self._rows), np.bool_)
            for column in operators.arguments.T:
                strange |= self._is_strange[column]
            self._own.symbolic.learned_as = np.where(strange, self._strangers, self._rows)
        return bool(changed)
