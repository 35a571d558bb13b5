"""Keeps a search's solution for as long as the map, the targets and the models stay the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.planq.skills.spatial.graph import NONE, Graph
from planrl.agents.planq.skills.spatial.grid import Grid
from planrl.agents.planq.skills.spatial.models import ARRIVING, Models
from planrl.agents.planq.skills.spatial.motion import is_tried, pose_number
from planrl.agents.planq.skills.spatial.search import MapSearch, advise
from planrl.agents.planq.skills.spatial.targets import Clearing, Targets, mark_targets
from planrl.jit import Floats, Ints, kernel
from planrl.planning.budget import DEFAULT_BUDGET
from planrl.planning.search.meter import Meter
from planrl.planning.search.queue import Queue

_MOST_BANS = 64
_NO_FACTORS = np.zeros(0)


class Route(MapSearch):
    models: Models
    cells: Ints  # the targets
    are_marked: bool  # set it false with new targets

    # What the search is set up for.
    purpose: int
    models_version: int
    shapes: int
    grid_version: int
    set_up: Callable[[int], None]

    def __init__(self, grid: Grid, models: Models, clearing: Clearing, **fields: Any) -> None:
        self._meter = meter = Meter(DEFAULT_BUDGET)
        self._factors = _NO_FACTORS
        super().__init__(
            grid=grid,
            models=models,
            clearing=clearing,
            targets=Targets(),
            graph=Graph(meter),
            queue=Queue(meter),
            banned=np.zeros(_MOST_BANS),
            most_cost=np.inf,
            set_up=self._set_up,
            **fields,
        )

    def set_factors(self, finish_factors: Floats, landing_factors: Floats) -> None:
        if finish_factors is not self._factors:
            self.finish_factors = self._factors = finish_factors
            self.landing_factors, self.is_solved = landing_factors, False

    def clear_factors(self) -> None:
        self.set_factors(_NO_FACTORS, _NO_FACTORS)

    def _set_up(self, purpose: int) -> None:
        grid, models = self.grid, self.models
        self.completion, self.purpose = models.completion(purpose), purpose
        if purpose == ARRIVING:
            self.cells = grid.inner
        if self.shapes != grid.shapes:
            self.targets.resize(grid)
        if (self.shapes, self.models_version) != (grid.shapes, models.version):
            self.motion, self.chances = models.motion, np.zeros(len(models.motion.moves))
            states = len(grid.kinds) * len(models.motion.poses)
            if states > len(self.graph.numbers):
                self._meter.claim(-self.graph.numbers.nbytes)
                self.graph.numbers = self._meter.zeros((states,), np.int32)
            self.shapes, self.models_version = grid.shapes, models.version
        self.are_marked = False


@kernel
def prepare(route: Route, purpose: int) -> None:
    """Drop the solution, and the bans, if anything differs from the last time."""
    is_same = route.shapes == route.grid.shapes and route.models_version == route.models.version
    if not is_same or purpose != route.purpose:
        route.set_up(purpose)
    if not route.are_marked:
        mark_targets(route.targets, route.grid, route.cells, route.completion.offsets)
    if not route.are_marked or route.grid_version != route.grid.version:
        route.is_solved, route.bans = False, 0
    route.are_marked, route.grid_version = True, route.grid.version


@kernel
def follow(route: Route) -> None:
    """Fill in the search's answer for the agent. There is no way from a pose that is not known."""
    pose = pose_number(route.motion, route.grid.pose)
    if pose == NONE or not (len(route.cells) or route.wants_trials):
        route.action, route.cost = NONE, np.inf
    else:
        advise(route, route.grid.cell, pose)


@kernel
def enters_untried_kind(route: Route) -> bool:
    motion, grid = route.motion, route.grid
    aim = motion.aims[pose_number(motion, grid.pose) * motion.actions + route.action]
    return aim > 0 and not (
        route.is_wary or is_tried(motion, grid.kinds[grid.cell + grid.shifts[aim]])
    )
