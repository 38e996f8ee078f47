import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import expit, log_softmax, logsumexp
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from condmodel.errors import FitError, InputError
from improper import SMPClassifier, SMPRegressor
from tests import public
from tests.improper import literal
from tests.improper.samples import PLAIN, WORKED_QUERIES, WORKED_X, labelled

SEPARATED = np.array([[-3.0], [-2], [-1], [1], [2], [3]]), np.array([0, 0, 0, 1, 1, 1])


def error(X, y, classes, lam, queries, checked=slice(None), tol=1e-5):
    """The largest error in log probability, among some of the queries, against literal refits."""
    model = SMPClassifier(lam, classes=range(classes), tol=tol, **PLAIN).fit(X, y)
    exact = literal.log_probs(X, y, classes, lam, queries[checked])
    return np.abs(model.predict_log_proba(queries)[checked] - exact).max()


@pytest.mark.parametrize(
    ("lam", "expected"), [(0.05, [0.666499, 0.469102]), ("theory", [0.539801, 0.470627])]
)
def test_worked_values(lam, expected):
    model = SMPClassifier(lam, tol=1e-8, **PLAIN).fit(WORKED_X, [1, -1, -1, 1, 1])
    assert model.predict_proba(WORKED_QUERIES)[:, 1] == pytest.approx(expected, abs=5e-7)


def test_theory_takes_the_stated_bound():
    assert SMPClassifier("theory", x_bound=3, **PLAIN).fit(WORKED_X, [1, 0, 0, 1, 1]).lam_ == pytest.approx(
        9 / 6
    )


@pytest.mark.parametrize("counts", [(3, 1), (5, 1, 2), (70, 20, 9, 1)])
def test_without_features_it_is_laplaces_rule(counts):
    y = np.repeat(np.arange(len(counts)), counts)
    model = SMPClassifier(0, **PLAIN).fit(np.ones((len(y), 1)), y)
    rule = (np.array(counts) + 1) / (len(y) + len(counts))
    assert model.predict_log_proba([[1.0]])[0] == pytest.approx(np.log(rule), abs=1e-5)


@given(
    rows=st.integers(1, 60),
    columns=st.integers(1, 8),
    classes=st.integers(2, 4),
    signal=st.sampled_from([0, 2, 50]),
    tails=st.sampled_from([1, np.inf]),
    lam=st.sampled_from([1e-7, 1e-3, 0.05, 10]),
    tol=st.sampled_from([1e-2, 1e-5, 1e-8]),
    seed=st.integers(0, 999),
)
def test_small_samples_match_literal_refits(rows, columns, classes, signal, tails, lam, tol, seed):
    X, y, queries = labelled(rows, columns, classes, signal, 4, tails, seed)
    assert error(X, y, classes, lam, queries * np.array([[0], [1], [10], [1e3]]), tol=tol) <= tol


@pytest.mark.parametrize("tol", [1e-3, 1e-5, 1e-7, 1e-12])
@pytest.mark.parametrize(
    ("rows", "columns", "classes", "signal", "tails"),
    [
        (150, 8, 2, 1.5, np.inf),
        (600, 4, 2, 4, np.inf),
        (5000, 2, 2, 1, np.inf),
        (400, 5, 2, 2, 1.5),
        (200, 3, 2, 60, np.inf),
        (300, 4, 5, 2, np.inf),
        (300, 3, 3, 5, 2),
    ],
)
def test_every_query_of_a_batch_is_within_tol(rows, columns, classes, signal, tails, tol):
    """Large batches take the shortcuts. The queries that they serve worst are refitted literally."""
    X, y, queries = labelled(rows, columns, classes, signal, 500, tails)
    loose, tight = (SMPClassifier(0.3 / rows, tol=t, **PLAIN).fit(X, y) for t in (tol, 1e-11))
    gaps = np.abs(loose.predict_log_proba(queries) - tight.predict_log_proba(queries)).max(axis=1)
    assert gaps.max() <= tol + 1e-11
    assert error(X, y, classes, 0.3 / rows, queries, np.argsort(gaps)[-2:], tol) <= tol


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("lam", [1e-4, 1e-10])
def test_separated_classes(classes, lam):
    X, y, queries = labelled(30, 3, classes, signal=1e4)
    assert error(X, y, classes, lam, queries) <= 1e-5


@pytest.mark.parametrize("lam", ["auto", "theory", 1e-12])
def test_the_middle_of_a_symmetric_gap_is_even(lam):
    log_probs = SMPClassifier(lam).fit(*SEPARATED).predict_log_proba([[0.0], [2.5]])
    assert log_probs[0] == pytest.approx(np.log([0.5, 0.5]), abs=1e-5)
    assert np.isfinite(log_probs).all() and log_probs[1, 1] > log_probs[1, 0]


