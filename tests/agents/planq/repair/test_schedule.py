"""When the evidence is reviewed, and how the agent wanders meanwhile."""

import numpy as np
import pytest

from planrl.agents.planq.repair.schedule import Schedule
from planrl.agents.planq.repair.wandering import Wanderer
from planrl.jit.rng import make_rng


def test_the_time_between_reviews_doubles_while_no_steps_are_wasted():
    schedule, times = Schedule(), []
    for _ in range(5):
        times.append(schedule.review_at)
        schedule.note_review(schedule.review_at, has_repairs=False)
    assert times == [250, 500, 1000, 2000, 4000]


@pytest.mark.parametrize(("wasted", "review_at"), [(999, 10_000), (1000, 6000)])
def test_wasting_a_fifth_of_the_steps_brings_the_next_review_sooner(wasted, review_at):
    schedule = Schedule(wasted=wasted)
    schedule.note_review(5000, has_repairs=False)
    assert schedule.review_at == review_at


@pytest.mark.parametrize(
    ("failures", "surprises", "has_repairs", "credit"),
    [([], 0, False, 64), ([1, 30], 2, False, 124), ([900], 0, False, 512), ([], 0, True, 512)],
)
def test_failures_surprises_and_repairs_earn_records(failures, surprises, has_repairs, credit):
    schedule = Schedule(surprises=surprises)
    for steps in failures:
        schedule.note_failure(steps)
    schedule.note_review(250, has_repairs)
    assert schedule.credit == credit


def test_wandering_tries_every_action_for_an_observation_before_it_repeats_one():
    wanderer = Wanderer(5, make_rng(np.random.SeedSequence(0)))
    here, there = zip(*[(wanderer.choose(7), wanderer.choose(-3)) for _ in range(10)], strict=True)
    for actions in (here[:5], here[5:], there[:5], there[5:]):
        assert sorted(actions) == [0, 1, 2, 3, 4]
