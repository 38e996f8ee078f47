"""The progressive mixture, Mourtada's (25), of any target, as one weighted set of draws.

    f̂(y | x) = mean over i of ∫ f_z(y | x) ρ̂ᵢ(dz) ≈ Σⱼ weightⱼ f_zⱼ(y | x)

Short NUTS chains run on prefixes drawn from strata, for as many rounds as `design.converge` asks.

(25) is one expectation over (i, θ), so it needs about a thousand draws in all, not a full run for each i.

1. The range of i is cut into strata that widen with i. Each repeat draws two prefixes from each, weighted by
   its width.
2. Each chain works in the coordinates of its own prefix's Laplace approximation, where a draw takes about
   three leapfrog steps. The transition is NumPyro's NUTS (`build_tree`), with the depth of the tree capped to
   suit the step size.
3. The two chains of a repeat use the same random numbers in opposite coordinates. Each is an ordinary chain,
   and on a nearly Gaussian posterior their errors nearly cancel.
4. Warm-up is five transitions, and goes on for as long as the chains keep spreading or their steps prove too
   long.
5. The strata that hold most of the error are run again, finer or longer, until the tolerance is met.

The Gaussian model reads a set of rows once, into a QR triangle. Given σ, that gives its posterior predictive
in closed form, or under `sampler="nuts"` its exact likelihood.

The fitted model is one weighted set of draws or normal components, `mixture_`. Results are float64. Inside
the class models' sampler, each row's log likelihood is evaluated in float32 and summed in float64. So is its
linear predictor, unless τ‖x‖ passes 1,000. Past a million values × draws under `sampler="nuts"`, the
regressor's `log_prob` takes its exponentials in float32, which moves it by under 10⁻⁵.

Outside a study, a fit with more than a million rows × parameters runs its batches of chains on as many
threads as BLAS may use. The draws do not depend on that number.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmix.sampler.batch import Batch, Chains
from bayesmix.sampler.chains import LANES, sample_short
from bayesmix.sampler.checks import half_chain_gaps
from bayesmix.sampler.design import Lot, converge
from bayesmix.sampler.error import Densities, probed
from bayesmix.sampler.kernel import GROUP
from bayesmix.sampler.potential import Data, load
from bayesmix.sampler.settings import Settings
from bayesmix.sampler.strata import REPEATS, Stratum
from bayesmix.sampler.target import Target
from condmodel.blocks import map_blocks
from condmodel.jaxenv import float64

EVERY_PART = -1
_CELLS_FOR_THREADS = 10**6  # rows × parameters


@dataclass(frozen=True)
class Diagnostics:
    """How well the mixture was sampled. Without `chains`, the checks of chains keep their ideal values.

    Attributes:
        mc_kl: The estimated mean KL from the exact mixture to the computed one, at the training x.
        tolerance: mc_tol × min(1, d/n).
        converged: Whether `mc_kl` is within `tolerance`. Unsound chains raise FitError instead.
        divergences: Divergent transitions among the draws.
        max_rhat: The largest split R-hat, with the independent repeats as chains.
        ess: The effective number of draws in the worst coordinate.
        min_acceptance: The least mean acceptance rate of a chain.
        cures: The number of strata whose chains needed more than the least effort.
        rounds: How many times the error was measured.
        device: Where JAX ran.
    """

    mc_kl: float
    tolerance: float
    converged: bool
    divergences: int = 0
    max_rhat: float = 1.0
    ess: float = math.inf
    min_acceptance: float = 1.0
    draws: int = 0
    chains: int = 0
    cures: int = 0
    rounds: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class WeightedDraws:
    """Draws `z`, (draws, dim), with the weight, repeat and prefix of each. Each repeat weighs the same.

    Where θ is integrated out, `z` is a record of the target's. One without error is in `EVERY_PART`.
    """

    z: Any
    weights: np.ndarray
    part: np.ndarray
    prefix: np.ndarray
    diagnostics: Diagnostics

    def parts(self) -> list[tuple[Any, np.ndarray]]:
        """The draws and weights of each independent repeat, as a mixture of its own."""
        shared = self.part == EVERY_PART
        weights = np.where(shared, 1, REPEATS) * self.weights
        return [(self.z[kept], weights[kept]) for kept in shared | (self.part == np.arange(REPEATS)[:, None])]


@dataclass(frozen=True)
class _Sampled:
    """A stratum with its chains, and the prefix, `half_chain_gaps` and `Target.unseen` of each.

    `importance` has the weight of each draw within the stratum, chain after chain.
    """

    stratum: Stratum
    chains: Chains
    prefixes: np.ndarray
    gaps: np.ndarray
    unseen: list[Any]
    importance: np.ndarray


@dataclass(frozen=True)
class _Nuts:
    """The engine that runs chains."""

    target: Target
    data: Data
    settings: Settings
    draws: int

    def run(self, lots: list[Lot], rng: np.random.Generator) -> list[_Sampled]:
        """Each batch seeks its modes from its neighbour's. Large ones share a start, and run in threads."""
        start, sampled = self.target.initial(rng, LANES), []
        if self.target.n * self.target.dim < _CELLS_FOR_THREADS:
            for lot in lots:
                done, start = self._run_lot(lot, start, rng)
                sampled += done
            return sampled
        sampled, start = self._run_lot(lots.pop(len(lots) // 2), start, rng)
        streams = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=len(lots))]

        def run_one(one: slice) -> list[_Sampled]:
            with float64():
                return self._run_lot(lots[one.start], start, streams[one.start])[0]

        longest_first = [slice(k, k + 1) for k in reversed(range(len(lots)))]
        return sampled + [each for done in map_blocks(run_one, longest_first) for each in done]

    def densities(self, kept: list[_Sampled], rng: np.random.Generator) -> Densities:
        z, importance = self.pooled(kept), np.concatenate([each.importance for each in kept])
        lengths = np.array([each.stratum.draws for each in kept])
        return probed(self.target.probe(z, rng), z, lengths, importance)

    def pooled(self, kept: list[_Sampled]) -> Any:
        """All the draws, chain after chain."""
        z = np.concatenate([each.chains.z.reshape(-1, self.target.dim) for each in kept])
        lengths = np.repeat([each.stratum.draws for each in kept], GROUP)
        unseen = [one for each in kept for one in each.unseen]
        return self.target.collapse(z, np.arange(len(lengths)).repeat(lengths), unseen)

    def rhat(self, kept: list[_Sampled]) -> float:
        """Split R-hat with the repeats as chains: a drift common to many short chains shows in it."""
        gaps = np.mean([each.gaps for each in kept], axis=0)
        halves = gaps.reshape(REPEATS, 2, 2, -1).mean(axis=1).reshape(2 * REPEATS, -1)
        return float(np.sqrt(1 + halves.var(axis=0, ddof=1).max()))

    def _run_lot(
        self, lot: Lot, start: np.ndarray, rng: np.random.Generator
    ) -> tuple[list[_Sampled], np.ndarray]:
        """Sample the strata of one batch, and return them with the modes of their chains."""
        target, data = self.target, self.data
        prefixes, seen = lot.rows(target.n, rng)
        posterior = prefixes
        if lot.hands is not None:
            posterior, (data, seen) = np.arange(LANES), data.only(seen)
        draws, level = max(each.draws for each in lot.strata), max(each.level for each in lot.strata)
        z, importance = (
            target.weighted(data, seen, draws, rng) if self.settings.sampler == "auto" else (None, None)
        )
        if z is None:
            batch = Batch(target, data, seen, start, rng, mirrored=True)
            chains, gaps, level = sample_short(batch, posterior, draws, level, self.settings)
            start = batch.modes
        else:
            chains = Chains.independent(z)
            gaps = half_chain_gaps(chains, posterior)
        importance = np.ones(chains.z.shape[:2]) if importance is None else importance
        sampled, unseen = [], target.unseen(data, seen) if self.settings.sampler == "auto" else [None] * LANES
        for k, stratum in enumerate(lot.strata):
            lanes = slice(k * GROUP, (k + 1) * GROUP)
            own = Chains(chains.z[lanes], {name: values[lanes] for name, values in chains.stats.items()})
            done = replace(stratum, draws=own.z.shape[1], level=level)
            sampled.append(
                _Sampled(done, own, prefixes[lanes], gaps[lanes], unseen[lanes], importance[lanes].ravel())
            )
        return sampled, start


