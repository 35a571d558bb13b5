"""Chooses a table's actions while it learns, and takes the steps that leave the label as it is.

An attempt explores for a while: it tries what is untried, and otherwise follows optimistic values.
Then it follows the plain values, so that later operators have their turn.
"""

import math

import numpy as np

from planrl.agents.planq.declared import DeclaredStruct, Field
from planrl.agents.planq.skills.interface import DEADLINE_FACTOR, Attempt, Values
from planrl.agents.planq.skills.stepping import take_step
from planrl.agents.planq.skills.table.choice import Chooser, best_known_action, block_for
from planrl.agents.planq.skills.table.model import TableModel
from planrl.agents.planq.skills.table.policy import block_of
from planrl.agents.planq.skills.table.recorder import FINE_SLOT, OPERATOR, PROBES, SLOT, Recorder
from planrl.agents.planq.skills.table.scout import NONE, scouting_action
from planrl.agents.planq.skills.table.values import Block, action_value
from planrl.jit import Floats, entry_point, kernel

# An attempt explores for this many steps beyond those that it is expected to need.
_EXPLORING_STEPS = 50
# Each step pays for so many microseconds of solving a block again, and so many can be saved up.
_WORK_PER_STEP, _MOST_CREDIT = 4, 20_000
# An action counts as exploration if its hope is worth more than this share of its cost.
_TRIAL_SHARE = 0.25
_NO_TRIES = np.zeros(0)


class Explorer(DeclaredStruct):
    recorder: Recorder
    chooser: Chooser
    greedy: Block  # the model's, which tells whether a way is known
    # By pair of the chooser's block: the recent tries that its hopes take in. Empty for none.
    counted: Floats
    explores_until: int  # in steps of the attempt
    explores: bool
    explored: bool  # an action has been taken for the sake of what it might show
    explores_dropped: bool  # the variables that the table has dropped, by the fine scout
    credit: int
    credited_at: int  # in steps of the stepper

    FIELDS = {  # noqa: RUF012
        "explores_until": Field(least=0),
        "explores": Field(),
        "credit": Field(),
        "credited_at": Field(),
    }

    def follow(self, model: TableModel) -> None:
        """Explore by a new model from the next attempt on."""
        self.model, self.greedy = model, model.greedy
        self._attempt: Attempt | None = None
        self._values: Values | None = None  # the attempt's, when it was last taken up
        self._plain: dict[Block, Block] = {}
        # Fields are slow to set, so these tell whether they need to be.
        self._blocks: tuple[Block, ...] = ()
        self._counted: Floats | None = None

    def run(self, attempt: Attempt, watcher: int, most_steps: int) -> None:
        """Take steps for the operator in that row of the watchers. The last is not yet recorded."""
        if attempt.steps == 0:
            self.chooser.trail_length, self._values = 0, None
            expected = self._expected_cost(watcher)
            attempt.searched = expected == math.inf
            self.explores = attempt.may_explore or attempt.searched
            needed = 0 if attempt.searched else int(expected)
            self.explores_until = _EXPLORING_STEPS + needed if self.explores else 0
            attempt.deadline = self.explores_until + 1
        if attempt.steps == self.explores_until:
            expected = self._expected_cost(watcher)
            if expected < math.inf:
                self.explores = attempt.explored = False
                self._values = None
                # Where steps have been cheaper than ordinary ones, the cost takes more of them.
                step_cost = min(attempt.cost / attempt.steps, 1.0) if attempt.cost else 1.0
                attempt.deadline = attempt.steps + int(DEADLINE_FACTOR * (expected / step_cost + 1))
        if attempt.values is not self._values:
            self.take_up(attempt, _NO_TRIES)
        last_step = self.explores_until if attempt.steps < self.explores_until else attempt.deadline
        stepper = self.recorder.stepper
        end = stepper.steps + min(most_steps, last_step - attempt.steps)
        self.explored = False
        while not entry_point(take_steps)(self, watcher, end):
            self._solve_again(attempt)
        attempt.explored |= self.explored

    def take_up(self, attempt: Attempt, counted: Floats) -> None:
        """Choose by the attempt's values, with hopes that take in these recent tries."""
        model, block = self.model, block_of(attempt, self.model)
        self._attempt, self._values = attempt, attempt.values
        if counted is not self._counted:
            self.counted = self._counted = counted
        if not self.explores:
            if block not in self._plain:
                self._plain[block] = model.solved(block, None)
            block = self._plain[block]
        elif len(counted):
            block = model.solved(block, counted)
        blocks = block, model.fallback if self.explores else model.greedy
        if blocks != self._blocks:
            self._blocks = self.chooser.block, self.chooser.fallback = blocks

    def end_attempt(self) -> None:
        self._attempt = None

    def tries_counted(self) -> Floats:
        """Return `counted`, or none if the attempt has since ended or been given other values."""
        is_current = self._attempt is not None and self._attempt.values is self._values
        return self.counted if is_current else _NO_TRIES

    def _solve_again(self, attempt: Attempt) -> None:
        """Bring the hopes up to date with the tries, or stop exploring if the credit is spent."""
        steps, block = self.recorder.stepper.steps, self.chooser.block
        self.credit = min(self.credit + _WORK_PER_STEP * (steps - self.credited_at), _MOST_CREDIT)
        self.credited_at = steps
        self.explores = self.credit >= 0
        first = block.dynamics.first
        recent_tries = self.recorder.recent_tries[first : first + len(block.values)]
        self.take_up(attempt, recent_tries.flatten())
        if self.explores:
            self.credit -= self.chooser.block.work

    def _expected_cost(self, watcher: int) -> float:
        state, values = self.recorder.watchers[watcher, SLOT], self.greedy.values
        if state < len(values) and values[state]:
            return -self.model.horizon * math.log(values[state])
        return math.inf


