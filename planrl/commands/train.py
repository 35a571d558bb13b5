"""`planrl train`: any of the learners on the user's own environment."""

import dataclasses
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import planrl
from planrl.commands import learner_options, task_options
from planrl.commands.common import option_set
from planrl.commands.group_options import learning_options
from planrl.commands.recipe import AGENTS, COMPILED_STEPS, PLANQ_STEPS, STEPS, opened_recipe
from planrl.commands.session import Session
from planrl.commands.summaries import describe
from planrl.errors import InputError

if TYPE_CHECKING:
    from planrl.experiments.results import Results

_DOMAIN = "repaired-domain.pddl"

study_options = option_set(
    click.argument("env"),
    task_options.env_arguments_option,
    click.option(
        "--agent",
        type=click.Choice(["auto", *AGENTS]),
        default="auto",
        help="auto is planq given a model, q for discrete observations, and otherwise sarsa.",
    ),
    task_options.model_option,
    click.option(
        "--steps",
        type=click.IntRange(min=1),
        help="The budget, for each agent.  "
        f"[default: {STEPS}; compiled, with no model: {COMPILED_STEPS}; planq: {PLANQ_STEPS}]",
    ),
    click.option("--seconds", type=float, help="A budget in time instead."),
    click.option(
        "--start",
        type=click.Path(path_type=Path),
        callback=task_options.agent_file,
        help="A saved agent, or its folder. Every agent starts with its knowledge and settings.",
    ),
    click.option("--compile", is_flag=True, help="Compile a toy-text environment from its table."),
    learner_options.all_options,
    task_options.episodes_option,
    task_options.max_steps_option,
)


@click.command("train")
@study_options
@learning_options()
def command(session: Session, **options: Any) -> None:
    """Learn in ENV: a Gymnasium id, or MODULE:ATTRIBUTE naming an environment or its maker.

    MODULE may be the path of a .py file. The agent is saved as agent.planrl in the --out folder,
    by default a new one in runs/. PlanQ also writes the domain there, with any repairs, as
    repaired-domain.pddl.
    """
    env = options["env"]
    with opened_recipe(session, options) as recipe:
        study = recipe.study(session)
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
    title = f"{AGENTS[recipe.kind]} on {env}"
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
