"""Run a batch of chains, find what is wrong with them, and cure it.

Chains that are stuck, diverge, mix slowly or give NaN are run again, up to three times, with a longer
warm-up, smaller steps and a learnt covariance. If that fails, `fit` raises `FitError`. At the last two
efforts, up to 0.2% and 0.5% of transitions may diverge. The last share is divided by the mixture's weight on
the prefixes up to the chain's own, to at most 5%: with a few rows and an unknown scale, the posterior is a
funnel. The class models are allowed 10% at any effort: their posteriors are log-concave, so a divergence is a
rejected step into the steep wall that separable rows put up, and hides no mass.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmix.sampler.kernel import MAX_STEP, SEGMENT, STATS, Lanes, Transitions, advance
from bayesmix.sampler.potential import Data
from bayesmix.sampler.target import Frames, Target
from condmodel.errors import FitError
from condmodel.jaxenv import run

_WALL_DIVERGENCES = 0.1  # the share of transitions that may diverge on a target with `only_walls`


@dataclass(frozen=True)
class Chains:
    """Draws `z`, (chains, draws, dim), and sampler statistics, (chains, draws), under ArviZ's names."""

    z: np.ndarray
    stats: dict[str, np.ndarray]

    @classmethod
    def independent(cls, z: np.ndarray) -> "Chains":
        """Draws that needed no chain. Their squared size stands in for the log posterior in the checks."""
        ones = np.ones(z.shape[:2])
        return cls(z, {"lp": -np.sum(z**2, axis=2), "acceptance_rate": ones, "diverging": ones < 0})


@dataclass(frozen=True)
class Effort:
    """How hard chains are run.

    `accept` is the least target acceptance, `reach` bounds the trees, in posterior standard deviations, and
    `divergent` is the share of transitions that may diverge.
    """

    warmup: int
    draws: int
    accept: float
    reach: float
    divergent: float = 0.0


