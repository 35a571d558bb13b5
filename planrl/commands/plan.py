"""`planrl plan`: solve a PDDL problem."""

import time
import warnings
from typing import Any

import click

from planrl.commands.common import announce_compiling, json_option, print_json
from planrl.errors import LimitError

_ABOVE_ZERO = click.FloatRange(min=0, min_open=True)


@click.command("plan")
@click.argument("domain", type=click.Path())
@click.argument("problem", type=click.Path())
@click.option(
    "--planner",
    default="auto",
    metavar="NAME",
    help="auto, greedy, astar, graphplan, pyperplan, or up:NAME for a unified-planning engine.",
)
@click.option("--optimal", is_flag=True, help="Find a cheapest plan.")
@click.option("--time-limit", type=_ABOVE_ZERO, metavar="SECONDS", help="Give up after this long.")
@click.option(
    "--memory-limit",
    type=_ABOVE_ZERO,
    metavar="MB",
    help="Give up when grounding or search would store more than this.  [default: 4096]",
)
@json_option
def command(domain: str, problem: str, as_json: bool, **options: Any) -> None:
    """Find a plan for a PDDL domain and problem.

    Exits with 2 for a fault in the input, 3 if there is no plan, and 4 at a limit.
    """
    announce_compiling()
    from planrl.planning.notices import PlanningWarning
    from planrl.planning.solving import NoPlanError, plan

    start = time.perf_counter()

    warned: list[str] = []

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        warned.append(str(message))
        click.echo(f"Warning: {message}", err=True)

    def report(status: str, **results: Any) -> None:
        if as_json:
            seconds = time.perf_counter() - start
            outcome = {"status": status, "plan": None, "cost": None, **results}
            print_json({**outcome, "warnings": warned, "seconds": seconds})

    given = {name: value for name, value in options.items() if value is not None}
    try:
        with warnings.catch_warnings(action="always", category=PlanningWarning):
            warnings.showwarning = show_warning
            solution = plan(domain, problem, **given)
    except NoPlanError as error:
        undefined = {"undefined": error.undefined} if error.undefined else {}
        report("unsolvable", unreachable=error.unreachable, **undefined)
        raise
    except LimitError:
        report("limit")
        raise
    times = [list(map(float, timing)) for timing in solution.schedule]
    report("solved", plan=solution.plan, cost=solution.cost, **{"schedule": times} if times else {})
    if not as_json:
        click.echo(solution)
