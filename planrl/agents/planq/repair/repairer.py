"""Has the evidence recorded and reviewed from time to time, and moves the agent to the result."""

from collections.abc import Callable, Mapping, Sequence

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.planq.constants import Constants
from planrl.agents.planq.execution.planning import PlanMaker
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.repair.discovery import possible_names
from planrl.agents.planq.repair.domains import Domains
from planrl.agents.planq.repair.draft import Draft
from planrl.agents.planq.repair.evidence import Start
from planrl.agents.planq.repair.experiments import Experimenter
from planrl.agents.planq.repair.ledger import Ledger
from planrl.agents.planq.repair.recorder import EvidenceRecorder
from planrl.agents.planq.repair.repairs import (
    MISSING_OPERATOR,
    Repair,
    Repairs,
    fitting,
    in_order,
    repaired,
    versions,
)
from planrl.agents.planq.repair.review import Doubt, correct_effects, is_troubled, mend, recheck
from planrl.agents.planq.repair.saved import reading
from planrl.agents.planq.repair.unsolvable import find_way
from planrl.agents.planq.skills.interface import IDLE, Skill
from planrl.agents.planq.watch import LEAST_WASTE
from planrl.agents.saved_fields import fields, load_fields
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.scope import to_json
from planrl.errors import UnsolvableError
from planrl.planning.pddl.model import Atom, Problem, to_pddl

# Events recorded between two reviews: before anything has gone wrong, and at most.
_FIRST_CREDIT, _MOST_CREDIT = 64, 512
_ATOMS_NAMED = 8
_WATCH = "review_at wasted surprises credit hopeless planned_at steering wanderings"

Reground = Callable[[Problem, Mapping[str, str], Sequence[str]], None]


