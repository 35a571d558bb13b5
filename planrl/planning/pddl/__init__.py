"""From PDDL text to a checked, lifted problem."""
