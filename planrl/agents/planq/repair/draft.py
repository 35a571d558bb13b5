"""The repairs in force during one review, with the checks that any change to them must pass."""

import functools
from collections import Counter

from planrl.agents.planq.domain_learner import Repair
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
    Repairs,
    fitting,
    formula_of,
    in_order,
    repaired,
)
from planrl.agents.planq.repair.weighing import Tally
from planrl.planning.pddl.model import Literal, Schema, all_literals

# Each check grounds a task, so a review makes few of them.
MOST_CHECKS = 8


class Draft:
    """A review changes `repairs`. The evidence stays as it is."""

    def __init__(self, domains: Domains, evidence: Evidence, repairs: Repairs) -> None:
        self.domains, self.evidence, self.logic = domains, evidence, domains.logic
        self.legs = Counter(evidence.legs())
        self.repairs = repairs

    @property
    def explainer(self) -> Explainer:
        return self.domains.explainer(self.repairs)

    def effects(self, schema: Schema, trials: int = 0) -> Effects:
        return Effects(schema, self.legs, self.explainer, self.logic, trials)

    def adopt(self, repair: Repair, start: Start | None = None) -> bool:
        """Make a repair, unless that leaves no plan where there was one.

        An effect stays if no plan has a use for what is left. It may yet come by chance, and the
        operator's cost keeps it out of plans otherwise.
        """
        used = repair.operator if repair.kind == WRONG_EFFECT else ""
        domains, repairs = self.domains, self.adding(repair)
        also = [start] if start and domains.solves(self.repairs, [start]) else []
        if not domains.solves(repairs, starts := [*also, *self.solvable()]):
            return False
        plans = (domains.prospect(repairs).plan(start, used) or () for start in starts)
        if used and not any(step[0] == used for plan in plans for step in plan):
            return False
        self.repairs = repairs
        return True

    def tally(self, repair: Repair) -> Tally:
        """Weigh a repair against the domain as it would be without it."""
        if repair.kind == MISSING_OPERATOR:
            return Tally(0, 0)
        explainer = self.domains.explainer(self.without(repair))
        schema = explainer.schemas[repair.operator]
        formula = formula_of(repair, schema, self.domains.declared)
        if repair.kind == MISSING_PRECONDITION:
            return Record(schema, self.evidence, explainer, self.logic).tally(formula)
        effects = Effects(schema, self.legs, explainer, self.logic)
        if repair.kind == MISSING_EFFECT:
            return effects.tally_missing(formula)
        return effects.tally_wrong(formula) if isinstance(formula, Literal) else Tally(0, 0)

    def solvable(self) -> list[Start]:
        return [s for s in self.evidence.starts if self.domains.solves(self.repairs, [s])]

    def adding(self, *more: Repair) -> Repairs:
        return in_order([*self.repairs, *more])

    def without(self, repair: Repair) -> Repairs:
        """The repairs of a new operator go with it."""
        return fitting(self.domains.declared, [r for r in self.repairs if r != repair])

    @functools.cached_property
    def _conditions(self) -> set[tuple[str, bool]]:
        """Each predicate that some condition or goal reads, with the value that it wants."""
        problem = repaired(self.domains.declared, self.repairs)
        conditions = [c for schema in problem.schemas + problem.rules for c in schema.preconditions]
        nested = [
            e for schema in problem.schemas for e in schema.effects if not isinstance(e, Literal)
        ]
        read = {(a[0], true) for a, true in all_literals([*conditions, *nested, *problem.goal])}
        return read | {(item[0], True) for s in self.evidence.starts for item in s.goal or ()}

    def read_predicates(self) -> set[str]:
        """Return those that the domain or a goal mentions. No plan can care about the others."""
        mentioned = all_literals(repaired(self.domains.declared, self.repairs).formulas)
        return {atom[0] for atom, _ in mentioned} | {predicate for predicate, _ in self._conditions}

    def is_read(self, repair: Repair, schema: Schema, as_harm: bool) -> bool:
        """Whether some condition wants what an effect brings about, or else its opposite."""
        literals = all_literals([formula_of(repair, schema, self.domains.declared)])
        return any((atom[0], true != as_harm) in self._conditions for atom, true in literals)

    def is_safe(self, repair: Repair, schema: Schema) -> bool:
        """A true delete makes false dead ends, unless the domain knows how such atoms come back."""
        explainer = self.explainer
        literals = all_literals([formula_of(repair, schema, self.domains.declared)])
        lost = {atom[0] for atom, true in literals if true == (repair.kind == WRONG_EFFECT)}
        gains = Counter[bool]()
        for leg, count in self.legs.items():
            if any(atom[0] in lost for atom in leg.after - leg.before):
                residue = self.logic.of_known_objects(explainer.explain(leg).residue, leg.before)
                gains[any(true and atom[0] in lost for atom, true in residue)] += count
        return not Tally(gains[False], gains[True]).is_refuted
