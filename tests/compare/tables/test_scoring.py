from types import SimpleNamespace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import compare
from compare.tables import load, scoring, study
from compare.tables.splits import TableSource
from condmodel.errors import InputError
from condmodel.predictive import Categorical, Counts, Mixture, Normal
from improper import SMP


def rng():
    return np.random.default_rng(0)


def poisson(rate):
    return Counts(stats.poisson.logpmf(np.arange(60), rate[:, None]))


def test_a_weighted_count_study_with_an_offset_matches_literal_refits():
    draws = rng()
    x, o, w = draws.normal(size=60), draws.normal(size=60) / 2, draws.integers(1, 5, 60)
    y = draws.poisson(np.exp(0.5 + 0.4 * x + o))
    table = load(
        pd.DataFrame({"x": x, "o": o, "w": w, "y": y}), "y", family="poisson", offset="o", weight="w"
    )
    results = compare.run(study(table, [30], 4, ["mle"]), workers=0)
    means, Z = [], sm.add_constant(x)
    for _, rows in results.heldout().groupby("replicate"):
        held = rows["row"].to_numpy()
        train = np.setdiff1d(np.arange(60), held)
        copies = train.repeat(w[train])
        fit = sm.GLM(y[copies], Z[copies], sm.families.Poisson(), offset=o[copies]).fit()
        losses = -stats.poisson.logpmf(y, np.exp(Z @ fit.params + o))
        means.append(losses[held.repeat(w[held])].mean())
    assert results.summary()["log_loss"][0] == pytest.approx(np.mean(means), rel=1e-6)


def test_the_true_count_law_has_uniform_calibration_values():
    draws = rng()
    rate = draws.uniform(0.05, 1, 4000)
    scores = scoring.of_whole_numbers([poisson(rate)], draws.poisson(rate), True, draws)
    assert stats.kstest(scores.stated, "uniform").pvalue > 0.001


def test_a_density_on_counts_becomes_probabilities_that_sum_to_one():
    y = np.arange(40.0)
    logs = scoring.of_whole_numbers([Normal(np.full(40, 0.3), 1.5)], y, True, rng()).logs[0]
    law = stats.norm(0.3, 1.5)
    assert np.exp(logs).sum() == pytest.approx(1)
    np.testing.assert_allclose(logs[1:], np.log(law.sf(y - 0.5) - law.sf(y + 0.5))[1:], rtol=1e-6)


def test_a_probability_is_never_ranked_against_a_density():
    data = pd.DataFrame({"x": rng().normal(size=60), "y": rng().poisson(1, 60)})
    for family, law in [("gaussian", poisson(np.ones(30))), ("softmax", Normal(np.ones(30), 1.0))]:
        split = TableSource.of(load(data, "y", family=family)).draw(30, rng())
        with pytest.raises(InputError, match=r"densit.*--family"):
            split.score(SimpleNamespace(predict_dist=lambda X, law=law: law))
    own = {"name": "smp", "model": lambda X, y=None: None}
    source = study(load(data, "y", family="gaussian"), methods=[own, "mle"])["scenario"][0]["name"]
    split = source.draw(30, rng())
    score = split.score(SimpleNamespace(predict_dist=lambda X: Normal(np.ones(30), 0.5)))
    masses = np.diff(stats.norm.cdf([split.y_held - 0.5, split.y_held + 0.5], 1, 0.5), axis=0)
    assert score.log_loss == pytest.approx(-np.log(masses).mean(), rel=1e-5)


def graded(X, y=None):
    slope = numpyro.sample("slope", dist.Normal(0, 2))
    numpyro.sample("y", dist.OrderedLogistic(slope * X[:, 0], np.array([-1.0, 1.0])), obs=y)


def exposed(X, y=None):
    numpyro.sample("y", dist.Poisson(X["years"] * numpyro.sample("rate", dist.LogNormal(0, 1))), obs=y)


def test_an_ordinal_model_needs_the_order_of_its_labels():
    data = pd.DataFrame({"x": rng().normal(size=30), "y": ["seed", "bud", "flower"] * 10})
    with pytest.raises(InputError, match="--classes"):
        compare.run(study(load(data, "y"), [20], 2, [SMP(graded)]), workers=0)


