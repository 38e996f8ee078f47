import io
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compare.report import numbers, tables
from condmodel.errors import InputError
from tests.compare.report.planted import NASTY, Planted, around, cell

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@pytest.mark.parametrize(
    ("value", "se", "text"),
    [
        (0.012345, 0.00042, "0.01235 ± 0.00042"),
        (-2.3456, 0.03, "−2.346 ± 0.030"),
        (-0.00001, 0.03, "0.000 ± 0.030"),
        (1234.6, 12.2, "1,235 ± 12"),
        (3e9, 2e9, "3e9 ± 2e9"),
        (0.5, np.nan, "0.5"),
        (np.inf, np.nan, "∞"),
    ],
)
def test_an_estimate_is_cut_at_its_standard_error(value, se, text):
    assert numbers.estimate(value, se) == text


@seeded
@given(st.floats(-1e12, 1e12, allow_subnormal=False))
def test_a_printed_number_reads_back_to_three_digits(value):
    assert float(numbers.number(value).replace("−", "-").replace(",", "")) == pytest.approx(value, 5e-3, 0)


def test_durations_ticks_and_lists():
    assert [numbers.duration(s) for s in (0.99996e-3, 2.5e-8, 1500, np.nan)] == [
        "1 ms",
        "25 ns",
        "1,500 s",
        "",
    ]
    assert [numbers.tick(v) for v in (0, -0.01, 5000, -1e-5, 2e7)] == [
        "0",
        "−0.01",
        "5,000",
        "−10⁻⁵",
        "2×10⁷",
    ]
    assert [numbers.listed("abcde"[:k], 3) for k in (1, 3, 5)] == ["a", "a, b and c", "a, b and 3 others"]


def test_csv_keeps_every_digit_and_runs_no_formula():
    labels = ["=1+1", "+cmd", "-a", "@a", "\t=1", "-1", "a\r=1", "a,b"]
    frame = pd.DataFrame({"=head": pd.Categorical(labels), "risk": -np.arange(8) / 7})
    read = pd.read_csv(io.StringIO(tables.render(frame, "csv")), converters={"risk": float})
    assert read["'=head"].tolist() == ["'=1+1", "'+cmd", "'-a", "'@a", "'\t=1", "-1", "a\n=1", "a,b"]
    assert read["risk"].tolist() == frame["risk"].tolist()


def test_markdown_escapes_markup_and_leaves_plain_names_alone():
    frame = pd.DataFrame({"excess_risk": ["<script>", "a_b & 5%", "$x$", "_a|b*\nc"]})
    header, rule, *rows = (" ".join(line.split()) for line in tables.render(frame, "markdown").splitlines())
    assert (header, rule[:5]) == ("| excess_risk |", "|:---")
    assert rows == [
        "| &lt;script&gt; |",
        "| a_b &amp; 5% |",
        r"| \$x\$ |",
        r"| \_a\|b\* c |",
    ]


@seeded
@given(st.lists(st.text(), min_size=1, max_size=4), st.sampled_from(["table", "markdown"]))
def test_any_label_takes_one_line_and_no_terminal_control(labels, format):
    text = tables.render(pd.DataFrame({"label": labels, "x": 1}), format)
    assert len(text.splitlines()) == len(labels) + 2
    assert "\x1b" not in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_compiles_and_keeps_text_as_text(tmp_path):
    labels = [*NASTY, "[1]", "*", r"\input{none}", "λ ≤ τ² ± ∞ é µ ρ̂ 😀 名", "a--b"]
    labels.append("".join(map(chr, range(0x20, 0x180))) + "–—‘’“”…€")
    results = Planted(cell(label, around(-k, seed=k)) for k, label in enumerate(labels))
    first_column = tables.render(
        pd.DataFrame({"a_b & 5%": labels}), "latex", np.eye(len(labels), 1, dtype=bool)
    )
    assert r"a\_b \& 5\%" in first_column
    assert r"\$x\$" in first_column
    body = tables.summary_text(results, "latex") + first_column
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_the_terminal_table_gives_no_number_for_a_mean_that_does_not_exist():
    results = Planted(
        [
            cell("mle", [1.0, 2.0, 9e9], mean_status="infinite"),
            cell("broken", [np.nan] * 3),
            cell("ridge", around(0.25)),
            cell("smp", around(-0.125)),
        ]
    )
    _, _, _, smp, ridge, mle, broken, *_ = tables.summary_text(results).splitlines()
    assert smp.split()[1:3] == ["smp", "−0.1250"]
    assert "best" in smp
    assert "+0.375" in ridge
    assert "∞ (median 2)" in mle
    assert "±" not in mle
    assert "failed 3 of 3" in broken


@pytest.mark.parametrize("format", tables.FORMATS)
def test_a_run_without_trials_has_a_summary(format):
    assert ("No trial" if format == "table" else "scenario") in tables.summary_text(Planted([]), format)


def test_an_unknown_format_is_named():
    with pytest.raises(InputError, match=r"'html'.*markdown"):
        tables.render(pd.DataFrame(), "html")


def test_tables_do_not_load_matplotlib():
    code = "import sys, compare.report.tables; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
