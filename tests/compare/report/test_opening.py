"""The top of the page says what was planted, and draws few figures."""

import numpy as np
import pandas as pd
import pytest

from compare import report
from compare.report import brief, figures, ranking, style
from compare.report.figures import scenarios
from tests.compare.report.planted import Planted, around, cell


def sentences(*cells):
    results = Planted(cells)
    ranked = ranking.standings(results)
    return brief.sentences(ranked, ranking.comparisons(results, ranked), ranked)


def test_the_sentences_say_who_wins_and_who_loses():
    risks = {"right": (0.2, 0.3, 0.1), "also": (0.2, 0.3, 0.1), "wrong": (0.5, 0.1, 0.9)}
    found = sentences(
        *(
            cell(method, around(risk), scenario, n, fit_seconds=0.019 if method == "mixture" else 0.001)
            for scenario, three in risks.items()
            for method, risk in zip(("smp", "mixture", "ridge"), three, strict=True)
            for n in (10, 20)
        )
    )
    assert found["Overall"].startswith(
        "ridge has the lowest excess risk, alone or tied, in 4 of 6 settings; its worst clear loss is by "
        "0.8 nats, to mixture on wrong"
    )
    assert found["SMP"].startswith(
        "smp never leads; its worst clear loss is by 0.4 nats, to mixture on wrong"
    )
    assert found["The mixture"].startswith(
        "mixture leads or ties on wrong; its worst clear loss is by 0.2 nats"
    )
    assert found["Head to head"] == (
        "smp wins on right and also; mixture wins on wrong; mixture takes 10 times as long."
    )


def test_a_caution_is_never_crowded_out_and_a_noisy_tie_is_not_advised():
    risks = {"smp": (0.4, 0.1), "mixture": (0.2, 0.2), "ridge": (0.1, 0.5)}
    cells = [
        cell(method, around(risk), n=n, bound=0.3 if method == "smp" else np.nan, fit_seconds=1)
        for method, both in risks.items()
        for n, risk in zip((10, 20), both, strict=True)
    ]
    found = sentences(*cells, cell("wild", around(0.6, 5, seed=1), n=20))
    assert len(found) == 5
    assert found["At n = 20"].endswith("and takes 1 s; it ties with wild.")
    assert found["At any n"] == "mixture is the safest: it came within 0.1 nats of the lowest."
    assert found["Keep in mind"] == "the excess risk of smp is clearly above its bound at n = 10."


def test_a_mean_just_above_its_bound_raises_no_alarm():
    assert "Keep in mind" not in sentences(cell("a", around(0.301), bound=0.3), cell("b", around(0.5)))


def test_a_scenario_is_named_when_the_others_cannot_be_ranked():
    found = sentences(cell("smp", around(0.2)), cell("ridge", around(0.1)), cell("smp", around(0), "lone"))
    assert found["Overall"].endswith("in the one setting of law.")
    assert found["SMP"].endswith("to ridge on law.")


def test_a_method_that_ran_at_one_point_of_a_sweep_has_no_curve():
    once = cell("z", around(0), "s (a=1)", 50, scenario_group="s", scenario_sweep={"a": 1})
    [ax] = figures.scenario_sweep(Planted([*swept(3, [50]).cells, once])).axes
    assert [line.get_label() for line in ax.lines if line.get_label()[0] != "_"] == ["x", "y"]


def swept(count, sizes):
    return Planted(
        cell(m, around(k + j), f"s (a={k})", n, scenario_group="s", scenario_sweep={"a": k})
        for k in range(1, count + 1)
        for j, m in enumerate("xy")
        for n in sizes
    )


def test_the_points_of_a_sweep_get_no_figures_of_one_point(tmp_path, monkeypatch):
    monkeypatch.setattr(style, "render", lambda _: style.Rendered(style.png(style.figure(1, 1)), b""))
    report.write(swept(9, [50]), tmp_path, width=3.25)
    assert {path.stem for path in tmp_path.glob("figures/*.png")} == {"overview", "sweep-a-s", "cost-s-a-5"}
    leaders = pd.read_csv(tmp_path / "tables/leaders.csv")
    assert leaders["method"].tolist() == ["x"] * 9


def test_the_overview_keeps_unlike_scenarios():
    cells = [cell("x", around(0), f"wrong {k}") for k in range(9)]
    cells += [cell("x", around(0), "right", well_specified=True), cell("x", around(0), "classes", model="l")]
    kept = scenarios.typical(ranking.measured(Planted(cells)))["scenario"].tolist()
    assert kept == [*(f"wrong {k}" for k in range(4)), "right", "classes"]


def test_methods_that_learn_the_noise_share_the_overview_by_kl():
    results = Planted([cell("smp", around(0.1)), cell("smp-auto", around(-2.0), learns_noise=True)])
    [ax] = figures.overview(results).axes
    assert ax.get_ylabel() == "KL to the truth (nats)"
    heights = {line.get_label(): line.get_ydata()[0] for line in ax.lines}
    assert [heights["smp"], heights["smp-auto"]] == pytest.approx([3.1, 1.0])
