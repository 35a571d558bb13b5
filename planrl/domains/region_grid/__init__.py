"""The region grid of the thesis (7.3): the environment, and its two descriptions in PDDL."""
