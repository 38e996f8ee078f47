from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from compare.baselines import RidgeClassifier, RidgeRegressor
from compare.tables import load
from compare.tables.comparison import default_sizes
from compare.tables.partition import MOST_HELD_OUT
from compare.tables.splits import TableSource
from condmodel.errors import InputError
from condmodel.frames.columns import Layout
from condmodel.frames.encoder import MOST_INDICATORS, Encoder
from condmodel.predictive import Categorical
from tests.compare.tables.samples import CLEAN, save


@pytest.fixture
def table(tmp_path):
    return load(save(tmp_path, CLEAN), "outcome")


def test_encoding_against_a_worked_example():
    features = pd.DataFrame({"v": [1, 2, 3, 4, 9, np.nan], "k": pd.Categorical(list("aabaac"))})
    layout = Layout.of(features)
    cells = layout.coded(features)
    known = np.array([[1, 1, 0], [2, 1, 0], [3, 0, 1], [4, 1, 0]])
    new = np.array([[9, 1, 0], [2.5, 0.75, 0.25]])
    expected = np.zeros((2, 5))  # v is never missing, and c never seen, in the training rows
    expected[:, [0, 2, 3]] = (new - known.mean(axis=0)) / known.std(axis=0)
    encoder = Encoder(layout, cells[:4], np.zeros(4), scaled=True)
    np.testing.assert_allclose(encoder.transform(cells[4:]), expected, atol=1e-14)


def test_held_out_rows_with_gaps_are_covered():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    data = pd.DataFrame({"x": np.where(np.arange(2000) % 25, x, np.nan), "y": 10 * x + rng.normal(size=2000)})
    split = TableSource.of(load(data, "y")).draw(400, rng)
    ranks = split.score(RidgeRegressor().fit(split.X, split.y)).heldout.stated[split.rows % 25 == 0]
    assert np.mean(abs(ranks - 0.5) < 0.475) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(ranks))


@pytest.mark.parametrize("n", [2, 5, 30])
def test_held_out_rows_change_nothing_that_is_learnt(table, n):
    split = TableSource.of(table).draw(n, np.random.default_rng(n))
    features = table.features.copy()
    features.loc[split.rows[1:], ["weight", "joined", "région"]] = [1e6, 0, "North"]
    features.loc[7, "weight"] = np.nan
    features.loc[split.rows[1:], "région"] = np.resize(["North", "NA", "Île"], len(split.rows) - 1)
    other = TableSource.of(replace(table, features=features)).draw(n, np.random.default_rng(n))
    np.testing.assert_array_equal(other.X, split.X)
    np.testing.assert_array_equal(other.X_held[0], split.X_held[0])
    assert split.X.shape == (n, 7)
    assert len(set(split.rows)) == 40 - n


def test_a_long_table_with_many_levels_is_bounded():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"k": [f"k{i}" for i in rng.integers(200, size=3000)], "y": rng.normal(size=3000)})
    split = TableSource.of(load(data, "y")).draw(500, rng)
    assert split.X_held.shape == (MOST_HELD_OUT, MOST_INDICATORS)


def test_identity_follows_the_data_and_not_the_file(tmp_path, table):
    def identity(content):
        return TableSource.of(load(save(tmp_path, content, "other.tsv"), "outcome")).identity

    assert identity(CLEAN.replace(",", "\t")) == TableSource.of(table).identity
    assert identity(CLEAN.replace("yes", "no", 1)) != TableSource.of(table).identity


def complete(table):
    return TableSource.of(replace(table, features=table.features.ffill()))


def test_scores_of_classes(table):
    split = complete(table).draw(20, np.random.default_rng(0))
    fit = RidgeClassifier(lam=0.1).fit(split.X, split.y)
    score, p, y = split.score(fit), fit.predict_proba(split.X_held)[:, 1], table.y[split.rows]
    assert score.log_loss == pytest.approx(-np.mean(y * np.log(p) + (1 - y) * np.log1p(-p)))
    np.testing.assert_allclose([score.heldout.stated, score.heldout.observed], [p, y])


def test_scores_of_a_regression_are_in_the_targets_units(tmp_path):
    table = load(save(tmp_path, CLEAN), "income")
    split = TableSource.of(table).draw(20, np.random.default_rng(0))
    fit = RidgeRegressor(lam=0.1, noise_scale=2e4).fit(split.X, split.y)
    law, score = norm(fit.predict(split.X_held), 2e4), split.score(fit)
    np.testing.assert_allclose(score.heldout.loss, -law.logpdf(table.y[split.rows]))
    np.testing.assert_allclose(score.heldout.stated, law.cdf(table.y[split.rows]))


def test_a_sampled_estimator_is_scored_as_the_mean_of_its_parts(table):
    split = complete(table).draw(20, np.random.default_rng(0))
    laws = [Categorical(np.log(np.tile([1 - p, p], (20, 1))), np.arange(2)) for p in (0.2, 0.6)]
    score = split.score(SimpleNamespace(predict_parts=lambda X: laws))
    losses = {p: -np.log(np.where(split.y_held, p, 1 - p)).mean() for p in (0.2, 0.4, 0.6)}
    assert score.log_loss == pytest.approx(losses[0.4])
    assert score.mc_excess == pytest.approx((losses[0.2] + losses[0.6]) / 2 - losses[0.4])
    np.testing.assert_allclose(score.heldout.stated, 0.4)


def test_an_impossible_size_is_refused(table):
    with pytest.raises(InputError, match="between 2 and 39"):
        TableSource.of(table).setting(40)


@given(st.integers(5, 100) | st.integers(5, 5_000_000))
def test_default_sizes_rise_to_most_of_the_table(rows):
    sizes = default_sizes(rows)
    assert sizes == sorted(set(sizes))
    assert len(sizes) >= 2
    assert 2 <= sizes[0] <= 20
    assert min(0.6 * rows, 4500) <= sizes[-1] < rows