def test_no_penalty_is_refused_where_no_fit_exists():
    with pytest.raises(FitError, match="separated"):
        SMPClassifier(0).fit(*SEPARATED)
    with pytest.raises(FitError, match="separated"):
        SMPClassifier(0).fit(np.array([[0.0, 0, 0, 0, 1, 1, 1]]).T, [0, 1, 0, 1, 1, 1, 1])
    X, y, _ = labelled(50, 2)
    with pytest.raises(FitError, match="collinear"):
        SMPClassifier(0).fit(X[:, [0, 0, 1]], y)


@pytest.mark.parametrize("classes", [2, 3])
def test_no_penalty_where_the_fit_exists(classes):
    X, y, queries = labelled(80, 3, classes)
    assert error(X, y, classes, 0, queries) <= 1e-5


@pytest.mark.parametrize("classes", [2, 4])
def test_a_query_a_million_standard_deviations_out(classes):
    X, y, queries = labelled(60, 3, classes)
    assert error(X, y, classes, 0.01, queries * 1e6) <= 1e-5


@pytest.mark.parametrize("classes", [2, 3])
def test_farther_queries_tend_to_a_limit_until_they_are_refused(classes):
    X, y, queries = labelled(60, 3, classes)
    model = SMPClassifier(0.01, **PLAIN).fit(X, y)
    limit = literal.log_probs(X, y, classes, 0.01, queries * 1e8)
    for scale in (1e14, 1e90):
        assert model.predict_log_proba(queries * scale) == pytest.approx(limit, abs=2e-5)
    with pytest.raises(InputError, match="standard deviations"):
        model.predict(queries * 1e200)


def test_a_very_unlikely_label_is_not_clipped():
    """With x = ±1 and every label right, both refits solve one scalar equation."""
    n, lam, x = 20_000, 1e-4, 8.0
    signs = np.resize([1.0, -1.0], n)

    def term(label):
        def slope(t):
            return 2 * (n + 1) * lam * t - n * expit(-t) - label * x * expit(-label * x * t)

        theta = brentq(slope, -50, 50, xtol=1e-14)
        return -np.logaddexp(0, -label * x * theta) - lam * theta**2

    found = SMPClassifier(lam, **PLAIN).fit(signs[:, None], signs).predict_log_proba([[x]])[0]
    assert found == pytest.approx(log_softmax([term(-1), term(1)]), abs=1e-5)
    assert found[0] < -40


def test_unscaled_columns_with_an_offset():
    X, y, queries = labelled(300, 3, queries=400)
    X, queries = (np.column_stack([np.ones(len(A)), (A + 1e3) * [1e-3, 1, 1e4]]) for A in (X, queries))
    model = SMPClassifier(0, **PLAIN).fit(X, y)
    standardised = SMPClassifier(0, tol=1e-9).fit(X[:, 1:], y).predict_log_proba(queries[:, 1:])
    assert model.predict_log_proba(queries) == pytest.approx(standardised, abs=1e-5)


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes"), (-1, 1), (1, 2)])
def test_labels_of_any_type(labels):
    X, codes = np.repeat([[0.0], [1]], 4, axis=0), [0, 0, 0, 1, 0, 1, 1, 1]
    model = SMPClassifier().fit(X, np.array(labels)[codes])
    assert model.predict_proba(X) == pytest.approx(SMPClassifier().fit(X, codes).predict_proba(X))
    assert model.predict([[0.0], [1]]).tolist() == list(labels)


def test_defaults_ignore_units_offsets_and_the_order_of_labels():
    X, y, queries = labelled(50, 3, classes=3)
    units, offsets = np.array([1e-6, 1, 1e6]), np.array([0, 1e6, -5])
    moved = SMPClassifier().fit(X * units + offsets, np.array(["c", "b", "a"])[y])
    expected = SMPClassifier().fit(X, y).predict_log_proba(queries)
    assert moved.predict_log_proba(queries * units + offsets)[:, ::-1] == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_sample_with_one_class(classes):
    X, y, queries = labelled(12, 2)
    assert error(X, np.zeros_like(y), classes, 0.02, queries) <= 1e-5
    assert (SMPClassifier(classes=range(classes)).fit(X, 0 * y).predict(queries) == 0).all()
    with pytest.raises(InputError, match="classes"):
        SMPClassifier().fit(X, 0 * y)


@pytest.mark.parametrize("classes", [2, 3])
def test_calibration_scales_the_log_odds_within_tol(classes):
    X, y, queries = labelled(40, 3, classes, signal=20)
    model = SMPClassifier(0.02, calibrate=True, **PLAIN).fit(X, y)
    exact = log_softmax(model.calibration_ * literal.terms(X, y, classes, 0.02, queries), axis=1)
    assert model.calibration_ > 1
    assert model.predict_log_proba(queries) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("rows", "columns"), [(30, 3), (8, 25)])
