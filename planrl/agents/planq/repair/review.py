"""Decides which repairs to make and which to withdraw. Each must be believed, and must matter."""

import contextlib
import functools
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from planrl.agents.planq.repair.discovery import discover
from planrl.agents.planq.repair.domains import Domains
from planrl.agents.planq.repair.effects import Effects
from planrl.agents.planq.repair.evidence import Evidence, Start
from planrl.agents.planq.repair.explanation import Explainer
from planrl.agents.planq.repair.preconditions import Record
from planrl.agents.planq.repair.repairs import (
    MISSING_EFFECT,
    MISSING_OPERATOR,
    MISSING_PRECONDITION,
    WRONG_EFFECT,
    Repair,
    Repairs,
    fitting,
    formula_of,
    in_order,
    repair_of,
    repaired,
)
from planrl.agents.planq.repair.weighing import LEAST_FAILURES, Tally, is_trouble
from planrl.errors import LimitError
from planrl.planning.pddl.model import Literal, Schema, all_literals

# Each check grounds a task, so a review makes few of them.
_MOST_CHECKS = 8


class Doubt(NamedTuple):
    """What only experiments can settle about a schema."""

    suspects: tuple[str, ...] = ()  # preconditions that lack evidence, as PDDL
    is_unproven: bool = False  # it fails and fails, and its effects have never been seen


