"""The graph that a table makes of its tallies, and the pooling of steps by context."""

import numpy as np
import pytest

from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.skills.table import experience as column
from planrl.agents.planq.skills.table.abstraction import Abstraction
from planrl.agents.planq.skills.table.experience import FAILED, SUCCEEDED, TableExperience
from planrl.agents.planq.skills.table.indices import components, first_alike, positions_of
from planrl.agents.planq.skills.table.transitions import Rows, Transitions
from planrl.agents.planq.skills.table.values import EXIT
from planrl.agents.planq.symbols.events import NOTHING, SUCCESS, Change, Kind

A, B, C, D = 40, 30, 20, 10
NORTH, EAST = 1001, 1002
WENT_NORTH, WENT_EAST = (Change(Kind.OPERATOR, NORTH),), (Change(Kind.OPERATOR, EAST),)
SCHEMA, ACTIONS = 77, 2


def step(source, action, target, event=NOTHING, context=(), penalties=(1,)):
    """Return the steps along one edge, one for each of the `penalties`."""
    return source, action, target, event, frozenset(context), np.array(penalties, float)


def graph_of(*steps, entries=()):
    """Each entry is a state, and the name of an operator that has begun there."""
    experience, rows = TableExperience(), []
    amounts = np.zeros((len(steps), len(column.AMOUNTS)))
    for sums, (*edge, event, context, penalties) in zip(amounts, steps, strict=True):
        rows.append([SCHEMA, *edge, experience.key_of(event), experience.key_of(context)])
        sums[:] = len(penalties)
        sums[[column.PENALTIES, column.SQUARES]] = penalties.sum(), penalties @ penalties
    begun = np.array([(SCHEMA, key, name, name) for key, name in entries], np.int64).reshape(-1, 4)
    given = Rows.of(experience)._replace(
        steps=(np.array(rows), amounts), entries=(begun, np.ones((len(begun), 1)))
    )
    return Transitions(given, experience, Abstraction(), CostScale(0.9), ACTIONS)


def keys_of(graph):
    return graph.index.keys[: graph.state_count].tolist()


