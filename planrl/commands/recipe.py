"""Turns `train`'s options into a study: which learner, for how long, and how it is scored."""

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import planrl
from planrl.commands import learner_options
from planrl.commands.session import Session
from planrl.commands.user_code import running_users_code
from planrl.errors import InputError
from planrl.parallel.settings import LearningBudget

if TYPE_CHECKING:
    from planrl.commands.task import UserTask
    from planrl.experiments.studies import Study
    from planrl.parallel.starting_agent import StartingAgent

AGENTS = {"q": "QLearning", "sarsa": "Sarsa", "planq": "PlanQ", "hsmq": "HSMQ"}
STEPS, COMPILED_STEPS, PLANQ_STEPS = 200_000, 2_000_000, 20_000
_WITH_MODEL = "planq", "hsmq"

# With more states than this a table could not be filled, so `auto` generalises by tiles.
_MOST_TABULAR_STATES = 1_000_000


@contextlib.contextmanager
def opened_recipe(session: Session, options: dict[str, Any]) -> Iterator["Recipe"]:
    """Import the user's task, and close it afterwards. Standard output is held back meanwhile."""
    from planrl.commands.task import UserTask
    from planrl.parallel.starting_agent import StartingAgent

    origin = StartingAgent(options["start"]) if options["start"] else None
    named = options["env"], options["env_arguments"], options["model"]
    task = UserTask(*named, compiled=options["compile"])
    with running_users_code(), session.task_files.recording(), task:
        yield Recipe(task, session.seed, options, origin)


class Recipe:
    """Makes and scores the agents that the options ask for."""

    def __init__(
        self, task: "UserTask", seed: int, options: dict[str, Any], origin: "StartingAgent | None"
    ) -> None:
        self._task, self._first_seed, self._options, self._origin = task, seed, options, origin
        kind, model = options["agent"], options["model"]
        if origin and kind == "auto":
            kind = next((k for k, name in AGENTS.items() if name == origin.header["agent"]), kind)
        self._inherited = origin.settings_for(AGENTS.get(kind)) if origin else {}
        if kind != "auto" and bool(model) != (kind in _WITH_MODEL):
            raise InputError(f"--agent {kind} {'takes no' if model else 'needs a'} --model")
        self.kind = self._suitable_kind() if kind == "auto" else kind
        self._settings = learner_options.settings_for(self.kind, options)

    def study(self, session: Session) -> "Study":
        steps, seconds = self._options["steps"], self._options["seconds"]
        if steps is None and seconds is None:
            steps = self._usual_steps()
        budget = LearningBudget(steps, seconds)
        return session.study(
            self._make_agent, self._score, budget, scope=self._scope, origin=self._origin
        )

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        # An exception loses its traceback on the way from a helper process, so catch it there.
        with running_users_code(), self._task.scope():
            yield

    def _make_agent(self, seed: int, rank: int) -> Any:
        env, model = self._task.make(seed, rank, is_first_run=seed == self._first_seed)
        given = {} if model is None else {"model": model}
        return getattr(planrl, AGENTS[self.kind])(
            env, seed=seed, rank=rank, **given, **(self._inherited | self._settings)
        )

    def _score(self, agent: Any, seed: int) -> dict[str, float]:
        # The agent plays in its own environment, since its model may read that very object and
        # its wrappers may have adapted.
        self._task.seed(agent.env, ("scoring", seed))
        played = planrl.evaluate(
            agent, None, self._options["episodes"], seed, self._options["max_steps"]
        )
        return {
            "return": played.mean_return,
            "episode_length": played.mean_length,
            "reward_per_step": played.reward_per_step,
            "share_cut": played.cut.mean(),
        }

    def _usual_steps(self) -> int:
        from planrl.domains.adapter import compiled_core

        if self.kind in _WITH_MODEL:
            return PLANQ_STEPS if self.kind == "planq" else STEPS
        return COMPILED_STEPS if compiled_core(self._task.first.env) else STEPS

    def _suitable_kind(self) -> str:
        from planrl.domains.spaces import Flattener

        env, model = self._task.first
        if model is not None:
            return "hsmq" if isinstance(model, planrl.Subtask) else "planq"
        space = Flattener(env.observation_space)
        states = math.prod((space.high - space.low + 1).tolist())
        # Tiles cannot generalise between the values of one category, however many there are.
        tabular = states <= _MOST_TABULAR_STATES or space.categorical.tolist() == [True]
        return "q" if space.discrete.all() and tabular else "sarsa"
