"""A user's model as the sampler sees it."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmix.sampler.chains import LANES
from bayesmix.sampler.potential import Data, autodiff, load
from bayesmix.sampler.prior import Density, Move, from_prior
from bayesmix.sampler.target import Frames, Probe, Target
from bayesmix.usermodel.centring import Derivatives, Hierarchy, centred_frames, find_hierarchy, uncentre
from bayesmix.usermodel.modes import best_mode
from bayesmix.usermodel.neck import Noise, find_noise, travel
from bayesmix.usermodel.tails import importance, stride, towards_tails
from condmodel.families import Array
from condmodel.usermodel.model import UserModel
from condmodel.usermodel.screen import ModelRows
from condmodel.usermodel.tiles import crossed, paired, simulate

_CLASS_PAIRS, _RESPONSE_PAIRS = 256, 512  # the size of a probe
_SHARPEST, _MOST_CELLS = 10, 2**22  # a pair of rank r has an extra chance of 10/(10 + r)
_PROBE_TILE = (256, 256)
_SPARE_ROWS, _LEAST_DRAWS = 3, 128
# Weights with a mean square above this show a heavy tail. Normalising few of them would leave a bias.
_UNEVEN, _HEAVY_DRAWS = 2, 1024
_LEAST_VALUE = 1e-100
_LEAST_LOG = -690  # lower, a density turns subnormal and slow
_LARGEST_COUNT = 1e12  # beyond it, rounding swamps a log probability


@dataclass(frozen=True)
class ModelDensity:
    """The posterior's two factors in unconstrained coordinates."""

    model: UserModel

    def log_prior(self, z: Array, constants: Any) -> Array:
        density, log_jacobian = self.model.log_prior(z)
        return density + log_jacobian

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        X, y, weight = rows
        return weight * self.model.log_lik(z, X, y)


