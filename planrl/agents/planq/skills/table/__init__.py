"""The default skill: a model of the transitions between abstract states, and its values."""
