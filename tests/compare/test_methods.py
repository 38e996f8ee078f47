import math

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import compare
from compare import scenarios
from compare.baselines import RidgeRegressor
from compare.methods.adapter import Adapter
from compare.methods.builtin import BuiltIn, build
from compare.methods.catalog import CATALOG
from compare.protocol import Setting
from compare.report import findings
from compare.report.costs import break_even
from compare.report.ranking import comparisons, standings
from compare.study.simulation import Simulation
from condmodel.errors import InputError
from condmodel.families import Gaussian, Logistic
from tests.compare.own import PATH, Shrunk, risks, study


def setting(name, n=24, **parameters):
    return Simulation(scenarios.build(name, **parameters)).setting(n)


@pytest.mark.parametrize("scenario", ["linear", "logistic", "softmax"])
def test_every_method_that_needs_no_sampler_runs(scenario):
    told = setting(scenario)
    names = [name for name, entry in CATALOG.items() if "bayesmix" not in str(entry.estimators)]
    summary = compare.run(study(*names, scenario=scenario, sizes=[150], replicates=2), workers=0).summary()
    assert list(summary["method"]) == [name for name in names if CATALOG[name].estimator(told.family)]
    assert not summary["failed"].any()
    assert summary["mean_given_success"].between(-0.05, 0.3).all()


@pytest.mark.parametrize("name", CATALOG)
def test_every_key_of_the_catalogue_is_a_parameter_of_its_estimator(name):
    entry = CATALOG[name]
    told = setting("logistic" if entry.estimator(Logistic()) else "linear")
    converted = {"lam", "lam_factor", "prior_scale", "prior_scale_factor", "max_count"} - {entry.strength}
    assert set(entry.keys) - converted <= build(name, told).get_params().keys()


def test_the_theoretical_settings_are_those_of_the_theorems():
    linear, logistic = setting("linear", d=4, norm=3), setting("logistic", d=4, norm=3)
    assert build("smp", linear).lam == 0
    assert build("ridge", linear).lam == pytest.approx(4 / 25)
    assert build("smp", logistic).lam == pytest.approx(logistic.law.R**2 / 25)
    assert build("mle-ball", linear).radius == pytest.approx(3)
    mixture = build("mixture", linear)
    assert mixture.prior_scale == pytest.approx(1.5)
    assert (mixture.fit_intercept, mixture.standardize, mixture.noise_scale) == (False, False, 1)
    assert build("posterior", linear).start == 1
    assert build("mixture-full", linear).prefixes == "all"
    assert build("mixture-averaged", linear).order == "average"
    assert (build("mixture", linear).order, build("mixture", linear).sampler) == ("given", "nuts")
    assert build("smp-calibrated", logistic).calibrate


@pytest.mark.parametrize(
    "strength", [{"lam": "theory"}, {"lam_factor": 0.1}, {"lam": 0.3}, {"prior_scale_factor": 2.0}]
)
def test_the_same_keys_give_a_matched_pair(strength):
    told = setting("linear")
    lam, tau = build("smp", told, **strength).lam, build("mixture-exact", told, **strength).prior_scale
    assert tau**2 == pytest.approx(1 / (2 * 25 * lam))


def test_factors_multiply_the_theoretical_value():
    told = setting("linear")
    assert build("smp", told, lam_factor=0.1).lam == pytest.approx(0.1 * 5 / 25)
    assert build("laplace", told, prior_scale_factor=3).prior_scale == pytest.approx(3 / math.sqrt(5))


@pytest.mark.parametrize(
    ("name", "parameters", "told_b", "guaranteed"),
    [
        ("smp", {}, False, True),
        ("smp", {"prior_scale": "theory"}, True, True),
        ("smp", {"fit_intercept": True}, False, False),
        ("smp-auto", {}, False, False),
        ("mixture", {}, True, True),
        ("mixture", {"lam": "theory"}, False, True),
        ("mixture", {"standardize": True}, True, False),
        ("posterior", {}, True, False),
        ("aioli", {}, True, True),
        ("aioli", {"radius": 1.0}, False, False),
    ],
)
def test_who_is_told_b_and_who_keeps_a_guarantee(name, parameters, told_b, guaranteed):
    prepared = BuiltIn(name, parameters).prepare(setting("logistic"))
    assert (prepared.told_b, prepared.guaranteed) == (told_b, guaranteed)