class ModelTarget(Target):
    """A user's model with its training rows."""

    def __init__(self, model: UserModel, rows: ModelRows) -> None:
        self.model = model
        super().__init__(ModelDensity(model), tuple(rows), model.dim)

    @cached_property
    def _survey(self) -> tuple[Hierarchy | None, Noise | None, np.ndarray | None]:
        """The hierarchy, the noise scale, and the best of the last posterior's modes. Any may be None."""
        data = load(self.rows, self.row_formats(), np.arange(self.n))

        def derivatives(seen: bool = True) -> Derivatives:
            return autodiff(self.density, (), data, np.full((LANES, self.n), seen))

        def log_lik(z: np.ndarray) -> np.ndarray:
            return crossed(self.model, "log_prob", z, self.rows[0], self.rows[1], _PROBE_TILE)

        starts = np.random.default_rng(0).normal(size=(LANES, self.dim))
        mode = best_mode(derivatives(), log_lik, starts)
        is_scale = np.concatenate([[not each.normal] * each.size for each in self.model.program.parameters])
        if is_scale.all() or not is_scale.any():
            return None, None, mode
        found = find_hierarchy(derivatives(), derivatives(seen=False), LANES, is_scale)
        noise = find_noise(derivatives(), derivatives(seen=False), LANES, is_scale, found.scaled)
        return found if found.scaled.any() else None, noise, mode

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        hierarchy, _, mode = self._survey
        start = start if mode is None else np.tile(mode, (len(seen), 1))
        if hierarchy is None:
            return super().frames(data, seen, start)
        self.warp = uncentre
        return centred_frames(autodiff(self.density, (), data, seen), start, hierarchy)

    def direct(
        self, data: Data, seen: np.ndarray, draws: int, rng: np.random.Generator, tilt: Density | None = None
    ) -> np.ndarray | None:
        """Draw from the prior, unless there are more rows than parameters or NUTS has nothing to fear."""
        is_tame = self.model.values is not None and all(each.normal for each in self.model.program.parameters)
        if is_tame or self.model.flat or seen.sum(axis=1).min() > self.dim + _SPARE_ROWS:
            return None
        hierarchy, noise, _ = self._survey
        last: list[Move] = [partial(stride, hierarchy.scaled)] if tilt and hierarchy else []
        if noise is not None:
            of_rows = partial(autodiff, self.density, (), data)
            last.append(partial(travel, noise, of_rows(seen), of_rows(np.zeros_like(seen[:, :1]))))
        return from_prior(
            self, data, seen, max(draws, min(16 * max(self.dim, 4), _LEAST_DRAWS)), rng, last, tilt
        )

    def weighted(
        self, data: Data, seen: np.ndarray, draws: int, rng: np.random.Generator
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The prior of a hierarchy gets extra draws of large scales."""
        hierarchy, is_prior = self._survey[0], ~seen.reshape(len(seen) // 2, -1).any(axis=1).repeat(2)
        if hierarchy is None or not is_prior.any():
            return super().weighted(data, seen, draws, rng)
        centre = self.frames(data, np.zeros((len(seen), 1), bool), self.initial(rng, len(seen))).centre[0]
        tilt = partial(towards_tails, hierarchy.scaled, centre, is_prior)
        z = self.direct(data, seen, draws, rng, tilt)
        if z is None:
            return None, None
        weights = importance(tilt(z.mT))
        if z.shape[1] < _HEAVY_DRAWS and np.mean(weights[is_prior] ** 2) > _UNEVEN:
            return self.weighted(data, seen, _HEAVY_DRAWS, rng)
        return z, weights

    def probe(self, z: np.ndarray, rng: np.random.Generator) -> Probe:
        """Every value of y if they are few, else values simulated from the draws."""
        values, weights, stands_for = self.model.values, None, np.ones(1)
        if values is None:
            X, y, stands_for = self._simulated(z, rng)
        else:
            count = min(self.n, max(16, _CLASS_PAIRS // len(values)))
            X = self.rows[0][rng.choice(self.n, count, replace=False)]
            X, y = X.repeat(len(values), axis=0), np.tile(values, count).astype(float)
            weights = np.full(len(y), 1 / count)

        def density(z: np.ndarray) -> np.ndarray:
            logs = crossed(self.model, "log_prob", z, X, y, _PROBE_TILE)
            return np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs)

        return Probe(density, weights, stands_for=stands_for)

    def _simulated(self, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Pairs (x, y) from the draws, and how many each stands for, relative to the mean.

        A draw with a tiny scale is a spike. Picked by chance, it would stand for hundreds of draws and swamp
        the estimate. So every draw gives a pair, and the sharpest are the likeliest to be kept.
        """
        z = z.repeat(-(-_RESPONSE_PAIRS // len(z)), axis=0)
        z = z[rng.permutation(len(z))[: max(_RESPONSE_PAIRS, _MOST_CELLS // self.rows[0][0].size)]]
        X = self.rows[0][rng.integers(self.n, size=len(z))]
        y = simulate(self.model, z, X, rng)
        usable = np.abs(y) < (_LARGEST_COUNT if self.model.discrete else np.inf)
        if not self.model.discrete:  # a Beta or Gamma of tiny shape gives values that round to an end
            usable &= (np.abs(y) > _LEAST_VALUE) & (y != 1)
        z, X, y = z[usable], X[usable], y[usable]
        if len(y) <= _RESPONSE_PAIRS:
            return X, y, np.ones(len(y))
        sharpest = np.argsort(-paired(self.model, "log_prob", z, X, y))
        chance = _SHARPEST / np.arange(_SHARPEST, _SHARPEST + len(y))
        chance = np.minimum(chance + (_RESPONSE_PAIRS - chance.sum()) / len(y), 1)
        kept = np.diff(np.floor(chance.cumsum() + rng.random()), prepend=0) > 0
        return X[sharpest[kept]], y[sharpest[kept]], kept.sum() / len(y) / chance[kept]
