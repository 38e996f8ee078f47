"""The rounds of a fit: lay out strata, run them, measure the error, and refine until it is within the goal.

To average over orders, each chain gets rows of its own. Drawn independently, those sets would need ten times
as many chains as one order. So each repeat deals them from a deck, and the strata widen in proportion to
i + d. Then every row has nearly the same pull on the mixture, and the sets' errors cancel to first order.

The four independent repeats of a fit each have their own sets of rows, so the measured error includes that
from the orders. One fit's error scatters about its mean, more so when d is small, so sampling goes on until
the estimate is below the tolerance divided by 1 + 2√(2/d). Under a very wide prior the error rests on rare
draws, and the estimate can be half of the true figure. So where half of the strata needed a cure, the aim is
halved again. The least design has 64 draws, and unsound chains are lengthened whatever `max_draws` is.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesmix.sampler.chains import LANES, prefix_masks
from bayesmix.sampler.error import Densities, pooled_error, stratum_errors
from bayesmix.sampler.kernel import GROUP
from bayesmix.sampler.settings import MAX_DRAWS, Settings
from bayesmix.sampler.strata import MIN_DRAWS, REPEATS, Stratum, batches, every_prefix, first_strata, refine
from bayesmix.sampler.target import Target
from condmodel.errors import FitError, InputError
from condmodel.prefixes import deal, first_prefix

MAX_RHAT = 1.1
_MAX_ROUNDS, _MAX_FIRST_STRATA, _MAX_COPIES = 20, 64, 3


@dataclass(frozen=True)
class Lot:
    """The strata of one batch. If rows were dealt, each chain has a size and a mask, packed into bits."""

    strata: list[Stratum]
    sizes: np.ndarray | None = None
    hands: np.ndarray | None = None

    def rows(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """How many rows each chain sees, and which: a mask (chains, at most n)."""
        if self.sizes is None or self.hands is None:
            sizes = np.concatenate([stratum.prefixes(rng) for stratum in self.strata])
            return sizes, prefix_masks(sizes)
        return self.sizes, np.unpackbits(self.hands, axis=1, count=n).view(bool)


class Engine(Protocol):
    """A way to integrate over each chain's posterior. Its results are dataclasses with a `stratum`."""

    @property
    def target(self) -> Target: ...

    @property
    def draws(self) -> int:
        """What a chain counts towards `max_draws`, at first."""

    def run(self, lots: list[Lot], rng: np.random.Generator) -> list[Any]:
        """One result for each stratum of the lots."""

    def densities(self, kept: list[Any], rng: np.random.Generator) -> Densities:
        """What these results predict, at points of the engine's choice."""

    def rhat(self, kept: list[Any]) -> float:
        """Whether the results have settled."""


class Converged(NamedTuple):
    """The engine's results, and their estimated mean KL from the exact mixture."""

    kept: list[Any]
    error: float
    tolerance: float
    rounds: int


class Change(NamedTuple):
    """What becomes of a stratum: itself at its new weight if its chains are kept, and the strata to run."""

    kept: Stratum | None
    new: list[Stratum]


def converge(engine: Engine, settings: Settings, rng: np.random.Generator) -> Converged:
    """Run rounds until the error is within the goal, or `max_draws` is reached."""
    n, d = engine.target.n, engine.target.d
    averaged = settings.order == "average" and first_prefix(settings.start, n) < n
    tolerance = settings.mc_tol * min(1, d / n)
    # The error of one fit scatters about its mean, roughly as a χ² with d degrees of freedom.
    goal = tolerance / (1 + 2 * math.sqrt(2 / d))
    pending, kept = _first_design(engine, settings, goal, averaged), []
    for rounds in range(1, _MAX_ROUNDS + 1):
        kept += engine.run(_lots(pending, n, averaged, rng), rng)
        strata = [each.stratum for each in kept]
        within, between = _errors(engine.densities(kept, rng), strata, d, averaged)
        error, rhat = float(np.sum(within + between)), engine.rhat(kept)
        if not math.isfinite(error):
            raise FitError("The model's density is not finite at some draws. Try a narrower prior.")
        if not rhat < MAX_RHAT and min(stratum.level for stratum in strata) < 3:
            plan = [Change(None, [replace(stratum, level=stratum.level + 1)]) for stratum in strata]
        else:
            plan = _next_design(engine.target, strata, within, between, goal, settings.max_draws, averaged)
        pending = [stratum for change in plan for stratum in change.new]
        if not pending or rounds == _MAX_ROUNDS:
            break
        kept = [replace(each, stratum=old) for each, (old, _) in zip(kept, plan, strict=True) if old]
    if not rhat < MAX_RHAT:
        raise FitError(
            f"The chains had not settled (R-hat {rhat:.3g}). Raise num_warmup, or narrow the prior."
        )
    return Converged(kept, error, tolerance, rounds)


