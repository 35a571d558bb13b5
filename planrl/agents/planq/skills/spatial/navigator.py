"""The greedy policy: it follows one stream of observations, and searches each operator's way."""

from collections.abc import Callable, Mapping

import numpy as np

from planrl.agents.planq.skills.interface import Attempt, Context, Policy, Quote, usual_quote
from planrl.agents.planq.skills.spatial.futility import Futility, note_choice, review
from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.grid import Grid
from planrl.agents.planq.skills.spatial.models import WANDERING, Models
from planrl.agents.planq.skills.spatial.obstacles import Obstacles
from planrl.agents.planq.skills.spatial.route import Route, follow, prepare
from planrl.agents.planq.skills.spatial.scene import Scene, SceneReader, TargetsOf
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.errors import InputError
from planrl.jit import UInts, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import integer


class Navigator(Policy):
    """`targets` has the function of each of the skill's schemas, in their order."""

    symbolic: SymbolicState
    grid: Grid
    models: Models
    route: Route
    wandering: Route
    rng: UInts
    final: bool

    updates: int  # of the symbolic state, when the scene was read
    operator: int  # whose targets the route has, or NONE
    schema: int
    # A final policy turns to what it has never tried only where nothing else will do.
    is_hopeful: bool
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
        final: bool,
    ) -> None:
        pose_names = {} if final else models.experience.pose_names
        self._reader = reader = SceneReader(scene, pose_names, models.take_dimensions)
        self._observer, self._aimed_at = observer, (NONE, b"")
        self._schemas = {name: (number, targets[name]) for number, name in enumerate(targets)}
        obstacles = Obstacles(observer, reader, targets)
        parts = reader.grid, models, obstacles.clearing, context.constants
        super().__init__(
            act=act,
            cost=_cost,
            quote=_quote,
            symbolic=observer.symbolic,
            grid=reader.grid,
            models=models,
            route=Route(*parts),
            wandering=Route(*parts),
            rng=np.array([context.agent.seed % 2**63]) if final else context.agent.rng,
            final=final,
            futility=Futility(),
            updates=NONE,
            read_scene=self._read_scene,
            read_targets=self._read_targets,
            mark_obstacles=lambda: obstacles.update(models.clearers()),
        )

    def _read_scene(self) -> None:
        try:
            self._reader.read(self._observer.observation())
        except InputError:
            if not self.has_ended:
                raise

    def _read_targets(self, operator: int) -> None:
        name, args = self._observer.operator(operator)
        schema, function = self._schemas[name]
        cells = self._reader.targets(function, self._observer.observation(), name, args)
        if (aim := (schema, cells.tobytes())) != self._aimed_at:
            self._aimed_at, self.schema, self.is_hopeful = aim, schema, not self.final
            self.route.cells, self.route.are_marked = cells, False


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
    _mark_obstacles(navigator)
    while True:
        prepare(navigator.route, 2 * navigator.schema + navigator.is_hopeful)
        follow(navigator.route)
        if navigator.route.action != NONE or navigator.is_hopeful:
            return
        navigator.is_hopeful = True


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
def act(navigator: Navigator, attempt: Attempt) -> int:
    route = navigator.route
    find_way(navigator, attempt.operator)
    if review(navigator.futility, route):
        find_way(navigator, attempt.operator)
    note_choice(navigator.futility, route)
    return route.action if route.action != NONE else _wander(navigator)


@kernel
def _wander(navigator: Navigator) -> int:
    """With no way to a target, or none in sight, go to the nearest cell that is not yet visited."""
    route = navigator.wandering
    prepare(route, WANDERING)
    route.targets.marks[navigator.grid.cell], route.is_solved = 0, False
    follow(route)
    if route.action != NONE:
        return route.action
    route.are_marked = False
    return integer(navigator.rng, route.motion.actions)


@kernel
def _cost(navigator: Navigator, operator: int, ending: int) -> float:
    find_way(navigator, operator)
    return navigator.route.cost


@kernel
def _quote(navigator: Navigator, operator: int, origin: int, quote: Quote) -> None:
    usual_quote(navigator, operator, origin, quote)
    quote.averaged = quote.count == 0
