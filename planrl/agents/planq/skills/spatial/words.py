"""Says what a spatial skill has learned, in sentences that a person can check."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.skills.spatial.drawn_poses import DRAWN
from planrl.agents.planq.skills.spatial.grid import OUTSIDE, window
from planrl.agents.planq.skills.spatial.models import Models
from planrl.agents.planq.skills.spatial.motion import LEAF, OFFSET
from planrl.agents.planq.skills.spatial.success import AHEAD, ANY

Cases = dict[str, list[str]]
"""By value: the conditions under which a tree gives it. The usual value has an empty one."""

# A lesson lists so many moves or exceptions, and counts the rest.
_MOVES_SHOWN, _CASES_SHOWN = 4, 3
_NEVER, _ALWAYS = " hardly ever", ""


class Narrator:
    """`actions` are the environment's own, and `pose_names` go by key."""

    def __init__(self, models: Models, actions: Sequence[Any], pose_names: Mapping[int, str]):
        self._models, self._motion, self._actions = models, models.motion, actions
        names = {**pose_names, DRAWN: "a random one"}
        self._poses = [names.get(key, str(key)) for key in models.motion.poses.tolist()]
        vectors = window(models.dimensions).tolist()
        self._vectors = [f"({', '.join(map(str, vector))})" for vector in vectors]

    def motion(self) -> Iterator[str]:
        """Yield a line for each thing that an action does, with the poses in which it does so."""
        starts = self._motion.starts.tolist()
        for number, action in enumerate(self._actions):
            alike: dict[tuple[str, str], list[str]] = {}
            for pose in range(len(self._poses)):
                row = pose * len(self._actions) + number
                for move in range(starts[row], starts[row + 1]):
                    verb, what = self._change(move, pose)
                    if what or self._motion.fatal[move]:
                        terms = self._terms(move, starts[row], starts[row + 1] - 1)
                        alike.setdefault((verb, terms), []).append(what or self._in_pose(pose))
            for (verb, terms), changes in alike.items():
                if (more := len(changes) - _MOVES_SHOWN) > 1:
                    changes[_MOVES_SHOWN:] = [f" in {more} more ways"]
                yield f"action {action} {verb}{_listed(changes, 'and')}{terms}"

    def success(self, schema: int) -> Iterator[str]:
        """Yield what completes an operator, and what becomes of its target."""
        ways: dict[tuple[int, str, str], list[str]] = {}
        for rule in sorted(self._models.success(schema).rules, key=lambda rule: rule.pose):
            place = self._target_at(rule.offset)
            verb = "it ends" if rule.chance_in_place is None else "it does not move, and ends"
            places = ways.setdefault(
                (rule.action, _often(rule.chance_in_place or rule.chance), verb), []
            )
            places.append(f" {place}{self._in_pose(rule.pose)}")
        for (action, often, verb), places in ways.items():
            subject = "any action" if action == ANY else f"action {self._actions[action]}"
            yield f"{subject} succeeds{often} if {verb}{_listed(places, 'or')}"
        if clearer := self._models.clearers().get(schema):
            changes = [
                f" kind {before} into {after}" for before, after in sorted(clearer.kinds.items())
            ]
            yield f"success turns a target of{_listed(changes, 'and')}"

    def _target_at(self, offset: int) -> str:
        if offset == 0:
            return "on a target"
        return (
            "with a target ahead"
            if offset == AHEAD
            else f"with a target at {self._vectors[offset]}"
        )

    def _in_pose(self, pose: int) -> str:
        return "" if pose == ANY or len(self._poses) == 1 else f" in pose {self._poses[pose]}"

    def _change(self, move: int, pose: int) -> tuple[str, str]:
        offset, next_pose = self._motion.moves[move, :2].tolist()
        turn = f" from pose {self._poses[pose]} to {self._poses[next_pose]}"
        if offset:
            how = self._in_pose(pose) if next_pose == pose else turn
            return "moves", f" by {self._vectors[offset]}{how}"
        return ("stays", "") if next_pose == pose else ("turns", turn)

    def _terms(self, move: int, first: int, last: int) -> str:
        motion, scale = self._motion, self._models.scale
        offset, _, _, survival, discount, setback = motion.moves[move].tolist()

        def penalty(discount: float) -> str:
            cost = -motion.horizon * math.log(discount)
            return " nothing" if math.isclose(cost, scale.floor) else f" {cost * scale.unit:.3g}"

        def steps(discount: float) -> str:
            cost = -motion.horizon * math.log(discount)
            return f" {cost:.3g} steps" if cost > TOLERANCE else " nothing"

        terms = " otherwise" * (first < last) if move == last else self._when(move, offset)
        deaths = self._cases(survival, offset, lambda value: _often(1 - value))
        if deaths.keys() != {_NEVER} and (offset or motion.fatal[move]):
            terms += f"; it ends the episode{' or jumps far' * motion.has_jumps}{_say(deaths)}"
        costs = self._cases(discount, offset, penalty)
        if costs.keys() != {" nothing"} and (offset or first == last):
            terms += f"; it costs{_say(costs)}"
        setbacks = self._cases(setback, offset, steps)
        if setbacks.keys() != {" nothing"} and (offset or first == last):
            terms += f"; it sets the plan back by{_say(setbacks)}"
        return terms

    def _when(self, move: int, landing: int) -> str:
        """Return a move's precondition, and its chance where that holds."""
        preconditions, chances, kinds = self._models.explanation
        said: dict[bool, list[str]] = {True: [], False: []}
        for place, numbers, is_among in preconditions[move].conditions:
            cell = self._place(place.offset, landing)
            said[is_among].append(_is(cell, True, {kinds[number] for number in numbers}))
        if rivals := self._motion.moves[list(preconditions[move].rivals), OFFSET].tolist():
            vectors = [f" {self._vectors[offset]}" for offset in sorted(set(rivals))]
            said[False].append(f"it can move by{_listed(vectors, 'or')}")
        needs = f" if {' and '.join(said[True])}" if said[True] else ""
        needs += f", unless {', or '.join(said[False])}" if said[False] else ""
        cases = self._cases(chances[move], landing, _often)
        return (
            f"{needs}; it does so{_say(cases)}" if needs and len(cases) > 1 else _say(cases) + needs
        )

    def _cases(self, root: int, landing: int, show: Callable[[float], str]) -> Cases:
        """Conditions exclude the earlier ones, though only an exception's own are spelled out."""
        questions, cases = self._motion.questions.tolist(), Cases()

        def visit(at: int, known: dict[int, tuple[bool, set[int]]]) -> None:
            is_exception = bool(known)
            while questions[at][0] != LEAF:
                (place, _, _, equal, _), kinds = questions[at], set()
                while questions[at][0] == place and questions[at][3] == equal:
                    _, _, kind, _, at = questions[at]
                    kinds.add(kind)
                visit(equal, known | {place: (True, kinds)})
                if is_exception:
                    holds, others = known.get(place, (False, set()))
                    known = known | {place: (holds, others - kinds if holds else others | kinds)}
            said = [_is(self._place(place, landing), *fact) for place, fact in known.items()]
            cases.setdefault(show(self._motion.leaves[at]), []).append(" and ".join(said))

        visit(root, {})
        return cases

    def _place(self, offset: int, landing: int) -> str:
        if offset == 0:
            return "its own cell"
        return "that cell" if offset == landing else f"the cell at {self._vectors[offset]}"


