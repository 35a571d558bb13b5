"""Fits a model to an environment: grounds it, and says what a saved agent's model must share."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from planrl.agents.symbolic.model import CompiledModel, Model, SkillSpec, SymbolicModel
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.python_labeller import atom_set, checked_atoms
from planrl.domains import simulator
from planrl.domains.adapter import Env, describe_actions, make_simulator
from planrl.errors import InputError
from planrl.planning.pddl.model import Atom

_PROBED_STARTS = 8


class GroundModel:
    """`shape` holds the actions, operator schemas and abstraction shapes: all that skills need."""

    def __init__(self, model: Model, env: Env) -> None:
        self.starts: list[Any] = []
        """Some first observations of episodes, if the model has invariants."""
        if isinstance(model, CompiledModel):
            self.operators = Operators(model, model.atoms)
            kind = None if model.abstraction else "none"
            views = dict.fromkeys(model.operator_names, kind)
        elif isinstance(model, SymbolicModel):
            labelled: set[Atom] = set()
            for observation in _first_observations(env):  # the last serves the views below
                label = atom_set("label", model.label(observation))
                labelled |= checked_atoms("label", label, model.problem)
                self.starts += [copy.deepcopy(observation)] if model.invariant else []
            self.operators = Operators(model, labelled)
            examples = dict(self.operators.task.operators)
            views = {
                name: _skill_shape(model, name, observation, examples.get(name))
                for name in model.operator_names
            }
        else:
            raise InputError(f"expected a planrl.SymbolicModel, found {model!r}")
        schemas = sorted(
            f"{schema.name}/{len(schema.parameters)}" for schema in model.problem.schemas
        )
        self.shape: dict[str, Any] = {
            "actions": describe_actions(env),
            "operators": " ".join(schemas),
            **{f"the abstraction of {name} to be": view for name, view in views.items()},
        }


def _first_observations(env: Env) -> Iterator[Any]:
    probe = make_simulator(env, np.random.SeedSequence(0), flatten=False)
    with probe.in_use():
        for _ in range(_PROBED_STARTS):
            simulator.reset(probe)
            yield probe.observe()


def _skill_shape(model: SymbolicModel, name: str, observation: Any, args: Any) -> Any:
    view = model.abstraction.get(name)
    if name in model.skills:
        return "a skill of your own"
    if view is None:
        return "none"
    if isinstance(view, SkillSpec):
        return view.shape()
    # A view need not make sense where its operator does not apply. Then its shape stays unknown.
    with contextlib.suppress(Exception):
        return f"{np.array(view(observation, args), object).size} values"
    return None
