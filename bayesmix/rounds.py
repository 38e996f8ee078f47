"""What a progressive mixture predicts in each of many rounds: the predictive of the latest posterior."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmix import particles
from bayesmix.sampler.settings import Settings
from bayesmix.targets.noise import NoiseTarget
from bayesmix.targets.response import ResponseTarget
from bayesmix.tempering import settle
from condmodel.fitting import newton
from condmodel.prefixes import generator
from condmodel.rounds import PlaysRounds, Rounds, conjugate_log_probs
from condmodel.validation import Sample

_PARTICLES_A_DIMENSION = 20


class MixtureRounds(PlaysRounds):
    """In closed form for the Gaussian model with a given σ, and else by particles, whatever the `sampler`.

    With m effective particles, round t's KL from the exact law is about d/(2tm). So there are 2/`mc_tol`.
    """

    prior_scale: float | str
    random_state: Any

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        settings, sigma = Settings.of(self), getattr(self, "noise_scale", 1.0)
        settled, effect = settle(self._pose(past, reduce=False), self.prior_scale, sigma)
        noise = None
        if sigma == "auto" and settled.family.scale is not None:
            target = NoiseTarget(settled) if settled.family.quadratic else ResponseTarget(settled, True)
            noise = target.constants[1:]
        weights = np.ones(len(ahead.y)) if ahead.weights is None else ahead.weights
        rounds, first = Rounds.of(settled, replace(ahead, weights=weights / effect)), len(past.y)
        if settled.family.quadratic and noise is None:
            return conjugate_log_probs(rounds)
        model = particles.Model(rounds.problem, noise)
        count = min(math.ceil(2 / settings.mc_tol), settings.max_draws)
        count = max(count, _PARTICLES_A_DIMENSION * len(model.prior_scales))
        mode = newton.fit(settled, tol=1e-3).theta.ravel() if first and noise is None else None
        return particles.log_predictives(model, first, count, generator(self.random_state), mode)
