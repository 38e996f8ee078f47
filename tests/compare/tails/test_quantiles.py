"""Quantiles in a study, against published values, closed forms and their own coverage."""

import numpy as np
import pytest
from scipy import stats

import compare
from compare.results.quantiles import Replicated, replicates_needed
from condmodel.errors import InputError
from condmodel.predictive import Normal


def run(scenario, methods, sizes, levels, replicates=1, out=None, **keys):
    study = {"scenario": [scenario], "method": methods, "sizes": sizes, "quantiles": levels, "queries": 2}
    return compare.run(study | {"replicates": replicates} | keys, out, workers=0)


def test_smp_on_two_points_has_its_worked_quantiles_and_they_are_stored(tmp_path):
    levels = [0.5, 0.99, 0.9999, 1 - 1e-9]
    results = run({"name": "two-point", "chi": -1}, ["smp"], [1_000, 100_000], levels, out=tmp_path)
    table = results.quantiles()
    assert list(table) == ["scenario", "method", "n", "level", "value", "lower", "upper", "exact"]
    worked = [0.007701, 0.011698, 0.013763, -0.006995, -0.000698, 0.004352]
    assert table.query("level < 0.99999")["value"].tolist() == pytest.approx(worked, abs=6e-7)
    assert (
        table["exact"].all() and table["lower"].equals(table["upper"]) and np.isfinite(table["value"]).all()
    )
    assert compare.load(tmp_path).quantiles().equals(table)
    assert len(results.trials()) == len(results.summary()) == results.planned == 2
    assert not results.notes


def test_the_worst_law_of_smp_has_the_quantile_that_the_search_found_by_bisection():
    table = run({"name": "worst-tail", "of": "smp"}, ["smp"], [100, 1_000], [0.999]).quantiles()
    assert (table["n"] * table["value"]).tolist() == pytest.approx([18.5, 61.2], abs=0.05)


def test_a_failure_counts_as_infinite_from_its_own_probability():
    """Maximum likelihood does not exist when all ten labels agree."""
    failing = 0.7**10 + 0.3**10
    levels = [1 - 1.001 * failing, 1 - 0.999 * failing]
    table = run({"name": "logistic-points", "x": [1], "truth": [0.7]}, ["mle"], [10], levels).quantiles()
    assert table["value"].tolist() == pytest.approx([stats.entropy([0.7, 0.3], [0.1, 0.9]), np.inf])


def test_a_level_that_the_replicates_cannot_support_is_withheld():
    results = run("linear", ["mle"], [30], [0.5, 0.9, 0.99], replicates=replicates_needed(0.9))
    table = results.quantiles()
    assert table["value"].notna().tolist() == table["upper"].notna().tolist() == [True, True, False]
    assert table["upper"][1] == results.trials()["excess_risk"].max()
    assert not table["exact"].any() and "takes 368 of them" in results.notes[0]


@pytest.mark.parametrize(
    ("count", "level"), [(6, 0.5), (36, 0.9), (100, 0.1), (1000, 0.99), (40_000, 0.9999)]
)
def test_an_interval_of_order_statistics_misses_at_most_its_share_on_each_side(count, level):
    _, lower, upper = Replicated(np.arange(1.0, count + 1), np.zeros(count)).quantile(level)
    above, below = (
        stats.beta.sf(level, lower, count + 1 - lower),
        stats.beta.cdf(level, upper, count + 1 - upper),
    )
    assert above <= 0.025 < stats.beta.sf(level, lower + 1, count - lower)
    assert below <= 0.025 < stats.beta.cdf(level, upper - 1, count + 2 - upper)


def test_an_interval_allows_for_the_noise_of_scoring():
    risk, noise, mirror = np.random.default_rng(0).standard_normal((3, 400_000))
    found = Replicated(risk + 0.4 * noise, 0.4 * mirror).quantile(0.99)
    assert found.lower < stats.norm.ppf(0.99) < found.value - 0.1


class Constant:
    """Whatever its sample, so its risk has no spread at all."""

    def fit(self, X, y):
        return self

    def predict_dist(self, X):
        return Normal(np.zeros(len(X)), np.ones(len(X)))


def test_the_noise_of_scoring_is_never_reported_as_a_tail():
    results = run("linear", [Constant], [5], [0.9], replicates=60, points=4)
    assert results.trials()["excess_risk"].std() < 0.02  # four points alone would give 0.35
    assert results.quantiles()["value"].isna().all() and "too noisy" in results.notes[0]


@pytest.mark.parametrize("levels", [[], [1], [0], [99], ["high"], [True], [float("nan")], [[0.5]]])
def test_bad_levels_are_refused(levels):
    with pytest.raises(InputError, match="quantiles"):
        run("linear", ["mle"], [30], levels)
