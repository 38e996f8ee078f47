import io
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import compare
from compare.cli import main
from compare.methods.catalog import CATALOG
from compare.scenarios.catalog import CATALOG as SCENARIOS
from compare.study.definition import read
from tests.compare.own import PATH, Shrunk, study

STUDY = """
sizes = 20
replicates = 8
scenario = "logistic"
method = ["mle", "ridge", "mixture-exact"]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.toml").write_text(STUDY)
    return Path("results/small")


def test_run_prints_a_table_and_says_where_the_results_are(folder, capsys):
    assert main(["run", "small.toml", "--workers", "0"]) == 0
    printed = capsys.readouterr()
    for text in ("excess risk", "undefined", "mixture-exact is skipped", "mle failed in", "report.html"):
        assert text in printed.out
    assert printed.err == ""
    assert (folder / "report.html").exists()

    assert main(["summary", str(folder), "--format", "csv"]) == 0
    table = pd.read_csv(
        io.StringIO(capsys.readouterr().out), converters={"excess_risk": lambda v: float(v or "nan")}
    )
    assert table["excess_risk"].equals(compare.load(folder).summary()["excess_risk"])
    assert main(["summary", str(folder), "--paired"]) == 0
    assert "difference_se" in capsys.readouterr().out


def test_a_run_in_which_every_trial_fails_is_a_failure(folder):
    Path("small.toml").write_text(
        f"sizes = 9\nreplicates = 2\nscenario = 'linear'\nmethod = {{name = '{PATH}:Broken', switch = '/'}}"
    )
    assert main(["run", "small.toml", "--workers", "0", "--no-report"]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "no such study file"),
        (["run", "small.toml", "--out", "small.toml"], "is a file"),
        (["summary", "absent"], "output folder of a run"),
        (["list", "mixtur"], "Did you mean 'mixture'"),
    ],
)
def test_a_mistake_is_one_line_and_makes_no_folder(folder, capsys, arguments, message):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not folder.exists()


def test_list_names_everything_and_prints_tables_that_can_be_pasted(capsys):
    main(["list"])
    assert {*CATALOG, *SCENARIOS} <= set(capsys.readouterr().out.split())
    main(["list", "linear-student"])
    main(["list", "smp"])
    assert read({"sizes": 9} | tomllib.loads(capsys.readouterr().out)).scenarios[0].label == "linear-student"


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    compare.run(study(Shrunk), workers=0)
    assert "0/6" in sys.stderr.getvalue()


def test_list_loads_nothing_heavy_and_a_cheap_study_never_loads_jax():
    script = """
import sys, compare.cli
compare.cli.main(["list"])
assert not {"scipy", "pandas", "sklearn", "joblib"} & set(sys.modules)
study = {"sizes": 20, "replicates": 2, "scenario": ["linear", "logistic"], "method": ["ridge", "smp-auto"]}
assert not compare.run(study, workers=0).trials()["failed"].any()
assert "jax" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], stdout=subprocess.DEVNULL).returncode == 0
