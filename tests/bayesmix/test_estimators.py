"""The estimators as scikit-learn sees them, and on the inputs that trip up such tools."""

import gc
import pickle
import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from condmodel.errors import InputError
from condmodel.jaxenv import compilations
from tests import public
from tests.bayesmix.exact import PLAIN, gaussian_sample, logistic_sample


def classifier(**settings):
    return ProgressiveMixtureClassifier(**{"random_state": 0, **settings})


def regressor(**settings):
    return ProgressiveMixtureRegressor(**{"random_state": 0, **settings})


NOT_COPIES = {"check_sample_weight_equivalence_on_dense_data": "prefixes are of rows, whatever they weigh"}


@parametrize_with_checks(
    [classifier(mc_tol=0.1), regressor(mc_tol=0.1)], expected_failed_checks=lambda _: NOT_COPIES
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_grid_search_on_a_frame():
    X, y = logistic_sample(90, 3, size=4)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    search = GridSearchCV(classifier(), {"prior_scale": [0.01, 2.0]}, scoring="neg_log_loss", cv=3).fit(
        frame, y
    )
    assert search.best_params_ == {"prior_scale": 2.0}
    with pytest.raises(InputError, match="order"):
        search.predict(frame[["c", "b", "a"]])


def test_pickles_into_a_new_process():
    X, y = gaussian_sample(30, 2)
    fits = [regressor().fit(X, y), classifier().fit(X, y > 0)]
    script = "import pickle, sys; X, fits = pickle.load(sys.stdin.buffer); "
    script += "pickle.dump([fit.predict_dist(X).log_prob(1) for fit in fits], sys.stdout.buffer)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((X, fits)), capture_output=True, check=True
    )
    np.testing.assert_allclose(pickle.loads(done.stdout), [fit.predict_dist(X).log_prob(1) for fit in fits])


