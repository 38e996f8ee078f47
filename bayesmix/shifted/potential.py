"""The law ρₜ of the shifted mixture, as a potential: −log ρₜ(θ) = ‖θ‖²/(2τ²) − Σₛ log(p_θ(yₛ|xₛ) + shiftₛ).

Particles `z` are θ flattened, (repeats, particles, dK). Each repeat has its own `shifts`, (rows, repeats).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from condmodel.blocks import row_blocks, sum_blocks
from condmodel.fitting.objective import Objective
from condmodel.problem import Problem

_RANGE = {np.float32: 40, np.float64: 350}  # probabilities stay above e^−range, and their squares normal
_SPREAD_PARTICLES = 8  # of each repeat


@dataclass(frozen=True)
class ShiftedRows:
    """Labelled rows under the prior N(0, I/precision). Their terms are computed in `dtype`."""

    objective: Objective
    dtype: Any

    @classmethod
    def of(cls, problem: Problem) -> "ShiftedRows":
        """In float32, the rounding error of a logit is about 1e-7 of its prior spread: here at most 1e-4."""
        coarse = 1e-6 < problem.prior_scale < 1e6 and problem.prior_scale * problem.radius(None) < 1000
        return cls(problem, np.float32 if coarse else np.float64)

    def part(self, rows: slice | np.ndarray) -> "ShiftedRows":
        whole = self.objective
        offset = None if whole.offset is None else whole.offset[rows]
        part = Objective(whole.family, whole.Z[rows], whole.y[rows], whole.precision, offset=offset)
        return replace(self, objective=part)

    def likelihoods(self, z: np.ndarray) -> np.ndarray:
        """p_θ(yₛ|xₛ), (rows, repeats, particles)."""
        return self._probabilities(self._coefficients(z), slice(None))[0].reshape(-1, *z.shape[:2])

    def potential(self, z: np.ndarray, shifts: np.ndarray, valued: bool = True) -> tuple[Any, np.ndarray]:
        """Its value, (repeats, particles), which is None unless `valued`, and its gradient."""
        objective, coefficients = self.objective, self._coefficients(z)
        family: Any = objective.family
        shifts, values = shifts.astype(self.dtype)[..., None], {}

        def on_block(block: slice) -> np.ndarray:
            own, others = self._probabilities(coefficients, block)
            shifted = (own.reshape(-1, *z.shape[:2]) + shifts[block]).reshape(own.shape)
            own /= shifted
            others *= own
            if valued:
                values[block.start] = np.log(shifted, out=shifted).sum(axis=0)
            if family.outputs > 1:
                others[objective.y[block], np.arange(len(own))] -= own
            return others.mT @ self._Z[block]

        blocks = row_blocks(len(objective.y), coefficients[..., 0, :].size, cells=2**15 + 8 * z.size)
        slopes = sum_blocks(on_block, blocks)
        slopes = -slopes if family.outputs == 1 else np.tensordot(slopes, family.contrasts, (0, 1))
        gradient = objective.precision * z + slopes.reshape(z.shape)
        if not valued:
            return None, gradient
        fit = np.sum([values[block.start] for block in blocks], axis=0, dtype=float).reshape(z.shape[:2])
        return objective.precision / 2 * np.vecdot(z, z) - fit, gradient

    def information(self, z: np.ndarray) -> np.ndarray:
        """A positive matrix near the inverse covariance of these particles, however few they are.

        A shifted row has a quarter of a plain row's information, and less while its logits vary widely.
        """
        objective = self.objective
        theta = z.reshape(*z.shape[:2], objective.Z.shape[1], -1)
        centre = theta.mean(axis=(0, 1))
        some = theta[:, :: z.shape[1] // _SPREAD_PARTICLES] - centre
        variance = np.mean((objective.Z @ np.moveaxis(some, 2, 0).reshape(len(centre), -1)) ** 2, axis=1)
        eta = objective.predictor(centre) / np.sqrt(1 + np.pi / 8 * variance)[:, None]
        return replace(objective, weights=1 / (4 + 4 * variance / 3)).hessian(eta)

    @cached_property
    def _signs(self) -> np.ndarray:
        return (2 * self.objective.y - 1).astype(self.dtype)[:, None]

    @cached_property
    def _Z(self) -> np.ndarray:
        """With two classes, each row is signed by its label."""
        Z = self.objective.Z.astype(self.dtype)
        return Z * self._signs if self.objective.family.outputs == 1 else Z

    def _coefficients(self, z: np.ndarray) -> np.ndarray:
        """Of the log odds against the label, (d, all particles), or of each class, (classes, d, all)."""
        family: Any = self.objective.family
        theta = z.reshape(-1, self.objective.Z.shape[1], family.outputs)
        return (-theta[..., 0] if family.outputs == 1 else theta @ family.contrasts).T.astype(self.dtype, "C")

    def _probabilities(self, coefficients: np.ndarray, block: slice) -> tuple[np.ndarray, np.ndarray]:
        """Of each row's label, (rows, all particles); and of the other label, or else of every class."""
        objective, limit = self.objective, _RANGE[self.dtype]
        odds = self._Z[block] @ coefficients
        if objective.family.outputs > 1:
            odds -= odds.max(axis=0)
            np.exp(np.maximum(odds, -limit, out=odds), out=odds)
            odds /= odds.sum(axis=0)
            return odds[objective.y[block], np.arange(odds.shape[1])], odds
        if objective.offset is not None:
            odds -= self._signs[block] * objective.offset[block, None]
        np.exp(np.clip(odds, -limit, limit, out=odds), out=odds)
        own = odds + 1
        np.reciprocal(own, out=own)
        return own, np.multiply(odds, own, out=odds)
