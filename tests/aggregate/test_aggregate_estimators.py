import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from aggregate import AggregateClassifier, AggregateRegressor, forest, process
from condmodel.errors import InputError
from condmodel.predictive import Normal
from improper import SMPRegressor


def rows(n, d=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(n, d))


@parametrize_with_checks([AggregateClassifier(0), AggregateRegressor(0)])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(forest, "_ROUNDS", 2)
    check(estimator)


LAWS = {
    "linear": lambda X: stats.norm(X[:, 0] - X[:, 1], 1),
    "curved": lambda X: stats.norm(2 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2], 0.7),
    "log-normal": lambda X: stats.lognorm(0.5, scale=np.exp(X[:, 0])),
    "left tail": lambda X: stats.gumbel_l(X[:, 0], 0.5),
    "heavy": lambda X: stats.t(2, 2 * X[:, 0]),
    "moving scale": lambda X: stats.norm(X[:, 0], np.exp(0.6 * X[:, 1])),
}


@pytest.mark.parametrize("name", LAWS)
def test_the_regressor_comes_near_the_true_law(name):
    rng, X = rows(3400)
    y = LAWS[name](X).rvs(random_state=rng)
    law = AggregateRegressor(0).fit(X[:400], y[:400]).predict_dist(X[400:])
    excess = np.mean(LAWS[name](X[400:]).logpdf(y[400:]) - law.log_prob(y[400:]))
    # A normal linear law's excess is 0.7 when curved or log-normal, 0.4 with heavy tails or a moving scale.
    assert excess < {"linear": 0.02, "curved": 0.2}.get(name, 0.07)
    # The coverage of one fit has a standard error of √(0.95·0.05·(1/400 + 1/3000)) = 0.012.
    assert np.mean(np.abs(law.cdf(y[400:]) - 0.5) < 0.475) == pytest.approx(0.95, abs=0.035)


