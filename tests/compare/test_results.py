"""The numbers of a summary, against exact risks and against pandas on the trials."""

import math
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma

import compare
from compare import tables
from compare.results.summary import PAIRED_COLUMNS, SUMMARY_COLUMNS, quantiles
from compare.results.variance import standard_error
from compare.tables.splits import TableSource
from tests.compare.own import Picky, Shrunk, study


def edit(folder, script):
    with closing(sqlite3.connect(folder / "trials.sqlite")) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("s", [1.0, 3.0])
def test_the_exact_gaussian_risks(s):
    n, d = 30, 4
    delta = digamma((n + 1) / 2) - digamma((n + 1 - d) / 2)
    exact = {"mle": s**2 * d / (2 * (n - d - 1)), "smp": delta - s**2 * d / (2 * (n + 1)), "flat": delta / 2}
    flat = {"name": "laplace", "label": "flat", "prior_scale": 1e5}
    scenario = {"name": "linear", "d": d, "noise_scale": s}
    results = compare.run(study("mle", "smp", flat, scenario=scenario, sizes=[n], replicates=600), workers=0)
    summary = results.summary().set_index("method")
    for method, risk in exact.items():
        row = summary.loc[method]
        assert abs(row["excess_risk"] - risk) < 4 * row["excess_risk_se"] < 0.1 * s**2
        assert row["kl_to_truth"] - row["excess_risk"] == pytest.approx((s**2 - 1) / 2 - math.log(s))
    gap = results.paired().set_index(["method", "reference"]).loc["smp", "mle"]
    assert abs(gap["difference"] - (exact["smp"] - exact["mle"])) < 4 * gap["difference_se"]
    assert summary.loc["smp", "bound"] == pytest.approx(delta)
    assert summary["bound"].isna().tolist() == [True, False, True]


def test_the_summary_is_what_pandas_makes_of_the_trials():
    results = compare.run(study("mle", {"name": "ridge", "replicates": 15}, replicates=25), workers=0)
    trials, summary = results.trials(), results.summary().set_index("method")
    groups = trials.groupby("method")
    for name in ("log_loss", "excess_risk", "kl_to_truth"):
        assert summary[name].to_numpy() == pytest.approx(groups[name].mean().to_numpy())
        assert summary[f"{name}_se"].to_numpy() == pytest.approx(groups[name].sem().to_numpy())
    assert summary["q90"].to_numpy() == pytest.approx(groups["excess_risk"].quantile(0.9).to_numpy())
    cost = groups["fit_seconds"].median() + groups["predict_seconds"].median()
    assert summary["cost_seconds"].to_numpy() == pytest.approx(cost.to_numpy())
    assert summary.loc["ridge", "lam"] == pytest.approx(5 / 11)
    wide = trials.pivot(index="replicate", columns="method", values="log_loss")
    gaps = (wide["mle"] - wide["ridge"]).dropna()
    assert results.paired().iloc[:, 4:].to_numpy() == pytest.approx(
        np.array([[gaps.mean(), gaps.sem(), 15], [-gaps.mean(), gaps.sem(), 15]])
    )


def test_a_failure_is_a_row_and_no_mean_drops_it():
    results = compare.run(study(Picky, Shrunk, replicates=20), workers=0)
    trials = results.trials().query("method == 'Picky'")
    picky, shrunk = results.summary().to_dict("records")
    assert 2 < picky["failed"] == trials["failed"].sum() < picky["replicates"] == 20
    assert set(trials["reason"][trials["failed"]]) == {"The first response is positive."}
    assert (picky["mean_status"], shrunk["mean_status"]) == ("failures", "finite")
    assert np.isnan([picky["excess_risk"], picky["excess_risk_se"], picky["log_loss"]]).all()
    assert picky["mean_given_success"] == pytest.approx(trials["excess_risk"].mean())
    assert picky["q90"] == math.inf
    assert results.paired()["difference"].isna().all()


def test_a_mean_that_theory_rules_out_is_not_a_number_with_an_error_bar():
    summary = compare.run(study("mle", sizes=[6, 8, 9]), workers=0).summary()
    assert summary["mean_status"].tolist() == ["infinite", "no-variance", "finite"]
    assert np.isinf(summary["excess_risk"]).tolist() == [True, False, False]
    assert summary["excess_risk_se"].isna().tolist() == [True, True, False]
    (row,) = compare.run(study("mle", scenario="logistic", sizes=[300]), workers=0).summary().itertuples()
    assert (row.mean_status, row.failed, math.isnan(row.excess_risk)) == ("undefined", 0, True)
    assert 0 < row.median < 0.1


