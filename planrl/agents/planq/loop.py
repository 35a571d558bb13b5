"""PlanQ's learning loop: a skill acts, the executor judges the step, and every skill learns."""

import math

from planrl.agents.planq import attempts
from planrl.agents.planq.attempts import Attempts
from planrl.agents.planq.domain_learner import Domain, DomainLearner
from planrl.agents.planq.engine import PlanningEffort
from planrl.agents.planq.episodes import EpisodeStarts
from planrl.agents.planq.execution.executor import Executor, Step
from planrl.agents.planq.execution.prices import Snapshot, key_of
from planrl.agents.planq.execution.records import Record, Records
from planrl.agents.planq.schedule import SolvingSchedule
from planrl.agents.planq.skills.interface import (
    DEADLINE_FACTOR,
    DEFAULT_DEADLINE,
    Attempt,
    Context,
    Skill,
)
from planrl.agents.planq.skills.stepping import random_action, take_step
from planrl.agents.planq.symbols.events import DEATH, NOTHING, SUCCESS
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import IDLE, AttemptResult, Ending, Transition
from planrl.agents.planq.valuation import Valuation, remembered_tasks
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.agents.symbolic.symbolic_state import begin_attempt, outcome, update_symbolic_state
from planrl.domains.simulator import reset
from planrl.errors import InputError
from planrl.jit import entry_point

# An episode's time limit counts against an operator that has had this many times its mean cost.
_BLAMED_FACTOR = 2


