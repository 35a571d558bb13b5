"""Fits a `Motion` to experience.

Each of chance, survival, cost and setback is one tree for all poses and actions, so that one step
into lava tells of every way into lava. The tree of chances is fitted only to the examples in which
a move's precondition holds.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.skills.spatial import experience as event
from planrl.agents.planq.skills.spatial.drawn_poses import DRAWN, pose_chances
from planrl.agents.planq.skills.spatial.examples import Examples
from planrl.agents.planq.skills.spatial.experience import COUNT, PENALTY, MotionExperience
from planrl.agents.planq.skills.spatial.grid import window
from planrl.agents.planq.skills.spatial.motion import Motion
from planrl.agents.planq.skills.spatial.moves import Moves
from planrl.agents.planq.skills.spatial.preconditions import Precondition, PreconditionLearner
from planrl.agents.planq.skills.spatial.questions import Questions
from planrl.agents.planq.skills.spatial.trees import Tree, grow_tree
from planrl.jit import Ints

# Beyond this, the discount of a cheap step would round to 1.
_LONGEST_HORIZON = 1e11


class Explanation(NamedTuple):
    """The parts from which `Motion` has its chances, which the report tells apart."""

    preconditions: list[Precondition]  # by move
    chances: list[int]  # by move: the root of the tree for where its precondition holds
    kinds: list[int]  # by their numbers in a condition


def fit_motion(
    experience: MotionExperience, more_poses: Sequence[int], actions: int, scale: CostScale
) -> tuple[Motion, Explanation]:
    """Return the model of all the poses that were met, and of `more_poses`."""
    events, amounts = experience.tallies.events[: len(experience.tallies)], experience.amounts()
    counts = amounts[:, COUNT]
    met = events[:, [event.POSE, event.NEXT_POSE]]
    # A model with no experience still needs one pose, for its tables to have a row.
    poses = np.unique(np.append(met, np.array(more_poses or [0][len(met) :], np.int64)))
    if (draws := pose_chances(events, counts, poses, actions)) is not None:
        poses = np.append(poses, DRAWN)
    moves = Moves(events, counts, poses, actions, window(experience.dimensions() or 1))
    examples = Examples(experience, moves)

    every, harms = np.arange(len(events)), events[:, event.HARM]
    died, means = np.isin(harms, (event.ENDED, event.JUMPED)), amounts[:, PENALTY] / counts
    plain, lived = np.flatnonzero(harms == event.UNHARMED), np.flatnonzero(~died)
    costs = np.maximum(scale.floor, np.float32(means / scale.unit))
    setbacks = means * (harms == event.SET_BACK)

    def grow(rows: Ints, values: Any) -> Tree:
        if not len(rows) or np.all(values[rows] == values[rows[0]]):
            return float(values[rows[0]]) if len(rows) else 0.0
        features = examples.features(rows, moves.taken[rows])
        return grow_tree(
            features,
            values[rows].astype(float),
            counts[rows],
            examples.evidence[rows],
            examples.prices,
        )

    death_tree, cost_tree, setback_tree = (
        grow(every, died),
        grow(plain, costs),
        grow(lived, setbacks),
    )

    pairs = PreconditionLearner(examples, moves)
    preconditions, met = pairs.learn()
    chance_tree = grow_tree(
        pairs.features[met],
        pairs.happened[met].astype(float),
        counts[pairs.events[met]],
        pairs.weights[met],
        examples.prices,
    )

    horizon = min(scale.horizon, _LONGEST_HORIZON)

    def discount(cost: float) -> float:
        return math.exp(-max(cost, scale.floor) / horizon)

    questions, numbers = Questions(examples), range(len(moves.rows))
    chances = [
        questions.add(chance_tree, move, float, preconditions[move].conditions) for move in numbers
    ]
    roots = [
        [questions.add_precondition(preconditions, move, chances[move]) for move in numbers],
        [questions.add(death_tree, move, lambda death: 1.0 - death) for move in numbers],
        [questions.add(cost_tree, move, discount) for move in numbers],
        [questions.add_excess(setback_tree, move, horizon) for move in numbers],
    ]
    best = np.array(questions.largest)[roots[1:]].prod(axis=0)
    with np.errstate(divide="ignore"):
        least_costs = -horizon * np.log(best)
    motion = Motion(
        poses=poses,
        draws=[] if draws is None else draws,
        actions=actions,
        starts=moves.starts,
        aims=moves.aims,
        ahead=moves.ahead(),
        neighbours=3 ** experience.dimensions(),
        inert=(np.diff(moves.starts) == 1) & ~moves.turns[moves.starts[:-1]],
        moves=np.column_stack([moves.offsets, moves.next_poses, *roots]),
        questions=questions.table,
        leaves=questions.leaves,
        tried_kinds=examples.landings(
            np.append(pairs.events, every), np.append(pairs.candidates, moves.taken), counts
        ),
        fatal=np.bincount(moves.taken, died, len(moves.rows)) > 0,
        has_jumps=np.any(harms == event.JUMPED),
        is_certain=not examples.has_chance,
        horizon=horizon,
        step_cost=np.median(np.minimum(least_costs, horizon)),
        least_costs=moves.least_per_cell(least_costs) * (not examples.wraps),
    )
    return motion, Explanation(preconditions, chances, examples.kinds.tolist())
