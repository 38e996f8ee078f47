"""Mourtada's section 4, on conditional density estimation, with the estimators that studies use."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from compare import bounds, theory
from compare.baselines import ExactMixtureRegressor, MLERegressor
from compare.risk import Evaluation
from compare.scenarios import Scenario, build
from compare.scenarios.law import Law
from compare.theory import Estimate
from compare.verify.check import Case, Check
from compare.verify.regression import SOURCE
from condmodel.predictive import Normal, Predictive
from improper import SMPClassifier, SMPRegressor

# A method takes a training sample and query rows to a predictive.
Method = Callable[[np.ndarray, np.ndarray, np.ndarray], Predictive]

D, SIZES = 5, (20, 60, 180)
PLAIN: dict[str, Any] = {"fit_intercept": False, "standardize": False}
RISK = "Excess risk (nats)"


def mle(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> Normal:
    return MLERegressor(noise_scale=1.0, **PLAIN).fit(X, y).predict_dist(queries)


def smp(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> Normal:
    return SMPRegressor(lam=0.0, noise_scale=1.0, **PLAIN).fit(X, y).predict_dist(queries)


def excess_risk(method: Method, law: Law, n: int, replicates: int, rng: Generator) -> Estimate:
    risks = []
    for _ in range(replicates):
        evaluation = Evaluation.draw(law, rng)
        risks.append(evaluation.score(method(*law.sample(n, rng), evaluation.X)).excess_risk)
    return Estimate.of(np.array(risks))


def _gaussian_laws() -> dict[str, Scenario]:
    return {
        "well specified": build("linear"),
        "noise 0.5": build("linear", noise_scale=0.5),
        "noise 3": build("linear", noise_scale=3.0),
        "heteroscedastic": build("linear-hetero", rare=0.05, stretch=5.0),
    }


def divergence(rng: Generator) -> Check:
    cases = []
    for name in ("linear", "linear-outliers", "linear-hetero"):
        for n in SIZES:
            law = build(name).at(n)
            evaluation = Evaluation.draw(law, rng, points=100)
            predictive, truth = smp(*law.sample(n, rng), evaluation.X), evaluation.truth
            y = np.array([truth.sample(rng) for _ in range(2000)])
            ratios = (truth.log_prob(y) - predictive.log_prob(y)) @ evaluation.weights
            cases.append(Case.mean(name, n, ratios, evaluation.score(predictive).kl_to_truth))
    return Check(
        SOURCE,
        "(22)",
        "L(f) − L(f*), measured on simulated responses, is the KL divergence that studies report",
        f"Y has a density given X. Here f is one fit of (31), with d = {D}.",
        "=",
        tuple(cases),
        "n",
        "KL to the truth (nats)",
        log_y=True,
    )


def mixture(rng: Generator) -> Check:
    def method(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> Predictive:
        estimator = ExactMixtureRegressor(prior_scale=tau, order="given", noise_scale=1.0, **PLAIN)
        return estimator.fit(X, y).predict_dist(queries)

    tau, cases = D**-0.5, []
    for name, scenario in _gaussian_laws().items():
        for n in SIZES:
            law = scenario.at(n)
            if stated := bounds.mixture_bound(law, n, None, tau):
                cases.append(Case(name, n, *excess_risk(method, law, n, 60, rng), stated))
    return Check(
        SOURCE,
        "(24), (25)",
        "The progressive mixture's excess risk is at most [B²/(2τ²) + (d/2)·log(1 + (n+1)τ²R²/d)]/(n + 1)",
        f"Prior N(0, τ²I), ‖θ*‖ ≤ B and E‖X‖² ≤ R². Here the Gaussian model, d = {D} and τ² = 1/d.",
        "≤",
        tuple(cases),
        "n",
        RISK,
        note="The text gives only the order of this bound, d·log(n)/n.",
    )


def _coin(n: int, p: float, added: float) -> tuple[float, float]:
    """For a coin and the estimator (N_y + added)/(n + 2·added): its exact excess risk, and the bound (26)."""
    counts = np.array([np.arange(n + 1), n - np.arange(n + 1)])
    truth = np.array([[p], [1 - p]])
    chance = special.comb(n, counts[0]) * (truth**counts).prod(axis=0)
    log_stated = np.log((counts + added) / (n + 2 * added))
    gaps = np.log((counts + 1) / (n + 1)) - log_stated
    return chance @ (truth * (np.log(truth) - log_stated)).sum(axis=0), chance @ gaps.max(axis=0)


def _refitted_density(X: np.ndarray, y: np.ndarray, x: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The numerator of (27) in the Gaussian model, by one least-squares fit for each virtual response."""
    responses = np.vstack([np.repeat(y[:, None], len(grid), axis=1), grid])
    return np.exp(Normal(x @ np.linalg.lstsq(np.vstack([X, x]), responses)[0], 1.0).log_prob(grid))