def test_inspection_matches_literal_refits_in_the_users_units(classes, rows, columns):
    X, y, queries = labelled(rows, columns, classes, queries=2)
    X, queries = 3 * X + 7, 3 * queries + 7
    Z, ZQ = (np.column_stack([np.ones(len(A)), (A - X.mean(0)) / X.std(0)]) for A in (X, queries))
    model = SMPClassifier(0.02, classes=range(classes)).fit(X, y)
    terms = literal.terms(Z, y, classes, 0.02, ZQ)
    assert model.leverage(queries) == pytest.approx(logsumexp(terms, axis=1), abs=1e-5)
    fits = model.virtual_fits(queries)
    for query, label in np.ndindex(terms.shape):
        W = literal.refit(np.vstack([Z, ZQ[query]]), np.append(y, label), classes, 0.02)
        W = W[:, 1] - W[:, 0] if classes == 2 else W
        coef = W[1:].T / X.std(0)
        assert fits.coef[query, label] == pytest.approx(coef, abs=1e-6)
        assert fits.intercept[query, label] == pytest.approx(W[0] - coef @ X.mean(0), abs=1e-5)


def test_wide_data_cost_what_the_rows_need():
    X, y, queries = labelled(100, 20_000, queries=2)
    tracemalloc.start()
    found = SMPClassifier(1.0, **PLAIN).fit(X, y).predict_log_proba(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    rotated = np.linalg.cholesky(np.vstack([X, queries]) @ np.vstack([X, queries]).T)
    assert found == pytest.approx(literal.log_probs(rotated[:100], y, 2, 1.0, rotated[100:]), abs=1e-5)
    assert peak < 6 * X.nbytes


def test_memory_does_not_grow_with_rows_times_queries():
    X, y, queries = labelled(2000, 5, queries=100_000)
    model = SMPClassifier(1e-3).fit(X, y)
    tracemalloc.start()
    model.predict_proba(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6


def test_threads_and_single_queries_agree_with_a_batch():
    X, y, queries = labelled(200, 12, queries=40_000)
    model = SMPClassifier(0.01).fit(X, y)
    with threadpool_limits(2):
        threaded = model.predict_log_proba(queries)
    with threadpool_limits(1):
        assert np.abs(model.predict_log_proba(queries) - threaded).max() <= 2e-5
    singly = np.vstack([model.predict_log_proba(query[None]) for query in queries[-20:]])
    assert singly == pytest.approx(threaded[-20:], abs=2e-5)


@pytest.mark.parametrize(
    ("name", "target"),
    [("endometrial", "HG"), ("ionosphere-rounded", "Class"), ("sonar", "Class"), ("sex2", "case")],
)
def test_real_tables_with_no_finite_mle(name, target):
    frame = public.table(f"binary/{name}")
    y, X = pd.factorize(frame.pop(target))[0], frame.to_numpy(float)
    assert error(X[1::2], y[1::2], 2, 1e-5, X[::2], slice(None, None, 20)) <= 1e-5


@pytest.mark.parametrize(
    "setting",
    [{"tol": 0}, {"tol": 1e-15}, {"tol": "tight"}, {"lam": -1}, {"lam": "best"}, {"calibrate": "no"}],
)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        SMPClassifier(**setting).fit(*SEPARATED)


def test_pickles_load_in_a_new_process_that_never_imports_jax():
    X, y, queries = labelled(200, 3, queries=500)
    models = SMPClassifier().fit(X, y), SMPRegressor().fit(X, y)
    expected = [model.predict_dist(queries).log_prob(1) for model in models]
    script = (
        "import pickle, sys, improper; models, X = pickle.load(sys.stdin.buffer); "
        "pickle.dump([m.predict_dist(X).log_prob(1) for m in models], sys.stdout.buffer); "
        "assert 'jax' not in sys.modules"
    )
    sent = pickle.dumps((models, queries))
    run = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True, check=True)
    np.testing.assert_allclose(pickle.loads(run.stdout), expected, atol=1e-7)


def test_in_a_pipeline_and_a_grid_search():
    X, y, _ = labelled(60, 3, signal=6)
    pipeline = make_pipeline(StandardScaler(), SMPClassifier())
    search = GridSearchCV(pipeline, {"smpclassifier__lam": [0.01, 100]}, scoring="neg_log_loss", cv=3)
    assert search.fit(pd.DataFrame(X), y).best_params_ == {"smpclassifier__lam": 0.01}


@parametrize_with_checks([SMPClassifier(), SMPClassifier(0.01, calibrate=True), SMPRegressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
