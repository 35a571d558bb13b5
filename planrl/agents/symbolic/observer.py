"""Sets up a model's symbolic state, and points it at the observations to read."""

from typing import Any

import gymnasium
import numpy as np

from planrl.agents.symbolic.labelling import compiled_labeller
from planrl.agents.symbolic.model import CompiledModel, Model, SymbolicModel
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.python_labeller import PythonLabeller
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator, Source
from planrl.domains.spaces import Flattener


class Observer:
    """Owns one `symbolic` state, for the learner or for its greedy policy."""

    def __init__(self, model: Model, operators: Operators, env: Env) -> None:
        self.python: PythonLabeller | None = None
        self.source = self._shown = Source(Flattener(gymnasium.spaces.Tuple(())), np.zeros(0))
        """Takes the next action, where actions have no numbers."""
        if isinstance(model, SymbolicModel):
            self.python = PythonLabeller(model, operators)
            self.symbolic = SymbolicState(self.python.labeller)
        else:
            assert isinstance(model, CompiledModel)
            flattener = Flattener(env.observation_space)
            self._row = np.zeros(flattener.size)
            self._write = flattener.writer(self._row)
            self.symbolic = SymbolicState(compiled_labeller(model, operators))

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

    def observation(self) -> Any:
        """Return the observation that a Python model is reading."""
        assert self.python
        return self.python.observe()