class Batch:
    """Chains that advance together, each on the rows that its line of `seen` marks.

    With `mirrored`, chains 2k and 2k + 1 use the same random numbers in opposite coordinates. Each is an
    ordinary chain, and on a nearly Gaussian posterior their errors nearly cancel.
    """

    def __init__(
        self,
        target: Target,
        data: Data,
        seen: np.ndarray,
        start: np.ndarray,
        rng: np.random.Generator,
        mirrored: bool,
    ) -> None:
        self.target, self.rng = target, rng
        self.copies = 2 if mirrored else 1
        frames = target.frames(data, seen, start)
        self.modes = frames.centre
        chains, dim, width = len(seen), target.dim, target.width
        centre, factor, u = (
            np.zeros((chains, width)),
            np.zeros((chains, width, width)),
            np.zeros((chains, width)),
        )
        centre[:, :dim], factor[:, :dim, :dim] = frames.centre, frames.factor
        factor[1::2] *= -1 if mirrored else 1
        u[:, :dim] = rng.standard_normal((chains // self.copies, dim)).repeat(self.copies, axis=0)
        self.blocks = () if target.summarised else data.blocks
        masks, self.used = data.masks(seen) if self.blocks else (None, np.int32(0))
        # On a standard normal, this step size is accepted a little more than 80% of the time.
        self.gaussian_step = min(MAX_STEP, 1.45 * dim**-0.25)
        step = np.full(chains, self.gaussian_step)
        self.lanes = Lanes(Frames(centre, factor, frames.extra), masks, None, u, step)
        self.gradient = u
        self.rows = seen.sum(axis=1)
        self.informed = np.clip(self.rows * target.outputs, 1, dim).sum()
        self.guarded = False
        self.spread = 1.0  # of the posteriors, in the chains' coordinates
        self.u = u[:, None, :dim]  # the latest draws in the chains' own coordinates

    def warm_up(self, effort: Effort, accept: float) -> None:
        """Adapt the step sizes and forget the start: again, with longer trees, while the chains spread.

        Under a wide prior, a posterior is far wider than the curvature at its mode suggests.
        """
        for attempt in range(6):
            count = effort.warmup if attempt == 0 else max(10, effort.warmup // 4)
            self._advance(Transitions(count, 0, max(accept, effort.accept), effort.reach * self.spread))
            lost = ~self.gradient.any(axis=1)  # the density is not finite where these chains started
            if lost.any():
                self.lanes = self.lanes._replace(u=self.lanes.u * np.where(lost, 0.1, 1)[:, None])
                continue
            # E[u·∇U] is the dimension, so this is the variance beyond 1, in the directions that rows inform.
            excess = np.sum(self.lanes.u * (self.lanes.u - self.gradient))
            spread = math.sqrt(1 + max(excess / self.informed, 0))
            if not spread > 1.3 * self.spread:
                return
            self.spread = spread

    def draw(self, count: int, reach: float) -> Chains:
        """Record `count` transitions at fixed step sizes."""
        reach *= self.spread
        sizes = [min(SEGMENT, count - done) for done in range(0, count, SEGMENT)]
        record = np.concatenate([self._advance(Transitions(0, size, 0.0, reach))[:size] for size in sizes])
        record = record.swapaxes(0, 1)
        dim, width = self.target.dim, self.target.width
        self.u = record[..., :dim]
        stats = {name: record[..., 2 * width + index].copy() for index, name in enumerate(STATS)}
        stats |= {name: stats[name].astype(int) for name in ("n_steps", "tree_depth")}
        stats["diverging"] = stats["diverging"] > 0
        stats["step_size"] = self.lanes.step[:, None].repeat(count, axis=1)
        return Chains(record[..., width : width + dim].copy(), stats)

    def learn_frames(self) -> None:
        """Move each chain's coordinates towards the mean and covariance of its latest draws."""
        count, dim = self.u.shape[1:]
        mean = self.u.mean(axis=1)
        centred = self.u - mean[:, None]
        covariance = centred.swapaxes(1, 2) @ centred / count
        # Draws are correlated, so trust only variances until there are many for each coordinate.
        trust = count / (count + 10 * dim)
        variances = np.diagonal(covariance, axis1=1, axis2=2) + 0.05
        root = np.linalg.cholesky(trust * covariance + (1 - trust) * variances[:, None] * np.eye(dim))
        centre, factor, u = (
            self.lanes.frames.centre.copy(),
            self.lanes.frames.factor.copy(),
            self.lanes.u.copy(),
        )
        self.spread = 1.0
        centre[:, :dim] += np.einsum("cij,cj->ci", factor[:, :dim, :dim], mean)
        factor[:, :dim, :dim] = factor[:, :dim, :dim] @ root
        u[:, :dim] = np.linalg.solve(root, (u[:, :dim] - mean)[..., None])[..., 0]
        self.lanes = self.lanes._replace(frames=self.lanes.frames._replace(centre=centre, factor=factor), u=u)

    def _advance(self, schedule: Transitions) -> np.ndarray:
        target = self.target
        seed = self.rng.integers(2**63, size=len(self.modes) // self.copies).repeat(self.copies)
        live = (np.arange(target.width) < target.dim).astype(float)
        static = (target.density, target.warp, self.guarded)
        arguments = (
            target.constants,
            self.blocks,
            self.used,
            live,
            self.lanes._replace(seed=seed),
            schedule,
        )
        u, self.gradient, step, record = map(np.asarray, run(advance, static, *arguments))
        self.lanes = self.lanes._replace(u=u, step=step)
        return record


def sample_soundly(
    batch: Batch,
    efforts: list[Effort],
    accept: float,
    fault: Callable[[Chains, float], str | None],
) -> tuple[Chains, int]:
    """Try each effort in turn until `fault` finds nothing. Return the chains and the effort's position.

    `fault` is given the chains and the share of their transitions that may diverge.
    """
    found = None
    for level, effort in enumerate(efforts):
        batch.warm_up(effort, accept)
        # Small steps show a posterior far from its Laplace approximation, so the start was far off too.
        if (
            effort.warmup < 20
            and level + 1 < len(efforts)
            and batch.lanes.step.min() < 0.6 * batch.gaussian_step
        ):
            continue
        chains = batch.draw(effort.draws, effort.reach)
        found = fault(chains, _WALL_DIVERGENCES if batch.target.only_walls else effort.divergent)
        if found is None:
            return chains, level
        if effort.draws >= 32 and np.isfinite(batch.u).all():
            batch.learn_frames()
        # Guarding compiles anew, so it waits until shorter steps have failed to stop the divergences.
        is_late = effort.accept > 0.92
        batch.guarded |= batch.target.can_overflow and is_late and bool(chains.stats["diverging"].any())
    rows = " to ".join(map(str, sorted({batch.rows.min(), batch.rows.max()})))
    raise FitError(
        f"NUTS could not sample the posterior of {rows} rows: {found}, even with a longer warm-up and "
        "smaller steps. Try a narrower prior, standardised columns, or a non-centred form of the model."
    )
