"""Measures what a step and a message cost, during the first moments of a run.

The steps are real learning, and the messages carry scratch weights. So a run that is given the
period and message size chosen from these costs learns just the same.
"""

import math
from collections.abc import Iterator

import numpy as np

from planrl.agents.knowledge import Estimates, Tallies
from planrl.parallel.count_deltas import CountDeltas
from planrl.parallel.endpoint import Message
from planrl.parallel.settings import AUTO, GroupConfig
from planrl.parallel.topology import Reduction, tree_route
from planrl.parallel.transport import FINISHED
from planrl.parallel.tuning import Costs
from planrl.parallel.weight_deltas import WeightDeltas
from planrl.parallel.worker import Worker

# The entries in the large message, and how often it and a message of one entry are timed. Real
# times are noisy, so there the two must differ by much, and the quickest of several counts.
_ON_A_VIRTUAL_CLOCK, _ON_A_REAL_CLOCK = (256, 1), (2048, 2)

# Between spells of learning, an exchange finds the processor's caches cold, and the agent also
# looks for messages in vain. That takes about this much longer than messages sent back to back.
_COLD_SECONDS = 100e-6

_FEWEST_BURSTS = 3
_PARTS_OF_THE_BUDGET = 20  # of which timing the steps takes at most one


class Calibration:
    """One agent's side of the measuring. All end with the quickest step and the slowest message."""

    costs: Costs

    def __init__(self, worker: Worker, group: GroupConfig) -> None:
        self._step_budget, self._endpoint, self._group = worker.step_budget, worker.endpoint, group
        self._large, self._repeats = _ON_A_VIRTUAL_CLOCK if group.network else _ON_A_REAL_CLOCK
        self._scratch = Estimates(self._large)
        self._tracker = WeightDeltas(self._scratch, group)
        self._turns = self._measure()

    def take_turn(self) -> int:
        """See `planrl.parallel.transport.TakeTurn`."""
        return next(self._turns, FINISHED)

    def _measure(self) -> Iterator[int]:
        quickest = {1: math.inf, self._large: math.inf}
        for size in list(quickest) * self._repeats:
            began = self._endpoint.now()
            yield from self._pass_on(size)
            quickest[size] = min(quickest[size], self._endpoint.now() - began)
        message_seconds = quickest[1]
        entry_seconds = max(0.0, quickest[self._large] - message_seconds) / (self._large - 1)
        visits_before, step_seconds = self._visits(), self._time_steps(message_seconds)
        message_seconds += 0.0 if self._group.network else _COLD_SECONDS
        steps = self._step_budget.steps
        breadth = (self._visits() - visits_before) / max(1, steps)
        figures = np.array([[1 / step_seconds, message_seconds, entry_seconds, breadth, steps]])

        endpoint = self._endpoint
        agreement = Reduction(endpoint, tree_route(endpoint.rank, endpoint.agents), _greatest)
        agreement.begin(Message(endpoint.rank, False, [figures]))
        while awaited := agreement.proceed():
            yield awaited
        step_rate, *others = _greatest(agreement.results).parts[0][0].tolist()
        self.costs = Costs(1 / step_rate, *others)

    def _pass_on(self, size: int) -> Iterator[int]:
        """Send the next agent `size` changes, and take in as many from the one before."""
        endpoint, changes = self._endpoint, self._scratch.changes
        self._scratch.weights[:size] += 1.0
        changes.slots[:size], changes.length = np.arange(size), size
        endpoint.charge_entries(size)
        message = Message(endpoint.rank, False, [self._tracker.encode_broadcast(size)])
        endpoint.send(message, [(endpoint.rank + 1) % endpoint.agents])
        while not (
            heard := [
                m for m in endpoint.inbox if m.sender == (endpoint.rank - 1) % endpoint.agents
            ]
        ):
            yield 1
        endpoint.inbox[:] = [message for message in endpoint.inbox if message is not heard[0]]
        self._tracker.apply_broadcast(heard[0].parts[0])
        endpoint.charge_entries(size)

    def _visits(self) -> float:
        tables = self._step_budget.agent.parameters()
        return sum(float(table.visits.sum()) for table in tables if isinstance(table, Estimates))

    def _time_steps(self, message_seconds: float) -> float:
        """Learn in doubling bursts, for about as long as one message takes."""
        step_budget, period = self._step_budget, self._group.period
        most = (
            step_budget.total // _PARTS_OF_THE_BUDGET
            if period == AUTO
            else min(step_budget.total, int(period))
        )
        step_seconds, bursts = math.inf, 0
        while step_budget.steps < most and step_budget.goes_on:
            steps, seconds = step_budget.steps, step_budget.learn_seconds
            while step_budget.steps < min(most, 2 * steps + 2) and step_budget.goes_on:
                step_budget.learn(min(most, 2 * steps + 2))
            steps, seconds = step_budget.steps - steps, step_budget.learn_seconds - seconds
            step_seconds, bursts = min(step_seconds, seconds / max(1, steps)), bursts + 1
            # The first bursts pay for an environment's first reset, and for cold caches.
            if bursts >= _FEWEST_BURSTS and 2 * steps * step_seconds >= message_seconds:
                break
        return step_seconds if 0 < step_seconds < math.inf else message_seconds


def _greatest(messages: list[Message]) -> Message:
    return messages[0]._replace(parts=[np.max([m.parts[0] for m in messages], axis=0)])


def compile_sharing(worker: Worker, group: GroupConfig) -> None:
    """Run the kernels of an exchange on scratch tables, so that no clock sees them compile."""
    kinds = {WeightDeltas, *map(type, worker.trackers)}  # calibration itself sends weights
    for kind in kinds:
        scratch = kind(Estimates(8), group) if issubclass(kind, WeightDeltas) else None
        (scratch or CountDeltas(Tallies(1))).compile_kernels()
    worker.agent.knowledge()
    worker.agent.on_merged()
