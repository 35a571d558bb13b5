"""The values of a table's abstract states, for one operator in one symbolic state.

With n the counts of the edges, d = exp(-cost / horizon), and w an edge's worth, which is the value
of the symbolic state to which its event leads:

    Q(x, a) = sum over edges of n d U / n(x, a)        V(x) = max over a of Q(x, a)

    U = w               for an exit, or an *exact* edge
    U = min(w, V(x'))   for an edge on which the operator goes on; w is infinite if it does no harm
    U = min(w, V(x))    for a *capped* edge

An edge is exact if w is the value of the one abstract state to which it leads. Any other worth is
an average or an estimate, by which it could seem to pay to undo the plan. So the operator pays for
the harm of such an edge, and counts on no gain from it.

A learner is optimistic. It takes each action to succeed at once with a probability, its *hope*,
that falls with the tries. Values are solved by sweeping backwards from V = 0, first in and first
out (Moore and Atkeson 1993, without the priorities).
"""

import math
from dataclasses import dataclass

from planrl.agents.planq.skills.interface import Values
from planrl.jit import Bools, Floats, Ints, Struct, kernel

EXIT = -1


class Dynamics(Struct):
    """The edges of the states from `first` on, which no edge leaves but by an exit.

    A pair is state * action_count + action. States and edges count from 0 here.
    """

    first: int
    action_count: int
    edge_starts: Ints  # by pair
    targets: Ints  # by edge: a state, or EXIT
    discounts: Floats  # by edge
    step_discount: float  # that of an ordinary step
    source_starts: Ints  # by state: where its predecessors are in `sources`
    sources: Ints
    order: Ints  # the states, as they are first backed up
    is_ambiguous: Bools  # by state: whether its outcomes vary because the view hides something
    tolerance: float  # a change of a value by less than this share is not passed on

    # Scratch, by state.
    queue: Ints
    queued: Bools


class Block(Struct):
    """What `solve` is given, and its result."""

    dynamics: Dynamics
    counts: Floats  # by edge
    worths: Floats  # by edge
    capped: Bools  # by edge
    exact: Bools  # by edge
    tries: Floats  # by pair
    hopes: Floats  # by pair; empty for none
    success: float  # the value after an immediate success
    values: Floats  # by state
    work: int  # about how many microseconds it took to solve


@dataclass(frozen=True)
class TableValues(Values):
    block: Block | None = None  # None for an operator that has never been applicable


@kernel
def action_value(block: Block, state: int, action: int, hope: float, repeats: bool) -> float:
    """Return Q. If the action `repeats`, it is taken again for as long as the state stays."""
    dynamics, pair = block.dynamics, state * block.dynamics.action_count + action
    # An action that repeats has V(x) = Q. That is found from above: each pass caps fewer edges.
    value = math.inf if repeats else block.values[state]
    while True:
        total = onward = staying = 0.0
        highest_loss = -1.0  # the highest worth that is taken in place of V(x)
        for edge in range(dynamics.edge_starts[pair], dynamics.edge_starts[pair + 1]):
            target, worth = dynamics.targets[edge], block.worths[edge]
            weight = block.counts[edge] * dynamics.discounts[edge]
            total += block.counts[edge]
            if block.exact[edge]:
                onward += weight * worth
            elif not (block.capped[edge] or target == state):
                onward += weight * (worth if target == EXIT else min(worth, block.values[target]))
            elif worth < value:
                onward += weight * worth
                highest_loss = max(highest_loss, worth)
            else:
                staying += weight
        share = (1.0 - hope) / total if total else 0.0
        onward = share * onward + hope * dynamics.step_discount * block.success
        staying = share * staying if total else (1.0 - hope) * dynamics.step_discount
        if not repeats:
            return float(onward + staying * value)
        value = onward / (1.0 - staying)
        if highest_loss < value:
            return float(value)


@kernel(forceinline=True)
def hope_of(block: Block, state: int, action: int) -> float:
    return block.hopes[state * block.dynamics.action_count + action] if len(block.hopes) else 0.0


@kernel
def solve(block: Block) -> int:
    """Fill in the values, which begin as zeros. Return the number of backups."""
    dynamics, values, count = block.dynamics, block.values, len(block.values)
    queue, queued = dynamics.queue, dynamics.queued
    for state in range(count):
        queue[state], queued[state] = dynamics.order[state], True
    head, size, backups = 0, count, 0
    while size:
        state, value = queue[head], 0.0
        queued[state] = False
        head, size = (head + 1) % count, size - 1
        backups += 1
        for action in range(dynamics.action_count):
            hope = hope_of(block, state, action)
            value = max(value, action_value(block, state, action, hope, True))
        if value > values[state] * (1.0 + dynamics.tolerance):
            values[state] = value
            for index in range(dynamics.source_starts[state], dynamics.source_starts[state + 1]):
                source = dynamics.sources[index]
                if not queued[source]:
                    queue[(head + size) % count], queued[source] = source, True
                    size += 1
    return backups
