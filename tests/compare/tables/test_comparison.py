import numpy as np
import pandas as pd
import pytest

import compare
from compare.cli import main
from compare.results.variance import standard_error
from compare.tables import load, study
from tests.compare.tables.samples import CLEAN, save


def run(table, methods, sizes, replicates=8):
    return compare.run(study(table, sizes, replicates, methods), workers=0)


def test_the_default_methods():
    data = pd.DataFrame({"x": np.linspace(0, 1, 9), "y": list("aabbabbab")})
    tuned = ["mixture-auto", "ridge-auto", "mle", "aggregate"]
    assert [m["name"] for m in study(load(data, "y"))["method"]] == ["smp-auto", "smp-calibrated", *tuned]
    assert [m["name"] for m in study(load(data, "x"))["method"]] == ["smp-auto", *tuned]


def test_held_out_losses_match_a_literal_refit_on_the_other_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    y = 3 * x + rng.normal(size=30)
    results = run(load(pd.DataFrame({"x": x, "y": y}), "y"), ["mle", "ridge-auto"], [12])
    mle, ridge = (results.heldout().query("method == @name") for name in ("mle", "ridge-auto"))
    for _, held in mle.groupby("replicate"):
        train = np.setdiff1d(np.arange(30), held["row"])
        line = np.polynomial.Polynomial.fit(x[train], y[train], 1)
        variance = np.sum((y - line(x))[train] ** 2) / 10
        losses = (y - line(x)) ** 2 / (2 * variance) + np.log(2 * np.pi * variance) / 2
        np.testing.assert_allclose(held["loss"], losses[held["row"]], rtol=1e-6)
    gaps = mle["loss"].to_numpy() - ridge["loss"].to_numpy()
    paired = results.paired().query("method == 'mle'").iloc[0]
    assert paired["difference"] == pytest.approx(gaps.mean(), rel=1e-5)
    assert paired["difference_se"] == pytest.approx(standard_error(gaps, mle, 12), rel=1e-4)
    assert results.summary()["excess_risk"].isna().all()


@pytest.mark.parametrize(("labels", "n"), [("a" * 8 + "b" * 8 + "c", 8), ("a" * 16 + "b", 3)])
def test_a_class_missing_from_a_split_drops_nothing(labels, n):
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(size=17), "y": list(labels)})
    results = run(load(data, "y"), ["smp-auto", "smp-calibrated", "ridge-auto", "mle"], [n])
    summary = results.summary().set_index("method")
    assert (results.heldout().query("method == 'smp-auto'")["row"] == 16).any()
    assert list(summary["replicates"]) == [8] * 4
    assert np.isfinite(summary["log_loss"].drop("mle")).all()
    assert summary.loc["mle", "failed"] > 0
    assert np.isnan(summary.loc["mle", "log_loss"])


def test_results_ignore_the_files_form_and_the_spelling_of_labels(tmp_path):
    other = CLEAN.replace(",", ";").replace(".", ",").replace("yes", "A").replace("North", "Zone")
    first, second = (
        run(load(save(tmp_path, content, name), "outcome"), ["smp-auto"], [15], 3).trials()["log_loss"]
        for content, name in [(CLEAN, "a.csv"), (other.encode("utf-16"), "b.txt")]
    )
    np.testing.assert_allclose(first, second, atol=2e-5)


def test_the_command_gives_the_account_the_comparison_and_a_report(tmp_path, capsys):
    content = CLEAN.replace("weight", "<script>").replace("outcome", "a_b & 5%").replace("yes", "$x^$")
    path = save(tmp_path, content, "$x^$ <b>.csv")
    options = [
        "--methods",
        "smp-auto",
        "mle",
        "--replicates",
        "3",
        "--workers",
        "0",
        "--out",
        str(tmp_path / "o"),
    ]
    assert main(["data", str(path), "--target", "a_b & 5%", *options]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("Target 'a_b & 5%': 2 classes")
    assert printed.count("Left out 'id'") == 1
    assert "held-out log loss" in printed
    page = (tmp_path / "o" / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "Calibration" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "outcom"], "Did you mean 'outcome'"),
        (["--target", "outcome", "--sizes", "40"], "between 2 and 39"),
        (["--target", "outcome", "--methods", "smp-atuo"], "smp-auto"),
        (["--target", "outcome", "--replicates", "1000000000"], "limit"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, capsys, options, message):
    assert main(["data", str(save(tmp_path, CLEAN)), "--out", str(tmp_path / "o"), *options]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
