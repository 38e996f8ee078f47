"""Maths in labels, and a user's own bound."""

import math
import shutil
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.text import Text

import compare
from compare import cli
from compare.report import figures, tables
from compare.report.labels import ShownLabels
from condmodel.errors import InputError

STUDY = r"""
sizes = [10, 40]
replicates = 12
queries = 10
scenario = [{name = "linear", d = 2, tex = 'Right, $\sigma^2 = 1$'}]
[[method]]
name = "ridge"
tex = '50% ridge, $\hat\theta_\lambda$'
lam = {sweep = [0.01, 5]}
risk_bound = "my_theorem:bound"
[[method]]
name = "smp"
label = "ridge ($x$)"
"""
SMALL = {"sizes": [10], "replicates": 2, "queries": 5, "scenario": ["linear"]}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("paper")
    (home / "study.toml").write_text(STUDY)
    (home / "my_theorem.py").write_text(
        "def bound(setting, lam):\n    return setting.d / setting.n + lam / 999\n"
    )
    compare.run(home / "study.toml", home / "out", workers=0)
    assert cli.main(["report", str(home / "out"), "--width", "3.25"]) == 0
    yield home
    sys.modules.pop("my_theorem", None)


def test_maths_reaches_figures_and_latex_and_nothing_else(home):
    results = compare.load(home / "out")
    texts = {text.get_text() for text in figures.risk(results).findobj(Text)}
    assert {r"50% ridge, $\hat\theta_\lambda$ (lam=5)", r"ridge (\$x\$)"} <= texts
    assert any(text.startswith(r"Right, $\sigma^2 = 1$: Gaussian") for text in texts)
    for latex in tables.summary_text(results, "latex"), (home / "out/tables/risk-linear.tex").read_text():
        assert r"50\% ridge, $\hat\theta_\lambda$ (lam=5)" in latex
        assert r"ridge (\$x\$)" in latex
    assert "theta" not in (home / "out/tables/summary.csv").read_text()


def test_only_whole_labels_are_replaced():
    labels = ShownLabels({"a": "$x$"}, ["a, b"])
    texts = ["a", "c, a", "a (n = 3)", "ab", "a b", "a, b", "ba"]
    assert [("x", True) in labels.pieces(text) for text in texts] == [True] * 3 + [False] * 4


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_files_fit_a_column(home):
    (home / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\setlength\textwidth{6.75in}"
        r"\setlength\columnsep{.249in}\begin{document}\noindent\includegraphics{out/figures/risk-linear}\par"
        r"\noindent\includegraphics{out/figures/cost-linear}\par\noindent\input{out/tables/leaders}\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=home, capture_output=True, check=True)
    assert b"Overfull" not in done.stdout


@pytest.mark.parametrize(
    ("tex", "message"),
    [
        (r"$\lamda$", r"Unknown symbol: \\lamda"),
        (r"$\frac{1$", "cannot be typeset"),
        (r"$\input{x}$", "cannot be typeset"),
        ("$x", "not closed"),
        ("$$x$$", "empty"),
        ("$\theta$", "single quotes"),
        ("$λ$", "Write a command"),
        ("$5%$", "does not take %"),
        (r"\lambda", "no maths"),
        (3, "must be a text"),
    ],
)
def test_bad_maths_is_refused_before_any_work(tex, message, tmp_path):
    with pytest.raises(InputError, match=f"In method 'smp'.*{message}"):
        compare.run(SMALL | {"method": [{"name": "smp", "tex": tex}]}, tmp_path / "out", workers=0)
    assert not (tmp_path / "out").exists()


def test_a_bound_is_stored_drawn_checked_and_bundled(home):
    results = compare.load(home / "out")
    expected = [2 / n + 5 / 999 for n in (10, 40)]
    assert results.summary().query("method == 'ridge (lam=5)'")["bound"].tolist() == pytest.approx(expected)
    [ax] = figures.risk(results, methods=["ridge (lam=5)"]).axes
    [dotted] = [line for line in ax.lines if line.get_linestyle() == ":"]
    assert dotted.get_ydata() == pytest.approx(expected)
    assert "of ridge (lam=5) is clearly above its bound" in (home / "out/report.html").read_text("utf-8")
    assert (home / "out/bundle/my_theorem.py").exists()


def test_a_new_bound_reuses_the_trials_and_travels(tmp_path):
    first = compare.run(SMALL | {"method": ["ridge"]}, tmp_path, workers=0)
    bounded = SMALL | {"method": [{"name": "ridge", "risk_bound": lambda setting: 7 / setting.n}]}
    second = compare.run(bounded, tmp_path, workers=0)
    assert second.trials()["fit_seconds"].tolist() == first.trials()["fit_seconds"].tolist()
    assert compare.run(tmp_path / "bundle/study.toml", workers=0).summary()["bound"].tolist() == [0.7]
    sys.modules.pop("bundled", None)


def test_online_it_bounds_the_regret_of_each_length():
    method = {"name": "ridge", "risk_bound": lambda setting: math.log(setting.n)}
    results = compare.run(SMALL | {"protocol": "online", "method": [method]}, workers=0)
    curve = results.regret()
    np.testing.assert_allclose(curve["regret_bound"], np.log(curve["round"]))


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        (0.3, "a function of the setting"),
        ("nowhere:f", "could not be imported"),
        (lambda setting: 1 / 0, "'ridge', on 'linear' at n = 10.*ZeroDivisionError"),
        (lambda setting: math.nan, "must return a number"),
        (lambda n, d: d / n, "missing 1 required"),
    ],
)
def test_a_bad_bound_is_refused(bound, message):
    with pytest.raises(InputError, match=message):
        compare.run(SMALL | {"method": [{"name": "ridge", "risk_bound": bound}]}, workers=0)
