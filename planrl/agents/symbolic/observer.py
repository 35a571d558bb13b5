"""Sets up a model's symbolic state, and points it at the observations to read."""

from typing import Any

import gymnasium
import numpy as np

from planrl.agents.symbolic.groundings import Groundings
from planrl.agents.symbolic.live_task import LiveTask
from planrl.agents.symbolic.model import SymbolicModel
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.python_labeller import PythonLabeller
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator, Source
from planrl.domains.spaces import Flattener
from planrl.planning.pddl.model import Atom


class Observer(LiveTask):
    """Owns one `symbolic` state, for the learner or for its greedy policy."""

    def __init__(self, groundings: Groundings, operators: Operators, env: Env) -> None:
        super().__init__(groundings, operators)
        self.python: PythonLabeller | None = None
        self.source = self._shown = Source(Flattener(gymnasium.spaces.Tuple(())), np.zeros(0))
        """Takes the next action, where actions have no numbers."""
        if isinstance(groundings.model, SymbolicModel):
            self.python = PythonLabeller(groundings.model, self)
        else:
            flattener = Flattener(env.observation_space)
            self._row, self.row_size = np.zeros(flattener.size), flattener.size
            self._write = flattener.writer(self._row)

    def watch(self, running: Simulator) -> None:
        """From now on, read a simulator's current observation."""
        self.source = running.source
        if self.python:
            self.python.observe = running.observe
        else:
            self.symbolic.labeller.state = running.state[: len(self._row)]

    def show(self, observation: Any) -> None:
        """From now on, read `observation`."""
        self.source = self._shown
        if self.python:
            self.python.observe = lambda: observation
        else:
            self._write(observation)
            self.symbolic.labeller.state = self._row

    def situation(self) -> tuple[frozenset[Any], frozenset[Atom]]:
        """Return all that the label gave last, and the goal's atoms, over the label's names."""
        atoms, goal = (
            map(self.atom, ids.get().tolist()) for ids in (self.symbolic.atoms, self.labeller.goal)
        )
        return self.python.state() if self.python else frozenset(atoms), frozenset(goal)

    def observation(self) -> Any:
        """Return the observation that a Python model is reading."""
        assert self.python
        return self.python.observe()
