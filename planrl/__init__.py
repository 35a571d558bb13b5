"""Reinforcement learning scaled up by PDDL planning and by parallel agents."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planrl.agents.hsmq.agent import HSMQ as HSMQ
    from planrl.agents.hsmq.hierarchy import Subtask as Subtask
    from planrl.agents.planq.agent import PlanQ as PlanQ
    from planrl.agents.planq.skills.spatial.spec import Spatial as Spatial
    from planrl.agents.planq.skills.tiled import Tiled as Tiled
    from planrl.agents.planq.skills.user import Transition as Transition
    from planrl.agents.q_learning import QLearning as QLearning
    from planrl.agents.sarsa import Sarsa as Sarsa
    from planrl.agents.saving import load as load
    from planrl.agents.symbolic.model import CompiledModel as CompiledModel
    from planrl.agents.symbolic.model import Select as Select
    from planrl.agents.symbolic.model import SymbolicModel as SymbolicModel
    from planrl.agents.symbolic.operator_env import OperatorEnv as OperatorEnv
    from planrl.agents.tiles import TileCoder as TileCoder
    from planrl.domains.compiled import CompiledEnv as CompiledEnv
    from planrl.domains.table import compile_table as compile_table
    from planrl.errors import DivergenceError as DivergenceError
    from planrl.errors import InputError as InputError
    from planrl.errors import LimitError as LimitError
    from planrl.errors import PlanrlError as PlanrlError
    from planrl.errors import UnsolvableError as UnsolvableError
    from planrl.experiments.animation import animate as animate
    from planrl.experiments.checkpoints import Checkpoint as Checkpoint
    from planrl.experiments.evaluation import evaluate as evaluate
    from planrl.experiments.training import train_group as train_group
    from planrl.jit.rng import integer as integer
    from planrl.jit.rng import normal as normal
    from planrl.jit.rng import uniform as uniform
    from planrl.parallel.settings import Network as Network
    from planrl.planning import plan as plan

# Names load on first use: importing Numba would make `planrl --help` wait.
_EXPORTS = {
    "Checkpoint": "planrl.experiments.checkpoints",
    "CompiledEnv": "planrl.domains.compiled",
    "CompiledModel": "planrl.agents.symbolic.model",
    "DivergenceError": "planrl.errors",
    "HSMQ": "planrl.agents.hsmq.agent",
    "InputError": "planrl.errors",
    "LimitError": "planrl.errors",
    "Network": "planrl.parallel.settings",
    "OperatorEnv": "planrl.agents.symbolic.operator_env",
    "PlanQ": "planrl.agents.planq.agent",
    "PlanrlError": "planrl.errors",
    "QLearning": "planrl.agents.q_learning",
    "Sarsa": "planrl.agents.sarsa",
    "Spatial": "planrl.agents.planq.skills.spatial.spec",
    "Subtask": "planrl.agents.hsmq.hierarchy",
    "Select": "planrl.agents.symbolic.model",
    "SymbolicModel": "planrl.agents.symbolic.model",
    "TileCoder": "planrl.agents.tiles",
    "Tiled": "planrl.agents.planq.skills.tiled",
    "Transition": "planrl.agents.planq.skills.user",
    "UnsolvableError": "planrl.errors",
    "animate": "planrl.experiments.animation",
    "compile_table": "planrl.domains.table",
    "evaluate": "planrl.experiments.evaluation",
    "integer": "planrl.jit.rng",
    "load": "planrl.agents.saving",
    "normal": "planrl.jit.rng",
    "plan": "planrl.planning",
    "train_group": "planrl.experiments.training",
    "uniform": "planrl.jit.rng",
}
__all__ = list(_EXPORTS)

# From here on, an MPI rank that fails ends its job and does not leave the others waiting.
import_module("planrl.parallel.launcher")

# Gymnasium takes long to import, so the built-in tasks register only if it is here already.
if "gymnasium" in sys.modules:
    import_module("planrl.envs")


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'planrl' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
