"""Decides which repairs to make and which to withdraw. Each must be believed, and must matter."""

import dataclasses
import math
from collections import Counter
from typing import NamedTuple

from planrl.agents.planq.domain_learner import Repair
from planrl.agents.planq.repair.discovery import discover
from planrl.agents.planq.repair.draft import MOST_CHECKS, Draft
from planrl.agents.planq.repair.evidence import Start, Trial
from planrl.agents.planq.repair.logic import binding_of
from planrl.agents.planq.repair.preconditions import Record
from planrl.agents.planq.repair.repairs import (
    MISSING_EFFECT,
    MISSING_OPERATOR,
    formula_of,
    in_order,
)
from planrl.agents.planq.repair.weighing import LEAST_FAILURES, Proposal, best_first, is_trouble
from planrl.planning.pddl.model import Schema

# A skill that has tried every action this often, and never succeeded, has nothing more to find.
_ENOUGH_TRIES = 1.5
# An operator that has never succeeded is in doubt after this many steps.
_UNPROVEN_STEPS = 2500
# From this many such steps on, each doubling is a bit of evidence that one of its effects is wrong.
_STEPS_FOR_NO_EVIDENCE = 50


class Doubt(NamedTuple):
    """What only experiments can settle about a schema."""

    suspects: tuple[str, ...] = ()  # preconditions that lack evidence, as PDDL
    is_unproven: bool = False  # it fails and fails, and its effects have never been seen
    is_exhausted: bool = False  # and its skill has tried everything


def recheck(draft: Draft) -> None:
    """Withdraw the repairs that the evidence has turned against, and widen new operators."""
    for repair in draft.repairs:
        if repair not in draft.repairs:
            continue
        if repair.kind == MISSING_OPERATOR:
            _recheck_operator(draft, repair)
        elif draft.tally(repair).is_refuted:
            draft.repairs = draft.without(repair)


def _recheck_operator(draft: Draft, repair: Repair) -> None:
    domains, name, rest = draft.domains, repair.operator, draft.without(repair)
    explainer, read = domains.explainer(draft.repairs), draft.read_predicates()
    if any(r.operator == name for r in discover(draft.legs, explainer, draft.logic, read)):
        found = discover(draft.legs, domains.explainer(rest), draft.logic, read)
        for wider in [other for other in found if other.operator == name and other != repair]:
            if domains.solves(repairs := in_order([*rest, wider]), draft.solvable()):
                draft.repairs = repairs
        return
    latest = draft.evidence.trials(name)[-(LEAST_FAILURES**2) :]
    is_useless = len(latest) == LEAST_FAILURES**2 and not any(t.achieved for t in latest)
    if is_useless and draft.solvable() and domains.solves(rest, draft.solvable()):
        draft.repairs = rest


def mend(draft: Draft, name: str, mean_tries: float) -> Doubt:
    """Look for the mistake in a schema whose attempts go wrong, and repair one at most."""
    schema, trials = draft.explainer.schemas.get(name), Counter(draft.evidence.trials(name))
    if schema is None:
        return Doubt()
    record = Record(schema, draft.evidence, draft.explainer, draft.logic)
    spent = sum(leg.steps * n for leg, n in draft.legs.items() if leg.operator[:1] == (name,))
    in_vain = 0 if record.successes or any(t.achieved for t in trials) else spent

    effects = draft.effects(schema, trials.total())
    failed = [Start(t.origin, t.goal) for t, _ in trials.most_common() if not t.went_well]
    for repair, surplus in effects.wrong():
        # A skill learns to avoid what would show the mistake, so its long failure counts too.
        bits = math.log2(max(in_vain / _STEPS_FOR_NO_EVIDENCE, 1))
        is_believed = Proposal(repair, surplus + bits).is_believed
        if is_believed and draft.adopt(repair, failed[0]):
            return Doubt()

    suspects = sorted(record.suspects(), key=lambda each: -each.proposal.surplus)[:MOST_CHECKS]
    for proposal, ruled_out, _ in suspects:
        if proposal.is_believed and draft.adopt(proposal.repair, ruled_out):
            return Doubt()

    for proposal in best_first(effects.harmful())[:MOST_CHECKS]:
        repair = proposal.repair
        is_harmful = proposal.is_believed and _is_to_blame(draft, repair, schema)
        if is_harmful and draft.is_safe(repair, schema) and draft.adopt(repair):
            return Doubt()

    testable = [suspect.proposal for suspect in suspects if suspect.is_testable]
    is_exhausted = in_vain > 0 and mean_tries >= _ENOUGH_TRIES
    return Doubt(
        tuple(proposal.repair.pddl for proposal in testable if not proposal.is_believed),
        in_vain >= _UNPROVEN_STEPS or is_exhausted,
        is_exhausted,
    )


def _is_to_blame(draft: Draft, repair: Repair, schema: Schema) -> bool:
    """Whether one of the latest plans that broke would have been shorter without the effect."""
    if not draft.is_read(repair, schema, True):
        return False
    effect = formula_of(repair, schema, draft.domains.declared)
    prospect = draft.domains.prospect(draft.repairs)
    for leg, goal in draft.evidence.upsets(schema.name)[-MOST_CHECKS:]:
        literals = draft.logic.effects([effect], binding_of(schema, leg.operator[1:]), leg.before)
        changed = (leg.before ^ leg.after) & {atom for atom, _ in literals}
        hoped = prospect.plan(Start(leg.after ^ changed, goal)) if changed else None
        if hoped is not None:
            left = prospect.plan(Start(leg.after, goal))
            if left is None or len(left) > len(hoped):
                return True
    return False


def correct_effects(draft: Draft) -> None:
    """Repair one effect that lets no attempt go wrong, but may keep a better plan out of view."""
    for schema in draft.explainer.schemas.values():
        effects = draft.effects(schema)
        for proposal in best_first([*effects.wrong(), *effects.unexplained()]):
            if not proposal.is_believed:
                break
            was_misled = any(t.upset and not t.achieved for t in draft.evidence.trials(schema.name))
            keeps_skill = proposal.repair.kind == MISSING_EFFECT and not was_misled
            repair = dataclasses.replace(proposal.repair, keeps_skill=keeps_skill)
            is_read = draft.is_read(repair, schema, True) or draft.is_read(repair, schema, False)
            if is_read and draft.is_safe(repair, schema) and draft.adopt(repair):
                return


def is_troubled(trials: list[Trial], doubt: Doubt) -> bool:
    """Whether a schema goes wrong again and again where it mostly does.

    An operator whose latest attempt went well has been learned, unless an experiment helped it.
    """
    outcomes = Counter((t.operator, t.origin, t.went_well) for t in trials)
    is_learned = {trial.operator: trial.went_well and doubt == Doubt() for trial in trials}
    failures = sum(
        count
        for (operator, origin, went_well), count in outcomes.items()
        if not (went_well or is_learned[operator]) and count > outcomes[operator, origin, True]
    )
    return is_trouble(failures, 0)
