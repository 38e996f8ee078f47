"""The progressive mixture without sampling: closed forms and quadrature, sharing no code with the sampler."""

import numpy as np
from scipy.special import expit, log_expit, logsumexp, softmax
from scipy.stats import norm

# The settings under which the estimators are exactly the equations, on the rows as they come.
PLAIN = {"order": "given", "fit_intercept": False, "standardize": False}


def logistic_sample(n, d, seed=0, size=2.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, (rng.random(n) < expit(X.sum(axis=1) * size / np.sqrt(d))).astype(int)


def gaussian_sample(n, d, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, X.sum(axis=1) / np.sqrt(d) + noise * rng.standard_normal(n)


def prior_grid(d, tau):
    """Points for d ≤ 2 in polar form, which resolves thin cones, and the log of their prior weights."""
    t = np.linspace(0, np.arcsinh(24 * max(tau, 1)), 101 if d == 2 else 1001)
    radius = np.sinh(t[1:] - t[1] / 2) * min(tau, 1) / 4
    log_mass = norm.logpdf(radius, scale=tau) + np.log(np.cosh(t[1:] - t[1] / 2) * radius ** (d - 1))
    angle = np.arange(2) * np.pi if d == 1 else np.arange(500) * np.pi / 250
    directions = np.column_stack([np.cos(angle), np.sin(angle)])[:, :d]
    return (radius[:, None, None] * directions).reshape(-1, d), log_mass.repeat(len(angle))


def mixed_weights(log_prior, log_lik, low=0):
    """The mean over i ≥ low of the posterior weights of the points, from log_lik of shape (n, points)."""
    return softmax(np.cumsum(np.vstack([log_prior, log_lik]), axis=0)[low:], axis=1).mean(axis=0)


def logistic_mixture(X, y, queries, tau, low=0):
    """P(y = 0) and P(y = 1) at the queries, by quadrature."""
    theta, log_prior = prior_grid(X.shape[1], tau)
    weights = mixed_weights(log_prior, log_expit((2 * y - 1)[:, None] * (X @ theta.T)), low)
    eta = queries @ theta.T
    return np.column_stack([expit(-eta) @ weights, expit(eta) @ weights])


def gaussian_predictives(X, y, queries, tau, sigma=1.0):
    """Mean and standard deviation of each ρ̂ᵢ's predictive, (n + 1, queries), by the Kalman recursion."""
    mean, covariance = np.zeros(X.shape[1]), tau**2 * np.eye(X.shape[1])
    locs, scales = [], []
    for i in range(len(y) + 1):
        locs.append(queries @ mean)
        scales.append(np.sqrt(sigma**2 + np.sum(queries @ covariance * queries, axis=1)))
        if i < len(y):
            gain = covariance @ X[i] / (sigma**2 + X[i] @ covariance @ X[i])
            mean, covariance = (
                mean + gain * (y[i] - X[i] @ mean),
                covariance - np.outer(gain, X[i] @ covariance),
            )
    return np.array(locs), np.array(scales)


def gaussian_mixture(X, y, queries, tau, low=0):
    """Means, standard deviations and weights of the normal laws that make up the mixture."""
    locs, scales = gaussian_predictives(X, y, queries, tau)
    return locs[low:], scales[low:], np.full(len(y) + 1 - low, 1 / (len(y) + 1 - low))


def unknown_noise_mixture(X, y, queries, tau, median, deviation):
    """The same when log σ ~ N(log median, deviation²), by quadrature over σ."""
    n, grid = len(y), np.linspace(-5, 5, 61)
    both = np.vstack([X, queries])
    locs, scales = np.stack(
        [gaussian_predictives(X, y, both, tau, median * np.exp(deviation * s)) for s in grid], 2
    )
    log_lik = norm.logpdf(y[:, None], locs[range(n), :, range(n)], scales[range(n), :, range(n)])
    weights = softmax(np.cumsum(np.vstack([norm.logpdf(grid), log_lik]), axis=0), axis=1).ravel() / (n + 1)
    kept = weights > 1e-9
    return *(each[..., n:].reshape(len(weights), -1)[kept] for each in (locs, scales)), weights[kept]


def class_kl(exact, predictive):
    """The mean KL from exact class probabilities to a predictive."""
    return np.mean(np.sum(exact * (np.log(exact) - predictive.log_probs), axis=1))


def response_kl(mixture, nodes=101):
    """A function that gives the mean KL from a mixture of normal laws to a predictive."""
    locs, scales, weights = mixture
    centre, narrow = weights @ locs, np.exp(weights @ np.log(scales))
    t = np.linspace(-1, 1, nodes)[:, None] * np.arcsinh(
        (np.abs(locs - centre) + 6 * scales).max(axis=0) / narrow
    )
    y = centre + narrow * np.sinh(t)
    log_exact = np.array([logsumexp(norm.logpdf(row, locs, scales), axis=0, b=weights[:, None]) for row in y])
    measure = narrow * np.cosh(t) * (t[1] - t[0])

    def kl(predictive):
        log_ratio = predictive.log_prob(y) - log_exact
        return np.mean(
            np.sum(measure * (np.exp(log_exact + log_ratio) - np.exp(log_exact) * (1 + log_ratio)), axis=0)
        )

    return kl
