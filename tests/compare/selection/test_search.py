"""The branch and bound against exhaustive search and against R's leaps."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compare.selection import SubsetRegressor, search, triangles
from condmodel.errors import FitError, InputError
from tests import public


def exhaustive(X, y, largest=None):
    """The least RSS of each size among subsets of full rank, by one SVD a subset."""
    X, y = X - X.mean(0), y - y.mean()
    lengths = np.linalg.norm(X, axis=0)
    factor = np.linalg.qr(np.c_[X / np.where(lengths > 1e-12, lengths, np.inf), y], mode="r")
    X, y, best = factor[:, :-1], factor[:, -1], [y @ y]
    for size in range(1, 1 + min(*X.shape, largest or X.shape[1])):
        U, singular, _ = np.linalg.svd(
            X.T[list(combinations(range(X.shape[1]), size))].mT, full_matrices=False
        )
        U = U[singular[:, -1] > 1e-11]
        if len(U):
            best.append(((y - (U @ (y @ U)[..., None])[..., 0]) ** 2).sum(1).min())
    return np.array(best)


def design(kind, rng, n, p):
    Z, index = rng.normal(size=(n, p)), np.arange(p)
    if kind == "chain":
        return Z @ np.linalg.cholesky(0.9 ** abs(index[:, None] - index)).T
    if kind == "common factor":
        return 0.3 * Z + rng.normal(size=(n, 1))
    if kind == "mixed":
        return Z @ rng.normal(size=(p, p))
    if kind == "powers":
        return rng.uniform(size=(n, 1)) ** (index + 1)
    if kind == "low rank":
        return Z[:, : p - 3] @ rng.normal(size=(p - 3, p))
    if kind == "collinear":
        Z[:, 1], Z[:, 4], Z[:, 5], Z[:, 7] = -2 * Z[:, 0], Z[:, 2] + Z[:, 3], 7.0, Z[:, 6] - Z[:, 0] + 1
    if kind == "nearly collinear":
        Z[:, 1], Z[:, 4] = Z[:, 0] + 1e-6 * Z[:, 1], Z[:, 2] + Z[:, 3] + 1e-3 * Z[:, 4]
    if kind == "all dummies":
        Z[:, :4], Z[:, 4:7] = np.eye(4)[np.arange(n) % 4], np.eye(3)[rng.permutation(n) % 3]
    return Z


KINDS = [
    "independent",
    "chain",
    "common factor",
    "mixed",
    "powers",
    "low rank",
    "collinear",
    "nearly collinear",
    "all dummies",
]


def assert_exact(X, y, largest=None, rtol=1e-7):
    model = SubsetRegressor(noise_scale=1.0, max_size=largest).fit(X, y)
    expected = exhaustive(X, y, largest)
    np.testing.assert_allclose(model.rss_, expected, rtol=rtol, atol=1e-20 * expected[0])
    assert model.subsets_.sum(1).tolist() == list(range(len(expected)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("signal", [0, 0.15, 1e5])
def test_equals_exhaustive_search(kind, signal):
    rng = np.random.default_rng(KINDS.index(kind))
    X = design(kind, rng, 60, 11)
    assert_exact(X, signal * X[:, ::2].sum(1) + rng.normal(size=60), rtol=1e-6)


@pytest.mark.parametrize("kind", ["chain", "common factor", "mixed", "independent"])
def test_the_bounds_keep_every_optimum_without_a_good_start(kind, monkeypatch):
    monkeypatch.setattr(search, "BEAM_WIDTHS", {})
    monkeypatch.setattr(search, "BATCH_ENTRIES", 2000)
    rng = np.random.default_rng(1)
    X = design(kind, rng, 200, 15)
    assert_exact(X, 0.2 * X.sum(1) + rng.normal(size=200))


@pytest.mark.parametrize("kind", ["chain", "common factor"])
def test_fast_nodes_agree_with_careful_ones_on_a_larger_problem(kind, monkeypatch):
    rng = np.random.default_rng(2)
    X = design(kind, rng, 500, 20)
    y = 0.1 * X.sum(1) + rng.normal(size=500)
    fast = SubsetRegressor().fit(X, y)
    monkeypatch.setattr(triangles, "MAX_AMPLIFICATION", 0)
    np.testing.assert_array_equal(fast.subsets_, SubsetRegressor().fit(X, y).subsets_)


@given(st.integers(0, 2**32), st.integers(2, 14), st.integers(1, 9), st.none() | st.integers(1, 4))
def test_small_integer_designs_with_ties_and_any_shape(seed, n, p, largest):
    rng = np.random.default_rng(seed)
    assert_exact(rng.integers(3, size=(n, p)).astype(float), rng.integers(5, size=n).astype(float), largest)


def test_many_more_columns_than_rows_with_a_largest_size():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(12, 40))
    assert_exact(X, rng.normal(size=12), largest=3)


def test_ties_do_not_make_the_search_visit_every_subset():
    centred = np.random.default_rng(4).normal(size=(100, 41))
    Q = np.linalg.qr(centred - centred.mean(0))[0]
    model = SubsetRegressor(max_seconds=60).fit(Q[:, :40], Q.sum(1))
    np.testing.assert_allclose(model.rss_, np.arange(41, 0, -1))


def hitters():
    table = public.table("regression/hitters").set_index("rownames").dropna()
    return pd.get_dummies(table.drop(columns="Salary"), drop_first=True, prefix_sep=""), table["Salary"]


def test_hitters_gives_the_published_choices():
    """As R's leaps prints them in chapter 6 of "An Introduction to Statistical Learning"."""
    model, small = SubsetRegressor().fit(*hitters()), SubsetRegressor("bic").fit(*hitters())
    assert (model.support_.sum(), small.support_.sum()) == (10, 6)
    path = model.path()
    assert set(path["columns"][6]) == {"AtBat", "Hits", "Walks", "CRBI", "DivisionW", "PutOuts"}
    assert path["rss"][[1, 6, 10, 19]].tolist() == pytest.approx(
        [36179679, 26194904, 24500402, 24200700], abs=0.5
    )


