"""What completes an operator: an action, the pose it ends in, and a target's offset from there.

Several targets may be in reach, so successes are credited greedily: take the rule that best tells
successes from failures, less the nats that name it, set aside the steps that it covers, and repeat.
A rule may leave the action or the pose open, or ask for a target *ahead*: in the one cell to which
the agent could go without turning.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from planrl.agents.knowledge import Tallies
from planrl.agents.planq.skills.spatial.grid import WINDOW
from planrl.agents.planq.skills.spatial.motion import Motion
from planrl.agents.planq.skills.spatial.trees import split_gain
from planrl.jit import Bools, Floats, FloatTable, IntTable, kernel

# Columns of an event. TARGETS has a bit for each offset at which there was a target, and CHANGED
# for each neighbour whose kind changed in a success, if the agent kept still. MOVED is 0 or 1.
SCHEMA, ACTION, POSE, TARGETS, CHANGED, MOVED = range(6)
# Columns of the amounts.
TRIES, SUCCESSES = range(2)

ANY, AHEAD = -1, WINDOW - 1


@dataclass(frozen=True)
class Rule:
    pose: int  # or ANY
    action: int  # or ANY
    offset: int  # or AHEAD
    chance: float
    # If steps that arrive always fail, as where success is to bump into the target: the chance
    # of the steps that do not move. The search needs no word of it, since it tries again.
    chance_in_place: float | None


class SuccessModel:
    """The rules of one schema. Its tables go by pose, action and offset; some have ANY last.

    `known` has the chances under the rules. `hints` marks what to try if every success has changed
    the cell ahead, though that was never a target.
    """

    def __init__(self, tallies: Tallies, schema: int, motion: Motion, prior: Floats) -> None:
        """`prior` gives the chance that a rule is about each offset."""
        poses, self._prior, self._motion = motion.poses, prior, motion
        self._shape = shape = len(poses) + 1, motion.actions + 1, WINDOW
        rows = np.flatnonzero(tallies.events[: len(tallies), SCHEMA] == schema)
        events, amounts = tallies.events[rows], tallies.own[rows] + tallies.others[rows]
        # A creature that walks by also changes cells, but not at most successes.
        changing = amounts[events[:, CHANGED] > 0, SUCCESSES].sum()
        is_usual = 2 * changing > amounts[:, SUCCESSES].sum()
        acts_on_targets = is_usual and np.any(events[:, TARGETS] & events[:, CHANGED])
        if acts_on_targets:
            events, amounts = _credit_changed_targets(events, amounts)
        numbers = poses.searchsorted(events[:, POSE]).clip(max=len(poses) - 1)
        is_open, events[:, POSE] = poses[numbers] == events[:, POSE], numbers
        ahead = motion.ahead @ (1 << np.arange(WINDOW))
        # With several cells ahead, as where there is no pose, each may need an action of its own.
        is_facing = motion.ahead.sum(axis=1) == 1
        is_ahead = is_facing[numbers] & (events[:, TARGETS] & ahead[numbers] > 0)
        events[:, TARGETS] |= is_ahead.astype(np.int64) << AHEAD

        sums = _marginals(events, amounts, is_open, shape)
        self.tries = sums[TRIES]
        self.tries_left = self.tries[:-1, :-1].reshape(-1, WINDOW).copy()
        self.hints = np.zeros((len(poses), motion.actions, WINDOW), bool)
        won = amounts[:, SUCCESSES] > 0
        changes_ahead = np.all(events[won, CHANGED] & ahead[numbers[won]])
        if changes_ahead and amounts[:, SUCCESSES].sum() > 1 and not acts_on_targets:
            used = np.unique(events[won, ACTION])
            self.hints[:, used] = motion.ahead[:, None] & (self.tries[:ANY, used] == 0)
        self.rules: list[Rule] = []
        self.known = np.zeros((len(poses), motion.actions, WINDOW))
        with np.errstate(divide="ignore"):
            prices = np.broadcast_to(-np.log(prior / shape[0] / shape[1]), shape[::2]).copy()
        prices[:ANY][motion.ahead] = np.minimum(prices[:ANY][motion.ahead], prices[0, 0])
        # Which way the agent faces seldom matters to a target that is ahead or underfoot.
        prices[ANY, [0, AHEAD]] -= np.log(shape[0])
        while (at := _best_rule(sums, prices, *self._background(amounts[is_open])))[0] >= 0:
            self._cover(at, sums, events, amounts, is_open)
            sums = _marginals(events, amounts, is_open, shape)

    def _background(self, amounts: FloatTable) -> tuple[float, float]:
        """Return all successes and tries, as if each success had needed a try of every action."""
        tries, successes = amounts.sum(axis=0).tolist()
        return successes, tries + successes * self._motion.actions

    def _cover(
        self, at: tuple[int, ...], sums: Any, events: IntTable, amounts: FloatTable, is_open: Bools
    ) -> None:
        """Set aside the steps of a rule, and keep the rule unless it looks like luck."""
        (tries, successes), offset = sums, at[2]
        pose, action = (ANY if at[axis] == self._shape[axis] - 1 else at[axis] for axis in (0, 1))
        in_scope = is_open & _fits(events[:, POSE], pose) & _fits(events[:, ACTION], action)
        covered = in_scope & (events[:, TARGETS] >> offset & 1).astype(bool)
        is_open &= ~covered
        moved = events[covered, MOVED] > 0
        arriving, still = amounts[covered][moved].sum(axis=0), amounts[covered][~moved].sum(axis=0)
        is_bump, chance = arriving[TRIES] and not arriving[SUCCESSES], successes[at] / tries[at]
        in_place = still[SUCCESSES] / still[TRIES] if is_bump else None
        rule = Rule(pose, action, offset, chance, in_place)
        background = amounts[in_scope].sum(axis=0)
        gain = split_gain(successes[at], tries[at], background[SUCCESSES], background[TRIES])
        if gain <= self._nats_needed(rule):
            return
        self.rules.append(rule)
        # Each pose and action under the rule starts from the rule's chance, as one more try. But a
        # rule for any action is about where moves end, and says nothing of those that do nothing.
        poses, actions = np.indices(self.known.shape[:2])
        applies = _fits(poses, pose) & _fits(actions, action)
        is_vouched = (action != ANY) | ~self._motion.inert.reshape(applies.shape)
        own = (successes[:ANY, :ANY, offset] + chance * is_vouched) / (
            tries[:ANY, :ANY, offset] + 1
        )
        places = self._motion.ahead[:, None] if offset == AHEAD else np.arange(WINDOW) == offset
        self.known = np.where(self.known > 0, self.known, (own * applies)[..., None] * places)

    def _nats_needed(self, rule: Rule) -> float:
        """Return the evidence that a rule's target matters, without which the rule is a fluke.

        Successes that owe nothing to the targets would otherwise each find an offset to blame. The
        first plain explanation of an action's successes needs none. That a far target goes with
        success less often than not, whatever the action, can never show a cause.
        """
        is_plain = not self._motion.neighbours <= rule.offset < AHEAD or rule.chance == 1
        if not is_plain and rule.action == ANY and rule.chance < 0.5:
            return np.inf
        is_first = not any(
            _fits(other.pose, rule.pose) and _fits(other.action, rule.action)
            for other in self.rules
        )
        return -np.inf if is_plain and is_first else float(-np.log(self._prior[rule.offset]))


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
def _best_rule(
    sums: Any, prices: FloatTable, all_successes: float, all_tries: float
) -> tuple[int, int, int]:
    """Return the pose, action and offset that save the most nats, or -1s if no success is left."""
    best, most = (-1, -1, -1), -np.inf
    for pose in range(sums.shape[1]):
        # ANY comes first, so that a rule names an action only if that tells more.
        for action in range(ANY, sums.shape[2] - 1):
            for offset in range(WINDOW):
                tries, successes = sums[:, pose, action, offset]
                if successes > 0:
                    gain = split_gain(successes, tries, all_successes, all_tries)
                    # A rule must do better than the rest, not just differently.
                    gain *= 1 if successes * all_tries >= all_successes * tries else -1
                    if gain - prices[pose, offset] > most:
                        best, most = (
                            (pose, action % sums.shape[2], offset),
                            gain - prices[pose, offset],
                        )
    return best