class Loop:
    RESUMED = "schedule", "idle_steps", "has_plan", "solvable_start"

    def __init__(
        self,
        context: Context,
        skills: list[Skill],
        domain_learner: DomainLearner,
        planner: str,
        starts: EpisodeStarts,
    ) -> None:
        self.context, self.skills = context, skills
        self.domain_learner, self.starts = domain_learner, starts
        self.observer = observer = context.observer
        self.simulator, self.stepper = context.agent.simulator, context.stepper

        # What is learned, besides the skills.
        self.attempts, self.records = Attempts(observer.operators), Records()
        self.executor = Executor(observer, {}, is_learning=True)

        # What is derived from that.
        self.effort, self.schedule = PlanningEffort(), SolvingSchedule()
        self.tasks = remembered_tasks(planner, observer.groundings.model.objects_from_label)
        self.tasks(observer.operators)
        self.valuation = Valuation(observer, self.tasks, self.effort)

        self.idle_steps, self.has_plan = 0, True
        self.solvable_start: State | None = None
        """A state from which the present task has had a plan."""
        observer.on_reground, observer.on_renaming = self._on_reground, self._on_renaming

    def advance(self, steps: int, total: int) -> None:
        simulator, end = self.simulator, self.simulator.steps + steps
        while simulator.steps < end:
            if not simulator.running:
                self._begin_episode()
            if self.executor.attempt.steps == 0:
                self._prepare_attempt()
            try:
                self._step(end - simulator.steps, min(1.0, simulator.steps / total))
            except Exception:
                # Controllers and views need not work where a precondition is false.
                if self.stepper.is_unfinished or not self.executor.flicker.give_up_trial():
                    raise
                simulator.running = False

    def compile(self) -> None:
        """Compile what learning needs, so that no timed run waits for it."""
        for each in (reset, outcome, begin_attempt, attempts.count_ending, attempts.note_effects):
            entry_point(each)
        for skill in self.skills:
            skill.compile()
        self.tasks(self.observer.operators).compile()

    def snapshot(self, explores: bool) -> Snapshot:
        """Return all that has been learned so far."""
        models = [skill.model(explores) for skill in self.skills]
        horizon, now = self.context.scale.measured_now().horizon, self.simulator.steps
        return Snapshot(self.skills, models, self.records.copy(), horizon, now, explores)

    def adopt(self, domain: Domain) -> None:
        """Plan with another domain from now on. Skills keep what they have learned."""
        observer = self.observer
        groundings = observer.groundings.changed(*domain)
        if groundings.names != observer.operators.names and not self.skills[0].takes_any_schema:
            raise InputError(f"no skill of this model can learn {groundings.names[-1]}")
        observer.reground(observer.operators.scope, groundings)
        self.schedule.is_forced = True
        if self.simulator.running:
            entry_point(update_symbolic_state)(observer.symbolic)
            self._enter_state()

    def _begin_episode(self) -> None:
        observer, symbolic = self.observer, self.observer.symbolic
        if self.valuation.snapshot is None:
            self.valuation.adopt(self.snapshot(explores=True))
        entry_point(reset)(self.simulator)
        if observer.python:
            observer.python.begin_learning_episode()
            self.starts.note_start(observer.observation())
        symbolic.continuing, symbolic.running, self.idle_steps = False, ABSENT, 0
        entry_point(update_symbolic_state)(symbolic)
        for policy in self.valuation.policies:
            policy.begin_episode()
        self._enter_state()
        self.domain_learner.begin_episode(self.has_plan)

    def _enter_state(self) -> None:
        values, executor = self.valuation.current(), self.executor
        executor.begin_episode(values, self.schedule.allowance(self.simulator.steps, values))
        self._note_plan(is_new_goal=True)
        for skill in self.skills:
            skill.begin_episode(values.symbols, executor.state)

    def _prepare_attempt(self) -> None:
        """Between two attempts the domain may change, and the values are solved afresh if due."""
        executor, now = self.executor, self.simulator.steps
        if domain := self.domain_learner.review():
            self.adopt(domain)
        discoveries = sum([skill.discoveries() for skill in self.skills]) + len(self.records)
        if self.schedule.begin_if_due(now, discoveries, self.valuation.current()):
            self.valuation.adopt(self.snapshot(explores=True))
            values = self.valuation.current()
            if not executor.is_dead_end:
                executor.restart(values, self.schedule.allowance(now, values))
        if experiment := self.domain_learner.experiment(executor.attempt.operator):
            operator, may_explore = experiment.operator, experiment.may_explore
            executor.run_experiment(
                Attempt(operator, start=executor.state, may_explore=may_explore)
            )
        elif executor.is_experiment:
            executor.restart(self.valuation.current())
        attempt = executor.attempt
        if attempt.operator != IDLE and (record := self._record_of(attempt.operator)):
            deadline = int(DEADLINE_FACTOR * record.mean_success_cost())
            attempt.deadline = max(DEFAULT_DEADLINE, deadline)

    def _step(self, most_steps: int, progress: float) -> None:
        """Act until the label changes at the latest, and learn from the last step."""
        executor, stepper, simulator = self.executor, self.stepper, self.simulator
        attempt, is_new_attempt = executor.attempt, executor.attempt.steps == 0
        step = self._act(attempt, 1 if executor.flicker.lost else most_steps, progress)

        # Reading the label may have ground the task again, so nothing is taken from before it.
        values, state = self.valuation.current(), executor.shown_state
        allowance = self.schedule.allowance(simulator.steps, values)
        status, setback, result = executor.after_step(values, step, allowance)
        transition = Transition(
            operator=attempt.operator,
            action=stepper.action,
            reward=simulator.reward,
            cost=stepper.cost,
            state=state,
            next_state=executor.shown_state,
            status=status,
            terminated=step.terminated,
            won=step.won,
            setback=setback,
            ends_attempt=result is not None,
        )
        for skill in self.skills:
            skill.learn(transition, values.symbols)

        symbolic, labeller = self.observer.symbolic, self.observer.labeller
        if attempt.operator != IDLE and (labeller.atoms_changed or is_new_attempt):
            entry_point(attempts.note_effects)(self.attempts, symbolic, attempt.operator)
        if result and result.ending != Ending.REPLACED:
            self._count_for_report(result)
            self._record(result, step)
        if result or labeller.atoms_changed or labeller.goal_changed:
            self._note_plan(labeller.goal_changed)
            self.domain_learner.observe(transition, result, values.symbols, self.has_plan)
        if self.idle_steps >= self.domain_learner.most_idle_steps:
            simulator.running = False

    def _act(self, attempt: Attempt, most_steps: int, progress: float) -> Step:
        """Let the operator's skill take some steps, or take one with no operator."""
        stepper, simulator, tried_action = self.stepper, self.simulator, None
        if attempt.operator == IDLE:
            self.idle_steps += 1
            if (action := self.domain_learner.wander()) is None:
                action = random_action(self.context.agent, self.observer, self.context.agent.rng)
            entry_point(take_step)(stepper, action)
        else:
            self.idle_steps = 0
            skill = self.skills[self.valuation.current().skill_of(attempt.operator)]
            steps, cost = stepper.steps, stepper.total_cost
            if skill.tries_every_action and self.executor.flicker.is_trial:
                entry_point(take_step)(stepper, stepper.action)
            else:
                skill.run(attempt, most_steps, progress)
            attempt.steps += stepper.steps - steps
            attempt.cost += stepper.total_cost - cost
            tried_action = stepper.action if skill.tries_every_action else None
        terminated = simulator.terminated
        truncated = not (terminated or simulator.running)
        return Step(terminated, truncated, stepper.won, tried_action, stepper.cost)

    def _count_for_report(self, result: AttemptResult) -> None:
        executor, operator, ending = self.executor, result.operator, result.ending
        entry_point(attempts.count_ending)(
            self.attempts,
            self.observer.symbolic,
            operator,
            ending.value,
            result.steps,
            not result.explored,
        )
        if ending == Ending.ACHIEVED and executor.is_at_goal and self.simulator.running:
            self.attempts.idle_episodes[0] += 1

    def _record(self, result: AttemptResult, step: Step) -> None:
        """Add an attempt to the exits by which its operator is valued."""
        values, operator = self.valuation.current(), result.operator
        is_achieved = result.ending == Ending.ACHIEVED
        if result.ending == Ending.TIMED_OUT and step.truncated:
            record = self._record_of(operator)
            if record and result.cost <= _BLAMED_FACTOR * record.mean_success_cost():
                return
        has_overrun = result.ending == Ending.TIMED_OUT and not result.explored
        self.schedule.is_refuted |= has_overrun or operator in self.executor.corrections.costs
        if step.terminated and not step.won:
            event = DEATH
        elif result.start is None or self.observer.groundings.model.objects_from_label:
            event = SUCCESS if is_achieved else NOTHING
        else:
            own = operator if is_achieved else ABSENT
            event = values.symbols.explain(result.start, result.end, own)
        # A failure's setback includes the operator's own cost, which its retries already count.
        way_back = result.setback - (0.0 if is_achieved else values.prices.costs[operator])
        way_back = way_back if 0 < way_back < math.inf else 0.0
        key = key_of(self.observer, operator)
        self.records.add(key, result, event, way_back, self.simulator.steps)

    def _record_of(self, operator: int) -> Record | None:
        return self.records.get(key_of(self.observer, operator))

    def _note_plan(self, is_new_goal: bool) -> None:
        """A goal that is out of reach from the start is no dead end, but a fault in the model."""
        executor = self.executor
        if not executor.is_dead_end:
            self.has_plan = True
            if is_new_goal:
                self.solvable_start = executor.state
        elif is_new_goal:
            self.has_plan = False

    def _on_renaming(self, slots: list[str]) -> None:
        named, objects = self.observer.roster.names, self.observer.groundings.problem.objects
        self.records.keep_only({*named.values(), *objects})
        self.valuation.invalidate()

    def _on_reground(self, renumbering: Renumbering) -> None:
        if added := [name for name in renumbering.new.names if name not in renumbering.old.names]:
            self.skills[0].names = [*self.skills[0].names, *added]
        for skill in self.skills:
            skill.reground(renumbering)
        self.attempts.reground(renumbering)
        self.executor.reground(renumbering)
        self.solvable_start = None
        self.valuation.invalidate()
