"""Repairs a domain that has no plan where episodes begin."""

import contextlib
from collections.abc import Iterator

from planrl.agents.planq.domain_learner import Repair
from planrl.agents.planq.repair.discovery import discover
from planrl.agents.planq.repair.draft import MOST_CHECKS, Draft
from planrl.agents.planq.repair.evidence import Start
from planrl.agents.planq.repair.explanation import Explainer
from planrl.agents.planq.repair.repairs import MISSING_OPERATOR, WRONG_EFFECT, Repairs, repair_of
from planrl.agents.planq.repair.weighing import (
    LEAST_FAILURES,
    best_first,
)
from planrl.errors import LimitError
from planrl.planning.pddl.model import Literal


def find_way(draft: Draft, may_add_operators: bool) -> None:
    """Look for the fewest repairs that give a plan where episodes have begun with none.

    There is then no doubt that something is wrong, so one sighting is evidence enough.
    """
    domains, starts = draft.domains, draft.evidence.starts
    stuck = [s for s, ok in starts.items() if not (ok or domains.solves(draft.repairs, [s]))]
    if not stuck:
        return
    start, explainer = stuck[-1], domains.explainer(draft.repairs)
    additions = list(_effects_that_help(draft, explainer))
    if may_add_operators:
        found = discover(draft.legs, explainer, draft.logic, draft.read_predicates())
        additions += [repair for repair in found if repair.operator not in explainer.schemas]
    doubted = [draft.without(r) for r in draft.repairs if draft.tally(r).exceptions]
    singles = [draft.adding(repair) for repair in additions]
    wanted = [start, *draft.solvable()]
    for repairs in [*doubted, *singles[: 2 * MOST_CHECKS], draft.adding(*additions)]:
        if domains.solves(repairs, wanted):
            draft.repairs = _pruned(draft, repairs, wanted)
            return
    if not any(starts.values()):
        _come_closer(draft, singles, start)
    elif not any(list(starts.values())[-LEAST_FAILURES:]):
        # A repair with no evidence against it is withdrawn only as a last resort.
        options = (draft.without(r) for r in draft.repairs if r.kind != MISSING_OPERATOR)
        draft.repairs = next((o for o in options if domains.solves(o, [start])), draft.repairs)


def _come_closer(draft: Draft, options: list[Repairs], start: Start) -> None:
    """With no plan anywhere, a step in the right direction lets the agent explore beyond it."""
    lacking = draft.domains.lacking(draft.repairs, start)
    for repairs in options[:MOST_CHECKS]:
        with contextlib.suppress(LimitError):
            if set(draft.domains.lacking(repairs, start)) < set(lacking):
                draft.repairs = repairs
                return


def _effects_that_help(draft: Draft, explainer: Explainer) -> Iterator[Repair]:
    labelled = {atom[0] for leg in draft.legs for atom in leg.before | leg.after}
    stated = {atom[0] for atom in draft.domains.declared.initial}
    for schema in explainer.schemas.values():
        effects = draft.effects(schema)
        found = [*effects.unexplained(), *effects.purposes()]
        for proposal in best_first(found):
            if draft.is_read(proposal.repair, schema, False):
                yield proposal.repair
        for proposal in effects.wrong():
            if draft.is_read(proposal.repair, schema, True):
                yield proposal.repair
        for effect in schema.effects:
            if isinstance(effect, Literal) and effect.atom[0] in stated - labelled:
                why = f"the label has never given {effect.atom[0]}, whose facts are in :init"
                yield repair_of(WRONG_EFFECT, schema, effect, draft.domains.declared, why)


def _pruned(draft: Draft, repairs: Repairs, starts: list[Start]) -> Repairs:
    """Leave out the new repairs that the plans can do without, operators first."""
    fresh = [repair for repair in repairs if repair not in draft.repairs]
    for repair in fresh if len(fresh) > 1 else ():
        rest = tuple(other for other in repairs if other != repair)
        repairs = rest if draft.domains.solves(rest, starts) else repairs
    return repairs
