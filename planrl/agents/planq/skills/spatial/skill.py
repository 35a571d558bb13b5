"""The skill of all the operators that share a scene."""

from collections.abc import Hashable, Iterator, Mapping

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import Attempt, Context, Skill, SkillModel
from planrl.agents.planq.skills.spatial import serialization
from planrl.agents.planq.skills.spatial.foresight import Foresight
from planrl.agents.planq.skills.spatial.learner import SpatialLearner
from planrl.agents.planq.skills.spatial.models import Models, SpatialModels
from planrl.agents.planq.skills.spatial.navigator import Navigator
from planrl.agents.planq.skills.spatial.policy import SpatialModel, SpatialPolicy
from planrl.agents.planq.skills.spatial.scene import Scene, TargetsOf
from planrl.agents.planq.skills.spatial.words import Narrator
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import Transition
from planrl.agents.symbolic.observer import Observer


class SpatialSkill(Skill):
    """The learner's models may lag behind its experience. Greedy ones are fitted to all of it."""

    kind = "spatial"

    def __init__(self, scene: Scene, targets: Mapping[str, TargetsOf], context: Context) -> None:
        self.names, self.context = list(targets), context
        self._scene, self._targets = scene, targets
        self._experience = SpatialModels(len(targets), len(context.agent.actions))
        self._models = Models(self._experience, context.scale)
        self._greedy: tuple[int, Models] | None = None
        navigator = Navigator(scene, targets, self._models, context, context.observer, True)
        self._learner = SpatialLearner(navigator, context)

        self._is_stepping = False  # whether the step under way is this skill's
        self._foresight: Foresight | None = None  # when it began
        self._map: Hashable = None
        self._policy = self.policy(self.model(explores=True), context.observer)

    def model(self, explores: bool) -> SpatialModel:
        models = self._models if explores else self._greedy_models()
        return SpatialModel(models, self.names, explores, foresees=self._foresight is not None)

    def policy(self, model: SkillModel, observer: Observer) -> SpatialPolicy:
        assert isinstance(model, SpatialModel)

        def new_navigator() -> Navigator:
            parts = model.models, self.context, observer, model.explores
            return Navigator(self._scene, self._targets, *parts)

        if not (model.explores and observer is self.context.observer):
            return SpatialPolicy(model, new_navigator(), new_navigator)
        # The learner takes its steps by the searches that have priced its operators.
        self._policy = SpatialPolicy(model, self._learner.navigator, new_navigator)
        return self._policy

    def choose(self, attempt: Attempt, progress: float) -> int:
        self._learner.navigator.has_ended = False
        self._foresight = self._policy.foresight()
        self._policy.aim(attempt)
        action, self._is_stepping = self._learner.choose(attempt), True
        version = self._learner.navigator.grid.version
        last, self._map = self._map, self._foresight.situation if self._foresight else version
        self._experience.steps += 1
        self._experience.map_changes += last != self._map
        return action

    def begin_episode(self, symbols: Symbols, state: State) -> None:
        self._is_stepping = self._learner.navigator.has_ended = False

    def learn(self, transition: Transition, symbols: Symbols) -> None:
        if self._is_stepping:
            self._is_stepping = False
            self._learner.learn(
                transition, symbols, self._foresight.aims if self._foresight else {}
            )

    def discoveries(self) -> int:
        return self._learner.discoveries

    def parameters(self) -> tuple[Knowledge, ...]:
        return self._experience.motion.tallies, self._experience.successes, self._experience.changes

    def on_merged(self) -> None:
        self._greedy = None
        self._learner.on_merged()

    def lessons(self) -> Iterator[str]:
        if self._experience.motion.dimensions():
            actions, poses = self.context.agent.actions, self._experience.pose_names
            narrator = Narrator(self._greedy_models(), actions, poses)
            yield from narrator.motion()
            for schema, name in enumerate(self.names):
                yield from (f"{name}: {line}" for line in narrator.success(schema))

    def state_dict(self) -> NamedArrays:
        return serialization.state_dict(self._experience)

    def load_state_dict(self, saved: Arrays) -> None:
        serialization.load_state_dict(self._experience, saved)
        self._greedy = None
        self._models.fit_motion()
        self._models.forget(*range(len(self.names)))

    def _greedy_models(self) -> Models:
        now = self.context.agent.simulator.steps
        if self._greedy is None or self._greedy[0] != now:
            models = Models(self._experience, self.context.scale.measured_now())
            models.fit_the_rest()
            self._greedy = now, models
        return self._greedy[1]
