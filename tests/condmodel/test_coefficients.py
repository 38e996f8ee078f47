import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit

from bayesmix import ProgressiveMixtureRegressor
from compare.baselines import RidgeClassifier, RidgeRegressor
from improper import SMPClassifier, SMPRegressor

RNG, N = np.random.default_rng(0), 300
X = pd.DataFrame({"k": RNG.choice(list("abc"), N), "x": RNG.normal(50, 20, N)})
ETA = (X["x"] - 50) / 30 + (X["k"] == "b")
DATA = X.assign(
    y=ETA + RNG.normal(size=N), hit=(RNG.random(N) < expit(ETA)) * 1, group=RNG.integers(25, size=N)
)
DATA["grade"] = np.digitize(DATA["y"], [-0.3, 0.8])


def assert_is_wald(table, fit, level=0.95):
    assert table["unshrunk"].to_numpy() == pytest.approx(np.ravel(fit.params.T), rel=1e-6)
    assert table["se"].to_numpy() == pytest.approx(np.ravel(fit.bse.T), rel=1e-6)
    assert table[["lower", "upper"]].to_numpy() == pytest.approx(np.array(fit.conf_int(1 - level)), rel=1e-5)
    assert table["interval"].str.startswith(f"{level:.0%} confidence").all()


@pytest.mark.parametrize("lam", [0, 1e-3, "auto"])
@pytest.mark.parametrize("rows", [30, N])
def test_a_regression_has_the_intervals_of_least_squares(lam, rows):
    model = SMPRegressor(lam).fit(X[:rows], DATA["y"][:rows])
    table = model.summary(0.9)
    assert_is_wald(table, smf.ols("y ~ k + x", DATA[:rows]).fit(), 0.9)
    assert list(table.index) == ["(intercept)", "k=b", "k=c", "x"]
    assert table["estimate"].to_numpy() == pytest.approx([model.intercept_, *model.coef_])


def test_the_estimate_is_the_ridge_fit():
    for smp, ridge, y in (
        (SMPRegressor(0.1, None, 2), RidgeRegressor(0.1, None, 2), "y"),
        (SMPClassifier(0.1), RidgeClassifier(0.1), "grade"),
    ):
        smp.fit(X, DATA[y]), ridge.fit(X, DATA[y])
        np.testing.assert_allclose(smp.coef_, ridge.coef_, strict=True)
        np.testing.assert_allclose(smp.intercept_, ridge.intercept_)


