"""Tells the user of what the input declares and planning cannot use."""

import warnings


class PlanningWarning(UserWarning):
    """The plan is valid, but costs went unused, or a missing value ruled an action out."""


def notify(message: str) -> None:
    warnings.warn(message, PlanningWarning, stacklevel=2)


def notify_missing_value(term: str, step: str) -> None:
    notify(f"{term} has no value, so {step} can never be used")
