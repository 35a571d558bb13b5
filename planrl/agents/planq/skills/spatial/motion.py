"""What an action does, wherever on whichever map: a relocatable action model (Leffler et al. 2007).

A move is one thing that an action can do in a pose: an offset and a next pose. Each move has a
chance, a chance of surviving it, a discount exp(-cost / horizon), and another for the setback that
it brings to the plan. Each of the four is a small tree of questions about the cells nearby. An
action's last move stays in place, and takes the chance that the others leave.
"""

from planrl.agents.planq.skills.spatial.grid import OUTSIDE, Grid
from planrl.jit import Bools, BoolTable, Floats, Ints, IntTable, Struct, kernel

# Columns of `moves`. The last four are the roots of trees.
OFFSET, NEXT_POSE, CHANCE, SURVIVAL, DISCOUNT, SETBACK = range(6)
# Columns of `questions`. WRAPS says to look across the map's edge. A leaf has no PLACE.
PLACE, WRAPS, KIND, EQUAL, OTHER = range(5)
LEAF = -1


class Motion(Struct):
    """Poses go by their positions in `poses`. A row is pose * actions + action."""

    poses: Ints  # their keys, sorted
    # By pose: its chance, if poses are drawn at random, and then the last is `drawn_poses.DRAWN`.
    draws: Floats
    actions: int
    starts: Ints  # by row: its first move
    aims: Ints  # by row: the offset by which it most often moves, or 0
    inert: Bools  # by row: whether it changes neither cell nor pose
    ahead: BoolTable  # by pose and offset: whether an action usually moves so without turning
    neighbours: int  # as in `Grid`
    moves: IntTable
    fatal: Bools  # by move: whether it has ever been
    has_jumps: bool  # whether some of that was a jump out of the window
    is_certain: bool  # whether no action has made two different moves among the very same cells
    questions: IntTable
    leaves: Floats  # by question

    tried_kinds: Ints  # those at which a move has aimed, the commonest first
    horizon: float
    step_cost: float  # the median, with its risk
    # The least that it costs to get one cell further, by the greatest and by the summed distance.
    least_costs: Floats


@kernel
def pose_number(motion: Motion, key: int) -> int:
    """Return a pose's position in `poses`, or -1."""
    for number in range(len(motion.poses)):
        if motion.poses[number] == key:
            return number
    return -1


@kernel(forceinline=True)
def is_drawn(motion: Motion, pose: int) -> bool:
    """Whether a pose stands for one that is yet to be drawn."""
    return 0 < len(motion.draws) == pose


@kernel(forceinline=True)
def pose_after(motion: Motion, move: Ints, drawn: int) -> tuple[int, float]:
    """Return a move's next pose and its chance. If poses are drawn, that is the one given."""
    if len(motion.draws):
        return drawn, float(motion.draws[drawn])
    return int(move[NEXT_POSE]), 1.0


@kernel(forceinline=True)
def ask(motion: Motion, grid: Grid, cell: int, root: int) -> float:
    """Return the leaf of a tree at a cell."""
    questions, at = motion.questions, root
    while questions[at, PLACE] != LEAF:
        place = cell + grid.shifts[questions[at, PLACE]]
        kind = grid.kinds[grid.wrapped[place] if questions[at, WRAPS] else place]
        at = questions[at, EQUAL] if kind == questions[at, KIND] else questions[at, OTHER]
    return float(motion.leaves[at])


@kernel(forceinline=True)
def discount_of(motion: Motion, grid: Grid, cell: int, move: Ints) -> float:
    """Return the discount of a move, for its cost and its setback together."""
    return ask(motion, grid, cell, move[DISCOUNT]) * ask(motion, grid, cell, move[SETBACK])


@kernel(forceinline=True)
def is_tried(motion: Motion, kind: int) -> bool:
    for tried in motion.tried_kinds:
        if tried == kind:
            return True
    return False


@kernel(forceinline=True)
def write_chances(
    motion: Motion, grid: Grid, cell: int, row: int, is_hopeful: bool, out: Floats
) -> bool:
    """Write the chance of each move of a row. Return whether the first is only hoped for.

    No move enters a kind of cell that none has met, unless it is the first and `is_hopeful`.
    """
    first, others = motion.starts[row], motion.starts[row + 1] - motion.starts[row] - 1
    total, is_hope = 0.0, False
    for index in range(others):
        move = motion.moves[first + index]
        kind = grid.kinds[cell + grid.shifts[move[OFFSET]]]
        if is_tried(motion, kind):
            out[index] = ask(motion, grid, cell, move[CHANCE])
        else:
            out[index] = is_hopeful and index == 0 and kind != OUTSIDE
            is_hope |= out[index] > 0.0
        total += out[index]
    if total > 1.0:
        for index in range(others):
            out[index] /= total
    out[others] = max(0.0, 1.0 - total)
    return is_hope


@kernel
def survival_of(motion: Motion, grid: Grid, cell: int, row: int, chances: Floats) -> float:
    """Return the chance of surviving a row's action. `chances` is overwritten."""
    write_chances(motion, grid, cell, row, True, chances)
    survival = 0.0
    for index in range(motion.starts[row + 1] - motion.starts[row]):
        root = motion.moves[motion.starts[row] + index, SURVIVAL]
        survival += chances[index] * ask(motion, grid, cell, root)
    return survival
