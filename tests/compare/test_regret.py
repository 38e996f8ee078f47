"""The online protocol of studies, against closed forms and literal refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import BayesianRidge, LogisticRegression

import compare
from compare import report, scenarios, seeds, tables
from compare.baselines import RidgeClassifier
from compare.cli import main
from compare.study.online import Online
from condmodel.errors import InputError
from improper import SMPClassifier


def run(scenario, methods, n=30, replicates=2, **keys):
    study = {
        "protocol": "online",
        "sizes": [n],
        "replicates": replicates,
        "scenario": [scenario],
        "method": methods,
    }
    return compare.run(study | keys, workers=0)


def by_method(results):
    return results.summary().set_index("method")


def sample(name, n, replicate=0):
    law = scenarios.build(name).at(n)
    return law, *law.sample(n, seeds.rng(0, name, n, replicate, "sample"))


def test_the_gaussian_mixtures_regret_is_the_evidences_and_under_its_bound():
    results = run("linear", ["mixture", "posterior", "mixture-exact", "ridge"], replicates=6)
    regrets = []
    for replicate in range(6):
        law, X, y = sample("linear", 30, replicate)
        evidence = stats.multivariate_normal(cov=np.eye(30) + X @ X.T / 5).logpdf(y)
        regrets.append(stats.norm.logpdf(y - X @ law.theta_star).sum() - evidence)
    rows = by_method(results)
    for name in "mixture", "posterior", "mixture-exact":
        found = rows.loc[name, ["regret", "regret_se", "regret_median", "regret_bound"]].tolist()
        assert found == pytest.approx(
            [np.mean(regrets), stats.sem(regrets), np.median(regrets), 2.5 + 2.5 * np.log(7)]
        )
    assert np.isnan(rows.loc["ridge", "regret_bound"])
    assert (rows["round_seconds"] * 30).tolist() == pytest.approx(rows["cost_seconds"].tolist())
    gap = results.paired().set_index(["method", "reference"]).loc[("ridge", "mixture"), "difference"]
    assert gap == pytest.approx(rows.loc["ridge", "regret"] - rows.loc["mixture", "regret"])
    assert results.regret().groupby("method")["regret"].last().to_dict() == pytest.approx(
        rows["regret"].to_dict()
    )


def test_smp_plays_the_theorems_penalty_of_each_round():
    law, X, y = sample("logistic", 20)
    losses = [np.log(2)]
    for t in range(1, 20):
        fit = SMPClassifier(law.R**2 / (t + 1), classes=[0, 1], fit_intercept=False, standardize=False).fit(
            X[:t], y[:t]
        )
        losses.append(-fit.predict_log_proba(X[t : t + 1])[0, y[t]])
    terms = losses + law.comparator(X).log_prob(y)
    rows = by_method(run("logistic", ["smp", {"name": "smp", "lam": 1.0, "label": "fixed"}], 20, 1))
    assert rows.loc["smp", "regret"] == pytest.approx(terms.sum(), abs=2e-4)
    assert rows.loc["smp", "regret_bound"] == pytest.approx(
        np.log(2) + sum((15 + 4 * 5) / t for t in range(1, 20))
    )
    assert np.isnan(rows.loc["fixed", "regret_bound"])
    late = by_method(run("logistic", ["smp"], 20, 1, warm_up=12)).loc["smp"]
    assert late["regret"] == pytest.approx(terms[12:].sum(), abs=2e-4)
    assert np.isnan(late["regret_bound"])


def test_rounds_with_no_fit_cost_the_loss_at_zero_and_an_infinite_mean_is_declared():
    law, X, y = sample("linear", 12)
    means = [0.0] * 5 + [X[t] @ np.linalg.lstsq(X[:t], y[:t])[0] for t in range(5, 12)]
    regret = np.sum((y - means) ** 2 - (y - X @ law.theta_star) ** 2) / 2
    rows = by_method(run("linear", ["mle", "smp"], 12, 1))
    assert rows["unfitted_rounds"].tolist() == [5, 5]
    assert rows["mean_status"].tolist() == ["infinite", "finite"]
    assert rows.loc["mle", ["regret", "regret_median"]].tolist() == pytest.approx([np.inf, regret])
    assert by_method(run("linear", ["mle"], 12, 1, warm_up=9)).loc["mle", "mean_status"] == "finite"


@pytest.mark.parametrize("name", ["drift", "adversarial"])
def test_a_sequence_is_measured_against_the_best_fit_in_hindsight(name):
    law, X, y = sample(name, 200)
    best = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-10).fit(X, y)
    assert np.linalg.norm(best.coef_) < law.B
    least = -best.predict_log_proba(X)[np.arange(200), y].sum()
    rows = by_method(run(name, ["smp", "mixture"], 200, 1))
    assert rows["regret"].tolist() == pytest.approx((200 * rows["log_loss"] - least).tolist())
    assert 0 < rows.loc["mixture", "regret"] < rows.loc["mixture", "regret_bound"]
    assert np.isnan(rows.loc["smp", "regret_bound"])
    with pytest.raises(InputError, match='protocol = "online"'):
        compare.run({"sizes": [20], "scenario": [name], "method": ["smp"]}, workers=0)


def test_the_drift_turns_and_the_adversary_contradicts():
    _, X, y = sample("drift", 8000)
    first, last = (
        LogisticRegression(C=np.inf).fit(X[rows], y[rows]).coef_[0]
        for rows in (slice(800), slice(-800, None))
    )
    assert (first.argmax(), last.argmax()) == (0, 1)
    _, X, y = sample("adversarial", 100)
    signed = X * (2 * y - 1)[:, None]
    assert (np.vecdot(signed[1:], signed.cumsum(axis=0)[:-1]) <= 0).all()


def test_bayes_on_two_experts_is_within_log_two_of_the_better_in_hindsight():
    _, _, y = sample("audibert", 25)
    likelihoods = [p ** y.sum() * (1 - p) ** (25 - y.sum()) for p in (0.2, 0.8)]
    regret = np.log(likelihoods[1] / np.mean(likelihoods))
    assert by_method(run("audibert", ["mixture"], 25, 1)).loc["mixture", "regret"] == pytest.approx(regret)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    dose, site = rng.normal(50, 10, 60), rng.choice(["north", "south", "west"], 60)
    height = dose / 5 + (site == "west") + rng.normal(size=60)
    dose[[3, 40]] = np.nan
    return pd.DataFrame(
        {"dose": dose, "site": site, "height": height, "ill": np.where(height > 10.3, "yes", "no")}
    )


def test_a_table_is_played_in_the_order_of_its_times_and_never_looks_ahead(frame):
    def losses(rows):
        source = tables.study(tables.load(rows, "ill", time="day"), protocol="online")["scenario"][0]["name"]
        return Online(source, 10).draw(60, None).losses(RidgeClassifier(classes=[0, 1]))

    rows = frame.drop(columns="height").assign(day=np.arange(60.0))
    changed = rows.assign(dose=rows["dose"] * np.where(rows["day"] >= 45, 30, 1))
    changed.loc[45:, "ill"] = "no"
    first = losses(rows)
    assert losses(rows.sample(frac=1, random_state=0)) == pytest.approx(first)
    assert losses(changed)[:35] == pytest.approx(first[:35], abs=1e-5)
    assert losses(changed)[35:] != pytest.approx(first[35:], abs=0.1)


def test_a_tables_regret_is_against_least_squares_on_the_rounds_played(frame):
    rows = frame.dropna().drop(columns="ill")
    study = tables.study(
        tables.load(rows, "height"), [58], methods=["smp-auto", BayesianRidge()], protocol="online"
    )
    results = compare.run(study, workers=0)
    X = pd.get_dummies(rows[["dose", "site"]]).to_numpy(float)[10:]
    residuals = rows["height"][10:] - X @ np.linalg.lstsq(X, rows["height"][10:])[0]
    least = -stats.norm.logpdf(residuals, scale=np.sqrt(np.mean(residuals**2))).sum()
    found = by_method(results)
    assert found["regret"].tolist() == pytest.approx((48 * found["log_loss"] - least).tolist(), abs=1e-4)
    terms = np.diff(results.regret().query("method == 'smp-auto'")["regret"], prepend=0)
    assert found.loc["smp-auto", "regret_se"] == pytest.approx(48 * stats.sem(terms))


def test_the_command_plays_a_table_and_reports_regret(frame, tmp_path, capsys):
    frame.drop(columns="height").to_csv(tmp_path / "t.csv", index=False)
    options = ["--target", "ill", "--protocol", "online", "--methods", "smp", "ridge", "--workers", "0"]
    assert (
        main(["data", str(tmp_path / "t.csv"), *options, "--out", str(tmp_path / "out"), "--no-report"]) == 0
    )
    assert "Cost is that of a round" in capsys.readouterr().out
    results = compare.load(tmp_path / "out")
    assert results.regret()["round"].tolist() == [*range(11, 61)] * 2
    assert "Regret and cost" in report.write(results).read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"protocol": "onlin"}, "protocol"),
        ({"protocol": "batch", "warm_up": 3}, "no effect"),
        ({"warm_up": 30}, "no round"),
        ({"quantiles": [0.5]}, "no meaning"),
    ],
)
def test_settings_that_make_no_online_study_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        run("linear", ["smp"], **keys)
