import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import compare
from compare import tables
from compare.baselines import learners
from compare.baselines.crossed import CrossValidatedClassifier, CrossValidatedRegressor
from condmodel.errors import FitError, InputError

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(80, 3)), RNG.normal(size=(2000, 3))
Y, Y_NEW = (2 * rows[:, 0] + RNG.normal(size=len(rows)) for rows in (X, NEW))


def test_with_five_rows_the_deviation_is_that_of_leaving_one_out():
    x, y = X[:5, :1], Y[:5]
    design = np.c_[x, np.ones(5)]
    hat = design @ np.linalg.pinv(design)
    law = CrossValidatedRegressor(LinearRegression()).fit(x, y).predict_dist(x)
    assert law.mean == pytest.approx(hat @ y)
    assert law.variance == pytest.approx(np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2))


def test_whole_groups_are_left_out():
    model = CrossValidatedRegressor(KNeighborsRegressor(1), random_state=0)
    model.fit(X.repeat(4, axis=0), Y.repeat(4), groups=np.arange(80).repeat(4))
    assert model.noise_scale_ > 1


def test_a_count_gets_a_law_about_its_rate_times_its_exposure():
    exposure = RNG.uniform(1, 20, 2000)
    counts = RNG.poisson(3 * exposure * RNG.gamma(4, 1 / 4, 2000))
    model = CrossValidatedRegressor(DummyRegressor(), "poisson", 0).fit(NEW, counts, offset=np.log(exposure))
    assert model.predict(NEW[:1], offset=np.log([10])) == pytest.approx(
        10 * counts.sum() / exposure.sum(), 1e-4
    )
    assert model.noise_scale_ == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(2000))


def test_errors_of_zero_give_no_law():
    with pytest.raises(FitError, match="all zero"):
        CrossValidatedRegressor(DummyRegressor()).fit(X, np.ones(80))


@pytest.mark.parametrize("name", ["Forest", "Boosting", "Lasso", "GP"])
def test_a_named_rival_learns_and_is_not_overconfident(name):
    law = getattr(learners, f"{name}Regressor")(random_state=0).fit(X, Y).predict_dist(NEW)
    assert law.log_prob(Y_NEW).mean() > stats.norm(0, np.sqrt(5)).logpdf(Y_NEW).mean() + 0.4
    assert np.std((Y_NEW - law.mean) / np.sqrt(law.variance)) == pytest.approx(1, abs=4 / np.sqrt(2 * 80))
    model = getattr(learners, f"{name}Classifier")(classes=[0, 1, 2], random_state=0).fit(X, (Y > 0) * 1)
    law = model.predict_dist(NEW)
    assert law.log_prob((Y_NEW > 0) * 1).mean() > -0.5
    assert 0 < law.probs[:, 2].mean() < 0.05


def test_a_fold_may_have_one_class():
    model = CrossValidatedClassifier(SVC(), random_state=0).fit(X[:6], ["a"] * 5 + ["b"])
    assert (model.predict_proba(X) > 0).all()


@pytest.mark.parametrize(
    ("target", "last", "words"),
    [(Y, LinearRegression(), "a normal law"), (Y > 0, RidgeClassifier(), "calibrated")],
)
def test_a_pipeline_that_predicts_a_point_is_a_method_and_is_labelled(target, last, words):
    table = tables.load(pd.DataFrame(X, columns=list("abc")).assign(y=target), "y")
    methods = [{"name": make_pipeline(StandardScaler(), last), "label": "mine"}, "ridge-auto"]
    results = compare.run(tables.study(table, [50], 3, methods), workers=0)
    summary = results.summary().set_index("method")
    assert summary["cv_law"].to_dict() == {"mine": True, "ridge-auto": False}
    assert abs(summary["log_loss"].diff().iloc[-1]) < 0.1
    assert any(note.startswith("mine") and words in note for note in results.notes)


@pytest.mark.parametrize("last", [LinearRegression(), LogisticRegression(C=np.inf, tol=1e-9)])
@pytest.mark.parametrize("protocol", ["batch", "online"])
def test_a_pipeline_that_names_columns_gets_the_predictors_as_a_frame(last, protocol):
    frame = pd.DataFrame({"x": X[:, 1], "soil": np.resize(["clay", "loam"], 80), "y": Y, "w": NEW[:80, 0]})
    if is_class := hasattr(last, "predict_proba"):
        frame["y"] = Y > 0
    table = tables.load(frame.iloc[:, : 4 - is_class], "y", offset=None if is_class else "w")
    named = make_pipeline(make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough"), last)
    keys = {"warm_up": 35} if protocol == "online" else {}
    study = tables.study(table, [40], 1, [named, last], protocol=protocol, **keys)
    by_name, encoded = compare.run(study, workers=0).trials()["log_loss"]
    assert by_name == pytest.approx(encoded, abs=1e-4)
    by_name, encoded = (
        tables.predict(table, frame[:5], method).frame.iloc[:, 1:] for method in (named, last)
    )
    pd.testing.assert_frame_equal(by_name, encoded, atol=1e-4)


def test_a_log_exposure_is_not_added_to_a_normal_mean():
    frame = pd.DataFrame({"x": X[:, 0], "w": X[:, 1], "y": np.arange(80) % 7})
    table = tables.load(frame, "y", family="poisson", offset="w")
    with pytest.raises(InputError, match="offset on the scale of the poisson model"):
        tables.predict(
            table, frame, make_pipeline(StandardScaler(), CrossValidatedRegressor(DummyRegressor()))
        )
