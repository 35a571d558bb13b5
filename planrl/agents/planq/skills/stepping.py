"""One step of the environment while learning: take the action, read the label, count the cost."""

import weakref
from collections.abc import Callable
from typing import Annotated

from planrl.agents.base import Agent
from planrl.agents.planq.cost_scale import CostScale, cost_of, note_penalty
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.sampling import ActionSampler
from planrl.agents.symbolic.symbolic_state import SymbolicState, reached_goal
from planrl.domains.simulator import Simulator, try_step
from planrl.jit import COMPILED, Struct, UInts, kernel
from planrl.jit.rng import integer


class Stepper(Struct):
    """`update` is `update_symbolic_state`, called by its address so that it compiles once."""

    simulator: Simulator
    symbolic: SymbolicState
    update: Annotated[Callable[[SymbolicState], None], COMPILED]
    scale: CostScale
    rng: UInts

    # Of the last step.
    is_unfinished: bool  # the environment or the label raised an error in it
    action: int  # a mask may have put another in the place of the one that was chosen
    cost: float
    won: bool  # the episode terminated at the goal

    # Totals, of which an attempt's are the differences. A step that a mask refused counts too.
    steps: int
    total_cost: float


@kernel
def take_step(stepper: Stepper, action: int) -> None:
    simulator = stepper.simulator
    stepper.is_unfinished = True
    stepper.action = try_step(simulator, action, stepper.rng)
    stepper.update(stepper.symbolic)
    stepper.is_unfinished = False
    stepper.won = simulator.terminated and reached_goal(stepper.symbolic)
    # A fatal step is a failure whatever it costs, so its penalty does not set the scale.
    if stepper.won == simulator.terminated:
        note_penalty(stepper.scale, -simulator.reward)
    stepper.cost = cost_of(stepper.scale, -simulator.reward)
    stepper.steps += 1
    stepper.total_cost += stepper.cost


def random_action(agent: Agent, observer: Observer, rng: UInts) -> int:
    """Return the position of any action. A continuous one is left with the observer's source."""
    if not agent.actions:
        observer.source.given_action = _sampler(agent).draw(integer(rng, 2**53))
    return integer(rng, len(agent.actions))


def _sampler(agent: Agent) -> ActionSampler:
    if agent not in _SAMPLERS:
        _SAMPLERS[agent] = ActionSampler(agent.env.action_space)
    return _SAMPLERS[agent]


_SAMPLERS: weakref.WeakKeyDictionary[Agent, ActionSampler] = weakref.WeakKeyDictionary()
