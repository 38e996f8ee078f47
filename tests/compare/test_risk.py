from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, special, stats

from bayesmix import ProgressiveMixtureRegressor
from compare.baselines import BallClassifier, ExactMixtureRegressor, MLERegressor, RidgeClassifier
from compare.risk import Evaluation
from compare.scenarios import build
from compare.study.conjugate import exact_predictive
from condmodel.errors import FitError
from condmodel.predictive import Categorical, Normal
from improper import SMPClassifier, SMPRegressor

PLAIN = {"fit_intercept": False, "standardize": False}


class Opaque:
    """A predictive that shows only its log density, as a user's own would."""

    def __init__(self, log_prob):
        self.log_prob = log_prob


def exact_mixture(law, n, rng, tau=1.0):
    return ExactMixtureRegressor(prior_scale=tau, noise_scale=1.0, order="given", **PLAIN).fit(
        *law.sample(n, rng)
    )


@pytest.mark.parametrize(
    ("n", "chi", "expected"),
    [
        (100, 1, [0.004898, 0.002237, 0.001897]),
        (100, -1, [0.003309, 0.012792, 0.012479]),
        (10_000, 1, [0.000673, 0.000173, -0.000132]),
        (10_000, -1, [0.000485, 0.003595, 0.002203]),
    ],
)
def test_the_exact_risks_of_the_two_point_law(n, chi, expected):
    law = build("two-point", chi=chi).at(n)
    evaluation = Evaluation.draw(law, np.random.default_rng(0))
    shared = {"classes": law.classes, **PLAIN}
    methods = [
        BallClassifier(radius=law.B, **shared),
        RidgeClassifier(lam="theory", x_bound=law.R, **shared),
        SMPClassifier(lam="theory", x_bound=law.R, tol=1e-8, **shared),
    ]
    chances, total = stats.binom.pmf(np.arange(n + 1), n, evaluation.weights[0]), np.zeros(3)
    for count in np.flatnonzero(chances > 1e-8):
        y = (np.arange(n) < count).astype(int)
        fits = [method.fit(evaluation.X[1 - y], y).predict_dist(evaluation.X) for method in methods]
        total += chances[count] * np.array([evaluation.score(fit).excess_risk for fit in fits])
    np.testing.assert_allclose(total, expected, atol=1e-6)


@pytest.mark.parametrize("noise", [1.0, 3.0])
def test_the_exact_gaussian_risks(noise):
    n, d, rng = 30, 5, np.random.default_rng(0)
    law, risks = build("linear", noise_scale=noise).at(n), []
    for _ in range(1000):
        X, y = law.sample(n, rng)
        evaluation = Evaluation.draw(law, rng)
        mle = MLERegressor(noise_scale=1.0, **PLAIN).fit(X, y).predict_dist(evaluation.X)
        smp = SMPRegressor(lam=0.0, noise_scale=1.0, **PLAIN).fit(X, y).predict_dist(evaluation.X)
        risks.append([evaluation.score(p) for p in (mle, smp, Normal(smp.mean, smp.variance**0.25))])
    loss, excess, divergence = np.moveaxis(risks, 2, 0)
    delta = special.digamma((n + 1) / 2) - special.digamma((n + 1 - d) / 2)
    expected = [noise**2 * d / (2 * (n - d - 1)), delta - noise**2 * d / (2 * (n + 1))]
    assert (np.abs(excess.mean(axis=0) - [*expected, delta / 2]) < 4.5 * stats.sem(excess)).all()
    np.testing.assert_allclose(divergence - excess, (noise**2 - 1) / 2 - np.log(noise), atol=1e-12)
    np.testing.assert_allclose(loss - excess, (noise**2 + np.log(2 * np.pi)) / 2)


@pytest.mark.parametrize("name", ["linear-student", "linear-outliers", "linear-nonlinear", "grunwald"])
def test_quadrature_agrees_with_the_closed_form_for_a_normal(name):
    evaluation = Evaluation.draw(build(name).at(10), np.random.default_rng(0))
    normal = Normal(0.3 * evaluation.X[:, 0], 1.5)
    np.testing.assert_allclose(evaluation.score(Opaque(normal.log_prob)), evaluation.score(normal), atol=2e-5)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"noise_scale": 3.0}, {"df": 2.2}, {"df": 3.0}, {"df": 5.0, "noise_scale": 3.0}],
    ids=str,
)
def test_doubling_the_nodes_changes_a_mixtures_risk_by_little_and_without_bias(parameters):
    law, rng, risks = build("linear", **parameters).at(30), np.random.default_rng(0), []
    for _ in range(25):
        evaluation = Evaluation.draw(law, rng)
        predictive = exact_mixture(law, 30, rng, tau=3.0).predict_dist(evaluation.X)
        risks.append([replace(evaluation, refine=k).score(predictive).excess_risk for k in (1, 2, 4)])
    for errors in np.diff(risks).T:
        assert abs(errors.mean()) <= 4.5 * stats.sem(errors) + 1e-7
        assert errors.std() < 0.1 * np.std(risks)


def test_a_mixtures_risk_under_student_noise_matches_adaptive_quadrature():
    law, rng = build("linear-student", df=3.0).at(20), np.random.default_rng(0)
    evaluation = replace(Evaluation.draw(law, rng, points=3), refine=8)
    predictive, centre = exact_mixture(law, 20, rng).predict_dist(evaluation.X), evaluation.X @ law.theta_star

    def integrand(t):
        return -stats.t.pdf(t, 3) * evaluation.weights @ predictive.log_prob(centre + t / np.sqrt(3))

    expected = integrate.quad(integrand, -np.inf, np.inf)[0]
    assert evaluation.score(predictive).log_loss == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("parameters", [{"noise_scale": 3.0}, {"df": 3.0}], ids=str)
