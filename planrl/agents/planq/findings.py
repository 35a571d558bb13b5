"""A report on the user's model: how each operator fares, and what looks wrong with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_SHOWN = 5
_TRIES_TO_JUDGE = 50
_POOR_RATE = 0.05


@dataclass(frozen=True)
class OperatorReport:
    """All attempts at one operator schema, those spent exploring included."""

    tries: int
    success_rate: float | None
    mean_length: float | None  # of the successes
    most_broken: str | None  # the precondition that most often ended an attempt
    failures: Mapping[str, int]  # by precondition or other cause, the commonest first
    never_achieved: tuple[str, ...]  # effects
    never_succeeded: tuple[str, ...]  # ground operators
    merges_states: bool
    merged_example: str | None
    needs_invariant: bool  # it fails only by losing a precondition that it is meant to delete
    never_recurs: bool  # nearly every step is in a new abstract state

    def warnings(self) -> Iterator[str]:
        if self.needs_invariant:
            yield f"it loses {self.most_broken} before its other effects hold; give it an invariant"
        elif self.never_achieved:
            yield f"never achieved {' '.join(self.never_achieved)}"
        elif self.never_succeeded:
            shown, more = self.never_succeeded[:_SHOWN], len(self.never_succeeded) - _SHOWN
            yield f"{' '.join(shown)}{f' and {more} more' * (more > 0)} never succeeded"
        elif self.tries >= _TRIES_TO_JUDGE and (self.success_rate or 0) < _POOR_RATE:
            yield f"nearly always fails, mostly through this: {next(iter(self.failures))}"
        if self.never_recurs:
            yield "its abstract states hardly ever recur; leave more out of its abstraction"
        if self.merges_states:
            example = f", such as {self.merged_example}" if self.merged_example else ""
            yield f"its abstraction merges states that behave differently{example}"


@dataclass(frozen=True)
class Report:
    """Print it, or read `operators` by name."""

    operators: Mapping[str, OperatorReport]
    idle_episodes: int  # how often the goal was reached and the episode went on

    def warnings(self) -> list[str]:
        """Return a line for each thing that looks wrong."""
        lines = [
            f"{name}: {warning}"
            for name, operator in self.operators.items()
            for warning in operator.warnings()
        ]
        if not any(operator.tries for operator in self.operators.values()):
            lines.append("no operator has run to an end; does the goal hold from the start?")
        elif self.idle_episodes:
            lines.append(
                f"the goal was reached {self.idle_episodes:,} times with no end of the episode"
            )
        return lines

    def __str__(self) -> str:
        rows = [("operator", "tries", "success", "mean length", "most common failure")]
        rows += [
            (
                name,
                f"{operator.tries:,}",
                "-" if operator.success_rate is None else f"{operator.success_rate:.0%}",
                "-" if operator.mean_length is None else f"{operator.mean_length:.1f}",
                next((f"{cause}: {count:,}" for cause, count in operator.failures.items()), "-"),
            )
            for name, operator in self.operators.items()
        ]
        width = max(len(row[0]) for row in rows)
        table = [f"{a:<{width}}  {b:>9}  {c:>7}  {d:>11}  {e}" for a, b, c, d, e in rows]
        return "\n".join([*table, *self.warnings()])
