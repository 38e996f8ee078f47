from sklearn.utils.estimator_checks import parametrize_with_checks

from compare import baselines

# Their fits do not exist on the separated or square samples that the checks use.
UNPENALISED = {"MLEClassifier", "MLERegressor"}
CHEAPER = dict.fromkeys(["FOLKLOREClassifier", "GAFClassifier"], {"average": False})  # noqa: RUF024
EQUIVALENCE = "check_sample_weight_equivalence_on_dense_data"
NO_EQUIVALENCE = {
    "FirthClassifier": {EQUIVALENCE: "Its sample has more columns than rows."},
    "ExactMixtureRegressor": {EQUIVALENCE: "Prefixes are of rows, not of copies."},
}


@parametrize_with_checks(
    [
        getattr(baselines, name)(**CHEAPER.get(name, {}))
        for name in baselines.__all__
        if name not in UNPENALISED
    ],
    expected_failed_checks=lambda model: NO_EQUIVALENCE.get(type(model).__name__, {}),
)
def test_scikit_learn_accepts(estimator, check):
    check(estimator)
