"""The chances by which a search expects to complete an operator: its rules', and hopes.

Whatever no rule covers may still work. A rule is most likely about a target ahead, or else about a
near one. Once there are rules, others are expected to have the same action, and as near an offset.
"""

import functools
from typing import Any

import numpy as np

from planrl.agents.planq.skills.spatial.grid import WINDOW, window
from planrl.agents.planq.skills.spatial.success import AHEAD, ANY, SuccessModel
from planrl.jit import BoolTable, Floats, FloatTable, Ints, Struct

# The chance that a new rule is unlike those there are, in its action, offset or chance of success.
_UNLIKE = 0.25
# The hope of succeeding by mere arrival stays while it takes at most so many times the best tries.
_ARRIVAL_RATIO = 4.0


class Completion(Struct):
    """A row is pose * actions + action."""

    chances: FloatTable  # by row and offset
    offsets: Ints  # those at which any chance is above 0
    row_offsets: Ints  # by row: the same, as bits

    # For the learner. The tables are shaped like `chances`.
    has_rules: bool
    known: FloatTable  # the chances under the rules alone
    tries_left: FloatTable  # until the tries have doubled, and the rules are worth fitting again

    def __init__(self, chances: FloatTable, **fields: Any) -> None:
        offsets, bits = np.flatnonzero(chances.any(axis=0)), 1 << np.arange(WINDOW)
        super().__init__(
            chances=chances, offsets=offsets, row_offsets=(chances > 0) @ bits, **fields
        )


@functools.cache
def offset_prior(dimensions: int) -> Floats:
    """Return the chance that a rule is about each offset."""
    nearness = (1.0 + (window(dimensions) ** 2).sum(axis=1)) ** -2.0
    prior = np.zeros(WINDOW)
    prior[: len(nearness)], prior[AHEAD] = nearness / nearness.sum() / 2, 0.5
    return prior


def complete(model: SuccessModel, ahead: BoolTable, prior: Floats, ratio: float) -> Completion:
    """Keep the hopes that take at most `ratio` times the tries of the best way."""
    hopes = _hopes(model, ahead, prior)
    # Of the rules that leave the action open, only the plainest is hoped for: to arrive. It sets
    # the standard where there is no rule, since other hopes may be for what can never be tried.
    arrival = hopes[ANY, ANY, 0]
    hopes, best = hopes[:ANY, :ANY], model.known.max() or arrival
    # A rule may be a fluke, as in looking for something, so arriving stays while it is plausible,
    # which it is at least until it has been tried.
    if model.tries[ANY, ANY, 0]:
        arrival *= arrival * max(ratio, _ARRIVAL_RATIO) >= best
    hopes = np.maximum(hopes * (hopes * ratio >= best), np.eye(1, WINDOW)[0] * arrival)
    chances = np.where(model.known > 0, model.known, hopes)
    if ratio > 1 and model.hints.any():
        chances = np.maximum(chances / (2 * ratio), model.hints)
    return Completion(
        chances.reshape(-1, WINDOW),
        has_rules=bool(model.rules),
        known=model.known.reshape(-1, WINDOW),
        tries_left=model.tries_left,
    )


def _hopes(model: SuccessModel, ahead: BoolTable, prior: Floats) -> Any:
    """Return the root of the chance that a rule holds, times its square chance of success.

    The root makes the skill an optimist. A rule is like the first, or has a uniform chance.
    """
    rules, failures = model.rules, model.tries
    actions = failures.shape[1] - 1
    by_action, by_offset = np.full(actions + 1, 1.0 / actions), prior
    if rules:
        by_action, by_offset, share = (
            _UNLIKE * by_action,
            _UNLIKE * prior,
            (1 - _UNLIKE) / len(rules),
        )
        for rule in rules:
            by_action[rule.action] += share
            # Half goes to its mirror images and rotations, which have the same prior.
            alike = prior == prior[rule.offset]
            by_offset += share / 2 * (alike / alike.sum() + (np.arange(WINDOW) == rule.offset))
    shares = np.vstack([ahead / ahead.sum(axis=1, keepdims=True).clip(min=1), np.zeros(WINDOW)])
    by_offset = (by_offset + by_offset[AHEAD] * shares) * (np.arange(WINDOW) != AHEAD)
    by_action[ANY] = 1.0
    chance = rules[0].chance if rules else 1.0
    like, unlike = chance**2 * (1.0 - chance) ** failures, 1.0 / ((failures + 1) * (failures + 2))
    plausibility = (1 - _UNLIKE) * like + _UNLIKE * unlike
    return np.sqrt(by_offset[:, None] * by_action[:, None] * plausibility)
