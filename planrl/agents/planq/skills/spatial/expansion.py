"""Lists the choices at a node of the search: to move, to finish, to clear a way, or to try."""

import math

from planrl.agents.planq.skills.spatial.completion import Completion
from planrl.agents.planq.skills.spatial.graph import (
    NONE,
    Graph,
    add_choice,
    add_edge,
    begin_choices,
    node_of,
)
from planrl.agents.planq.skills.spatial.grid import Grid
from planrl.agents.planq.skills.spatial.motion import (
    NEXT_POSE,
    OFFSET,
    SURVIVAL,
    Motion,
    ask,
    discount_of,
    is_drawn,
    pose_after,
    survival_of,
    write_chances,
)
from planrl.agents.planq.skills.spatial.novelty import MotionNovelty, trial_steps
from planrl.agents.planq.skills.spatial.targets import (
    Clearing,
    Targets,
    distances,
    is_target,
    targets_near,
)
from planrl.jit import Floats, Ints, Struct, kernel
from planrl.planning.search.queue import Queue, push


class MapExpander(Struct):
    grid: Grid
    motion: Motion
    completion: Completion
    targets: Targets
    clearing: Clearing
    novelty: MotionNovelty
    wants_trials: bool  # in the place of targets
    banned: Ints  # state * actions + action
    bans: int
    is_anchored: bool  # whether the agent must keep to its cell
    is_wary: bool  # whether kinds that no move has met count as shut
    # As in `MapValues`. They count only if they have an entry for every state.
    finish_factors: Floats
    landing_factors: Floats

    graph: Graph
    queue: Queue
    chances: Floats  # scratch, by move of a row
    has_chance: bool  # whether any choice can go two ways
    least_finish: float  # the path cost of the cheapest gain so far
    trial_key: int  # of that gain, if it is a trial


@kernel(forceinline=True)
def reach(expander: MapExpander, node: int, path_cost: float) -> None:
    """Queue a node, unless it has a way that is as cheap."""
    nodes, least_costs = expander.graph.nodes, expander.motion.least_costs
    if path_cost < nodes.path_costs[node]:
        nodes.path_costs[node] = path_cost
        cell = nodes.states[node] // len(expander.motion.poses)
        greatest, summed = distances(expander.targets, expander.grid, cell)
        push(
            expander.queue,
            path_cost + max(greatest * least_costs[0], summed * least_costs[1]),
            node,
        )


@kernel
def expand(expander: MapExpander, node: int) -> None:
    motion, completion, state = (
        expander.motion,
        expander.completion,
        expander.graph.nodes.states[node],
    )
    cell, pose = divmod(state, len(motion.poses))
    begin_choices(expander.graph, node)
    if is_drawn(motion, pose):
        _add_draw(expander, node, cell)
        return
    near = targets_near(expander.targets, expander.grid, cell, completion.offsets)
    for action in range(motion.actions):
        row = pose * motion.actions + action
        if _is_among(expander.banned[: expander.bans], state * motion.actions + action):
            continue
        if expander.is_anchored and motion.aims[row]:
            continue
        if expander.wants_trials:
            _add_trial(expander, node, cell, row)
        if motion.inert[row] and not near & completion.row_offsets[row]:
            continue
        if _add_action(expander, node, cell, row, action, 1.0, True):
            _add_action(expander, node, cell, row, action, 1.0, False)
        if motion.aims[row] and expander.clearing.count:
            _add_clearing(expander, node, cell, row)


@kernel(forceinline=True)
def _is_among(items: Ints, wanted: int) -> bool:
    for item in items:
        if item == wanted:
            return True
    return False


@kernel
def _add_action(
    expander: MapExpander,
    node: int,
    cell: int,
    row: int,
    action: int,
    factor: float,
    finishes: bool,
) -> bool:
    """Add the choice of a row's moves, discounted by `factor`, that begins with `action`.

    A sure move that `finishes` only by chance is taken to be tried again, which spares most maps
    their value iteration. Return whether that hid a way onward, which then needs its own choice.
    """
    graph, grid, motion = expander.graph, expander.grid, expander.motion
    # A kind of cell that no move has met, as one not yet seen, counts as open at twice the cost.
    if write_chances(motion, grid, cell, row, not expander.is_wary, expander.chances):
        factor *= math.exp(-motion.step_cost / motion.horizon)
    first_edge, gain, stay, stay_chance, missed = graph.edges.count, 0.0, 0.0, 0.0, NONE
    best_discount = 0.0
    for index in range(motion.starts[row + 1] - motion.starts[row]):
        if expander.chances[index] == 0.0:
            continue
        move, chance = motion.moves[motion.starts[row] + index], expander.chances[index]
        discount = factor * ask(motion, grid, cell, move[SURVIVAL])
        discount *= discount_of(motion, grid, cell, move)
        next_cell = grid.wrapped[cell + grid.shifts[move[OFFSET]]]
        next_state = next_cell * len(motion.poses) + move[NEXT_POSE]
        success, worth, landing_factor = _landing(expander, next_cell, move, action, finishes)
        is_away = next_state != graph.nodes.states[node]
        gain += chance * discount * worth
        discount *= landing_factor
        if not is_away or (success > 0.0 and chance == 1.0):
            stay += chance * discount * (1.0 - success)
            # Where moves are certain, a move's chance is only doubt, and a retry ends the same way.
            if success > 0.0 or not motion.is_certain:
                stay_chance += chance * (1.0 - success)
            missed = next_state if is_away and success < 1.0 else missed
        elif discount > 0.0 and success < 1.0:
            add_edge(graph, node_of(graph, next_state), chance * discount * (1.0 - success))
            best_discount = max(best_discount, discount)
    edges, ways = graph.edges, graph.edges.count - first_edge + (gain > 0.0)
    if ways == 0:
        return missed != NONE
    expander.has_chance |= ways > 1
    path_cost = graph.nodes.path_costs[node]
    for edge in range(first_edge, edges.count):
        edges.weights[edge] /= 1.0 - stay
        discount = edges.weights[edge] if ways == 1 else best_discount
        reach(expander, edges.nodes[edge], path_cost - motion.horizon * math.log(discount))
    if gain > 0.0:
        cost = 0.0 if ways > 1 else -motion.horizon * math.log(gain / (1.0 - stay))
        expander.least_finish = min(expander.least_finish, path_cost + cost)
    choice = add_choice(graph, node, action, gain / (1.0 - stay))
    graph.choices.stay_chances[choice], graph.choices.missed_states[choice] = stay_chance, missed
    return missed != NONE


