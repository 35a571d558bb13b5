"""Decides which operator runs, by the cost-to-go. It knows skills by `skills/interface.py` alone."""
