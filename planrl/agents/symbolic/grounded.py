"""Fits a model to an environment: grounds it, and says what a saved agent's model must share."""

import contextlib
import copy
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from planrl.agents.symbolic.facts import FactReader, atom_set
from planrl.agents.symbolic.groundings import Groundings
from planrl.agents.symbolic.model import (
    Args,
    CompiledModel,
    Model,
    Select,
    SkillSpec,
    SymbolicModel,
)
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.probe import Probe, ProbedStandIn
from planrl.agents.symbolic.scope import Scope
from planrl.agents.symbolic.symbolic_state import update_symbolic_state
from planrl.domains import simulator
from planrl.domains.adapter import Env, describe_actions, make_simulator
from planrl.domains.shapes import OBSERVATION_SHAPE, declared_shape, may_vary, observed_shape
from planrl.errors import InputError

_PROBED_STARTS = 8


class GroundModel:
    """`shape` holds the actions, operator schemas and abstraction shapes: all that skills need."""

    def __init__(self, model: Model, env: Env) -> None:
        self.starts: list[Any] = []
        """Some first observations of episodes, if the model has invariants."""
        self._env, self._scope = env, Scope()
        if isinstance(model, CompiledModel):
            labelled = sorted({atom[0] for atom in model.atoms})
            self._groundings = _groundings(model, labelled)
            space = env.observation_space
            self.probe = Probe(labelled, isinstance(space, Discrete), {}, declared_shape(space))
            views = dict.fromkeys(model.operator_names, None if model.abstraction else "none")
        elif isinstance(model, SymbolicModel):
            if isinstance(env.unwrapped, ProbedStandIn):
                self.probe = env.unwrapped.probe
                self._groundings = _groundings(model, self.probe.labelled)
            else:
                self.probe = self._try_out(model)
            views = {name: _skill_shape(model, name, self.probe) for name in model.operator_names}
        else:
            raise InputError(f"expected a planrl.SymbolicModel, found {model!r}")
        self.sees_one_number = self.probe.sees_one_number
        schemas = sorted(
            f"{schema.name}/{len(schema.parameters)}" for schema in model.problem.schemas
        )
        self.shape: dict[str, Any] = {
            "actions": describe_actions(env),
            "operators": " ".join(schemas),
            **{f"the abstraction of {name} to be": view for name, view in views.items()},
        }
        if "none" in views.values():
            # Its table is keyed by the observation, and has no entry for one of another shape.
            self.shape[OBSERVATION_SHAPE] = self.probe.observation_shape

    def observer(self) -> Observer:
        """Return a new observer, on the model's first task."""
        return Observer(self._groundings, self._groundings.operators(self._scope), self._env)

    def _try_out(self, model: SymbolicModel) -> Probe:
        """Check the label on the first observations of some episodes, and ground the model."""
        labelled, shapes, reader = set(), set(), FactReader(model, model.problem)
        for observation in _first_observations(self._env):  # The views are tried on the last.
            label = atom_set("label", model.label(observation))
            labelled |= {fact.atom[0] for fact in reader.read("label", label)}
            shapes.add(observed_shape(observation))
            self.starts += [copy.deepcopy(observation)] if model.guarded else []
        self._groundings = _groundings(model, labelled)
        sizes = _view_sizes(model, observation, self._example_arguments(observation))
        # A wrapper that unpacks an observation may have left the space as it was.
        is_number = isinstance(observation, int | np.integer)
        is_discrete = isinstance(self._env.observation_space, Discrete)
        is_fixed = len(shapes) == 1 and not may_vary(self._env.observation_space)
        shape = shapes.pop() if is_fixed else None
        return Probe(sorted(labelled), is_discrete and is_number, sizes, shape)

    def _example_arguments(self, observation: Any) -> dict[str, Args]:
        """Return arguments for each schema. If the label gives them, make room for its objects."""
        observer = self.observer()
        if not self._groundings.model.objects_from_label:
            return dict(observer.operators.task.operators)
        observer.show(observation)
        update_symbolic_state(observer.symbolic)
        self._scope = observer.operators.scope
        return dict(map(observer.operator, observer.symbolic.applicable.get().tolist()))


def _groundings(model: Model, labelled: Collection[str]) -> Groundings:
    return Groundings(model, model.problem, labelled, model.operator_names)


def _first_observations(env: Env) -> Iterator[Any]:
    running = make_simulator(env, np.random.SeedSequence(0), flatten=False)
    with running.in_use():
        for _ in range(_PROBED_STARTS):
            simulator.reset(running)
            yield running.observe()


def _view_sizes(
    model: SymbolicModel, observation: Any, examples: dict[str, Args]
) -> dict[str, int]:
    """A view need not make sense where its operator does not apply. Then it is left out."""
    sizes = {}
    for name, view in model.abstraction.items():
        is_plain = name not in model.skills and not isinstance(view, SkillSpec | Select)
        if is_plain and (name in examples or not model.objects_from_label):
            with contextlib.suppress(Exception):
                sizes[name] = np.array(view(observation, examples.get(name)), object).size
    return sizes


def _skill_shape(model: SymbolicModel, name: str, probe: Probe) -> Any:
    view = model.abstraction.get(name)
    if name in model.skills:
        return "a skill of your own"
    if view is None:
        return "none"
    if isinstance(view, SkillSpec):
        partners = sorted(
            other
            for other, spec in model.abstraction.items()
            if other != name and view.shares_with(spec)
        )
        return f"{view.shape()}, shared with {', '.join(partners)}" if partners else view.shape()
    if isinstance(view, Select):
        return "values to select from"
    return f"{probe.view_sizes[name]} values" if name in probe.view_sizes else None
