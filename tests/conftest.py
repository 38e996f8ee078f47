import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("KLRISK_REFERENCE_DATA")
    if not folder:
        pytest.skip("set KLRISK_REFERENCE_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture(autouse=True, scope="module")
def _same_test_modules():
    """A study reloads the package of a method whose inputs changed, and pickle then finds other functions."""
    kept = {name: module for name, module in sys.modules.items() if name.partition(".")[0] == "tests"}
    yield
    sys.modules.update(kept)