def by_edge(graph, amounts):
    keys = [*keys_of(graph), EXIT]
    edges = zip(graph.pairs, graph.targets, graph.edge_events, amounts, strict=True)
    return {
        (keys[pair // ACTIONS], pair % ACTIONS, keys[target], graph.events[event]): amount
        for pair, target, event, amount in edges
    }


def by_pair(graph, amounts):
    keys = keys_of(graph)
    return {(keys[p // ACTIONS], p % ACTIONS): each for p, each in enumerate(amounts) if each}


def test_steps_in_all_contexts_make_one_edge_with_their_mean_cost():
    graph = graph_of(
        step(A, 0, B, context=[NORTH], penalties=[1, 1]),
        step(B, 1, SUCCEEDED, SUCCESS, penalties=[3, 3]),
        step(A, 0, B, context=[EAST], penalties=[4]),
        step(B, 0, A, penalties=[]),
    )
    walk, finish = (A, 0, B, NOTHING), (B, 1, EXIT, SUCCESS)
    assert by_edge(graph, graph.counts) == {walk: 3, finish: 2}
    assert by_edge(graph, graph.discounts) == pytest.approx({walk: 0.9**2, finish: 0.9**3})
    assert by_pair(graph, graph.tries) == {(A, 0): 3, (B, 1): 2}
    assert by_pair(graph, graph.is_noisy) == {(A, 0): True}


def test_outcomes_are_chance_only_if_they_vary_within_a_context():
    graph = graph_of(
        step(A, 0, B, context=[NORTH]),
        step(A, 0, A, context=[EAST]),
        step(A, 1, B, context=[NORTH]),
        step(A, 1, A, context=[NORTH]),
    )
    assert by_pair(graph, graph.varies) == {(A, 1): True}


@pytest.mark.parametrize(
    ("entries", "families"),
    [
        ([(A, 5), (B, 6)], [{A, C}, {B, D}]),
        ([(A, 5), (B, 5)], [{A, B, C, D}]),
    ],
)
def test_a_family_is_what_edges_or_one_operators_beginnings_connect(entries, families):
    steps = step(A, 0, C), step(D, 0, B), step(C, 0, FAILED), step(B, 0, FAILED)
    graph = graph_of(*steps, entries=entries)
    parts = np.split(keys_of(graph), graph.family_starts[1:-1])
    assert sorted(map(set, parts), key=max, reverse=True) == families


@pytest.mark.parametrize(
    ("present", "leaves", "stays"),
    [([NORTH], 3 + 4, 1), ([NORTH, EAST], 3 + 4, 1), ([EAST], 0, 2 + 1), ([], 0, 2 + 1)],
)
def test_steps_are_pooled_if_their_contexts_agree_on_their_own_events(present, leaves, stays):
    graph = graph_of(
        step(A, 0, FAILED, WENT_NORTH, [NORTH], [1] * 3),
        step(A, 0, FAILED, WENT_NORTH, [NORTH, EAST], [1] * 4),
        step(A, 0, A, NOTHING, [EAST], [1] * 2),
        step(A, 0, A),  # A step with no context counts in all.
        step(A, 1, B, NOTHING, [NORTH], [1] * 5),
        step(B, 0, FAILED, WENT_EAST, [EAST]),
    )
    counts, tries = graph.pooling.pooled(frozenset(present))
    expected = {
        (A, 0, EXIT, WENT_NORTH): leaves,
        (A, 0, A, NOTHING): stays,
        (A, 1, B, NOTHING): 5,
        (B, 0, EXIT, WENT_EAST): int(EAST in present),
    }
    assert by_edge(graph, counts) == pytest.approx(expected, abs=0.02)
    assert by_pair(graph, tries)[A, 0] == leaves + stays


@pytest.mark.parametrize(("bumps", "passes", "is_told_apart"), [(3, 2, True), (1, 1, False)])
def test_steps_are_told_apart_by_a_name_that_their_outcome_depends_on(bumps, passes, is_told_apart):
    # The gain is 5 log 5 - 3 log 3 - 2 log 2 = 3.4 or 2 log 2 = 1.4, and its price is
    # log(steps) / 2 + log(2 * 2 names) = 2.2 or 1.7.
    graph = graph_of(
        step(A, 0, A, context=[EAST], penalties=[1] * bumps),
        step(A, 0, B, context=[EAST, NORTH], penalties=[1] * passes),
    )
    counts, _ = graph.pooling.pooled(frozenset([NORTH]))
    expected = {(A, 0, A, NOTHING): 0 if is_told_apart else bumps, (A, 0, B, NOTHING): passes}
    assert by_edge(graph, counts) == pytest.approx(expected, abs=0.02)


def test_a_name_that_leaves_the_frequencies_as_they_are_is_no_condition():
    contexts, times = ([EAST], [EAST, NORTH]), {A: [1] * 20, B: [1] * 80}
    graph = graph_of(*(step(A, 0, x, NOTHING, each, times[x]) for x in times for each in contexts))
    assert not graph.pooling.conditions


def test_in_a_new_context_an_action_is_untried_and_has_the_frequencies_of_the_others():
    graph = graph_of(
        step(A, 0, FAILED, WENT_NORTH, [NORTH], [1] * 3), step(A, 0, A, NOTHING, [NORTH])
    )
    counts, tries = graph.pooling.pooled(frozenset())
    expected = {(A, 0, EXIT, WENT_NORTH): 0.75, (A, 0, A, NOTHING): 0.25}
    assert by_edge(graph, counts / counts.sum()) == pytest.approx(expected)
    assert not tries.any()


@pytest.mark.parametrize("links", [0, 10, 25, 60])
def test_components_equal_those_of_the_transitive_closure(links):
    for seed in range(10):
        ends, other_ends = np.random.default_rng(seed).integers(30, size=(2, links))
        linked = np.eye(30, dtype=bool)
        linked[ends, other_ends] = linked[other_ends, ends] = True
        expected = np.linalg.matrix_power(linked, 32).argmax(axis=1)
        assert components(30, ends, other_ends).tolist() == expected.tolist()


def test_first_alike_and_positions_of():
    assert first_alike(np.array([7, 3, 7, 5, 3])).tolist() == [0, 1, 0, 3, 1]
    values = np.array([9, 3, 0, 4, 12])
    assert positions_of(values, np.array([3, 5, 9])).tolist() == [2, 0, -1, -1, -1]
    assert positions_of(values, values[:0]).tolist() == [-1] * 5