def test_monte_carlo_risk_matches_the_exact_mixture_under_misspecification(parameters):
    law, rng, rows = build("linear", d=3, **parameters).at(30), np.random.default_rng(0), []
    settings = {"prior_scale": 0.5, "noise_scale": 1.0, **PLAIN}
    for seed in range(30):
        (X, y), evaluation = law.sample(30, rng), Evaluation.draw(law, rng, points=32)
        mixture = ProgressiveMixtureRegressor(
            order="shuffle", sampler="nuts", random_state=seed, **settings
        ).fit(X, y)
        parts, exact = mixture.predict_parts(evaluation.X), exact_predictive(mixture, X, y, evaluation.X)
        risk, added = evaluation.score_parts(parts, exact)
        rival = ExactMixtureRegressor(order="given", **settings).fit(X[mixture.order_], y[mixture.order_])
        gap = risk.excess_risk - evaluation.score(rival.predict_dist(evaluation.X)).excess_risk
        rows.append((gap, added, evaluation.score_parts(parts)[1]))
    np.testing.assert_allclose(risk, evaluation.score(mixture.predict_dist(evaluation.X)), atol=1e-5)
    gap, added, from_parts = np.transpose(rows)
    assert abs((gap - added).mean()) < 4.5 * stats.sem(gap - added) < gap.mean()
    assert 0 < from_parts.mean() < gap.mean()


def test_parts_alone_measure_the_monte_carlo_risk_of_a_classifier():
    law, rng, rows = build("logistic-noise").at(10), np.random.default_rng(0), []
    evaluation = Evaluation.draw(law, rng, points=100)
    atoms = np.exp(law.family.log_probs((rng.standard_normal((500, 5)) @ evaluation.X.T)[..., None]))
    exact = evaluation.score(Categorical(np.log(atoms.mean(axis=0)), law.classes)).excess_risk
    for _ in range(1000):
        draws = atoms[rng.integers(500, size=(4, 4))].mean(axis=1)
        risk, added = evaluation.score_parts([Categorical(np.log(part), law.classes) for part in draws])
        rows.append((risk.excess_risk - exact, added))
    gap, added = np.transpose(rows)
    assert abs((gap - added).mean()) < 4.5 * stats.sem(gap - added) < gap.mean()


def test_the_noise_of_the_evaluation_shrinks_with_the_excess_risk():
    law, rng, risks = build("logistic").at(10), np.random.default_rng(0), []
    for _ in range(50):
        evaluation = Evaluation.draw(law, rng)
        near = law.family.log_probs(evaluation.X @ (law.theta_star + 1e-3)[:, None])
        risks.append(evaluation.score(Categorical(near, law.classes)).excess_risk)
    assert 0 < np.std(risks) < 0.1 * np.mean(risks) < 1e-7


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("linear-nonlinear", {}),
        ("linear-nonlinear", {"design": "leverage"}),
        ("linear", {"ball": 0.5, "design": "correlated"}),
        ("logistic-separable", {}),
        ("logistic-noise", {"d": 30, "design": "rademacher"}),
        ("softmax-noise", {}),
    ],
    ids=str,
)
def test_a_risk_near_the_comparator_has_no_noise_of_first_order(name, parameters):
    law, rng = build(name, **parameters).at(10), np.random.default_rng(0)
    theta = law.theta_star.reshape(law.d, -1)
    near = theta + 1e-2 * np.roll(np.eye(*theta.shape), 1, axis=0)
    near *= law.B / np.linalg.norm(near)

    def risk(points):
        evaluation = Evaluation.draw(law, rng, points)
        return evaluation.score(law.family.predictive(evaluation.X @ near)).excess_risk

    risks = [risk(None) for _ in range(20)]
    assert min(risks) > 0
    assert np.std(risks) < 0.15 * np.mean(risks)


@pytest.mark.parametrize("points", [48, 200])
def test_corrected_weights_are_unbiased(points):
    """The mean is u'x + (v'x)² − 1, so the law N(0, 4) loses (1 + 2 + 1)/8 + log 2 + ½ log 2π."""
    law, rng = build("linear-nonlinear").at(10), np.random.default_rng(0)
    draws = [Evaluation.draw(law, rng, points) for _ in range(300)]
    losses = [e.score(Normal(np.zeros(len(e.X)), 2.0)).log_loss for e in draws]
    assert abs(np.mean(losses) - 0.5 - np.log(2) - np.log(2 * np.pi) / 2) < 4 * stats.sem(losses)
    assert draws[0].weights.sum() == pytest.approx(1)


def test_infinite_and_impossible_predictions():
    rng = np.random.default_rng(0)
    evaluation = Evaluation.draw(build("linear").at(10), rng)
    assert evaluation.score(Normal(evaluation.X[:, 0], np.inf)) == (np.inf,) * 3
    with pytest.raises(FitError, match="NaN"):
        evaluation.score(Normal(evaluation.X[:, 0], np.nan))

    evaluation = Evaluation.draw(build("two-point").at(100), rng)
    certain = np.array([[-np.inf, 0], [0, -np.inf]])
    assert evaluation.score(Categorical(certain, np.arange(2))).kl_to_truth == pytest.approx(0, abs=1e-15)
    assert evaluation.score(Categorical(certain[::-1], np.arange(2))) == (np.inf,) * 3
