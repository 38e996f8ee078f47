"""Simulate responses with NumPy, for the laws that JAX samples by rejection.

Each of those loops takes seconds to compile, and JAX's Poisson sampler works in single precision.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpyro.distributions as dist

Sampler = Callable[..., np.ndarray]
_EXACT = 1e15  # past this rate, a Poisson count's spread is near rounding


def _poisson(rng: np.random.Generator, rate: np.ndarray) -> np.ndarray:
    return np.where(rate < _EXACT, rng.poisson(np.fmin(rate, _EXACT)), np.rint(rate))


_SAMPLERS: list[tuple[Any, tuple[str, ...], Sampler]] = [
    (dist.Poisson, ("rate",), _poisson),
    (dist.GammaPoisson, ("concentration", "rate"), lambda rng, a, b: _poisson(rng, rng.gamma(a) / b)),
    (dist.Gamma, ("concentration", "rate"), lambda rng, a, b: rng.gamma(a) / b),
    (dist.Beta, ("concentration1", "concentration0"), lambda rng, a, b: rng.beta(a + 1e-300, b + 1e-300)),
    (dist.StudentT, ("df", "loc", "scale"), lambda rng, df, a, b: a + b * rng.standard_t(df + 1e-300)),
    (dist.BinomialLogits, ("total_count", "probs"), lambda rng, n, p: rng.binomial(n.astype(int), p)),
    (dist.BinomialProbs, ("total_count", "probs"), lambda rng, n, p: rng.binomial(n.astype(int), p)),
]


def recipe(law: Any) -> tuple[Sampler | None, list[Any]]:
    """A function of a generator and the arguments listed, if NumPy can sample this law."""
    if isinstance(law, dist.ExpandedDistribution):
        return recipe(law.base_dist)
    if type(law).sample is dist.ZeroInflatedPoisson.sample:
        inner, arguments = recipe(law.base_dist)
        if inner is not None:
            return lambda rng, gate, *rest: np.where(rng.random(len(gate)) < gate, 0, inner(rng, *rest)), [
                law.gate,
                *arguments,
            ]
    for kind, names, sampler in _SAMPLERS:
        if isinstance(law, kind) and type(law).sample is kind.sample:
            return sampler, [getattr(law, name) for name in names]
    return None, []