def _first_design(engine: Engine, settings: Settings, goal: float, averaged: bool) -> list[Stratum]:
    n, d = engine.target.n, engine.target.d
    low = first_prefix(settings.start, n)
    if settings.prefixes == "all":
        needed = GROUP * MIN_DRAWS * (n + 1 - low)
        if needed > max(settings.max_draws, MAX_DRAWS):
            raise InputError(f'prefixes="all" needs {needed:,} draws. Raise max_draws, or use "stratified".')
        return every_prefix(low, n)
    # The mean of ρ̂ᵢ wanders like a Brownian motion. From S strata, that gives an error of about
    # span² / (48 REPEATS S²) × d/n, which may take up half of the goal.
    span, excess = math.log((n + 1 + d) / (low + d)), min(1, d / n)
    count = span * math.sqrt(excess / (24 * REPEATS * goal))
    if averaged:
        # Dealing leaves more, and a second-order error that falls only as 1/S. The factors are empirical.
        count = max(2 * count, 0.005 * min(d, 16) * (span * excess) ** 2 / goal)
        count *= 1 + 3.5 / max(d, 7) * engine.target.swayed
    draws = engine.draws if settings.max_draws >= LANES * engine.draws else MIN_DRAWS
    count = min(count, _MAX_FIRST_STRATA, settings.max_draws // (LANES * draws) * (LANES // GROUP))
    strata = first_strata(low, n, d, max(1, math.ceil(count)), draws, averaged)
    if settings.sampler != "auto":
        return strata
    # Far from the rows, the prior can be all that gives a class or a value any probability.
    strata = strata[0].behead() + strata[1:]
    splits = 3 if averaged and engine.target.swayed else 1
    finer = [piece for each in strata for piece in each.split(splits if 0 < each.low < 2 * d else 1)]
    return finer if GROUP * draws * (len(finer) + 1) <= settings.max_draws else strata


def _lots(strata: list[Stratum], n: int, averaged: bool, rng: np.random.Generator) -> list[Lot]:
    groups = batches(strata)
    if not averaged:
        return [Lot(group) for group in groups]
    sizes = np.array([stratum.prefixes(rng) for group in groups for stratum in group])
    hands = np.empty((*sizes.shape, math.ceil(n / 8)), np.uint8)
    for pair in map(slice, range(0, GROUP, 2), range(2, GROUP + 1, 2)):
        masks = [np.packbits(mask) for mask in deal(sizes[:, pair].ravel(), n, rng)]
        hands[:, pair] = np.reshape(masks, hands[:, pair].shape)
    return list(map(Lot, groups, sizes.reshape(-1, LANES), hands.reshape(len(groups), LANES, -1)))


def _errors(found: Densities, strata: list[Stratum], d: int, averaged: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each stratum's error that longer chains would remove, and that only more chains would."""
    weights = np.array([stratum.weight for stratum in strata])
    within, between = stratum_errors(found, weights)
    if averaged:
        # Between strata, all cancels but about this share. Only whole repeats show what is left.
        between = between * [d / (stratum.low + d) / 2 for stratum in strata]
        between *= max(1, (pooled_error(found, weights) - within.sum()) / (between.sum() + 1e-300))
    return within, between


def _next_design(
    target: Target,
    strata: list[Stratum],
    within: np.ndarray,
    between: np.ndarray,
    goal: float,
    max_draws: int,
    averaged: bool,
) -> list[Change]:
    """What becomes of each stratum."""
    # Under a very wide prior the error rests on rare draws and prefixes, and a small design understates it.
    if sum(stratum.level > 0 for stratum in strata) >= len(strata) / 2:
        goal /= 2
    errors, draws = within + between, GROUP * np.array([stratum.draws for stratum in strata])
    if errors.sum() <= goal or draws.sum() > 0.8 * max_draws:
        return [Change(stratum, []) for stratum in strata]
    reads_rows = not target.summarised
    if not averaged:  # narrower strata also hold more similar posteriors
        plan = refine(strata, within, between, 2, 0.7 * goal, max_draws, reads_rows)
        return [
            Change(None if new else stratum, new or []) for stratum, new in zip(strata, plan, strict=True)
        ]
    # A large error rests on a few gaps in the tails, and falls far faster than the design grows.
    plan = refine(strata, within, between, 1, max(0.6 * goal, errors.sum() / 8), max_draws, reads_rows)
    # A stratum's rows balance those of its neighbours, so the strata that are kept must be neighbours.
    end = max((stratum.high for stratum, new in zip(strata, plan, strict=True) if new), default=0)
    early = np.array([stratum.low < end for stratum in strata])
    fresh = [new or [stratum] * int(stratum.low < end) for stratum, new in zip(strata, plan, strict=True)]
    # Near the goal, it is cheaper to keep those strata and average them with new runs of themselves.
    for copies in range(2, _MAX_COPIES + 1):
        more = (copies - 1) * draws[early].sum()
        if (
            errors[~early].sum() + errors[early].sum() / copies <= 0.8 * goal
            and more <= GROUP * sum(stratum.draws for new in fresh for stratum in new)
            and draws.sum() + more <= max_draws
        ):
            shares = [replace(s, weight=s.weight / copies) if s.low < end else s for s in strata]
            return [Change(s, [s] * (copies - 1) if s.low < end else []) for s in shares]
    return [Change(None if new else stratum, new) for stratum, new in zip(strata, fresh, strict=True)]
