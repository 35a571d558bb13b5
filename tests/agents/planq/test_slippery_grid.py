"""A region grid with far too many states to list, on which a step may go astray."""

import gymnasium

import planrl
from planrl.domains.region_grid.encodings import successor
from planrl.planning import Text

NR, NG, SLIP = 100, 3, 0.2
START, GOAL = (5, 5), (94, 94)
MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]
# The goal is 532 cells away, and a step gains at most 1 - SLIP cells on average. Value iteration
# over all the cells gives 665.07.
OPTIMUM = 532 / (1 - SLIP)


class SlipperyGrid(gymnasium.Env):
    """A move goes in a random direction with probability SLIP. It starts in a region's middle."""

    observation_space = gymnasium.spaces.MultiDiscrete([NR * NG] * 2)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = tuple(NG * region + 1 for region in START), 0
        return self.cell, {}

    def step(self, action):
        dx, dy = MOVES[self.np_random.integers(4) if self.np_random.random() < SLIP else action]
        x, y = (min(max(each, 0), NR * NG - 1) for each in (self.cell[0] + dx, self.cell[1] + dy))
        self.cell, self.steps = (x, y), self.steps + 1
        return self.cell, -1.0, (x // NG, y // NG) == GOAL, self.steps == 3000, {}


def mean_trip(seed):
    """Train an agent, and return the mean of 8 trips, whose standard error is 1%."""
    encoding = successor(NR)
    model = planrl.SymbolicModel(
        encoding.domain,
        Text("problem", encoding.problem),
        label=lambda cell: {("x", f"n{cell[0] // NG}"), ("y", f"n{cell[1] // NG}")},
        goal=lambda cell: {("x", f"n{GOAL[0]}"), ("y", f"n{GOAL[1]}")},
        abstraction=dict.fromkeys(
            ["north", "east", "south", "west"], lambda cell, args: (cell[0] % NG, cell[1] % NG)
        ),
    )
    agent = planrl.PlanQ(SlipperyGrid(), model, seed=seed).learn(3000)
    return planrl.evaluate(agent, episodes=8).mean_length


def test_a_slippery_grid_of_ten_thousand_regions_is_crossed_within_5_percent_of_the_optimum():
    assert mean_trip(seed=0) < 1.05 * OPTIMUM
