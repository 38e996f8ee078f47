"""The progressive mixture, Mourtada's (25), of any target, as one weighted set of draws.

    f̂(y | x) = mean over i of ∫ f_z(y | x) ρ̂ᵢ(dz) ≈ Σⱼ weightⱼ f_zⱼ(y | x)

Short NUTS chains run on prefixes drawn from strata. The error is measured, and the strata that hold most of
it are run again, finer or longer, until it is within the tolerance.
"""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesmix.sampler.batch import Batch, Chains
from bayesmix.sampler.chains import LANES, prefix_masks, sample_short
from bayesmix.sampler.error import stratum_errors
from bayesmix.sampler.kernel import GROUP
from bayesmix.sampler.potential import Data, load
from bayesmix.sampler.settings import MAX_DRAWS, Settings
from bayesmix.sampler.strata import MIN_DRAWS, REPEATS, Stratum, batches, every_prefix, first_strata, refine
from bayesmix.sampler.target import Target
from condmodel import limits
from condmodel.blocks import map_blocks
from condmodel.errors import FitError, InputError
from condmodel.jaxenv import float64
from condmodel.prefixes import first_prefix, generator, row_order

MAX_DIM = 2_000  # each chain holds a dim × dim preconditioner
MAX_RHAT = 1.1
_MAX_ROUNDS = 20
_CELLS_FOR_THREADS = 10**6  # rows × parameters


@dataclass(frozen=True)
class Diagnostics:
    """How well the mixture was sampled.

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
    divergences: int
    max_rhat: float
    ess: float
    min_acceptance: float
    draws: int
    chains: int
    cures: int
    rounds: int
    device: str


@dataclass(frozen=True)
class Mixture:
    """Draws `z`, (draws, dim), with the weight, repeat and prefix of each. Each repeat weighs the same."""

    z: np.ndarray
    weights: np.ndarray
    part: np.ndarray
    prefix: np.ndarray
    order: np.ndarray
    diagnostics: Diagnostics

    def parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The draws and weights of each independent repeat, as a mixture of its own."""
        return [(self.z[self.part == r], self.weights[self.part == r] * REPEATS) for r in range(REPEATS)]


@dataclass(frozen=True)
class _Sampled:
    """A stratum with its chains, the prefix of each, and their `half_chain_gaps`."""

    stratum: Stratum
    chains: Chains
    prefixes: np.ndarray
    gaps: np.ndarray


