"""The evidence for a rule, in bits, against arithmetic done by hand."""

from collections import Counter

import pytest

from planrl.agents.planq.domain_learner import Repair
from planrl.agents.planq.repair.effects import Effects
from planrl.agents.planq.repair.evidence import Evidence, Leg, Trial
from planrl.agents.planq.repair.explanation import Explainer
from planrl.agents.planq.repair.logic import Logic
from planrl.agents.planq.repair.preconditions import Record
from planrl.agents.planq.repair.weighing import Proposal, Tally, is_trouble, shares
from planrl.planning import Text
from planrl.planning.pddl.reader import read

NOTHING = frozenset()


def doors(effect="(open ?d)"):
    """Return the one schema of a domain that lacks the precondition (oiled ?d), and its tools."""
    domain = f"""(define (domain doors) (:predicates (open ?d) (oiled ?d))
      (:action push :parameters (?d) :effect {effect}))"""
    objects = "(define (problem six) (:domain doors) (:objects a b c x y z) (:goal (open a)))"
    problem = read(Text("domain", domain), Text("problem", objects))
    logic = Logic(problem, ())
    return problem.schemas[0], Explainer(logic, problem.schemas, ()), logic


def success(door, steps):
    operator, before = ("push", door), frozenset({("oiled", door)})
    leg = Leg(operator, before, before, before | {("open", door)}, steps, False)
    return [leg, Trial(operator, before, None, True, False)]


def failure(door, steps):
    operator = "push", door
    leg = Leg(operator, NOTHING, NOTHING, NOTHING, steps, False)
    return [leg, Trial(operator, NOTHING, None, False, False)]


def precondition_bits(attempts):
    evidence, (schema, explainer, logic) = Evidence(), doors()
    evidence.events.extend(event for attempt in attempts for event in attempt)
    suspects = Record(schema, evidence, explainer, logic).suspects()
    return {suspect.proposal.repair.pddl: suspect.proposal.surplus for suspect in suspects}


@pytest.mark.parametrize(
    ("oiled", "stiff", "bits"),
    [("a", "x", 1.0), ("a", "xyz", 2.0), ("ab", "xyz", 3.321928), ("abc", "xyz", 4.321928)],
)
def test_a_split_between_ground_operators_gets_the_bits_of_fishers_test(oiled, stiff, bits):
    """The splits have the probabilities 1/2, 1/4, 1/10 and 1/20."""
    attempts = [success(door, 10) for door in oiled] + [failure(door, 10) for door in 5 * stiff]
    assert precondition_bits(attempts) == {"(oiled ?d)": pytest.approx(bits)}


def test_a_door_that_was_tried_for_less_than_another_took_to_learn_is_no_evidence():
    attempts = [success("a", 100)] + [failure(door, 10) for door in 5 * "xyz"]
    assert precondition_bits(attempts) == {"(oiled ?d)": 0.0}


def test_each_later_success_halves_the_probability_if_half_the_steps_had_the_condition():
    """Of 60 steps, 30 lack it. Each of the 3 later successes counts its 9 steps and one more."""
    attempts = [success("a", 40), *5 * [failure("a", 6)], *3 * [success("a", 9)]]
    assert precondition_bits(attempts) == {"(oiled ?d)": pytest.approx(3.0)}


def test_failures_before_the_first_success_are_no_evidence():
    attempts = [*5 * [failure("a", 6)], *4 * [success("a", 9)]]
    assert precondition_bits(attempts) == {"(oiled ?d)": 0.0}


def test_four_failures_raise_no_suspicion():
    assert precondition_bits([success("a", 10), *4 * [failure("x", 10)]]) == {}


def test_an_effect_that_stays_away_gets_a_bit_each_time_less_one_for_choosing_between_two():
    schema, explainer, logic = doors("(and (open ?d) (not (oiled ?d)))")
    legs = Counter({success("a", 10)[0]: 4, success("b", 10)[0]: 2})
    ((repair, surplus),) = Effects(schema, legs, explainer, logic).wrong()
    assert (repair.pddl, surplus) == ("(not (oiled ?d))", 5.0)


@pytest.mark.parametrize(
    ("support", "exceptions", "is_rule"),
    [(0, 0, False), (1, 0, True), (23, 1, False), (24, 1, True), (47, 2, False), (48, 2, True)],
)
def test_a_rule_survives_one_exception_in_25_cases(support, exceptions, is_rule):
    assert Tally(support, exceptions).is_rule == is_rule


def test_a_rule_is_believed_at_a_surplus_of_four_bits():
    repair = Repair("wrong effect", "push", "(open ?d)")
    assert [Proposal(repair, bits).is_believed for bits in (3.99, 4.0)] == [False, True]


def test_rules_share_the_probability_that_no_other_rule_takes():
    assert shares([7.0]) == [0.0]
    assert shares([3.0, 4.0, 4.0]) == [1.0, 2.0, 2.0]
    assert shares([]) == []


@pytest.mark.parametrize(("successes", "failures"), [(0, 5), (1, 5), (3, 15), (6, 30), (40, 65)])
def test_trouble_is_five_failures_for_each_success_or_25_more_than_the_successes(
    successes, failures
):
    assert is_trouble(failures, successes)
    assert not is_trouble(failures - 1, successes)
