"""Run clouds of more and more particles, until the shifted mixture's Monte Carlo error is small enough.

Four independent clouds are reweighted row by row, and moved by Hamiltonian steps when their weights wear out.
The tests compare the error that they report with quadrature, in two dimensions.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmix.sampler.sampling import Diagnostics
from bayesmix.sampler.strata import REPEATS
from bayesmix.shifted.cloud import Cloud
from bayesmix.shifted.potential import ShiftedRows
from bayesmix.targets.predict import class_log_probs
from condmodel.families import Array
from condmodel.montecarlo import jackknife_loss, log_mean

_LEAST_PARTICLES = 64  # in a repeat. With fewer, the bias that the repeats share would not be negligible.
_PROBE_ROWS = 128
_USUAL_ERROR = 2.5  # the error × the rows × all the particles, on a well specified sample


@dataclass(frozen=True)
class Sampler:
    """The settings of `ShiftedMixtureClassifier` that the sampling needs. `smoothing` is a number."""

    smoothing: float
    mc_tol: float
    max_draws: int

    def run(self, rows: ShiftedRows, rng: np.random.Generator) -> tuple[Cloud, Diagnostics]:
        """One fit's error scatters about its estimate, more so in few dimensions, so the aim is lower."""
        n, dim = _shape(rows)
        aim = self._tolerance(rows) / (1 + 2 * math.sqrt(2 / dim))
        wanted, most, rounds = _USUAL_ERROR / (REPEATS * (n + 8) * aim), self.max_draws / (8 * REPEATS), 0
        while True:
            cloud = Cloud(rows, self.smoothing, max(_LEAST_PARTICLES, int(min(wanted, most))), rng)
            found = self.measure(cloud, rows, rounds := rounds + 1)
            particles = cloud.z.shape[1]
            wanted, most = particles * 1.5 * found.mc_kl / aim, particles * self.max_draws / found.draws
            if found.mc_kl <= aim or most < 1.25 * particles:
                return cloud, found

    def play(self, rows: ShiftedRows, smoothing: Array, rng: np.random.Generator) -> np.ndarray:
        """log qₜ at each row in turn. One round's error is near mc_tol × min(1, d/t), but is not measured."""
        particles = int(min(_USUAL_ERROR / self.mc_tol, self.max_draws) / REPEATS)
        cloud = Cloud(rows, smoothing, max(_LEAST_PARTICLES, particles), rng)
        return np.log((1 - smoothing) * (cloud.shifts.mean(axis=1) - cloud.floors / 2))

    def measure(self, cloud: Cloud, rows: ShiftedRows, rounds: int) -> Diagnostics:
        """The error is the jackknife's, over the repeats, of the mean KL at some of the training rows."""
        objective, (z, weights) = rows.objective, cloud.mean_law()
        family: Any = objective.family
        probe = cloud.rng.choice(len(objective.y), min(len(objective.y), _PROBE_ROWS), replace=False)
        Z, offset = objective.Z[probe], None if objective.offset is None else objective.offset[probe]
        parts = np.array([self.log_probs(family, Z, *own, offset) for own in zip(z, weights, strict=True)])
        error = float(np.sum(np.exp(log_mean(parts)) * jackknife_loss(parts)) / len(probe))
        means = np.vecmat(weights, z)
        within = np.vecmat(weights, (z - means[:, None]) ** 2).mean(axis=0)
        between = float(np.max(means.var(axis=0, ddof=1) / within))
        return Diagnostics(
            mc_kl=max(error, 0.0),
            tolerance=self._tolerance(rows),
            converged=error <= self._tolerance(rows),
            max_rhat=math.sqrt(1 + between),
            ess=min(REPEATS / (between + 1e-300), weights.size),
            min_acceptance=cloud.least_acceptance,
            draws=weights.size,
            chains=cloud.weights.size,
            rounds=rounds,
        )

    def log_probs(
        self, family: Any, Z: np.ndarray, z: np.ndarray, weights: np.ndarray, offset: np.ndarray | None
    ) -> np.ndarray:
        """Of each class, (rows, classes), under weighted draws (draws, dK) of the smoothed model."""
        plain = class_log_probs(family, Z, z.reshape(len(z), Z.shape[1], -1), weights, offset)
        if not self.smoothing:
            return plain
        return np.logaddexp(plain + math.log1p(-self.smoothing), math.log(self.smoothing / family.n_classes))

    def _tolerance(self, rows: ShiftedRows) -> float:
        n, dim = _shape(rows)
        return self.mc_tol * min(1, dim / n)


def _shape(rows: ShiftedRows) -> tuple[int, int]:
    n, d = rows.objective.Z.shape
    return n, d * rows.objective.family.outputs
