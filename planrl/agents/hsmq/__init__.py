"""Hierarchical semi-Markov Q-learning (Dietterich 2000; Grounds 2007, section 7.6)."""
