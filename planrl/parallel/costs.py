"""Measures what a step and a message cost, during the first moments of a run.

The steps are real learning, and the messages carry scratch weights. So a run that is given the
period and message size chosen from these costs learns just the same.
"""

import math
from collections.abc import Iterator

import numpy as np

from planrl.agents.knowledge import Estimates, Tallies
from planrl.parallel.member import Member
from planrl.parallel.port import Message
from planrl.parallel.routes import Reduction, tree_route
from planrl.parallel.settings import AUTO, Group
from planrl.parallel.shares import EVERYTHING
from planrl.parallel.tally_share import TallyShare
from planrl.parallel.transport import FINISHED
from planrl.parallel.tuning import Costs
from planrl.parallel.weight_share import WeightShare

# The entries in the large message, and how often it and a message of one entry are timed. Real
# times are noisy, so there the two must differ by much, and the quickest of several counts.
_ON_A_VIRTUAL_CLOCK, _ON_A_REAL_CLOCK = (256, 1), (2048, 3)

_FEWEST_BURSTS = 3
_PARTS_OF_THE_BUDGET = 20  # of which timing the steps takes at most one


class Measurement:
    """One agent's side of the measuring. All end with the quickest step and the slowest message."""

    costs: Costs

    def __init__(self, member: Member, group: Group) -> None:
        self._pace, self._port, self._group = member.pace, member.port, group
        self._large, self._repeats = _ON_A_VIRTUAL_CLOCK if group.network else _ON_A_REAL_CLOCK
        self._scratch = Estimates(self._large)
        self._share = WeightShare(self._scratch, group)
        self._turns = self._measure()

    def take_turn(self) -> int:
        """See `planrl.parallel.transport.Turn`."""
        return next(self._turns, FINISHED)

    def _measure(self) -> Iterator[int]:
        quickest = {1: math.inf, self._large: math.inf}
        for size in list(quickest) * self._repeats:
            began = self._port.now()
            yield from self._pass_on(size)
            quickest[size] = min(quickest[size], self._port.now() - began)
        message_seconds = quickest[1]
        entry_seconds = max(0.0, quickest[self._large] - message_seconds) / (self._large - 1)
        visits_before, step_seconds = self._visits(), self._time_steps(message_seconds)
        steps = self._pace.steps
        breadth = (self._visits() - visits_before) / max(1, steps)
        figures = np.array([[1 / step_seconds, message_seconds, entry_seconds, breadth, steps]])

        port = self._port
        agreement = Reduction(port, tree_route(port.rank, port.agents), _greatest)
        agreement.begin(Message(port.rank, False, [figures]))
        while awaited := agreement.proceed():
            yield awaited
        step_rate, *others = agreement.held.parts[0][0].tolist()
        self.costs = Costs(1 / step_rate, *others)

    def _pass_on(self, size: int) -> Iterator[int]:
        """Send the next agent `size` changes, and take in as many from the one before."""
        port, changes = self._port, self._scratch.changes
        self._scratch.weights[:size] += 1.0
        changes.slots[:size], changes.length = np.arange(size), size
        port.charge_entries(size)
        message = Message(port.rank, False, [self._share.announce(size)])
        port.send(message, [(port.rank + 1) % port.agents])
        while not (heard := [m for m in port.inbox if m.sender == (port.rank - 1) % port.agents]):
            yield 1
        port.inbox[:] = [message for message in port.inbox if message is not heard[0]]
        self._share.hear(heard[0].parts[0])
        port.charge_entries(size)

    def _visits(self) -> float:
        tables = self._pace.agent.tables()
        return sum(float(table.visits.sum()) for table in tables if isinstance(table, Estimates))

    def _time_steps(self, message_seconds: float) -> float:
        """Learn in doubling bursts, for about as long as one message takes."""
        pace, period = self._pace, self._group.period
        most = (
            pace.total // _PARTS_OF_THE_BUDGET if period == AUTO else min(pace.total, int(period))
        )
        step_seconds, bursts = math.inf, 0
        while pace.steps < most and not pace.spent:
            steps, seconds = pace.steps, pace.learn_seconds
            while pace.steps < min(most, 2 * steps + 2) and not pace.spent:
                pace.learn(min(most, 2 * steps + 2))
            steps, seconds = pace.steps - steps, pace.learn_seconds - seconds
            step_seconds, bursts = min(step_seconds, seconds / max(1, steps)), bursts + 1
            # The first bursts pay for an environment's first reset, and for cold caches.
            if bursts >= _FEWEST_BURSTS and 2 * steps * step_seconds >= message_seconds:
                break
        return step_seconds if 0 < step_seconds < math.inf else message_seconds


def _greatest(messages: list[Message]) -> Message:
    return messages[0]._replace(parts=[np.max([m.parts[0] for m in messages], axis=0)])


def compile_sharing(member: Member, group: Group) -> None:
    """Run the kernels of an exchange on scratch tables, so that no clock sees them compile."""
    weights = WeightShare(Estimates(2), group)
    weights.shorten(np.ones((2, 1 + len(weights.statistics))), 1)
    tallied = any(isinstance(share, TallyShare) for share in member.shares)
    for share in [weights, *([TallyShare(Tallies(1))] if tallied else [])]:
        offered = share.offer(EVERYTHING)
        share.adopt(share.combine(offered), offered)
        share.hear(share.announce(1))
    member.agent.knowledge()
    member.agent.absorb()
