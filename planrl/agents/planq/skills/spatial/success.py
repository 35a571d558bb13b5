"""What completes an operator: an action, the pose it ends in, and a target's offset from there.

Several targets may be in reach, so each success is credited to one rule by greedy set cover: take
the rule that describes its successes in the fewest nats each, set aside the steps that it covers,
and repeat. A rule may leave the action or the pose open.

Whatever no rule covers may still work. Its prior favours the actions and offsets that have worked
elsewhere, as a Chinese restaurant process does, and near offsets over far ones.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from planrl.agents.knowledge import Tallies
from planrl.agents.planq.skills.spatial.grid import WINDOW
from planrl.agents.planq.skills.spatial.motion import Motion
from planrl.agents.planq.skills.spatial.trees import nats, split_gain
from planrl.jit import Bools, Floats, FloatTable, Ints, IntTable, Struct, kernel

# Columns of an event. TARGETS has a bit for each offset at which there was a target, and CHANGED
# for each neighbour whose kind changed in a success, if the agent kept still.
SCHEMA, ACTION, POSE, TARGETS, CHANGED = range(5)
# Columns of the amounts.
TRIES, SUCCESSES = range(2)

ANY = -1


@dataclass(frozen=True)
class Rule:
    pose: int  # or ANY
    action: int  # or ANY
    offset: int
    chance: float


class Completion(Struct):
    """The chances of one schema, for a search. A row is pose * actions + action."""

    chances: FloatTable  # by row and offset
    offsets: Ints  # those at which any chance is above 0
    row_offsets: Ints  # by row: the same, as bits
    # For the learner. The tables are shaped like `chances`.
    has_rules: bool
    known: FloatTable  # the chances under the rules alone
    tries_left: FloatTable  # until the tries have doubled, and the rules are worth fitting again

    def __init__(self, chances: FloatTable, **fields: Any) -> None:
        super().__init__(
            **fields,
            chances=chances,
            offsets=np.flatnonzero(chances.any(axis=0)),
            row_offsets=(chances > 0) @ (1 << np.arange(WINDOW)),
        )


class SuccessModel:
    """The rules of one schema. Its tables go by pose, action and offset, with ANY last."""

    def __init__(self, tallies: Tallies, schema: int, motion: Motion, vectors: IntTable) -> None:
        poses, actions, count = motion.poses, motion.actions, len(tallies)
        rows = np.flatnonzero(tallies.events[:count, SCHEMA] == schema)
        events, amounts = tallies.events[rows], tallies.own[rows] + tallies.others[rows]
        acts_on_targets = np.any(events[:, TARGETS] & events[:, CHANGED])
        if acts_on_targets:
            events, amounts = _credit_changed_targets(events, amounts)
        numbers = poses.searchsorted(events[:, POSE]).clip(max=len(poses) - 1)
        is_open, events[:, POSE] = poses[numbers] == events[:, POSE], numbers
        self._nearness = np.zeros(WINDOW)
        self._nearness[: len(vectors)] = (1.0 + (vectors**2).sum(axis=1)) ** -2.0
        self._nearness /= self._nearness.sum()
        self._shape = shape = len(poses) + 1, actions + 1, WINDOW

        self.tries = _marginals(events, amounts, is_open, shape)[TRIES]
        # A success that changed some other cell suggests that a target belongs there.
        changes = _marginals(
            events[:, [SCHEMA, ACTION, POSE, CHANGED]].copy(), amounts, is_open, shape
        )
        self._hints = ((changes[TRIES] > 0) & (self.tries == 0))[:-1, :-1] & ~acts_on_targets
        self._tries_left = self.tries[:-1, :-1].reshape(-1, WINDOW).copy()
        self._known = np.zeros(shape)
        self.known = self._known[:-1, :-1]
        """By pose, action and offset: the chance under the rules."""
        self.rules: list[Rule] = []
        with np.errstate(divide="ignore"):
            prices = np.broadcast_to(np.log(shape[0] * shape[1] / self._nearness), shape).copy()
        while self._cover(events, amounts, is_open, prices):
            pass

    def _cover(self, events: IntTable, amounts: FloatTable, is_open: Bools, prices: Any) -> bool:
        """Set aside the steps of the best rule that is left, if there is one."""
        tries, successes = _marginals(events, amounts, is_open, self._shape)
        best = _cheapest(tries.ravel(), successes.ravel(), prices.ravel())
        if best < 0:
            return False
        at = pose, action, offset = tuple(map(int, np.unravel_index(best, self._shape)))
        pose = ANY if pose == self._shape[0] - 1 else pose
        action = ANY if action == self._shape[1] - 1 else action
        in_scope = is_open & _fits(events[:, POSE], pose) & _fits(events[:, ACTION], action)
        is_open &= ~(in_scope & (events[:, TARGETS] >> offset & 1).astype(bool))
        # Successes that owe nothing to the targets would otherwise each find an offset to blame.
        background = amounts[in_scope].sum(axis=0)
        gain = split_gain(successes[at], tries[at], background[SUCCESSES], background[TRIES])
        is_second = any(_fits(r.pose, pose) and _fits(r.action, action) for r in self.rules)
        if not is_second or gain > -np.log(self._nearness[offset]):
            chance = successes[at] / tries[at]
            self.rules.append(Rule(pose, action, offset, chance))
            poses, actions = (slice(-1) if n == ANY else slice(n, n + 1) for n in (pose, action))
            where = poses, actions, offset
            # Each pose and action under the rule starts from the rule's chance, as one more try.
            own = (successes[where] + chance) / (tries[where] + 1.0)
            self._known[where] = np.where(self._known[where] > 0, self._known[where], own)
        return True

    def completion(self, all_rules: list[Rule], most_tries: float) -> Completion:
        """Add what may yet work, if that takes at most `most_tries` more tries than the best."""
        prior, tries = self._prior(self.rules, all_rules), self.tries
        # If it works, its chance is uniform. The root makes the skill an optimist.
        hopes = np.sqrt(prior / ((tries + 1.0) * (tries + 2.0)))
        # Of the open rules, only the plainest is hoped for: to arrive at a target.
        arrival = np.eye(1, WINDOW)[0] * hopes[-1, -1, 0]
        hopes, best = hopes[:-1, :-1], max(self.known.max(), hopes[:-1, :-1].max())
        hopes = np.maximum(hopes * (hopes >= 1.0 / (1.0 / best + most_tries)), arrival)
        chances = np.where(self.known > 0, self.known, hopes).reshape(-1, WINDOW)
        if most_tries and self._hints.any():
            chances = np.maximum(chances / most_tries, self._hints.reshape(-1, WINDOW))
        known = self.known.reshape(-1, WINDOW)
        return Completion(
            chances, has_rules=bool(self.rules), known=known, tries_left=self._tries_left
        )

    def _prior(self, own_rules: list[Rule], all_rules: list[Rule]) -> Any:
        """Return the chance that a rule holds, where its pose is the one in question."""
        poses, actions, _ = self._shape
        by_action = np.full(actions, 1.0 / (actions - 1))
        by_offset = np.tile(self._nearness, (poses, 1))
        for rules in (all_rules, own_rules):
            for action in {rule.action for rule in rules} - {ANY}:
                by_action[action] += 1.0
            by_action /= by_action[:-1].sum()
        for pose, offset in {(rule.pose, rule.offset) for rule in all_rules}:
            by_offset[slice(None) if pose == ANY else pose, offset] += 1.0
        by_offset /= by_offset.sum(axis=1, keepdims=True)
        by_action[-1] = 1.0
        return by_offset[:, None, :] * by_action[:, None]


def _credit_changed_targets(events: IntTable, amounts: FloatTable) -> tuple[IntTable, FloatTable]:
    """If successes change their targets, one that changed a cell owes nothing to the others.

    Otherwise, with targets on all sides, any of them would seem to explain it.
    """
    rows = np.flatnonzero(events[:, CHANGED])
    bystanders = events[rows]
    bystanders[:, TARGETS] &= ~events[rows, CHANGED]
    events[rows, TARGETS] &= events[rows, CHANGED]
    return np.vstack([events, bystanders]), np.vstack([amounts, amounts[rows] * [1, 0]])


def _fits(values: Any, wanted: int) -> Any:
    return (values == wanted) | (values == ANY) | (wanted == ANY)


@kernel(allocates=True)
def _marginals(
    events: IntTable, amounts: FloatTable, is_open: Bools, shape: tuple[int, int, int]
) -> Any:
    """Return by column of the amounts, pose, action and offset the sum over the open steps."""
    sums = np.zeros((2, *shape))
    for row in range(len(events)):
        targets, offset = events[row, TARGETS] * is_open[row], 0
        while targets:
            if targets & 1:
                for column in range(2):
                    for pose in (events[row, POSE], ANY):
                        for action in (events[row, ACTION], ANY):
                            sums[column, pose, action, offset] += amounts[row, column]
            targets, offset = targets >> 1, offset + 1
    return sums


@kernel
def _cheapest(tries: Floats, successes: Floats, prices: Floats) -> int:
    best, least = -1, np.inf
    for index in range(len(tries)):
        if successes[index] > 0:
            each = (prices[index] + nats(successes[index], tries[index])) / successes[index]
            if each < least:
                best, least = index, each
    return best
