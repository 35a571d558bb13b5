"""Fits a model to an environment: grounds it, and says what a saved agent's model must share."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from planrl.agents.symbolic.model import CompiledModel, Model, SymbolicModel, Tiled, View
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.python_senses import atom_set, checked_atoms
from planrl.domains import simulator
from planrl.domains.adapter import Env, action_range, make_simulator
from planrl.errors import InputError
from planrl.planning.pddl.model import Atom

_PROBED_STARTS = 8


class GroundModel:
    """`shape` holds the actions, operator schemas and abstraction shapes: all that skills need."""

    def __init__(self, model: Model, env: Env) -> None:
        actions = action_range(env)
        if isinstance(model, CompiledModel):
            self.operators = Operators(model, model.atoms)
            kind = None if model.abstraction else "none"
            views = dict.fromkeys(model.operator_names, kind)
        elif isinstance(model, SymbolicModel):
            labelled: set[Atom] = set()
            for observation in _first_observations(env):  # the last serves the views below
                label = atom_set("label", model.label(observation))
                labelled |= checked_atoms("label", label, model.problem)
            self.operators = Operators(model, labelled)
            examples = dict(self.operators.task.operators)
            views = {
                name: _view_shape(model.abstraction.get(name), observation, examples.get(name))
                for name in model.operator_names
            }
        else:
            raise InputError(f"expected a planrl.SymbolicModel, found {model!r}")
        schemas = sorted(
            f"{schema.name}/{len(schema.parameters)}" for schema in model.problem.schemas
        )
        self.shape: dict[str, Any] = {
            "actions": f"{actions[0]} to {actions[-1]}",
            "operators": " ".join(schemas),
            **{f"the abstraction of {name} to be": view for name, view in views.items()},
        }


def _first_observations(env: Env) -> Iterator[Any]:
    probe = make_simulator(env, np.random.SeedSequence(0), flatten=False)
    with probe.in_use():
        for _ in range(_PROBED_STARTS):
            simulator.reset(probe)
            yield probe.observe()


def _view_shape(view: View | Tiled | None, observation: Any, args: Any) -> Any:
    if view is None:
        return "none"
    if isinstance(view, Tiled):
        return view.features.settings()
    # A view need not make sense where its operator does not apply. Then its shape stays unknown.
    with contextlib.suppress(Exception):
        return f"{np.array(view(observation, args), object).size} values"
    return None
