"""Sample single posteriors ρ̂ᵢ, Mourtada's (24): long chains on one, or short chains on many."""

import math
from dataclasses import replace

import numpy as np

from bayesmix.sampler.batch import Batch, Chains, Effort, sample_soundly
from bayesmix.sampler.checks import half_chain_gaps, mixing_fault, rhat_and_ess, sampler_fault
from bayesmix.sampler.kernel import GROUP
from bayesmix.sampler.potential import load
from bayesmix.sampler.settings import Settings
from bayesmix.sampler.target import Target
from condmodel.jaxenv import float64
from condmodel.prefixes import first_prefix

LANES = 16  # short chains in a batch
_LEAST_WEIGHT = 0.1
MAX_RHAT, MIN_ESS = 1.01, 1000
_EFFORTS = [
    Effort(warmup=5, draws=4, accept=0, reach=0.9),
    Effort(warmup=25, draws=16, accept=0.85, reach=1.2),
    Effort(warmup=80, draws=64, accept=0.93, reach=1.5, divergent=0.002),
    Effort(warmup=300, draws=256, accept=0.99, reach=2, divergent=0.005),
    Effort(warmup=300, draws=256, accept=0.998, reach=2, divergent=0.005),
]


def prefix_masks(prefixes: np.ndarray) -> np.ndarray:
    """For each i, the mask of the first i rows."""
    return np.arange(max(prefixes.max(), 1)) < prefixes[:, None]


def sample_short(
    batch: Batch, posterior: np.ndarray, draws: int, level: int, settings: Settings, mixed: bool = True
) -> tuple[Chains, np.ndarray, int]:
    """Draw from short chains, with an effort of at least `level`. Return them, their gaps and its level.

    Chains with equal entries of `posterior` have the same law, and are compared by `half_chain_gaps`. `mixed`
    says that the draws go into the mixture, and do not stand for their posteriors alone.
    """

    gaps = []

    def fault(chains: Chains, divergent: float) -> str | None:
        if found := sampler_fault(chains, divergent):
            return found
        gaps.append(half_chain_gaps(chains, posterior))
        return mixing_fault(gaps[-1])

    # Longer chains are asked to be more accurate, so their warm-up must leave less bias.
    least = max(settings.num_warmup or 0, round(2 * math.log2(draws)) - 1)
    efforts = [
        replace(effort, warmup=max(effort.warmup, least), draws=max(effort.draws, draws))
        for effort in _EFFORTS[min(level, len(_EFFORTS) - 1) :]
    ]
    # With a few rows and an unknown scale the posterior is a funnel, whose neck no step size enters. The last
    # efforts count divergences by the weight that these prefixes, and all before them, have in the mixture.
    low = first_prefix(settings.start, batch.target.n)
    weight = (batch.rows.max() + 1 - low) / (batch.target.n + 1 - low) if mixed else 1
    efforts = [replace(effort, divergent=effort.divergent / max(weight, _LEAST_WEIGHT)) for effort in efforts]
    chains, extra = sample_soundly(batch, efforts, settings.target_accept, fault)
    return chains, gaps[-1], len(_EFFORTS) - len(efforts) + extra


def sample_posterior(
    target: Target, order: np.ndarray, i: int, rng: np.random.Generator, draws: int = 1000
) -> Chains:
    """Four independent chains on ρ̂ᵢ, of at least `draws` each, with R-hat under 1.01 and ESS of 1,000."""

    def fault(chains: Chains, divergent: float) -> str | None:
        if found := sampler_fault(chains, divergent):
            return found
        rhat, ess = rhat_and_ess(chains.z)
        return None if rhat < MAX_RHAT and ess >= MIN_ESS else f"R-hat is {rhat:.3f} and the ESS is {ess:.0f}"

    plans = [(100, 1, 0.85, 0), (200, 2, 0.9, 0), (400, 4, 0.97, 0), (1000, 8, 0.995, 0.001)]
    efforts = [
        Effort(warmup, times * draws, accept, math.inf, share) for warmup, times, accept, share in plans
    ]
    with float64():
        data = load(target.rows, target.row_formats(), order)
        batch = Batch(target, data, prefix_masks(np.full(4, i)), target.initial(rng, 4), rng, mirrored=False)
        batch.lanes.u[:] *= 2  # start wider than the posterior, so that R-hat can tell
        return sample_soundly(batch, efforts, 0, fault)[0]


def sample_path(
    target: Target,
    order: np.ndarray,
    prefixes: np.ndarray,
    rng: np.random.Generator,
    draws: int = 200,
    sampler: str = "auto",
) -> np.ndarray:
    """At least `draws` draws of ρ̂ᵢ for each i of `prefixes`: (prefixes, draws, dim)."""
    length = 2 * max(2, math.ceil(draws / GROUP / 2))
    each = np.repeat(prefixes, GROUP)
    each = np.pad(each, (0, -len(each) % LANES), mode="edge")
    pieces = []
    with float64():
        data = load(target.rows, target.row_formats(), order)
        for lanes in each.reshape(-1, LANES):
            seen = prefix_masks(lanes)
            z = target.direct(data, seen, length, rng) if sampler == "auto" else None
            if z is None:
                batch = Batch(target, data, seen, target.initial(rng, LANES), rng, mirrored=True)
                z = sample_short(batch, lanes, length, 0, Settings(num_warmup=10), mixed=False)[0].z
            pieces.append(z[:, np.arange(length) * z.shape[1] // length])
    return np.concatenate(pieces).reshape(-1, GROUP * length, target.dim)[: len(prefixes)]
