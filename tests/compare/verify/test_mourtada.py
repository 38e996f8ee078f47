import numpy as np
import pandas as pd
import pytest

from compare import cli
from compare.verify import density, regression, suite

MOURTADA = [experiment for experiment in suite.EXPERIMENTS if "arlot" not in experiment.__module__]


def as_misprinted(rng):
    def bound(n, d, lam):
        b = 1 - d + lam * n
        return (-b + np.sqrt(b**2 + 4 * lam * d * n)) / (2 * lam * d)

    return regression.resolvent(rng, bound)


@pytest.mark.parametrize("experiment", MOURTADA, ids=lambda experiment: experiment.__qualname__)
def test_the_statements_hold(experiment):
    result = experiment(np.random.default_rng(0))
    for check in result if isinstance(result, list) else [result]:
        assert check.verdict == ("vacuous" if check.label == "Theorem 3 (20)" else "holds"), check.label


def test_the_misprinted_resolvent_bound_is_violated():
    assert as_misprinted(np.random.default_rng(0)).verdict == "violated"


def test_the_mle_violates_the_bound_of_smp_under_heavy_misspecification():
    check = density.gaussian_bound(np.random.default_rng(0), density.mle)[0]
    assert check.verdict == "violated"
    assert {case.series for case in check.cases if case.verdict("≤") == "violated"} >= {"noise 3"}
    assert "violated" not in [case.verdict("≤") for case in check.cases if case.series == "well specified"]


@pytest.mark.parametrize(("experiment", "status"), [(regression.resolvent, 0), (as_misprinted, 1)])
def test_the_command_writes_its_page_and_fails_on_a_violation(
    experiment, status, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(suite, "EXPERIMENTS", (regression.leverage_is_a_slope, experiment))
    assert cli.main(["verify", "--out", str(tmp_path), "--workers", "0"]) == status
    verdicts = ["holds", "violated" if status else "holds"]
    assert list(pd.read_csv(tmp_path / "tables" / "verify.csv")["verdict"]) == verdicts
    assert (tmp_path / "verify.html").read_text(encoding="utf-8").count("data:image/png") == 2
    assert (tmp_path / "figures" / "mourtada-11.pdf").exists()
    assert verdicts[1] in capsys.readouterr().out
