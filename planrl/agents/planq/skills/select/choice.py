"""Gives each of a schema's variables its role, from the steps that were recorded."""

from dataclasses import dataclass, replace

import numpy as np

from planrl.agents.planq.skills.select.control import Kinds
from planrl.agents.planq.skills.select.evidence import number
from planrl.agents.planq.skills.select.experience import COSTS, Experience
from planrl.agents.planq.skills.select.search import ENDINGS, SubsetSearch
from planrl.agents.planq.skills.select.selection import (
    BINDING,
    DROPPED,
    KEPT,
    MAX_PROBES,
    SCOUTED,
    Choice,
)
from planrl.jit import Ints

# More controlled variables than this are the cells of a picture, and are kept or dropped together.
_MAX_SEPARATE = 32
# It takes about this many successes to show what they needed.
_MIN_SUCCESSES = 8


def choose(experience: Experience, kinds: Kinds, paired: list[int]) -> Choice:
    """Choose a schema's variables. Pairs that matter only together are sought among `paired`."""
    roles = np.where(kinds.value_counts > 1, DROPPED, SCOUTED)
    roles[kinds.controlled] = SCOUTED
    variables = _Variables(roles, kinds.arguments)
    if len(kinds.controlled) > _MAX_SEPARATE:
        experience, kinds = _with_picture(experience, kinds)
    search = SubsetSearch.of(experience, kinds, paired)
    kept = search.deciding(kinds.arguments)
    kept += search.run([*ENDINGS, COSTS], kept)
    by_binding = {}
    # Until it is known what success takes, whatever the actions control may be part of it.
    reserve = kinds.controlled if experience.can_cover(kept + kinds.controlled) else []
    if reserve and experience.successes() < _MIN_SUCCESSES:
        kept = sorted({*kept, *reserve})
    elif arguments := sorted(set(kept) & set(kinds.arguments)):
        by_binding = _by_binding(search, kept, arguments, reserve)
    always = set(kept).intersection(*by_binding.values())
    return Choice(
        variables.roles_with(kept),
        {binding: variables.roles_with(own) for binding, own in by_binding.items()},
        _probes(experience, kinds, always),
    )


@dataclass(frozen=True)
class _Variables:
    roles: Ints  # if none is kept
    arguments: list[int]

    def roles_with(self, kept: list[int]) -> Ints:
        roles = self.roles.copy()
        for variable in kept:
            if variable == len(roles):
                # A cell that has never changed may be the next one that the agent enters.
                roles[roles == SCOUTED] = KEPT
            else:
                roles[variable] = BINDING if variable in self.arguments else KEPT
        return roles


def _with_picture(experience: Experience, kinds: Kinds) -> tuple[Experience, Kinds]:
    """Put one more variable in the place of all the controlled ones."""
    values, situations = experience.values, np.arange(len(experience.values))
    picture = number(0 * situations, values, situations, np.array(kinds.controlled))
    value_counts = np.append(kinds.value_counts, picture.max() + 1)
    return (
        replace(experience, values=np.column_stack([values, picture])),
        replace(kinds, controlled=[values.shape[1]], value_counts=value_counts),
    )


def _by_binding(
    search: SubsetSearch, kept: list[int], arguments: list[int], reserve: list[int]
) -> dict[tuple[int, ...], list[int]]:
    """Return what is kept for particular values of the arguments, where that differs.

    Where parcel 2 lies decides how (fetch parcel2) ends, and means nothing to (fetch parcel1).
    What explains a cost or another variable is a law of the world, and holds for all bindings.
    The `reserve` variables are kept for a binding that has seldom succeeded in a random world.
    """
    experience = search.experience
    shared = []
    for variable in kept:
        others = [other for other in kept if other != variable]
        if variable in arguments or search.is_needed(variable, [*others, COSTS], others):
            shared.append(variable)
    cells, sources = experience.cells(shared), experience.sources
    conflicted = np.zeros(len(experience.values), np.bool_)
    for target in ENDINGS:
        conflicted[experience.for_each_operator().conflicts(target, cells).situations] = True
    kept_cells = experience.cells(kept)
    is_random = any(experience.conflicts(target, kept_cells) for target in ENDINGS + kept)
    if not (conflicted.any() or is_random):
        return {}
    bindings = number(0 * sources, experience.values, sources, np.array(arguments))
    order = np.argsort(bindings, kind="stable")
    by_binding, likely = {}, [variable for variable in kept if variable not in shared]
    for steps in np.split(order, np.flatnonzero(np.diff(bindings[order])) + 1):
        narrowed, own = search.narrowed(steps, likely), list(shared)
        if reserve and is_random and narrowed.experience.successes() < _MIN_SUCCESSES:
            own = kept + reserve
        elif conflicted[sources[steps]].any():
            own += narrowed.run(ENDINGS, shared)
        if set(own) != set(kept):
            binding = experience.values[sources[steps[0]], arguments]
            by_binding[tuple(binding.tolist())] = own
    return by_binding


def _probes(experience: Experience, kinds: Kinds, kept: set[int]) -> list[tuple[int, int]]:
    """Return as many values of dropped variables as the scout takes, the few-valued first."""
    probes: list[tuple[int, int]] = []
    for variable in sorted(kinds.steady + kinds.restless, key=kinds.value_counts.__getitem__):
        if variable not in kept and len(probes) + kinds.value_counts[variable] <= MAX_PROBES:
            values = np.unique(experience.values[:, variable]).tolist()
            probes += [(variable, value) for value in values]
    return sorted(probes)