def test_hitters_matches_leaps_at_every_size(reference_data):
    published = json.loads((reference_data / "published/hitters_best_subset.json").read_text())
    path = SubsetRegressor().fit(*hitters()).path()
    for row in published["by_size"]:
        assert set(path["columns"][row["size"]]) == set(row["variables"])
        assert path["rss"][row["size"]] == pytest.approx(row["rss"], abs=0.5)
        assert path["criterion"][row["size"]] == pytest.approx(row["cp"], abs=1e-6)


@pytest.fixture
def hard():
    rng = np.random.default_rng(5)
    X = design("chain", rng, 300, 24)
    return X, 0.1 * X.sum(1) + rng.normal(size=300)


def test_an_unfinished_search_gives_no_answer(hard):
    model = SubsetRegressor(max_seconds=1e-9)
    with pytest.raises(FitError, match="no exact answer"):
        model.fit(*hard)
    assert not hasattr(model, "support_")


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_search_shows_progress(hard, progress, monkeypatch, capsys):
    monkeypatch.setattr(search, "PROGRESS_DELAY", 1e-9)
    monkeypatch.setattr(search, "PROGRESS_INTERVAL", 0)
    SubsetRegressor(progress=progress).fit(*hard)
    assert ("subsets left" in capsys.readouterr().err) == progress


@pytest.mark.parametrize(
    ("shape", "remedy"),
    [((30, 60), "max_size to 6"), ((500, 65), "Set max_size"), ((500, 201), "at most 200")],
)
def test_hopeless_searches_are_refused(shape, remedy):
    rng = np.random.default_rng(6)
    with pytest.raises(InputError, match=remedy):
        SubsetRegressor(noise_scale=1.0).fit(rng.normal(size=shape), rng.normal(size=shape[0]))
