"""Reward centring (Naik, Wan, Tomar and Sutton 2024): learning from reward - baseline.

A constant in every reward puts constant / (1 - gamma) into every value. A learner that starts from
zero spends its run on that, and meanwhile ranks actions by how often it has updated them. As in
differential Q-learning, the baseline follows the sum of the updates, which holds the values near 0.

Where an episode can end early the constant is part of the task, since it prices staying alive. So
rewards are centred only while no episode has terminated, or while all have, at one length.
"""

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.saved_fields import fields, load_totals
from planrl.domains.simulator import Simulator
from planrl.jit import Struct, kernel

_FOLLOWING = 0.005  # the share of each update that goes into the baseline

# Where all rewards are equal, any cost of a step drives the search equally well. This one is too
# small to hide the first real reward. Where they are zero, nothing would ever outweigh its traces
# in the values, which bias a random walk. So there it waits, in case an episode soon terminates.
_LEAST_COST, _RANDOM_STEPS = 1e-9, 1000

_VARIED = 2**62
_SAVED = "possible active terminates length count mean deviation best best_count correction"


class Centring(Struct):
    """What has been seen of the rewards and of how episodes end."""

    possible: bool  # false for good once episodes are seen to end early
    active: bool
    terminates: bool  # some episode has
    length: int  # of every episode so far; 0 before the first has ended, and _VARIED if they differ

    count: int
    mean: float
    deviation: float  # the mean distance from the mean
    best: float
    best_count: int
    correction: float  # from the updates

    def __init__(self, wanted: bool) -> None:
        super().__init__(possible=wanted, active=wanted)

    def state_dict(self) -> NamedArrays:
        """Return what `load_state_dict` needs: nothing, where rewards stay as they are."""
        return fields(self, _SAVED) if self.possible else {}

    def load_state_dict(self, saved: Arrays) -> None:
        """Take back `state_dict()`."""
        self.possible = self.active = False
        if "possible" in saved:
            load_totals(self, _SAVED, saved)


@kernel(forceinline=True)
def centred(centring: Centring, simulator: Simulator) -> float:
    """Return the reward to learn from for the step just taken."""
    return _centred(centring, simulator) if centring.possible else simulator.reward


@kernel(forceinline=True)
def follow_update(centring: Centring, change: float) -> None:
    """Take in that a value has just moved by `change`."""
    if centring.active and not is_seeking_reward(centring):
        centring.correction += _FOLLOWING * change


@kernel(forceinline=True)
def _centred(centring: Centring, simulator: Simulator) -> float:
    if not simulator.running or simulator.episode_steps > centring.length > 0:
        _note_length(centring, simulator)
    reward = simulator.reward
    if centring.count == 0 or reward > centring.best:
        centring.best, centring.best_count = reward, 0
    centring.count += 1
    centring.best_count += reward == centring.best
    share = 1.0 / centring.count
    centring.mean += (reward - centring.mean) * share
    centring.deviation += (abs(reward - centring.mean) - centring.deviation) * share
    if not centring.active:
        return reward
    level, shift = _baseline(centring)
    return (reward - level) - shift


@kernel(forceinline=True)
def _baseline(centring: Centring) -> tuple[float, float]:
    """Return it in two parts, since a large level would swallow a small shift."""
    if is_seeking_reward(centring):
        waits = centring.best == 0 and centring.count <= _RANDOM_STEPS
        return centring.best, 0.5 * centring.deviation + _LEAST_COST * (not waits)
    return centring.mean, centring.correction


@kernel
def baseline_value(centring: Centring, gamma: float) -> float:
    """Return what centring has taken from every value, or 0 where that differs between states."""
    level, shift = _baseline(centring)
    if not centring.active or (centring.terminates and centring.length > 1):
        return 0.0
    if centring.terminates:
        return level + shift
    return (level + shift) / (1.0 - gamma) if gamma < 1.0 else 0.0


@kernel(forceinline=True)
def is_seeking_reward(centring: Centring) -> bool:
    """Most steps earn the best reward seen, so the agent has yet to find what the task is about.

    Then every step is made a loss, and what has been tried least looks best.
    """
    return rewards_are_flat(centring) and not centring.terminates


@kernel(forceinline=True)
def rewards_are_flat(centring: Centring) -> bool:
    """Tell whether most of the steps watched have earned the best reward among them."""
    return 2 * centring.best_count > centring.count or not centring.count


@kernel
def _note_length(centring: Centring, simulator: Simulator) -> None:
    """An episode has ended, or has outlasted the earlier ones."""
    # A goal that happens to be reached on the last step allowed does not make a fixed horizon.
    ends_alike = simulator.terminated == centring.terminates
    repeats = simulator.episode_steps == centring.length and ends_alike
    centring.length = simulator.episode_steps if repeats or not centring.length else _VARIED
    centring.terminates |= simulator.terminated
    centring.active = repeats or not centring.terminates
    centring.possible = centring.length != _VARIED or not centring.terminates
