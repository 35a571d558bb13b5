"""Symbolic states as values, and names for their changes that carry over between states."""
