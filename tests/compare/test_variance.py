import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri, stdtrit

from compare.results.variance import shares, standard_error
from compare.tables.calibration import calibration
from compare.tables.partition import Partition

THETA = np.full(8, 0.3)
TABLES, SPLITS = 250, 20


def two_way_se(values, splits, rows, n):
    return standard_error(values, {"replicate": np.asarray(splits), "row": np.asarray(rows)}, n)


def ridge(X, y, train, penalty):
    """Each split's loss on every row, and its exact risk, for standard normal X and unit noise."""
    rows = X[train]
    theta = np.linalg.solve(rows.mT @ rows + penalty * np.eye(len(THETA)), rows.mT @ y[train][..., None])[
        ..., 0
    ]
    return (y - theta @ X.T) ** 2 / 2, (1 + ((theta - THETA) ** 2).sum(axis=1)) / 2


@pytest.mark.parametrize(("size", "n", "held"), [(200, 20, 180), (200, 160, 40), (2000, 30, 200)])
@pytest.mark.parametrize("rival", [None, 10, 1000])
def test_intervals_cover_the_population_risk(size, n, held, rival):
    rng = np.random.default_rng([size, n])
    means, errors, risks = [], [], []
    for _ in range(TABLES):
        X = rng.normal(size=(size, len(THETA)))
        y = X @ THETA + rng.normal(size=size)
        order = rng.permuted(np.tile(np.arange(size), (SPLITS, 1)), axis=1)
        loss, risk = ridge(X, y, order[:, :n], 1)
        if rival:
            rival_loss, rival_risk = ridge(X, y, order[:, :n], rival)
            loss, risk = loss - rival_loss, risk - rival_risk
        splits, rows = np.repeat(np.arange(SPLITS), held), order[:, n : n + held].ravel()
        means.append(loss[splits, rows].mean())
        errors.append(two_way_se(loss[splits, rows], splits, rows, n))
        risks.append(risk.mean())
    coverage = np.mean(np.abs(means - np.mean(risks)) < 1.96 * np.array(errors))
    assert coverage > 0.95 - 3 * np.sqrt(0.95 * 0.05 / TABLES)
    assert np.sqrt(np.mean(np.square(errors))) < 2 * np.std(means)


@pytest.mark.parametrize("design", ["group", "period", "weight"])
def test_paired_intervals_cover_with_groups_times_and_weights(design):
    rng, size, n, found = np.random.default_rng(0), 160, 60, []
    for _ in range(TABLES):
        cells, groups = rng.normal(size=(size, len(THETA) + 1)), np.arange(size) // 8
        if design == "group":
            cells = 0.6 * cells + 0.8 * rng.normal(size=cells.shape)[groups]
        if design == "period":
            cells = lfilter([0.7], [1, -0.7], cells, axis=0)
        X, y = cells[:, 1:], cells[:, 1:] @ THETA + cells[:, 0]
        partition = Partition(
            size, groups if design == "group" else None, np.arange(size) if design == "period" else None
        )
        train, held = zip(*(partition.draw(n, rng) for _ in range(10)), strict=True)
        split, row = np.repeat(np.arange(10), list(map(len, held))), np.concatenate(held)
        about = {
            "group": groups[row],
            "period": partition.periods(n, row),
            "weight": rng.gamma(1, size=size)[row],
        }
        rows = {"replicate": split, "row": row, design: about[design]}
        first, second = (ridge(X, y, np.array(train), penalty)[0][split, row] for penalty in (1, 1000))
        found.append((shares(rows) @ (first - second), standard_error(first, rows, n, second)))
    gaps, errors = np.transpose(found)
    assert np.mean(np.abs(gaps - gaps.mean()) < 2 * errors) >= 0.9
    assert np.median(errors) < 2 * gaps.std()


