"""The parts of variable selection, against brute force and arithmetic done by hand."""

import itertools
import math

import numpy as np
import pytest

from planrl.agents.planq.skills.select.choice import choose
from planrl.agents.planq.skills.select.control import Kinds
from planrl.agents.planq.skills.select.evidence import Conflicts
from planrl.agents.planq.skills.select.experience import COSTS, FAILS, SUCCEEDS, Experience
from planrl.agents.planq.skills.select.pieces import ValueLists, remember
from planrl.agents.planq.skills.select.projection import project
from planrl.agents.planq.skills.select.schedule import Schedule, conflict_level
from planrl.agents.planq.skills.select.selection import DROPPED, KEPT, SCOUTED, Choice, Selection
from planrl.agents.planq.skills.table.experience import FAILED, SUCCEEDED, TableExperience
from planrl.agents.planq.symbols.events import DEATH, NOTHING, SUCCESS, Change, Kind

SCHEMA = 77
UNLOCK, OTHER = 1001, 1002  # the names of two operators
UNLOCKED = (Change(Kind.OPERATOR, UNLOCK),)


def one_cell(values, outcomes):
    count = len(outcomes)
    values, steps = np.array(values)[:, None].copy(), np.arange(count)
    return Conflicts.among(values, steps, 0 * steps, np.array(outcomes), np.ones(count))


@pytest.mark.parametrize("values", [(0, 0, 0, 0, 1, 1, 1), (0, 0, 1, 1, 2, 2, 3)])
def test_the_mean_likelihood_ratio_over_all_deals_is_at_most_one(values):
    deals = set(itertools.permutations((0, 0, 0, 0, 1, 1, 2)))
    ratios = [math.exp(one_cell(values, deal).evidence([0])) for deal in deals]
    assert 0.5 < np.mean(ratios) <= 1 + 1e-9 < max(ratios)


def test_a_variable_that_never_repeats_is_no_evidence():
    assert one_cell(range(40), [0, 1] * 20).evidence([0]) == pytest.approx(0, abs=1e-12)


def test_singling_out_one_step_of_fifty_is_worth_odds_of_nearly_fifty():
    conflicts = one_cell([0] * 49 + [1], [0] * 49 + [1])
    assert conflicts.size == 1
    assert 30 < math.exp(conflicts.evidence([0])) < 50
    assert not conflicts.given([0])


@pytest.mark.parametrize(
    ("outcomes", "ratio"),
    [
        # Two alike: (kappa + 2) / (4 (kappa + 1)) against 1/6, so 2.92857, 1.875 and 1.51485.
        ((0, 0, 1, 1), 2.10614),
        # One of each: kappa / (2 (kappa + 1)) against 2/3, so 0.03571, 0.5625 and 0.74257.
        ((0, 1, 0, 1), 0.44693),
    ],
)
def test_the_ratio_for_two_groups_of_two_is_the_mean_over_kappa(outcomes, ratio):
    assert math.exp(one_cell((0, 0, 1, 1), outcomes).evidence([0])) == pytest.approx(ratio, 1e-5)


def step(values, result, event=NOTHING, context=(), action=0, count=10, penalty=1.0):
    return values, action, result, event, frozenset(context), count, penalty


def amounts_of(count, penalty):
    return count * np.array([1.0, 1.0, penalty, penalty**2, 1.0, 1.0])


def experience_of(*steps):
    table, lists, rows, amounts = TableExperience(), ValueLists(), [], []
    for values, action, result, event, context, count, penalty in steps:
        source = remember(lists, np.array(values))
        target = remember(lists, np.array(result)) if isinstance(result, tuple) else result
        rows.append((SCHEMA, source, action, target, table.key_of(event), table.key_of(context)))
        amounts.append(amounts_of(count, penalty))
    return Experience.of(np.array(rows), np.array(amounts), lists, table)


def roles(experience):
    return choose(experience, Kinds.of(experience, 0), []).roles.tolist()


def size(experience, target, variables=()):
    return experience.conflicts(target, experience.cells(list(variables))).size


def test_a_conflict_that_the_context_explains_is_no_evidence():
    """The variable says whether the key is held, and so whether `unlock` applies."""
    experience = experience_of(
        step((1,), SUCCEEDED, SUCCESS + UNLOCKED, {UNLOCK}), step((0,), (0,), count=7)
    )
    assert size(experience, SUCCEEDS) == 0
    assert roles(experience) == [DROPPED]


def test_a_name_that_is_no_condition_of_an_event_explains_nothing():
    experience = experience_of(step((1,), SUCCEEDED, SUCCESS, {UNLOCK}), step((0,), (0,), count=7))
    assert size(experience, SUCCEEDS) == 7
    assert roles(experience) == [KEPT]


