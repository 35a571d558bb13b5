"""The default learner: every step trains every active operator, and old steps are replayed."""

from collections.abc import Callable

import numpy as np

from planrl.agents.planq.aliasing import Aliasing, compare
from planrl.agents.planq.costs import Costs, count_entry
from planrl.agents.planq.experience import (
    FAILURE,
    NONE,
    SOURCE,
    SUCCESS,
    Experience,
    catch_up,
    count_transition,
    is_certain,
    state_of,
)
from planrl.agents.planq.exploring import Explorer
from planrl.agents.planq.sweeping import Values, enqueue, sweep
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.perception import (
    FAILED,
    SUCCEEDED,
    Perception,
    is_active,
    outcome,
    state_key,
)
from planrl.agents.symbolic.senses import IdList, append, fingerprint, listed
from planrl.jit import Bools, Ints, IntTable, Struct, grown, kernel
from planrl.jit.hashing import extend_key

# Each transition earns this much work, which may be saved up: so no step takes long on average.
_BACKUPS_PER_TRANSITION = 64
_SEARCH_PER_TRANSITION = 256
_MOST_SAVED_WORK = 1 << 22


class Replay(Struct):
    experience: Experience
    values: Values
    explorer: Explorer
    costs: Costs
    aliasing: Aliasing
    continuous: Bools  # by schema: those that learn by SARSA instead
    backup_credit: int
    make_room: Callable[[int], None]

    # The operators that the next step will train, with the abstract state of each.
    trainees: IdList
    states: Ints  # by operator
    observation_key: int
    applicable_in: Ints  # by operator: the last revision in which it was applicable

    # The same before the step.
    departures: IntTable  # rows of (operator, state)
    departure_count: int
    departure_key: int

    rounds: int  # of training
    trained: IntTable  # by state: the last round that counted a transition from it, and where to

    def __init__(
        self, operators: Operators, action_count: int, gamma: float, continuous: Bools
    ) -> None:
        operator_count, schema_count = len(operators.schemas), len(operators.names)
        experience = Experience(action_count, schema_count)
        values = Values(experience=experience, gamma=gamma, scores=np.zeros(action_count))
        super().__init__(
            experience=experience,
            values=values,
            explorer=Explorer(values),
            costs=Costs(operators.schemas, schema_count),
            aliasing=Aliasing(action_count, schema_count),
            continuous=continuous,
            make_room=self.reserve,
            trainees=IdList(operator_count),
            states=np.zeros(operator_count),
            applicable_in=np.full(operator_count, -1),
            departures=np.zeros((operator_count, 2)),
            trained=np.zeros((0, 2)),
        )
        self.reserve(512)

    def reserve(self, extra: int) -> None:
        """Make room for `extra` more states, and as many edges."""
        experience = self.experience
        if (needed := experience.states.count + extra) > len(self.trained):
            experience.resize_states(2 * needed)
            for part in (self.values, self.explorer, self.costs, self.aliasing):
                part.resize(2 * needed)
            self.trained = grown(self.trained, 2 * needed)
        if (needed := len(experience.tallies) + extra) > len(experience.edges):
            experience.resize_edges(2 * needed)

    def absorb(self) -> None:
        """Learn from the rows that others have added to the tallies."""
        if len(rows := self.experience.tallies.arrivals.drain()):
            new_edges = len(self.experience.tallies) - self.experience.edge_count
            self.reserve(2 * new_edges + self.trainees.count)
            _absorb(self, rows)


@kernel
def _absorb(replay: Replay, rows: Ints) -> None:
    for edge in rows:
        catch_up(replay.experience, edge)
        enqueue(replay.values, replay.experience.edges[edge, SOURCE], 1.0)
    _replay(replay, len(rows))


@kernel
def _replay(replay: Replay, transitions: int) -> None:
    credit = replay.backup_credit + _BACKUPS_PER_TRANSITION * transitions
    replay.backup_credit = sweep(replay.values, min(credit, _MOST_SAVED_WORK))
    credit = replay.explorer.credit + _SEARCH_PER_TRANSITION * transitions
    replay.explorer.credit = min(credit, _MOST_SAVED_WORK)


@kernel
def locate(replay: Replay, perception: Perception) -> None:
    """Find the abstract state of each operator that could be running or could start."""
    experience, active, applicable = replay.experience, perception.active, perception.applicable
    # Each may be a new state now, and a new edge after the next step.
    extra = active.count + applicable.count + replay.departure_count
    states, edges = experience.states.count + extra, experience.edge_count + extra
    if states > len(replay.trained) or edges > len(experience.edges):
        replay.make_room(extra)
    replay.trainees.count = 0
    for operator in listed(active):
        _enrol(replay, perception, operator)
    for operator in listed(applicable):
        if not is_active(perception, operator):
            _enrol(replay, perception, operator)
    replay.observation_key = fingerprint(perception.senses)


@kernel(forceinline=True)
def _enrol(replay: Replay, perception: Perception, operator: int) -> None:
    schema = perception.operators.schemas[operator]
    if not replay.continuous[schema]:
        replay.states[operator] = state_of(
            replay.experience, schema, state_key(perception, operator)
        )
        append(replay.trainees, operator)


@kernel
def count_entries(replay: Replay, perception: Perception, new_episode: bool) -> None:
    """After `locate`: note the operators that a change of the atoms has just made applicable."""
    for operator in listed(perception.applicable):
        fresh = new_episode or replay.applicable_in[operator] != perception.revision - 1
        replay.applicable_in[operator] = perception.revision
        if fresh and not replay.continuous[perception.operators.schemas[operator]]:
            state = replay.states[operator]
            # No plan opens with a false invariant, so failing there should not raise the cost.
            if is_active(perception, operator) or replay.values.values[state] > 0:
                count_entry(replay.costs, operator, state)


@kernel
def depart(replay: Replay) -> None:
    """Keep what `locate` found before the step, since its next call overwrites that."""
    for position, operator in enumerate(listed(replay.trainees)):
        replay.departures[position, 0] = operator
        replay.departures[position, 1] = replay.states[operator]
    replay.departure_count = replay.trainees.count
    replay.departure_key = replay.observation_key


@kernel
def train(
    replay: Replay, perception: Perception, action: int, terminated: bool, trapped: int
) -> None:
    """Count the step for every operator that saw it begin. One that it has `trapped` fails."""
    experience = replay.experience
    replay.rounds += 1
    for position in range(replay.departure_count):
        operator, state = replay.departures[position, 0], replay.departures[position, 1]
        standing = outcome(perception, operator, terminated)
        target = SUCCESS if standing == SUCCEEDED else replay.states[operator]
        if standing == FAILED or operator == trapped:
            target = FAILURE
        # Operators that share an abstract state saw one transition, not several.
        if replay.trained[state, 0] == replay.rounds and replay.trained[state, 1] == target:
            continue
        replay.trained[state, 0], replay.trained[state, 1] = replay.rounds, target
        untried = experience.first_outcome[state, action] == NONE
        edge = count_transition(experience, state, action, target)
        if untried or not is_certain(experience, state, action):
            enqueue(replay.values, state, 1.0)
        compare(replay.aliasing, experience, edge, extend_key(replay.departure_key, operator))
    _replay(replay, max(1, replay.departure_count))
