import html
import json
import os
import re
import shutil
import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest

import compare
from compare import cli, report, tables
from compare.report import figures
from compare.report.files import Files
from condmodel.errors import InputError
from tests.compare.report.planted import NASTY, Planted, around, cell
from tests.compare.test_store import old_store

STUDY = {
    "sizes": [10, 40],
    "replicates": 8,
    "scenario": [{"name": "logistic", "d": 3, "label": NASTY[0]}],
    "method": [
        {"name": "mle", "label": NASTY[1]},
        {"name": "ridge", "label": NASTY[2], "lam": {"sweep": [0.01, 1.0]}},
        {"name": "smp", "label": NASTY[3]},
    ],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    compare.run(STUDY, out=out, workers=0)
    assert cli.main(["report", str(out)]) == 0
    return out


def read(path):
    return re.sub(r"data:image[^\"]*", "", path.read_text(encoding="utf-8"))


def headings(page):
    return re.findall("<h2>(.*)</h2>", page)


def test_the_page_has_its_sections_in_order_and_links_only_to_its_own_files(folder):
    page = read(folder / "report.html")
    assert headings(page)[:5] == [
        "In short",
        "Findings",
        "Risk against n",
        "Swept parameters",
        "Cost and risk",
    ]
    top, rest = page.split("<details", 1)
    assert re.findall('class="(picture|topics|grid)"', top) == ["picture", "topics", "grid"]
    assert "<section" not in rest
    assert not re.search('<details class="section"[^>]* open', page)
    assert headings(page)[-1] == "Reproducing this"
    links = [
        link for link in re.findall('(?:href|src)="([^"]+)"', page) if not link.startswith(("#", "data:"))
    ]
    assert {link.rsplit(".")[-1] for link in links} == {"pdf", "png", "csv", "md", "tex"}
    assert all((folder / link).stat().st_size for link in links)
    assert "<script" not in page
    assert "does not exist" in page


def test_the_files_hold_the_stored_numbers(folder):
    results = compare.load(folder)
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "trials.parquet"), results.trials())
    summary = pd.read_csv(folder / "tables/summary.csv")
    np.testing.assert_allclose(summary["excess_risk"], results.summary()["excess_risk"], rtol=1e-12)
    assert "'=1+1" in summary["method"].tolist()
    for pdf in (folder / "figures").glob("*.pdf"):
        assert b"/Type3" not in pdf.read_bytes()


def test_the_printed_study_gives_the_same_risks(folder):
    [printed] = re.findall("<pre>(.*)</pre>", read(folder / "report.html"), re.DOTALL)
    again = compare.run(tomllib.loads(html.unescape(printed)), workers=0)
    np.testing.assert_array_equal(again.trials()["excess_risk"], compare.load(folder).trials()["excess_risk"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_alone_shows_its_figures_and_text_in_a_browser(folder, tmp_path):
    shutil.copy(folder / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(
        """<iframe src="report.html" width="400" onload="const page = this.contentDocument;
        page.querySelectorAll('details').forEach(fold => fold.open = true);
        document.body.textContent = JSON.stringify({
          drawn: [...page.images].map(image => image.naturalWidth > 0), scripts: page.scripts.length,
          fits: page.documentElement.scrollWidth <= 400, text: page.body.innerText})"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync "
    flags += "disable-component-update allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [shutil.which("chromium"), *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["drawn"] == [True] * 3
    assert seen["scripts"] == 0
    assert seen["fits"]
    assert all(label in seen["text"] for label in NASTY[:4])


@pytest.mark.parametrize("kind", ["classes", "regression"])
def test_a_table_gets_learning_curves_and_calibration(kind, tmp_path):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 120))
    y = np.where(x > noise, "$yes$", "=no") if kind == "classes" else x + noise
    table = tables.load(pd.DataFrame({"<script>": x, "a_b & 5%": y}), "a_b & 5%")
    results = compare.run(tables.study(table, [20, 60], 4, ["smp-auto", "ridge-auto"]), workers=0)
    page = read(report.write(results, tmp_path))
    assert headings(page)[1:4] == ["Findings", "Learning curves", "Calibration"]
    assert "excess" not in page.lower()
    assert "<script" not in page
    [learning] = [line for line in figures.risk(results).axes[0].lines if line.get_label() == "smp-auto"]
    assert (
        learning.get_ydata().tolist() == results.summary().query("method == 'smp-auto'")["log_loss"].tolist()
    )
    assert "smp-auto" in [line.get_label() for line in figures.calibration(results).axes[0].lines]
    xlabel = "Stated P(y = =no)" if kind == "classes" else "Level of the quantile"
    assert [ax.get_xlabel() for ax in figures.calibration(results).axes] == [xlabel] * 2
    assert ("Brier score" if kind == "classes" else "CRPS") in page


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([], "nothing to compare yet"),
        ([cell("smp", [0.1]), cell("mixture", [-0.1])], "Nothing is ranked"),
        ([cell("mle", [np.nan] * 3, fit_seconds=np.nan, processor="")], "No fit &lt;b&gt;exists&lt;/b&gt;."),
        (
            [
                cell("smp", around(0.1), n=10),
                cell("smp", around(0.0, 0.0), n=20),
                cell("mixture", around(0.3, count=5), n=10, mc_excess=0.1, mc_flag=True),
                cell("smp-auto", around(-1), n=15, learns_noise=True),
            ],
            "It exceeds the standard error in 1 of 1",
        ),
    ],
    ids=["no trials", "one replicate", "all failed", "ragged"],
)
def test_an_unfinished_run_has_a_report(cells, expected, tmp_path):
    results = Planted(cells)
    results.planned = 1000
    page = read(report.write(results, tmp_path))
    assert expected in page
    assert "unfinished" in page
    assert "several processors" not in page
    assert not re.search(r"\bnan\b", page, re.IGNORECASE)


def test_labels_cannot_collide_or_leave_the_folder(tmp_path):
    files = Files(tmp_path)
    stems = [
        files.table(name, pd.DataFrame({"a": [1]})).stem for name in ("risk A", "risk a", "risk ../../a")
    ]
    assert len(set(stems)) == 3
    assert {path.parent for path in tmp_path.rglob("*.csv")} == {tmp_path / "tables"}


def test_results_without_a_folder_ask_for_one():
    with pytest.raises(InputError, match="folder"):
        report.write(Planted([]))


def test_a_store_of_format_1_has_a_report(tmp_path):
    old_store(tmp_path)
    assert headings(read(report.write(compare.load(tmp_path))))[:2] == ["In short", "Findings"]
