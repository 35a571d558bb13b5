"""The solver of a table's values, against hand arithmetic and plain value iteration."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from planrl.agents.planq.skills.table.values import EXIT, Block, Dynamics, action_value, solve
from planrl.jit import entry_point

STEP = 0.9


class Edge(NamedTuple):
    state: int
    action: int
    target: int
    count: float = 1.0
    worth: float = math.inf
    capped: bool = False
    discount: float = STEP
    exact: bool = False


def solved(edges, states, actions, hopes=()):
    edges = sorted(edges)
    arrivals = sorted({(e.target, e.state) for e in edges if e.target not in (EXIT, e.state)})
    pairs = [edge.state * actions + edge.action for edge in edges]
    dynamics = Dynamics(
        action_count=actions,
        edge_starts=np.searchsorted(pairs, np.arange(states * actions + 1)),
        targets=[edge.target for edge in edges],
        discounts=[edge.discount for edge in edges],
        step_discount=STEP,
        source_starts=np.searchsorted([target for target, _ in arrivals], np.arange(states + 1)),
        sources=[source for _, source in arrivals],
        order=np.arange(states),
        tolerance=1e-12,
        queue=np.zeros(states, np.int64),
        queued=np.zeros(states, np.bool_),
    )
    block = Block(
        dynamics=dynamics,
        counts=[edge.count for edge in edges],
        worths=[edge.worth for edge in edges],
        capped=[edge.capped for edge in edges],
        exact=[edge.exact for edge in edges],
        hopes=np.ravel(hopes),
        success=1.0,
        values=np.zeros(states),
    )
    entry_point(solve)(block)
    return block


def value_iteration(edges, hopes):
    """Return Q by the equations at the top of `values.py`."""
    totals, q = np.zeros(hopes.shape), np.zeros(hopes.shape)
    for edge in edges:
        totals[edge.state, edge.action] += edge.count
    for _ in range(250):
        values = q.max(axis=1)
        q = np.where(totals == 0, STEP * values[:, None], 0.0)
        for state, action, target, count, worth, capped, discount, exact in edges:
            limit = values[state] if capped else math.inf if target == EXIT else values[target]
            after = worth if exact else min(worth, limit)
            q[state, action] += count * discount * after / totals[state, action]
        q = (1 - hopes) * q + hopes * STEP
    return q


def random_edges(rng, states, actions):
    """An action has plain steps, exits, side effects, and capped and exact edges."""
    for state, action in np.ndindex(states, actions):
        kinds = [
            (0.7, rng.integers(states), math.inf, False),
            (0.5, rng.integers(states), math.inf, False),
            (0.3, EXIT, rng.choice([0.0, 0.5, 1.0, 1.2]), False),
            (0.3, rng.integers(states), rng.random(), False),
            (0.5, EXIT, rng.random(), True),
            (0.5, rng.integers(states), rng.random(), True),
        ]
        for probability, target, worth, capped in kinds:
            if rng.random() < probability:
                count, discount = rng.integers(1, 6), rng.uniform(0.7, STEP)
                exact = worth < math.inf and rng.random() < 0.3
                yield Edge(state, action, int(target), count, worth, capped, discount, exact)


@pytest.mark.parametrize("is_optimistic", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_values_equal_those_of_value_iteration(seed, is_optimistic):
    rng = np.random.default_rng(seed)
    edges, hopes = list(random_edges(rng, 8, 3)), rng.uniform(0, 0.3, (8, 3)) * is_optimistic
    block, expected = (
        solved(edges, 8, 3, hopes if is_optimistic else ()),
        value_iteration(edges, hopes),
    )
    assert expected.max() > 0
    assert block.values == pytest.approx(expected.max(axis=1), abs=1e-8)
    for pair in np.ndindex(8, 3):
        found = entry_point(action_value)(block, *pair, hopes[pair], False)
        assert found == pytest.approx(expected[pair], abs=1e-8)


def test_a_further_exit_is_taken_where_it_is_worth_the_steps():
    edges = [Edge(0, 0, EXIT, worth=0.75), Edge(0, 1, 1), Edge(1, 0, 0), Edge(1, 1, 2)]
    edges += [Edge(2, 0, 1), Edge(2, 1, EXIT, worth=1.0)]
    assert solved(edges, 3, 2).values == pytest.approx([0.729, 0.81, 0.9])
    edges[0] = Edge(0, 0, EXIT, worth=0.85)
    assert solved(edges, 3, 2).values == pytest.approx([0.765, 0.81, 0.9])


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (Edge(0, 0, EXIT, worth=0.0), 0.45),
        (Edge(0, 0, 0), 0.45 / (1 - 0.45)),
        (Edge(0, 0, EXIT, worth=2.0), 0.45 + 0.9),
        (Edge(0, 0, EXIT, worth=2.0, capped=True), 0.45 / (1 - 0.45)),
        (Edge(0, 0, EXIT, worth=0.4, capped=True), 0.45 + 0.18),
        (Edge(0, 0, 1, worth=2.0), 0.45 + 0.45 * 0.9),
        (Edge(0, 0, 1, worth=0.4), 0.45 + 0.18),
        (Edge(0, 0, 1, worth=2.0, exact=True), 0.45 + 0.9),
    ],
    ids=["death", "stay", "exit", "capped gain", "capped loss", "harmless", "harmful", "exact"],
)
def test_an_even_chance_of_success_or_something_else(other, expected):
    edges = [Edge(0, 0, EXIT, worth=1.0), other, Edge(1, 0, EXIT, worth=1.0)]
    assert solved(edges, 2, 1).values[0] == pytest.approx(expected)


def test_capped_exits_alone_are_no_way_to_succeed():
    assert solved([Edge(0, 0, EXIT, worth=5.0, capped=True)], 1, 1).values.tolist() == [0]


def test_a_capped_gain_does_not_pay_for_a_capped_loss():
    edges = [
        Edge(0, 0, EXIT, 2, worth=1.0),
        Edge(0, 0, EXIT, 1, worth=0.1, capped=True),
        Edge(0, 0, EXIT, 1, worth=5.0, capped=True),
    ]
    # V = 0.9 (1 / 2 + 0.1 / 4 + V / 4)
    assert solved(edges, 1, 1).values[0] == pytest.approx(0.9 * 0.525 / (1 - 0.225))
