import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compare.risk import Evaluation
from compare.scenarios import Scenario, build
from compare.scenarios.catalog import CATALOG, DESIGNS, LINKS
from compare.scenarios.designs import Normal
from compare.scenarios.law import Law
from compare.scenarios.responses import Classification, Regression
from condmodel.errors import InputError
from tests.compare.scenarios.test_comparator import assert_is_stationary

EXPERTS = {"audibert", "experts"}
SEQUENCES = {"drift", "adversarial"}
WELL_SPECIFIED = {"linear", "linear-leverage", "logistic", "softmax", "poisson"}


@pytest.mark.parametrize(
    "name", [name for name in CATALOG if "table" not in name and name not in EXPERTS | SEQUENCES]
)
def test_a_scenario_is_well_specified_exactly_when_its_comparator_is_the_truth(name):
    scenario = build(name)
    assert pickle.loads(pickle.dumps(scenario)).at(50) is scenario.at(50)
    assert build(name, **scenario.parameters) == scenario
    law = scenario.at(50)
    evaluation = Evaluation.draw(law, np.random.default_rng(0))
    risk = evaluation.score(law.comparator(evaluation.X))
    assert risk.excess_risk == 0
    assert law.well_specified == (name in WELL_SPECIFIED) == (risk.kl_to_truth < 1e-12)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    design=st.sampled_from([name for name in DESIGNS if name != "table"]),
    link=st.sampled_from(LINKS),
    d=st.integers(1, 12),
    norm=st.floats(0.01, 300),
    flip=st.floats(0.01, 0.49),
)
def test_flipping_more_labels_shrinks_the_comparator(design, link, d, norm, flip):
    noisy, noisier = (
        build("logistic", design=design, link=link, d=d, norm=norm, flip=share).at(10)
        for share in (flip / 2, flip)
    )
    assert 0 < noisier.B < noisy.B < np.inf


def test_the_dimension_can_grow_with_n():
    scenario = build("linear", ratio=0.25)
    assert [scenario.at(n).d for n in (1, 20, 100)] == [1, 5, 25]
    assert scenario.at(100).R == 5


def test_the_signal_can_decay():
    theta = build("linear", d=3, decay=1.0, norm=7.0).at(10).theta_star
    np.testing.assert_allclose(theta, [6, 3, 2])


def test_grunwalds_law():
    X, y = build("grunwald").at(1).sample(40_000, np.random.default_rng(0))
    heads = X.any(axis=1)
    assert X.shape[1] == 50 and not y[~heads].any()
    assert abs(heads.mean() - 0.5) < 4.5 * 0.5 / 200
    assert np.var((y - 0.1 * X[:, :4].sum(axis=1))[heads]) == pytest.approx(1 / 20, rel=4.5 / 100)
    assert build("grunwald-control", rescale=True).at(1).well_specified


def test_softmax_with_two_classes_is_logistic():
    softmax, logistic = build("softmax-noise", classes=2).at(9), build("logistic-noise").at(9)
    np.testing.assert_allclose(softmax.theta_star, logistic.theta_star)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("liner", {}, "Did you mean 'linear'"),
        ("linear", {"noise": 3}, "noise_scale"),
        ("linear", {"name": 3}, "no parameter 'name'"),
        ("linear", {"d": 2.5}, "whole number"),
        ("linear", {"d": "5"}, "without quotes"),
        ("linear", {"d": True}, "whole number"),
        ("linear", {"d": 10**9}, "1 to 5000"),
        ("linear", {"d": 10**400}, "1 to 5000"),
        ("linear", {"noise_scale": float("nan")}, "noise_scale"),
        ("linear", {"noise_scale": None}, "noise_scale"),
        ("linear", {"df": 2}, "undefined"),
        ("linear", {"rho": 0.5}, "no effect unless design = 'correlated'"),
        ("linear", {"outlier_scale": 5}, "no effect"),
        ("linear", {"d": 5, "ratio": 0.1}, "either d or ratio"),
        ("linear", {"design": "cube"}, "one of gaussian"),
        ("linear", {"df": 5, "outliers": 0.1}, "either"),
        ("linear-hetero", {"design": "sphere"}, "same leverage"),
        ("linear-table", {}, "path"),
        ("logistic", {"link": "step"}, "separable"),
        ("two-point", {"chi": 0}, "1 or -1"),
    ],
)
def test_wrong_parameters_are_named(name, parameters, message):
    with pytest.raises(InputError, match=message):
        build(name, **parameters)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda n: Normal(3), "must return"),
        (lambda n: Law(Normal(3), Regression(np.ones(2))), "3 columns"),
        (lambda n: Law(Normal(3), Regression(np.array([1, np.nan, 1]))), "finite"),
        (lambda n: Law(Normal(3), Regression(lambda X: X)), "shape"),
        (lambda n: Law(Normal(3), Regression(np.ones(3), scale=-1)), "not negative"),
        (lambda n: Law(Normal(3), Classification(lambda X: X[:, 0])), "not negative"),
        (lambda n: Law(Normal(3), Classification(np.abs, classes=3)), "sum to one"),
    ],
)
def test_mistakes_in_a_users_law_are_named(make, message):
    with pytest.raises(InputError, match=message):
        Scenario("mine", make).at(10).sample(10, np.random.default_rng(0))


def test_a_tables_content_is_its_identity(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "rows.csv"
    frame = pd.DataFrame({"a": rng.exponential(size=80), "b": rng.normal(size=80), "c": ["u", "v"] * 40})
    frame["twice"] = 2 * frame["a"]
    frame.to_csv(path, index=False)
    scenario = build("logistic-table", path=path, flip=0.1)
    law = scenario.at(20)
    assert law.d == 4 and law.bounded and law.design.degenerate
    assert len(law.points(256, rng)[0]) == 80
    assert_is_stationary(law)
    assert_is_stationary(build("linear-table", path=path, curvature=1.0, hetero=1.0).at(20))
    assert build("linear-table", path=path, drop="twice").at(20).d == 3

    frame.loc[0, "b"] += 1
    frame.to_csv(path, index=False)
    changed = build("logistic-table", path=path, flip=0.1)
    assert changed.parameters["digest"] != scenario.parameters["digest"]
    assert changed.at(20) is not law
    with pytest.raises(InputError, match="has changed"):
        build("logistic-table", **scenario.parameters)


def test_the_catalogue_imports_nothing_heavy():
    code = "import sys, compare.scenarios.catalog; assert not {'numpy', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
