"""The exercises against reference figures and closed forms, and the checks built on them."""

from itertools import product

import numpy as np
import pytest
from scipy import integrate

from compare.selection import Histogram, exercise1, exercise2, exercise3, page
from compare.selection.exercises import BAYES_RISK, sine_positives
from compare.verify import arlot


@pytest.fixture(scope="module")
def first():
    return exercise1(replicates=1000)


def test_the_best_regressogram(first):
    steps = first.regressograms
    assert steps.collection.labels[steps.best] == 22
    assert steps.expected.total[steps.best] == pytest.approx(1.5833, abs=5e-5)


@pytest.mark.parametrize(
    ("constant", "reference"), [(0.5, 8.88), (1, 5.87), (1.5, 2.22), (2, 1.88), (2.25, 1.87), (3, 1.92)]
)
def test_the_mean_risk_against_the_constant(first, constant, reference):
    # The reference is itself a mean of 3,000 replicates, rounded to two decimals.
    risk, se = first.regressograms.risk(constant)
    assert abs(risk - reference) < 4 * se * np.sqrt(1 + 1000 / 3000) + 0.005


def test_fourier_models_hold_the_signal(first):
    waves = first.fourier
    assert waves.expected.total[waves.collection.labels.index(6)] == pytest.approx(9 * 12 / 200)


def test_the_law_of_exercise_2():
    def positive(x):
        return 0.5 + 0.4 * np.sin(4 * np.pi * x)

    expected = [7 * integrate.quad(positive, k / 7, (k + 1) / 7)[0] for k in range(7)]
    np.testing.assert_allclose(sine_positives(7), expected)
    assert integrate.quad(lambda x: min(positive(x), 1 - positive(x)), 0, 1)[0] == pytest.approx(BAYES_RISK)
    assert exercise2(n=3000, largest=12, replicates=5).excess_risk(0.5).value == pytest.approx(0, abs=1e-12)


def test_a_histogram_minimises_the_empirical_risk():
    rng = np.random.default_rng(0)
    x, y = np.r_[0, 1, rng.random(28)], rng.integers(2, size=30)
    cells = np.digitize(x, [0.2, 0.4, 0.6, 0.8])
    least = min(np.mean(np.array(labels)[cells] != y) for labels in product([0, 1], repeat=5))
    fit = Histogram.fit(x, y, 5)
    assert fit.empirical_risk == least == np.mean(fit.predict(x) != y)


def test_the_zero_error_risk_is_the_share_of_empty_cells():
    means = exercise3().means()
    assert (abs(means["risk"] - (7 / 8) ** means["n"]) < 4 * means["se"]).all()
    assert (means["risk"] < means["bound"]).all()


def test_every_statement_holds():
    rng = np.random.default_rng(0)
    checks = [*arlot.projection_estimators(rng), arlot.finite_classes(rng), *arlot.zero_error(rng)]
    assert [check.verdict for check in checks] == ["holds"] * 5


def test_proposition_1_fails_with_half_the_penalty(monkeypatch):
    monkeypatch.setattr(arlot, "REPLICATES", 100)
    monkeypatch.setattr(arlot, "cp_penalty", lambda dimensions, n, scale: scale**2 * dimensions / n)
    assert arlot.projection_estimators(np.random.default_rng(0))[1].verdict == "violated"


def test_the_page_has_every_figure(tmp_path):
    html = page.write(tmp_path, replicates=20).read_text(encoding="utf-8")
    assert html.count("<img") == len(list(tmp_path.glob("figures/*.pdf"))) == 6
    assert "the best fixed D is 22, with mean risk 1.5833" in html