class Review:
    """One look at the evidence. Afterwards, read `repairs`."""

    def __init__(self, domains: Domains, evidence: Evidence, repairs: Repairs) -> None:
        self._domains, self._evidence, self._logic = domains, evidence, domains.logic
        self._legs = Counter(evidence.legs())
        self.repairs = repairs

    def recheck(self) -> None:
        """Withdraw the repairs that the evidence has turned against, and widen new operators."""
        for repair in self.repairs:
            if repair not in self.repairs:
                continue
            if repair.kind == MISSING_OPERATOR:
                self._recheck_operator(repair)
            elif self._tally(repair).is_refuted:
                self.repairs = self._without(repair)

    def mend(self, name: str, stuck_after: int) -> Doubt:
        """Look for the mistake in a schema whose attempts go wrong, and repair one at most."""
        explainer = self._domains.explainer(self.repairs)
        trials = Counter(self._evidence.trials(name))
        schema = explainer.schemas.get(name)
        if schema is None:
            return Doubt()
        effects = Effects(schema, self._legs, explainer, self._logic)
        failed = [Start(t.origin, t.goal) for t, _ in trials.most_common() if not t.went_well]
        for proposal in effects.wrong():
            # If the plan has no use for what is left, the operator's cost keeps it out anyway.
            if proposal.is_believed and self._adopt(proposal.repair, failed[0], used=name):
                return Doubt()

        record = Record(schema, self._evidence, explainer, self._logic)
        suspects = sorted(record.suspects(), key=lambda suspect: -suspect.proposal.surplus)
        for proposal, ruled_out, _ in suspects[:_MOST_CHECKS]:
            if proposal.is_believed and self._adopt(proposal.repair, ruled_out):
                return Doubt()

        # Where objects come and go, a true delete without the adds that follow makes dead ends.
        harmful = [] if self._domains.objects_come else effects.harmful()
        for proposal, upsets in sorted(harmful, key=lambda pair: -pair[0].surplus):
            is_harmful = upsets >= LEAST_FAILURES and self._is_read(proposal.repair, schema, True)
            if proposal.is_believed and is_harmful and self._adopt(proposal.repair):
                return Doubt()

        spent = sum(leg.steps * n for leg, n in self._legs.items() if leg.operator[:1] == (name,))
        testable = [suspect.proposal for suspect in suspects[:_MOST_CHECKS] if suspect.is_testable]
        return Doubt(
            tuple(proposal.repair.pddl for proposal in testable if not proposal.is_believed),
            spent >= stuck_after and not (record.successes or any(t.achieved for t in trials)),
        )

    def find_way(self, may_add_operators: bool) -> None:
        """Look for the fewest repairs that give a plan where episodes have begun with none.

        There is then no doubt that something is wrong, so one sighting is evidence enough.
        """
        domains, starts = self._domains, self._evidence.starts
        stuck = [s for s, ok in starts.items() if not (ok or domains.solves(self.repairs, [s]))]
        if not stuck:
            return
        start, explainer = stuck[-1], domains.explainer(self.repairs)
        additions = list(self._effects_that_help(explainer))
        if may_add_operators:
            found = discover(self._legs, explainer, self._logic, self._read_predicates())
            additions += [repair for repair in found if repair.operator not in explainer.schemas]
        doubted = [self._without(r) for r in self.repairs if self._tally(r).exceptions]
        singles = [self._with(repair) for repair in additions]
        wanted = [start, *self._solvable()]
        for repairs in [*doubted, *singles[: 2 * _MOST_CHECKS], self._with(*additions)]:
            if domains.solves(repairs, wanted):
                self.repairs = self._pruned(repairs, wanted)
                return
        if not any(starts.values()):
            self._come_closer(singles, start)
        elif not any(list(starts.values())[-LEAST_FAILURES:]):
            # A repair with no evidence against it is withdrawn only as a last resort.
            options = (self._without(r) for r in self.repairs if r.kind != MISSING_OPERATOR)
            self.repairs = next((o for o in options if domains.solves(o, [start])), self.repairs)

    def _come_closer(self, options: list[Repairs], start: Start) -> None:
        """With no plan anywhere, a step in the right direction lets the agent explore beyond it."""
        lacking = self._domains.lacking(self.repairs, start)
        for repairs in options[:_MOST_CHECKS]:
            with contextlib.suppress(LimitError):
                if set(self._domains.lacking(repairs, start)) < set(lacking):
                    self.repairs = repairs
                    return

    def _effects_that_help(self, explainer: Explainer) -> Iterator[Repair]:
        labelled = {atom[0] for leg in self._legs for atom in leg.after}
        stated = {atom[0] for atom in self._domains.declared.initial}
        for schema in explainer.schemas.values():
            effects = Effects(schema, self._legs, explainer, self._logic)
            found = [*effects.unexplained(), *effects.purposes()]
            for proposal in sorted(found, key=lambda proposal: -proposal.surplus):
                if self._is_read(proposal.repair, schema, False):
                    yield proposal.repair
            for proposal in effects.wrong():
                if self._is_read(proposal.repair, schema, True):
                    yield proposal.repair
            for effect in schema.effects:
                if isinstance(effect, Literal) and effect.atom[0] in stated - labelled:
                    why = f"the label has never given {effect.atom[0]}, whose facts are in :init"
                    yield repair_of(WRONG_EFFECT, schema, effect, self._domains.declared, why)

    def _adopt(self, repair: Repair, start: Start | None = None, used: str = "") -> bool:
        """Make a repair, unless that leaves no plan where there was one, or none that is `used`."""
        domains, repairs = self._domains, self._with(repair)
        also = [start] if start and domains.solves(self.repairs, [start]) else []
        if not domains.solves(repairs, starts := [*also, *self._solvable()]):
            return False
        plans = (domains.prospect(repairs).plan(start, used) or () for start in starts)
        if used and not any(step[0] == used for plan in plans for step in plan):
            return False
        self.repairs = repairs
        return True

    def _recheck_operator(self, repair: Repair) -> None:
        domains, name, rest = self._domains, repair.operator, self._without(repair)
        explainer, read = domains.explainer(self.repairs), self._read_predicates()
        if any(r.operator == name for r in discover(self._legs, explainer, self._logic, read)):
            found = discover(self._legs, domains.explainer(rest), self._logic, read)
            for wider in [other for other in found if other.operator == name and other != repair]:
                if domains.solves(repairs := in_order([*rest, wider]), self._solvable()):
                    self.repairs = repairs
            return
        latest = self._evidence.trials(name)[-(LEAST_FAILURES**2) :]
        is_useless = len(latest) == LEAST_FAILURES**2 and not any(t.achieved for t in latest)
        if is_useless and self._solvable() and domains.solves(rest, self._solvable()):
            self.repairs = rest

    def _tally(self, repair: Repair) -> Tally:
        """Weigh a repair against the domain as it would be without it."""
        if repair.kind == MISSING_OPERATOR:
            return Tally(0, 0)
        explainer = self._domains.explainer(self._without(repair))
        schema = explainer.schemas[repair.operator]
        formula = formula_of(repair, schema, self._domains.declared)
        if repair.kind == MISSING_PRECONDITION:
            return Record(schema, self._evidence, explainer, self._logic).tally(formula)
        effects = Effects(schema, self._legs, explainer, self._logic)
        if repair.kind == MISSING_EFFECT:
            return effects.tally_missing(formula)
        return effects.tally_wrong(formula) if isinstance(formula, Literal) else Tally(0, 0)

    def _pruned(self, repairs: Repairs, starts: list[Start]) -> Repairs:
        """Leave out the new repairs that the plans can do without, operators first."""
        fresh = [repair for repair in repairs if repair not in self.repairs]
        for repair in fresh if len(fresh) > 1 else ():
            rest = tuple(other for other in repairs if other != repair)
            repairs = rest if self._domains.solves(rest, starts) else repairs
        return repairs

    def _solvable(self) -> list[Start]:
        return [s for s in self._evidence.starts if self._domains.solves(self.repairs, [s])]

    def _with(self, *more: Repair) -> Repairs:
        return in_order([*self.repairs, *more])

    def _without(self, repair: Repair) -> Repairs:
        """The repairs of a new operator go with it."""
        return fitting(self._domains.declared, [r for r in self.repairs if r != repair])

    @functools.cached_property
    def _conditions(self) -> set[tuple[str, bool]]:
        """Each predicate that some condition or goal reads, with the value that it wants."""
        problem = repaired(self._domains.declared, self.repairs)
        conditions = [c for schema in problem.schemas + problem.rules for c in schema.preconditions]
        nested = [
            e for schema in problem.schemas for e in schema.effects if not isinstance(e, Literal)
        ]
        read = {(a[0], true) for a, true in all_literals([*conditions, *nested, *problem.goal])}
        return read | {(item[0], True) for s in self._evidence.starts for item in s.goal or ()}

    def _read_predicates(self) -> set[str]:
        """Return those that the domain or a goal mentions. No plan can care about the others."""
        mentioned = all_literals(repaired(self._domains.declared, self.repairs).formulas)
        return {atom[0] for atom, _ in mentioned} | {predicate for predicate, _ in self._conditions}

    def _is_read(self, repair: Repair, schema: Schema, as_harm: bool) -> bool:
        """Whether some condition wants what an effect brings about, or else its opposite."""
        literals = all_literals([formula_of(repair, schema, self._domains.declared)])
        return any((atom[0], true != as_harm) in self._conditions for atom, true in literals)


def troubled(evidence: Evidence, names: Collection[str]) -> list[str]:
    """Return those of the schemas that go wrong again and again where they mostly do."""
    found = []
    for name in sorted(names):
        outcomes = Counter((t.operator, t.origin, t.went_well) for t in evidence.trials(name))
        failures = sum(
            count
            for (operator, origin, went_well), count in outcomes.items()
            if not went_well and count > outcomes[operator, origin, True]
        )
        found += [name] * is_trouble(failures, 0)
    return found
