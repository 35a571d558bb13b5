"""A report on the user's model: how each operator fares, and what looks wrong with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from planrl.agents.planq.domain_learner import Repair

_SHOWN = 5

# What can be wrong, the likeliest cause of the others first. Within a kind, the operator that
# has failed most often comes first, since the later ones in a plan seldom get to run.
WRONG_EFFECT, NO_INVARIANT, NO_RECURRENCE, NO_SUCCESS, MERGED_STATES = range(5)


@dataclass(frozen=True)
class OperatorReport:
    """How one operator schema has fared. The counts include the attempts spent exploring."""

    skill: str  # "table", "classic", "tiled", "spatial" or "yours"
    tries: int
    success_rate: float | None
    mean_length: float | None  # of the successes
    reliability: float | None  # the success rate of late, when it was not trying things out
    most_broken: str | None  # the precondition that most often ended an attempt
    failures: Mapping[str, int]  # by precondition or other cause, the commonest first

    variables: tuple[str, ...] | None = None  # those that it keeps, if it selects them
    is_hopeful: bool = False  # it brings objects into the label, and so may fail and yet be useful

    # These are empty or false for an operator that works.
    never_achieved: tuple[str, ...] = ()  # effects
    happens_instead: tuple[str, ...] = ()  # what does come about, if the effects look wrong
    never_succeeded: tuple[str, ...] = ()  # ground operators
    needs_invariant: bool = False  # it loses a precondition before anything else comes about
    never_recurs: bool = False  # nearly every step is in a new abstract state
    continuous: tuple[str, ...] = ()  # variables that its actions move, and no table can keep
    merges_states: bool = False
    merged_example: str | None = None
    unreliable: bool = False  # it nearly always fails

    def findings(self) -> Iterator[tuple[int, str]]:
        """Yield the kind and the text of each thing that looks wrong."""
        missing = " ".join(self.never_achieved)
        if self.happens_instead:
            seen, advice = " ".join(self.happens_instead), "check its effects"
            yield WRONG_EFFECT, f"never achieved {missing}, but brings about {seen}; {advice}"
        elif self.needs_invariant:
            advice = "give it an invariant"
            yield (
                NO_INVARIANT,
                f"it loses {self.most_broken} before its other effects hold; {advice}",
            )
        elif self.never_achieved:
            advice = "check its preconditions, the label and the time limit"
            if self.failures.get(f"{self.most_broken} broke") == self.tries:
                advice = f"it always loses {self.most_broken} first, which an invariant can allow"
            yield NO_SUCCESS, f"never achieved {missing}; {advice}"
        elif self.never_succeeded:
            shown, more = self.never_succeeded[:_SHOWN], len(self.never_succeeded) - _SHOWN
            yield NO_SUCCESS, f"{' '.join(shown)}{f' and {more} more' * (more > 0)} never succeeded"
        elif self.unreliable:
            cause = next(iter(self.failures))
            yield NO_SUCCESS, f"nearly always fails ({cause}); check its preconditions"
        if self.never_recurs:
            advice = "leave more out of its abstraction"
            yield NO_RECURRENCE, f"its abstract states hardly ever recur; {advice}"
        if self.continuous:
            advice = "give it an abstraction that rounds them, or a Tiled one"
            yield NO_RECURRENCE, f"it leaves out the continuous {_some(self.continuous)}; {advice}"
        if self.merges_states:
            example = f", such as {self.merged_example}" if self.merged_example else ""
            cause = f"its abstraction merges states that behave differently{example}"
            if 2 * self.failures.get("out of time", 0) > self.tries:
                cause += "; it mostly runs out of time, so it may lack a precondition"
            yield MERGED_STATES, f"succeeds {self.reliability:.0%} of the time; {cause}"

    def warnings(self) -> Iterator[str]:
        """Yield a line for each thing that looks wrong, the likeliest cause first."""
        return (text for _, text in sorted(self.findings()))


@dataclass(frozen=True)
class Report:
    """Print it, or read `operators` by name, and `repairs`."""

    operators: Mapping[str, OperatorReport]
    idle_episodes: int  # how often the goal was reached and the episode went on
    repairs: list[Repair]  # those that the agent plans with
    lessons: tuple[str, ...] = ()  # what spatial skills have learned
    # By predicate: how often one of its atoms was lost and came straight back, and so was ignored.
    flickering: Mapping[str, int] = field(default_factory=dict)

    def warnings(self) -> list[str]:
        """Return a line for each thing that looks wrong, the likeliest cause first."""
        found = sorted(
            (kind, -sum(operator.failures.values()), f"{name}: {text}")
            for name, operator in self.operators.items()
            for kind, text in operator.findings()
        )
        lines = [line for *_, line in found]
        lines += [
            f"the label's {name} flickers, as under sensor noise; {times:,} losses were ignored"
            for name, times in self.flickering.items()
        ]
        if not any(operator.tries for operator in self.operators.values()):
            lines.append("no operator has run to an end; does the goal hold from the start?")
        elif self.idle_episodes:
            lines.append(
                f"the goal was reached {self.idle_episodes:,} times with no end of the episode"
            )
        return lines

    def __str__(self) -> str:
        rows = [("operator", "skill", "tries", "success", "mean length", "most common failure")]
        rows += [
            (
                name,
                operator.skill,
                f"{operator.tries:,}",
                "-" if operator.success_rate is None else f"{operator.success_rate:.0%}",
                "-" if operator.mean_length is None else f"{operator.mean_length:.1f}",
                next((f"{cause}: {count:,}" for cause, count in operator.failures.items()), "-"),
            )
            for name, operator in self.operators.items()
        ]
        width = max(len(row[0]) for row in rows)
        table = [f"{a:<{width}}  {b:<7}  {c:>9}  {d:>7}  {e:>11}  {f}" for a, b, c, d, e, f in rows]
        repairs = [f"repaired {repair}" for repair in self.repairs]
        kept = [
            f"{name} keeps {_some(operator.variables) or 'no variable'}"
            for name, operator in self.operators.items()
            if operator.variables is not None and operator.tries
        ]
        return "\n".join([*table, *kept, *self.lessons, *repairs, *self.warnings()])


def _some(names: tuple[str, ...]) -> str:
    more = len(names) - 2 * _SHOWN
    return ", ".join(names[: 2 * _SHOWN]) + f" and {more} more" * (more > 0)
