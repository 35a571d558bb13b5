"""The errors that planrl raises on purpose, each with the exit status of the command line."""


class PlanrlError(Exception):
    """Something the user can act on; the command line prints it without a traceback."""

    exit_status = 1


class InputError(PlanrlError, ValueError):
    """A file, option, environment or model is wrong. The message names the cause and the place."""

    exit_status = 2


class UnsolvableError(PlanrlError):
    """It is proved that no plan reaches the goal."""

    exit_status = 3


class LimitError(PlanrlError):
    """A budget of time, memory or steps ran out before there was an answer."""

    exit_status = 4


class DivergenceError(InputError):
    """The weights have grown past all sense, so the settings cannot learn this task."""
