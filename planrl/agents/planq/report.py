"""Makes the report on a model from what the learner has counted."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from planrl.agents.planq import attempts as ending
from planrl.agents.planq.attempts import Attempts
from planrl.agents.planq.findings import OperatorReport, Report
from planrl.agents.planq.replay import Replay
from planrl.agents.symbolic.operators import Operators
from planrl.jit import Int32s
from planrl.planning.pddl.model import spell

_OTHER_FAULTS = {
    ending.TERMINATED: "the episode ended",
    ending.TRAPPED: "a dead end",
    ending.TIMED_OUT: "out of time",
}
# This many failures and no success single out a ground operator from its schema.
_FAILURES_TO_NAME = 3
_STEPS_TO_RECUR = 1000


def _view_text(view: Any) -> str:
    return f"({', '.join(map(str, view))})" if isinstance(view, tuple) else str(view)


class Reporter:
    """`views` gives the key of each (operator name, abstract state) that can be quoted."""

    def __init__(
        self,
        operators: Operators,
        attempts: Attempts,
        replay: Replay,
        views: Mapping[tuple[str, Any], int],
    ) -> None:
        self._operators, self._attempts, self._replay = operators, attempts, replay
        self._views = views
        self._parameters = {
            schema.name: [parameter.name for parameter in schema.parameters]
            for schema in operators.problem.schemas
        }

    def report(self, actions: range) -> Report:
        names = self._operators.names
        operators = {name: self._schema(index, actions) for index, name in enumerate(names)}
        return Report(operators, int(self._attempts.idle_episodes[0]))

    def _schema(self, schema: int, actions: range) -> OperatorReport:
        endings, strips = self._attempts.endings, self._operators.strips
        tries = endings[:, ending.ENDINGS].sum(axis=1)
        tried = np.flatnonzero((self._operators.schemas == schema) & (tries > 0)).tolist()
        totals = endings[tried].sum(axis=0).tolist()
        count, successes = int(tries[tried].sum()), totals[ending.ACHIEVED]

        broken = self._by_literal(
            tried, strips.precondition_starts, strips.preconditions, self._attempts.broken
        )
        if self._operators.has_invariant[schema]:
            broken["the invariant"] = totals[ending.BROKE]
        failures = Counter({f"{literal} broke": times for literal, times in broken.items()})
        failures.update({cause: totals[column] for column, cause in _OTHER_FAULTS.items()})
        merges_states = bool(self._replay.aliasing.merges_states()[schema])
        return OperatorReport(
            tries=count,
            success_rate=successes / count if count else None,
            mean_length=totals[ending.SUCCESS_STEPS] / successes if successes else None,
            most_broken=next((literal for literal, _ in (+broken).most_common(1)), None),
            failures=dict((+failures).most_common()),
            never_achieved=self._never_achieved(tried),
            never_succeeded=tuple(
                self._operators.spell(operator)
                for operator in tried
                if tries[operator] >= _FAILURES_TO_NAME and not endings[operator, ending.ACHIEVED]
            ),
            needs_invariant=not successes and not (+broken).keys().isdisjoint(self._deleted(tried)),
            never_recurs=self._never_recurs(schema),
            merges_states=merges_states,
            merged_example=self._merged_example(schema, actions) if merges_states else None,
        )

    def _never_recurs(self, schema: int) -> bool:
        experience = self._replay.experience
        tries = experience.tries[experience.schemas == schema].sum(axis=1)
        return bool(tries.sum() >= _STEPS_TO_RECUR and np.count_nonzero(tries) > 0.9 * tries.sum())

    def _deleted(self, tried: list[int]) -> Counter[str]:
        """Count for each delete effect the operators that have brought it about."""
        strips, ever_deleted = self._operators.strips, self._attempts.ever_deleted
        return self._by_literal(tried, strips.delete_starts, strips.delete_effects, ever_deleted)

    def _never_achieved(self, tried: list[int]) -> tuple[str, ...]:
        strips, attempts = self._operators.strips, self._attempts
        added = self._by_literal(tried, strips.add_starts, strips.add_effects, attempts.ever_added)
        deleted = self._deleted(tried)
        literals = [atom for atom, times in added.items() if not times]
        literals += [f"(not {atom})" for atom, times in deleted.items() if not times]
        # A negative condition gives an operator each such effect twice, once on the complement.
        return tuple(dict.fromkeys(text for text in literals if not text.startswith("(not (not ")))

    def _by_literal(
        self, tried: list[int], starts: Int32s, atoms: Int32s, amounts: Any
    ) -> Counter[str]:
        """Add up the amounts of these operators' atoms, by the schema's literal that each is."""
        totals: Counter[str] = Counter()
        for operator in tried:
            name, args = self._operators.task.operators[operator]
            variables = dict(zip(args, self._parameters[name], strict=False))
            for index in range(starts[operator], starts[operator + 1]):
                atom = self._operators.task.atoms[atoms[index]]
                head = 2 if atom[0] == "not" else 1
                lifted = (*atom[:head], *(variables.get(term, term) for term in atom[head:]))
                totals[spell(lifted)] += int(amounts[index])
        return totals

    def _merged_example(self, schema: int, actions: range) -> str | None:
        experience = self._replay.experience
        surprises = self._replay.aliasing.surprises * (experience.schemas == schema)[:, None]
        state, action = np.unravel_index(surprises.argmax(), surprises.shape)
        for (_, view), key in self._views.items():
            if key == experience.states.keys[state]:
                return f"{_view_text(view)} under action {actions[action]}"
        return None
