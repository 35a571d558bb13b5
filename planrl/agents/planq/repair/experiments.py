"""Leads the learner where its plans never would, to find out what an operator or the goal lacks.

To test a suspected precondition, the agent follows the plan that it would have with it. With no
suspect, it runs known operators to bring about an atom that has seldom been true, as width-based
search does. From there it wanders, since a skill has no reason to try again what failed before.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.execution.executor import PlanExecutor, begin
from planrl.agents.planq.execution.planning import PlanMaker
from planrl.agents.planq.repair.evidence import Evidence, Trial, as_tuples
from planrl.agents.planq.repair.prospect import reachable
from planrl.agents.planq.repair.repairs import MISSING_PRECONDITION, Repair
from planrl.agents.planq.repair.review import Doubt
from planrl.agents.planq.skills.interface import ANYWHERE, IDLE
from planrl.agents.symbolic.facts import rename
from planrl.agents.symbolic.observer import Observer
from planrl.planning.pddl.model import Atom

PlanWith = Callable[[Repair], list[Atom] | None]
"""Gives the plan from the present state if the domain had one more repair."""


class Experimenter:
    """An experiment under way has either a `hypothesis` or an `aim`."""

    def __init__(
        self,
        observer: Observer,
        executor: PlanExecutor,
        plan_maker: PlanMaker,
        constants: Constants,
        plan_with: PlanWith,
    ) -> None:
        self._observer, self._executor, self._plan_maker = observer, executor, plan_maker
        self._constants, self._plan_with = constants, plan_with
        self.doubts: dict[str, Doubt] = {}
        self._failed: set[str] = set()  # the schemas whose last trial went wrong
        self._hypothesis: Repair | None = None
        self._aim: Atom = ()
        self._exposure: Counter[Atom] = Counter()  # the steps for which each atom has lately held
        self._aimed: Counter[Atom] = Counter()
        self._began = self._next_at = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._hypothesis or self._aim)

    def stop(self) -> None:
        self._hypothesis, self._aim = None, ()

    def measure_exposure(self, evidence: Evidence) -> None:
        """The empty tuple stands for all steps."""
        self._exposure = Counter()
        for leg in evidence.legs():
            self._exposure.update(dict.fromkeys([*leg.before, ()], leg.steps))

    def note(self, trial: Trial) -> None:
        """Only a failure calls for an experiment, so attempts with and without one take turns."""
        name = trial.operator[0]
        self._failed = self._failed - {name} if trial.went_well else self._failed | {name}
        if trial.achieved and name in self.doubts:
            self.doubts[name] = self.doubts[name]._replace(is_unproven=False)

    def probe(self, operator: Atom, now: int) -> None:
        """Experiment before an operator begins, if it is in doubt. The suspects take turns."""
        name = operator[0]
        if name not in self._failed or name not in self.doubts:
            return
        self._failed -= {name}
        suspects, is_unproven = self.doubts[name]
        if is_unproven and now >= self._next_at:
            self.seek_novelty(now, avoiding=name)
        for turn, pddl in enumerate(suspects, 1):
            hypothesis = Repair(MISSING_PRECONDITION, name, pddl)
            plan = self._plan_with(hypothesis) or []
            if any(step[0] == name for step in plan) and operator != plan[0]:
                self.doubts[name] = Doubt((*suspects[turn:], *suspects[:turn]))
                self._hypothesis, self._began = hypothesis, now
                return

    def seek_novelty(self, now: int, avoiding: str = "") -> None:
        """Aim for the rarest atom within reach. `avoiding` a schema, it must be rare indeed."""
        observer, constants, exposure = self._observer, self._constants, self._exposure
        self._next_at = now + int(constants.overrun * constants.patience)
        ids = np.flatnonzero(reachable(observer, avoiding) & ~observer.symbolic.holds)
        strips = observer.operators.strips
        ids = ids[ids < strips.positive_count]
        # The user put each atom in for a reason, so one that nothing needs is the likeliest lack.
        is_needed = np.isin(ids, np.append(strips.preconditions, observer.labeller.goal.get()))
        weights = np.where(is_needed, constants.overrun**2, 1.0)
        atoms = dict(zip(map(observer.atom, ids.tolist()), weights.tolist(), strict=True))
        rare = [a for a in atoms if not avoiding or exposure[a] * constants.overrun < exposure[()]]
        rare.sort(
            key=lambda a: atoms[a] * (exposure[a] + constants.patience * (1 + self._aimed[a]))
        )
        for atom in rare[: constants.longest_plan]:
            self._aim, self._began = atom, now
            self._aimed[atom] += 1
            if self._step_to_aim() != IDLE:
                return
        self.stop()

    def steer(self, now: int, longest: int) -> bool:
        """Begin the experiment's next operator, or its wandering. Return whether it goes on."""
        if not self.is_busy:
            return False
        operator = IDLE
        if now - self._began < longest:
            operator = self._step_to_aim() if self._aim else self._step_of_hypothesis()
        if operator == IDLE:
            has_arrived = self._aim in self._observer.situation()[0]
            self._next_at += now - self._began + longest * has_arrived
            self.stop()
            if self._executor.dead_end or not has_arrived:
                return False
        executor = self._executor
        executor.plan.adopt(np.array([operator] * (operator != IDLE), np.int32))
        executor.attempt.ending, executor.foreseen_key = ANYWHERE, 0
        begin(executor, operator)
        return True

    def _step_to_aim(self) -> int:
        observer = self._observer
        atom = observer.operators.task.atom_ids.get(rename(self._aim, observer.roster.slots))
        steps = None if atom is None else self._plan_maker.route_to(np.array([atom], np.int32))
        return int(steps[0]) if steps is not None and len(steps) else IDLE

    def _step_of_hypothesis(self) -> int:
        """The experiment ends with an attempt at the operator that is in doubt."""
        assert self._hypothesis
        name, plan = self._hypothesis.operator, self._plan_with(self._hypothesis) or []
        if not any(step[0] == name for step in plan):
            return IDLE
        if plan[0][0] == name:
            self.stop()
        first, observer = (plan[0][0], plan[0][1:]), self._observer
        applicable = observer.symbolic.applicable.get().tolist()
        return next((each for each in applicable if observer.operator(each) == first), IDLE)

    def to_json(self) -> dict[str, Any]:
        return {
            "doubts": self.doubts,
            "failed": sorted(self._failed),
            "hypothesis": self._hypothesis and dataclasses.astuple(self._hypothesis),
            "aim": self._aim,
            "counts": [sorted(part.items(), key=repr) for part in (self._exposure, self._aimed)],
            "times": [self._began, self._next_at],
        }

    def load_json(self, saved: dict[str, Any]) -> None:
        self.doubts = {name: Doubt(*as_tuples(doubt)) for name, doubt in saved["doubts"].items()}
        self._failed, self._aim = set(saved["failed"]), tuple(map(str, saved["aim"]))
        self._hypothesis = saved["hypothesis"] and Repair(*map(str, saved["hypothesis"]))
        self._exposure, self._aimed = (
            Counter({atom: int(count) for atom, count in part})
            for part in as_tuples(saved["counts"])
        )
        self._began, self._next_at = map(int, saved["times"])
