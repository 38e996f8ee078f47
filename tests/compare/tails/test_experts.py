"""A finite set of experts as the model."""

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier

import compare
from aggregate.rules import ORDER_FREE, weights, weights_of_counts
from compare import scenarios
from compare.methods.builtin import build
from compare.scenarios.designs import Normal as NormalDesign
from compare.scenarios.experts import ExpertLaw
from compare.scenarios.responses import Classification, Regression
from compare.study.simulation import Simulation
from condmodel.errors import InputError
from condmodel.predictive import Normal

WORKED = {"mle": 0.8, "posterior": 0.764706, "mixture": 0.677882, "shifted-mixture": 0.590918, "star": 0.75}


@pytest.mark.parametrize("name", WORKED)
def test_each_method_is_its_rule(name):
    fit = build(name, Simulation(scenarios.build("audibert")).setting(4)).fit(np.ones((4, 1)), [1, 1, 0, 1])
    assert fit.predict_dist(np.ones((1, 1))).probs[0, 1] == pytest.approx(WORKED[name], abs=1e-6)


@pytest.mark.parametrize("rule", ORDER_FREE)
def test_counts_stand_for_repeated_rows(rule):
    rng = np.random.default_rng(0)
    table, counts = np.log(rng.dirichlet(np.ones(4), 3).T), rng.integers(0, 9, (6, 4))
    table[0, 1] = -np.inf
    repeated = [weights(np.repeat(table, row, axis=0), rule) for row in counts]
    np.testing.assert_allclose(weights_of_counts(table, counts, rule), repeated, atol=1e-7)


def test_audibert_has_its_worked_means_and_tails():
    methods = ["mle", "mixture", "smp"]
    study = {"scenario": ["audibert"], "method": methods, "sizes": [100], "quantiles": [0.99], "queries": 1}
    results = compare.run(study | {"replicates": 200}, workers=0)
    table, summary = results.quantiles(), results.summary()
    assert table["exact"].tolist() == [True, False]
    assert table["value"][0] == pytest.approx(0.1 * np.log(4))
    assert 100 * table["value"][1] == pytest.approx(11, abs=0.6)
    means = [0.1 * np.log(4) * stats.binom.cdf(50, 100, 0.55), -0.073]
    assert (abs(summary["excess_risk"] - means) < 4 * summary["excess_risk_se"]).all()
    assert "smp is skipped on audibert" in results.notes[0]


def test_the_shifted_mixture_stands_beside_its_bound():
    study = {"scenario": ["audibert", "two-point"], "method": ["shifted-mixture", "star"], "sizes": [100]}
    results = compare.run(study | {"quantiles": [0.99], "replicates": 1, "queries": 1}, workers=0)
    table = results.quantiles(details=True)
    assert (100 * table["value"][:2]).tolist() == pytest.approx([-6.7, -12.5], abs=0.6)
    assert table["bound"][0] == pytest.approx((2 * np.log(2) + 2 * (1 + np.log(4)) * np.log(100)) / 101)
    assert (table["upper"] < table["bound"]).tolist() == [True, False, True, False]
    assert table["bound"].isna().tolist() == table["exact"].tolist() == [False, True, False, True]


def test_a_set_in_toml_may_have_points_and_classes(tmp_path):
    (tmp_path / "own.toml").write_text(
        """
        sizes = [1]
        quantiles = [0.5, 0.99]
        replicates = 1
        method = ["mle"]
        [[scenario]]
        name = "experts"
        weights = [3, 1]
        truth = [[0.8, 0.2, 0], [0, 0, 1]]
        experts = [[[0.2, 0.7, 0.1], [0.3, 0.3, 0.4]], [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]]]
        """
    )
    gap = 0.75 * 0.6 * np.log(3.5) + 0.25 * np.log(2)
    assert compare.run(tmp_path / "own.toml", workers=0).quantiles()["value"].tolist() == pytest.approx(
        [0, gap]
    )


def test_a_set_in_python_may_hold_densities():
    def law(n):
        experts = [lambda X, b=b: Normal(b * X[:, 0], np.ones(len(X))) for b in (0.0, 0.8, 3.0)]
        return ExpertLaw(NormalDesign(1), Regression(np.ones(1)), experts)

    assert law(1).losses - law(1).losses[1] == pytest.approx([0.48, 0, 1.98], rel=0.02)
    study = {"scenario": [law], "method": ["mle", "mixture"], "sizes": [200], "replicates": 3, "queries": 5}
    selected, mixed = compare.run(study, workers=0).summary()["excess_risk"]
    assert selected == pytest.approx(0, abs=1e-12) and 0 < abs(mixed) < np.log(3) / 20


def test_an_expert_may_be_a_fitted_estimator():
    fitted = DummyClassifier().fit(np.zeros((4, 1)), [0, 1, 1, 1])
    law = ExpertLaw(NormalDesign(1), Classification(np.zeros(1)), [fitted, lambda X: np.full(len(X), 0.4)])
    assert law.losses == pytest.approx(-np.log([0.75 * 0.25, 0.24]) / 2)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("experts", {"experts": [0.3]}, "two or more"),
        ("experts", {"experts": [0.3, 1.2]}, "sum to one"),
        ("experts", {"experts": [0, 1]}, "probability zero"),
        ("experts", {"experts": [0.3, [0.1, 0.9]]}, "equal lengths"),
        ("experts", {"experts": [[0.2, 0.3, 0.5]] * 2}, "Expert 1"),
        ("experts", {"weights": [1, 2]}, "each of 2 points"),
        ("experts", {"truth": "half"}, "finite number"),
        ("audibert", {"shift": 9}, "shift"),
        ("logistic-points", {"x": [1, 1]}, "twice"),
        ("logistic-points", {"truth": [0, 1]}, "separable"),
    ],
)
def test_a_set_that_makes_no_law_is_refused(name, parameters, message):
    with pytest.raises(InputError, match=message):
        scenarios.build(name, **parameters).at(100)
