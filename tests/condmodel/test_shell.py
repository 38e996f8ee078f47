"""What the base class does for every estimator: labels, weights, offsets, routing and pipelines."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import BayesianRidge
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.validation import has_fit_parameter

import compare
from compare import tables
from compare.baselines import AIOLIClassifier, ExactMixtureRegressor, MLERegressor, RidgeRegressor
from condmodel import predict_dist
from condmodel.errors import InputError
from improper import SMPClassifier, SMPRegressor

RNG, N = np.random.default_rng(0), 60
X = RNG.normal(size=(N, 2))
Y = X[:, 0] + RNG.normal(size=N)
OFFSET, WEIGHTS, GROUPS = RNG.normal(size=N), RNG.integers(1, 4, N), np.arange(N) // 5
GRADES = np.array(["low", "medium", "high"])[np.digitize(Y, [-0.5, 0.5])]
FIRST = np.arange(N) == 0


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"X": np.ma.masked_greater(X, 1.5)}, "X contains masked"),
        ({"X": list(np.ma.masked_greater(X, 1.5))}, "X contains masked"),
        ({"X": X.astype("m8[s]")}, "durations"),
        ({"y": np.ma.array(Y, mask=FIRST)}, "y contains NaN, None or a masked value in 1 of 60 rows"),
        ({"y": list(np.ma.array(Y, mask=FIRST))}, "masked"),
        ({"y": pd.array([None, *Y[1:]], "Float64")}, "y contains NaN"),
        ({"y": pd.to_timedelta(Y, "s")}, "real numbers"),
        ({"sample_weight": 1 - 3 * FIRST}, "negative weight in 1 of 60 rows; the first is row 0, with -2"),
        ({"sample_weight": np.ma.array(WEIGHTS, mask=FIRST)}, "sample_weight contains"),
        ({"sample_weight": 0}, "zero"),
        ({"offset": np.where(FIRST, -np.inf, 0)}, "offset contains NaN or infinity"),
        ({"offset": OFFSET[1:]}, "X and offset have inconsistent"),
        ({"groups": [None, *"a" * (N - 1)]}, "groups contains"),
    ],
)
@pytest.mark.filterwarnings("ignore:Warning. converting a masked")
def test_a_bad_argument_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        SMPRegressor().fit(**{"X": X, "y": Y} | given)


@pytest.mark.parametrize("mark", [np.nan, None, pd.NA, pd.NaT, np.float32("nan")], ids=repr)
@pytest.mark.parametrize(
    "box", [list, lambda y: np.array(y, object), pd.Series, pd.Categorical, pd.DataFrame]
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_a_missing_label_is_no_class(mark, box):
    with pytest.raises(InputError, match="y contains NaN"):
        SMPClassifier().fit(X, box(["a", "b", mark] * 20))


@pytest.mark.parametrize(("count", "cause"), [(-1, "negative count"), (0.5, "fractional count")])
def test_what_is_no_count_is_named(count, cause):
    with pytest.raises(InputError, match=f"{cause} in 1 of 60 rows; the first is row 0, with {count}"):
        RidgeRegressor(family="poisson").fit(X, np.where(FIRST, count, 2))


@pytest.mark.parametrize("dtype", [bool, "i1", "u2", "f4", object, "Int64", "boolean", "category"])
def test_labels_mean_the_same_however_they_are_stored(dtype):
    expected = SMPClassifier().fit(X, Y > 0).predict_proba(X)
    assert SMPClassifier().fit(X, pd.Series(Y > 0).astype(dtype)).predict_proba(X) == pytest.approx(expected)


def test_rounding_in_float32_is_no_predictor():
    dust = np.where(Y > 0, np.nextafter(np.float32(0.3), 1), np.float32(0.3))
    narrow = np.c_[X, dust].astype("f4")
    expected = SMPRegressor(0.01).fit(X, Y).predict(X)
    for rows in narrow, pd.DataFrame(narrow):
        assert SMPRegressor(0.01).fit(rows, Y).predict(rows) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("by", ["classes", "dtype"])
def test_ordered_labels_keep_their_order_and_sorted_columns(by):
    order = ["low", "medium", "high"]
    y = pd.Categorical(GRADES, order, ordered=True) if by == "dtype" else GRADES
    model = SMPClassifier(classes=order if by == "classes" else None).fit(X, y)
    law = model.predict_dist(X)
    assert law.cdf("medium") == pytest.approx(1 - np.exp(law.log_prob("high")))
    assert set(law.icdf(0.999)) == {"high"}
    assert log_loss(GRADES, model.predict_proba(X)) == pytest.approx(-law.log_prob(GRADES).mean())


def test_two_orders_that_disagree_are_refused():
    with pytest.raises(InputError, match="order"):
        SMPClassifier(classes=["high", "low", "medium"]).fit(
            X, pd.Categorical(GRADES, ["low", "medium", "high"], True)
        )


def test_cross_val_predict_with_listed_classes():
    def probs(classes, y):
        return cross_val_predict(SMPClassifier(0.1, classes=classes), X, y, method="predict_proba")

    answers = np.where(Y > 0, "yes", "no")
    assert probs(["no", "yes"], answers) == pytest.approx(probs(None, answers))
    for classes, y in (["yes", "no"], answers), ([1, 2], 1 + (Y > 0)):
        with pytest.raises(InputError, match="cross_val_predict"):
            probs(classes, y)


def test_an_offset_moves_a_density():
    model = ExactMixtureRegressor(random_state=0)
    plain = clone(model).fit(X, Y).predict_dist(X)
    law = model.fit(X, Y + OFFSET, offset=OFFSET).predict_dist(X, offset=2 * OFFSET)
    assert law.log_prob(Y + 2 * OFFSET) == pytest.approx(plain.log_prob(Y))
    assert law.icdf(0.1) == pytest.approx(plain.icdf(0.1) + 2 * OFFSET)


@pytest.mark.parametrize("model", [SMPRegressor(), SMPClassifier()], ids=str)
def test_an_offset_is_given_to_both_or_neither(model):
    with pytest.raises(InputError, match="`offset` was given to `fit`"):
        model.fit(X, Y > 0, offset=OFFSET).predict(X)
    with pytest.raises(InputError, match="`offset` was not given to `fit`"):
        model.fit(X, Y > 0).predict(X, offset=OFFSET)


@pytest.mark.parametrize("keyword", ["sample_weight", "offset"])
def test_what_an_estimator_cannot_honour_is_refused_and_not_offered(keyword):
    assert has_fit_parameter(SMPClassifier(), keyword) and not has_fit_parameter(AIOLIClassifier(), keyword)
    with pytest.raises(InputError, match=f"cannot take `{keyword}`"):
        AIOLIClassifier().fit(X, Y > 0, **{keyword: WEIGHTS})


def test_a_failed_fit_leaves_nothing_to_predict_with():
    model = SMPClassifier().fit(X, GRADES)
    with pytest.raises(InputError):
        model.set_params(lam=-1).fit(X, Y > 0)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_metadata_is_routed_through_a_pipeline():
    folds, expected = GroupKFold(3), []
    for train, test in folds.split(X, groups=GROUPS):
        fit = SMPRegressor().fit(X[train], Y[train], WEIGHTS[train], OFFSET[train], GROUPS[train])
        expected.append(
            r2_score(Y[test], fit.predict(X[test], offset=OFFSET[test]), sample_weight=WEIGHTS[test])
        )
    with config_context(enable_metadata_routing=True):
        model = SMPRegressor().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        params = {"sample_weight": WEIGHTS, "offset": OFFSET, "groups": GROUPS}
        assert cross_val_score(pipeline, X, Y, cv=folds, params=params) == pytest.approx(expected)


def test_pipelines_and_searches_keep_their_law():
    model, squares = ExactMixtureRegressor(random_state=0), PolynomialFeatures(include_bias=False)
    exact = clone(model).fit(rows := squares.fit_transform(X), Y).predict_dist(rows)
    pipeline = make_pipeline("passthrough", squares, make_pipeline(model))
    for wrapped in pipeline, GridSearchCV(pipeline, {"polynomialfeatures__degree": [2]}, cv=2):
        assert predict_dist(wrapped.fit(X, Y), X).log_prob(Y) == pytest.approx(exact.log_prob(Y))
    np.testing.assert_allclose(pipeline.predict(X, return_std=True), [exact.mean, np.sqrt(exact.variance)])


def test_another_librarys_law_is_used_and_never_made_up():
    fit = BayesianRidge().fit(X, Y)
    assert predict_dist(fit, X).cdf(Y) == pytest.approx(stats.norm.cdf(Y, *fit.predict(X, return_std=True)))
    with pytest.raises(InputError, match="predicts no distribution"):
        predict_dist(
            TransformedTargetRegressor(MLERegressor(), func=np.arcsinh, inverse_func=np.sinh).fit(X, Y), X
        )


def test_a_pipeline_keeps_its_law_in_a_study():
    table = tables.load(pd.DataFrame(X, columns=["a", "b"]).assign(y=Y, o=OFFSET), "y", offset="o")
    model = ExactMixtureRegressor(order="given")
    methods = [model, make_pipeline(StandardScaler(), model)]
    losses = compare.run(tables.study(table, [20], 2, methods), workers=0).summary()["log_loss"]
    assert losses[0] == pytest.approx(losses[1])
