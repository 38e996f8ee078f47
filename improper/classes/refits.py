"""SMP for classes, Mourtada's (33) and (34): one virtual fit for each query and label, from one base fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np

from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from improper.bound import Number
from improper.classes import chord, gradients, moments, safeguard
from improper.classes.gradients import GradientSource
from improper.classes.margins import loss, margin_maps
from improper.classes.whitened import Base
from improper.coordinates import check_range

# With fewer rows, or fewer rows × queries, an exact pass costs less than the calls that would avoid it.
_FEW_ROWS = 64
_FEW_CELLS = 2**16
_LEAST_SHARE = 0.1


def _shares(offset: np.ndarray) -> np.ndarray:
    """Each fit's part of `tol`. Any two of one query add up to 1; an unlikely label needs the larger."""
    if len(offset) > 1:
        return np.full(offset.shape[1], 0.5)
    return 0.5 + np.clip(offset[0] / 4, _LEAST_SHARE - 0.5, 0.5 - _LEAST_SHARE)


@dataclass(frozen=True)
class Refitter:
    """A base fit, and the sources of its gradient, each built when a query first needs it."""

    base: Base
    _built: dict[tuple[Any, ...], GradientSource] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return Refitter, (self.base,)

    @property
    def cells(self) -> int:
        """The workspace of one query, in numbers."""
        return self.base.family.n_classes * (self.base.family.outputs + 3) * (len(self.base.theta) + 4)

    @np.errstate(all="ignore")
    def refit(
        self, Z: np.ndarray, tol: float, workload: int, shift: Number = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of each numerator of (34), and θ^(x,y): (rows, C) and (rows, C, d, K).

        The errors of any two logarithms in a row add up to `tol` at most, and so it bounds those of the log
        probabilities. `workload` is the number of queries in all: it decides what is worth precomputing.
        `shift` is added to each query's log odds.
        """
        base, (rows, d), C = self.base, Z.shape, self.base.family.n_classes
        maps = margin_maps(C)
        whitened = (base.whitener.reshape(d, -1).T @ Z.T).reshape(C - 1, -1, rows)
        directions = np.einsum("ckl,ljb->kjcb", maps, whitened, order="C").reshape(C - 1, -1, C * rows)
        eta = Z @ base.theta.reshape(d, -1) + np.reshape(shift + base.problem.centre, (-1, 1))
        offset = np.einsum("ckl,bl->kcb", maps, eta).reshape(C - 1, -1)
        fits = chord.Iterates.start(directions, offset)
        check_range(fits.gram)
        delta, margins, proved = chord.solve(base, fits, self._sources(workload), tol * _shares(offset))
        theta = base.theta[:, None] + base.whitener @ delta
        if not proved.all():
            self._finish(Z, offset, np.flatnonzero(~proved), theta, margins, tol * _LEAST_SHARE)
        terms = -loss(margins) - base.problem.lam * np.einsum("jb,jb->b", theta, theta)
        return terms.reshape(C, rows).T, theta.reshape(d, C - 1, C, rows).transpose(3, 2, 0, 1)

    def _finish(
        self,
        Z: np.ndarray,
        offset: np.ndarray,
        left: np.ndarray,
        theta: np.ndarray,
        margins: np.ndarray,
        tol: float,
    ) -> None:
        """Fill in the columns `left` by the safeguarded method."""
        base, C = self.base, self.base.family.n_classes
        for block in row_blocks(len(left), len(theta) ** 2 + C * len(base.eta)):
            columns = left[block]
            labels, queries = np.divmod(columns, len(Z))
            directions = np.einsum("bj,bkl->bjlk", Z[queries], margin_maps(C)[labels]).reshape(
                -1, len(theta), C - 1
            )
            try:
                theta[:, columns], margins[:, columns] = safeguard.solve(
                    base.problem, base.theta, directions, offset[:, columns], tol
                )
            except np.linalg.LinAlgError:
                raise FitError("A virtual fit is singular in float64. Raise lam, or standardise.") from None

    def _sources(self, workload: int) -> Iterator[GradientSource]:
        """From the cheapest to the exact one. The first serves the step from δ = 0."""
        base, (n, d) = self.base, self.base.problem.Z.shape
        yield GradientSource(lambda delta: base.gradient[:, None], lambda distance: 0.0)
        if n >= _FEW_ROWS and n * workload >= _FEW_CELLS and base.defect < 1e-8:
            if base.family.outputs > 1:
                yield self._source(gradients.rough_softmax)
            else:
                for degree in moments.DEGREES:
                    if moments.terms(d, degree) <= min(n, 2 * workload):
                        yield self._source(moments.taylor, degree)
                if workload >= d:
                    yield self._source(gradients.single_precision)
        yield self._source(gradients.exact)

    def _source(self, build: Callable[..., GradientSource], *settings: int) -> GradientSource:
        with self._lock:
            if (key := (build, *settings)) not in self._built:
                self._built[key] = build(self.base, *settings)
            return self._built[key]
