"""The merge rules, against numbers worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planrl.agents.keys import note
from planrl.agents.knowledge import Estimates, Tallies, move_towards, row_of
from planrl.errors import InputError
from planrl.parallel import merge
from planrl.parallel.bucket_queue import BucketQueue, push, take_highest
from planrl.parallel.count_deltas import CountDeltas
from planrl.parallel.deltas import EVERYTHING
from planrl.parallel.protocols import make_tracker
from planrl.parallel.settings import ALL_REDUCE_METHODS, GroupConfig
from planrl.parallel.weight_changes import CACHED_SLOTS
from planrl.parallel.weight_deltas import WeightDeltas
from tests.parallel.helpers import change


def members(count, size=4, initial=0.0, **settings):
    tables = [Estimates(size, initial) for _ in range(count)]
    return tables, [WeightDeltas(table, GroupConfig(count, **settings)) for table in tables]


def merge_all(shares, most=EVERYTHING):
    offers = [share.encode_sync(most) for share in shares]
    for share, offer in zip(shares, offers, strict=True):
        share.apply_offers(offers, offer, EVERYTHING)


def keys(rows):
    return rows.view(np.int64)[:, 0].tolist()


@pytest.mark.parametrize(
    ("method", "all_changed", "one_changed"),
    [("min", -2, -4), ("max", 7, 0), ("mean", 2, -4 / 3), ("visit-count", 0.1, -4)],
)
@pytest.mark.parametrize("size", [4, None], ids=["fixed", "keyed"])
@pytest.mark.parametrize("topology", ["direct", "tree"])
def test_merge_functions(method, all_changed, one_changed, size, topology):
    tables, shares = members(3, size, method=method, topology=topology)
    for table, weight, visits in zip(tables, [1, -2, 7], [4, 5, 1], strict=True):
        change(table, 0, weight, visits)  # visit-count: (4 - 10 + 7) / 10
    change(tables[1], 3, -4)
    merge_all(shares)
    for table in tables:
        slots = table.slots_of(np.array([0, 3]))
        assert table.weights[slots] == pytest.approx([all_changed, one_changed])
        assert not table.visits.any()


def test_a_weight_that_only_traces_changed_still_leaves_the_merge_identical():
    tables, shares = members(3, method="visit-count")
    change(tables[0], 0, 2.0, visits=0)
    change(tables[1], 0, 4.0, visits=0)
    change(tables[0], 1, 9.0, visits=0)
    change(tables[2], 1, 5.0, visits=2)
    merge_all(shares)
    assert [table.weights[:2].tolist() for table in tables] == [[3.0, 5.0]] * 3


def test_max_leaves_each_agent_its_marks_below_the_limit():
    tables, shares = members(2, initial=1.0, method="max")
    change(tables[0], 0, 0.5)
    change(tables[0], 1, 1.5)
    change(tables[1], 2, 3.0)
    merge_all(shares)
    assert tables[0].weights.tolist() == [0.5, 1.5, 3.0, 1.0]
    assert tables[1].weights.tolist() == [1.0, 1.0, 3.0, 1.0]


@pytest.mark.parametrize(
    ("combination", "mixed", "alike"),
    [
        ("sum", -1, 9),
        ("capped-sum", -1, 4),
        ("largest", -6, 4),
        ("mean", -1 / 3, 3),
        ("weighted-mean", (1 + 16 - 36) / 11, (4 + 9 + 16) / 9),
    ],
)
def test_combination_functions(combination, mixed, alike):
    tables, shares = members(4, initial=10.0, combination=combination)
    for table, first, second in zip(tables, [1, 4, -6], [2, 3, 4], strict=False):
        change(table, 0, 10 + first)
        change(table, 1, 10 + second)
    change(tables[3], 0, 10)  # no change, which must not dilute a mean
    merge_all(shares, most=4)
    for table in tables:
        assert table.weights == pytest.approx([10 + mixed, 10 + alike, 10, 10])


def test_changes_that_do_not_fit_are_sent_later_and_tiny_ones_never():
    (table,), (share,) = members(1, size=5, initial=100.0, method="async")
    for slot, weight in enumerate([101, 92, 104, 100.001, 98]):
        change(table, slot, weight)
    assert [keys(share.encode_broadcast(2)) for _ in range(3)] == [[1, 2], [4, 0], []]


def test_an_offer_left_out_on_the_tree_is_made_again():
    (table,), (share,) = members(1)
    change(table, 0, 1.0)
    change(table, 1, 5.0)
    offer = share.encode_sync(2)
    share.apply_merged(share.shorten(offer, 1), offer)
    assert table.weights[:2].tolist() == [1.0, 5.0]
    assert keys(share.encode_sync(2)) == [0]


@pytest.mark.parametrize(
    ("update", "weight", "resent"),
    [("add", 2, [0]), ("cancel", 1, []), ("filter", 1, [0]), ("filter-cancel", 1, [0])],
)
def test_figure_6_3_one_broadcast_of_what_both_have_found(update, weight, resent):
    tables, shares = members(2, method="async", update=update)
    for table in tables:
        change(table, 0, 1.0)
    shares[1].apply_broadcast(shares[0].encode_broadcast(4))
    assert [table.weights[0] for table in tables] == [1, weight]
    assert keys(shares[1].encode_broadcast(4)) == resent
    assert keys(shares[0].encode_broadcast(4)) == []


@pytest.mark.parametrize(
    ("settings", "weight"),
    [
        ({"method": "async", "update": "add"}, 2),
        ({"method": "async", "update": "cancel"}, 2),
        ({"method": "async", "update": "filter"}, 1),
        ({"method": "async", "update": "filter-cancel"}, 1),
        ({"method": "async"}, 1),
        ({"method": "abs-async"}, 1),
    ],
)
def test_figure_6_4_broadcasts_that_cross(settings, weight):
    tables, shares = members(2, **settings)
    for table in tables:
        change(table, 0, 1.0)
    first, second = (share.encode_broadcast(4) for share in shares)
    shares[0].apply_broadcast(second)
    shares[1].apply_broadcast(first)
    assert [table.weights[0] for table in tables] == [weight, weight]


def broadcast_in_turn(shares):
    for sender in shares:
        rows = sender.encode_broadcast(4)
        for share in shares:
            if share is not sender:
                share.apply_broadcast(rows)


def composing(agents, step_size, size=4):
    tables, shares = members(agents, size, method="async", tolerance=0.0)
    for table in tables:
        table.step_size = step_size
    return tables, shares


def step_towards(table, slot, target, visits):
    for _ in range(visits):
        move_towards(table, slot, target, table.step_size)


@pytest.mark.parametrize("visits", [(1, 1), (3, 2), (1, 4, 2), (2,) * 12, (40, 40, 40)])
def test_compose_gives_what_one_agent_would_have_learned_from_all_the_visits(visits):
    tables, shares = composing(len(visits), step_size=0.2)
    for table, count in zip(tables, visits, strict=True):
        # The second weight goes the other way, so that the table does not drift.
        step_towards(table, 0, 10.0, count)
        step_towards(table, 1, -10.0, count)
    broadcast_in_turn(shares)
    learned = 10 * (1 - 0.8 ** sum(visits))
    for table in tables:
        assert table.weights[:2] == pytest.approx([learned, -learned])


@pytest.mark.parametrize(("own", "weight"), [(2, 3), (5, 5), (-2, 1)])
def test_compose_keeps_the_further_of_two_values_that_arrive_in_one_visit(own, weight):
    tables, shares = composing(2, step_size=1.0)
    change(tables[0], 0, 3.0)
    change(tables[1], 0, own)
    broadcast_in_turn(shares)
    assert [table.weights[0] for table in tables] == [weight, weight]


@pytest.mark.parametrize(("own_step_size", "weight"), [(0.1, 1.0), (0.0, 0.0), (0.8, 4.0)])
def test_compose_takes_a_change_at_its_own_step_size_as_far_as_the_sender(own_step_size, weight):
    tables, shares = composing(2, step_size=0.4)
    tables[1].step_size = own_step_size
    step_towards(tables[0], 0, 10.0, 1)
    shares[1].apply_broadcast(shares[0].encode_broadcast(EVERYTHING))
    assert tables[1].weights[0] == pytest.approx(weight)


def test_compose_comes_to_add_while_the_table_drifts_one_way():
    tables, shares = composing(2, step_size=0.1)
    for _ in range(40):
        before = tables[0].weights[0]
        for table in tables:
            change(table, 0, table.weights[0] - 1, visits=1000)
        broadcast_in_turn(shares)
    assert tables[0].weights[0] - before == pytest.approx(-1.9, abs=1e-3)


@pytest.mark.parametrize("agents", [2, 3, 5, 40])
@pytest.mark.parametrize("step_size", [0.02, 0.3, 1.0])
def test_compose_settles_when_a_drift_stops(agents, step_size):
    tables, shares = composing(agents, step_size)
    errors = []
    for target in [*range(1, 21), *[20] * 30]:
        for table in tables:  # each arrives, as it would after many visits
            change(table, 0, target, visits=2000)
        before = shares[0].shared()[0]
        broadcast_in_turn(shares)
        errors.append(abs(tables[0].weights[0] - target))
        assert errors[-1] <= abs(before - target)
    assert errors[-1] < 1e-6


LARGE = CACHED_SLOTS + 1001


def change_many(table, random, count):
    slots = random.permutation(len(table))[:count]
    table.weights[slots] += random.normal(size=count)
    table.visits[slots] += random.integers(0, 3, count)
    table.changes.listed[slots] = True
    table.changes.slots[:count], table.changes.length = slots, count


@pytest.mark.parametrize("method", ALL_REDUCE_METHODS)
@pytest.mark.parametrize("topology", ["direct", "tree"])
@pytest.mark.parametrize(
    "counts", [(9, 500, 0), (500, 3000, 2000), (LARGE, 500, 3000), (9, 9000, LARGE)], ids=str
)
def test_a_scan_of_a_large_table_gives_the_bits_of_a_merge_by_key(method, topology, counts):
    def merged(kind):
        random, group = np.random.default_rng(0), GroupConfig(3, method, topology=topology)
        tables = [Estimates(LARGE, 0.25) for _ in counts]
        shares = [kind(table, group) for table in tables]
        for _ in range(2):
            for table, count in zip(tables, counts, strict=True):
                table.changes.drain()  # of offers to be made again, which no agent has here
                change_many(table, random, count)
            own = offers = [share.encode_sync(EVERYTHING) for share in shares]
            if topology == "tree":
                offers = [shares[0].combine(own[:2]), own[2]]
            for share, offer in zip(shares, own, strict=True):
                share.apply_offers(offers, offer, EVERYTHING)
        assert not any(table.visits.any() for table in tables)
        return [table.weights for table in tables]

    assert np.array_equal(merged(make_tracker), merged(WeightDeltas))


@pytest.mark.parametrize("changed", [100, 5000, LARGE])
def test_a_large_table_sends_each_change_once_and_the_largest_first(changed):
    (table,), (share,) = members(1, size=LARGE, method="async")
    change_many(table, np.random.default_rng(0), changed)
    unsent, sent = np.abs(table.weights), 0
    for _ in range(12):  # which outlasts what the first scan has ranked
        slots = keys(share.encode_broadcast(500))
        sent, least = sent + len(slots), unsent[slots].min(initial=np.inf)
        unsent[slots] = 0.0
        assert 0 < least >= unsent.max() / 1.07
    assert sent == min(changed, 6000)
    assert not table.changes.listed.any()


@pytest.mark.parametrize("method", ["mean", "async"])
@pytest.mark.parametrize("changed", [5000, LARGE])
def test_a_scan_finds_a_diverged_weight(method, changed):
    table = Estimates(LARGE)
    share = make_tracker(table, GroupConfig(2, method))
    change_many(table, np.random.default_rng(0), changed)
    table.weights[table.changes.slots[0]] = np.nan
    with pytest.raises(InputError, match="diverged"):
        share.encode_sync(EVERYTHING if method == "mean" else 10)


def sign(value):
    return (value > 0) - (value < 0)


def printed_cancel(weight, reference, remote_change):
    own = weight - reference
    if sign(own) != sign(remote_change):
        return weight + remote_change, reference + remote_change
    moved = reference + remote_change
    return (weight if abs(own) > abs(remote_change) else moved), moved


def printed_filter(weight, remote_change, remote_weight):
    gap = remote_weight - weight
    return min(gap, remote_change, key=abs) if sign(gap) == sign(remote_change) else 0


def test_updates_agree_with_the_case_by_case_algorithms():
    for weight, reference, delta, remote in (np.indices((5,) * 4).reshape(4, -1).T - 2.0).tolist():
        filtered, own = printed_filter(weight, delta, remote), weight - reference
        expected = {
            "cancel": printed_cancel(weight, reference, delta),
            "filter": (weight + filtered, reference + filtered),
            "filter-cancel": printed_cancel(weight, reference, filtered + own)
            if sign(filtered) == sign(own)
            else (weight + filtered, reference + filtered),
        }
        for name, result in expected.items():
            assert (
                merge.update(merge.UPDATE_RULES[name], weight, reference, delta, remote) == result
            )


@pytest.mark.parametrize("weight", [np.nan, np.inf, -1e200])
def test_a_diverged_weight_is_never_sent(weight):
    (table,), (share,) = members(1)
    change(table, 0, weight)
    with pytest.raises(InputError, match="diverged"):
        share.encode_sync(1)


def count(tallies, event, *amounts):
    row = row_of(tallies, np.array(event))
    tallies.own[row] += amounts
    note(tallies.changes, row)


def test_kretchmars_example_and_that_sharing_twice_changes_nothing():
    tables = [Tallies(1, 2), Tallies(1, 2)]
    shares = [CountDeltas(table) for table in tables]
    for table, reward in [(tables[0], 1.1), (tables[0], 1.05), (tables[1], 0.9)]:
        count(table, [0], 1, reward)
    for _ in range(2):
        merge_all(shares)
        for table, own_pulls in zip(tables, [2, 1], strict=True):
            pulls, rewards = table.own[0] + table.others[0]
            assert (table.own[0, 0], pulls, round(rewards / pulls, 3)) == (own_pulls, 3, 1.017)


def test_a_new_event_is_sent_before_more_of_a_common_one():
    table = Tallies(1)
    share = CountDeltas(table)
    count(table, [7], 100)
    share.encode_broadcast(1)
    count(table, [7], 10)
    count(table, [8], 1)
    assert [keys(share.encode_broadcast(1)) for _ in range(3)] == [[8], [7], []]


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-1, 1), st.integers(-9, 9)), max_size=60))
def test_fold_agrees_with_a_dictionary(entries):
    rows, expected = np.zeros((len(entries), 5)), {}
    for row, (first, second, value) in zip(rows, entries, strict=True):
        row.view(np.int64)[:2], row[2:] = (first, second), value
        expected.setdefault((first, second), []).append(value)
    slots = np.array([3 * first + second + 10 for first, second, _ in entries], np.int64)
    places, statistics = np.zeros(21, np.int32), [merge.TOTAL, merge.LOWEST, merge.HIGHEST]
    folded = merge.fold(rows, slots, places, np.array(statistics))
    assert not places.any()
    assert list(map(tuple, folded.view(np.int64)[:, :2].tolist())) == list(expected)
    assert folded[:, 2:].tolist() == [[sum(v), min(v), max(v)] for v in expected.values()]


@given(
    st.lists(st.tuples(st.integers(0, 20), st.none() | st.integers(-30, 30))), st.integers(0, 25)
)
def test_ranking_agrees_with_sorting(filings, most):
    ranking, priorities = BucketQueue(), {}
    ranking.resize(21)
    for slot, exponent in filings:
        priorities[slot] = 0.0 if exponent is None else 1.5**exponent
        push(ranking, slot, priorities[slot])
    taken = [priorities[slot] for slot in take_highest(ranking, most)]
    assert taken == sorted(filter(None, priorities.values()), reverse=True)[:most]
