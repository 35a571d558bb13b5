"""The trees and the searches of spatial skills, against values that were worked out by hand."""

import math

import numpy as np
import pytest

from planrl.agents.planq.skills.spatial.completion import Completion
from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.grid import OUTSIDE, WINDOW, Grid, set_kinds
from planrl.agents.planq.skills.spatial.models import Models
from planrl.agents.planq.skills.spatial.motion import LEAF, OFFSET, SURVIVAL, Motion
from planrl.agents.planq.skills.spatial.route import Route, follow, prepare
from planrl.agents.planq.skills.spatial.targets import Clearing
from planrl.agents.planq.skills.spatial.trees import Split, grow_tree, nats, split_gain
from planrl.agents.planq.skills.spatial.whole_map import WholeMap, iterate_values, write_finishes


def tree(rows, values, weights, prices=(3.0, 3.0)):
    arrays = (np.array(each, np.float64) for each in (values, weights, weights, prices))
    return grow_tree(np.array(rows, np.int32), *arrays)


def test_nats_are_the_entropy_and_half_the_log_of_the_tries():
    assert nats(2, 4) == pytest.approx(5 * math.log(2))
    assert nats(0, 4) == nats(4, 4) == 0
    assert split_gain(2, 2, 2, 4) == pytest.approx(5 * math.log(2))


def test_a_tree_splits_on_the_feature_that_decides():
    rows = [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2), (1, 2)]
    found = tree(rows, [1, 1, 4, 4, 1, 1], [5] * 6)
    assert found == Split(1, frozenset({1}), 4.0, 1.0)
    # Of 30 examples, 10 lie above the mean. Naming the value takes log 3 nats.
    saved = 10 * math.log(3) + 20 * math.log(1.5) + math.log(30) / 2 - math.log(3)
    assert tree(rows, [1, 1, 4, 4, 1, 1], [5] * 6, (3, saved - 1e-6)) == found
    assert tree(rows, [1, 1, 4, 4, 1, 1], [5] * 6, (3, saved + 1e-6)) == 2.0


@pytest.mark.parametrize(("weight", "expected"), [(1, 2.5), (3, Split(0, frozenset({0}), 1, 4))])
def test_a_split_must_save_more_than_it_takes_to_name(weight, expected):
    # Naming takes 3 + log 2 = 3.69 nats. Two examples save 1.73, and six save 5.05.
    assert tree([(0, 0), (1, 0)], [1, 4], [weight] * 2) == expected


def test_a_rare_large_value_earns_no_leaf():
    assert tree([(0, 0), (0, 0), (1, 0)], [0, 200, 0], [49, 1, 50]) == 2.0


HORIZON = 100.0
FLOOR, WALL, MUD, LAVA = range(4)
LEFT, RIGHT = range(2)


class Corridor:
    """A line of cells. A step costs 1, or 4 into mud, and goes ahead with probability `grip`."""

    def __init__(self, kinds, grip=1.0):
        self.grid = grid = Grid()
        grid.reshape((len(kinds),))
        set_kinds(grid, np.array(kinds))
        leaves = [0.0, 1.0, grip, math.exp(-1 / HORIZON), math.exp(-4 / HORIZON)]
        never, always, gripping, one_step, four_steps = range(5)
        questions, moves = [(LEAF, 0, 0, 0, 0)] * 5, []
        for offset in (1, 2):
            first = len(questions)
            questions += [
                (offset, 0, WALL, never, first + 1),
                (offset, 0, OUTSIDE, never, gripping),
                (offset, 0, LAVA, never, always),
                (offset, 0, MUD, four_steps, one_step),
            ]
            moves += [(offset, 0, first, first + 2, first + 3, always)]
            moves += [(0, 0, always, always, one_step, always)]
        self.motion = Motion(
            poses=[0],
            actions=2,
            starts=[0, 2, 4],
            aims=[1, 2],
            inert=[False, False],
            moves=moves,
            questions=questions,
            leaves=leaves + [0.0] * 8,
            tried_kinds=[FLOOR, WALL, MUD, LAVA, OUTSIDE],
            horizon=HORIZON,
            step_cost=1.0,
            least_costs=[1.0, 1.0],
        )
        self.arrival = Completion(np.eye(1, WINDOW).repeat(2, axis=0))

    def by_place(self, values, others):
        found = np.full(len(self.grid.kinds), others, np.float64)
        found[self.grid.inner[list(values)]] = list(values.values())
        return found

    def route(self, targets, **fields):
        models = Models.__new__(Models)
        super(Models, models).__init__(motion=self.motion, version=1)
        models.completion = lambda purpose: self.arrival
        return Route(self.grid, models, Clearing(), cells=self.grid.inner[targets], **fields)

    def search(self, start, targets, finish_costs=None, landing_costs=None):
        """Return the first action and the cost."""
        route = self.route(targets)
        finishes, landings = (
            np.exp(-self.by_place(costs or {}, 0) / HORIZON)
            for costs in (finish_costs, landing_costs)
        )
        route.set_factors(finishes, landings.repeat(2))
        self.grid.cell = self.grid.inner[start]
        prepare(route, 0)
        follow(route)
        return route.action, pytest.approx(route.cost, abs=0.01)

    def costs(self, after, aside=None):
        """Return the cost from each cell. The arguments give by cell the costs of what follows."""
        finishes, values = np.zeros(2 * len(self.grid.kinds)), np.zeros(len(self.grid.kinds))
        write_finishes(self.grid, self.arrival, self.grid.inner[list(after)], finishes)
        own, other = (np.exp(-self.by_place(c or {}, np.inf) / HORIZON) for c in (after, aside))
        whole, strays = WholeMap(self.grid, self.motion, HORIZON), (other > 0).repeat(2) * 1.0
        iterate_values(whole, finishes, own, strays, other.repeat(2), values)
        return pytest.approx((-HORIZON * np.log(values[self.grid.inner])).tolist(), abs=0.01)