@kernel(forceinline=True)
def _landing(
    expander: MapExpander, cell: int, move: Ints, action: int, finishes: bool
) -> tuple[float, float, float]:
    """Return the chance of finishing, that chance times its factor, and the landing's factor."""
    grid, motion = expander.grid, expander.motion
    has_factors = len(expander.finish_factors) == len(grid.kinds) * len(motion.poses)
    # Far from the targets there is no need to go through the poses that may be drawn.
    may_skip = len(motion.draws) > 0 and not has_factors
    if may_skip and not targets_near(expander.targets, grid, cell, expander.completion.offsets):
        return 0.0, 0.0, 1.0
    success = worth = factor = 0.0
    for drawn in range(max(len(motion.draws), 1)):
        pose, share = pose_after(motion, move, drawn)
        state, row = cell * len(motion.poses) + pose, pose * motion.actions + action
        chance = share * success_chance(expander, cell, row) if finishes else 0.0
        success += chance
        worth += chance * (expander.finish_factors[state] if has_factors else 1.0)
        factor += share * (
            expander.landing_factors[state * motion.actions + action] if has_factors else 1.0
        )
    return min(success, 1.0), worth, min(factor, 1.0)


@kernel
def _add_draw(expander: MapExpander, node: int, cell: int) -> None:
    """Add the one choice of a node whose pose is yet to be drawn, which takes no step."""
    graph, motion = expander.graph, expander.motion
    for pose, chance in enumerate(motion.draws):
        drawn = node_of(graph, cell * len(motion.poses) + pose)
        add_edge(graph, drawn, chance)
        reach(expander, drawn, graph.nodes.path_costs[node])
    add_choice(graph, node, NONE, 0.0)
    expander.has_chance = True


@kernel(forceinline=True)
def success_chance(expander: MapExpander, cell: int, row: int) -> float:
    completion, chance = expander.completion, 0.0
    if completion.row_offsets[row]:
        for offset in completion.offsets:
            if is_target(expander.targets, cell + expander.grid.shifts[offset]):
                chance = max(chance, completion.chances[row, offset])
    return chance


@kernel
def _add_clearing(expander: MapExpander, node: int, cell: int, row: int) -> None:
    """If an operator can clear the cell at which the row aims, add doing so and then moving."""
    grid, clearing = expander.grid, expander.clearing
    ahead = cell + grid.shifts[expander.motion.aims[row]]
    clearer, kind = clearing.clearers[ahead], grid.kinds[ahead]
    if clearer == NONE or clearing.actions[clearer, row] == NONE:
        return
    action, state = clearing.actions[clearer, row], expander.graph.nodes.states[node]
    if not _is_among(expander.banned[: expander.bans], state * expander.motion.actions + action):
        grid.kinds[ahead] = clearing.kinds[ahead]
        _add_action(expander, node, cell, row, action, clearing.discounts[clearer, row], False)
        grid.kinds[ahead] = kind


@kernel
def _add_trial(expander: MapExpander, node: int, cell: int, row: int) -> None:
    grid, motion, path_cost = expander.grid, expander.motion, expander.graph.nodes.path_costs[node]
    room = expander.least_finish - path_cost
    cost = trial_steps(expander.novelty, motion, grid, cell, row, room / motion.step_cost)
    cost *= motion.step_cost
    if cost >= room:
        return
    survival = survival_of(motion, grid, cell, row, expander.chances)
    # One death may have had another cause, so hope fades only with the tries.
    cost -= motion.horizon * math.log(max(survival, 1.0 / (expander.novelty.tries + 2.0)))
    if cost < room:
        expander.least_finish, expander.trial_key = path_cost + cost, expander.novelty.key
        gain = math.exp(-cost / motion.horizon)
        choice = add_choice(expander.graph, node, row % motion.actions, gain)
        expander.graph.choices.is_trial[choice] = True
