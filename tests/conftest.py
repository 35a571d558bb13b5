import pytest
from hypothesis import settings

# Compiling makes a first example slow, and a failure must repeat on the next run.
settings.register_profile("planrl", deadline=None, derandomize=True, database=None)
settings.load_profile("planrl")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that need the same kernels in one process, so that only it compiles them."""
    for item in items:
        is_spatial = any(word in item.nodeid for word in ("spatial", "map_examples"))
        item.add_marker(pytest.mark.xdist_group("spatial" if is_spatial else item.path.parent.name))