def test_on_a_table_methods_preprocess_and_nobody_is_told_b():
    told = Setting(Logistic(), 30, 2, np.arange(2))
    assert (build("smp", told).lam, build("mixture", told).prior_scale) == ("theory", "auto")
    assert build("mle", told).fit_intercept
    assert build("mle", Setting(Gaussian(), 30, 2)).noise_scale == "auto"
    with pytest.raises(InputError, match="give it a radius"):
        build("mle-ball", told)


def test_own_methods_by_path_class_instance_and_function_agree():
    methods = [
        {"name": f"{PATH}:Shrunk", "factor": 0.9, "label": "path"},
        {"name": Shrunk, "factor": "0.9", "label": "class"},
        {"name": Shrunk(0.9), "label": "instance"},
        {"name": f"{PATH}.shrunk_by_n", "label": "function"},
        {"name": lambda setting: Shrunk(0.9), "label": "lambda"},
    ]
    summary = compare.run(study(*methods), workers=0).summary()
    assert len(summary) == 5
    assert summary["excess_risk"].nunique(dropna=False) == 1
    assert not summary["failed"].any()


def test_a_module_beside_the_study_file_is_found(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "restores sys.path")
    (tmp_path / "beside_study.py").write_text(f"from {PATH} import Shrunk as Mine, law")
    (tmp_path / "study.toml").write_text(
        'sizes = 9\nreplicates = 2\nscenario = ["beside_study:law"]\nmethod = ["beside_study:Mine", "mle"]'
    )
    mine, mle = compare.run(tmp_path / "study.toml", workers=0).summary()["excess_risk"]
    assert mine == pytest.approx(mle)


def test_scikit_learn_logistic_regression_is_ridge():
    ours = {"name": "ridge", "prior_scale": 1.0}
    theirs = {"name": "sklearn.linear_model.LogisticRegression", "fit_intercept": False, "tol": 1e-10}
    results = compare.run(study(ours, theirs, scenario=["logistic", "linear"], sizes=[40]), workers=0)
    assert results.paired()["difference"].abs().max() < 1e-6
    assert "LogisticRegression is skipped on linear" in results.notes[0]


def test_pipelines_are_seeded_and_regressors_with_a_deviation_are_accepted():
    forest = make_pipeline(StandardScaler(), RandomForestClassifier(2, min_samples_leaf=8))
    both = study(forest, BayesianRidge(), scenario=["logistic", "linear"], sizes=[40], replicates=2)
    first, second = compare.run(both, workers=0), compare.run(both, workers=0)
    assert risks(first).equals(risks(second))
    assert first.summary()[["method", "learns_noise", "failed"]].values.tolist() == [
        ["Pipeline", False, 0],
        ["BayesianRidge", True, 0],
    ]


def test_a_class_missing_from_the_sample_has_probability_zero():
    adapter = Adapter(LogisticRegression(), np.arange(3))
    adapter.fit(np.array([[-1.0], [1.0]]), np.array([0, 2]))
    assert adapter.predict_dist(np.zeros((1, 1))).probs[0] == pytest.approx([0.5, 0, 0.5])


def test_certainty_is_an_infinite_risk_and_a_warning_is_a_flag():
    hasty = {"name": LogisticRegression, "max_iter": 1}
    results = compare.run(study(DecisionTreeClassifier, hasty, scenario="logistic", sizes=[30]), workers=0)
    tree, hurried = results.summary().to_dict("records")
    assert (tree["mean_status"], tree["excess_risk"], tree["median"]) == ("infinite", math.inf, math.inf)
    assert (hurried["flagged"], hurried["failed"]) == (6, 0)
    assert "converge" in results.trials()["reason"].iloc[-1]


def test_the_sampled_mixture_is_the_exact_one_within_its_tolerance():
    results = compare.run(study("mixture", "mixture-exact", sizes=[30], replicates=8), workers=0)
    sampled, exact = results.summary().to_dict("records")
    gap = results.paired().iloc[0]
    assert (
        abs(gap["difference"] - sampled["mc_excess"]) < 5 * gap["difference_se"] < exact["excess_risk_se"] * 2
    )
    assert (sampled["tau"], sampled["bound"], sampled["flagged"]) == (exact["tau"], exact["bound"], 0)
    assert sampled["excess_risk"] < sampled["bound"]


