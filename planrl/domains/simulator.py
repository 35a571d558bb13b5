"""The one view of an environment that kernels have, whether it is compiled or written in Python."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from planrl.domains.episode_log import EpisodeLog, make_room, record
from planrl.domains.masks import Mask, allows_any, forbids
from planrl.domains.spaces import Flattener, ObservationError
from planrl.errors import InputError
from planrl.jit import COMPILED, Floats, Struct, UInts, kernel
from planrl.jit.rng import integer

# Leaves room to sum rewards and square the sums.
_LARGEST_REWARD = 1e100

_MOST_REFUSALS = 20

Reset = Callable[[Floats, Floats, UInts], None]
"""reset(state, parameters, rng): write an episode's first state."""

Step = Callable[[Floats, int, Floats, UInts], tuple[float, bool]]
"""step(state, action, parameters, rng) -> (reward, terminated): update the state in place."""

Allow = Callable[[Floats, Floats, Floats], None]
"""mask(state, parameters, allowed): write 0 for each action that is forbidden. All begin at 1."""


class Source:
    """Python's side of a simulator. As it stands, it suits a state that nobody else can touch."""

    given_action: Any = None
    """What the next step does, where actions are not discrete and so have no numbers."""

    def __init__(self, flattener: Flattener, state: Floats) -> None:
        self.flattener, self.state = flattener, state

    def observe(self) -> Any:
        """Return the current observation as Gymnasium would."""
        return self.flattener.read(self.state)

    def refresh(self, simulator: "Simulator") -> None:
        """Give the simulator whatever the user has changed in the environment's definition."""

    def is_as_left(self) -> bool:
        """Tell whether nobody else has used the environment since `leave`."""
        return True

    def leave(self) -> None:
        """Leave the environment to others."""

    def reseed(self) -> None:
        """Let the episodes from the next one on depend on the simulator's `rng` alone."""


class Simulator(Struct):
    """A running copy of an environment. Actions count from 0.

    `state` begins with the observation, flattened as `planrl.domains.spaces` says.
    """

    state: Floats
    action_count: int
    mask: Mask  # for the next step
    may_mask: bool
    refusals: int  # in a row, by `try_step`

    # What the last step gave.
    reward: float
    terminated: bool
    running: bool  # False before the first reset, and once an episode ends or is abandoned
    episode_steps: int
    episode_return: float

    # Running totals. A learning curve is their differences.
    steps: int
    episodes: int
    finished_steps: int
    finished_return: float
    log: EpisodeLog
    episodes_wanted: int  # in the log, by whoever is playing; see `continue_playing`

    parameters: Floats
    rng: UInts
    episode_limit: int  # 0 for none
    compiled_reset: Annotated[Reset, COMPILED]
    compiled_step: Annotated[Step, COMPILED]
    compiled_mask: Annotated[Allow, COMPILED]

    in_python: bool
    python_reset: Callable[[], None]
    python_step: Callable[[int], tuple[float, bool, bool]]

    def __init__(self, source: Source, **fields: Any) -> None:
        fields.setdefault("mask", Mask(fields["action_count"]))
        super().__init__(log=EpisodeLog(), **fields)
        self.source = source
        self.observe = source.observe

    @property
    def total_reward(self) -> float:
        """Of the episodes that have ended, and of the one under way."""
        return self.finished_return + self.episode_return * self.running

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Surround kernels' runs with `acquire` and `release`."""
        self.acquire()
        try:
            yield
        except BaseException as error:
            self.release(error)
            raise
        self.release(None)

    def acquire(self) -> None:
        """Get ready for kernels' runs, abandoning an episode that an outsider has spoilt."""
        self.source.refresh(self)
        if not self.source.is_as_left():
            self.running = False

    def release(self, error: BaseException | None) -> None:
        """Leave the environment to others, abandoning an episode that `error` has spoilt."""
        self.source.leave()
        # Ctrl-C reaches a compiled environment only between steps.
        if error is not None and (self.in_python or not isinstance(error, KeyboardInterrupt)):
            self.running = False
        if isinstance(error, ObservationError):
            self.source.flattener.check(self.state)


@kernel
def reset(simulator: Simulator) -> None:
    """Begin an episode."""
    make_room(simulator.log)
    if simulator.in_python:
        simulator.python_reset()
    else:
        simulator.compiled_reset(simulator.state, simulator.parameters, simulator.rng)
    if simulator.may_mask:
        update_mask(simulator)
    simulator.running = True
    simulator.terminated = False
    simulator.episode_steps = 0
    simulator.episode_return = 0.0


@kernel(forceinline=True)
def step(simulator: Simulator, action: int) -> None:
    """Take one action. An episode that stops `running` without `terminated` was truncated."""
    if simulator.in_python:
        reward, terminated, truncated = simulator.python_step(action)
    else:
        reward, terminated = simulator.compiled_step(
            simulator.state, action, simulator.parameters, simulator.rng
        )
        truncated = False
    if not abs(reward) < _LARGEST_REWARD:
        raise InputError("the environment gave a reward that is NaN, infinite or beyond 1e100")
    if simulator.may_mask and not terminated:
        update_mask(simulator)
    simulator.reward = reward
    simulator.terminated = terminated
    simulator.steps += 1
    simulator.episode_steps += 1
    simulator.episode_return += reward
    if terminated or truncated or simulator.episode_steps == simulator.episode_limit:
        simulator.running = False
        simulator.episodes += 1
        simulator.finished_steps += simulator.episode_steps
        simulator.finished_return += simulator.episode_return
        record(
            simulator.log,
            simulator.steps,
            simulator.episode_return,
            simulator.episode_steps,
            terminated,
        )


@kernel(forceinline=True)
def try_step(simulator: Simulator, action: int, rng: UInts) -> int:
    """`step` for a learner that takes no heed of masks. Returns the action to learn from.

    A forbidden action never reaches the environment, and counts as no step. To the learner it
    changes nothing and gains nothing, and so comes to be avoided. If the learner insists, a random
    action that is allowed takes its place.
    """
    if forbids(simulator.mask, action) and simulator.refusals < _MOST_REFUSALS:
        simulator.refusals += 1
        simulator.reward = min(simulator.reward, 0.0)
        return action
    while forbids(simulator.mask, action):
        action = integer(rng, simulator.action_count)
    simulator.refusals = 0
    step(simulator, action)
    return action


@kernel
def update_mask(simulator: Simulator) -> None:
    """Bring `mask` up to date with `state`. One that allows nothing counts as none."""
    mask = simulator.mask
    if not simulator.in_python:
        mask.entries[:] = 1.0
        simulator.compiled_mask(simulator.state, simulator.parameters, mask.entries)
    if mask.is_given or not simulator.in_python:
        mask.is_given = allows_any(mask.entries)


@kernel(forceinline=True)
def continue_playing(simulator: Simulator) -> bool:
    """Begin an episode if the last has ended and more are wanted, and tell whether one is running.

    A policy that remembers nothing can so play many episodes without a return to Python.
    """
    if not simulator.running and simulator.log.count < simulator.episodes_wanted:
        reset(simulator)
    return simulator.running
