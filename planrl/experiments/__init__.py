"""Evaluation, repeated runs, budget search, result files and plots."""
