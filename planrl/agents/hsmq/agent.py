"""The HSMQ agent, over PDDL operators or a hand-made hierarchy."""

import threading
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.base import Agent
from planrl.agents.hsmq import calls
from planrl.agents.hsmq.hierarchy import HandMade, Subtask
from planrl.agents.hsmq.nodes import Nodes, observe
from planrl.agents.hsmq.stream import HierarchyStream
from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.knowledge import Knowledge
from planrl.agents.symbolic.comparisons import BOUNDS
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.keyed_q import KeyedQ
from planrl.agents.symbolic.model import CompiledModel, Model, SkillSpec, SymbolicModel
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.starts import make_starts
from planrl.domains.adapter import Env
from planrl.domains.shapes import OBSERVATION_SHAPE
from planrl.domains.simulator import Simulator
from planrl.errors import InputError, UnsolvableError
from planrl.jit import Floats
from planrl.jit.rng import make_rng
from planrl.planning.pddl.model import Atom, to_pddl


class HSMQ(Agent):
    """Learns every level of a hierarchy at once, by hierarchical semi-Markov Q-learning.

    Args:
        env: A Gymnasium environment with discrete actions.
        model: The root `Subtask` of a hand-made hierarchy. Or a symbolic model: its operators are
            then the subtasks, and a root that sees the atoms and the goal chooses among them.
        seed: Fixes the agent and the environment. By default a random one.
        rank: The agent's place in a group.
        alpha: The step size.
        epsilon: The first rate of exploration, which falls linearly to zero.
        gamma: The discount.

    Raises:
        InputError: The model does not fit the environment, or needs what only PlanQ has.

    Example:
        agent = planrl.HSMQ(gymnasium.make("Taxi-v4"), model, seed=0).learn(100_000)
    """

    def __init__(
        self,
        env: Env,
        model: Model | Subtask,
        *,
        seed: int | None = None,
        rank: int = 0,
        alpha: float = 0.1,
        epsilon: float = 1.0,
        gamma: float = 0.9,
    ) -> None:
        super().__init__(env, seed, rank, flatten=isinstance(model, CompiledModel))
        self.model, self.rates = model, Hyperparameters(alpha, epsilon, gamma)
        self._ground = None if isinstance(model, Subtask) else GroundModel(model, env)
        if isinstance(model, Model):
            _check_features(model)
        reader, nodes, self._max_depth = self._make_nodes()
        self._task_key = reader.operators.task_key if isinstance(reader, Observer) else 0
        reader.watch(self.simulator)
        self._q = KeyedQ(len(nodes.children))
        self._calls = calls.CallStack(
            self._max_depth,
            nodes=nodes,
            q=self._q,
            starts=make_starts(),
            rng=self.rng,
            **self.settings(),
        )
        self._by_thread = threading.local()

    def advance(self, steps: int, total: int) -> None:
        calls.learn(self._calls, self.simulator, steps, total)

    def act(self, observation: Any, mask: Any = None) -> Any:
        return self._stream("act").act(observation, mask)

    def reset(self) -> None:
        super().reset()
        self._stream("act").reset()

    def new_stream(self) -> HierarchyStream:
        reader, nodes, max_depth = self._make_nodes()
        stack = calls.CallStack(
            max_depth,
            nodes=nodes,
            q=self._q,
            starts=self._calls.starts,
            rng=make_rng(self.group_seed),
        )
        return HierarchyStream(reader, stack, self.actions, self.masks, self.fair_lock)

    def values(self, observation: Any, mask: Any = None) -> Floats:
        """Return each action's value to the subtask that the root's greedy choices lead to here.

        Args:
            observation: As the environment gives it.
            mask: As for `act`.

        Returns:
            A value for each of `actions`. One that the mask forbids, or that is not among that
            subtask's children, has minus infinity.

        Example:
            best = agent.actions[agent.values(observation).argmax()]
        """
        return self._stream("values").values(observation, mask)

    def play(self, simulator: Simulator, steps: int) -> None:
        self._stream("play").play(simulator, steps)

    def knowledge(self) -> tuple[Knowledge, ...]:
        return (self._q.table,)

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self.rates, name) for name in ("alpha", "epsilon", "gamma")}

    def signature(self) -> dict[str, Any]:
        if self._ground:
            return {**self._ground.shape, "subtasks": "from PDDL"}
        assert isinstance(self.model, Subtask)
        subtasks = HandMade(self.model, self.actions).subtasks
        names = sorted(subtask.name for subtask in subtasks)
        sees_observations = any(subtask.abstraction is None for subtask in subtasks)
        shape = {OBSERVATION_SHAPE: None} if sees_observations else {}
        return {**super().signature(), "subtasks": " ".join(names), **shape}

    def state_dict(self) -> NamedArrays:
        probe = self._ground.probe.state_dict() if self._ground else {}
        return {**probe, "starts": self._calls.starts}

    def load_state_dict(self, saved: Arrays) -> None:
        self._calls.starts[:] = saved.take("starts", np.int64, self._calls.starts.shape)

    def resume_state(self) -> NamedArrays:
        running = self._calls
        return {
            "task_key": np.array(self._task_key),
            "frames": running.frames[: running.depth],
            "sums": running.sums[: running.depth],
        }

    def resume(self, saved: Arrays) -> None:
        running = self._calls
        self.simulator.running &= bool(saved.take("task_key", np.int64) == self._task_key)
        if not self.simulator.running:
            return
        frames = saved.take("frames", np.int64, (None, running.frames.shape[1]))
        node_count = running.nodes.root + 1 if self._ground else self._max_depth
        if (
            len(frames) > self._max_depth
            or not np.isin(frames[:, calls.NODE], range(node_count)).all()
        ):
            raise saved.damaged("it is running an unknown subtask")
        running.depth = len(frames)
        running.frames[: len(frames)] = frames
        running.sums[: len(frames)] = saved.take("sums", np.float64, (len(frames), 2))
        observe(running.nodes, True)

    def _make_nodes(self) -> tuple[Observer | HandMade, Nodes, int]:
        """Return a reader of observations, its nodes, and how deep calls among them can go."""
        if isinstance(self.model, Subtask):
            reader = HandMade(self.model, self.actions)
            return reader, reader.nodes, len(reader.subtasks)
        assert self._ground
        observer = self._ground.observer()
        operators = observer.operators
        widest = max(len(self.actions), len(operators.schemas))
        nodes = Nodes(
            root=len(operators.schemas),
            action_count=len(self.actions),
            children=np.zeros(widest),
            choices=np.zeros(widest),
            symbolic=observer.symbolic,
            operator_keys=operators.keys,
        )
        observer.check_goals = _refuse_goals
        return observer, nodes, 2

    def _stream(self, use: str) -> HierarchyStream:
        """Each thread has a stream for each `use`, so that none disturbs another."""
        streams: dict[str, HierarchyStream] = vars(self._by_thread)
        if use not in streams:
            streams[use] = self.new_stream()
        return streams[use]


def _check_features(model: Model) -> None:
    """Every node is a table, and the root's is over the atoms of a fixed set of objects."""
    if isinstance(model, SymbolicModel) and (
        model.skills or any(isinstance(view, SkillSpec) for view in model.abstraction.values())
    ):
        raise InputError("HSMQ learns tables, and so takes no Tiled, Spatial or skills; PlanQ does")
    if model.objects_from_label:
        raise InputError("HSMQ needs a problem file; PlanQ takes the objects from the label")
    if "numeric fluents" in model.problem.features:
        raise InputError("HSMQ cannot handle numeric fluents; PlanQ can")


def _refuse_goals(forms: set[Atom]) -> None:
    if any(form[0] in BOUNDS for form in forms):
        raise InputError("HSMQ cannot handle a goal with numeric fluents; PlanQ can")
    raise UnsolvableError(f"no plan reaches the goal {to_pddl(min(forms))}: no operator adds it")