class Repairer:
    """`reground(problem, versions, names)` moves the agent to a changed problem."""

    def __init__(
        self,
        loop: Loop,
        observer: Observer,
        plan_maker: PlanMaker,
        constants: Constants,
        skills: Sequence[Skill],
        reground: Reground,
        may_add_operators: bool,
    ) -> None:
        self._loop, self._observer, self._plan_maker = loop, observer, plan_maker
        self._constants, self._skills, self._reground = constants, skills, reground
        self._declared = observer.groundings.problem
        # A compiled abstraction serves every schema, and knows only those that were declared.
        self._may_add_operators = may_add_operators and not observer.labeller.has_view
        self.ledger, self._recorder = Ledger(), EvidenceRecorder(loop, observer)
        self.repairs: Repairs = ()
        self._experimenter = Experimenter(
            observer, loop.executor, plan_maker, constants, self._plan_with
        )
        self._made: Domains | None = None
        self._watch = watch = loop.watch
        watch.review, watch.notice, watch.credit = self._review, self._notice, _FIRST_CREDIT
        plan_maker.on_hopeless = lambda: setattr(watch, "hopeless", True)
        self._restart_clock()

    @property
    def _domains(self) -> Domains:
        self._made = self._made or Domains(self._observer)
        return self._made

    def _notice(self, is_new_episode: bool) -> None:
        watch, recorder, simulator = self._watch, self._recorder, self._loop.simulator
        watch.credit -= 1
        state, known = recorder.state(), len(recorder.seen)
        trial = recorder.look_back(state, is_new_episode)
        if (trial and self._experimenter.note(trial)) or len(recorder.seen) > known:
            watch.review_at = min(watch.review_at, simulator.steps + self._constants.patience)
        if is_new_episode:
            self._experimenter.stop()
        is_curious = watch.hopeless or self._experimenter.doubts or self._experimenter.is_busy
        if not (watch.steering or is_curious):
            self._loop.most_idle_steps = self._constants.patience
        elif simulator.running and not watch.steering:
            self._experiment(simulator.steps, is_new_episode)
        if watch.credit:
            recorder.look_ahead(state)
        else:
            recorder.lose_track()

    def _experiment(self, now: int, is_new_episode: bool) -> None:
        watch, experimenter, constants = self._watch, self._experimenter, self._constants
        attempt, is_lost = self._loop.executor.attempt, watch.hopeless and self._needs_a_plan()
        if is_lost and is_new_episode:
            experimenter.seek_novelty(now)
        elif not (experimenter.is_busy or attempt.steps or attempt.operator == IDLE):
            experimenter.probe(self._recorder.operator(), now)
        longest = self._period() if is_lost else int(constants.overrun * constants.patience)
        watch.steering = experimenter.steer(now, longest)
        wanders = is_lost or (watch.steering and attempt.operator == IDLE)
        self._loop.most_idle_steps = longest if wanders else constants.patience
        if wanders:
            watch.prepare_to_wander(self._loop.simulator.action_count)

    def _plan_with(self, repair: Repair) -> list[Atom] | None:
        start = Start(self._recorder.state(), self._recorder.goal())
        prospect = self._domains.prospect(in_order([*self.repairs, repair]))
        return prospect.plan(start, repair.operator)

    def _needs_a_plan(self) -> bool:
        """Whether a start with no plan means a mistake. It need not if objects come into sight."""
        if not self._observer.groundings.model.objects_from_label:
            return True
        is_late = self._loop.simulator.steps >= self._constants.patience**2
        return is_late and not self._recorder.news_helps

    def _period(self) -> int:
        """Reviews grow rarer as the domain stays the same."""
        constants, age = self._constants, self._loop.simulator.steps - self._changed_at
        return int(max(constants.overrun * constants.patience, age / constants.overrun))

    def _restart_clock(self) -> None:
        self._changed_at = self._reviewed_at = self._loop.simulator.steps
        self._watch.review_at = self._changed_at + self._period()

    def _review(self) -> None:
        watch, evidence, now = self._watch, self._recorder.evidence, self._loop.simulator.steps
        doubts, failing = self._experimenter.doubts, sorted(self._recorder.failing)
        names = [n for n in failing if is_troubled(evidence.trials(n), doubts.get(n, Doubt()))]
        is_stuck = not all(evidence.starts.values()) and self._needs_a_plan()
        is_wasteful = watch.wasted * self._constants.overrun >= now - self._reviewed_at
        watch.review_at = now + max(self._period(), 0 if is_wasteful else now - self._changed_at)
        # Where the label gives the objects, it shows only part of the world, and surprises abound.
        surprises = 0 if self._observer.groundings.model.objects_from_label else watch.surprises
        earned = watch.wasted + LEAST_WASTE * surprises + _MOST_CREDIT * len(self.repairs)
        watch.credit = min(_MOST_CREDIT, _FIRST_CREDIT + earned)
        self._reviewed_at, self._recorder.failing = now, set()
        watch.wasted = watch.surprises = 0
        if not (names or is_stuck or surprises or self.repairs):
            return
        draft = Draft(self._domains, evidence, self.repairs)
        recheck(draft)
        if is_stuck:
            find_way(draft, self._may_add_operators)
        for name in names:
            tries = max(skill.mean_tries(name) for skill in self._skills if name in skill.names)
            doubts[name] = mend(draft, name, self._constants.patience, tries)
        if surprises and not is_stuck and draft.repairs == self.repairs:
            correct_effects(draft)
        if names or is_stuck:
            self._experimenter.measure_exposure(evidence)
        if draft.repairs != self.repairs:
            made = [repair for repair in draft.repairs if repair not in self.repairs]
            self.ledger.write(made, [old for old in self.repairs if old not in draft.repairs])
            self._follow_ledger()

    def on_merged(self) -> None:
        """Take up the repairs that other members of a group have made or withdrawn."""
        if len(self.ledger.tallies.arrivals.drain()):
            self._follow_ledger()

    def _follow_ledger(self, names: Sequence[str] = ()) -> None:
        standing = [
            repair
            for repair in self.ledger.standing()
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
            return
        static = self._observer.operators.task.static_predicates
        self._reground(repaired(self._declared, self.repairs), new, names)
        if static != self._observer.operators.task.static_predicates:
            self._made = None
        self._recorder.evidence.forget_attempts(changed)
        self._experimenter.doubts.clear()
        self._experimenter.stop()
        self._recorder.lose_track()
        self._watch.steering, self._watch.credit = False, _MOST_CREDIT
        self._restart_clock()

    def check_planned_since(self, step: int) -> None:
        """Raise UnsolvableError if there has been no plan since `step`."""
        watch, now = self._watch, self._loop.simulator.steps
        if not watch.hopeless or watch.planned_at > step or now == step:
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
        message = f"{self._plan_maker.no_plan_error(label)}; {now - step:,} steps found no way"
        if unseen:
            named = " ".join(unseen[:_ATOMS_NAMED] + ["..."] * (len(unseen) > _ATOMS_NAMED))
            message += f", and {named} {'were' if unseen[1:] else 'was'} never seen to hold"
        raise UnsolvableError(message)

    def state_dict(self) -> NamedArrays:
        notes = {
            "recorder": self._recorder.to_json(),
            "experiments": self._experimenter.to_json(),
            "times": [self._changed_at, self._reviewed_at, self._loop.most_idle_steps],
        }
        return {
            "names": to_json(self._observer.operators.names),
            "found": to_json([r.operator for r in self.repairs if r.kind == MISSING_OPERATOR]),
            "notes": to_json(notes),
            **fields(self._watch, _WATCH),
        }

    def load_repairs(self, saved: Arrays) -> None:
        """Move to the saved domain. The ledger has been loaded with the other tables."""
        if len(self.ledger.tallies):
            with reading(saved, "names") as listed:
                names = list(map(str, listed))
            self._follow_ledger(names)

    def load_state_dict(self, saved: Arrays, same_task: bool) -> None:
        """With a new episode comes a new start for the reviews, since the world may be another."""
        self._restart_clock()
        with reading(saved, "notes") as notes:
            self._recorder.load_json(notes["recorder"], same_task)
            if not self._loop.simulator.running:
                return
            self._experimenter.load_json(notes["experiments"])
            times = map(int, notes["times"])
            self._changed_at, self._reviewed_at, self._loop.most_idle_steps = times
        if saved.raw("wanderings").size:
            self._watch.prepare_to_wander(self._loop.simulator.action_count)
        load_fields(self._watch, _WATCH, saved, limits={"credit": (0, _MOST_CREDIT + 1)})
