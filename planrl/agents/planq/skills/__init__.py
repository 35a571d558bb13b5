"""The ways to carry an operator out, all behind `interface`."""
