"""Compiles what a review calls, so that no timed run and no member of a group waits for it."""

import numpy as np

from planrl.agents.planq.skills.select.evidence import Conflicts
from planrl.agents.planq.skills.select.flattening import flatten
from planrl.agents.planq.skills.select.locator import SelectingLocator, stores_lists
from planrl.agents.planq.skills.select.pooling import Conditions
from planrl.agents.planq.skills.select.projection import project
from planrl.agents.planq.skills.select.selection import Choice, Selection


def compile_review(recorder: SelectingLocator) -> None:
    """Run each kernel on nothing."""
    nothing, table = np.zeros(0, np.int64), np.zeros((1, 1), np.int64)
    stores_lists(recorder)
    flatten(0.5)
    recorder.lists.values_of(nothing)
    project(recorder.lists, recorder.selection, nothing, nothing)
    Selection.of_everything().changed(1, Choice(nothing, {(1,): nothing}, []))
    Conditions(table, table).split(nothing, nothing, nothing)
    Conflicts.among(table, nothing, nothing, nothing, np.zeros(0)).evidence([])
