"""Converts what formats 1 and 2 kept by the positions of schemas and operators."""

from planrl.agents.archive import Arrays
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.migration.entries import load_entries
from planrl.agents.planq.migration.layout import FIRST_FORMAT_WITH_EVENTS
from planrl.agents.planq.migration.records import load_records
from planrl.agents.planq.migration.steps import load_steps
from planrl.agents.planq.skills.table.skill import TableSkill


def convert(memory: Arrays, loop: Loop) -> None:
    """The loop must be on the saved domain and task, with its skills yet to check their tables."""
    if memory.format < FIRST_FORMAT_WITH_EVENTS:
        load_records(loop.records, loop.observer, memory)
        if loop.skills and isinstance(table := loop.skills[0], TableSkill):
            load_steps(table, memory)
            load_entries(table, memory)