def test_times_of_different_processors_are_never_pooled(tmp_path):
    compare.run(study("mle", "ridge", "laplace", replicates=9), tmp_path, workers=0)
    edit(
        tmp_path,
        """INSERT INTO machines VALUES (2, 'slow', 'cpu'); UPDATE trials SET fit_seconds = 1;
        UPDATE trials SET machine = 2, fit_seconds = 9 WHERE cell = 3 OR (cell = 2 AND replicate > 4)""",
    )
    edit(tmp_path, "UPDATE trials SET fit_seconds = 2 WHERE cell = 2 AND replicate IN (3, 4)")
    results = compare.load(tmp_path)
    assert results.summary()["fit_seconds"].tolist() == [1, 1, 9]
    assert (results.summary()["processor"] == "slow").tolist() == [False, False, True]
    assert "several processors" in results.notes[0]


def test_an_unfinished_run_is_summarised_and_says_so(tmp_path):
    columns = list(compare.run(study("mle", "ridge"), tmp_path, workers=0).trials())
    edit(tmp_path, "DELETE FROM trials WHERE cell = 2 AND replicate != 3")
    results = compare.load(tmp_path)
    assert results.summary()["replicates"].tolist() == [6, 1]
    assert results.paired()["pairs"].tolist() == [1, 1]
    assert results.notes == ["The run is unfinished: it has 7 of 12 trials."]
    edit(tmp_path, "DELETE FROM trials")
    empty = compare.load(tmp_path)
    assert (list(empty.summary()), list(empty.paired())) == (list(SUMMARY_COLUMNS), list(PAIRED_COLUMNS))
    assert (list(empty.trials()), len(empty.trials()), len(empty.heldout())) == (columns, 0, 0)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30), st.integers(0, 5), st.floats(0, 1))
def test_quantiles_are_numpys_with_infinity_as_a_limit(values, failures, level):
    expected = np.quantile(values + [1e300] * failures, level)
    (found,) = quantiles(np.array(values + [math.inf] * failures), [level])
    beyond = level * (len(values) + failures - 1) > len(values) - 1
    assert found == (math.inf if beyond else pytest.approx(expected, abs=1e-6))


def test_a_tables_errors_allow_for_overlapping_splits(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60)}).assign(y=lambda f: f["x"] + rng.normal(size=60))
    source = TableSource.of(tables.load(frame, "y"))
    compare.run(study("mle", {"name": "smp-auto", "replicates": 4}, scenario=source), tmp_path, workers=0)
    results = compare.load(tmp_path)
    rows, summary = results.heldout(), results.summary()
    assert (results.kind, len(rows)) == ("table", (6 + 4) * 50)
    means = rows.groupby(["method", "replicate"])["loss"].mean()
    assert means.to_numpy() == pytest.approx(results.trials()["log_loss"].to_numpy())
    assert summary[["excess_risk", "kl_to_truth", "bound"]].isna().all(axis=None)
    wide = rows.pivot(index=["replicate", "row"], columns="method", values="loss")
    gaps = (wide["mle"] - wide["smp-auto"]).dropna()
    for values, found in [
        (wide["mle"], summary["log_loss_se"][0]),
        (gaps, results.paired()["difference_se"][0]),
    ]:
        splits, held = (values.index.get_level_values(level).to_numpy() for level in (0, 1))
        assert found == pytest.approx(standard_error(values, {"replicate": splits, "row": held}, 10))


def test_a_store_of_format_1_still_opens(tmp_path):
    edit(tmp_path, Path(__file__).with_name("format1.sql").read_text(encoding="utf-8"))
    simulation, table = compare.load(tmp_path, run=1), compare.load(tmp_path)
    assert (simulation.kind, simulation.finished, table.kind, table.finished) == (
        "simulation",
        18,
        "table",
        4,
    )
    with closing(sqlite3.connect(tmp_path / "trials.sqlite")) as connection:
        query = "SELECT avg(log_loss), sum(failed) FROM trials GROUP BY cell"
        means, failures = np.array(connection.execute(query).fetchall(), float).T
    summary = pd.concat([simulation.summary(), table.summary()])
    has_mean = (summary["mean_status"] == "finite").to_numpy()
    assert summary["log_loss"][has_mean].to_numpy() == pytest.approx(means[has_mean])
    assert summary["failed"].tolist() == failures.tolist()
    assert (has_mean.sum(), failures.sum() > 0, len(table.heldout())) == (7, True, 16)
    assert summary["scenario_sweep"].iloc[0] == {"d": 2}
    assert compare.run(study("mle"), tmp_path, workers=0).run == 3
