"""`planrl budget`: takes another command's study, and searches for the least budget it needs."""

import copy
import dataclasses
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from planrl.commands import parallel, planq, train
from planrl.commands.common import duration
from planrl.commands.session import Session
from planrl.errors import InputError
from planrl.parallel.settings import LearningBudget

if TYPE_CHECKING:
    from planrl.experiments.budgets import LeastBudget
    from planrl.experiments.studies import Study

_RUNS = 20

_TARGET = click.Option(
    ["--target"],
    type=float,
    help="The median episode length, optimality or return to reach. The built-in tasks have "
    "defaults.",
)


@dataclasses.dataclass
class _Searching(Session):
    """Stands in for a command's session: searches where that would learn, and then reports."""

    target: float | None = None
    _found: "LeastBudget | None" = None

    def ensure_folder(self, name: str) -> None:
        """A search keeps no agent."""

    def run(self, study: "Study", files: Iterable[str] = ()) -> None:
        from planrl.experiments.budgets import least_budget
        from planrl.experiments.runner import Runner

        options = click.get_current_context().params
        if options["steps"] is None and options.get("seconds") is None:
            study = study.changed(
                budget=LearningBudget(parallel.HEADROOM * (study.budget.steps or 0))
            )
        self._study = study = study.placed()
        self.target = study.target if self.target is None else self.target
        if self.target is None:
            raise InputError("this task has no usual target: give one with --target")
        folder = self.folder(group=study.group)
        with self.progress("Searching") as show:
            runner = Runner(folder, processes=self.processes, progress=show)
            self._found = least_budget(study, self.target, runner)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if self._found and self.is_root:
            self._stack.callback(self._report, self._found)
        super().__exit__(kind, error, traceback)

    def _report(self, found: "LeastBudget") -> None:
        group, timed = self._study.group, self._study.budget.seconds
        group = dataclasses.replace(group, transport=found.trial.transport or group.transport)
        unit = "seconds" if timed else "steps"
        label = f"{'simulated ' * bool(group.network)}seconds" if timed else "steps per agent"
        fields = {
            unit: found.budget,
            "interval": [found.low, found.high],
            "target": self.target,
            **{name: getattr(group, name) for name in ("agents", "method", "transport")},
            "clock": "simulated" if group.network else "real",
            "runs": self.runs,
            "period": found.trial.period,
            "message_size": found.trial.message_size,
            "trials": [vars(trial) for trial in found.trials],
        }
        budget, low, high = (
            "unknown" if value is None else duration(value) if timed else f"{value:,}"
            for value in (found.budget, found.low, found.high)
        )
        rows = {
            label: f"{budget} (95%: {low} to {high})",
            "runs on target": f"{found.trial.hits} of {self.runs}",
        }
        if group.agents != 1:
            rows["group"] = f"{group.agents} agents, {group.method}, {group.transport}"
        title = f"Least budget for a median of {self.target:g}"
        line = {
            "x_label": label,
            "y_label": "share of the runs on target",
            "x": [trial.budget for trial in found.trials],
            "y": [trial.hits / len(trial.scores) for trial in found.trials],
        }
        self.publish(title, rows, fields, {title: {"": line}})


def _searching(learn: click.Command) -> dict[str, Any]:
    """Return the parameters and the callback of a command that searches with `learn`'s study."""

    def search(target: float | None, **options: Any) -> None:
        context = click.get_current_context()
        if not context.invoked_subcommand:
            assert learn.callback
            learn.callback(session_class=functools.partial(_Searching, target=target), **options)
        elif any(context.get_parameter_source(name) == _TYPED for name in context.params):
            raise click.UsageError(f"options go after `{context.invoked_subcommand}`")

    params = [copy.copy(param) for param in learn.params if param.name != "compare"]
    next(param for param in params if param.name == "runs").default = _RUNS
    return {"params": [_TARGET, *params], "callback": search}


_TYPED = click.core.ParameterSource.COMMANDLINE

command = click.Group(
    "budget",
    [
        click.Command(
            learn.name, help=f"Search as `{learn.name}` would learn.", **_searching(learn)
        )
        for learn in (planq.command, train.command)
    ],
    invoke_without_command=True,
    subcommand_metavar="[planq|train ...]",
    help="Find the least steps, or with --seconds the least time, that reach a target.\n\n"
    "The options are those of `parallel`, or of the command that follows. --steps or --seconds is "
    "the largest budget to try: by default four times the usual steps.",
    **_searching(parallel.command),
)
