"""The greedy policy of a spatial skill, and the model that it follows."""

import contextlib
from collections.abc import Callable, Hashable
from typing import TypeGuard

import numpy as np

from planrl.agents.planq.skills.interface import (
    UNKNOWN,
    Attempt,
    CostToGo,
    Policy,
    SkillModel,
    Values,
)
from planrl.agents.planq.skills.spatial.foresight import Aim, Foresight, MapValues
from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.models import (
    SINCE_SUCCESS,
    SUCCESS_COUNT,
    USUAL_COST,
    Models,
)
from planrl.agents.planq.skills.spatial.motion import pose_number
from planrl.agents.planq.skills.spatial.navigator import Navigator, act, find_way, look
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import State
from planrl.agents.symbolic.operators import Operators
from planrl.jit import Floats, entry_point

# A map is solved as a whole only if its places times the operators come to at most so many for
# each step that a map usually lasts, and so many in all.
_FORESEEN_PER_STEP, _MOST_FORESEEN = 128, 1 << 16
# The targets of each are read at every step.
_MOST_FORESEEN_OPERATORS = 64
_BACKUPS_PER_MICROSECOND = 200
# A learner that foresees expects a schema to work until it has failed for so many steps, plus this
# share of all steps. Otherwise one that is better than those it knows might never be learned.
_TRIAL_STEPS, _TRIAL_SHARE = 100, 0.03
# It prices such a schema as if it had had so many more successes, at no cost.
_FREE_SUCCESSES = 3


class SpatialModel(SkillModel):
    """The `models` of one that `explores` are the learner's own, and keep up with it."""

    def __init__(self, models: Models, names: list[str], explores: bool, foresees: bool) -> None:
        self.models, self.names, self.explores = models, names, explores
        experience = models.experience
        self._usual_costs = experience.spent[:, USUAL_COST].copy()
        steps_per_map = (experience.steps + 1) / (experience.map_changes + 1)
        self.most_foreseen = min(_FORESEEN_PER_STEP * steps_per_map, _MOST_FORESEEN)
        allowed = _TRIAL_STEPS + _TRIAL_SHARE * experience.steps
        self.presumed = {
            schema
            for schema, spent in enumerate(experience.spent[:, SINCE_SUCCESS].tolist())
            if explores and spent < allowed * models.motion.step_cost
        }
        """The schemas that the learner expects to work, even with no rule or no way."""
        if foresees:
            # Usual costs decide which operators are compared at all, so they are optimistic too.
            for schema in self.presumed:
                successes = experience.spent[schema, SUCCESS_COUNT]
                least, trust = models.motion.step_cost, successes / (successes + _FREE_SUCCESSES)
                self._usual_costs[schema] = max(least, trust * self._usual_costs[schema])

    def usual_costs(self, symbols: Symbols) -> Floats:
        """Operators of one schema differ only in where their targets are, which changes."""
        operators = symbols.operators
        own = dict(zip(self.names, self._usual_costs.tolist(), strict=True))
        return np.array([own.get(name, UNKNOWN) for name in operators.names])[operators.schemas]