def test_the_law_is_one_law():
    rng, X = rows(80)
    y = LAWS["log-normal"](X).rvs(random_state=rng)
    model = AggregateRegressor(0, [SMPRegressor()]).fit(X, y)
    assert model.transform_weight_ > 0.5 and model.weights_.sum() == pytest.approx(1)
    law = model.predict_dist(X[:3])
    grid = np.sinh(np.linspace(-10, 10, 8001))[:, None] * np.full(3, 0.1)
    density = np.exp(law.log_prob(grid))

    def integral(values, stop=None):
        return np.trapezoid((values * density)[:stop], grid[:stop], axis=0)

    np.testing.assert_allclose(integral(1), 1, atol=1e-4)
    np.testing.assert_allclose(integral(1, 5300), law.cdf(grid[5299]), atol=1e-4)
    np.testing.assert_allclose(integral(grid), law.mean, rtol=1e-3)
    np.testing.assert_allclose(integral((grid - law.mean) ** 2), law.variance, rtol=1e-3)
    levels = np.array([1e-4, 0.3, 0.99])
    np.testing.assert_allclose(law.cdf(law.icdf(levels)), levels, rtol=1e-6)
    assert stats.kstest(law.cdf(law.sample(0, (700,))).ravel(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("step", [1, 0.1, 5])
@pytest.mark.parametrize("kind", ["threshold", "counts"])
def test_values_on_a_grid_win_nothing_by_spikes(kind, step):
    rng, X = rows(400)
    y = step * (
        np.digitize(X[:, 0], [-0.5, 0.5]) if kind == "threshold" else rng.poisson(np.exp(2 * X[:, 0] - 1))
    )
    law = AggregateRegressor(0).fit(X[:200], y[:200]).predict_dist(X[200:])
    # Read as probabilities, the densities on the grid must not sum to more than one.
    total = step * np.exp(law.log_prob(step * np.arange(-5.0, 60)[:, None] * np.ones(200))).sum(axis=0)
    assert total.mean() < 1.05 and total.max() < 1.2


def test_a_heap_of_zeros_gets_no_spike():
    rng, X = rows(300)
    y = np.where(X[:, 0] > 0, rng.exponential(size=300), 0)
    assert AggregateRegressor(0).fit(X, y).predict_dist(X).log_prob(0).max() < -np.log(0.25 * y.std())


class Comb(BaseEstimator):
    """A narrow spike on the nearest whole number."""

    def fit(self, X, y):
        return self

    def predict_dist(self, X):
        return Normal(np.round(X[:, 0]), 1e-3)


def test_a_guest_cannot_win_by_spikes():
    X = rows(200)[1]
    assert AggregateRegressor(0, [Comb()]).fit(X, np.round(X[:, 0])).weights_["Comb"] < 0.02


@pytest.mark.parametrize("kind", ["number", "two", "three"])
def test_weights_say_whether_the_linear_model_was_enough(kind):
    def linear_weight(seed, signal):
        rng, X = rows(200, seed=seed)
        score = signal(X) + rng.logistic(size=200)
        if kind == "number":
            return AggregateRegressor(0).fit(X, score).weights_["linear"]
        y = (
            score > 0
            if kind == "two"
            else (np.outer(signal(X), [-1, 0, 1]) + rng.gumbel(size=(200, 3))).argmax(1)
        )
        return AggregateClassifier(0).fit(X, y).weights_["linear"]

    assert np.mean([linear_weight(seed, lambda X: 2 * X[:, 0]) for seed in range(3)]) > 0.6
    assert linear_weight(0, lambda X: 4 * X[:, 0] * X[:, 1]) < 0.15


@pytest.mark.parametrize("rank", [None, 150])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_classifier_comes_near_the_true_law(classes, rank, monkeypatch):
    if rank:
        monkeypatch.setattr(process, "rank", lambda seen: rank)
    rng, X = rows(1400)
    truth = softmax(
        2 * np.column_stack([X[:, 0] * X[:, 1], 0 * X[:, 0], X[:, 2] ** 2 - 1, X[:, 0]])[:, :classes], 1
    )
    y = (rng.random((1400, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    probs = AggregateClassifier(0).fit(X[:400], y[:400]).predict_proba(X[400:])
    constant = stats.entropy(truth[400:], truth.mean(axis=0), axis=1).mean()
    assert stats.entropy(truth[400:], probs, axis=1).mean() < constant / 4


@pytest.mark.parametrize("rank", [None, 150])
def test_subjects_are_not_memorised_when_groups_are_given(rank, monkeypatch):
    if rank:
        monkeypatch.setattr(process, "rank", lambda seen: rank)
    rng, subjects = rows(430)
    groups = np.repeat(np.arange(30), 8)
    X, y = subjects[groups] + 0.05 * rng.normal(size=(240, 3)), rng.normal(size=30)[groups]
    model = AggregateClassifier(0).fit(X, y > 0, groups=groups)
    assert -model.predict_log_proba(subjects[30:]).mean() < np.log(2) + 0.1
    model = AggregateRegressor(0).fit(X, y + 0.1 * rng.normal(size=240), groups=groups)
    assert (
        -model.predict_dist(subjects[30:]).log_prob(rng.normal(size=400)).mean() < stats.norm.entropy() + 0.25
    )


def test_guests_get_the_weight_that_they_earn():
    rng, X = rows(200)
    wave = FunctionTransformer(lambda X: np.sin(40 * X[:, :1]))
    y = 3 * np.sin(40 * X[:, 0]) + rng.normal(size=200)
    for guest in LinearRegression(), SMPRegressor():
        model = AggregateRegressor(0, {"wave": make_pipeline(wave, guest)}).fit(X, y)
        assert model.weights_["wave"] > 0.8
        assert np.std(model.predict(X) - 3 * np.sin(40 * X[:, 0])) < 0.4
    labels = np.where(y > 0, "up", "down")
    experts = [("wave", make_pipeline(wave, KNeighborsClassifier(15))), ("memory", KNeighborsClassifier(1))]
    weights = AggregateClassifier(0, experts).fit(X, labels).weights_
    assert weights["wave"] > 0.8 and weights["memory"] < 0.1


def test_units_of_x_and_y_change_nothing():
    rng, X = rows(60)
    y = np.exp(X[:, 0] + 0.3 * rng.normal(size=60))
    first = AggregateRegressor(0).fit(X, y).predict_dist(X).log_prob(y)
    X, y = X * [1e-9, 1, 1e12] + [0, 1e4, 0], 1e7 * y - 3e9
    second = AggregateRegressor(0).fit(X, y).predict_dist(X).log_prob(y) + np.log(1e7)
    np.testing.assert_allclose(first, second, atol=0.01)


def test_one_wild_y_does_not_spoil_the_rest():
    rng, X = rows(1100)
    y = 3 * X[:, 0] + rng.normal(size=1100)
    y[0] = 1e3
    law = AggregateRegressor(0).fit(X[:100], y[:100]).predict_dist(X[100:])
    assert -law.log_prob(y[100:]).mean() < stats.norm.entropy() + 0.5


@pytest.mark.parametrize("shape", [(3, 1), (8, 0), (12, 300), (40, 2)])
def test_awkward_samples_give_proper_laws_even_far_away(shape):
    rng, X = rows(*shape)
    X = np.column_stack([X, np.ones(len(X))])
    queries = np.vstack([X, 1e30 * X[:2], -1e4 * X[:2]])
    model = AggregateClassifier(0, classes=["a", "b", "unseen"]).fit(X, np.where(np.arange(len(X)), "a", "b"))
    log_probs = pickle.loads(pickle.dumps(model)).predict_log_proba(queries)
    assert np.isfinite(log_probs).all() and np.exp(log_probs).sum(axis=1) == pytest.approx(1)
    for y in rng.normal(size=len(X)), X[:, 0] + 0.5 * (X.shape[1] == 1) * np.arange(len(X)):
        law = pickle.loads(pickle.dumps(AggregateRegressor(0).fit(X, y))).predict_dist(queries)
        assert np.isfinite([law.mean, law.variance, law.log_prob(0), law.icdf(0.9)]).all()


def test_a_curve_is_not_trusted_far_past_the_training_rows():
    rng, X = rows(150)
    queries = np.outer([-100, -10, -5, 5, 10, 100], [1, 0, 0])
    law = AggregateRegressor(0).fit(X, X[:, 0] ** 2 + 0.1 * rng.normal(size=150)).predict_dist(queries)
    assert (np.abs(law.cdf(queries[:, 0] ** 2) - 0.5) < 0.4995).all()
    probs = AggregateClassifier(0).fit(X, X[:, 0] > 0).predict_proba(queries)
    assert probs[[0, 1, -2, -1]].min() > 0.2 and ((probs[:, 1] > 0.65) == (queries[:, 0] > 0)).all()


def test_rows_that_break_a_correlation_are_covered():
    rng, X = rows(400)
    X[:100, 1] = X[:100, 0] + 0.02 * X[:100, 1]
    y = X[:, 0] * X[:, 1] + 0.15 * rng.normal(size=400)
    law = AggregateRegressor(0).fit(X[:100], y[:100]).predict_dist(X[100:])
    assert np.mean(np.abs(law.cdf(y[100:]) - 0.5) < 0.475) > 0.85  # the noise law alone covers 60%


def test_a_surprise_costs_little_more_than_under_the_linear_model():
    rng, X = rows(200)
    y = np.sign(X[:, 0]) + 0.01 * rng.normal(size=200)
    query = np.array([[1.0, 0, 0]])
    ours, linear = (
        -model.fit(X, y).predict_dist(query).log_prob(-1) for model in (AggregateRegressor(0), SMPRegressor())
    )
    assert ours < linear + np.log(200 / 0.3) + 1


def test_an_exact_line_stays_sharp_a_little_past_the_training_rows():
    rng, X = rows(1040)
    y = X[:, 0] + 1e-3 * rng.normal(size=1040)
    law = AggregateRegressor(0).fit(X[:40], y[:40]).predict_dist(X[40:])
    assert -law.log_prob(y[40:]).mean() < stats.norm(0, 1e-3).entropy() + 0.25


def test_a_new_value_in_a_constant_column_widens_the_law():
    rng, X = rows(80)
    X[:, 2], y = 0.1, X[:, 0] + 0.1 * rng.normal(size=80)
    queries = np.array([[0, 0, 0.1], [0, 0, np.float32(0.1)], [0, 0, 1]])
    ends = AggregateRegressor(0).fit(X, y).predict_dist(queries).icdf(0.975)
    assert ends[0] == ends[1] < 0.4 and ends[2] > y.std()  # an effect like the other column's is covered
    probs = AggregateClassifier(0).fit(X, y > 0).predict_proba(queries + np.array([1, 0, 0]))[:, 0]
    assert probs[0] == probs[1] < 0.02 and probs[2] > 0.2


def test_a_frame_with_text_and_gaps():
    rng, X = rows(150)
    frame = pd.DataFrame({"dose": X[:, 0], "site": rng.choice(["north", "south"], 150)})
    truth = expit(4 * X[:, 0] * np.where(frame.site == "north", 1, -1))
    frame.loc[::15, "dose"] = np.nan
    model = AggregateClassifier(0).fit(frame, rng.random(150) < truth)
    assert np.corrcoef(model.predict_proba(frame)[:, 1], truth)[0, 1] > 0.85


@pytest.mark.parametrize(
    ("settings", "keywords", "message"),
    [
        ({}, {"y": np.ones(20)}, "same in every row"),
        ({}, {"groups": np.ones(20)}, "two or more"),
        ({}, {"sample_weight": np.arange(20)}, "cannot take"),
        ({"random_state": "x"}, {}, "random_state"),
        ({"experts": "forest"}, {}, "dictionary"),
        ({"experts": [LinearRegression]}, {}, "must be an estimator"),
        ({"experts": {"linear": LinearRegression()}}, {}, "Two experts"),
    ],
)
def test_refusals(settings, keywords, message):
    X = rows(20)[1]
    with pytest.raises(InputError, match=message):
        AggregateRegressor(**settings).fit(X, **{"y": X[:, 0], **keywords})


@pytest.mark.parametrize("kind", [AggregateRegressor, AggregateClassifier])
def test_a_bootstrap_sample_predicts_as_well_as_its_distinct_rows(kind):
    rng, X = rows(500, seed=2)
    y = X[:, 0] + rng.normal(size=500)
    y = y > 0 if kind is AggregateClassifier else y
    drawn = rng.integers(60, size=90)
    copied, distinct = (
        -kind(0).fit(X[kept], y[kept]).predict_dist(X[60:]).log_prob(y[60:]).mean()
        for kept in (drawn, np.unique(drawn))
    )
    assert copied < distinct + 0.05


def test_rows_that_repeat_by_chance_are_not_taken_for_copies():
    X = np.random.default_rng(0).integers(2, size=(300, 5))
    y = X[:, :3].sum(axis=1) % 2
    assert AggregateClassifier(0).fit(X, y).predict_dist(X).log_prob(y).mean() > -0.05
