"""Leads the learner where its plans never would, to find out what an operator or the goal lacks.

To test a suspected precondition, the agent follows the plan that it would have with it. With no
suspect, it runs known operators to bring about an atom that has seldom been true, as width-based
search does. From there it wanders, since a skill has no reason to try again what failed before.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.planq.domain_learner import Experiment, Repair
from planrl.agents.planq.execution.planner import replanners
from planrl.agents.planq.repair.effects import adds_nothing
from planrl.agents.planq.repair.evidence import Evidence, Trial, as_tuples
from planrl.agents.planq.repair.prospect import present_state, reachable
from planrl.agents.planq.repair.repairs import MISSING_PRECONDITION
from planrl.agents.planq.repair.review import Doubt
from planrl.agents.planq.transition import IDLE
from planrl.agents.symbolic.facts import rename
from planrl.agents.symbolic.observer import Observer
from planrl.planning.pddl.model import Atom

# An aim is chosen this many times less often than an atom that nothing needs.
_NEEDED_WEIGHT, _IDLE_WEIGHT = 25.0, 0.2
# An atom is rare if it has held for less than this share of the steps.
_RARE_SHARE = 0.2
# Each time that an atom is aimed for counts as this many steps in which it held.
_EXPOSURE_PER_AIM = 50
# A search for novelty asks the planner for a route to this many aims at most.
_MOST_ROUTES = 16
# The least steps between two searches for novelty, while the skill in doubt may yet succeed.
_PAUSE_STEPS = 250

Aim = tuple[Atom, ...]

PlanWith = Callable[[Repair], list[Atom] | None]
"""Gives the plan from the present state if the domain had one more repair."""


class Experimenter:
    """An experiment under way has either a `hypothesis` or an `aim`."""

    def __init__(self, observer: Observer, planner: str, plan_with: PlanWith) -> None:
        self._observer, self._plan_with = observer, plan_with
        self._replanners = replanners(planner)
        self.doubts: dict[str, Doubt] = {}
        self._failed: set[str] = set()  # the schemas whose last trial went wrong
        self._hypothesis: Repair | None = None
        self._aim: Aim = ()
        self._exposure: Counter[Atom] = Counter()  # the steps for which each atom has lately held
        self._aimed: Counter[Aim] = Counter()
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

    def note(self, trial: Trial) -> bool:
        """Return whether the trial was a success that the next review should not wait to see.

        Only a failure calls for an experiment, so attempts with and without one take turns.
        """
        name, doubt = trial.operator[0], self.doubts.get(trial.operator[0], Doubt())
        self._failed = self._failed - {name} if trial.went_well else self._failed | {name}
        if trial.achieved and doubt.is_unproven:
            self.doubts[name] = Doubt(doubt.suspects)
        return trial.achieved and doubt != Doubt()

    def probe(self, operator: Atom, now: int) -> None:
        """Experiment before an operator begins, if it is in doubt. The suspects take turns."""
        name = operator[0]
        if name not in self._failed or name not in self.doubts:
            return
        self._failed -= {name}
        suspects, is_unproven, is_exhausted = self.doubts[name]
        if is_exhausted or (is_unproven and now >= self._next_at):
            self.seek_novelty(now, name, only_rare=not is_exhausted)
        for turn, pddl in enumerate(suspects, 1):
            hypothesis = Repair(MISSING_PRECONDITION, name, pddl)
            plan = self._plan_with(hypothesis) or []
            if any(step[0] == name for step in plan) and operator != plan[0]:
                self.doubts[name] = Doubt((*suspects[turn:], *suspects[:turn]))
                self._hypothesis, self._began = hypothesis, now
                return

    def seek_novelty(self, now: int, avoiding: str = "", only_rare: bool = False) -> None:
        """Aim for the rarest atoms that are within reach, `avoiding` a schema."""
        weights = self._aims(avoiding)
        self._next_at = now + _PAUSE_STEPS
        exposure = {aim: min(self._exposure[atom] for atom in aim) for aim in weights}
        most = self._exposure[()] * _RARE_SHARE if only_rare else math.inf
        rare = [aim for aim in weights if exposure[aim] < most]
        rare.sort(
            key=lambda a: weights[a] * (exposure[a] + _EXPOSURE_PER_AIM * (1 + self._aimed[a]))
        )
        for aim in rare[:_MOST_ROUTES]:
            self._aim, self._began = aim, now
            self._aimed[aim] += 1
            if self._step_to_aim() != IDLE:
                return
        self.stop()

    def _aims(self, avoiding: str) -> dict[Aim, float]:
        """Return what could be aimed for, each with a weight that is lower the likelier it helps.

        The user put each atom and operator in for a reason. So the likeliest lack is an atom that
        nothing needs, or the effect of an operator that adds nothing.
        """
        observer, strips = self._observer, self._observer.operators.strips
        reached, holds = reachable(observer, avoiding), observer.symbolic.holds
        ids = np.flatnonzero((reached & ~holds)[: strips.positive_count])
        is_needed = np.isin(ids, np.append(strips.preconditions, observer.labeller.goal.get()))
        weights = np.where(is_needed, _NEEDED_WEIGHT, 1.0).tolist()
        aims: dict[Aim, float] = {
            (observer.atom(a),): w for a, w in zip(ids.tolist(), weights, strict=True)
        }
        starts, problem = strips.precondition_starts, observer.groundings.problem
        idle = [schema.name for schema in problem.schemas if adds_nothing(schema)]
        for operator in np.flatnonzero(observer.operators.of_schemas(idle)).tolist():
            needed = strips.preconditions[starts[operator] : starts[operator + 1]]
            needed = needed[needed < strips.positive_count]
            if reached[needed].all() and not holds[needed].all():
                aims[tuple(map(observer.atom, needed.tolist()))] = _IDLE_WEIGHT
        return aims

    def steer(self, now: int, longest: int) -> Experiment | None:
        """Return the experiment's next operator, IDLE at its aim, or None if there is no more."""
        if not self.is_busy:
            return None
        operator = IDLE
        if now - self._began < longest:
            operator = self._step_to_aim() if self._aim else self._step_of_hypothesis()
        if operator == IDLE:
            has_arrived = bool(self._aim) and self._observer.situation()[0].issuperset(self._aim)
            self._next_at += now - self._began + longest * has_arrived
            self.stop()
            if not has_arrived:
                return None
        # The operators that only set the experiment up take the best way that they know.
        return Experiment(operator, may_explore=not self.is_busy)

    def _step_to_aim(self) -> int:
        observer = self._observer
        ids, slots = observer.operators.task.atom_ids, observer.roster.slots
        atoms = [ids.get(rename(atom, slots)) for atom in self._aim]
        if None in atoms:
            return IDLE
        goal = np.sort(np.array(atoms, np.int32))
        steps = self._replanners(observer.operators).solve(present_state(observer), goal)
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

    def resume_state(self) -> dict[str, Any]:
        return {
            "doubts": self.doubts,
            "failed": sorted(self._failed),
            "hypothesis": self._hypothesis and dataclasses.astuple(self._hypothesis)[:3],
            "aim": self._aim,
            "counts": [sorted(part.items(), key=repr) for part in (self._exposure, self._aimed)],
            "times": [self._began, self._next_at],
        }

    def resume(self, saved: dict[str, Any]) -> None:
        self.doubts = {name: Doubt(*as_tuples(doubt)) for name, doubt in saved["doubts"].items()}
        self._failed = set(saved["failed"])
        self._aim = tuple(tuple(map(str, atom)) for atom in saved["aim"])
        self._hypothesis = None
        if saved["hypothesis"]:
            kind, operator, pddl = map(str, saved["hypothesis"])
            self._hypothesis = Repair(kind, operator, pddl)
        self._exposure, self._aimed = (
            Counter({atom: int(count) for atom, count in part})
            for part in as_tuples(saved["counts"])
        )
        self._began, self._next_at = map(int, saved["times"])
