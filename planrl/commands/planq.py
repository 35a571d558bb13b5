"""`planrl planq`: planning and learning on the region grid."""

from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from planrl.commands.common import duration, option_set
from planrl.commands.group_options import learning_options
from planrl.commands.session import Session
from planrl.commands.summaries import describe
from planrl.errors import InputError
from planrl.parallel.settings import LearningBudget

if TYPE_CHECKING:
    from planrl.experiments.results import Results
    from planrl.experiments.studies import Study

_TITLES = {"planq": "PlanQ", "hsmq": "HSMQ", "q": "Q-learning"}
_NOT_FOR = {
    "planq": (),
    "hsmq": ("planner", "classic"),
    "q": ("planner", "classic", "encoding", "no_abstraction"),
}

study_options = option_set(
    click.option("--nr", type=click.IntRange(2, 100_000), default=6, help="Regions along a side."),
    click.option(
        "--ng", type=click.IntRange(1, 200), default=5, help="Cells along a region's side."
    ),
    click.option(
        "--steps",
        type=click.IntRange(min=1),
        help="The budget, for each agent.  [default: 10,000, or more as the agent needs]",
    ),
    click.option("--agent", type=click.Choice(list(_TITLES)), default="planq"),
    click.option(
        "--planner", default="auto", help="auto, greedy, graphplan, astar, pyperplan or up:NAME."
    ),
    click.option("--encoding", type=click.Choice(["successor", "adjacency"]), default="successor"),
    click.option("--classic", is_flag=True, help="The thesis' learner: Q-learning, with no costs."),
    click.option("--no-abstraction", is_flag=True, help="Operators see the whole state."),
)


def study_of(session: Session, steps: int | None, no_abstraction: bool, **options: Any) -> "Study":
    """Return the study that the `study_options` ask for."""
    from planrl.experiments.regions import TARGET, RegionSetup

    _refuse_unused_options(options["agent"])
    setup = RegionSetup(abstraction=not no_abstraction, **options)
    budget = LearningBudget(steps or setup.usual_steps)
    return session.study(
        setup.make_agent, setup.score, budget, target=TARGET, curve="optimality", probe=setup.probe
    )


@click.command("planq")
@study_options
@learning_options()
def command(session: Session, **options: Any) -> None:
    """Learn to cross a grid of regions with PlanQ, HSMQ or flat Q-learning.

    Optimality is the fewest steps possible over the steps taken, on 200 greedy trips.
    """
    from planrl.domains.region_grid.env import RegionGrid

    results = session.run(study_of(session, **options), files=["policy-*.png"])
    if not results:
        return
    nr, ng = options["nr"], options["ng"]
    title = f"{_TITLES[options['agent']]} on {nr:,} x {nr:,} regions of {ng} x {ng} cells"
    session.report(results, title, *_figures(results))
    if session.out and results.agent:
        from planrl.experiments.region_pictures import draw_policies

        draw_policies(results.agent, RegionGrid(nr, ng), session.out)


def _refuse_unused_options(agent: str) -> None:
    for name in _NOT_FOR[agent]:
        if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
            raise InputError(f"--{name.replace('_', '-')} means nothing to --agent {agent}")


def _figures(results: "Results") -> tuple[dict[str, str], dict[str, Any]]:
    """Return the rows for a person and the fields for JSON."""
    scores = results.summary()["scores"]
    rows = {"optimality": describe(scores["optimality"], ".3f")}
    plans, slowest = 0, 0.0
    if "plans" in scores:
        plans, slowest = round(results.mean("plans")), max(scores["slowest_plan_seconds"]["runs"])
        rows |= {"plans made": f"{plans:,}", "slowest plan": duration(slowest)}
    optimality = results.mean("optimality")
    return rows, {"optimality": optimality, "plans": plans, "slowest_plan_seconds": slowest}
