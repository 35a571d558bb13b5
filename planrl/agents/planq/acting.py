"""PlanQ's greedy policy. It follows its own plan, so that acting never disturbs learning."""

from collections.abc import Callable

import numpy as np

from planrl.agents.keys import find
from planrl.agents.planq.learning import Skills, is_tiled
from planrl.agents.planq.monitor import (
    IDLE,
    Monitor,
    forget_episode,
    proceed,
    standing_after_step,
)
from planrl.agents.planq.sweeping import any_good_action, greedy_action
from planrl.agents.symbolic import keyed_q
from planrl.agents.symbolic.operators import all_hold
from planrl.agents.symbolic.perception import IN_PROGRESS, look, state_key
from planrl.agents.symbolic.senses import fingerprint
from planrl.agents.symbolic.starts import begins_again
from planrl.domains.simulator import Simulator, step
from planrl.jit import Bools, IntTable, Struct, UInts, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import integer
from planrl.planning.plans import preconditions

_LONGEST_WANDER = 4
_LONGEST_LOOP = 32


class Actor(Struct):
    monitor: Monitor
    skills: Skills
    starts: IntTable
    tiled_action: Callable[[int], int]
    rethink: bool  # set when more has been learned
    gave_up_in: int  # the revision of the atoms in which an operator was last given up

    # Where an abstraction merges unlike states, every fixed choice of actions may loop (Singh,
    # Jaakkola and Jordan 1994). There an observation that comes round again starts a short wander.
    merges_states: Bools  # by schema
    landmark: int  # the key of an earlier observation in this attempt
    wandering_steps: int

    # Ties break by a hash of the seed and the state, so that one state has one action.
    seed: int
    rng: UInts


@kernel
def act(actor: Actor) -> int:
    """Return the greedy action for the observation that the senses point at."""
    monitor, skills = actor.monitor, actor.skills
    look(monitor.perception)
    proceed(monitor, standing_after_step(monitor, False), _begins_again(actor) or actor.rethink)
    actor.rethink = False
    key, state = _locate(actor)
    # One look for another plan, where experience shows no way on. The atoms may hide the reason.
    hopeless = state >= 0 and monitor.values.values[state] == 0
    if hopeless and actor.gave_up_in != monitor.perception.revision:
        actor.gave_up_in, monitor.stuck = monitor.perception.revision, True
        monitor.perception.senses.goal_changed = False
        proceed(monitor, IN_PROGRESS, True)
        key, state = _locate(actor)
    operator = monitor.operator
    if is_tiled(skills, monitor, operator):
        return actor.tiled_action(operator)
    # Where no way is known, the step count goes into the hash: one action per state could loop.
    knows_a_way = state >= 0 and monitor.values.values[state] > 0
    wanders = knows_a_way and _wanders(actor)
    fixed = knows_a_way and not wanders
    actor.rng.view(np.int64)[0] = extend_key(
        actor.seed ^ key, 0 if fixed else monitor.attempt_steps
    )
    if wanders:
        return any_good_action(monitor.values, state, actor.rng)
    if state >= 0:
        return greedy_action(monitor.values, state, actor.rng)
    if skills.classic and operator != IDLE:
        return keyed_q.choose(skills.q, key, skills.actions, 0.0, actor.rng)
    return integer(actor.rng, len(skills.actions))


@kernel
def _locate(actor: Actor) -> tuple[int, int]:
    """Return the key of the running operator's abstract state, and its slot or -1."""
    monitor = actor.monitor
    if monitor.operator == IDLE or is_tiled(actor.skills, monitor, monitor.operator):
        return 0, -1
    key = state_key(monitor.perception, monitor.operator)
    return key, find(monitor.values.experience.states, key)


@kernel
def _wanders(actor: Actor) -> bool:
    """Find loops by Brent's method: the landmark moves at steps 0, 1, 2, 4, 8 and so on."""
    monitor = actor.monitor
    if not actor.merges_states[monitor.last_schema]:
        return False
    steps, here = monitor.attempt_steps, fingerprint(monitor.perception.senses)
    if steps == 0:
        actor.wandering_steps = 0
    elif here == actor.landmark and actor.wandering_steps <= 0:
        actor.wandering_steps = 1 + extend_key(here, steps) % _LONGEST_WANDER
    if steps & (steps - 1) == 0 or steps % _LONGEST_LOOP == 0:
        actor.landmark = here
    actor.wandering_steps -= 1
    return actor.wandering_steps >= 0


@kernel
def _begins_again(actor: Actor) -> bool:
    perception, operator = actor.monitor.perception, actor.monitor.operator
    if operator == IDLE or not perception.senses.atoms_changed:
        return False
    if all_hold(perception.holds, preconditions(perception.operators.strips, operator)):
        return False
    return begins_again(actor.starts, perception.key, actor.monitor.last_schema)


@kernel
def play(actor: Actor, simulator: Simulator, steps: int) -> None:
    if simulator.steps == 0:
        actor.monitor.last_schema = 0
    if simulator.episode_steps == 0:
        forget_episode(actor.monitor)
    for _ in range(steps):
        if not simulator.running:
            return
        step(simulator, act(actor))
