"""`planrl train`: any of the learners on the user's own environment."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import planrl
from planrl.commands import learner_options, task_options
from planrl.commands.group_options import learning_options
from planrl.commands.session import Session, describe
from planrl.errors import InputError
from planrl.parallel.settings import LearningBudget

if TYPE_CHECKING:
    from planrl.commands.task import UserTask
    from planrl.experiments.results import Results
    from planrl.parallel.starting_agent import StartingAgent

_AGENTS = {"q": "QLearning", "sarsa": "Sarsa", "planq": "PlanQ", "hsmq": "HSMQ"}
_WITH_MODEL = "planq", "hsmq"
_DOMAIN = "repaired-domain.pddl"
_STEPS, _COMPILED_STEPS, _PLANQ_STEPS = 200_000, 2_000_000, 20_000

# With more states than this a table could not be filled, so `auto` generalises by tiles.
_MOST_TABULAR_STATES = 1_000_000


@click.command("train")
@click.argument("env")
@task_options.env_arguments_option
@click.option(
    "--agent",
    type=click.Choice(["auto", *_AGENTS]),
    default="auto",
    help="auto is planq given a model, q for discrete observations, and otherwise sarsa.",
)
@task_options.model_option
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    help="The budget, for each agent.  "
    f"[default: {_STEPS}; compiled, with no model: {_COMPILED_STEPS}; planq: {_PLANQ_STEPS}]",
)
@click.option("--seconds", type=float, help="A budget in time instead.")
@click.option(
    "--start",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A saved agent to go on from. Every agent starts with its knowledge and settings.",
)
@click.option("--compile", is_flag=True, help="Compile a toy-text environment from its table.")
@learner_options.all_options
@task_options.episodes_option
@task_options.max_steps_option
@learning_options()
def command(session: Session, env: str, **options: Any) -> None:
    """Learn in ENV: a Gymnasium id, or MODULE:ATTRIBUTE naming an environment or its maker.

    MODULE may be the path of a .py file. The agent is saved as agent.planrl in the --out folder,
    by default a new one in runs/. PlanQ also writes the domain there, with any repairs, as
    repaired-domain.pddl.
    """
    from planrl.commands.task import UserTask
    from planrl.commands.user_code import running_users_code
    from planrl.parallel.starting_agent import StartingAgent

    origin = StartingAgent(options["start"]) if options["start"] else None
    task = UserTask(env, options["env_arguments"], options["model"], compiled=options["compile"])
    with running_users_code(), session.task_files.recording(), task:
        recipe = _Recipe(task, session.seed, options, origin)
        study = session.study(
            recipe.make_agent, recipe.score, recipe.budget(), scope=recipe.scope, origin=origin
        )
        session.ensure_folder(_short_name(env))
        results = session.run(study, [_DOMAIN] * (recipe.kind == "planq"))
    if not results:
        return
    saved = results.agent_file and str(results.agent_file)
    fields = {
        "env": env,
        "agent": recipe.kind,
        "mean_return": results.mean("return"),
        "mean_episode_length": results.mean("episode_length"),
        "saved": saved,
    }
    rows = _rows(results)
    if "reward_per_step" in results.summary()["scores"]:
        fields |= {name: results.mean(name) for name in ("reward_per_step", "share_cut")}
    if recipe.kind == "planq" and isinstance(results.agent, planrl.PlanQ):
        repairs = results.agent.report().repairs
        rows |= {f"repair {number}": str(repair) for number, repair in enumerate(repairs, 1)}
        fields["repairs"] = list(map(dataclasses.asdict, repairs))
        _write_domain(results.agent.domain(), results)
    title = f"{_AGENTS[recipe.kind]} on {env}"
    session.report(results, title, {**rows, "agent": saved or "not saved"}, fields)


def _write_domain(text: str, results: "Results") -> None:
    from planrl.agents.archive import replacing

    try:
        if results.agent_file:
            with replacing(results.agent_file.with_name(_DOMAIN)) as file:
                file.write(text.encode())
    except InputError as error:
        results.failures.append(str(error))


def _short_name(env: str) -> str:
    """Return a folder's name for the task: `maze-make` for `tasks/maze.py:make`."""
    return "-".join(re.findall(r"\w+", re.sub(r".*[/\\]|\.py(?=:)", "", env)))[:50]


def _rows(results: "Results") -> dict[str, str]:
    scores = results.summary()["scores"]
    rows = {
        "greedy return": describe(scores["return"], ",.3f"),
        "greedy episode": describe(scores["episode_length"]),
    }
    if "share_cut" in scores and (share := results.mean("share_cut")):
        rows["cut short"] = f"{share:.0%} of the greedy episodes, which had not ended"
        rows["reward per step"] = describe(scores["reward_per_step"], ",.6g")
    return rows


class _Recipe:
    """Makes and scores the agents that the options ask for."""

    def __init__(
        self, task: "UserTask", seed: int, options: dict[str, Any], origin: "StartingAgent | None"
    ) -> None:
        self._task, self._first_seed, self._options = task, seed, options
        kind, model = options["agent"], options["model"]
        if origin and kind == "auto":
            kind = next((k for k, name in _AGENTS.items() if name == origin.header["agent"]), kind)
        self._inherited = origin.settings_for(_AGENTS.get(kind)) if origin else {}
        if kind != "auto" and bool(model) != (kind in _WITH_MODEL):
            raise InputError(f"--agent {kind} {'takes no' if model else 'needs a'} --model")
        self.kind = self._suitable_kind() if kind == "auto" else kind
        self._settings = learner_options.settings_for(self.kind, options)

    def budget(self) -> LearningBudget:
        steps, seconds = self._options["steps"], self._options["seconds"]
        return LearningBudget(
            self._usual_steps() if steps is None and seconds is None else steps, seconds
        )

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        from planrl.commands.user_code import running_users_code

        # Here too, since an exception that comes from a helper process has lost its traceback.
        with running_users_code(), self._task.scope():
            yield

    def make_agent(self, seed: int, rank: int) -> Any:
        env, model = self._task.make(seed, rank, is_first_run=seed == self._first_seed)
        given = {} if model is None else {"model": model}
        return getattr(planrl, _AGENTS[self.kind])(
            env, seed=seed, rank=rank, **given, **(self._inherited | self._settings)
        )

    def score(self, agent: Any, seed: int) -> dict[str, float]:
        # In its own environment, which its model may read and whose wrappers may have adapted.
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
            return _PLANQ_STEPS if self.kind == "planq" else _STEPS
        return _COMPILED_STEPS if compiled_core(self._task.first.env) else _STEPS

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
