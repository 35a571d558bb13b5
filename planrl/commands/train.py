"""`planrl train`: any of the learners on the user's own environment."""

import math
from typing import TYPE_CHECKING, Any

import click

import planrl
from planrl.commands import environments
from planrl.commands.group_options import learning_options
from planrl.commands.session import Session, describe
from planrl.errors import InputError
from planrl.parallel.settings import Budget

if TYPE_CHECKING:
    from planrl.domains.adapter import Env

_AGENTS = {"q": "QLearning", "sarsa": "Sarsa", "planq": "PlanQ", "hsmq": "HSMQ"}
_WITH_MODEL = "planq", "hsmq"
_STEPS, _COMPILED_STEPS, _PLANQ_STEPS = 200_000, 2_000_000, 20_000

# With more states than this a table could not be filled, so `auto` generalises by tiles.
_MOST_TABULAR_STATES = 1_000_000


@click.command("train")
@click.argument("env")
@environments.env_arguments_option
@click.option(
    "--agent",
    type=click.Choice(["auto", *_AGENTS]),
    default="auto",
    help="auto is planq given a model, q for discrete observations, and otherwise sarsa.",
)
@environments.model_option
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    help="The budget, for each agent.  "
    f"[default: {_STEPS}; compiled, with no model: {_COMPILED_STEPS}; planq: {_PLANQ_STEPS}]",
)
@click.option("--seconds", type=float, help="A budget in time instead.")
@click.option("--compile", is_flag=True, help="Compile a toy-text environment from its table.")
@click.option("--alpha", type=float, help="First step size. Defaults depend on the agent.")
@click.option("--epsilon", type=float, help="First rate of exploration.")
@click.option("--gamma", type=float, help="Discount.")
@click.option("--lambda", "lambda_", type=float, help="Decay of sarsa's traces.")
@environments.episodes_option
@learning_options()
def command(session: Session, env: str, **options: Any) -> None:
    """Learn in ENV: a Gymnasium id, or MODULE:ATTRIBUTE naming an environment or its maker.

    MODULE may be the path of a .py file. With --out, the agent is saved as DIR/agent.planrl.
    """
    with environments.running_users_code():
        recipe = _Recipe(env, options)
        results = session.run(session.study(recipe.make_agent, recipe.score, recipe.budget()))
    if not results:
        return
    scores = results.summary()["scores"]
    saved = session.out and str(session.out / "agent.planrl")
    rows = {
        "greedy return": describe(scores["return"], ",.3f"),
        "greedy episode": describe(scores["episode_length"]),
        "agent": saved or "not saved; pass --out DIR to keep it",
    }
    fields = {
        "env": env,
        "agent": recipe.kind,
        "mean_return": results.mean("return"),
        "mean_episode_length": results.mean("episode_length"),
        "saved": saved,
    }
    session.report(results, f"{_AGENTS[recipe.kind]} on {env}", rows, fields)


class _Recipe:
    """Makes and scores the agents that the options ask for."""

    def __init__(self, env: str, options: dict[str, Any]) -> None:
        self._env, self._options = env, options
        kind, model = options["agent"], options["model"]
        if kind != "auto" and bool(model) != (kind in _WITH_MODEL):
            raise InputError(f"--agent {kind} {'takes no' if model else 'needs a'} --model")
        rates = "alpha", "epsilon", "gamma", "lambda_"
        self._arguments = {name: options[name] for name in rates if options[name] is not None}
        if model:
            self._arguments["model"] = environments.find_model(model)
        self.kind = self._suitable_kind() if kind == "auto" else kind
        if "lambda_" in self._arguments and self.kind != "sarsa":
            raise InputError(f"--lambda is for --agent sarsa, not {self.kind}")

    def budget(self) -> Budget:
        steps, seconds = self._options["steps"], self._options["seconds"]
        return Budget(self._usual_steps() if steps is None and seconds is None else steps, seconds)

    def make_agent(self, seed: int, rank: int) -> Any:
        kind = getattr(planrl, _AGENTS[self.kind])
        return kind(self._make_env(), seed=seed, rank=rank, **self._arguments)

    def score(self, agent: Any, seed: int) -> dict[str, float]:
        played = planrl.evaluate(agent, self._make_env(), self._options["episodes"], seed)
        return {"return": played.mean_return, "episode_length": played.mean_length}

    def _make_env(self) -> "Env":
        env = environments.make_env(self._env, self._options["env_arguments"])
        return planrl.compile_table(env) if self._options["compile"] else env

    def _usual_steps(self) -> int:
        from planrl.domains.adapter import compiled_core

        if self.kind in _WITH_MODEL:
            return _PLANQ_STEPS if self.kind == "planq" else _STEPS
        return _COMPILED_STEPS if compiled_core(self._make_env()) else _STEPS

    def _suitable_kind(self) -> str:
        from planrl.domains.spaces import Flattener

        if "model" in self._arguments:
            return "hsmq" if isinstance(self._arguments["model"], planrl.Subtask) else "planq"
        space = Flattener(self._make_env().observation_space)
        states = math.prod((space.high - space.low + 1).tolist())
        # Tiles cannot generalise between the values of one category, however many there are.
        tabular = states <= _MOST_TABULAR_STATES or space.categorical.tolist() == [True]
        return "q" if space.discrete.all() and tabular else "sarsa"