def virtual_samples(rng: Generator) -> list[Check]:
    """For a coin the sums are exact, and (27) adds one to each count."""
    general, minimal, normaliser = [], [], []
    law, grid = build("linear").at(SIZES[0]), np.arange(-40.0, 40.0)
    for n in SIZES:
        own_risk, own_bound = _coin(n, 0.1, 1.0)
        for added in (0.1, 0.5, 3.0):
            risk, bound = _coin(n, 0.1, added)
            general.append(Case(f"adding {added:g}", n, risk, 0.0, bound))
            minimal.append(Case(f"adding {added:g}", n, bound, 0.0, own_bound))
        normaliser.append(Case("coin", n, own_risk, 0.0, np.log((n + 2) / (n + 1))))
        samples = (law.sample(n + 1, rng) for _ in range(2000))
        logs = [np.log(_refitted_density(X[1:], y[1:], X[0], grid).sum()) for X, y in samples]
        measured = excess_risk(smp, law, n, 200, rng)
        normaliser.append(Case.between("Gaussian model", n, measured, Estimate.of(np.array(logs))))
    check = Check(
        SOURCE,
        "Theorem 4 (26)",
        "Any estimator's excess risk is at most its mean worst loss against the MLE refitted with (X, y)",
        "None. Here a coin with P(1) = 0.1, estimated by adding a constant to each count.",
        "≤",
        tuple(general),
        "n",
        RISK,
        log_y=True,
    )
    return [
        check,
        replace(
            check,
            label="Theorem 4 (27)",
            claim="The bound (26) of any estimator is at least that of SMP",
            relation="≥",
            cases=tuple(minimal),
            y_label="Bound (26) (nats)",
        ),
        replace(
            check,
            label="Theorem 4 (28)",
            claim="SMP's excess risk is at most the mean logarithm of its normaliser",
            assumptions=f"The normaliser is finite. Here that coin, and the Gaussian model with d = {D}.",
            cases=tuple(normaliser),
        ),
    ]


