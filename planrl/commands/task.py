"""Makes the environments and models that a command line names, and closes the environments.

Nothing is copied: a label or a wrapper may read the very object that its module made. Where an
agent needs another such object, the module is imported again.
"""

import contextlib
import functools
import inspect
import uuid
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import click
import gymnasium

import planrl
import planrl.envs
from planrl.commands.generators import (
    find_generators,
    fixed_entropy,
    seed_generators,
)
from planrl.commands.user_code import REFERENCE, Importer, as_input_error
from planrl.domains.adapter import Env, compiled_core, numbered_actions
from planrl.errors import InputError
from planrl.parallel.worker_process import global_random_states, set_global_random_states

_SENT = (
    *("_name", "_arguments", "_model_name", "_compiled", "_filmed", "_importer"),
    *("_identity", "_is_shared", "_is_object", "_needs_own_import"),
)


class TaskCopy(NamedTuple):
    """What one agent needs."""

    env: Env
    model: Any
    """None without --model."""


class UserTask:
    """A context manager, which makes the `first` instance on entry and leaves nothing open.

    Args:
        name: A Gymnasium id, or a reference to an environment or to a function that makes one.
        arguments: For that function.
        model: A reference to a model, or to a function that makes one.
        compiled: Whether to compile the environment from its table.
        filmed: Whether it must render.
    """

    def __init__(
        self,
        name: str,
        arguments: Mapping[str, Any],
        model: str | None = None,
        *,
        compiled: bool = False,
        filmed: bool = False,
    ) -> None:
        self._name, self._arguments, self._model_name = name, arguments, model
        self._compiled, self._filmed = compiled, filmed
        self._importer, self._identity = Importer(), uuid.uuid4()
        self._begin()

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_in_worker, (self._identity, {name: getattr(self, name) for name in _SENT})

    def _begin(self) -> None:
        self._open = contextlib.ExitStack()
        self._made: weakref.WeakValueDictionary[int, Env] = weakref.WeakValueDictionary()
        self._is_first_unused = self._is_imported = False

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            undo.callback(self.__exit__)
            self.first = self._import_and_make()
            undo.pop_all()
        self._is_first_unused = True
        self._is_shared = compiled_core(self.first.env) is not None
        # Objects, a model's functions and generators belong to one import of their module.
        found = find_generators(self._modules)
        has_generators = any(not isinstance(each, gymnasium.Space) for each in found)
        self._is_object = not callable(self._maker)
        has_state = self._is_object or bool(self._model_name) or has_generators
        self._needs_own_import = ":" in self._name and has_state
        return self

    def __exit__(self, *exception: object) -> None:
        self._importer.forget()
        self._open.close()

    def make(self, seed: int, rank: int, is_first_run: bool) -> TaskCopy:
        """Return an instance for one agent, with random streams of its own. Call it in a `scope`.

        The first agent of the first run, which is the one that is saved, gets just the
        environment that a script or `planrl evaluate` would make.
        """
        if self._is_shared:
            if not self._is_imported:
                self.first = self._import_and_make()
            return self.first
        if self._is_first_unused:
            instance, self._is_first_unused = self.first, False
        elif self._needs_own_import:
            instance = self._import_and_make(installed_too=self._is_object)
        else:
            if not self._is_imported:
                self._import()
                self._adopt_import()
            if is_first_run and not rank:
                set_global_random_states(self._states_at_import)
            else:
                seed_generators(("making", seed, rank), ())
            env = self._call_maker()
            is_new = id(env.unwrapped) not in self._made
            instance = self._adopt(env) if is_new else self._import_and_make(installed_too=True)
        self.seed(instance.env, ("learning", seed, rank))
        return instance

    def seed(self, env: Env, key: object) -> None:
        """Give whatever `env` may draw from a stream that depends on `key` alone."""
        if not compiled_core(env):
            seed_generators(key, self._modules, env)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Close the environments of a run as it ends, in whichever process performs it."""
        try:
            yield
        finally:
            if not self._is_shared:
                self._open.close()

    def _import(self, installed_too: bool = False) -> None:
        self._importer.forget(installed_too)
        with fixed_entropy():  # so that a layout which is drawn at import is always the same one
            self._maker = self._find_maker()
        self._states_at_import, self._is_imported = global_random_states(), True

    def _import_and_make(self, installed_too: bool = False) -> TaskCopy:
        self._import(installed_too)
        env = self._call_maker()
        if id(env.unwrapped) in self._made:
            raise InputError(
                f"{self._name} is the same object each time, but every agent and run needs its "
                "own: name a function that makes a new one"
            )
        return self._adopt(env, is_new_import=True)

    def _adopt_import(self) -> None:
        self._model = self._find_model(self._model_name) if self._model_name else None
        self._modules = list(self._importer.modules().values())

    def _adopt(self, env: Env, is_new_import: bool = False) -> TaskCopy:
        self._made[id(env.unwrapped)] = env.unwrapped
        self._open.callback(_close, env)
        numbered_actions(env)  # refuses one that lacks a space
        if is_new_import:
            self._adopt_import()
        return TaskCopy(planrl.compile_table(env) if self._compiled else env, self._model)

    def _find_maker(self) -> Any:
        name = self._name
        if not REFERENCE.fullmatch(name):
            if name.endswith(".py") or Path(f"{name}.py").is_file():
                raise InputError(f"name the environment inside {name} too, as in {name}:make_env")
            if ":" in name:  # Gymnasium's own form, module:Id-v0
                self._importer.load(name.partition(":")[0], name)
            return functools.partial(gymnasium.make, name)
        found = self._importer.find(name)
        if isinstance(found, gymnasium.Env) and self._arguments:
            raise InputError(f"{name} is already made, so it takes no --env-arg")
        return found

    def _call_maker(self) -> Env:
        maker = self._maker
        rendering = {"render_mode": "rgb_array"} if self._filmed and _can_render(maker) else {}
        with as_input_error(f"cannot make {self._name}"):
            env = maker(**{**self._arguments, **rendering}) if callable(maker) else maker
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"{self._name}: expected an environment or a function for one, found {env!r}"
            )
        if self._filmed and not rendering:
            env.unwrapped.render_mode = "rgb_array"
        return env

    def _find_model(self, reference: str) -> Any:
        found = self._importer.find(reference)
        with as_input_error(f"cannot make {reference}"):
            model = found() if callable(found) else found
        if not isinstance(model, planrl.SymbolicModel | planrl.CompiledModel | planrl.Subtask):
            raise InputError(f"{reference}: expected a SymbolicModel or a Subtask, found {model!r}")
        return model


_copies: dict[uuid.UUID, UserTask] = {}


def _copy_in_worker(identity: uuid.UUID, state: dict[str, Any]) -> UserTask:
    """Return a task that imports its modules on first use. It is kept, with what it compiles."""
    if identity not in _copies:
        task = _copies[identity] = UserTask.__new__(UserTask)
        vars(task).update(state)
        task._begin()
    return _copies[identity]


def _close(env: Env) -> None:
    """A fault in tidying up must not cost the results."""
    try:
        with as_input_error("the environment did not close"):
            env.close()
    except InputError as error:
        click.echo(f"Warning: {error}", err=True)


def _can_render(maker: Any) -> bool:
    """Whether `maker` takes a `render_mode`."""
    try:
        inspect.signature(maker).bind_partial(render_mode=None)
    except (TypeError, ValueError):
        return False
    return True
