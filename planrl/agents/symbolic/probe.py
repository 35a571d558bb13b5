"""What trying a model on some first observations has shown. It is saved with the agent."""

import contextlib
from typing import Any, NamedTuple

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.symbolic.scope import from_json, to_json
from planrl.domains.stand_in import StandIn


class Probe(NamedTuple):
    """All that an agent takes from its environment when it is made, besides the spaces."""

    labelled: list[str]
    """The predicates and functions that the label gave, and which so cannot be static."""
    sees_one_number: bool
    view_sizes: dict[str, int]
    """By schema, the number of values that its plain view gave, if it could be tried."""
    observation_shape: str | None = None
    """The shape that all of them had. It is None if shapes vary, and in a file of format 2."""

    def state_dict(self) -> NamedArrays:
        return {"probe": to_json(self)}

    @classmethod
    def load(cls, saved: Arrays) -> "Probe":
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            labelled, sees_one_number, view_sizes, shape = cls(*from_json(saved, "probe"))
            return cls(
                list(map(str, labelled)),
                bool(sees_one_number),
                dict(view_sizes),
                None if shape is None else str(shape),
            )
        raise saved.damaged("its probe makes no sense")


class ProbedStandIn(StandIn):
    """Stands in for an environment that gives no observations, with the results of an old probe."""

    def __init__(self, observations: Any, actions: Any, probe: Probe) -> None:
        super().__init__(observations, actions, None)
        self.probe = probe