def well_specified(rng: Generator) -> list[Check]:
    def flat_prior(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> Predictive:
        """The posterior predictive has variance 1 + q where (31) has (1 + q)²."""
        predictive = smp(X, y, queries)
        return Normal(predictive.loc, np.sqrt(predictive.scale))

    proper, improper, upper = [], [], []
    for name in ("gaussian", "sphere"):
        for n in SIZES:
            law = build("linear", design=name).at(n)
            squared = theory.minimax_risk(law.design, n, form="leverage", seed=rng)
            kl = theory.minimax_kl_risk(law.design, n, seed=rng)
            proper.append(Case.between(name, n, excess_risk(mle, law, n, 250, rng), squared.times(0.5)))
            improper.append(Case.between(name, n, excess_risk(flat_prior, law, n, 250, rng), kl))
            upper.append(Case.between(name, n, kl, theory.minimax_kl_upper_bound(law.design, n, seed=rng)))
    check = Check(
        SOURCE,
        "(29)",
        "The excess log loss of the MLE is ½·E[h/(1 − h)]",
        f"The Gaussian model is right, the design is not degenerate, and n ≥ d. Here d = {D}.",
        "=",
        tuple(proper),
        "n",
        RISK,
        log_y=True,
    )
    check_30 = replace(
        check, note="The text leaves out the expectation on the left, and the 1/n on the right."
    )
    return [
        check,
        replace(
            check_30,
            label="(30), identity",
            claim="The flat-prior predictive reaches the minimax KL risk, −½·E log(1 − h)",
            cases=tuple(improper),
        ),
        replace(
            check_30,
            label="(30), bound",
            claim="−½·E log(1 − h) ≤ ½·log(1 + E Tr(ΣΣ̂⁻¹)/n)",
            relation="≤",
            cases=tuple(upper),
        ),
    ]


def gaussian_form(rng: Generator) -> Check:
    X, y = build("linear").at(12).sample(12, rng)
    grid, shown, cases = np.arange(-2000.0, 2000.0) / 2, 2000 + np.arange(-8, 9, 4), []
    for size in (0.5, 2.0):
        x = size * rng.standard_normal(D)
        density = _refitted_density(X, y, x, grid)
        stated = np.exp(smp(X, y, x[None]).log_prob(grid[:, None]))[:, 0]
        name = f"leverage {theory.leverage(X, x)[0]:.2f}"
        cases += [Case(name, grid[j], 2 * density[j] / density.sum(), 0.0, stated[j]) for j in shown]
    return Check(
        SOURCE,
        "Theorem 5 (31)",
        "(27), by refitting and normalising, is N(θ̂'x, (1 − h(x))⁻²)",
        f"The Gaussian model, with Σ̂ invertible. Here n = 12 and d = {D}.",
        "=",
        tuple(cases),
        "y",
        "Density",
        log_x=False,
    )


def gaussian_bound(rng: Generator, method: Method = smp) -> list[Check]:
    left, right = [], []
    for name, scenario in _gaussian_laws().items():
        for n in SIZES:
            law = scenario.at(n)
            stated = theory.minimax_kl_risk(law.design, n, seed=rng).times(2)
            left.append(Case.between(name, n, excess_risk(method, law, n, 100, rng), stated))
            if name in ("well specified", "heteroscedastic"):
                trace = theory.minimax_risk(law.design, n, seed=rng)
                right.append(Case.between("gaussian" if law.well_specified else "leverage", n, stated, trace))
    check = Check(
        SOURCE,
        "Theorem 5 (32), first",
        "The excess risk of (31) is at most −E log(1 − h)",
        f"None on Y given X. The design is not degenerate, and n ≥ d. Here d = {D}.",
        "≤",
        tuple(left),
        "n",
        RISK,
    )
    claim = "−E log(1 − h) ≤ E Tr(ΣΣ̂⁻¹)/n"
    return [
        check,
        replace(check, label="Theorem 5 (32), second", claim=claim, cases=tuple(right), log_y=True),
    ]


def logistic_bound(rng: Generator) -> Check:
    def method(X: np.ndarray, y: np.ndarray, queries: np.ndarray, law: Law) -> Predictive:
        estimator = SMPClassifier(lam="theory", x_bound=law.R, classes=law.classes, **PLAIN)
        return estimator.fit(X, y).predict_dist(queries)

    cases = []
    for name in ("logistic", "logistic-noise", "logistic-separable", "two-point"):
        for n in (20, 100, 500, 2500):
            law = build(name).at(n)
            risk = excess_risk(partial(method, law=law), law, n, 40, rng)
            stated = bounds.logistic_smp_bound(n, law.d, law.B, law.R)
            cases.append(Case(name, n, *risk, stated, trivial=np.log(2)))
    return Check(
        SOURCE,
        "Theorem 6 (35)",
        "The excess risk of (34) over the ball of radius B is at most (3d + B²R²)/n",
        "‖X‖ ≤ R and λ = R²/(n + 1). None on Y given X.",
        "≤",
        tuple(cases),
        "n",
        RISK,
        log_y=True,
        note="A bound above log 2, which guessing achieves, counts as vacuous.",
    )
