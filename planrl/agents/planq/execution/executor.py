"""Follows one stream of observations: judges each step, and keeps the best option running."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.execution.choosing import best_option, choose, may_run
from planrl.agents.planq.execution.corrections import Corrections
from planrl.agents.planq.execution.flicker import FlickerFilter, Losses
from planrl.agents.planq.execution.routes import Hint
from planrl.agents.planq.execution.value_function import (
    FULL_ALLOWANCE,
    Decision,
    Question,
    ValueFunction,
)
from planrl.agents.planq.skills.interface import Attempt, Option
from planrl.agents.planq.symbols.graph import Goal, State, StateGraph
from planrl.agents.planq.transition import IDLE, AttemptResult, Ending
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import (
    FAILED,
    IN_PROGRESS,
    INTERRUPTED,
    SUCCEEDED,
    begin_attempt,
    outcome,
)
from planrl.jit import Int32s, entry_point

# With no plan, a learner runs each operator this often before it acts at random.
_MOST_LOOKS = 3


class Step(NamedTuple):
    """What the environment said of the last step. A plain `act` loop is told none of it."""

    terminated: bool = False
    truncated: bool = False
    won: bool = False
    # For the evidence of flicker.
    action: int | None = None
    cost: float = 0.0


class Verdict(NamedTuple):
    status: int = IN_PROGRESS
    setback: float = 0.0
    result: AttemptResult | None = None  # if the attempt has ended


_GOES_ON = Verdict()


class Executor:
    """Holds the episode's state. What has been learned is given to each call, as `values`."""

    RESUMED = (
        *("attempt", "corrections", "state", "goal", "question"),
        *("is_dead_end", "is_experiment", "rest", "route", "looks"),
    )

    def __init__(self, observer: Observer, losses: dict[str, Losses], is_learning: bool) -> None:
        self.observer, self._is_learning = observer, is_learning
        self.flicker = FlickerFilter(losses, is_learning)
        self._symbolic, self._labeller = observer.symbolic, observer.labeller
        self.attempt = Attempt(IDLE)
        self.corrections = Corrections()
        self.state = self._observed = State(frozenset())
        """What the label gave last, but for any flicker that is being ignored."""
        self.goal: Goal = frozenset()
        self.decision: Decision | None = None
        self.question: Question | None = None  # to which that was the answer
        self.is_dead_end = self.is_experiment = False
        # The cost and the way to the goal, once the running operator has had its effects.
        self.rest = 0.0
        self.route: Int32s | None = None
        self._has_skipped = False  # along the route, since the last decision
        self._was_active_in = 0  # the running operator's mark, before a flicker was ignored
        self.looks: Counter[tuple[str, Args]] = Counter()

    def begin_episode(
        self, values: ValueFunction, allowance: int = FULL_ALLOWANCE, running: int = IDLE
    ) -> None:
        """Choose an operator for the observation that was read last. One may be `running`."""
        self.flicker.forget()
        self.state = StateGraph.present(self._symbolic)
        self.attempt, self.route = Attempt(IDLE), None
        self._take_goal()
        if running != IDLE and not may_run(self.observer, running):
            running = IDLE
        self._begin(*self._choose(values, self.state, Hint(), allowance, running))

    def restart(self, values: ValueFunction, allowance: int = FULL_ALLOWANCE) -> None:
        """Choose an operator afresh, before the present attempt's first step."""
        hint = self._hint(IN_PROGRESS, is_planned=False)
        self._begin(*self._choose(values, self.state, hint, allowance, IDLE))

    def after_step(
        self, values: ValueFunction, step: Step, allowance: int = FULL_ALLOWANCE
    ) -> Verdict:
        """Judge the step that led to the observation that was read last, and choose again."""
        operator, is_new_goal = self.attempt.operator, self._labeller.goal_changed
        is_over = step.terminated or step.truncated
        is_cut_short = is_over or self._is_late
        has_changed = self._labeller.atoms_changed or is_new_goal or self.decision is None
        if not (has_changed or is_cut_short or self.flicker.lost):
            return _GOES_ON
        state, status = StateGraph.present(self._symbolic), self._status(step)

        may_be_flicker = operator != IDLE and not (is_cut_short or is_new_goal)
        may_be_flicker &= status != SUCCEEDED
        if self.flicker.lost:
            has_returned = self.flicker.wait(
                state, status == SUCCEEDED, self._relative_cost(values, step)
            )
            if has_returned is None and may_be_flicker:
                return self._ignore_flicker()
            self.flicker.forget()
            may_be_flicker &= bool(has_returned)

        if is_new_goal:
            self._take_goal()
        may_go_on = operator != IDLE and status == IN_PROGRESS and not is_cut_short
        needs_no_choice = self.is_experiment or (state == self.state and self.decision)
        if may_go_on and needs_no_choice and not is_new_goal:
            self.state = state
            return _GOES_ON
        if step.terminated:
            self.state = state
            return self._verdict(step, status, state, 0.0 if step.won else math.inf)

        graph = values.symbols.graph
        is_planned = status == SUCCEEDED and state == graph.apply(self.state, operator)
        hint, running = self._hint(status, is_planned), operator if may_go_on else IDLE
        decision, option = self._choose(values, state, hint, allowance, running)
        goes_on = may_go_on and (option.operator == operator if option else self.is_dead_end)
        if may_be_flicker and not goes_on and self._note_loss(values, state, status, step):
            return self._ignore_flicker()

        setback = 0.0 if is_planned else self._setback(decision, option, status, goes_on)
        if setback > 0:
            self.corrections.successes.clear()  # What has been undone may be done again.
        if goes_on:
            self._adopt(decision, option)
            return Verdict(status, setback)
        verdict = self._verdict(step, status, state, setback)
        if (result := verdict.result) and not (is_new_goal or is_over):
            setback_rate = values.prices.setback_rate(operator) if setback else 0.0
            if self.corrections.note(self.state, result, setback_rate):
                decision, option = self._choose(values, state, hint, allowance, IDLE)
        self._begin(decision, option)
        return verdict

    def reconsider(self, values: ValueFunction) -> None:
        """Turn to another option if that is better from the present observation."""
        if self.decision and not self.flicker.lost:
            running = self.attempt.operator
            option = best_option(values, self.decision, self.corrections, running)
            if option and option.operator != running:
                self._begin(self.decision, option)

    def run_experiment(self, attempt: Attempt) -> None:
        """Run an operator to its end whatever the values say, or take one step with none."""
        self.attempt, self.is_experiment, self.route = attempt, True, None
        entry_point(begin_attempt)(self._symbolic, attempt.operator)

    def skip(self, successes: int, is_on_route: bool) -> None:
        """Take in that several operators have succeeded unseen. The next step begins with none."""
        self.route = self.route[successes - 1 :] if is_on_route and self.route is not None else None
        self.attempt, self.decision, self._has_skipped = Attempt(IDLE), None, True

    def recall_decision(self, values: ValueFunction) -> None:
        """Ask the last question again, in a run that is resumed."""
        self.decision = values.decide(self.question) if self.question else None
        if self.decision and not self.is_experiment:
            for option in self.decision.options:
                if option.operator == self.attempt.operator:
                    self.attempt.values = option.values
        if self.flicker.lost:
            self._ignore_flicker()

    def plan(self, values: ValueFunction) -> list[int]:
        """Return the running operator and those that are expected to follow it."""
        operator = self.attempt.operator
        if operator == IDLE:
            return []
        if self.is_dead_end or not self.decision:
            return [operator]
        after = values.symbols.graph.apply(self.state, operator)
        return [operator, *self.decision.distances.plan(after).tolist()]

    def reground(self, renumbering: Renumbering) -> None:
        """Follow the observer to a new task, perhaps in the middle of reading a label."""
        self.attempt.operator = int(renumbering.renumber(self.attempt.operator))
        self.attempt.start = self.decision = self.question = None
        self.state = StateGraph.present(self._symbolic)
        self.goal = frozenset(self._labeller.goal.get().tolist())
        self.route = None if self.route is None else renumbering.survivors(self.route)
        self.corrections = Corrections()
        self.flicker.forget()

    @property
    def shown_state(self) -> State:
        """The state that skills learn from, which is the label's own during a trial of flicker."""
        return self._observed if self.flicker.is_trial else self.state

    @property
    def is_at_goal(self) -> bool:
        return self.attempt.operator == IDLE and not self.is_dead_end

    @property
    def has_choice(self) -> bool:
        return self.decision is not None and len(self.decision.options) > 1

    @property
    def is_guarded(self) -> bool:
        """Whether the running operator has an invariant, and so may outlast its preconditions."""
        operators, operator = self.observer.operators, self.attempt.operator
        return operator != IDLE and bool(operators.has_invariant[operators.schemas[operator]])

    @property
    def outlasts(self) -> bool:
        """Whether the running operator goes on under its invariant, without its preconditions."""
        if not (self.decision and self.is_guarded):
            return False
        preconditions = self.decision.distances.graph.preconditions(self.attempt.operator)
        return not preconditions.hold_in(self.state)

    @property
    def _is_late(self) -> bool:
        return self.attempt.operator != IDLE and self.attempt.steps >= self.attempt.deadline

    def _take_goal(self) -> None:
        self.goal = frozenset(self._labeller.goal.get().tolist())
        self.corrections, self.is_experiment = Corrections(), False
        self.looks.clear()

    def _status(self, step: Step) -> int:
        if self.attempt.operator == IDLE:
            return IN_PROGRESS
        if self.flicker.lost and not (self.flicker.is_trial or self._labeller.atoms_changed):
            self._symbolic.active_in[self.attempt.operator] = self._was_active_in
        status = entry_point(outcome)(self._symbolic, self.attempt.operator, step.terminated)
        return INTERRUPTED if step.won and status == FAILED else status

    def _note_loss(self, values: ValueFunction, observed: State, status: int, step: Step) -> bool:
        """Note the atoms whose change would end the attempt. Return true if it is to be ignored."""
        true, false = values.symbols.graph.preconditions(self.attempt.operator)
        changed = self.state.atoms ^ observed.atoms
        if status == FAILED:
            lost = changed & (true | false) or changed
        elif self.is_guarded:
            return False  # Its invariant says that atoms may come and go on the way.
        else:
            lost = self.state.atoms - observed.atoms - true
        return self.flicker.begin_ignoring(values.symbols, self.state, observed, lost, step.action)

    def _relative_cost(self, values: ValueFunction, step: Step) -> float:
        """Return a step's cost over the mean of the attempt's others. A death is a horizon."""
        usual = (self.attempt.cost - step.cost) / max(self.attempt.steps - 1, 1)
        has_died = step.terminated and not step.won
        return (step.cost + values.snapshot.horizon * has_died) / max(usual, 1.0)

    def _ignore_flicker(self) -> Verdict:
        """Hide the loss from the skills too, unless it may well be real."""
        self._observed = StateGraph.present(self._symbolic)
        if not self.flicker.is_trial:
            active_in, operator = self._symbolic.active_in, self.attempt.operator
            self._was_active_in, active_in[operator] = active_in[operator], self._symbolic.revision
        return _GOES_ON

    def _hint(self, status: int, is_planned: bool) -> Hint:
        """Return what is left of the route, which may spare the planner a search."""
        if self.route is None or self._labeller.goal_changed:
            return Hint()
        if status != SUCCEEDED and self.attempt.operator != IDLE:
            return Hint(np.insert(self.route, 0, self.attempt.operator))
        is_as_planned = is_planned and self.decision is not None and not self._symbolic.has_news
        return Hint(self.route, is_as_planned or self._has_skipped)

    def _choose(
        self, values: ValueFunction, state: State, hint: Hint, allowance: int, running: int
    ) -> tuple[Decision, Option | None]:
        """`running` is an operator that could go on, or IDLE."""
        graph = values.symbols.graph
        outlasts = running != IDLE and not graph.preconditions(running).hold_in(state)
        outlasting, raised = (running,) if outlasts else (), tuple(self.corrections.costs.items())
        question = Question(state, self.goal, hint, outlasting, allowance, raised)
        return choose(values, question, self.corrections, running)

    def _setback(
        self, decision: Decision, option: Option | None, status: int, goes_on: bool
    ) -> float:
        """Return how much more the goal costs than the operator's effects were to leave."""
        distances, state = decision.distances, decision.question.state
        if self.attempt.operator == IDLE or self.is_dead_end or self._labeller.goal_changed:
            return 0.0
        if goes_on:
            distance = distances.after(state, self.attempt.operator)
        elif (distance := distances.of(state)) == math.inf and option:
            distance = distances.costs[option.operator] + distances.after(state, option.operator)
        # News corrects what was believed and is no setback, unless it both fails the operator and
        # leaves no plan.
        is_excused = self._symbolic.has_news and not (status == FAILED and distance == math.inf)
        if is_excused or (self.is_experiment and distance < math.inf):
            return 0.0
        return float(distance - self.rest) if distance - self.rest > TOLERANCE else 0.0

    def _verdict(self, step: Step, status: int, state: State, setback: float) -> Verdict:
        """Say how the attempt has ended."""
        attempt = self.attempt
        if attempt.operator == IDLE:
            return _GOES_ON
        # A win interrupts the plan's last operator only if that operator's effects are wrong.
        is_wrong = status == INTERRUPTED and self.rest == 0 and not self.is_experiment
        if status == FAILED or is_wrong:
            ending = Ending.TERMINATED if step.terminated else Ending.BROKE
        elif setback == math.inf:
            ending, status = Ending.DEAD_END, FAILED
        elif status == SUCCEEDED:
            ending = Ending.ACHIEVED
        elif status == IN_PROGRESS and (self._is_late or step.truncated):
            ending = Ending.TIMED_OUT
        else:
            ending = Ending.REPLACED
        result = AttemptResult(
            operator=attempt.operator,
            ending=ending,
            steps=attempt.steps,
            cost=attempt.cost,
            start=attempt.start,
            end=state,
            setback=setback,
            rest=self.rest,
            explored=attempt.explored,
            searched=attempt.searched,
        )
        return Verdict(status, setback, result)

    def _begin(self, decision: Decision, option: Option | None) -> None:
        """Begin an attempt at the option, or at what there is to do without one."""
        self.attempt = Attempt(option.operator if option else IDLE, start=decision.question.state)
        self._adopt(decision, option)
        if self.is_dead_end:
            self.attempt.operator = self._look_around(decision.distances.graph)
        entry_point(begin_attempt)(self._symbolic, self.attempt.operator)

    def _adopt(self, decision: Decision, option: Option | None) -> None:
        distances, state = decision.distances, decision.question.state
        self.state, self.decision, self.question = state, decision, decision.question
        self.is_experiment = self._has_skipped = False
        self.is_dead_end = option is None and distances.of(state) > 0
        if option is None:
            self.rest, self.route = 0.0, None
            if not self.is_dead_end:
                self.corrections.successes.clear()  # To reach the goal again is no circle.
        else:
            self.attempt.values = option.values
            self.rest = distances.after(state, option.operator)
            self.route = distances.route(distances.graph.apply(state, option.operator))
            self.looks.clear()

    def _look_around(self, graph: StateGraph) -> int:
        """Objects not yet seen may bring a plan, so run the operator that has run least."""
        observer, looks = self.observer, self.looks
        if not observer.groundings.model.objects_from_label:
            return IDLE
        startable = [each for each in graph.successors(self.state) if may_run(observer, each)]
        if not startable:
            return IDLE
        operator = min(startable, key=lambda each: looks[observer.operator(each)])
        if self._is_learning and looks[observer.operator(operator)] >= _MOST_LOOKS:
            return IDLE
        looks[observer.operator(operator)] += 1
        return operator
