"""The skill of all the operators that share a scene."""

from collections.abc import Iterator, Mapping

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import UNKNOWN, Attempt, Context, Skill
from planrl.agents.planq.skills.spatial import serialization
from planrl.agents.planq.skills.spatial.learner import SpatialLearner
from planrl.agents.planq.skills.spatial.models import USUAL_COST, Models, SpatialModels
from planrl.agents.planq.skills.spatial.navigator import Navigator
from planrl.agents.planq.skills.spatial.scene import Scene, TargetsOf
from planrl.agents.planq.skills.spatial.words import Narrator
from planrl.agents.symbolic.observer import Observer
from planrl.jit import Floats, Ints


class SpatialSkill(Skill):
    """The learner's models may lag behind its experience. Final ones are fitted to all of it."""

    kind = "spatial"
    learner: SpatialLearner

    def __init__(self, scene: Scene, targets: Mapping[str, TargetsOf], context: Context) -> None:
        self.names = list(targets)
        self._scene, self._targets, self._context = scene, targets, context
        self._experience = SpatialModels(len(targets), len(context.agent.actions))
        self._models = Models(self._experience, context.scale, context.constants)
        self._final: tuple[int, Models] | None = None
        self.learner = SpatialLearner(self.policy(context.observer, final=False), context)

    def policy(self, observer: Observer, final: bool) -> Navigator:
        models = self._final_models() if final else self._models
        return Navigator(self._scene, self._targets, models, self._context, observer, final)

    def usual_costs(self, final: bool) -> tuple[Floats, Ints]:
        """Operators of one schema differ only in where their targets are, which changes."""
        operators, spent = self._context.operators, self._experience.spent
        by_schema = np.full(len(operators.names), UNKNOWN)
        by_schema[[operators.names.index(name) for name in self.names]] = spent[:, USUAL_COST]
        schemas, firsts = np.unique(operators.schemas, return_index=True)
        return by_schema[operators.schemas], firsts[schemas.searchsorted(operators.schemas)]

    def parameters(self) -> tuple[Knowledge, ...]:
        return self._experience.motion.tallies, self._experience.successes, self._experience.changes

    def on_merged(self) -> None:
        self._final = None
        self.learner.on_merged()

    def lessons(self) -> Iterator[str]:
        if self._experience.motion.dimensions():
            actions, poses = self._context.agent.actions, self._experience.pose_names
            narrator = Narrator(self._final_models(), actions, poses)
            yield from narrator.motion()
            for schema, name in enumerate(self.names):
                yield from (f"{name}: {line}" for line in narrator.success(schema))

    def state_dict(self) -> NamedArrays:
        return serialization.state_dict(self._experience)

    def load_state_dict(self, saved: Arrays, same_task: bool, running: Attempt | None) -> None:
        serialization.load_state_dict(self._experience, saved)
        self._final = None
        self._models.fit_motion()
        self._models.forget(*range(len(self.names)))

    def _final_models(self) -> Models:
        context, now = self._context, self._context.agent.simulator.steps
        if self._final is None or self._final[0] != now:
            scale = context.scale.measured_now()
            self._final = now, Models(self._experience, scale, context.constants)
        return self._final[1]
