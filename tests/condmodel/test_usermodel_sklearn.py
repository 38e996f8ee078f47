"""scikit-learn's checks of the estimators of a user's model.

Each width of X compiles anew, so they run with the examples.
"""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesmix import ProgressiveMixture
from improper import SMP
from tests.bayesmix.test_estimators import NOT_COPIES
from tests.usermodels import gaussian, logistic

MODELS = (logistic, gaussian)


@pytest.mark.examples
@parametrize_with_checks(
    [*map(SMP, MODELS), *(ProgressiveMixture(model, mc_tol=0.1, random_state=0) for model in MODELS)],
    expected_failed_checks=lambda estimator: {} if isinstance(estimator, SMP) else NOT_COPIES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
