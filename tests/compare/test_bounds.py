import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from compare.bounds import bound, mean_status, mixture_regret_bound
from compare.scenarios import build
from condmodel.errors import InputError
from condmodel.families import Gaussian, Logistic, Softmax

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def test_the_bounds_have_their_stated_values():
    n, d, B, R = 99, 5, 2.0, np.sqrt(5)
    logistic, linear = build("logistic").at(n), build("linear", design="sphere", norm=B).at(n)
    assert bound("smp", logistic, n, lam=0.05) == pytest.approx((3 * d + 20) / n)
    assert bound("smp", logistic, n, lam=0.1) == pytest.approx((3 * d + 40) / n)
    assert bound("smp", linear, n, lam=0.05) == pytest.approx((1.25 * d + 20) / 100)
    assert bound("mixture", logistic, n, tau=2.0) == pytest.approx((0.5 + 2.5 * np.log(101)) / 100)
    assert bound("mixture", linear, n, tau=2.0) == pytest.approx((0.5 + 2.5 * np.log(401)) / 100)
    width = d * (1 + B * R)
    assert bound("aioli", logistic, n) == pytest.approx((width * np.log(1 + 2000 / (8 * width)) + 1) / 100)
    delta = special.digamma(50) - special.digamma(47.5)
    assert bound("smp", build("linear", noise_scale=3.0).at(n), n, lam=0) == pytest.approx(delta)
    assert -np.log(1 - d / 100) < bound("smp", linear, n, lam=0) < delta


@pytest.mark.parametrize(
    ("kind", "name", "parameters", "settings"),
    [
        ("smp", "logistic", {}, {"lam": 0.01}),
        ("smp", "logistic", {}, {}),
        ("smp", "logistic", {"design": "gaussian"}, {"lam": 0.05}),
        ("smp", "softmax", {}, {"lam": 0.05}),
        ("smp", "linear", {}, {"lam": 0.05}),
        ("smp", "linear", {"design": "rademacher"}, {"lam": 0}),
        ("smp", "linear", {"d": 100}, {"lam": 0}),
        ("aioli", "logistic", {"design": "gaussian"}, {}),
        ("aioli", "softmax", {}, {}),
        ("mixture", "linear", {}, {}),
        ("ridge", "logistic", {}, {"lam": 0.05}),
        ("mle", "linear", {}, {}),
    ],
)
def test_no_bound_where_an_assumption_fails(kind, name, parameters, settings):
    assert bound(kind, build(name, **parameters).at(99), 99, **settings) is None


@quick
@given(seed=st.integers(0, 999), n=st.integers(1, 30), tau=st.floats(0.05, 20), sigma=st.floats(0.2, 5))
def test_the_gaussian_regret_bound_holds_for_any_sequence(seed, n, tau, sigma):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_t(3, (n, 3)), 3 * rng.standard_t(2, n)
    theta = np.linalg.solve(X.T @ X + (sigma / tau) ** 2 * np.eye(3), X.T @ y)  # the hardest to compete with
    evidence = stats.multivariate_normal.logpdf(y, np.zeros(n), sigma**2 * np.eye(n) + tau**2 * X @ X.T)
    regret = stats.norm.logpdf(y, X @ theta, sigma).sum() - evidence
    assert regret <= mixture_regret_bound(Gaussian(sigma), 3, np.linalg.norm(theta), tau, (X**2).sum()) + 1e-6


@pytest.mark.parametrize("family", [Logistic(), Softmax(3)], ids=str)
def test_the_class_regret_bound_holds_and_is_nearly_reached(family):
    """Balanced labels keep θ at zero, where the curvature is largest."""
    axis, tau, n = np.linspace(-8, 8, 161), 1.5, 60
    grid = np.stack(np.meshgrid(*[axis] * family.outputs), axis=-1).reshape(-1, family.outputs)
    log_prior = special.log_softmax(-(grid**2).sum(axis=1) / (2 * tau**2))
    log_lik = n * family.log_probs(grid).mean(axis=1)
    regret = log_lik - special.logsumexp(log_prior + log_lik)
    stated = mixture_regret_bound(family, 1, np.linalg.norm(grid, axis=1), tau, n)
    assert -0.05 < (regret - stated).max() <= 0


@pytest.mark.parametrize(
    ("kind", "name", "parameters", "n", "lam", "status"),
    [
        ("mle", "linear", {}, 4, None, "undefined"),
        ("mle", "linear", {}, 6, None, "infinite"),
        ("mle", "linear", {}, 7, None, "no-variance"),
        ("mle", "linear", {}, 8, None, "no-variance"),
        ("mle", "linear", {}, 9, None, "finite"),
        ("ridge", "linear", {}, 6, 0.0, "infinite"),
        ("ridge", "linear", {}, 6, 0.1, "finite"),
        ("mle", "linear", {"design": "sphere", "d": 1}, 1, None, "finite"),
        ("mle", "linear", {"design": "rademacher"}, 1000, None, "undefined"),
        ("smp", "linear", {"design": "rademacher"}, 1000, 0.0, "infinite"),
        ("smp", "linear", {"design": "rademacher"}, 1000, 0.1, "finite"),
        ("smp", "grunwald", {}, 1000, 0.0, "infinite"),
        ("smp", "linear", {}, 4, 0.0, "infinite"),
        ("smp", "linear", {}, 5, 0.0, "finite"),
        ("mle", "logistic", {}, 1000, None, "undefined"),
        ("smp", "softmax", {}, 3, 0.1, "finite"),
        ("mle", "linear-student", {"df": 4}, 100, None, "no-variance"),
        ("mixture", "linear-student", {"df": 4}, 100, None, "finite"),
        ("mle", "linear-student", {}, 100, None, "finite"),
        ("mle-ball", "linear-student", {"df": 3}, 100, None, "finite"),
        ("smp", "logistic", {}, 1000, 0.0, "undefined"),
        ("firth", "logistic", {"design": "rademacher"}, 1000, None, "undefined"),
        ("firth", "logistic", {}, 5, None, "infinite"),
        ("firth", "logistic", {}, 6, None, "no-variance"),
        ("firth", "logistic", {}, 7, None, "finite"),
    ],
)
def test_mean_status(kind, name, parameters, n, lam, status):
    assert mean_status(kind, build(name, **parameters).at(n), n, lam) == status


@pytest.mark.parametrize(
    ("kind", "name", "n", "lam", "status"),
    [
        ("ridge-auto", "linear", 1, None, "undefined"),
        ("ridge-auto", "linear", 3, None, "infinite"),
        ("ridge-auto", "linear", 5, None, "no-variance"),
        ("ridge-auto", "linear", 6, None, "finite"),
        ("ridge-auto", "grunwald", 500, None, "infinite"),
        ("ridge-auto", "grunwald-control", 500, None, "finite"),
        ("mle", "linear", 6, None, "undefined"),
        ("mle", "linear", 8, None, "infinite"),
        ("mle", "linear", 10, None, "no-variance"),
        ("smp", "linear", 8, 0.0, "infinite"),
        ("smp", "linear", 11, 0.0, "finite"),
    ],
)
def test_mean_status_with_an_intercept_and_a_learnt_noise(kind, name, n, lam, status):
    assert mean_status(kind, build(name).at(n), n, lam, fit_intercept=True, learns_noise=True) == status


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="Did you mean 'smp'"):
        bound("SMP", build("linear").at(9), 9)
