"""The thesis' learner (Grounds 2007, section 7.2), which `classic=True` selects."""
