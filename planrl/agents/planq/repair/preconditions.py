"""Finds conditions that hold whenever an operator's effects come about, and not when it fails.

Operators differ in how hard they are, and all are clumsy at first. So the evidence for a condition
has two parts, which compare only like with like. A ground operator's *target* is the atom that it
adds or, of several, the one that the most other instances share.

- Within each target, from its first success on: if a share q of the steps were spent with the
  condition, then k further successes all have it by a chance of q^k.
- Between ground operators: if n have succeeded, all with the condition, and m others were tried for
  as long and only without it, that split has a chance of 1 / C(n + m, n) (Fisher's exact test).

An atom that the operator deletes also counts as an effect does: a bit for each loss of it.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from planrl.agents.planq.repair.evidence import Evidence, Leg, Start, State, Trial
from planrl.agents.planq.repair.explanation import Explainer
from planrl.agents.planq.repair.logic import Logic, bind, binding_of, unused_variable
from planrl.agents.planq.repair.repairs import MISSING_PRECONDITION, repair_of
from planrl.agents.planq.repair.weighing import LEAST_FAILURES, Proposal, Tally, is_trouble, shares
from planrl.planning.pddl.model import (
    EQUALS,
    Atom,
    Formula,
    Junction,
    Literal,
    Parameter,
    Quantified,
    Schema,
    all_literals,
)

_MOST_CASES = 16
# Operators nearly always need what they delete.
_USED_UP_BITS = 3.0

Args = tuple[str, ...]


class Example(NamedTuple):
    args: Args
    state: State


Success = tuple[Example, ...]
"""The cases that could each have been the one that succeeded."""


class Suspect(NamedTuple):
    proposal: Proposal
    ruled_out: Start  # the commonest failure that it would have prevented
    is_testable: bool  # it also fails without the condition at what it has achieved with it


class Record:
    """All that the evidence says of one schema's successes and failures."""

    def __init__(self, schema: Schema, evidence: Evidence, explainer: Explainer, logic: Logic):
        self._schema, self._logic = schema, logic
        self._binding = functools.cache(functools.partial(binding_of, schema))
        self.successes: Counter[Success] = Counter()
        self._compared: Counter[Success] = Counter()
        self._trials: Counter[Trial] = Counter()
        self._effort: Counter[Example] = Counter()
        # These count only from a target's first success on.
        self._repeats: Counter[Atom] = Counter()
        self._later_effort: defaultdict[Atom, Counter[Example]] = defaultdict(Counter)
        self._chance_effort: Counter[Atom] = Counter()
        self._later_trials: Counter[Trial] = Counter()
        self._achieved: set[Atom] = set()

        added = [e.atom for e in schema.effects if isinstance(e, Literal) and e.positive]
        deleted = [
            Literal(e.atom) for e in schema.effects if isinstance(e, Literal) and not e.positive
        ]
        self._deleted: list[Formula] = [
            atom for atom in deleted if atom not in schema.preconditions
        ]
        whole = (schema.name, *schema.variables)
        self._aim = min(added, key=lambda atom: sum(t[0] == "?" for t in atom), default=whole)
        was_fluke = False
        for event in evidence.events:
            if isinstance(event, Leg):
                was_fluke = self._take_leg(event, explainer)
            elif event.operator[0] == schema.name:
                self._take_trial(event._replace(upset=event.upset or was_fluke))

    def _take_leg(self, leg: Leg, explainer: Explainer) -> bool:
        """Return whether the running operator's effects came about with other arguments."""
        schema, own, is_fluke = self._schema, None, False
        if leg.operator[:1] == (schema.name,):
            own = Example(leg.operator[1:], explainer.origin_of(leg))
            self._effort[own] += leg.steps
            if (target := self._target(own.args)) in self._achieved:
                self._later_effort[target][own] += leg.steps
        for _, occurrence in explainer.occurrences([leg], schema.name):
            if occurrence.is_complete:
                success = tuple(
                    Example(tuple(match.binding.values()), state)
                    for match in occurrence.matches
                    for state in occurrence.grounds
                    if all(self._logic.holds(c, match.binding, state) for c in schema.preconditions)
                )
                is_fluke = own is not None and own not in success
                could_start = any(case.state == leg.before for case in success)
                self._take_success(success, leg.steps * (could_start and own not in success))
        return is_fluke

    def _take_trial(self, trial: Trial) -> None:
        self._trials[trial] += 1
        self._later_trials[trial] += self._target(trial.operator[1:]) in self._achieved
        # No change of the atoms shows the success of an operator that changes only numbers.
        if trial.achieved and not any(all_literals(self._schema.effects)):
            self._take_success((_case(trial),), 0)

    def _take_success(self, success: Success, chance_steps: int) -> None:
        """A success that came by the way, while another operator ran, took its steps too."""
        if not success:
            return
        self.successes[success] += 1
        # One from before the first attempt, or an earlier version, has no effort to compare with.
        if not self._effort:
            return
        self._compared[success] += 1
        target = self._target(success[0].args)
        if target in self._achieved:
            self._repeats[target] += 1
            self._chance_effort[target] += chance_steps
        self._achieved.add(target)

    def _target(self, args: Args) -> Atom:
        return bind(self._aim, self._binding(args))

    def tally(self, condition: Formula) -> Tally:
        kept = sum(
            count
            for success, count in self.successes.items()
            if any(self._holds(condition, case) for case in success)
        )
        return Tally(kept, self.successes.total() - kept)

    def _is_rule(self, condition: Formula) -> bool:
        exceptions, total = 0, self.successes.total()
        for success, count in self.successes.items():
            if not any(self._holds(condition, case) for case in success):
                exceptions += count
                if Tally(total - exceptions, exceptions).is_refuted:
                    return False
        return True

    def suspects(self) -> Iterator[Suspect]:
        """Yield the conditions that every success had, and without which attempts go wrong."""
        failures = Counter({t: n for t, n in self._trials.items() if not t.went_well})
        if not failures:
            return
        conditions = self._conditions(failures)
        lengths = shares([self._logic.length(c, self._schema) for c in conditions])
        tries = Counter[Example]()
        for trial, count in self._trials.items():
            tries[_case(trial)] += count
        failed_at = Counter[Example]()
        for trial, count in failures.items():
            failed_at[_case(trial)] += count
        for condition, length in zip(conditions, lengths, strict=True):
            # Most conditions are soon seen to fail at a success, which is the cheaper test.
            if self.successes and not self._is_rule(condition):
                continue
            cases = {case for case in tries if not self._holds(condition, case)}
            failed, tried = (sum(counts[case] for case in cases) for counts in (failed_at, tries))
            tally = self.tally(condition) if is_trouble(failed, tried - failed) else Tally(0, 0)
            is_used_up = condition in self._deleted
            if not (tally.is_rule or (is_used_up and not self.successes and failed)):
                continue
            why = f"it held at {tally} successes, "
            why += f"and {failed} of {tried} attempts without it went wrong"
            problem = self._logic.problem
            repair = repair_of(MISSING_PRECONDITION, self._schema, condition, problem, why)
            bits = self._bits_within(condition) + self._bits_between(condition)
            if is_used_up:
                bits = max(bits, tally.support + _USED_UP_BITS)
            without = [trial for trial in self._trials if _case(trial) in cases]
            worst = max(without, key=failures.__getitem__)
            lead = sum(self._later_trials[t] * (-1 if t.went_well else 1) for t in without)
            ruled_out = Start(worst.origin, worst.goal)
            is_testable = lead > 1 or is_used_up or failed >= LEAST_FAILURES**2
            yield Suspect(Proposal(repair, bits - length), ruled_out, is_testable)

    def _bits_within(self, condition: Formula) -> float:
        bits = 0.0
        for target, repeats in self._repeats.items():
            effort = self._later_effort[target]
            without = sum(n for case, n in effort.items() if not self._holds(condition, case))
            total = effort.total() + self._chance_effort[target] + repeats
            bits -= repeats * math.log2(1 - without / total)
        return bits

    def _bits_between(self, condition: Formula) -> float:
        achieved = len({success[0].args for success in self._compared})
        spent, allowed = Counter[Args](), set()
        for case, steps in self._effort.items():
            spent[case.args] += steps
            if self._holds(condition, case):
                allowed.add(case.args)
        worked = {case.args for success in self.successes for case in success}
        usual = sum(spent[args] for args in worked) / max(self._compared.total(), 1)
        # A target may only be hard, until it has had more steps than the others took to learn.
        learning = Counter[Atom]()
        for args, steps in spent.items():
            learning[self._target(args)] += steps
        learning.subtract({target: later.total() for target, later in self._later_effort.items()})
        longest = max((learning[target] for target in self._achieved), default=0)
        barren = sum(
            steps > usual and (target in self._achieved or learning[target] > longest)
            for args, steps in spent.items()
            if args not in worked and args not in allowed
            for target in [self._target(args)]
        )
        return math.log2(math.comb(achieved + barren, achieved))

    def _holds(self, condition: Formula, case: Example) -> bool:
        return self._logic.holds(condition, self._binding(case.args), case.state)

    def _conditions(self, failures: Counter[Trial]) -> list[Formula]:
        """Return the conditions that tell the commonest success from a common failure."""
        schema, logic = self._schema, self._logic
        found: list[Formula] = []
        failed = [_case(trial) for trial, _ in failures.most_common(_MOST_CASES)]
        if not self.successes:
            return [c for c in self._deleted if not all(self._holds(c, case) for case in failed)]
        success = self.successes.most_common(1)[0][0]
        sources = [(case, True) for case in success[:_MOST_CASES]]
        sources += [(case, False) for case in failed[:3]]
        for case, positive in sources:
            binding = binding_of(schema, case.args)
            atoms = logic.true_atoms(binding, case.state)
            atoms += [
                (EQUALS, variable, other)
                for variable, name in binding.items()
                for _, other in logic.lifts((EQUALS, name), binding)
                if other[0] != "?" or variable < other
            ]
            found += [Literal(atom, positive) for atom in atoms]
        found += _prerequisites(schema, logic)
        return [
            condition
            for condition in dict.fromkeys(found)
            if logic.is_well_typed(condition, schema)
            and any(self._holds(condition, case) for case in success)
            and not all(self._holds(condition, case) for case in failed)
            and condition not in schema.preconditions
        ]


def _case(trial: Trial) -> Example:
    return Example(trial.operator[1:], trial.origin)


def _prerequisites(schema: Schema, logic: Logic) -> Iterator[Formula]:
    """Yield conditions that every object which a static fact ties to the arguments is ready."""
    other = unused_variable(schema)
    fluents = [
        p for p, k in logic.predicates.items() if len(k) == 1 and p not in logic.static_by_predicate
    ]
    for static in logic.static_by_predicate:
        kinds = logic.predicates[static]
        if not 1 < len(kinds) <= 3:
            continue
        for terms in itertools.permutations([other, *schema.variables], len(kinds)):
            if other in terms:
                kind = kinds[terms.index(other)]
                for fluent in fluents:
                    if logic.predicates[fluent] == (kind,):
                        parts = Literal((static, *terms), False), Literal((fluent, other))
                        yield Quantified(True, (Parameter(other, kind),), Junction(False, parts))
