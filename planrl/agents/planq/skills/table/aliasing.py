"""Evidence that an abstraction merges states which behave differently.

An action may have several outcomes because the world is random, or because the abstraction hides
something that matters. To tell which, each such try is compared with the last one in its abstract
state. If outcomes differ far more often between two observations than within one, it is not chance.
"""

import numpy as np

from planrl.agents.planq.declared import DeclaredStruct, Field
from planrl.jit import Bools, IntTable, kernel

# Columns of `comparisons`.
_SAME, _SAME_DIFFERED, _OTHER, _OTHER_DIFFERED = range(4)
# Columns of `latest`. A pair's row is picked by its key, and another pair may take it over.
_PAIR, _OBSERVATION, _TARGET = range(3)
_ROWS = 4093  # a prime, so that keys spread evenly over the rows


class Aliasing(DeclaredStruct):
    comparisons: IntTable
    examples: IntTable  # the state's key and the action that last differed between observations
    latest: IntTable

    FIELDS = {  # noqa: RUF012
        "comparisons": Field("schemas", 4, least=0),
        "examples": Field("schemas", 2),
        "latest": Field("rows", 3, is_saved=False),
    }

    def __init__(self, schema_count: int) -> None:
        super().__init__()
        self.allocate({"schemas": schema_count, "rows": _ROWS})

    def merges_states(self) -> Bools:
        """Return the verdict by schema.

        Were it all chance, outcomes would differ as often within one observation as between two.
        They must do so less than half as often, by more than that count's standard deviation.
        """
        counts = self.comparisons.T
        expected = counts[_SAME] * counts[_OTHER_DIFFERED] / np.maximum(counts[_OTHER], 1)
        return np.asarray(counts[_SAME_DIFFERED] < expected / 2 - np.sqrt(expected))


@kernel
def compare(aliasing: Aliasing, schema: int, pair: int, observation: int, target: int) -> bool:
    """Compare a step with its pair's last. Return whether both observation and target differ."""
    latest, counts = aliasing.latest[pair % _ROWS], aliasing.comparisons[schema]
    is_known = latest[_PAIR] == pair
    other, differed = latest[_OBSERVATION] != observation, latest[_TARGET] != target
    if is_known:
        counts[_OTHER if other else _SAME] += 1
        counts[_OTHER_DIFFERED if other else _SAME_DIFFERED] += differed
    latest[_PAIR], latest[_OBSERVATION], latest[_TARGET] = pair, observation, target
    return bool(is_known and other and differed)
