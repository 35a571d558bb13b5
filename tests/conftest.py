from hypothesis import settings

# Compiling makes a first example slow, and a failure must repeat on the next run.
settings.register_profile("planrl", deadline=None, derandomize=True, database=None)
settings.load_profile("planrl")
