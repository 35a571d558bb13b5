"""What PlanQ and HSMQ know of a task: its PDDL, and what each observation means in it."""