@given(st.integers(0, 2**32), st.integers(2, 8), st.sampled_from([np.nan, 1.0]))
def test_the_errors_of_means_and_gaps_are_those_of_one_covariance_matrix(seed, splits, observed):
    rng = np.random.default_rng(seed)
    row = np.concatenate([rng.choice(40, 12, replace=False) for _ in range(splits)])
    rows = {"replicate": np.arange(splits).repeat(12), "row": row, "observed": np.full(len(row), observed)}
    losses = rng.normal(size=(4, 2)) @ [rng.normal(size=40)[row], rng.standard_cauchy(len(row))]
    own = np.array([standard_error(loss, rows, 28) for loss in losses]) ** 2
    gaps = np.array([[standard_error(one, rows, 28, other) for other in losses] for one in losses]) ** 2
    assert np.linalg.eigvalsh(own + own[:, None] - gaps).min() > -1e-9 * own.max()
    assert not gaps.diagonal().any()


def test_copies_within_groups_add_no_precision():
    values, split, row = np.random.default_rng(0).normal(size=200), *np.divmod(np.arange(200), 20)
    copies = {"replicate": split.repeat(5), "row": np.arange(1000) % 100, "group": row.repeat(5)}
    assert standard_error(values.repeat(5), copies, 50) == pytest.approx(two_way_se(values, split, row, 10))


def test_pure_row_and_split_effects_give_the_textbook_errors():
    effects = np.random.default_rng(0).normal(size=400)
    splits, rows = np.divmod(np.arange(160_000), 400)
    textbook = effects.std(ddof=1) / 20 * stdtrit(399, 0.975) / ndtri(0.975)
    assert two_way_se(effects[rows], splits, rows, 5) == pytest.approx(textbook, rel=1 / 400)
    apart = np.arange(160_000) * 1000
    assert two_way_se(effects[splits], splits, apart, 5) == pytest.approx(textbook, rel=1 / 400)


@pytest.mark.parametrize(("size", "held", "splits"), [(800, 15, 20), (800, 16, 10), (50_000, 2_000, 20)])
def test_rows_that_are_seldom_held_out_are_not_taken_for_split_effects(size, held, splits):
    rng = np.random.default_rng(0)
    effects = rng.normal(size=size)
    rows = np.concatenate([rng.choice(size, held, replace=False) for _ in range(splits)])
    split, counts = np.repeat(np.arange(splits), held), np.bincount(rows)
    no_training = two_way_se(effects[rows], split, rows, 0)
    assert two_way_se(effects[rows], split, rows, size // 2) == pytest.approx(no_training, rel=0.01)
    assert 0.5 < no_training / (np.linalg.norm(counts) / len(rows)) < 2


def test_no_error_is_claimed_without_the_means_to_know_it():
    assert np.isnan(two_way_se([1, 2], [0, 0], [0, 1], 3))
    assert np.isnan(two_way_se([1, np.inf], [0, 1], [0, 1], 3))
    assert two_way_se([0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 1, 2], 3) == 0


def heldout(stated, observed):
    index = np.arange(len(stated))
    keys = {"scenario": "t", "method": "m", "n": 10, "replicate": index % 50, "row": index}
    return pd.DataFrame({**keys, "stated": stated, "observed": observed})


def test_calibration_of_probabilities():
    rng = np.random.default_rng(0)
    stated = rng.random(20_000)
    curve = calibration(heldout(stated, rng.random(20_000) < stated / 2), "logistic")
    assert list(curve["count"]) == [2000] * 10
    assert (abs(curve["observed"] - curve["stated"] / 2) < 4 * curve["se"]).all()


def test_calibration_of_intervals_that_are_too_narrow():
    curve = calibration(heldout(ndtr(np.random.default_rng(0).normal(0, 2, 20_000)), np.nan), "gaussian")
    last = curve.iloc[-1]
    assert last["stated"] == 0.975
    assert last["observed"] == pytest.approx(ndtr(1.96 / 2), abs=4 * last["se"])
