"""Turns what the learning loop reports into evidence."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from planrl.agents.planq.repair.evidence import Evidence, Goal, Leg, Start, State, Trial, as_tuples
from planrl.agents.planq.repair.judging import Outcome
from planrl.agents.planq.transition import IDLE
from planrl.agents.symbolic.observer import Observer
from planrl.planning.pddl.model import Atom

_REMEMBERED_STATES = 256


class _Running(NamedTuple):
    """The attempt under way, and the last event."""

    operator: Atom
    origin: State
    upset: bool
    has_news: bool  # an attempt that brings objects into sight has not failed, whatever it promised
    state: State
    step: int


class EvidenceRecorder:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._objects_come = observer.groundings.model.objects_from_label
        self.evidence = Evidence()
        self.failing: set[str] = set()
        """The schemas that have gone wrong since this was last cleared."""
        self.seen: set[Atom] = set()
        """The atoms that have held while there was no plan, or during an experiment."""
        self.news_helps = False
        """Whether a new object has ever brought a plan where there was none."""
        self._running: _Running | None = None
        self._is_lost = False
        # Equal states that are one object are hashed once, and compared at no cost.
        self._interned: Callable[[State], State] = functools.lru_cache(_REMEMBERED_STATES)(
            frozenset
        )
        self._goal_of = functools.lru_cache(_REMEMBERED_STATES)(self._read_goal)

    def state(self) -> State:
        python = self._observer.python
        return self._interned(python.state() if python else self._observer.situation()[0])

    def goal(self) -> Goal:
        observer = self._observer
        if observer.python and observer.python.goal is not None:
            return self._goal_of(observer.python.goal)
        return observer.situation()[1] if observer.labeller.has_goal else None

    def _read_goal(self, given: frozenset[Any]) -> Goal:
        facts = self._observer.groundings.reader.read("goal", given)
        return frozenset((f.symbol, f.atom, f.other) if f.symbol else f.atom for f in facts)

    def name_of(self, operator: int) -> Atom:
        """Return an operator's name and arguments, or () for IDLE."""
        if operator == IDLE:
            return ()
        name, args = self._observer.operator(operator)
        return name, *args

    def note_plan(self, has_plan: bool, is_new_episode: bool) -> None:
        """Record a start, which is a new episode or a new goal that no plan reaches."""
        if is_new_episode or (not has_plan and self._observer.labeller.goal_changed):
            self.evidence.note_start(Start(self.state(), self.goal()), has_plan)
        elif self._is_lost and has_plan:
            self.news_helps |= self._has_news()
        self._is_lost = not has_plan

    def note_atoms(self) -> bool:
        """Add the atoms that hold to `seen`, and return whether any is new there."""
        known, predicates = len(self.seen), self._observer.groundings.problem.predicates
        self.seen.update(item for item in self.state() if item[0] in predicates)
        return len(self.seen) > known

    def begin_attempt(self, operator: int, now: int) -> None:
        state, name = self.state(), self.name_of(operator)
        # An operator that is taken up again under its invariant has no origin to judge it by.
        is_guarded = bool(name) and self._is_guarded(name[0])
        if is_guarded and operator not in self._observer.symbolic.applicable.get():
            name = ()
        self._running = _Running(name, state, False, False, state, now)

    def record(self, outcome: Outcome, now: int) -> Trial | None:
        """Record the steps since the last event. Return the trial that they end, if any."""
        if not self._running:
            return None
        operator, origin, upset, _, before, then = self._running
        state, has_news = self.state(), self._has_news()
        harmed = outcome.upset and not has_news
        self.evidence.events.append(Leg(operator, origin, before, state, now - then, harmed))
        upset |= harmed
        self._running = _Running(operator, origin, upset, has_news, state, now)
        failed = outcome.failed and not has_news
        if not (operator and outcome.ended and (outcome.achieved or failed or upset)):
            return None
        # A skill may learn to meet a missing precondition on its way, and then did not
        # succeed without it.
        if outcome.achieved and not upset and not self._is_guarded(operator[0]):
            origin = before
        trial = Trial(operator, origin, self.goal(), outcome.achieved, upset)
        self.evidence.events.append(trial)
        if not trial.went_well:
            self.failing.add(operator[0])
        return trial

    def _is_guarded(self, name: str) -> bool:
        operators = self._observer.operators
        return bool(operators.has_invariant[operators.names.index(name)])

    def _has_news(self) -> bool:
        had_news = self._running is not None and self._running.has_news
        return had_news or (self._objects_come and self._observer.symbolic.has_news)

    @property
    def is_tracking(self) -> bool:
        return self._running is not None

    def lose_track(self) -> None:
        """Note that some steps will go unrecorded."""
        self._running = None

    def to_json(self) -> dict[str, Any]:
        return {"evidence": self.evidence.to_json(), "news helps": self.news_helps}

    def load_json(self, saved: dict[str, Any], same_task: bool) -> None:
        """Evidence speaks only of the task that gave it."""
        self.news_helps = bool(saved["news helps"])
        if same_task:
            predicates = self._observer.groundings.problem.predicates
            self.evidence = Evidence.from_json(saved["evidence"], predicates)

    def resume_state(self) -> dict[str, Any]:
        running = self._running or ()
        return {
            "failing": sorted(self.failing),
            "seen": sorted(self.seen),
            "is lost": self._is_lost,
            "running": [sorted(f, key=repr) if isinstance(f, frozenset) else f for f in running],
        }

    def resume(self, saved: dict[str, Any]) -> None:
        self.failing, self.seen = set(saved["failing"]), set(as_tuples(saved["seen"]))
        self._is_lost, self._running = bool(saved["is lost"]), None
        if saved["running"]:
            operator, origin, upset, has_news, state, step = as_tuples(saved["running"])
            origin, state = frozenset(origin), frozenset(state)
            self._running = _Running(operator, origin, upset, has_news, state, int(step))
