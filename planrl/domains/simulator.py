"""The one view of an environment that kernels have, whether it is compiled or written in Python."""

from collections.abc import Callable
from typing import Annotated, Any

from planrl.jit import COMPILED, Floats, Struct, UInts, kernel

Reset = Callable[[Floats, Floats, UInts], None]
"""reset(state, parameters, rng): write an episode's first state."""

Step = Callable[[Floats, int, Floats, UInts], tuple[float, bool]]
"""step(state, action, parameters, rng) -> (reward, terminated): update the state in place."""


class Simulator(Struct):
    """A running copy of an environment. Actions count from 0.

    `state` begins with the observation, flattened as `planrl.domains.spaces` says.
    """

    state: Floats
    action_count: int

    # What the last step gave.
    reward: float
    terminated: bool
    running: bool  # False before the first reset, and once an episode ends or is abandoned
    episode_steps: int
    episode_return: float

    # Running totals. A learning curve is their differences, so memory does not grow with steps.
    steps: int
    episodes: int
    finished_steps: int
    finished_return: float

    parameters: Floats
    rng: UInts
    episode_limit: int  # 0 for none
    compiled_reset: Annotated[Reset, COMPILED]
    compiled_step: Annotated[Step, COMPILED]

    in_python: bool
    python_reset: Callable[[], None]
    python_step: Callable[[int], tuple[float, bool, bool]]

    def __init__(self, observe: Callable[[], Any], **fields: Any) -> None:
        super().__init__(**fields)
        self.observe = observe
        """Return the current observation as Gymnasium would."""


@kernel
def reset(simulator: Simulator) -> None:
    """Begin an episode."""
    if simulator.in_python:
        simulator.python_reset()
    else:
        simulator.compiled_reset(simulator.state, simulator.parameters, simulator.rng)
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
