"""Finds mistakes in the PDDL from what the attempts show, and mends them. See docs/repair.md."""