class SpatialPolicy(Policy):
    """`navigator` takes the steps. `new_navigator` makes another on the same observer."""

    def __init__(
        self, model: SpatialModel, navigator: Navigator, new_navigator: Callable[[], Navigator]
    ) -> None:
        super().__init__(model.models.scale.horizon)
        self.navigator, self._model, self._new_navigator = navigator, model, new_navigator
        self._pricer: Navigator | None = None
        self._task: Operators | None = None
        self._operators: list[int] = []  # the skill's own, in that task
        self._foresight: Foresight | None = None
        self._read_at: tuple[object, ...] = ()
        self._priced_at: tuple[object, ...] = ()
        self._costs: dict[int, float] = {}

    def act(self, attempt: Attempt) -> int:
        self.aim(attempt)
        return int(entry_point(act)(self.navigator, attempt.operator))

    def aim(self, attempt: Attempt) -> None:
        """Have the search take the way that the attempt's values count on, if they still hold."""
        if attempt.steps == 0:
            # The last choice ended its attempt, so it was not futile even if it stayed in place.
            self.navigator.futility.action = NONE
        if self._hold(values := attempt.values, attempt.operator):
            self.navigator.route.set_factors(values.finish_factors, values.landing_factors)
        else:
            self.navigator.route.clear_factors()

    def cost(self, operator: int) -> float:
        navigator, models = self.navigator, self._model.models
        now = navigator.symbolic.updates, navigator.observer.operators, models.version
        if now != self._priced_at:
            self._priced_at, self._costs = now, {}
        if operator not in self._costs:
            self._costs[operator] = self._search_cost(operator)
        return self._costs[operator]

    def solve(self, state: State, operator: int, cost_to_go: CostToGo) -> Values:
        if (foresight := self.foresight()) is None:
            return cost_to_go.measured(state, operator)
        before, values = (
            foresight.backups,
            foresight.solve(state, operator, cost_to_go, self._model.presumed),
        )
        self._model.work += (foresight.backups - before) // _BACKUPS_PER_MICROSECOND
        return values

    def value(self, operator: int, values: Values) -> float:
        if self._hold(values, operator):
            grid, motion = self.navigator.grid, self._model.models.motion
            pose = entry_point(pose_number)(motion, grid.pose)
            if pose != NONE and (value := values.by_place[grid.cell * len(motion.poses) + pose]):
                return float(value)
        value, foresight = super().value(operator, values), self.foresight()
        if not value and foresight and foresight.aims[operator].schema in self._model.presumed:
            return values.usual if isinstance(values, MapValues) else values.typical
        return value

    def situation(self) -> Hashable:
        foresight = self.foresight()
        return foresight and foresight.situation

    def begin_episode(self) -> None:
        if not self._model.explores:
            self.navigator.restart()

    def foresight(self) -> Foresight | None:
        """Return that of the present observation, or None if the map is too large or too brief."""
        navigator, motion = self.navigator, self._model.models.motion
        task = navigator.observer.operators
        if self._read_at != (now := (navigator.symbolic.updates, motion, task)):
            self._foresight = self._read(task) if self._is_affordable(task) else None
            self._read_at = now
            self.foresees = self.is_cheap = self._foresight is not None
        return self._foresight

    def _search_cost(self, operator: int) -> float:
        navigator = self.navigator
        if self.foresight():
            # Options are then priced at every step, which must not disturb the running search.
            navigator = self._pricer = self._pricer or self._new_navigator()
        navigator.route.clear_factors()
        entry_point(find_way)(navigator, operator)
        # Nothing is known of a pose until the skill has acted in it.
        pose = entry_point(pose_number)(navigator.models.motion, navigator.grid.pose)
        return UNKNOWN if pose == NONE else navigator.route.cost

    def _hold(self, values: Values, operator: int) -> TypeGuard[MapValues]:
        if not isinstance(values, MapValues):
            return False
        return values.operator == operator and values.situation == self.situation()

    def _is_affordable(self, task: Operators) -> bool:
        if task is not self._task:
            own = [task.names.index(name) for name in self._model.names if name in task.names]
            self._task, self._operators = task, np.flatnonzero(np.isin(task.schemas, own)).tolist()
        # With one operator there is nothing to choose, and nothing else to complete by accident.
        if not 1 < len(self._operators) <= _MOST_FORESEEN_OPERATORS:
            return False
        entry_point(look)(self.navigator)
        places = len(self.navigator.grid.inner) * len(self._model.models.motion.poses)
        return places * len(self._operators) <= self._model.most_foreseen

    def _read(self, task: Operators) -> Foresight:
        grid, models = self.navigator.grid, self._model.models
        aims = {operator: self._aim_of(operator) for operator in self._operators}
        targets = tuple([aim.cells.tobytes() for aim in aims.values()])
        situation = grid.shape, grid.kinds.tobytes(), models.motion.poses.tobytes(), targets
        last = self._foresight
        if last and last.situation == situation and self._read_at[1:] == (models.motion, task):
            return last
        return Foresight(situation, grid, models, aims)

    def _aim_of(self, operator: int) -> Aim:
        # A targets function need only answer for an operator that applies. The search asks again
        # when one does, and then any error is raised.
        with contextlib.suppress(Exception):
            return Aim(*self.navigator.targets_of(operator))
        return Aim(NONE, np.zeros(0, np.int64))
