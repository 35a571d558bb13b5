"""Finds out how operators fare, and what looks wrong with the model."""
