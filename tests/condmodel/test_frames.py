import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from scipy.special import expit

from compare.baselines import MLEClassifier, MLERegressor, RidgeRegressor
from condmodel.errors import InputError
from improper import SMPClassifier, SMPRegressor

N = 60
RNG = np.random.default_rng(0)
K = RNG.integers(30, size=N)
Y = K / 3 + RNG.normal(size=N)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(K, "D"))
SPANS = pd.Series(pd.to_timedelta(K, "h"))
TEXT = pd.Series(np.array(["a", "b", "c"])[K // 10])
SAME = {
    "numbers": [
        K,
        K.astype("f4"),
        pd.array(K, "Int64"),
        K.astype(str),
        [Decimal(int(k)) for k in K],
        pd.arrays.SparseArray(K),
    ],
    "dates": [
        *(DAYS.dt.as_unit(unit) for unit in ("s", "ns")),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.astype(str),
        DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DAYS.astype(pd.ArrowDtype(pa.date32())),
        DAYS.astype(pd.ArrowDtype(pa.timestamp("ms"))),
    ],
    "durations": [
        SPANS.dt.as_unit("s"),
        SPANS.dt.as_unit("ns"),
        SPANS.astype(object),
        SPANS.astype(pd.ArrowDtype(pa.duration("ms"))),
    ],
    "times": [[dt.time(0, int(k)) for k in K]],
    "truth": [
        K > 15,
        (K > 15) * 1,
        pd.array(K > 15, "boolean"),
        np.where(K > 15, "TRUE", "FALSE"),
        pd.Categorical(K > 15),
    ],
    "text": [
        TEXT,
        TEXT.astype(object),
        TEXT.astype(pd.CategoricalDtype(list("zcab"))),
        TEXT.astype(pd.ArrowDtype(pa.string())),
    ],
    "codes": [pd.Categorical(K // 10), pd.Categorical(K // 10 * 1.0), pd.Categorical((K // 10).astype(str))],
}


def frame(values):
    return pd.DataFrame({"v": values})


@pytest.mark.parametrize("kind", SAME)
def test_a_value_means_the_same_however_it_is_stored(kind):
    design = {"truth": (K > 15)[:, None], "text": np.eye(3)[K // 10], "codes": np.eye(3)[K // 10]}
    design = np.c_[np.ones(N), design.get(kind, K)]
    expected = design @ np.linalg.lstsq(design, Y)[0]
    for training in SAME[kind]:
        model = MLERegressor().fit(frame(training), Y)
        for new in SAME[kind]:
            assert model.predict(frame(new)) == pytest.approx(expected)


@pytest.mark.parametrize("kind", SAME)
def test_a_gap_means_the_same_however_it_is_stored(kind):
    def law(values):
        holed = frame(values)
        holed["v"] = (
            holed["v"].astype(object if holed["v"].dtype == bool else holed["v"].dtype).where(K % 7 > 0)
        )
        return np.r_[RidgeRegressor(0.01).fit(holed, Y).predict(holed, return_std=True)]

    for values in SAME[kind][1:]:
        assert law(values) == pytest.approx(law(SAME[kind][0]), rel=0.02)


def test_a_frame_of_numbers_is_its_array():
    X = np.random.default_rng(1).normal(5, 3, size=(N, 3))
    model = SMPRegressor(standardize=False)
    expected = model.fit(X, Y).predict(X)
    for named in pd.DataFrame(X, columns=list("abc")), pa.table(dict(zip("abc", X.T, strict=True))):
        assert model.fit(named, Y).predict(named) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("training", "new", "cause"),
    [
        (DAYS, K, "held dates"),
        (K, SPANS, "held numbers"),
        (K, ["3", "heavy"], "'heavy'"),
        (K, [np.inf], "'v' of X contains infinity"),
        ([*map(str, K[1:]), "n/a"], K, "'n/a'"),
        ([f"{k}%" for k in K], K, "looks like numbers"),
        (DAYS.dt.strftime("%d/%m/%Y"), K, "looks like numbers or dates"),
        ([[k] for k in K], K, "not single values"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(training, new, cause):
    with pytest.raises(InputError, match=cause):
        SMPRegressor().fit(frame(training), Y).predict(frame(new))


def correlated(rng, n, gaps=0.0):
    z = rng.normal(size=n)
    x = 0.8 * z + 0.6 * rng.normal(size=n)
    return pd.DataFrame({"x": np.where(rng.random(n) < gaps, np.nan, x), "z": z}), x


@pytest.mark.parametrize("slope", [1, 300])
def test_a_missing_number_gets_its_conditional_law(slope):
    rng, n = np.random.default_rng(0), 2000
    X, x = correlated(rng, n)
    model = SMPRegressor().fit(X, slope * x + rng.normal(size=n))
    new = pd.DataFrame({"x": [np.nan, 0, np.nan], "z": [1, 0, -1]})
    law, sd = model.predict_dist(new), np.hypot(0.6 * slope, 1)
    exact = stats.norm(0.8 * slope * new["z"], [sd, 1, sd])
    assert (abs(law.mean - exact.mean()) < 6 * exact.std() / np.sqrt(n)).all()
    assert np.sqrt(law.variance) == pytest.approx(exact.std(), rel=4 / np.sqrt(2 * n))
    y = exact.ppf((np.arange(500)[:, None] + 0.5) / 500)
    assert ((exact.logpdf(y) - law.log_prob(y)).mean(axis=0) < 0.02).all()
    assert law.cdf(law.icdf(0.1)) == pytest.approx(0.1)
    assert pickle.loads(pickle.dumps(model)).predict(new[:1]) == pytest.approx(law.mean[0])


def test_a_missing_number_moves_a_probability_towards_its_average():
    rng, n = np.random.default_rng(0), 4000
    X, x = correlated(rng, n)
    model = MLEClassifier().fit(X, rng.random(n) < expit(4 * x))
    exact = stats.norm(0.8, 0.6).expect(lambda x: expit(4 * x))
    got = model.predict_proba(pd.DataFrame({"x": [np.nan], "z": [1]}))[0, 1]
    assert got == pytest.approx(exact, abs=4 * np.sqrt(exact * (1 - exact) / (n / 4)))


def test_a_missing_number_leaves_no_holes_among_large_counts():
    rng, n = np.random.default_rng(0), 2000
    x = rng.normal(size=n)
    law = (
        MLERegressor(family="poisson").fit(frame(x), rng.poisson(np.exp(8 + x))).predict_dist(frame([np.nan]))
    )
    exact = stats.lognorm(1, scale=np.exp(8))  # beside it, Poisson's own spread is slight
    y = exact.ppf((np.arange(500) + 0.5) / 500).round()
    assert np.mean(exact.logpdf(y) - law.log_prob(y)) < 0.05


def test_gaps_in_training_leave_the_slopes_unbiased():
    rng, n = np.random.default_rng(0), 4000
    X, x = correlated(rng, n, gaps=0.4)
    model = MLERegressor().fit(X, x + rng.normal(size=n))
    at = model.predict(pd.DataFrame({"x": [0, 1, 0], "z": [0, 0, 1]}))
    assert at[1:] - at[0] == pytest.approx([1, 0], abs=4 * 1.1 / (0.6 * np.sqrt(0.6 * n)))


def test_that_a_cell_is_missing_may_predict():
    hidden = frame(np.where(np.median(Y) < Y, np.nan, np.random.default_rng(2).normal(size=N)))
    assert SMPClassifier().fit(hidden, np.median(Y) < Y).predict_proba(frame([np.nan]))[0, 1] > 0.8


@pytest.mark.parametrize("case", ["number", "level", "new level"])
def test_intervals_cover_rows_with_unknown_cells(case):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        effects, site, x = rng.normal(0, 10, 8), rng.integers(8, size=400), rng.exponential(size=400)
        X = pd.DataFrame({"site": site, "x": x}).astype({"site": "category"})
        y = effects[site] + 10 * x + rng.normal(size=400)
        new, truth = X[100:].assign(**{"x" if case == "number" else "site": None}), y[100:]
        if case == "new level":
            new, truth = new.assign(site="new"), truth - effects[site[100:]] + rng.normal(0, 10, 300)
        ranks = SMPRegressor().fit(X[:100], y[:100]).predict_dist(new).cdf(truth)
        covered.append(np.mean(abs(ranks - 0.5) < 0.475))
    assert 0.95 - 3 * stats.sem(covered) < np.mean(covered) < 0.995


def test_a_row_of_weight_zero_teaches_the_encoder_nothing():
    model = SMPRegressor()
    kept, X = K < 20, frame(TEXT)
    expected = SMPRegressor().fit(X[kept], Y[kept]).predict(X)
    assert model.fit(X, Y, sample_weight=kept).predict(X) == pytest.approx(expected)


def test_arrays_need_no_frames():
    code = "import improper, sys; improper.SMPRegressor().fit([[0], [1], [3]], [0, 2, 1]).predict([[2]]); "
    code += "sys.exit('condmodel.frames.columns' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_query_of_dates_with_no_value_at_all_is_refused():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=9)})
    model = SMPRegressor().fit(days, np.arange(9) ** 1.1)
    blank = days[:2].where(days[:2] != days.iloc[0])
    assert np.diff(model.predict(blank, return_std=True)[1]) < 0
    with pytest.raises(InputError, match="Every date"):
        model.predict(blank[:1])
