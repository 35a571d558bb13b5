"""Makes the report on a model from what the learner has counted."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from planrl.agents.planq import attempts as ending
from planrl.agents.planq.attempts import GREEDY_RATE, GREEDY_TRIES, Attempts
from planrl.agents.planq.diagnostics.findings import OperatorReport, Report
from planrl.agents.planq.domain_learner import Repair
from planrl.agents.planq.skills.interface import Skill
from planrl.agents.symbolic.observer import Observer
from planrl.jit import Bools, Int32s
from planrl.planning.pddl.model import Atom, to_pddl

_OTHER_FAULTS = {
    ending.TERMINATED: "the episode ended",
    ending.DEAD_END: "a dead end",
    ending.TIMED_OUT: "out of time",
}
# This many failures and no success single out a ground operator from its schema.
_FAILURES_TO_NAME = 3
# The success rates of an operator that works and of one that is unreliable, over so many tries.
_GOOD_RATE, _POOR_RATE, _TRIES_TO_JUDGE = 0.9, 0.2, 10


class Reporter:
    """`distrusted` tells by ground operator whether the planner still expects it to fail."""

    def __init__(
        self, observer: Observer, attempts: Attempts, skills: list[Skill], distrusted: Bools
    ) -> None:
        self._observer, operators = observer, observer.operators
        self._operators, self._attempts, self._distrusted = operators, attempts, distrusted
        self._skills = {name: skill for skill in skills for name in skill.names}
        self._parameters = {
            schema.name: [parameter.name for parameter in schema.parameters]
            for schema in operators.problem.schemas
        }

    def report(self, repairs: Iterable[Repair], flickering: Mapping[str, int]) -> Report:
        names = enumerate(self._operators.names)
        operators = {name: self._schema(n, name) for n, name in names if name in self._parameters}
        skills = dict.fromkeys(self._skills.values())
        lessons = tuple(line for skill in skills for line in skill.lessons())
        return Report(
            operators, int(self._attempts.idle_episodes[0]), list(repairs), lessons, flickering
        )

    def _schema(self, schema: int, name: str) -> OperatorReport:
        endings, strips = self._attempts.endings, self._operators.strips
        tries = endings[:, ending.ENDINGS].sum(axis=1)
        tried = np.flatnonzero((self._operators.schemas == schema) & (tries > 0)).tolist()
        totals = endings[tried].sum(axis=0).tolist()
        count, successes = int(tries[tried].sum()), totals[ending.ACHIEVED]
        greedy = self._attempts.reliability[schema].tolist()

        broken = self._by_literal(
            tried, strips.precondition_starts, strips.preconditions, self._attempts.broken
        )
        if self._operators.has_invariant[schema]:
            broken["the invariant"] = totals[ending.BROKE]
        failures = Counter({f"{literal} broke": times for literal, times in broken.items()})
        failures.update({cause: totals[column] for column, cause in _OTHER_FAULTS.items()})
        found = OperatorReport(
            skill=self._skills[name].kind,
            tries=count,
            success_rate=successes / count if count else None,
            mean_length=totals[ending.SUCCESS_STEPS] / successes if successes else None,
            reliability=greedy[GREEDY_RATE] if greedy[GREEDY_TRIES] >= _TRIES_TO_JUDGE else None,
            most_broken=next((literal for literal, _ in (+broken).most_common(1)), None),
            failures=dict((+failures).most_common()),
            never_succeeded=tuple(
                self._observer.to_pddl(operator)
                for operator in tried
                if tries[operator] >= _FAILURES_TO_NAME
                and self._distrusted[operator]
                and not endings[operator, ending.ACHIEVED]
            ),
        )
        skill = self._skills[name]
        found = dataclasses.replace(found, never_recurs=skill.never_recurs(name))
        if variables := skill.variables(name):
            works = successes > 0 and (found.reliability or 0.0) >= _GOOD_RATE
            continuous = () if works else variables.continuous
            found = dataclasses.replace(found, variables=variables.kept, continuous=continuous)
        if (
            self._attempts.brought_news[schema]
            and self._observer.groundings.model.objects_from_label
        ):
            return dataclasses.replace(found, is_hopeful=True, never_succeeded=())
        if count and not successes:
            return dataclasses.replace(found, **self._explain(tried, +broken))
        rate = found.reliability
        # Exploring can end an attempt early, but does not go on for long enough to use up its time.
        if rate is None and count >= _TRIES_TO_JUDGE and 2 * totals[ending.TIMED_OUT] > count:
            rate = successes / count
        if rate is None or rate >= _GOOD_RATE:
            return found
        merged, deleted = skill.aliasing_example(name), self._deleted(tried)
        own_losses = sum(times for literal, times in broken.items() if literal in deleted)
        return dataclasses.replace(
            found,
            reliability=rate,
            merges_states=merged is not None,
            merged_example=merged or None,
            unreliable=rate <= _POOR_RATE,
            needs_invariant=rate <= _POOR_RATE and own_losses > successes,
        )

    def _explain(self, tried: list[int], broken: Counter[str]) -> dict[str, Any]:
        """Say why an operator has never succeeded, by what did happen when it ran."""
        strips, attempts = self._operators.strips, self._attempts
        added = self._by_literal(tried, strips.add_starts, strips.add_effects, attempts.ever_added)
        deleted = self._deleted(tried)
        # A negative condition gives an operator each such effect twice, once on the complement.
        added = Counter({atom: times for atom, times in added.items() if not _is_negated(atom)})
        missing = [atom for atom, times in added.items() if not times]
        missing += [f"(not {a})" for a, times in deleted.items() if not (times or _is_negated(a))]
        missing += self._unmoved(tried)
        loses_own = not broken.keys().isdisjoint(deleted)
        instead = list(+added) or (self._appeared(tried, added) if loses_own else [])
        return {
            "never_achieved": tuple(missing),
            "happens_instead": tuple(instead) if missing else (),
            "needs_invariant": loses_own and not (instead and missing),
        }

    def _unmoved(self, tried: list[int]) -> list[str]:
        """Return the numeric effects whose values have never been seen to move the stated way."""
        extension, effects = self._operators.task.extension, set()
        for operator in tried if extension else ():
            assert extension
            for _, variable, amount, assigns, _ in extension.changes_by_operator.get(operator, ()):
                fell, rose = self._observer.symbolic.extended.moved_in[
                    self._operators.variable_ids[variable]
                ]
                if assigns or amount.weights:
                    verb, has_moved = "change", fell or rose
                else:
                    verb, has_moved = (
                        ("increase", rose) if amount.constant > 0 else ("decrease", fell)
                    )
                if not has_moved:
                    effects.add(f"({verb} {self._lifted(operator, variable)})")
        return sorted(effects)

    def _appeared(self, tried: list[int], added: Counter[str]) -> list[str]:
        """Return what came true as the operators broke, unless it is like one of their effects.

        An operator that reaches one place on its way to another only lacks an invariant.
        """
        own = {atom.strip("()").split()[0] for atom in added}
        seen = [(operator, self._attempts.appeared[operator] - 1) for operator in tried]
        atoms = [(op, self._operators.task.atoms[atom]) for op, atom in seen if atom >= 0]
        return sorted({self._lifted(op, atom) for op, atom in atoms if atom[0] not in own})

    def _deleted(self, tried: list[int]) -> Counter[str]:
        """Count for each delete effect the operators that have brought it about."""
        strips, ever_deleted = self._operators.strips, self._attempts.ever_deleted
        return self._by_literal(tried, strips.delete_starts, strips.delete_effects, ever_deleted)

    def _by_literal(
        self, tried: list[int], starts: Int32s, atoms: Int32s, amounts: Any
    ) -> Counter[str]:
        """Add up the amounts of these operators' atoms, by the schema's literal that each is."""
        totals: Counter[str] = Counter()
        for operator in tried:
            for index in range(starts[operator], starts[operator + 1]):
                atom = self._operators.task.atoms[atoms[index]]
                totals[self._lifted(operator, atom)] += int(amounts[index])
        return totals

    def _lifted(self, operator: int, atom: Atom) -> str:
        name, args = self._operators.task.operators[operator]
        variables = self._observer.roster.names | dict(
            zip(args, self._parameters[name], strict=False)
        )
        head = 2 if atom[0] == "not" else 1
        return to_pddl((*atom[:head], *(variables.get(term, term) for term in atom[head:])))


def _is_negated(literal: str) -> bool:
    return literal.startswith("(not ")
