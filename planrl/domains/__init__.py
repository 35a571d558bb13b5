"""The environment contract, the built-in tasks, and Gymnasium in both directions."""
