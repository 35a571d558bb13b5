"""Turns what the learning loop reports into evidence."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from planrl.agents.planq.attempts import ACHIEVED, UNCOUNTED
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.repair.evidence import Evidence, Goal, Leg, Start, State, Trial, as_tuples
from planrl.agents.planq.skills.interface import IDLE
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
    steps_left: int  # in the plan, the running operator included


class EvidenceRecorder:
    def __init__(self, loop: Loop, observer: Observer) -> None:
        self._loop, self._watch, self._observer = loop, loop.watch, observer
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

    def operator(self) -> Atom:
        """Return the running operator's name and arguments, or ()."""
        if (operator := self._loop.executor.attempt.operator) == IDLE:
            return ()
        name, args = self._observer.operator(operator)
        return name, *args

    def look_back(self, state: State, is_new_episode: bool) -> Trial | None:
        """Record how the agent came to `state`. Return the trial that ended there, if one did."""
        watch, observer = self._watch, self._observer
        has_news = self._objects_come and observer.symbolic.has_news
        if is_new_episode or (watch.hopeless and observer.labeller.goal_changed):
            self.evidence.note_start(Start(state, self.goal()), not watch.hopeless)
        elif self._is_lost and not watch.hopeless:
            self.news_helps |= has_news or bool(self._running and self._running.has_news)
        self._is_lost = watch.hopeless
        if watch.hopeless or watch.steering:
            predicates = observer.groundings.problem.predicates
            self.seen.update(item for item in state if item[0] in predicates)
        if is_new_episode or not self._running:
            self._running = None
            return None

        operator, origin, upset, had_news, before, then, steps_left = self._running
        steps = self._loop.simulator.steps - then
        achieved, executor = watch.ending == ACHIEVED, self._loop.executor
        has_news |= had_news
        # A broken plan does no harm if the next one is no longer than what was left of it.
        harmed = watch.upset and not has_news
        harmed = harmed and (executor.dead_end or self._steps_left() > steps_left - achieved)
        self.evidence.events.append(Leg(operator, origin, before, state, steps, harmed))
        upset |= harmed
        self._running = _Running(operator, origin, upset, has_news, before, then, steps_left)
        failed = watch.ending not in (ACHIEVED, UNCOUNTED) and watch.in_earnest and not has_news
        if not (operator and self._loop.transition.last and (achieved or failed or upset)):
            return None
        self.evidence.events.append(trial := Trial(operator, origin, self.goal(), achieved, upset))
        if not trial.went_well:
            self.failing.add(operator[0])
        return trial

    def look_ahead(self, state: State) -> None:
        """Note which attempt takes the next step from `state`."""
        running, operator, now = self._running, self.operator(), self._loop.simulator.steps
        if running and self._loop.executor.attempt.steps and operator == running.operator:
            self._running = _Running(*running[:4], state, now, self._steps_left())
        else:
            self._running = _Running(operator, state, False, False, state, now, self._steps_left())

    def _steps_left(self) -> int:
        plan = self._loop.executor.plan
        return plan.length - plan.position

    def lose_track(self) -> None:
        """Note that some steps will go unrecorded."""
        self._running = None

    def to_json(self) -> dict[str, Any]:
        running = self._running or ()
        return {
            "evidence": self.evidence.to_json(),
            "news helps": self.news_helps,
            "failing": sorted(self.failing),
            "seen": sorted(self.seen),
            "running": [sorted(f, key=repr) if isinstance(f, frozenset) else f for f in running],
        }

    def load_json(self, saved: dict[str, Any], same_task: bool) -> None:
        """Evidence speaks only of the task that gave it, and the rest only of its episode."""
        self.news_helps = bool(saved["news helps"])
        if same_task:
            predicates = self._observer.groundings.problem.predicates
            self.evidence = Evidence.from_json(saved["evidence"], predicates)
        if not self._loop.simulator.running:
            return
        self.failing, self.seen = set(saved["failing"]), set(as_tuples(saved["seen"]))
        if saved["running"]:
            operator, origin, upset, has_news, state, *counts = as_tuples(saved["running"])
            origin, state = frozenset(origin), frozenset(state)
            self._running = _Running(operator, origin, upset, has_news, state, *map(int, counts))
