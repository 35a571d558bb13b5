"""Wires a model, the skills and a domain learner into PlanQ's default learner."""

from collections.abc import Callable

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq import resuming
from planrl.agents.planq.acting import GreedyActor
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.domain_learner import DomainLearner
from planrl.agents.planq.engine import Actor, Engine, PlanningEffort
from planrl.agents.planq.episodes import EpisodeStarts
from planrl.agents.planq.execution.flicker import Losses
from planrl.agents.planq.execution.prices import Prices, Snapshot, key_of
from planrl.agents.planq.execution.records import Records
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.migration.conversion import convert
from planrl.agents.planq.migration.layout import upgrade
from planrl.agents.planq.saved_task import load_task, reading, task_state
from planrl.agents.planq.skills.building import build_skills
from planrl.agents.planq.skills.interface import Context, Skill
from planrl.agents.planq.skills.stepping import Stepper
from planrl.agents.planq.valuation import ActingTasks, remembered_tasks
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.scope import to_json
from planrl.agents.symbolic.symbolic_state import update_symbolic_state
from planrl.domains.shapes import OBSERVATION_SHAPE, declared_shape
from planrl.jit import Bools, Floats


class DefaultEngine(Engine):
    def __init__(
        self,
        agent: Agent,
        ground: GroundModel,
        planner: str,
        gamma: float,
        make_table: Callable[[list[str], Context], Skill],
        make_domain_learner: Callable[[Context, list[Skill]], DomainLearner],
    ) -> None:
        self.observer = observer = ground.observer()
        observer.watch(agent.simulator)
        model, self.scale = observer.groundings.model, CostScale(gamma)
        stepper = Stepper(
            simulator=agent.simulator,
            symbolic=observer.symbolic,
            update=update_symbolic_state,
            scale=self.scale,
            rng=agent.rng,
        )
        shape = ground.shape.get(OBSERVATION_SHAPE)
        is_declared = shape == declared_shape(agent.env.observation_space)
        context = Context(agent, observer, self.scale, stepper, shape if is_declared else None)
        self.skills = build_skills(model, context, lambda names: make_table(names, context))
        self.domain_learner = make_domain_learner(context, self.skills)
        starts = EpisodeStarts(ground.starts)
        self.loop = loop = Loop(context, self.skills, self.domain_learner, planner, starts)
        self.attempts, self._acting_effort = loop.attempts, PlanningEffort()
        tasks = remembered_tasks(planner, model.objects_from_label)
        self._acting_tasks = ActingTasks(loop.valuation, tasks)
        self._learned: tuple[object, Snapshot] | None = None

    @property
    def effort(self) -> PlanningEffort:  # type: ignore[override]
        learning, acting = self.loop.effort, self._acting_effort
        return PlanningEffort(learning.plans, max(learning.slowest_seconds, acting.slowest_seconds))

    def advance(self, steps: int, total: int) -> None:
        if steps == 0 and self.loop.valuation.snapshot is None:
            self.loop.compile()
        self.loop.advance(steps, total)

    def learned(self) -> Snapshot:
        """Return all that has been learned, with no optimism."""
        now = self.loop.stepper.steps, self.observer.groundings
        if self._learned is None or self._learned[0] != now:
            self._learned = now, self.loop.snapshot(explores=False)
        return self._learned[1]

    def new_actor(self) -> Actor:
        return GreedyActor(self.loop, self.learned, self._acting_tasks, self._acting_effort)

    def costs(self) -> Floats:
        symbols = self._acting_tasks(self.observer.operators).symbols
        return np.asarray(Prices(self.learned(), symbols, self.observer).costs)

    def distrusted(self) -> Bools:
        is_distrusted = self.costs() >= self.learned().horizon
        for operator in np.flatnonzero(self.attempts.endings.any(axis=1)).tolist():
            if record := self.loop.records.get(key_of(self.observer, operator)):
                is_distrusted[operator] |= record.timeouts > 1 or record.fatal == record.weight
        return is_distrusted

    def flickering(self) -> dict[str, int]:
        losses = self.loop.executor.flicker.losses
        return {name: each.returns for name, each in sorted(losses.items()) if each.flickers}

    def parameters(self) -> tuple[Knowledge, ...]:
        return *super().parameters(), *self.domain_learner.parameters()

    def on_merged(self) -> None:
        self._learned = None
        for skill in self.skills:
            skill.on_merged()
        if domain := self.domain_learner.on_merged():
            self.loop.adopt(domain)

    def state_dict(self) -> NamedArrays:
        loop = self.loop
        arrays = {
            "plans_made": np.array(loop.effort.plans),
            "records": to_json(loop.records.to_json()),
            "flicker": to_json(
                {name: vars(each) for name, each in loop.executor.flicker.losses.items()}
            ),
            **task_state(self.observer, self.attempts),
            **in_folder("scale", self.scale.state_dict()),
            **in_folder("starts", loop.starts.state_dict()),
            **in_folder("repair", self.domain_learner.state_dict()),
        }
        for number, skill in enumerate(self.skills):
            arrays |= in_folder(f"skill{number}", skill.state_dict())
        return arrays

    def load_state_dict(self, saved: Arrays) -> None:
        loop, simulator, self._learned = self.loop, self.loop.simulator, None
        is_running, simulator.running = simulator.running, False
        if domain := self.domain_learner.load_domain(saved.within("repair")):
            loop.adopt(domain)
        loop.effort.plans = int(saved.take("plans_made", np.int64, below=np.inf))
        self.scale.load_state_dict(saved.within("scale"))
        loop.starts.load_state_dict(saved.within("starts"))
        self._is_same_task = load_task(self.observer, self.attempts, saved)
        with reading(saved, "records") as listed:
            records = Records.from_json(listed)
        # What one ground operator has cost says little of its namesake in another problem.
        loop.records.update(
            {key: r for key, r in records.items() if self._is_same_task or key[1] is None}
        )
        with reading(saved, "flicker") as losses:
            loop.executor.flicker.losses.update(
                {str(name): Losses(**each) for name, each in losses.items()}
            )
        self.domain_learner.load_state_dict(saved.within("repair"), self._is_same_task)
        convert(saved, loop)
        for number, skill in enumerate(self.skills):
            skill.load_state_dict(saved.within(f"skill{number}"))
        simulator.running = is_running and self._is_same_task

    def resume_state(self) -> NamedArrays:
        return resuming.resume_state(self.loop)

    def resume(self, saved: Arrays) -> None:
        if self._is_same_task:
            resuming.resume(self.loop, saved)

    def upgrade(self, saved: Arrays) -> Arrays:
        return upgrade(saved, self)
