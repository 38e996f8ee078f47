import sys

import pytest
import sklearn
from hypothesis import settings

from tests import public

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    return public.folder()


@pytest.fixture(autouse=True, scope="module")
def _same_test_modules():
    """A study reloads the package of a method whose inputs changed, and pickle then finds other functions."""
    kept = {name: module for name, module in sys.modules.items() if name.partition(".")[0] == "tests"}
    yield
    sys.modules.update(kept)


def pytest_collection_modifyitems(items):
    if sklearn.__version__.startswith("1.6."):
        reason = "scikit-learn 1.6 ignores the tag for sparse input, and cannot route a pipeline's score"
        for item in items:
            if "equivalence_on_sparse_data" in item.name or "routed_through_a_pipeline" in item.name:
                item.add_marker(pytest.mark.skip(reason))
