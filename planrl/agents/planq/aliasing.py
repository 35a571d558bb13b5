"""Evidence that an abstraction merges states which behave differently.

An action may have several outcomes because the world is random, or because the abstraction hides
something that matters. To tell which, each such try is compared with the last one in its abstract
state. If outcomes differ far more often between two observations than within one, it is not chance.
"""

import numpy as np

from planrl.agents.planq.experience import ACTION, SOURCE, Experience, is_certain
from planrl.jit import Bools, IntTable, Struct, grown, kernel

# Columns of `comparisons`, by schema.
_SAME, _SAME_DIFFERED, _OTHER, _OTHER_DIFFERED = range(4)

# Chance must have had room to show itself this many times, and show a third of that at most.
_EXPECTED_BY_CHANCE = 5


class Aliasing(Struct):
    comparisons: IntTable
    # By state and action.
    last_source: IntTable  # a key of the observation and the ground operator
    last_edge: IntTable  # edge + 1, or 0
    surprises: IntTable  # how often another observation had another outcome

    def __init__(self, action_count: int, schema_count: int) -> None:
        super().__init__(comparisons=np.zeros((schema_count, 4)))
        self.last_source = self.last_edge = self.surprises = np.zeros((0, action_count), np.int64)

    def resize(self, capacity: int) -> None:
        self.last_source = grown(self.last_source, capacity)
        self.last_edge = grown(self.last_edge, capacity)
        self.surprises = grown(self.surprises, capacity)

    def merges_states(self) -> Bools:
        """Return the verdict on each schema."""
        same, same_differed, other, other_differed = self.comparisons.T
        expected = same * (other_differed / np.maximum(other, 1))
        return np.asarray((expected >= _EXPECTED_BY_CHANCE) & (same_differed <= expected / 3))


@kernel
def compare(aliasing: Aliasing, experience: Experience, edge: int, source: int) -> None:
    """Weigh a transition that began at `source` against the last from its abstract state."""
    state, action = experience.edges[edge, SOURCE], experience.edges[edge, ACTION]
    last_edge = aliasing.last_edge[state, action] - 1
    if last_edge >= 0 and not is_certain(experience, state, action):
        other, differed = aliasing.last_source[state, action] != source, last_edge != edge
        counts = aliasing.comparisons[experience.schemas[state]]
        counts[_OTHER if other else _SAME] += 1
        counts[_OTHER_DIFFERED if other else _SAME_DIFFERED] += differed
        aliasing.surprises[state, action] += other and differed
    aliasing.last_source[state, action], aliasing.last_edge[state, action] = source, edge + 1