def test_two_classes_have_odds_ratios():
    table = SMPClassifier().fit(X, DATA["hit"], offset=X["x"] / 99).summary()
    assert_is_wald(table, smf.logit("hit ~ k + x", DATA, offset=X["x"] / 99).fit(disp=0))
    ratios = table[["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]]
    np.testing.assert_allclose(ratios, np.exp(table[["estimate", "lower", "upper"]]))


def test_counts_have_rate_ratios():
    rng, offset = np.random.default_rng(1), X["x"] / 99
    data = X.assign(y=rng.poisson(np.exp(ETA + offset)))
    table = SMPRegressor(family="poisson").fit(X, data["y"], offset=offset).summary()
    assert_is_wald(table, smf.poisson("y ~ k + x", data, offset=offset).fit(disp=0))
    assert table["rate_ratio"].to_numpy() == pytest.approx(np.exp(table["estimate"]))
    data = X.assign(y=rng.poisson(np.exp(ETA + offset) * rng.gamma(3, 1 / 3, N)))
    table = SMPRegressor(family="poisson").fit(X, data["y"], offset=offset).summary()
    sandwich = smf.poisson("y ~ k + x", data, offset=offset).fit(disp=0, cov_type="HC0")
    np.testing.assert_allclose(table["se"], sandwich.bse * np.sqrt(N / (N - 4)), rtol=1e-5)
    table = SMPRegressor(family="negative-binomial").fit(X, data["y"], offset=offset).summary()
    fit = smf.negativebinomial("y ~ k + x", data, offset=offset).fit(disp=0, maxiter=200)
    # statsmodels' errors also count the dispersion's, which is all but orthogonal to the coefficients.
    np.testing.assert_allclose(table[["unshrunk", "se"]].T, [fit.params[:-1], fit.bse[:-1]], rtol=0.01)


def test_more_classes_are_set_against_the_first():
    table = SMPClassifier().fit(X, DATA["grade"]).summary()
    assert_is_wald(table, smf.mnlogit("grade ~ k + x", DATA).fit(disp=0))
    assert table.index[-1] == ("2 vs 0", "x")


def test_weights_are_copies():
    copies = np.arange(N) % 3
    table = SMPRegressor().fit(X, DATA["y"], sample_weight=copies).summary()
    assert_is_wald(table, smf.ols("y ~ k + x", DATA.loc[DATA.index.repeat(copies)]).fit())


def test_errors_are_clustered_by_group():
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": DATA["group"]}, "use_t": True}
    table = SMPRegressor().fit(X, DATA["y"], groups=DATA["group"]).summary()
    assert_is_wald(table, smf.ols("y ~ k + x", DATA).fit(**clustered))
    table = SMPClassifier().fit(X, DATA["hit"], groups=DATA["group"]).summary()
    assert_is_wald(table, smf.logit("hit ~ k + x", DATA).fit(disp=0, **clustered))


def test_one_large_coefficient_among_nulls_is_covered():
    rng, hits = np.random.default_rng(0), []
    for _ in range(150):
        rows = rng.normal(size=(40, 15))
        line = SMPRegressor().fit(rows, 0.6 * rows[:, 0] + rng.normal(size=40)).summary().loc["x0"]
        hits.append(line["lower"] < 0.6 < line["upper"])
    assert np.mean(hits) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(hits))


def test_what_the_rows_do_not_determine_says_so():
    twice = X.assign(double=2 * X["x"])
    kinds = SMPRegressor().fit(twice, DATA["y"]).summary()["interval"].str.split().str[1]
    assert list(kinds) == ["confidence,"] * 3 + ["credible,"] * 2
    assert list(np.isinf(SMPRegressor(0).fit(twice, DATA["y"]).summary()["upper"])) == [0, 0, 0, 1, 1]
    assert SMPRegressor().fit(X.assign(same=1), DATA["y"]).summary().loc["same", "upper"] == np.inf
    separated = SMPClassifier().fit(X, X["x"] > 50).summary()
    assert separated["interval"].str.contains("credible").all() and separated.loc["x", "lower"] > 0


def posterior(rows, y, precision):
    covariance = np.linalg.inv(rows.T @ rows + precision * np.eye(rows.shape[1]))
    return stats.norm(covariance @ rows.T @ y, np.sqrt(np.diag(covariance)))


@pytest.mark.parametrize("columns", [12, 40])
def test_a_wide_fit_has_the_intervals_of_its_posterior(columns):
    rows, y = np.random.default_rng(0).normal(size=(10, columns)), DATA["y"][:10].to_numpy()
    table = SMPRegressor(0.1, None, 1, False, False).fit(rows, y).summary()
    np.testing.assert_allclose(table[["lower", "upper"]].T, posterior(rows, y, 2.2).interval(0.95))


def test_the_mixture_shows_its_last_posterior():
    rows, y = np.c_[X["k"] == "a", X["x"]][:40], DATA["y"][:40].to_numpy()
    settings = {"noise_scale": 1, "fit_intercept": False, "standardize": False, "mc_tol": 0.1}
    model = ProgressiveMixtureRegressor(0.5, random_state=0, **settings).fit(
        pd.DataFrame(rows, columns=["a", "x"]), y
    )
    table, exact = model.summary(), posterior(rows, y, 4)
    error = exact.std() / np.sqrt(1000)  # the least effective sample size
    assert (abs(model.coef_ - exact.mean()) < 4 * error).all()
    assert (abs(table[["lower", "upper"]].to_numpy().T - exact.interval(0.95)) < 4 * 2.7 * error).all()
    assert list(table.index) == ["a", "x"] and table["interval"].str.contains("credible").all()
    assert (pickle.loads(pickle.dumps(model)).coef_ == model.coef_).all()


def test_there_are_no_coefficients_before_a_fit():
    assert not hasattr(SMPRegressor(), "coef_")
