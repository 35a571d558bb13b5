"""Sets up a model's perception, and points it at the observations to read."""

from typing import Any

import numpy as np

from planrl.agents.symbolic.model import CompiledModel, Model, SymbolicModel
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.perception import Perception
from planrl.agents.symbolic.python_senses import PythonSenses
from planrl.agents.symbolic.senses import compiled_senses
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator
from planrl.domains.spaces import Flattener


class Observer:
    """Owns one `perception`, for the learner or for its greedy policy."""

    def __init__(self, model: Model, operators: Operators, env: Env) -> None:
        self.python: PythonSenses | None = None
        if isinstance(model, SymbolicModel):
            self.python = PythonSenses(model, operators)
            self.perception = Perception(self.python.senses)
        else:
            assert isinstance(model, CompiledModel)
            flattener = Flattener(env.observation_space)
            self._row = np.zeros(flattener.size)
            self._write = flattener.writer(self._row)
            self.perception = Perception(compiled_senses(model, operators))

    def watch(self, running: Simulator) -> None:
        """From now on, read a simulator's current observation."""
        if self.python:
            self.python.observe = running.observe
        else:
            self.perception.senses.state = running.state[: len(self._row)]

    def show(self, observation: Any) -> None:
        """From now on, read `observation`."""
        if self.python:
            self.python.observe = lambda: observation
        else:
            self._write(observation)
            self.perception.senses.state = self._row

    def observation(self) -> Any:
        """Return the observation that a Python model is reading."""
        assert self.python
        return self.python.observe()
