"""Random small tasks with a correct PDDL model and label, on which PlanQ is scored exactly.

`task` solves a task by value iteration, `families` draws the tasks, `scoring` measures an agent's
gap from optimal, and `summary` prints the results.
"""