def test_the_conditions_of_one_action_do_not_split_another():
    experience = experience_of(
        step((1,), (1,), UNLOCKED, {UNLOCK}, action=1),
        step((1,), SUCCEEDED, SUCCESS, {UNLOCK}),
        step((0,), (0,), count=7),
    )
    assert size(experience, SUCCEEDS) == 7


def test_the_conditions_seen_in_one_state_do_not_split_another():
    """Carrying the key makes a step dearer in cell 5, where the table would pool both steps."""
    experience = experience_of(
        step((4, 1), (4, 1), UNLOCKED, {UNLOCK}),
        step((5, 1), (5, 1), context={UNLOCK}, penalty=3.0, count=4),
        step((5, 0), (5, 0), context={OTHER}),
    )
    assert size(experience, COSTS, [0]) == 4
    assert size(experience, COSTS, [0, 1]) == 0


def test_whether_another_operators_effects_end_this_one_is_left_to_the_pddl():
    """The variable counts the keys, and `unlock` ends the operator only by using the last."""
    last, spare = step((1,), FAILED, UNLOCKED, {UNLOCK}), step((2,), (1,), UNLOCKED, {UNLOCK})
    assert size(experience_of(last, spare), FAILS) == 0
    jammed = step((3,), (3,), NOTHING, {UNLOCK}, count=6)
    assert size(experience_of(last, spare, jammed), FAILS) == 6


def test_a_death_needs_a_variable_in_any_context():
    experience = experience_of(step((1,), FAILED, DEATH, {UNLOCK}), step((0,), (0,), count=7))
    assert size(experience, FAILS) == 7


def test_conditions_beyond_one_word_of_bits_are_told_apart():
    steps = [step((n,), SUCCEEDED, (Change(Kind.OPERATOR, n),), {n}) for n in range(2, 142)]
    assert len(set(experience_of(*steps).cells([]).tolist())) == 140


def test_a_step_whose_list_has_not_arrived_is_left_out():
    experience = experience_of(step((0,), 123_456), step((0,), FAILED, count=3))
    assert experience.counts.tolist() == [3]


def test_projecting_merges_states_that_differ_in_dropped_variables_only():
    lists = ValueLists()
    choice = Choice(np.array([KEPT, SCOUTED, DROPPED]), {}, [(2, 5), (2, 6)])
    selection = Selection.of_everything().changed(SCHEMA, choice)
    values = (3, 0, 5), (3, 0, 6), (3, 1, 7), (4, 0, 5), (3, 0, 5)
    recorded = [remember(lists, np.array(each)) for each in values] + [FAILED, SUCCEEDED, 99]
    keys, fine_keys, probes = project(lists, selection, np.full(8, SCHEMA), np.array(recorded))
    assert [keys.tolist().index(key) for key in keys[:5]] == [0, 0, 0, 3, 0]
    assert [fine_keys.tolist().index(key) for key in fine_keys[:5]] == [0, 0, 2, 3, 0]
    assert probes.tolist() == [0b011, 0b101, 0b001, 0b011, 0b011, 0, 0, 0]
    assert keys[5:].tolist() == fine_keys[5:].tolist() == [0, 1, 99]


def test_two_schemas_with_the_same_values_have_different_states():
    lists = ValueLists()
    recorded = np.full(2, remember(lists, np.arange(20)))
    first, second = project(lists, Selection.of_everything(), np.array([7, 8]), recorded).keys
    assert first != second
    assert lists.values_of(recorded[:1])[0].tolist() == [list(range(20))]


@pytest.mark.parametrize(("last_penalty", "level"), [(1.0, 4), (2.0, 12)])
def test_the_conflict_level_counts_only_actions_in_conflict(last_penalty, level):
    """The counts 2 + 3 and 1 have 3 bits and 1. The count 100 + 50 has 8."""
    sources, actions, targets = np.array([[5, 5, 5, 6, 6], [0, 0, 0, 0, 0], [7, 7, 8, 7, 7]])
    rows = [*(amounts_of(count, 1.0) for count in (2, 3, 1, 100)), amounts_of(50, last_penalty)]
    assert conflict_level(sources, actions, targets, np.array(rows)) == level


def test_a_quick_review_does_not_put_off_the_thorough_one():
    assert Schedule.after_review(800, 5) == (1024, 900, 5)
    assert Schedule.after_review(960, 6) == (1024, 1024, 6)
    assert Schedule.after_review(1024, 6) == (2048, 1152, 6)
    assert Schedule.after_review(40, 0) == (64, 56, 0)