def test_a_model_that_names_its_columns_runs_beside_an_offset():
    years = rng().uniform(1, 9, 60)
    data = pd.DataFrame({"years": years, "o": np.log(years), "y": rng().poisson(2 * years)})
    table = load(data, "y", family="poisson", offset="o")
    held = compare.run(study(table, [50], 1, [SMP(exposed, columns=["years"])]), workers=0).heldout()
    truth = -stats.poisson.logpmf(data["y"], 2 * years)[held["row"]]
    assert held["loss"].mean() == pytest.approx(truth.mean(), abs=3 * stats.sem(held["loss"] - truth))


def test_crps_matches_its_integral():
    y, laws = np.full(3000, 0.7), [Normal(np.full(3000, loc), scale) for loc, scale in [(0, 1.0), (3, 0.5)]]
    for law, parts in [(laws[0], [(0, 1)]), (Mixture(laws, np.full(2, 0.5)), [(0, 1), (3, 0.5)])]:

        def gap(t, parts=parts):
            return (np.mean([stats.norm.cdf(t, *part) for part in parts]) - (t >= 0.7)) ** 2

        crps = scoring.of_densities([law], y, rng()).extra["crps"]
        exact = integrate.quad(gap, -10, 10, points=[0.7])[0]
        assert crps.mean() == pytest.approx(exact, abs=4 * stats.sem(crps) + 1e-8)


@pytest.mark.parametrize("count", [2, 3])
def test_weighted_auc_and_brier_score_with_ties(count):
    draws = rng()
    probs, y = draws.dirichlet(np.ones(count), 9)[draws.integers(9, size=90)], draws.integers(count, size=90)
    weights = draws.uniform(1, 5, 90)
    extra = scoring.of_classes([Categorical(np.log(probs), np.arange(count))], y, count, weights).extra
    stated = probs[:, 1] if count == 2 else probs
    auc = roc_auc_score(y, stated, sample_weight=weights, multi_class="ovr")
    assert np.average(extra["auc"], weights=weights) == pytest.approx(auc)
    brier = sum(
        brier_score_loss(y == k, probs[:, k], sample_weight=weights) for k in range(count == 2, count)
    )
    assert np.average(extra["brier"], weights=weights) == pytest.approx(brier)


def test_the_summary_of_a_pipeline_has_the_scores_of_classes():
    x = rng().normal(size=(300, 2))
    data = pd.DataFrame(x, columns=["a", "b"]).assign(y=np.random.default_rng(1).random(300) < expit(x[:, 0]))
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    results = compare.run(study(load(data, "y"), [150], 12, [pipeline]), workers=0)
    held, row = results.heldout(), results.summary().iloc[0]
    aucs = [roc_auc_score(rows["observed"], rows["stated"]) for _, rows in held.groupby("replicate")]
    fit = sm.Logit(held["observed"], sm.add_constant(logit(held["stated"])))
    fit = fit.fit(disp=0, cov_type="cluster", cov_kwds={"groups": held["row"]})
    assert row["auc"] == pytest.approx(np.mean(aucs))
    assert row["brier"] == pytest.approx(brier_score_loss(held["observed"], held["stated"]))
    assert row["calibration_slope"] == pytest.approx(fit.params.iloc[1])
    assert 1 < row["calibration_slope_se"] / fit.bse.iloc[1] < 2
    assert row[["crps", "coverage"]].isna().all()


def test_the_summary_of_a_regression_has_its_coverage():
    data = pd.DataFrame(rng().normal(size=(200, 2)), columns=["x", "y"])
    results = compare.run(study(load(data, "y"), [100], 5, ["mle"]), workers=0)
    row = results.summary().iloc[0]
    assert row["coverage"] == pytest.approx(results.heldout()["stated"].between(0.025, 0.975).mean())
    assert row["crps"] == pytest.approx(1 / np.sqrt(np.pi), abs=3 * row["crps_se"])
