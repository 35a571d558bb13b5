"""Evidence that an abstraction merges states which behave differently.

An action may have several outcomes because the world is random, or because the abstraction hides
something that matters. To tell which, each such try is compared with the last one in its abstract
state. If outcomes differ far more often between two observations than within one, it is not chance.
"""

import numpy as np

from planrl.agents.planq.skills.table.transition_model import ACTION, SOURCE, TransitionModel
from planrl.jit import Bools, IntTable, Struct, kernel, resized

# Columns of `comparisons`, by schema.
_SAME, _SAME_DIFFERED, _OTHER, _OTHER_DIFFERED = range(4)


class Aliasing(Struct):
    comparisons: IntTable
    varies: Bools  # by state: whether one of its actions has had two outcomes
    # By state and action.
    last_source: IntTable  # a key of the observation and the ground operator
    last_edge: IntTable  # edge + 1, or 0
    surprises: IntTable  # how often another observation had another outcome

    def __init__(self, action_count: int, schema_count: int) -> None:
        super().__init__(comparisons=np.zeros((schema_count, 4)))
        self.last_source = self.last_edge = self.surprises = np.zeros((0, action_count), np.int64)

    def resize(self, capacity: int) -> None:
        for name in ("varies", "last_source", "last_edge", "surprises"):
            setattr(self, name, resized(getattr(self, name), capacity))

    def clear(self) -> None:
        for array in (self.comparisons, self.varies, self.last_edge, self.surprises):
            array[:] = 0


@kernel
def merges_states(aliasing: Aliasing, schema: int) -> bool:
    """Return the verdict on a schema.

    Were it all chance, outcomes would differ as often within one observation as between two. They
    must do so less than half as often, by more than that count's standard deviation.
    """
    counts = aliasing.comparisons[schema]
    expected = counts[_SAME] * counts[_OTHER_DIFFERED] / max(counts[_OTHER], 1)
    return bool(counts[_SAME_DIFFERED] < expected / 2 - np.sqrt(expected))


@kernel
def compare(aliasing: Aliasing, model: TransitionModel, edge: int, source: int) -> None:
    """Weigh a transition that began at `source` against the last by its state and action."""
    state, action = model.edges[edge, SOURCE], model.edges[edge, ACTION]
    last_edge = aliasing.last_edge[state, action] - 1
    if last_edge >= 0:
        other, differed = aliasing.last_source[state, action] != source, last_edge != edge
        counts = aliasing.comparisons[model.schemas[state]]
        counts[_OTHER if other else _SAME] += 1
        counts[_OTHER_DIFFERED if other else _SAME_DIFFERED] += differed
        aliasing.surprises[state, action] += other and differed
    aliasing.last_source[state, action], aliasing.last_edge[state, action] = source, edge + 1
