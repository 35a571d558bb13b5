"""Finds effects that never come with an operator's others, and changes that always do.

By coincidence, an effect that comes at least half the time stays away n times running with a chance
of 2^-n at most. The same holds for a change that is as likely not to happen, and always does.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from planrl.agents.planq.repair.evidence import Leg
from planrl.agents.planq.repair.explanation import Explainer, Match, Occurrence
from planrl.agents.planq.repair.logic import Binding, Logic, bind, binding_of, unused_variable
from planrl.agents.planq.repair.repairs import MISSING_EFFECT, WRONG_EFFECT, repair_of
from planrl.agents.planq.repair.weighing import LEAST_FAILURES, Proposal, Tally, shares
from planrl.planning.pddl.model import (
    Formula,
    Literal,
    Parameter,
    Quantified,
    Schema,
    leaves,
)


class Effects:
    """What has come about with one schema's effects, as `explainer` has them.

    `trials` is the number of its attempts, where that is to count.
    """

    def __init__(
        self,
        schema: Schema,
        legs: Counter[Leg],
        explainer: Explainer,
        logic: Logic,
        trials: int = 0,
    ):
        self._trials = trials
        self._schema, self._legs, self._logic = schema, legs, logic
        self._occurrences = list(explainer.occurrences(legs, schema.name))
        self._explainer = explainer

    def wrong(self) -> Iterator[Proposal]:
        schema = self._schema
        if all(occurrence.is_complete for _, occurrence in self._occurrences):
            return
        for effect in schema.effects:
            if isinstance(effect, Literal) and (tally := self.tally_wrong(effect, True)).is_rule:
                why = f"it stayed away {tally} times that the other effects came"
                repair = repair_of(WRONG_EFFECT, schema, effect, self._logic.problem, why)
                yield Proposal(repair, tally.support - math.log2(len(schema.effects)))

    def tally_wrong(self, effect: Literal, until_refuted: bool = False) -> Tally:
        """An effect may have another cause if it comes alone, or if the domain has one for it.

        One that comes last still counts, unless it is a loss that also comes without the others.
        """
        support, exceptions, is_separate = 0, 0, False
        seen: list[tuple[Leg, Literal, Match]] = []
        for leg, occurrence in self._occurrences:
            own = [
                (Literal(bind(effect.atom, match.binding), effect.positive), match)
                for match in occurrence.matches
            ]
            if all(ground in match.missed for ground, match in own):
                support += self._legs[leg]
            seen += [(leg, ground, match) for ground, match in own if ground in match.came]
        if not effect.positive:
            is_separate = any(len(match.came) == 1 and match.missed for *_, match in seen)
        came = defaultdict(set)
        for leg, ground, match in seen:
            if len(match.came) > 1 or not (match.missed or is_separate):
                came[leg].add(ground)
        rest = tuple(other for other in self._schema.effects if other != effect)
        without = self._explainer.replacing(self._schema._replace(effects=rest))
        for leg, grounds in came.items():
            if until_refuted and not Tally(support, exceptions).is_rule:
                break
            exceptions += self._legs[leg] * bool(grounds & without.explain(leg).residue)
        if self._awaits(effect):
            exceptions = max(exceptions, self._arrivals(effect))
        return Tally(support, exceptions)

    def _arrivals(self, effect: Literal) -> int:
        """Count the times that such an add came under an invariant, even another schema's."""
        return sum(
            count
            for leg, count in self._legs.items()
            if leg.operator and leg.operator[0] in self._explainer.guarded
            if any(atom[0] == effect.atom[0] for atom in leg.after - leg.before)
        )

    def _awaits(self, effect: Formula) -> bool:
        """Under an invariant, an add may come long after the operator's other effects."""
        is_add = isinstance(effect, Literal) and effect.positive
        return is_add and self._schema.name in self._explainer.guarded

    def purposes(self) -> Iterator[Proposal]:
        """For a schema that adds nothing, yield the adds that would explain what nothing does."""
        schema, logic, legs = self._schema, self._logic, self._legs
        if not adds_nothing(schema):
            return

        def unexplained(explainer: Explainer) -> Counter[str]:
            counts = Counter[str]()
            for leg, count in legs.items():
                added = {atom[0] for atom, true in explainer.explain(leg).residue if true}
                counts.update(dict.fromkeys(added, count))
            return counts

        for predicate, count in sorted(unexplained(self._explainer).items()):
            arity = len(logic.predicates[predicate])
            for terms in itertools.permutations(schema.variables, arity):
                effect = Literal((predicate, *terms))
                if effect not in schema.preconditions and logic.is_well_typed(effect, schema):
                    amended = schema._replace(effects=(*schema.effects, effect))
                    left = unexplained(self._explainer.replacing(amended))[predicate]
                    if (tally := Tally(count - left, left)).is_rule:
                        why = f"it adds nothing else, and could have made {tally} such changes"
                        repair = repair_of(MISSING_EFFECT, schema, effect, logic.problem, why)
                        yield Proposal(repair, tally.support - logic.length(effect, schema))

    def unexplained(self) -> Iterator[Proposal]:
        """Yield the changes that always come with the schema, and that no other one explains."""
        found = [
            Literal(atom, change.positive)
            for leg, occurrence in self._occurrences
            for change in sorted(self._explainer.explain(leg).residue)
            for match in occurrence.matches
            for atom in self._logic.lifts(change.atom, match.binding)
        ]
        return self._missing(found)

    def harmful(self) -> Iterator[Proposal]:
        """Yield the changes that always come with the schema, and have often broken a plan."""
        upsets = Counter[Formula]()
        for leg, count in self._legs.items():
            if leg.upset and leg.operator[:1] == (self._schema.name,):
                binding = binding_of(self._schema, leg.operator[1:])
                planned = set(self._logic.effects(self._schema.effects, binding, leg.before))
                changes = sorted(self._logic.changes(leg.before, leg.after) - planned)
                upsets.update(dict.fromkeys(self._descriptions(changes, binding), count))
        lengths = [self._logic.length(effect, self._schema) for effect in upsets]
        for (effect, count), length, share in zip(
            upsets.items(), lengths, shares(lengths), strict=True
        ):
            if count >= LEAST_FAILURES:
                why = f", and broke the plan {count} times"
                for repair, surplus in self._missing([effect], why):
                    yield Proposal(repair, surplus + length - share)

    def tally_missing(self, effect: Formula) -> Tally:
        support = exceptions = 0
        if self._awaits(effect):
            return Tally(0, 0)
        for leg, occurrence in self._occurrences:
            if occurrence.is_complete:
                outcomes = [self._outcome(effect, leg, occurrence, m) for m in occurrence.matches]
                support += self._legs[leg] * any(holds and came for holds, came in outcomes)
                exceptions += self._legs[leg] * (not any(holds for holds, _ in outcomes))
        if self._trials and self._schema.name in self._explainer.guarded:
            # Such an operator may lose an atom on the way, and for that very reason never arrive.
            losses = sum(n for leg, n in self._legs.items() if self._comes_on_the_way(effect, leg))
            if losses > support:
                return Tally(losses, max(exceptions, self._trials - losses))
        return Tally(support, exceptions)

    def _comes_on_the_way(self, effect: Formula, leg: Leg) -> bool:
        if leg.operator[:1] != (self._schema.name,):
            return False
        binding = binding_of(self._schema, leg.operator[1:])
        literals = self._logic.effects([effect], binding, leg.before)
        return not self._logic.changes(leg.before, leg.after).isdisjoint(literals)

    def _outcome(
        self, effect: Formula, leg: Leg, occurrence: Occurrence, match: Match
    ) -> tuple[bool, bool]:
        """Return whether the effect holds after an occurrence, and whether it had not before."""
        logic, is_own = self._logic, leg.operator[:1] == (self._schema.name,)
        declared = set(logic.effects(self._schema.effects, match.binding, leg.before))
        literals = [
            e
            for e in logic.effects([effect], match.binding, leg.before | leg.origin)
            if e not in declared and Literal(e.atom) not in declared
        ]
        earlier = (leg.before, leg.origin) if is_own else (leg.before,)
        return (
            all((atom in occurrence.after) == true for atom, true in literals),
            any((atom in state) != true for atom, true in literals for state in earlier),
        )

    def _missing(self, effects: Iterable[Formula], more: str = "") -> Iterator[Proposal]:
        schema, logic = self._schema, self._logic
        for effect in dict.fromkeys(effects):
            is_new = effect not in schema.effects and logic.is_well_typed(effect, schema)
            if is_new and (tally := self.tally_missing(effect)).is_rule:
                why = f"it came {tally} times that the other effects did{more}"
                repair = repair_of(MISSING_EFFECT, schema, effect, logic.problem, why)
                yield Proposal(repair, tally.support - logic.length(effect, schema))

    def _descriptions(self, changes: Iterable[Literal], binding: Binding) -> Iterator[Formula]:
        """Yield each change as a literal; and a lost atom as displaced by one that is added."""
        logic, other = self._logic, unused_variable(self._schema)
        added = [e.atom for e in self._schema.effects if isinstance(e, Literal) and e.positive]
        for atom, positive in changes:
            yield from (Literal(lifted, positive) for lifted in logic.lifts(atom, binding))
            for pattern in [] if positive else [p for p in added if p[0] == atom[0]]:
                differing = [n for n, name in enumerate(bind(pattern, binding)) if name != atom[n]]
                if len(differing) == 1:
                    (at,) = differing
                    variable = Parameter(other, logic.predicates[atom[0]][at - 1])
                    lost = Literal((*pattern[:at], other, *pattern[at + 1 :]), False)
                    yield Quantified(True, (variable,), lost)


def adds_nothing(schema: Schema) -> bool:
    return all(isinstance(e, Literal) and not e.positive for e in leaves(schema.effects))