def _often(chance: float) -> str:
    return _NEVER if chance < 0.005 else _ALWAYS if chance > 0.995 else f" {chance:.0%} of the time"


def _say(cases: Cases) -> str:
    """Say the usual value and the simplest exceptions."""
    usual = next(value for value, conditions in cases.items() if "" in conditions)
    exceptions = [(value, each) for value in cases if value != usual for each in cases[value]]
    if not exceptions:
        return usual
    simplest = sorted(exceptions, key=lambda case: case[1].count(" and "))[:_CASES_SHOWN]
    shown = Cases()
    for value, condition in simplest:
        shown.setdefault(value, []).append(condition)
    more = len(exceptions) - len(simplest)
    rest = f", with {more} more exception{'s' * (more > 1)}" * (more > 0)
    if cases.keys() == {usual, _NEVER} and usual != _NEVER:
        return f"{usual}, unless {', or '.join(shown[_NEVER])}{rest}"
    said = [
        f"{value or ' always' * (len(cases) > 2)} if {', or '.join(conditions)}"
        for value, conditions in shown.items()
    ]
    otherwise = "" if usual == _NEVER else f", and otherwise{usual or ' always'}"
    return ",".join(said) + otherwise + rest


def _is(place: str, holds: bool, kinds: set[int]) -> str:
    inside = [f" {kind}" for kind in sorted(kinds) if kind != OUTSIDE]
    said = [f"of kind{_listed(inside, 'or')}"] if inside else []
    said += ["off the map"] * (OUTSIDE in kinds)
    return f"{place} is {'' if holds else 'not '}{' or '.join(said)}"


def _listed(items: list[str], word: str) -> str:
    """Join items that each begin with a space."""
    return f"{','.join(items[:-1])} {word}{items[-1]}" if len(items) > 1 else items[0]
