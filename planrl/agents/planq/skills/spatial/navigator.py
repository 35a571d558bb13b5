"""Follows one stream of observations, and searches each operator's way on the latest map."""

from collections.abc import Callable, Mapping

import numpy as np

from planrl.agents.planq.skills.interface import Context
from planrl.agents.planq.skills.spatial.futility import Futility, note_choice, review
from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.grid import Grid
from planrl.agents.planq.skills.spatial.models import (
    ARRIVING,
    HIGH_OPTIMISM,
    LOW_OPTIMISM,
    NO_OPTIMISM,
    OPTIMISMS,
    Models,
)
from planrl.agents.planq.skills.spatial.motion import pose_number, survival_of
from planrl.agents.planq.skills.spatial.obstacles import Obstacles
from planrl.agents.planq.skills.spatial.route import Route, enters_untried_kind, follow, prepare
from planrl.agents.planq.skills.spatial.scene import Scene, SceneReader, TargetsOf
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.errors import InputError
from planrl.jit import Ints, Struct, UInts, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import integer


class Navigator(Struct):
    """`targets` has the function of each of the skill's schemas, in their order."""

    symbolic: SymbolicState
    grid: Grid
    models: Models
    route: Route
    wandering: Route
    rng: UInts
    explores: bool

    updates: int  # of the symbolic state, when the scene was read
    operator: int  # whose targets the route has, or NONE
    schema: int
    optimism: int
    own_target: int  # the last lone target, if it was the agent's own cell, or else 0
    has_ended: bool  # the last observation of an episode need not show the agent on a map
    obstacles_key: int  # of all that the marks of obstacles depend on
    has_clearers: bool
    futility: Futility

    read_scene: Callable[[], None]
    read_targets: Callable[[int], None]
    mark_obstacles: Callable[[], bool]

    def __init__(
        self,
        scene: Scene,
        targets: Mapping[str, TargetsOf],
        models: Models,
        context: Context,
        observer: Observer,
        explores: bool,
    ) -> None:
        pose_names = models.experience.pose_names if explores else {}
        self._reader = reader = SceneReader(scene, pose_names, models.take_dimensions)
        self.observer, self._cells = observer, np.zeros(0, np.int64)
        self._seed = context.agent.seed % 2**63
        self._schemas = {name: (number, targets[name]) for number, name in enumerate(targets)}
        obstacles = Obstacles(observer, reader, targets)
        parts = reader.grid, models, obstacles.clearing
        super().__init__(
            symbolic=observer.symbolic,
            grid=reader.grid,
            models=models,
            route=Route(*parts, is_anytime=explores),
            wandering=Route(*parts, is_anytime=explores),
            rng=context.agent.rng if explores else np.array([self._seed]),
            explores=explores,
            futility=Futility(),
            updates=NONE,
            schema=NONE,
            read_scene=self._read_scene,
            read_targets=self._read_targets,
            mark_obstacles=lambda: obstacles.update(models.clearers()),
        )

    def restart(self) -> None:
        """Forget the routes, bans and visited cells of a greedy navigator."""
        self.updates = self.operator = self.schema = NONE
        self.own_target, self.rng[0], self.wandering.are_marked = 0, self._seed, False

    def targets_of(self, operator: int) -> tuple[int, Ints]:
        """Return an operator's schema, and its targets on the map that was read last."""
        name, args = self.observer.operator(operator)
        schema, function = self._schemas[name]
        return schema, self._reader.targets(function, self.observer.observation(), name, args)

    def _read_scene(self) -> None:
        try:
            self._reader.read(self.observer.observation())
        except InputError:
            if not self.has_ended:
                raise

    def _read_targets(self, operator: int) -> None:
        schema, cells = self.targets_of(operator)
        if cells is self._cells and schema == self.schema:
            return
        is_same = schema == self.schema and cells.tobytes() == self._cells.tobytes()
        self._cells = cells
        if not is_same:
            self.schema, self.optimism = schema, LOW_OPTIMISM if self.explores else NO_OPTIMISM
            self.route.cells, self.route.are_marked, self.route.is_wary = cells, False, False


@kernel
def look(navigator: Navigator) -> None:
    """Read the scene, if it is a new one."""
    if navigator.updates != navigator.symbolic.updates:
        navigator.read_scene()
        navigator.updates, navigator.operator = navigator.symbolic.updates, NONE


@kernel
def find_way(navigator: Navigator, operator: int) -> None:
    """Leave in the route its answer for the operator from here."""
    look(navigator)
    if operator != navigator.operator:
        navigator.read_targets(operator)
        navigator.operator = operator
        _anchor(navigator)
    _mark_obstacles(navigator)
    route = navigator.route
    while True:
        prepare(route, navigator.schema * OPTIMISMS + navigator.optimism)
        follow(route)
        if navigator.optimism == HIGH_OPTIMISM:
            return
        if route.action == NONE:
            navigator.optimism, route.is_wary = HIGH_OPTIMISM, False
        elif not navigator.explores and enters_untried_kind(route):
            # Unseen cells change before the agent gets there. This kind is real, and may be deadly.
            route.is_wary, route.is_solved = True, False
            follow(route)
        if route.action != NONE:
            return


@kernel
def _anchor(navigator: Navigator) -> None:
    """A lone target that has moved along with the agent is underfoot wherever it goes."""
    route, cell = navigator.route, navigator.grid.cell
    own_cell = cell if len(route.cells) == 1 and route.cells[0] == cell else 0
    has_followed = navigator.own_target not in (0, cell)
    route.is_anchored = own_cell > 0 and (route.is_anchored or has_followed)
    navigator.own_target = own_cell


@kernel
def _obstacles_key(navigator: Navigator) -> int:
    key = navigator.models.version
    if navigator.has_clearers:
        key = extend_key(extend_key(key, navigator.grid.version), navigator.symbolic.revision)
    return key


@kernel
def _mark_obstacles(navigator: Navigator) -> None:
    if navigator.obstacles_key != _obstacles_key(navigator):
        navigator.has_clearers = navigator.mark_obstacles()
        navigator.obstacles_key, navigator.route.is_solved = _obstacles_key(navigator), False


@kernel
def act(navigator: Navigator, operator: int) -> int:
    route = navigator.route
    find_way(navigator, operator)
    if review(navigator.futility, route):
        find_way(navigator, operator)
    note_choice(navigator.futility, route)
    return route.action if route.action != NONE else _wander(navigator)


@kernel
def _wander(navigator: Navigator) -> int:
    """With no way to a target, or none in sight, go to the nearest cell that is not yet visited."""
    route = navigator.wandering
    prepare(route, ARRIVING)
    route.targets.marks[navigator.grid.cell], route.is_solved = 0, False
    follow(route)
    if route.action != NONE:
        return route.action
    route.are_marked = False
    return _safest_action(route, navigator.rng)


@kernel
def _safest_action(route: Route, rng: UInts) -> int:
    """Draw one of the actions that are likeliest to be survived, since a way may yet open."""
    motion, grid = route.motion, route.grid
    pose = pose_number(motion, grid.pose)
    if pose == NONE:
        return integer(rng, motion.actions)
    safest, most, ties = NONE, -1.0, 0
    for action in range(motion.actions):
        row = pose * motion.actions + action
        survival = np.float32(survival_of(motion, grid, grid.cell, row, route.chances))
        if survival > most:
            most, ties = float(survival), 0
        if survival == most:
            ties += 1
            safest = action if integer(rng, ties) == 0 else safest
    return safest
