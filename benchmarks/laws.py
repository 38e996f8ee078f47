"""Drawing evaluation points, scoring, and finding a comparator."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import integrate, optimize, special, stats

from benchmarks.measure import Row, best_times
from compare.baselines import ExactMixtureRegressor
from compare.risk import Evaluation
from compare.scenarios import build


def cases() -> Iterator[Row]:
    yield _closed_form()
    yield _mixture()
    yield _comparator()


def _closed_form() -> Row:
    law, rng = build("linear", d=10).at(100), np.random.default_rng(0)

    def score() -> float:
        evaluation = Evaluation.draw(law, rng)
        return evaluation.score(law.comparator(evaluation.X)).log_loss

    accurate = bool(np.isclose(score(), stats.norm.entropy()))
    return Row("Draw evaluation points and score a normal, d = 10", *best_times(score), accurate=accurate)


def _mixture() -> Row:
    law, rng = build("linear-student").at(200), np.random.default_rng(0)
    evaluation = Evaluation.draw(law, rng)
    mixture = ExactMixtureRegressor(prior_scale=1.0, noise_scale=1.0, fit_intercept=False, standardize=False)
    predictive, truth = mixture.fit(*law.sample(200, rng)).predict_dist(evaluation.X), evaluation.truth

    def ours() -> float:
        return replace(evaluation).score(predictive).log_loss

    def integrand(noise: float) -> float:
        y = truth.mean + noise
        return -evaluation.weights @ (np.exp(truth.log_prob(y)) * predictive.log_prob(y))

    def peer() -> float:
        return integrate.quad(integrand, -np.inf, np.inf, epsabs=1e-4)[0]

    seconds, peer_seconds = best_times(ours, peer)
    error = abs(ours() - peer())
    work = "Score a mixture of 201 normals under Student noise"
    return Row(work, seconds, "scipy quad", peer_seconds, accurate=error < 2e-4, note=f"error {error:.0e}")


def _comparator() -> Row:
    law = build("logistic-noise", design="gaussian", d=50).at(100)

    def score(slope: float) -> float:
        return stats.norm.expect(lambda u: u * (0.1 + 0.8 * special.expit(2 * u) - special.expit(slope * u)))

    error = abs(law.B - optimize.brentq(score, 0.1, 10))
    (seconds,) = best_times(lambda: replace(law).theta_star)
    return Row(
        "Comparator under label noise, d = 50", seconds, accurate=error < 1e-6, note=f"error {error:.0e}"
    )