def test_the_search_takes_the_cheaper_target_and_not_the_nearer():
    assert Corridor([FLOOR, MUD, FLOOR, FLOOR, FLOOR, FLOOR]).search(2, [0, 5]) == (RIGHT, 3)


@pytest.mark.parametrize("kind", [WALL, LAVA])
def test_the_search_finds_no_way_past_a_wall_or_through_lava(kind):
    assert Corridor([FLOOR, kind, FLOOR]).search(0, [2]) == (NONE, math.inf)


def test_the_search_counts_the_steps_that_slip():
    # With d = exp(-1 / 100), each cell is worth (d / 2) / (1 - d / 2), which is a cost of 1.990.
    assert Corridor([FLOOR] * 4, grip=0.5).search(0, [3]) == (RIGHT, 5.970)


def test_an_anytime_search_knows_the_way_at_once_and_the_cost_in_the_end():
    corridor = Corridor([LAVA] + [FLOOR] * 1999, grip=0.8)
    corridor.motion.moves[[1, 3], OFFSET] = 2, 1  # A slip now leads one cell back.
    corridor.motion.moves[[1, 3], SURVIVAL] = corridor.motion.moves[[2, 0], SURVIVAL]
    route = corridor.route([1999], is_anytime=True)
    corridor.grid.cell = corridor.grid.inner[999]
    prepare(route, 0)
    follow(route)
    assert route.is_paused
    assert route.action == RIGHT
    for _ in range(1000):
        follow(route)
    # To get one cell further is worth x = d * (0.8 + 0.2 * x^2), where d = exp(-1 / 100).
    d = math.exp(-1 / HORIZON)
    x = (1 - math.sqrt(1 - 0.64 * d**2)) / (0.4 * d)
    assert route.cost == pytest.approx(-1000 * HORIZON * math.log(x), abs=0.1)


def test_the_search_adds_what_follows_a_target_and_what_a_landing_costs():
    corridor = Corridor([FLOOR] * 6)
    assert corridor.search(2, [0, 5]) == (LEFT, 2)
    assert corridor.search(2, [0, 5], finish_costs={0: 1.5}) == (RIGHT, 3)
    assert corridor.search(2, [0, 5], landing_costs={1: 5, 3: 2}) == (RIGHT, 5)


def test_every_place_is_valued_by_the_target_that_is_best_for_what_follows():
    # A step into the edge of the map lands on the target underfoot.
    assert Corridor([FLOOR] * 5).costs({0: 10, 4: 7}) == [11, 10, 9, 8, 8]
    assert Corridor([FLOOR, FLOOR, MUD, FLOOR]).costs({3: 0}) == [6, 5, 1, 1]


def test_completing_another_operator_counts_only_as_a_loss():
    assert Corridor([FLOOR] * 4).costs({3: 5}, aside={1: 20}) == [21, 7, 6, 6]
    assert Corridor([FLOOR] * 4).costs({3: 5}, aside={1: 0}) == [8, 7, 6, 6]