@pytest.mark.parametrize(
    "settings",
    [
        {"order": "sorted"},
        {"start": 1.5},
        {"start": -0.1},
        {"prefixes": 3},
        {"mc_tol": 0},
        {"mc_tol": np.nan},
        {"prior_scale": np.inf},
        {"num_warmup": 2.5},
        {"target_accept": 1},
        {"max_draws": 0},
        {"random_state": "seed"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        classifier(**settings).fit(*logistic_sample(10, 2))


def test_oversized_jobs_are_refused():
    with pytest.raises(InputError, match="max_draws"):
        classifier(prefixes="all", prior_scale=1).fit(*logistic_sample(10_000, 1))
    with pytest.raises(InputError, match="limit"):
        classifier(prior_scale=1, classes=range(60)).fit(*logistic_sample(50, 40))


@pytest.mark.parametrize("max_draws", [64, 2000])
def test_max_draws_warns_once_and_keeps_the_fit(max_draws):
    X, y = logistic_sample(60, 2)
    with pytest.warns(ConvergenceWarning, match="Raise max_draws") as caught:
        fitted = classifier(mc_tol=1e-6, max_draws=max_draws, prior_scale=1).fit(X, y)
    assert len(caught) == 1
    assert not fitted.diagnostics_.converged
    assert fitted.diagnostics_.mc_kl > fitted.diagnostics_.tolerance
    assert fitted.score(X, y) > 0.7


def test_separation_is_finite_and_symmetric():
    X, y = np.array([[-3.0], [-2], [-1], [1], [2], [3]]), np.array([0, 0, 0, 1, 1, 1])
    fitted = classifier(order="average", mc_tol=2e-4).fit(X, y)
    probs = fitted.predict_proba([[0], [3], [-3]])[:, 1]
    assert probs[0] == pytest.approx(0.5, abs=4 * np.sqrt(fitted.diagnostics_.tolerance / 2))
    assert 0 < probs[2] < 0.5 < probs[1] < 1


def test_partial_separation_is_finite():
    X, y = np.array([[0.0]] * 4 + [[1]] * 3), [0, 1, 0, 1, 1, 1, 1]
    low, high = classifier(prior_scale=10).fit(X, y).predict_proba([[0], [1]])[:, 1]
    assert 0 < low < high < 1


def test_a_far_query_has_a_finite_exact_log_probability():
    X, y = logistic_sample(200, 1, size=3)
    fitted = classifier(prior_scale=1, start=1, **PLAIN).fit(X, y)
    theta = fitted.target_.theta(fitted.mixture_.z).ravel()
    assert fitted.predict_log_proba([[1e6]])[0] == pytest.approx([-1e6 * theta.min(), 0], abs=20)
    assert np.isfinite(regressor().fit(X, y).predict_dist([[1e6]]).log_prob(0)).all()


@pytest.mark.parametrize(
    "labels", [(False, True), ("no", "yes"), (-1, 1), (1, 2), ("b", "a"), ("z", "a", "m")]
)
def test_label_spelling_changes_nothing(labels):
    X, y = np.array([[0.0]] * 4 + [[1]] * 4), np.array([0, 0, 0, 1, 0, 1, 1, len(labels) - 1])
    labels = np.array(labels)
    coded, spelt = classifier().fit(X, y), classifier().fit(X, labels[y])
    np.testing.assert_allclose(
        spelt.predict_proba(X), coded.predict_proba(X)[:, np.argsort(labels)], rtol=1e-6
    )
    assert list(spelt.predict(X)) == list(labels[coded.predict(X)])


def test_units_and_offsets_change_nothing():
    X, y = gaussian_sample(40, 3)
    moved = X * [1e-6, 1, 1e3] + [0, 1.7e6, -5]
    expected = classifier().fit(X, y > 0).predict_proba(X)
    np.testing.assert_allclose(classifier().fit(moved, y > 0).predict_proba(moved), expected, rtol=1e-5)
    expected = regressor().fit(X, y).predict_dist(X).log_prob(y)
    scaled = regressor().fit(moved, 1e4 * y + 7).predict_dist(moved).log_prob(1e4 * y + 7)
    np.testing.assert_allclose(scaled + np.log(1e4), expected, rtol=1e-5)


def test_a_sample_with_one_class():
    X = logistic_sample(12, 2)[0]
    probs = classifier(classes=["a", "b", "c"]).fit(X, ["b"] * 12).predict_proba(X)
    assert (probs.argmax(axis=1) == 1).all()
    assert (probs > 0.005).all()


@pytest.mark.parametrize(
    ("X", "y", "slope"),
    [
        (np.outer(np.arange(1, 7), [1, 2]), [1.1, 1.9, 3.2, 3.8, 5.1, 6.2], 1.02),
        (1.7e9 + np.arange(20.0)[:, None], 2 * np.arange(20) + 0.5 * (-1) ** np.arange(20), 1.9924812),
        (np.arange(60.0)[:, None], 3 * np.arange(60), 3),  # no noise at all
    ],
)
def test_awkward_regressions(X, y, slope):
    fitted = regressor(start=1).fit(X, y)
    assert np.diff(fitted.predict(X[:2]))[0] == pytest.approx(slope, rel=0.03, abs=0.01)
    assert regressor().fit(X, y).diagnostics_.converged


def test_a_constant_response_needs_a_noise_scale():
    X, y = np.arange(10.0)[:, None], np.ones(10)
    with pytest.raises(ValueError, match="y is constant"):
        regressor().fit(X, y)
    assert regressor(noise_scale=1.0).fit(X, y).predict(X) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("columns", [5, 10, 500])
def test_as_many_columns_as_rows(columns):
    X, y = gaussian_sample(6, columns)
    assert np.isfinite(regressor().fit(X, y).predict_dist(X + 1).log_prob(y)).all()
    assert np.isfinite(classifier().fit(X, y > np.median(y)).predict_log_proba(X + 1)).all()


def test_one_compilation_serves_nearby_shapes_and_all_settings():
    X, y = logistic_sample(30, 2)
    slope = classifier().fit(X, y).predict_proba([[2, 2]])[0, 1]
    before = compilations()
    assert classifier().fit(X, 1 - y).predict_proba([[2, 2]])[0, 1] < 0.5 < slope
    for n in range(30, 80, 3):
        classifier(prior_scale=n / 50).fit(*logistic_sample(n, 1 + n % 7, seed=n))
    for settings in (
        {"prefixes": "all"},
        {"order": "average"},
        {"start": 1},
        {"num_warmup": 20, "mc_tol": 5e-4},
    ):
        classifier(**settings).fit(X, y)
    assert compilations() == before


def test_memory_is_level_over_fits():
    def held(seeds):
        for seed in seeds:
            classifier(prior_scale=1, mc_tol=0.1).fit(*logistic_sample(30, 2, seed))
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(jax.live_arrays())

    held([0])
    tracemalloc.start()
    (early, arrays), (late, later_arrays) = held(range(10)), held(range(10, 50))
    tracemalloc.stop()
    assert late - early < 40 * 1000
    assert later_arrays <= arrays + 2


def test_prediction_memory_does_not_grow_with_draws_times_queries():
    X, y = gaussian_sample(30, 2)
    queries = np.zeros((20_000, 2))
    for fitted in (classifier().fit(X, y > 0), regressor(mc_tol=0.02).fit(X, y)):
        tracemalloc.start()
        fitted.predict_dist(queries).log_prob(1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * len(queries) * fitted.diagnostics_.draws / 10


def test_jax_settings_and_inputs_are_left_alone():
    X, y = logistic_sample(30, 2)
    copy, settings = X.copy(), dict(jax.config.values)
    assert jax.jit(lambda v: v @ X)(np.ones(30)).dtype == np.float32
    fitted = classifier().fit(X, y)
    assert fitted.mixture_.z.dtype == fitted.predict_proba(X).dtype == np.float64
    assert (fitted.mixture_.z != fitted.mixture_.z.astype(np.float32)).any()
    assert dict(jax.config.values) == settings
    np.testing.assert_array_equal(X, copy)


@pytest.mark.parametrize("name", ["endometrial", "ionosphere-rounded"])
def test_separated_real_tables(name):
    table = public.table(f"binary/{name}")
    X, y = table.iloc[:200, :-1], table.iloc[:200, -1]
    fitted = classifier().fit(X, y)
    assert fitted.diagnostics_.converged
    assert fitted.score(X, y) > 0.75


def test_too_many_parameters_are_refused_before_any_tuning(monkeypatch):
    monkeypatch.setattr("bayesmix.tempering.settle_prior", None)
    X = np.random.default_rng(0).normal(size=(300, 110))
    with pytest.raises(InputError, match="parameters to sample"):
        ProgressiveMixtureClassifier().fit(X, np.arange(300) % 20)
