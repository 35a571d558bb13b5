"""The agent contract and the learners."""
