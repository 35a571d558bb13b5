"""PlanQ (Grounds 2007, chapter 7): a planner picks operators, and each learns its own policy."""