@kernel
def take_steps(explorer: Explorer, watcher: int, end: int) -> bool:
    """Return true after a step that needs the loop, or false if the hopes are out of date."""
    recorder, stepper = explorer.recorder, explorer.recorder.stepper
    labeller = stepper.symbolic.labeller
    while True:
        action = _choose(explorer, watcher)
        if action == NONE:
            return False
        take_step(stepper, action)
        label_changed = labeller.atoms_changed or labeller.goal_changed
        if stepper.steps >= end or label_changed or not stepper.simulator.running:
            return True
        recorder.record_step(recorder, recorder.watchers[watcher, OPERATOR])


@kernel(forceinline=True)
def _choose(explorer: Explorer, index: int) -> int:
    """Return a watcher's action, or NONE if the hopes must be brought up to date first."""
    recorder, chooser, rng = explorer.recorder, explorer.chooser, explorer.recorder.stepper.rng
    watcher, known = recorder.watchers[index], explorer.greedy.values
    state = watcher[SLOT]
    knows_no_way = state >= len(known) or known[state] == 0
    if explorer.explores or knows_no_way:
        action = scouting_action(recorder.scout, state, 1, rng)
        if action == NONE and watcher[FINE_SLOT] != NONE and explorer.explores_dropped:
            action = scouting_action(recorder.fine_scout, watcher[FINE_SLOT], watcher[PROBES], rng)
        explorer.explored |= action != NONE or knows_no_way
        if action != NONE:
            return action
    action, block = best_known_action(chooser, state, rng), block_for(chooser, state)
    place = state - block.dynamics.first
    if not explorer.explores or state >= len(known):
        return action
    dynamics, pair = block.dynamics, place * len(chooser.scores) + action
    edge = dynamics.edge_starts[pair]
    discount = dynamics.discounts[edge] if edge < dynamics.edge_starts[pair + 1] else 1.0
    value_without_hope = action_value(block, place, action, 0.0, False)
    if value_without_hope >= block.values[place] * discount**_TRIAL_SHARE:
        return action
    explorer.explored = True
    # Only the running operator's block is ever solved again.
    own = chooser.block
    if dynamics.first != own.dynamics.first or len(block.values) != len(own.values):
        return action
    counted = explorer.counted[pair] if len(explorer.counted) else 0.0
    is_stale = recorder.recent_tries[state, action] - counted > (block.tries[pair] + counted) / 2
    return NONE if is_stale else action