def sample_mixture(
    target: Target, settings: Settings, order: np.ndarray, rng: np.random.Generator
) -> WeightedDraws:
    """Sample (25) on the rows in this order. Raise FitError if the chains are not sound."""
    with float64():
        data = load(target.rows, target.row_formats(), order)
        engine = _Nuts(target, data, settings, target.first_draws)
        kept, error, tolerance, rounds = converge(engine, settings, rng)
    between = np.array([2 * np.mean(each.gaps[..., :-1] ** 2, axis=(0, 1)) for each in kept])
    lengths = np.repeat([each.stratum.draws for each in kept], GROUP)
    weights = np.repeat([each.stratum.weight / GROUP for each in kept], GROUP) / lengths
    diagnostics = Diagnostics(
        mc_kl=error,
        tolerance=tolerance,
        converged=error <= tolerance,
        divergences=sum(int(each.chains.stats["diverging"].sum()) for each in kept),
        max_rhat=engine.rhat(kept),
        ess=float(2 * GROUP * len(kept) * (1 + 1 / between.mean(axis=0).max())),
        min_acceptance=min(float(each.chains.stats["acceptance_rate"].mean(axis=1).min()) for each in kept),
        draws=int(lengths.sum()),
        chains=len(lengths),
        cures=sum(each.stratum.level > 0 for each in kept),
        rounds=rounds,
        device=next(iter(data.blocks[0].devices())).device_kind,
    )
    return WeightedDraws(
        z=engine.pooled(kept),
        weights=weights.repeat(lengths) * np.concatenate([each.importance for each in kept]),
        part=np.tile(np.arange(GROUP) // 2, len(kept)).repeat(lengths),
        prefix=np.concatenate([each.prefixes for each in kept]).repeat(lengths),
        diagnostics=diagnostics,
    )