def test_a_numpyro_model_is_a_method():
    own = {"name": "smp", "label": "own", "model": f"{PATH}:logistic_model"}
    results = compare.run(
        study(own, {"name": "smp", "prior_scale": 1}, scenario="logistic", replicates=2, points=8), workers=0
    )
    assert results.paired()["difference"].tolist() == pytest.approx([0, 0], abs=2e-5)


def test_the_softmax_prior_has_the_comparators_mean_square_norm():
    study = {"sizes": [10], "replicates": 1, "scenario": [{"name": "softmax", "classes": 4}]}
    row = compare.run(study | {"method": [{"name": "laplace"}]}, workers=0).summary().iloc[0]
    assert row["tau"] ** 2 * 5 * 3 == pytest.approx(2.0**2)


@pytest.mark.parametrize(
    ("scenario", "method", "sizes", "statuses"),
    [
        ({"name": "linear"}, "ridge-auto", [2, 5, 20], ["infinite", "no-variance", "finite"]),
        ({"name": "logistic", "design": "rademacher"}, "firth", [100], ["undefined"]),
        ({"name": "linear-student", "df": 3}, "mle-ball", [20], ["finite"]),
    ],
)
def test_studies_declare_each_methods_mean(scenario, method, sizes, statuses):
    study = {"sizes": sizes, "replicates": 2, "scenario": [scenario], "method": [{"name": method}]}
    assert compare.run(study, workers=0).summary()["mean_status"].tolist() == statuses


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("nested-cp", {"noise_scale": 2.0}),
        ("nested-mixture", {"noise_scale": 2.0, "prior_scale": 1.0}),
        ("mle-ball", {"noise_scale": 2.0, "radius": 1.0}),
    ],
)
def test_on_a_table_a_method_that_cannot_tune_asks_for_each_number(name, given):
    table, X = Setting(Gaussian(), 24, 3), np.random.default_rng(0).normal(size=(24, 3))
    for key in given:
        with pytest.raises(InputError, match=f"give it a {key}"):
            build(name, table, **{other: value for other, value in given.items() if other != key})
    assert build(name, table, **given).fit(X, X[:, 0]).predict_dist(X).variance.min() >= 4


def oracle(setting):
    return RidgeRegressor(lam=1 / setting.law.B**2, noise_scale=1.0)


def untold(setting):
    return RidgeRegressor(lam=setting.law.R**2 / setting.n, noise_scale=1.0)


def test_a_factory_that_reads_the_comparator_is_told_b():
    assert compare.run(study(oracle, untold), workers=0).summary().groupby("method")[
        "told_b"
    ].all().to_dict() == {
        "oracle": True,
        "untold": False,
    }


def test_an_infinite_trial_is_not_put_down_to_theory():
    results = compare.run(study(DecisionTreeClassifier(), "mle", scenario="logistic"), workers=0)
    ranked = standings(results)
    caveats = findings.headlines(ranked, comparisons(results, ranked), break_even(ranked))["Keep in mind"]
    assert any(line.startswith("By theory the mean risk of mle is") for line in caveats)
    assert any(
        "DecisionTreeClassifier is infinite" in line and "probability zero" in line for line in caveats
    )


def test_a_count_scenario_is_fitted_by_a_count_family():
    counts = setting("poisson-overdispersed")
    assert build("mle", counts).family == "poisson"
    assert not BuiltIn("mle").prepare(counts).learns_noise
    wider = BuiltIn("laplace", {"family": "negative-binomial"}).prepare(counts)
    assert (wider.make(0).family, wider.learns_noise) == ("negative-binomial", True)
    with pytest.raises(InputError, match="not defined for the gaussian model"):
        build("mle", setting("linear"), family="poisson")


def test_only_counts_get_a_range():
    assert build("smp", setting("poisson"), max_count=60).max_count == 60
    assert not hasattr(build("smp", setting("logistic"), max_count=60), "max_count")


@pytest.mark.parametrize("name", ["smp-kernel", "mixture-kernel"])
def test_a_kernel_method_takes_its_kernel_and_shows_no_linear_bound(name):
    method = {"name": name, "kernel": "additive", "fit_intercept": False, "standardize": False}
    study = {"sizes": 15, "replicates": 2, "scenario": ["linear"], "method": [method | {"noise_scale": 1.0}]}
    summary = compare.run(study, workers=0).summary()
    assert summary["bound"].isna().all() and (summary["excess_risk"] > 0).all()
    with pytest.raises(InputError, match="additive"):
        compare.run(study | {"method": [method | {"kernel": "rbf"}]}, workers=0)
