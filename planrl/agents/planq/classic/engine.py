"""Wires a model, a planner and the skills into the thesis' loop."""

import math

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.planq.attempts import ACHIEVED, ENDINGS, Attempts
from planrl.agents.planq.classic import saving
from planrl.agents.planq.classic.actor import ClassicActor, Learned
from planrl.agents.planq.classic.executor import Executor
from planrl.agents.planq.classic.loop import Loop, learn_steps
from planrl.agents.planq.classic.planning import PlanMaker
from planrl.agents.planq.classic.skill import ClassicSkill, QLearner
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.engine import Actor, Engine
from planrl.agents.planq.episodes import EpisodeStarts
from planrl.agents.planq.execution.planner import replanners
from planrl.agents.planq.saved_task import load_task, task_state
from planrl.agents.planq.skills.building import build_skills
from planrl.agents.planq.skills.interface import Attempt, Context
from planrl.agents.planq.skills.stepping import Stepper, random_action
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import StateGraph
from planrl.agents.planq.transition import IDLE, Transition
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import FAILED, reached_goal
from planrl.jit import Bools, Floats
from planrl.jit.hashing import extend_key

# An operator is distrusted if bad luck would explain its failures less often than this.
_SIGNIFICANCE = 0.05


class ClassicEngine(Engine):
    """Every step costs 1, and plans are the planner's, at the costs that the PDDL declares."""

    def __init__(
        self, agent: Agent, ground: GroundModel, planner: str, rates: Hyperparameters
    ) -> None:
        self._agent, self._keeps_starts = agent, bool(ground.starts)
        self.observer = observer = ground.observer()
        observer.watch(agent.simulator)
        observer.on_reground = self._on_reground
        if observer.python:
            # Python calls this kernel for keys. It must not first compile in a timed run.
            extend_key(0, 0)
        # The loop steps by itself, so the stepper is never used and the scale is never measured.
        context = Context(agent, observer, CostScale(rates.gamma), Stepper())
        learner = QLearner(context, rates)
        self.skills = build_skills(
            observer.groundings.model, context, lambda names: ClassicSkill(names, context, learner)
        )
        self._starts = EpisodeStarts(ground.starts)
        plan_maker = PlanMaker(observer, replanners(planner), is_learner=True)
        self._learned = Learned(
            context, self.skills, learner, self._starts, plan_maker, replanners(planner)
        )
        self.attempts, self.effort = Attempts(observer.operators), plan_maker.effort
        self._loop = Loop(
            simulator=agent.simulator,
            executor=Executor(plan_maker),
            learner=learner,
            attempts=self.attempts,
            rng=agent.rng,
            note_start=self._note_start,
            has_other_skills=not learner.serves.all(),
            begin_others=self._begin_others,
            choose_other=self._choose_other,
            teach_others=self._teach_others,
        )
        self._read_symbols()

    def advance(self, steps: int, total: int) -> None:
        learn_steps(self._loop, steps, total)

    def new_actor(self) -> Actor:
        return ClassicActor(self._learned, self.observer)

    def costs(self) -> Floats:
        return self.observer.operators.declared_costs

    def distrusted(self) -> Bools:
        """Those that have only failed, n times, where (1 - p)^n is too small to be bad luck.

        p is the success rate of the schema's operators that have succeeded, or 1 if none has. The
        test has Bonferroni's correction for the number of operators that were tried.
        """
        endings, schemas = self.attempts.endings, self.observer.operators.schemas
        tries, successes = endings[:, ENDINGS].sum(axis=1), endings[:, ACHIEVED]
        failures = np.bincount(schemas, (tries - successes) * (successes > 0))
        failure_rates = failures / np.maximum(failures + np.bincount(schemas, successes), 1)
        chances = failure_rates[schemas] ** tries
        threshold = _SIGNIFICANCE / max(int(np.count_nonzero(tries)), 1)
        return np.asarray((successes == 0) & (chances < threshold))

    def on_merged(self) -> None:
        self._learned.revision += 1
        for skill in self.skills:
            skill.on_merged()

    def state_dict(self) -> NamedArrays:
        arrays = task_state(self.observer, self.attempts)
        arrays |= in_folder("starts", self._starts.state_dict())
        for number, skill in enumerate(self.skills):
            arrays |= in_folder(f"skill{number}", skill.state_dict())
        return arrays | {"plans_made": np.array(self.effort.plans)}

    def load_state_dict(self, saved: Arrays) -> None:
        self._learned.revision += 1
        self.effort.plans = int(saved.take("plans_made", np.int64, below=np.inf))
        self._starts.load_state_dict(saved.within("starts"))
        load_task(self.observer, self.attempts, saved)
        for number, skill in enumerate(self.skills):
            skill.load_state_dict(saved.within(f"skill{number}"))

    def resume_state(self) -> NamedArrays:
        arrays = saving.episode_state(self._loop)
        for number, skill in enumerate(self.skills):
            arrays |= in_folder(f"skill{number}", skill.resume_state())
        return arrays

    def resume(self, saved: Arrays) -> None:
        self._agent.simulator.running = saving.resume_episode(self._loop, saved)
        self._read_symbols()
        for number, skill in enumerate(self.skills):
            skill.resume(saved.within(f"skill{number}"))

    def upgrade(self, saved: Arrays) -> Arrays:
        """The memory of format 2 holds all that today's does. No episode of either goes on."""
        return saving.from_format_1(saved, self) if saved.format == 1 else saved

    def _on_reground(self, renumbering: Renumbering) -> None:
        for skill in self.skills:
            skill.reground(renumbering)
        self.attempts.reground(renumbering)
        self._loop.executor.reground(renumbering)
        self._read_symbols()

    def _note_start(self) -> None:
        self._learned.plan_maker.origin = None
        if self.observer.python:
            self.observer.python.begin_learning_episode()
        if self._keeps_starts:
            self._starts.note_start(self.observer.observation())

    def _read_symbols(self) -> None:
        """Only the other kinds of skill are told of symbolic states."""
        if self._loop.has_other_skills:
            self._symbols = Symbols(self.observer.operators)
            self._state = StateGraph.present(self.observer.symbolic)

    def _begin_others(self) -> None:
        self._state = StateGraph.present(self.observer.symbolic)
        for skill in self.skills:
            skill.begin_episode(self._symbols, self._state)

    def _choose_other(self, progress: float) -> int:
        loop, operator = self._loop, self.observer.symbolic.running
        if operator == IDLE:
            return random_action(self._agent, self.observer, self._agent.rng)
        steps = loop.executor.steps
        attempt = Attempt(
            operator, steps=steps, cost=steps, deadline=loop.deadline, explored=loop.explored
        )
        action = self._learned.skill_of(self.observer, operator).choose(attempt, progress)
        loop.deadline, loop.explored = attempt.deadline, attempt.explored
        return action

    def _teach_others(self, operator: int, action: int, status: int, ends_attempt: bool) -> None:
        simulator, symbolic = self._agent.simulator, self.observer.symbolic
        state, self._state = self._state, StateGraph.present(symbolic)
        transition = Transition(
            operator=operator,
            action=action,
            reward=simulator.reward,
            cost=1.0,
            state=state,
            next_state=self._state,
            status=status,
            terminated=simulator.terminated,
            won=simulator.terminated and reached_goal(symbolic),
            setback=math.inf if status == FAILED else 0.0,
            ends_attempt=ends_attempt,
        )
        for skill in self.skills:
            skill.learn(transition, self._symbols)
