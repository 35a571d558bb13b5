"""Finds the variables that matter to each operator, so that its table can ignore the rest."""
