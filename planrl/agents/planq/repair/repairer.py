"""Periodically tests the domain against recorded transitions, and returns it repaired."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.domain_learner import Domain, DomainLearner, Experiment, Repair
from planrl.agents.planq.execution.planner import no_plan_error
from planrl.agents.planq.repair.discovery import possible_names
from planrl.agents.planq.repair.domains import Domains
from planrl.agents.planq.repair.draft import Draft
from planrl.agents.planq.repair.evidence import Start
from planrl.agents.planq.repair.experiments import Experimenter
from planrl.agents.planq.repair.judging import Outcome, judge
from planrl.agents.planq.repair.ledger import Ledger
from planrl.agents.planq.repair.recorder import EvidenceRecorder
from planrl.agents.planq.repair.repairs import (
    MISSING_OPERATOR,
    Repairs,
    fitting,
    in_order,
    repaired,
    versions,
)
from planrl.agents.planq.repair.review import Doubt, correct_effects, is_troubled, mend, recheck
from planrl.agents.planq.repair.schedule import Schedule
from planrl.agents.planq.repair.unsolvable import find_way
from planrl.agents.planq.repair.wandering import Wanderer
from planrl.agents.planq.saved_task import reading
from planrl.agents.planq.skills.interface import Skill
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.transition import IDLE, AttemptResult, Transition
from planrl.agents.symbolic.labelling import fingerprint
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.scope import to_json
from planrl.planning.pddl.model import Atom, to_pddl

# The steps that an experiment may take to be set up, and then again to wander, if there is a plan.
_EXPERIMENT_STEPS = 250
# Where the label gives the objects, a start with no plan is a mistake only after this many steps.
_WAIT_FOR_OBJECTS_STEPS = 2500
_ATOMS_NAMED = 8


@dataclass
class _Situation:
    """How the learner stands, as of the last event."""

    has_plan: bool = True  # there has been a plan since the goal was set
    planned_at: int = 0  # the last step at which that was so
    attempt_began_at: int = 0
    is_experimenting: bool = False  # the running operator, or the wandering, is no part of a plan
    may_experiment: bool = False  # an event has been recorded since that was last considered


class Repairer(DomainLearner):
    """Makes the repairs that docs/repair.md describes.

    Args:
        agent: Gives the count of steps, the actions and the random numbers.
        observer: Shows the learning agent's observations.
        skills: They tell how thoroughly each schema has been tried.
        planner: The name of the planner that finds the routes of experiments.
        may_add_operators: Whether some skill could learn a new schema.
    """

    def __init__(
        self,
        agent: Agent,
        observer: Observer,
        skills: Sequence[Skill],
        planner: str,
        may_add_operators: bool,
    ) -> None:
        self._simulator, self._observer, self._skills = agent.simulator, observer, skills
        self._declared = observer.groundings.problem
        self._objects_come = observer.groundings.model.objects_from_label
        # A compiled abstraction serves every schema, and knows only those that were declared.
        self._may_add_operators = may_add_operators and not observer.labeller.has_view
        self.repairs: Repairs = ()
        self._ledger, self._recorder = Ledger(), EvidenceRecorder(observer)
        self._schedule, self._situation = Schedule(), _Situation()
        self._experimenter = Experimenter(observer, planner, self._plan_with)
        self._wanderer = Wanderer(agent.simulator.action_count, agent.rng)
        self._made: Domains | None = None

    def begin_episode(self, has_plan: bool) -> None:
        situation, now = self._situation, self._simulator.steps
        situation.is_experimenting = False
        self._recorder.lose_track()
        self._experimenter.stop()
        self._take_event(Outcome(), has_plan, is_new_episode=True)
        if situation.may_experiment and self._is_lost():
            self._experimenter.seek_novelty(now)

    def observe(
        self, transition: Transition, result: AttemptResult | None, symbols: Symbols, has_plan: bool
    ) -> None:
        situation, schedule = self._situation, self._schedule
        outcome = judge(transition, result, symbols.graph)
        if outcome.failed or outcome.upset:
            schedule.note_failure(self._simulator.steps - situation.attempt_began_at)
        # Where the label gives the objects, it shows only part of the world, and surprises abound.
        if outcome.surprised and not self._objects_come:
            schedule.surprises += 1
        if result is not None or self._observer.labeller.goal_changed:
            situation.is_experimenting = False
        self._take_event(outcome, has_plan, is_new_episode=False)

    def _take_event(self, outcome: Outcome, has_plan: bool, is_new_episode: bool) -> None:
        situation, schedule, recorder = self._situation, self._schedule, self._recorder
        now = self._simulator.steps
        situation.has_plan, situation.may_experiment = has_plan, schedule.credit > 0
        if has_plan:
            situation.planned_at = now
        if schedule.credit <= 0:
            return
        schedule.credit -= 1
        recorder.note_plan(has_plan, is_new_episode)
        is_new = (situation.is_experimenting or not has_plan) and recorder.note_atoms()
        trial = recorder.record(outcome, now)
        if (trial and self._experimenter.note(trial)) or is_new:
            schedule.review_soon(now)
        if outcome.ended or not schedule.credit:
            recorder.lose_track()

    def experiment(self, operator: int) -> Experiment | None:
        situation, now = self._situation, self._simulator.steps
        chosen = None
        if situation.is_experimenting:
            # An experiment's operator runs to its end, so this is its wandering.
            chosen = Experiment(IDLE)
        elif situation.may_experiment:
            chosen = self._next_experiment(operator, now)
        situation.is_experimenting, situation.may_experiment = chosen is not None, False
        situation.attempt_began_at = now
        running = chosen.operator if chosen else operator
        if self._schedule.credit > 0 and (running != IDLE or not self._recorder.is_tracking):
            self._recorder.begin_attempt(running, now)
        return chosen

    def _next_experiment(self, operator: int, now: int) -> Experiment | None:
        experimenter, is_lost = self._experimenter, self._is_lost()
        if experimenter.doubts and not experimenter.is_busy and operator != IDLE:
            experimenter.probe(self._recorder.name_of(operator), now)
        longest = self._schedule.period(now) if is_lost else _EXPERIMENT_STEPS
        chosen = experimenter.steer(now, longest)
        arrived = chosen is not None and chosen.operator == IDLE
        # With no plan the agent wanders anyway, and must be free to take up one that appears.
        if arrived and (operator == IDLE or not self._situation.has_plan):
            chosen, arrived = None, False
        self.most_idle_steps = longest if is_lost or arrived else DomainLearner.most_idle_steps
        return chosen

    def wander(self) -> int | None:
        situation = self._situation
        self._schedule.wasted += not situation.has_plan
        if self._simulator.action_count and (situation.is_experimenting or self._is_lost()):
            return self._wanderer.choose(fingerprint(self._observer.labeller))
        return None

    @property
    def _domains(self) -> Domains:
        static = self._observer.operators.task.static_predicates
        if self._made is None or self._made.static_predicates != static:
            self._made = Domains(self._observer)
        return self._made

    def _plan_with(self, repair: Repair) -> list[Atom] | None:
        start = Start(self._recorder.state(), self._recorder.goal())
        prospect = self._domains.prospect(in_order([*self.repairs, repair]))
        return prospect.plan(start, repair.operator)

    def _is_lost(self) -> bool:
        return not self._situation.has_plan and self._needs_a_plan()

    def _needs_a_plan(self) -> bool:
        """Whether a start with no plan means a mistake. It need not if objects come into sight."""
        if not self._objects_come:
            return True
        return self._simulator.steps >= _WAIT_FOR_OBJECTS_STEPS and not self._recorder.news_helps

    def review(self) -> Domain | None:
        schedule, now = self._schedule, self._simulator.steps
        if now < schedule.review_at:
            return None
        was_surprised = schedule.surprises > 0
        schedule.note_review(now, bool(self.repairs))
        repairs = self._reviewed_repairs(was_surprised)
        if repairs == self.repairs:
            return None
        made = [repair for repair in repairs if repair not in self.repairs]
        self._ledger.write(made, [old for old in self.repairs if old not in repairs])
        return self._follow_ledger()

    def _reviewed_repairs(self, was_surprised: bool) -> Repairs:
        evidence, doubts = self._recorder.evidence, self._experimenter.doubts
        failing, self._recorder.failing = sorted(self._recorder.failing), set()
        names = [n for n in failing if is_troubled(evidence.trials(n), doubts.get(n, Doubt()))]
        is_stuck = not all(evidence.starts.values()) and self._needs_a_plan()
        if not (names or is_stuck or was_surprised or self.repairs):
            return self.repairs
        draft = Draft(self._domains, evidence, self.repairs)
        recheck(draft)
        if is_stuck:
            find_way(draft, self._may_add_operators)
        for name in names:
            tries = max(skill.mean_tries(name) for skill in self._skills if name in skill.names)
            doubts[name] = mend(draft, name, tries)
        if was_surprised and not is_stuck and draft.repairs == self.repairs:
            correct_effects(draft)
        if names or is_stuck:
            self._experimenter.measure_exposure(evidence)
        return draft.repairs

    def parameters(self) -> tuple[Knowledge, ...]:
        return (self._ledger.tallies,)

    def on_merged(self) -> Domain | None:
        """Take up the repairs that other members of a group have made or withdrawn."""
        return self._follow_ledger() if len(self._ledger.tallies.arrivals.drain()) else None

    def _follow_ledger(self, names: Sequence[str] = ()) -> Domain | None:
        standing = [
            repair
            for repair in self._ledger.standing()
            if self._may_add_operators or repair.kind != MISSING_OPERATOR
        ]
        # A repair that the user has since copied into the domain still names its skill's version.
        old, new = self._observer.groundings.versions, versions(standing)
        earlier, self.repairs = self.repairs, fitting(self._declared, standing)
        changed = {repair.operator for repair in set(earlier) ^ set(self.repairs)}
        changed |= {name for name in {*old, *new} if old.get(name) != new.get(name)}
        own = self._observer.operators.names
        # Shared tables name a schema by its position, so each that could be found gets its own.
        names = [*(names or [*own, *possible_names(self._declared)]), *own]
        names = names if self._may_add_operators else own
        if not changed and list(dict.fromkeys(names)) == own:
            return None
        self._recorder.evidence.forget_attempts(changed)
        self._recorder.lose_track()
        self._experimenter.doubts.clear()
        self._experimenter.stop()
        self._situation.is_experimenting = False
        self._schedule.note_new_domain(self._simulator.steps)
        return Domain(repaired(self._declared, self.repairs), new, names)

    def check_planned_since(self, step: int) -> None:
        situation, now = self._situation, self._simulator.steps
        if situation.has_plan or situation.planned_at > step or now == step:
            return
        stuck = [
            start for start, has_plan in self._recorder.evidence.starts.items() if not has_plan
        ]
        if not stuck or self._domains.solves(self.repairs, stuck[-1:]):
            return
        lacking = self._domains.lacking(self.repairs, stuck[-1])
        unseen = [to_pddl(atom) for atom in lacking if atom not in self._recorder.seen]
        derived = self._domains.logic.derived
        label = frozenset(item for item in stuck[-1].state if item[0] not in derived)
        has_given_up = self._domains.prospect(self.repairs).has_given_up
        error = no_plan_error(self._observer, has_given_up, label)
        message = f"{error}; {now - step:,} steps found no way"
        if unseen:
            named = " ".join(unseen[:_ATOMS_NAMED] + ["..."] * (len(unseen) > _ATOMS_NAMED))
            message += f", and {named} {'were' if unseen[1:] else 'was'} never seen to hold"
        raise type(error)(message)

    def state_dict(self) -> NamedArrays:
        return {
            "names": to_json(self._observer.operators.names),
            "found": to_json([r.operator for r in self.repairs if r.kind == MISSING_OPERATOR]),
            "notes": to_json({"recorder": self._recorder.to_json()}),
        }

    def load_domain(self, saved: Arrays) -> Domain | None:
        if not len(self._ledger.tallies):
            return None
        with reading(saved, "names") as listed:
            names = list(map(str, listed))
        return self._follow_ledger(names)

    def load_state_dict(self, saved: Arrays, same_task: bool) -> None:
        """Unless the run is resumed, the reviews start afresh, since the world may be another."""
        self._schedule.restart(self._simulator.steps)
        with reading(saved, "notes") as notes:
            self._recorder.load_json(notes["recorder"], same_task)

    def resume_state(self) -> NamedArrays:
        notes = {
            "recorder": self._recorder.resume_state(),
            "experiments": self._experimenter.resume_state(),
            "schedule": dataclasses.astuple(self._schedule),
            "situation": dataclasses.astuple(self._situation),
            "most idle steps": self.most_idle_steps,
        }
        return {"notes": to_json(notes), **in_folder("wandering", self._wanderer.resume_state())}

    def resume(self, saved: Arrays) -> None:
        with reading(saved, "notes") as notes:
            self._recorder.resume(notes["recorder"])
            self._experimenter.resume(notes["experiments"])
            self._schedule = Schedule(*map(int, notes["schedule"]))
            own = zip(dataclasses.astuple(self._situation), notes["situation"], strict=True)
            self._situation = _Situation(*(type(old)(new) for old, new in own))
            self.most_idle_steps = int(notes["most idle steps"])
        self._wanderer.resume(saved.within("wandering"))
