"""The quantiles on the command line and in the report."""

import io

import numpy as np
import pandas as pd
import pytest

import compare
from compare.cli import main
from compare.report import brief, deviations, figures
from compare.report.files import Files
from compare.report.sections import Sections
from condmodel.errors import InputError

STUDY = {
    "scenario": ["two-point"],
    "method": ["mle", "smp"],
    "sizes": [30, 100],
    "replicates": 2,
    "queries": 5,
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return compare.run(STUDY | {"quantiles": [0.5, 0.999]}, tmp_path_factory.mktemp("run"), workers=0)


def curve(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata().T


def test_the_figures_draw_the_quantiles(results):
    smp = results.quantiles().query("method == 'smp' and level == 0.999")
    scaled = (smp["n"] * smp["value"]).tolist()
    far = figures.quantiles(results).axes[1]
    np.testing.assert_allclose(curve(far, "smp"), [[30, 100], scaled])
    assert [text.get_text() for text in far.texts] == ["∞", "∞"]
    assert curve(figures.tail(results).axes[1], "smp")[:, -1] == pytest.approx([np.log(1000), scaled[1]])
    cost = results.summary().query("method == 'smp'")["cost_seconds"].iloc[0]
    assert curve(figures.tail_cost(results).axes[0], "smp")[:, 0] == pytest.approx([cost, scaled[0] / 30])


def test_the_report_and_the_command_give_the_same_table(results, tmp_path, capsys):
    deviations.section(Sections(results, results.trials(), Files(tmp_path)))
    assert len(list(tmp_path.glob("figures/*.pdf"))) == 3
    assert main(["summary", str(results.folder), "--quantiles", "--format", "csv"]) == 0
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "tables/deviations.csv").read_text()
    assert pd.read_csv(io.StringIO(printed))["value"].tolist() == pytest.approx(results.quantiles()["value"])


def test_the_opening_judges_by_the_highest_quantile(results, tmp_path):
    parts = Sections(results, results.trials(), Files(tmp_path))
    ranked, pairs = deviations.standings(parts)
    assert ranked.groupby("method")["verdict"].agg(set).to_dict() == {"mle": {"behind"}, "smp": {"best"}}
    assert brief.sentences(ranked, pairs, parts.ranked)["At n = 100"].startswith("smp has the lowest 99.9%")


def test_a_study_without_the_key_has_no_quantiles():
    plain = compare.run(STUDY, workers=0)
    assert plain.quantiles().empty
    for ask in (lambda: plain.quantiles([0.5]), lambda: figures.tail_cost(plain)):
        with pytest.raises(InputError, match="quantiles = "):
            ask()