def sample_mixture(target: Target, settings: Settings, random_state: Any) -> Mixture:
    """Sample (25). Warn if `max_draws` comes first, and raise FitError if the chains are not sound."""
    limits.check("parameters to sample", target.dim, MAX_DIM)
    rng = generator(random_state)
    order = row_order(settings.order, target.n, rng)
    tolerance = settings.mc_tol * min(1, target.d / target.n)
    # The error of one fit scatters about its mean, roughly as a χ² with d degrees of freedom.
    goal = tolerance / (1 + 2 * math.sqrt(2 / target.d))
    pending = _first_design(target, settings, goal)
    kept: list[_Sampled] = []
    with float64():
        data = load(target.rows, target.row_formats(), order)
        for rounds in range(1, _MAX_ROUNDS + 1):
            kept += _sample(target, data, pending, settings, rng)
            draws = [each.chains.z for each in kept]
            probe = target.probe(np.concatenate([z.reshape(-1, target.dim) for z in draws]), rng)
            within, between = stratum_errors(probe, draws, np.array([each.stratum.weight for each in kept]))
            error, rhat = float(np.sum(within + between)), _rhat(kept)
            if not math.isfinite(error):
                raise FitError("The model's density is not finite at some draws. Try a narrower prior.")
            plan = _next_design(target, kept, within, between, rhat, goal, settings)
            pending = [stratum for strata in plan if strata for stratum in strata]
            if not pending or rounds == _MAX_ROUNDS:
                break
            kept = [each for each, strata in zip(kept, plan, strict=True) if strata is None]
    if not rhat < MAX_RHAT:
        raise FitError(
            f"The chains had not settled (R-hat {rhat:.3g}). Raise num_warmup, or narrow the prior."
        )
    mixture = _assemble(kept, order, _diagnose(kept, error, tolerance, rounds, data))
    if not mixture.diagnostics.converged:
        warnings.warn(
            f"Sampling stopped at {len(mixture.z):,} draws (max_draws is {settings.max_draws:,}) with a "
            f"Monte Carlo error of {error:.2g} nats, above the {tolerance:.2g} that mc_tol asks for. "
            "Raise max_draws or mc_tol, or narrow the prior.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return mixture


def _first_design(target: Target, settings: Settings, goal: float) -> list[Stratum]:
    n, d = target.n, target.d
    low = first_prefix(settings.start, n)
    if settings.prefixes == "all":
        needed = GROUP * MIN_DRAWS * (n + 1 - low)
        if needed > max(settings.max_draws, MAX_DRAWS):
            raise InputError(f'prefixes="all" needs {needed:,} draws. Raise max_draws, or use "stratified".')
        return every_prefix(low, n)
    # The mean of ρ̂ᵢ wanders like a Brownian motion. From S strata, that gives an error of about
    # span² / (48 REPEATS S²) × d/n, which may take up half of the goal.
    span = math.log((n + 1 + d) / (low + d))
    count = span * math.sqrt(min(1, d / n) / (24 * REPEATS * goal))
    draws = target.first_draws if settings.max_draws >= LANES * target.first_draws else MIN_DRAWS
    count = min(count, 64, settings.max_draws // (LANES * draws) * (LANES // GROUP))
    return first_strata(low, n, d, max(1, math.ceil(count)), draws)


def _next_design(
    target: Target,
    kept: list[_Sampled],
    within: np.ndarray,
    between: np.ndarray,
    rhat: float,
    goal: float,
    settings: Settings,
) -> list[list[Stratum] | None]:
    """What replaces each stratum, or None to keep it."""
    strata = [each.stratum for each in kept]
    if not rhat < MAX_RHAT and min(stratum.level for stratum in strata) < 3:
        return [[replace(stratum, level=stratum.level + 1)] for stratum in strata]
    # Under a very wide prior the error rests on rare draws and prefixes, and a small design understates it.
    if sum(stratum.level > 0 for stratum in strata) >= len(strata) / 2:
        goal /= 2
    if np.sum(within + between) <= goal or GROUP * sum(s.draws for s in strata) > 0.8 * settings.max_draws:
        return [None] * len(kept)
    # Narrower strata also hold more similar posteriors, unless each chain has rows of its own.
    power = 1 if settings.order == "average" else 2
    return refine(strata, within, between, power, 0.7 * goal, settings.max_draws, not target.summarised)


def _sample(
    target: Target, data: Data, strata: list[Stratum], settings: Settings, rng: np.random.Generator
) -> list[_Sampled]:
    """Each batch looks for its modes from its neighbour's. Large ones share a start, and run in threads."""
    groups, start = batches(strata), target.initial(rng, LANES)
    sampled = []
    if target.n * target.dim < _CELLS_FOR_THREADS:
        for group in groups:
            done, start = _sample_batch(target, data, group, start, settings, rng)
            sampled += done
        return sampled
    sampled, start = _sample_batch(target, data, groups.pop(len(groups) // 2), start, settings, rng)
    streams = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=len(groups))]

    def sample_one(one: slice) -> list[_Sampled]:
        with float64():
            return _sample_batch(target, data, groups[one.start], start, settings, streams[one.start])[0]

    longest_first = [slice(k, k + 1) for k in reversed(range(len(groups)))]
    return sampled + [each for done in map_blocks(sample_one, longest_first) for each in done]


def _sample_batch(
    target: Target,
    data: Data,
    group: list[Stratum],
    start: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[list[_Sampled], np.ndarray]:
    """Sample the strata of one batch, and return them with the modes of their chains."""
    prefixes = np.concatenate([stratum.prefixes(rng) for stratum in group])
    seen, posterior = prefix_masks(prefixes), prefixes
    if settings.order == "average" and prefixes.min() < target.n:
        seen, posterior = _random_subsets(prefixes, target.n, rng), np.arange(LANES)
    batch = Batch(target, data, seen, start, rng, mirrored=True)
    draws, level = max(stratum.draws for stratum in group), max(stratum.level for stratum in group)
    chains, gaps, level = sample_short(batch, posterior, draws, level, settings)
    sampled = []
    for k, stratum in enumerate(group):
        lanes = slice(k * GROUP, (k + 1) * GROUP)
        own = Chains(chains.z[lanes], {name: values[lanes] for name, values in chains.stats.items()})
        done = replace(stratum, draws=own.z.shape[1], level=level)
        sampled.append(_Sampled(done, own, prefixes[lanes], gaps[lanes]))
    return sampled, batch.modes


def _random_subsets(sizes: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Prefixes of a new order for each pair of chains, which the second reads backwards to share few rows."""
    position = rng.permuted(np.tile(np.arange(n, dtype=np.int32), (len(sizes) // 2, 1)), axis=1)
    return np.stack([position, n - 1 - position], axis=1).reshape(len(sizes), n) < sizes[:, None]


def _rhat(kept: list[_Sampled]) -> float:
    """Split R-hat with the repeats as chains: a drift common to many short chains shows in it."""
    gaps = np.mean([each.gaps for each in kept], axis=0)
    halves = gaps.reshape(REPEATS, 2, 2, -1).mean(axis=1).reshape(2 * REPEATS, -1)
    return float(np.sqrt(1 + halves.var(axis=0, ddof=1).max()))


def _diagnose(kept: list[_Sampled], error: float, tolerance: float, rounds: int, data: Data) -> Diagnostics:
    between = np.array([2 * np.mean(each.gaps[..., :-1] ** 2, axis=(0, 1)) for each in kept])
    device = next(iter(data.blocks[0].devices()))
    return Diagnostics(
        mc_kl=error,
        tolerance=tolerance,
        converged=error <= tolerance,
        divergences=sum(int(each.chains.stats["diverging"].sum()) for each in kept),
        max_rhat=_rhat(kept),
        ess=float(2 * GROUP * len(kept) * (1 + 1 / between.mean(axis=0).max())),
        min_acceptance=min(float(each.chains.stats["acceptance_rate"].mean(axis=1).min()) for each in kept),
        draws=GROUP * sum(each.stratum.draws for each in kept),
        chains=GROUP * len(kept),
        cures=sum(each.stratum.level > 0 for each in kept),
        rounds=rounds,
        device=device.device_kind,
    )


def _assemble(kept: list[_Sampled], order: np.ndarray, diagnostics: Diagnostics) -> Mixture:
    lengths = np.repeat([each.stratum.draws for each in kept], GROUP)
    weights = np.repeat([each.stratum.weight / GROUP for each in kept], GROUP) / lengths
    return Mixture(
        z=np.concatenate([each.chains.z.reshape(-1, each.chains.z.shape[2]) for each in kept]),
        weights=weights.repeat(lengths),
        part=np.tile(np.arange(GROUP) // 2, len(kept)).repeat(lengths),
        prefix=np.concatenate([each.prefixes for each in kept]).repeat(lengths),
        order=order,
        diagnostics=diagnostics,
    )
