from sklearn.utils.estimator_checks import parametrize_with_checks

from compare import baselines

# Their fits do not exist on the separated or square samples that the checks use.
UNPENALISED = {"MLEClassifier", "MLERegressor"}
WIDE = {"check_sample_weight_equivalence_on_dense_data": "Its sample has more columns than rows."}


@parametrize_with_checks(
    [getattr(baselines, name)() for name in baselines.__all__ if name not in UNPENALISED],
    expected_failed_checks=lambda model: WIDE if isinstance(model, baselines.FirthClassifier) else {},
)
def test_scikit_learn_accepts(estimator, check):
    check(estimator)
