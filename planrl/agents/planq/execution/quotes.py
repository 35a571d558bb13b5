"""Asks the skills what operators cost after each ending, and remembers their answers.

An origin says where an operator starts: HERE, ANYWHERE, or ending e of skill s, which is numbered
e * skills + s.
"""

import numpy as np

from planrl.agents.keys import KeyIndex, find, insert
from planrl.agents.planq.execution.operator_costs import Prices
from planrl.agents.planq.skills.interface import ANYWHERE, HERE, Policy, Quote
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.jit import FloatTable, Ints, IntTable, Struct, kernel
from planrl.jit.hashing import extend_key

_REMEMBERED = 1024

# Columns of `facts`.
COUNT, AVERAGED, UNTRIED = range(3)


class Quotes(Struct):
    """A quote is a row of each table. The last row holds the latest quote from HERE."""

    policies: list[Policy]
    skills: Ints  # by operator
    skill_count: int
    prices: Prices
    symbolic: SymbolicState
    index: KeyIndex
    endings: IntTable
    costs: FloatTable
    facts: IntTable
    answer: Quote
    work: int  # that the skills have done

    def __init__(
        self, policies: list[Policy], skills: Ints, prices: Prices, symbolic: SymbolicState
    ) -> None:
        answer, rows = Quote(), _REMEMBERED + 1
        super().__init__(
            policies=policies,
            skills=skills,
            skill_count=len(policies),
            prices=prices,
            symbolic=symbolic,
            index=KeyIndex(_REMEMBERED),
            endings=np.zeros((rows, len(answer.costs)), np.int64),
            costs=np.zeros((rows, len(answer.costs))),
            facts=np.zeros((rows, 3)),
            answer=answer,
        )


@kernel
def forget_quotes(quotes: Quotes) -> None:
    if quotes.index.count:
        for bucket in range(len(quotes.index.buckets)):
            quotes.index.buckets[bucket] = 0
    quotes.index.count = 0


@kernel(forceinline=True)
def origin_after(quotes: Quotes, operator: int, ending: int) -> int:
    return ending if ending == ANYWHERE else ending * quotes.skill_count + quotes.skills[operator]


@kernel
def quote_row(quotes: Quotes, operator: int, origin: int) -> int:
    """Return the row of a quote. It holds until the next call."""
    skill, row = quotes.skills[operator], _REMEMBERED
    if origin != HERE:
        own = origin != ANYWHERE and origin % quotes.skill_count == skill
        origin = origin // quotes.skill_count if own else ANYWHERE
        cost_class = quotes.prices.classes[quotes.symbolic.learned_as[operator]]
        key = extend_key(extend_key(0, origin), cost_class)
        row = find(quotes.index, key)
        if row >= 0:
            return row
        if quotes.index.count == _REMEMBERED:
            forget_quotes(quotes)
        row = insert(quotes.index, key)
    answer, policy = quotes.answer, quotes.policies[skill]
    answer.count, answer.work, answer.averaged, answer.untried = 0, 0, False, False
    policy.quote(policy, operator, origin, answer)
    for index in range(answer.count):
        quotes.endings[row, index] = answer.endings[index]
        quotes.costs[row, index] = answer.costs[index]
    facts = quotes.facts[row]
    facts[COUNT], facts[AVERAGED], facts[UNTRIED] = answer.count, answer.averaged, answer.untried
    quotes.work += answer.work
    return row
