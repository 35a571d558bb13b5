"""Reinforcement learning scaled up by PDDL planning and by parallel agents."""

import sys
from importlib import import_module

import lazy_loader

# The names in __init__.pyi load on first use: importing Numba would make `planrl --help` wait.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# From here on, an MPI rank that fails ends its job and does not leave the others waiting.
import_module("planrl.parallel.launcher")

# Gymnasium takes long to import, so the built-in tasks register only if it is here already.
if "gymnasium" in sys.modules:
    import_module("planrl.envs")
