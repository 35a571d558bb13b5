"""Follows one stream of observations: judges each step, and runs the option of the highest value."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.execution.corrections import Corrections
from planrl.agents.planq.execution.flicker import FlickerFilter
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
    is_active,
    outcome,
)
from planrl.jit import entry_point

# The running operator is replaced only by one that is better by this many steps.
_LEAST_GAIN = 10 * TOLERANCE
# With no plan, a learner runs each operator this often before it acts at random.
_MOST_LOOKS = 3


class Step(NamedTuple):
    """What the environment said of the last step. A plain `act` loop is told none of it."""

    terminated: bool = False
    truncated: bool = False
    won: bool = False
    action: int | None = None  # for the evidence of flicker


class Verdict(NamedTuple):
    status: int = IN_PROGRESS
    setback: float = 0.0
    result: AttemptResult | None = None  # if the attempt has ended


class Executor:
    """Holds the episode's state. What has been learned is given to each call, as `values`."""

    RESUMED = (
        "attempt corrections state goal question is_dead_end is_experiment rest route looks".split()
    )  # noqa: RUF012, SIM905

    def __init__(self, observer: Observer, flicker: FlickerFilter) -> None:
        self.observer, self.flicker, self._symbolic = observer, flicker, observer.symbolic
        self.attempt, self.corrections = Attempt(IDLE), Corrections()
        self.state = State(frozenset())
        """What the label gave last, but for any flicker that is being ignored."""
        self.goal: Goal = frozenset()
        self.decision: Decision | None = None
        self.question: Question | None = None  # to which that was the answer
        self.is_dead_end = self.is_experiment = self._has_skipped = False
        # The way to the goal once the running operator has had its effects.
        self.rest, self.route = 0.0, None  # type: tuple[float, Int32s | None]
        self.looks: Counter[tuple[str, Args]] = Counter()

    def begin_episode(
        self, values: ValueFunction, allowance: int = FULL_ALLOWANCE, running: int = IDLE
    ) -> None:
        """Choose the first operator for the observation that was read last. One may be `running`."""
        self.flicker.forget()
        self.state, self.route, self.attempt = (
            StateGraph.present(self._symbolic),
            None,
            Attempt(IDLE),
        )
        self._take_goal()
        running = running if running != IDLE and self._may_run(running) else IDLE
        self._adopt(*self._choose(values, self.state, Hint(), allowance, running), self.state, True)

    def restart(self, values: ValueFunction, hint: Hint, allowance: int = FULL_ALLOWANCE) -> None:
        """Choose an operator afresh, and begin a new attempt."""
        decision, option = self._choose(values, self.state, hint, allowance, IDLE)
        self._adopt(decision, option, self.state, True)

    def after_step(
        self, values: ValueFunction, step: Step, allowance: int = FULL_ALLOWANCE
    ) -> Verdict:
        """Judge the step that led to the observation that was read last, and choose what follows."""
        attempt, before, labeller = self.attempt, self.state, self._symbolic.labeller
        operator, is_over = attempt.operator, step.terminated or step.truncated
        is_late = operator != IDLE and attempt.steps >= attempt.deadline
        has_changed = labeller.atoms_changed or labeller.goal_changed or self.decision is None
        if not (has_changed or is_over or is_late or self.flicker.lost):
            return Verdict()
        state, status = StateGraph.present(self._symbolic), self._status(step)
        must_end = is_over or is_late or labeller.goal_changed or status == SUCCEEDED
        has_returned = self.flicker.wait(state) if self.flicker.lost else True
        if has_returned is None and not must_end:
            return self._ignore_flicker()
        self.flicker.forget()
        may_be_flicker = has_returned and operator != IDLE and not must_end
        if labeller.goal_changed:
            self._take_goal()
        goes_on = operator != IDLE and status == IN_PROGRESS and not (is_over or is_late)
        if (
            goes_on
            and not labeller.goal_changed
            and (self.is_experiment or (state == before and self.decision))
        ):
            self.state = state
            return Verdict()
        if step.terminated:
            return self._verdict(step, status, state, 0.0 if step.won else math.inf, False)

        is_planned = status == SUCCEEDED and state == values.symbols.graph.apply(before, operator)
        hint = self._hint(status, is_planned)
        decision, option = self._choose(
            values, state, hint, allowance, operator if goes_on else IDLE
        )
        is_same = goes_on and (option.operator == operator if option else self.is_dead_end)
        if (
            may_be_flicker
            and not is_same
            and self.flicker.ignores(
                values.symbols, before, state, self._lost(values, state, status), step.action
            )
        ):
            return self._ignore_flicker()
        setback = 0.0 if is_planned else self._setback(decision, option, state, status, is_same)
        if setback > 0:
            self.corrections.successes.clear()  # What has been undone may be done again.
        verdict = (
            Verdict(status, setback)
            if is_same
            else self._verdict(step, status, state, setback, is_late)
        )
        if (
            verdict.result
            and not (labeller.goal_changed or is_over)
            and self._correct(values, verdict.result)
        ):
            decision, option = self._choose(values, state, hint, allowance, IDLE)
        self._adopt(decision, option, state, not is_same)
        return verdict

    def reconsider(self, values: ValueFunction) -> None:
        """Turn to another option if that is better from the present observation."""
        if self.decision and not self.flicker.lost:
            option = self._best(values, self.decision, self.attempt.operator)
            if option and option.operator != self.attempt.operator:
                self._adopt(self.decision, option, self.state, True)

    def run_experiment(self, attempt: Attempt) -> None:
        """Run an operator to its end whatever the values say, or take one step with none."""
        self.attempt, self.is_experiment, self.route = attempt, True, None
        entry_point(begin_attempt)(self._symbolic, attempt.operator)

    def skip(self, successes: int, is_on_route: bool) -> None:
        """Take in that several operators have succeeded unseen. The next step begins with none."""
        is_known = is_on_route and self.route is not None
        self.route = self.route[successes - 1 :] if is_known else None  # type: ignore[index]
        self.attempt, self.decision, self._has_skipped = Attempt(IDLE), None, True

    def recall_decision(self, values: ValueFunction) -> None:
        """Ask the last question again, in a run that is resumed."""
        self.decision = values.decide(self.question) if self.question else None
        for option in self.decision.options if self.decision and not self.is_experiment else ():
            if option.operator == self.attempt.operator:
                self.attempt.values = option.values
        if self.flicker.lost:
            self._ignore_flicker()

    def plan(self, values: ValueFunction) -> list[int]:
        """Return the running operator and those that are expected to follow it."""
        operator, graph = self.attempt.operator, values.symbols.graph
        if operator == IDLE or self.is_dead_end or not self.decision:
            return [operator] * (operator != IDLE)
        return [operator, *self.decision.distances.plan(graph.apply(self.state, operator)).tolist()]

    @property
    def has_choice(self) -> bool:
        return self.decision is not None and len(self.decision.options) > 1

    @property
    def is_guarded(self) -> bool:
        """Whether the running operator has an invariant, and so may outlast its preconditions."""
        operators, operator = self.observer.operators, self.attempt.operator
        return operator != IDLE and bool(operators.has_invariant[operators.schemas[operator]])

    def hint(self) -> Hint:
        """Return the route from the present state, for a decision before the attempt's first step."""
        return self._hint(IN_PROGRESS, False)

    @property
    def outlasts(self) -> bool:
        """Whether the running operator goes on under its invariant, without its preconditions."""
        if not (self.decision and self.is_guarded):
            return False
        return not self.decision.distances.graph.preconditions(self.attempt.operator).hold_in(
            self.state
        )

    def reground(self, renumbering: Renumbering) -> None:
        """Follow the observer to a new task, perhaps in the middle of reading a label."""
        self.attempt.operator = int(renumbering.renumber(self.attempt.operator))
        self.attempt.start = self.decision = self.question = None
        self.state, self.corrections = StateGraph.present(self._symbolic), Corrections()
        self.goal = frozenset(self._symbolic.labeller.goal.get().tolist())
        self.route = None if self.route is None else renumbering.survivors(self.route)
        self.flicker.forget()

    def _take_goal(self) -> None:
        self.goal = frozenset(self._symbolic.labeller.goal.get().tolist())
        self.corrections, self.is_experiment = Corrections(), False
        self.looks.clear()

    def _status(self, step: Step) -> int:
        if self.attempt.operator == IDLE:
            return IN_PROGRESS
        status = entry_point(outcome)(self._symbolic, self.attempt.operator, step.terminated)
        return INTERRUPTED if step.won and status == FAILED else status

    def _lost(self, values: ValueFunction, observed: State, status: int) -> frozenset[int]:
        """Return the atoms whose change has ended the attempt, or has made another operator better."""
        true, false = values.symbols.graph.preconditions(self.attempt.operator)
        changed = self.state.atoms ^ observed.atoms
        if status == FAILED:
            return changed & (true | false) or changed
        return self.state.atoms - observed.atoms - true

    def _ignore_flicker(self) -> Verdict:
        self._symbolic.active_in[self.attempt.operator] = self._symbolic.revision
        return Verdict()

    def _hint(self, status: int, is_planned: bool) -> Hint:
        if self.route is None or self._symbolic.labeller.goal_changed:
            return Hint()
        if status == SUCCEEDED or self.attempt.operator == IDLE:
            return Hint(
                self.route,
                self._has_skipped
                or (is_planned and not self._symbolic.has_news and bool(self.decision)),
            )
        return Hint(np.insert(self.route, 0, self.attempt.operator))

    def _choose(
        self, values: ValueFunction, state: State, hint: Hint, allowance: int, running: int
    ) -> tuple[Decision, Option | None]:
        """`running` is an operator that could go on, or IDLE."""
        graph = values.symbols.graph
        goes_on_alone = running != IDLE and not graph.preconditions(running).hold_in(state)
        question = Question(
            state,
            self.goal,
            hint,
            (running,) * goes_on_alone,
            allowance,
            tuple(self.corrections.costs.items()),
        )
        decision = values.decide(question)
        if (
            not decision.options
            and decision.distances.of(state) > 0
            and (resumed := self._resumable())
        ):
            decision = values.decide(question._replace(outlasting=resumed))
        best = self._best(values, decision, running)
        if avoided := self._doubted(values, decision, best):
            # Only the likely operators were offered, so the others are asked for.
            decision = values.decide(question._replace(hint=hint._replace(avoided=avoided)))
            best = self._best(values, decision, running)
        return decision, best

    def _best(self, values: ValueFunction, decision: Decision, running: int) -> Option | None:
        usable = [option for option in decision.options if self._may_run(option.operator)]
        if len(usable) < 2:
            return usable[0] if usable else None

        def cost(option: Option) -> float:
            extra = self.corrections.extra_cost(decision.question.state, option.operator)
            return self._cost(values, option) + extra - _LEAST_GAIN * (option.operator == running)

        return min(usable, key=cost)

    def _cost(self, values: ValueFunction, option: Option) -> float:
        """Return the cost-to-go by an option, less a constant. One that knows no way comes last."""
        operator, horizon = option.operator, values.snapshot.horizon
        value = option.factor * values.policy_of(operator).value(operator, option.values)
        return -horizon * math.log(max(value, 1e-30 * option.values.success, 1e-300))

    def _doubted(
        self, values: ValueFunction, decision: Decision, best: Option | None
    ) -> tuple[int, ...]:
        """Return the options that cannot run or know no way, if the best is one."""

        def is_doubted(option: Option) -> bool:
            operator = option.operator
            if not self._may_run(operator):
                return True
            return (
                not decision.may_repeat
                and values.policy_of(operator).value(operator, option.values) == 0
            )

        if best is not None and not is_doubted(best):
            return ()
        return tuple(option.operator for option in decision.options if is_doubted(option))

    def _may_run(self, operator: int) -> bool:
        operators = self.observer.operators
        has_invariant = operators.has_invariant[operators.schemas[operator]]
        return not has_invariant or entry_point(is_active)(self._symbolic, operator)

    def _resumable(self) -> tuple[int, ...]:
        """Where no plan starts, return one operator for each effect whose invariant holds."""
        operators, found = self.observer.operators, dict[int, int]()
        for operator in np.flatnonzero(operators.has_invariant[operators.schemas]).tolist():
            if operators.effect_groups[operator] not in found and self._may_run(operator):
                found[operators.effect_groups[operator]] = operator
        return tuple(found.values())

    def _setback(
        self, decision: Decision, option: Option | None, state: State, status: int, goes_on: bool
    ) -> float:
        distances, symbolic = decision.distances, self._symbolic
        if self.attempt.operator == IDLE or self.is_dead_end or symbolic.labeller.goal_changed:
            return 0.0
        if goes_on:
            distance = distances.after(state, self.attempt.operator)
        elif (distance := distances.of(state)) == math.inf and option:
            distance = distances.costs[option.operator] + distances.after(state, option.operator)
        # News corrects what was believed and is no setback, unless it both fails the operator and
        # leaves no plan.
        is_excused = symbolic.has_news and not (status == FAILED and distance == math.inf)
        if is_excused or (self.is_experiment and distance < math.inf):
            return 0.0
        return float(distance - self.rest) if distance - self.rest > TOLERANCE else 0.0

    def _verdict(
        self, step: Step, status: int, state: State, setback: float, is_late: bool
    ) -> Verdict:
        attempt, self.state = self.attempt, state if step.terminated else self.state
        if attempt.operator == IDLE:
            return Verdict()
        # A win interrupts the plan's last operator only if that operator's effects are wrong.
        if status == FAILED or (
            status == INTERRUPTED and self.rest == 0 and not self.is_experiment
        ):
            ending = Ending.TERMINATED if step.terminated else Ending.BROKE
        elif setback == math.inf:
            ending, status = Ending.DEAD_END, FAILED
        elif status == SUCCEEDED:
            ending = Ending.ACHIEVED
        else:
            is_cut_off = status == IN_PROGRESS and (is_late or step.truncated)
            ending = Ending.TIMED_OUT if is_cut_off else Ending.REPLACED
        result = AttemptResult(
            attempt.operator, ending, attempt.steps, attempt.cost, attempt.start, state, setback,
            self.rest, attempt.explored, attempt.searched,
        )  # fmt: skip
        return Verdict(status, setback, result)

    def _correct(self, values: ValueFunction, result: AttemptResult) -> bool:
        """Return whether the attempt has raised its operator's cost for this episode."""
        record = values.prices.record(result.operator) if result.setback else None
        return self.corrections.note(
            self.state, result, record.setbacks / record.weight if record else 0.0
        )

    def _adopt(self, decision: Decision, option: Option | None, state: State, is_new: bool) -> None:
        distances, self.state, self.decision = decision.distances, state, decision
        self.question, self.is_experiment, self._has_skipped = decision.question, False, False
        self.is_dead_end = option is None and distances.of(state) > 0
        if option is None:
            self.rest, self.route = 0.0, None
            if is_new:
                self.attempt = Attempt(
                    self._look_around(distances.graph) if self.is_dead_end else IDLE, start=state
                )
        else:
            self.looks.clear()
            self.rest = distances.after(state, option.operator)
            self.route = distances.route(distances.graph.apply(state, option.operator))
            if is_new:
                self.attempt = Attempt(option.operator, start=state)
            self.attempt.values = option.values
        if is_new:
            entry_point(begin_attempt)(self._symbolic, self.attempt.operator)

    def _look_around(self, graph: StateGraph) -> int:
        """Objects not yet seen may bring a plan, so run the operator that has run least."""
        if not self.observer.groundings.model.objects_from_label:
            return IDLE
        name_of, looks = self.observer.operator, self.looks
        startable = [each for each in graph.successors(self.state) if self._may_run(each)]
        operator = min(startable, key=lambda each: looks[name_of(each)], default=IDLE)
        if operator == IDLE or (self.flicker.learns and looks[name_of(operator)] >= _MOST_LOOKS):
            return IDLE
        looks[name_of(operator)] += 1
        return operator
