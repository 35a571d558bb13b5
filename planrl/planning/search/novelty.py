"""Remembers the atoms, and the pairs of atoms, that the states of each class have held."""

import numpy as np

from planrl.jit import Ints, IntTable, Struct, kernel
from planrl.planning.search.core import Search
from planrl.planning.search.meter import Buffer, tick
from planrl.planning.search.registry import Registry, forget, register
from planrl.planning.search.states import empty, holds, lowest_atom, wide


class _Rows(Buffer):
    rows: IntTable


class Novelty(Struct):
    """`index` numbers each (class, atom). That row of `partners` has the atoms seen with it."""

    index: Registry
    partners: _Rows
    key: Ints

    def __init__(self, search: Search) -> None:
        words = search.operators.word_count
        super().__init__(
            index=Registry(search.meter, 2, ()),
            partners=_Rows(search.meter, ("rows",), rows=np.zeros((0, words))),
            key=np.zeros(2),
        )


@kernel
def forget_novelty(novelty: Novelty) -> None:
    forget(novelty.index)


@kernel
def novelty_of(novelty: Novelty, search: Search, kind: int, is_alike: bool) -> int:
    """Record `search.successor` in class `kind`, and return its novelty: 1, 2 or 3.

    If it `is_alike`, `search.state` is in that class already, and only the other atoms can be new.
    """
    state, words, least = search.successor, search.operators.word_count, 3
    for index in range(words):
        bits = state[index] & ~search.state[index] if is_alike else state[index]
        while bits:
            atom = lowest_atom(index, bits)
            bits &= bits - 1
            # Complements make up most of some states. Each still pairs with the other atoms.
            if atom >= search.strips.positive_count and not is_alike:
                break
            row = _row(novelty, kind, atom)
            tick(search.meter, 4 + words // 4)
            if not holds(novelty.partners.rows[row], atom):
                least = 1
            for word in range(words):
                fresh = state[word] & ~novelty.partners.rows[row, word]
                novelty.partners.rows[row, word] |= fresh
                # The pair may have been recorded the other way round.
                while fresh and least == 3:
                    other = _row(novelty, kind, lowest_atom(word, fresh))
                    fresh &= fresh - 1
                    if not holds(novelty.partners.rows[other], atom):
                        least = 2
    return least


@kernel
def _row(novelty: Novelty, kind: int, atom: np.uint32) -> int:
    novelty.key[0], novelty.key[1], known = kind, wide(atom), novelty.index.size
    row = register(novelty.index, novelty.key)
    if row == known:
        if row == novelty.partners.capacity:
            novelty.partners.grow()
        empty(novelty.partners.rows[row])
    return row
