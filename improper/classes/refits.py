"""SMP for classes, Mourtada's (33) and (34): one virtual fit for each query and label, from one base fit.

Let F be the sample's summed, penalised loss. Each virtual fit minimises F plus the virtual point's loss, by
the steps of `chord`. A step leaves one equation in the virtual point's log odds; with more classes, a query's
labels solve theirs together, to a thousandth of `tol`. Fits advance in blocks, and each leaves as soon as its
error bound is met. Those that stay get ∇F from ever costlier sources:

1. The base fit, at a cost of d² a fit. It gives the first step, which with very many rows is often the last.
2. Taylor polynomials of degree 2, then 3, from the rows' moments: d³/2 and d⁴/6. They serve two classes, when
   they have fewer terms than there are rows.
3. A pass over the rows in float32: nd. Two classes have a worst-case allowance for its rounding. With more
   classes it only approaches the answer.
4. A pass in float64: nd.
5. Newton's method with a new Hessian and a line search: nd². It is needed mostly on separated data.

Moments and float32 copies are built on first use, and only in calls with enough queries to repay them.
With two classes and a small sample, a call with up to four queries takes the same steps one fit at a time, by
float64 passes alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any, cast

import numpy as np

from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from condmodel.families import Softmax
from improper.bound import Number
from improper.classes import chord, gradients, moments, safeguard
from improper.classes.gradients import GradientSource
from improper.classes.labels import Labels, centred_contrasts
from improper.classes.lone import Lone
from improper.classes.margins import loss, margin_maps
from improper.classes.points import Points, Separate, Shared
from improper.classes.whitened import Base
from improper.coordinates import check_range

# With fewer rows, or fewer rows × queries, an exact pass costs less than the calls that would avoid it.
_FEW_ROWS = 64
_FEW_CELLS = 2**16
_LEAST_SHARE = 0.1
_LONE_QUERIES, _LONE_CELLS = 4, 2**18  # past these, arrays of fits and cheaper gradients repay their calls
_EXP_CELLS = 16  # a row's exponential costs about as much as this many columns
_SLIGHT_DEFECT = 1e-8  # with more, the rows are not whitened ahead of a pass
_IMBALANCE = 1e-3  # the share of `tol` by which a softmax point's logits may miss their equation
_SIGNS = np.array([1.0, -1.0])  # of the two labels' margins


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
        return (
            self.base.family.n_classes * (min(self.base.family.outputs, 3) + 3) * (len(self.base.theta) + 4)
        )

    @cached_property
    def _lone(self) -> Lone:
        return Lone(self.base)

    @np.errstate(all="ignore")
    def few_terms(self, queries: np.ndarray, tol: float, offset: np.ndarray | None) -> np.ndarray | None:
        """The logarithms of `refit` from the user's columns, or None unless the queries are few and near."""
        problem, terms = self.base.problem, []
        (n, d), count = problem.Z.shape, len(queries)
        is_small = count <= _LONE_QUERIES and count * n * (d + _EXP_CELLS) <= _LONE_CELLS
        if not (is_small and problem.family.outputs == 1 and self.base.defect < _SLIGHT_DEFECT):
            return None
        Z = problem.design.matrix(queries)
        for row in range(len(Z)):
            shift = problem.centre if offset is None else problem.centre + float(offset[row])
            if (pair := self._lone.terms(Z[row], shift, tol)) is None:
                return None
            terms.append(pair)
        return np.array(terms)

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
        eta = Z @ base.theta.reshape(d, -1) + np.reshape(shift + base.problem.centre, (-1, 1))
        points, shares = self._points(Z, eta, tol)
        fits = chord.Iterates.start(points, len(base.theta))
        delta, losses, proved = chord.solve(base, fits, self._sources(workload), tol * shares)
        theta = base.theta[:, None] + base.whitener @ delta
        if not proved.all():
            self._finish(Z, eta, np.flatnonzero(~proved), theta, losses, tol * _LEAST_SHARE)
        terms = -losses - base.problem.lam * np.einsum("jb,jb->b", theta, theta)
        return terms.reshape(rows, C), theta.reshape(d, C - 1, rows, C).transpose(2, 3, 0, 1)

    def _points(self, Z: np.ndarray, eta: np.ndarray, tol: float) -> tuple[Points, np.ndarray]:
        """Each query's labels in turn, and their parts of `tol`. Any two of one query add up to 1 at most."""
        family, (rows, d) = self.base.family, Z.shape
        if family.outputs == 1:
            directions, offset = np.empty((1, d, 2 * rows)), (eta * _SIGNS).reshape(1, -1)
            directions[0, :, ::2] = whitened = self.base.whitener.T @ Z.T
            np.negative(whitened, out=directions[0, :, 1::2])
            check_range((points := Separate.of(directions, offset)).gram)
            # An unlikely label needs the larger part.
            return points, np.minimum(np.maximum(0.5 + offset[0] / 4, _LEAST_SHARE), 1 - _LEAST_SHARE)
        log_probs = family.log_probs(eta)
        maps = (Z @ self.base.whitener.reshape(d, -1)).reshape(rows, family.outputs, -1)
        maps = centred_contrasts(cast(Softmax, family).contrasts, log_probs) @ maps
        check_range(spread := maps @ maps.mT)
        shared = Shared(maps, Labels.of(log_probs, spread), max(tol * _IMBALANCE, 2e-14))
        return shared, np.full(log_probs.size, 0.5 - 10 * _IMBALANCE)

    def _finish(
        self,
        Z: np.ndarray,
        eta: np.ndarray,
        left: np.ndarray,
        theta: np.ndarray,
        losses: np.ndarray,
        tol: float,
    ) -> None:
        """Fill in the columns `left` by the safeguarded method."""
        base, C = self.base, self.base.family.n_classes
        for block in row_blocks(len(left), len(theta) ** 2 + C * len(base.eta)):
            columns = left[block]
            queries, labels = np.divmod(columns, C)
            maps = margin_maps(C)[labels]
            directions = np.einsum("bj,bkl->bjlk", Z[queries], maps).reshape(-1, len(theta), C - 1)
            offset = np.einsum("bkl,bl->kb", maps, eta[queries])
            try:
                theta[:, columns], margins = safeguard.solve(
                    base.problem, base.theta, directions, offset, tol
                )
            except np.linalg.LinAlgError:
                raise FitError("A virtual fit is singular in float64. Raise lam, or standardise.") from None
            losses[columns] = loss(margins)

    def _sources(self, workload: int) -> Iterator[GradientSource]:
        """From the cheapest to the exact one. The first serves the step from δ = 0."""
        base, (n, d) = self.base, self.base.problem.Z.shape
        yield GradientSource(lambda delta: base.gradient[:, None], lambda distance: 0.0)
        if (
            n >= _FEW_ROWS
            and n * workload * base.family.outputs >= _FEW_CELLS
            and base.defect < _SLIGHT_DEFECT
        ):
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
