"""SMP's law where no support is given: each query finds its own.

The line of y is cut into panels, on each of which the log numerator is the polynomial through nine virtual
fits. Panels of doubling width are added outwards until the tails hold nothing, and a panel is halved while
its last coefficients, weighed by its mass, are above the tolerance. That also closes in on a jump.

A bounded continuous y is first mapped to the whole line. For counts a panel is a run of whole numbers, and
the shortest have nine, all fitted.

With a refitted dispersion, or outside the sample's hull, the numerator of counts has mass past 10¹⁵. So, as
in the built-in model, counts beyond a range share the virtual fit of its last one.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebval, chebvander
from scipy.special import expit, log_expit, logsumexp

from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from improper.counts.solution import FURTHEST, REACH
from improper.usermodel.fit import BaseFit
from improper.usermodel.support import diverges, log_numerators, show

_FITS, _POINTS = 9, 24  # on a panel: virtual fits, and points of its quadrature
_CHEBYSHEV = (1 - np.cos(np.linspace(0, np.pi, _FITS))) / 2
_GAUSS = np.polynomial.legendre.leggauss(_POINTS)
_ROUNDS = 60
_FLOOR = 200  # nats below a panel's top, at which a polynomial stands for zero


@dataclass(frozen=True)
class Line:
    """For each query, a map from a line t onto the values of y. Counts have t = y − lower.

    Values of y above `last` share its virtual fit.
    """

    lower: np.ndarray
    upper: np.ndarray
    last: np.ndarray
    discrete: bool

    @np.errstate(all="ignore")
    def response(self, t: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """y, and log dy/dt."""
        low, high = self.lower[row], self.upper[row]
        if self.discrete:
            return low + t, np.zeros(t.shape)
        kinds = [np.isfinite(low + high), np.isfinite(low), np.isfinite(high)]
        y = np.select(kinds, [low + (high - low) * expit(t), low + np.exp(t), high - np.exp(-t)], t)
        return y, np.select(kinds, [np.log(high - low) + log_expit(t) + log_expit(-t), t, -t], 0)

    @np.errstate(all="ignore")
    def place(self, y: np.ndarray, row: np.ndarray) -> np.ndarray:
        low, high = self.lower[row], self.upper[row]
        if self.discrete:
            return np.floor(y - low)
        y = np.clip(y, low, high)
        above, below = (np.where(np.isfinite(end), np.log(np.abs(y - end)), 0) for end in (low, high))
        return np.where(np.isfinite(low) | np.isfinite(high), above - below, y)

    def limit(self, side: np.ndarray, row: np.ndarray) -> np.ndarray:
        """How far t can go on one side before y rounds to an end of its range, or overflows."""
        end, other = np.where(
            side > 0, [self.upper[row], self.lower[row]], [self.lower[row], self.upper[row]]
        )
        if self.discrete:
            return np.full(len(row), 2.0**50)
        with np.errstate(divide="ignore"):
            span = np.where(np.isfinite(end - other), np.abs(end - other), 1)
            near = np.minimum(np.log(span) - np.log(1e-14 * np.abs(end)), 600)
        return side * np.where(np.isfinite(end), near, np.where(np.isfinite(other), 100, 1e100))


class Panels(NamedTuple):
    """Each has a query's `row`, covers low ≤ t < high, and has a Chebyshev series for its log numerator."""

    row: np.ndarray
    low: np.ndarray
    high: np.ndarray
    series: np.ndarray

    def take(self, index: np.ndarray) -> "Panels":
        return Panels(*(field[index] for field in self))

    def masses(self, discrete: bool, until: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Points t and their log masses, (panels, points), on each panel or its part below `until`."""
        width = (self.high if until is None else np.clip(until, self.low, self.high)) - self.low
        nodes, weights = _sum_rule(width) if discrete else ((_GAUSS[0] + 1) / 2, _GAUSS[1] / 2)
        t = self.low[:, None] + nodes * (1 if discrete else width[:, None])
        scaled = 2 * (t - self.low[:, None]) / (self.high - self.low - discrete)[:, None] - 1
        with np.errstate(divide="ignore"):
            return t, chebval(scaled, self.series.T[..., None], tensor=False) + np.log(
                weights * width[:, None]
            )


def _sum_rule(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's rule for the mean over 0, …, count − 1. For few values it is those values themselves."""
    sizes, which = np.unique(np.maximum(counts, 1), return_inverse=True)
    k, matrices = np.arange(1, _POINTS), np.zeros((len(sizes), _POINTS, _POINTS))
    matrices[:, k, k - 1] = k / 2 * np.sqrt(np.maximum(sizes[:, None] ** 2 - k**2, 0) / (4 * k**2 - 1))
    nodes, vectors = np.linalg.eigh(matrices)
    return (nodes + (sizes[:, None] - 1) / 2)[which], vectors[which, 0] ** 2


def log_sums(values: np.ndarray, row: np.ndarray, rows: int) -> np.ndarray:
    total = np.full(rows, -np.inf)
    np.logaddexp.at(total, row, values)
    return total


def _at_base(base_fit: BaseFit, name: str, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return base_fit.at(name, X, y) if name in base_fit.objective.model.row else y * np.nan


def _line(base_fit: BaseFit, X: np.ndarray) -> Line:
    """The range of unbounded counts passes the training counts and the query's own law, and ends a panel."""
    zeros, discrete = np.zeros(len(X)), base_fit.objective.model.discrete
    found, last = base_fit.screen(X, zeros), zeros + np.inf
    if discrete:
        largest = 1 + base_fit.largest(X)
        own = _at_base(base_fit, "mean", X, zeros) + 4 * np.sqrt(_at_base(base_fit, "variance", X, zeros))
        reach = np.fmax(REACH * largest, np.minimum(own, FURTHEST * largest)) - found.lower
        last = found.lower + _FITS * 2 ** np.ceil(np.log2(np.fmax(reach + 1, _FITS) / _FITS)) - 1
        last = np.where(np.isinf(found.upper), last, np.inf)
    upper: Any = np.where(found.fixed, found.lower, found.upper)
    return Line(found.lower, upper, last, discrete)


@np.errstate(all="ignore")
def _first_panels(base_fit: BaseFit, X: np.ndarray, line: Line) -> tuple[np.ndarray, np.ndarray]:
    """The centre of each query's law on its line, and the width of the panels beside it."""
    objective, rows = base_fit.objective, np.arange(len(X))
    centre = line.place(_at_base(base_fit, "mean", X, np.zeros(len(X))), rows)
    usual = line.place(np.full(len(X), np.median(objective.y)), rows)
    centre = np.where(np.isfinite(centre), centre, np.where(np.isfinite(usual), usual, 0))
    if line.discrete:
        return centre, np.full(len(X), float(_FITS))
    y, log_slope = line.response(centre, rows)
    height, variance = (_at_base(base_fit, name, X, y) for name in ("log_prob", "variance"))
    spread = np.fmin(0.4 * np.exp(-height), np.sqrt(variance)) / np.exp(log_slope)
    return centre, 3 * np.where((spread > 0) & np.isfinite(spread), spread, 1)


@np.errstate(invalid="ignore", divide="ignore")
def cover(base_fit: BaseFit, X: np.ndarray) -> tuple[Line, Panels]:
    """Panels, sorted by row and place, that give each row of X its log normaliser within the tolerance."""
    objective, count = base_fit.objective, len(X)
    line, discrete = _line(base_fit, X), objective.model.discrete
    flat = bool(objective.model.flat) and not discrete
    centre, width = _first_panels(base_fit, X, line)
    # With a flat prior on a scale, the numerator falls by about e^(−n/2) before it levels off to 1/|y|.
    small = np.log(base_fit.tol / 10)
    negligible = small - (30 + objective.n) * flat
    # Panels to fit, each with the side on which it is the outermost, or 0.
    row, side = np.arange(count), np.ones(count)
    low, high = (np.zeros(count), width) if discrete else (centre, centre + width)
    if not discrete:
        row, side, low, high = np.r_[row, row], np.r_[side, -side], np.r_[low, low - width], np.r_[high, low]
    ends = np.array([line.upper, line.lower])
    kept, log_total = list[Any](), np.full(count, -np.inf)
    for turn in range(2 * _ROUNDS):
        if not len(row):
            panels = Panels(*map(np.concatenate, zip(*kept, strict=True)))
            return line, panels.take(np.lexsort([panels.low, panels.row]))
        t, values = _fit(base_fit, X, line, row, low, high)
        top, width = values.max(axis=1), high - low
        floored = np.maximum(values, top[:, None] - _FLOOR) if discrete else values
        scaled = 2 * (t - t[:, :1]) / (t[:, -1:] - t[:, :1]) - 1
        series = np.linalg.solve(
            chebvander(scaled, _FITS - 1), np.nan_to_num(floored, neginf=-1e6)[..., None]
        )
        panels = Panels(row, low, high, series[..., 0])
        error = np.abs(panels.series[:, -2:]).sum(axis=1) * ~(discrete & (width == _FITS))
        log_masses = panels.masses(discrete)[1]
        mass = logsumexp(log_masses, axis=1)
        # A peak between the fits, or too narrow for the quadrature, is found by halving.
        error = np.maximum(
            error, (log_masses.max(axis=1) - mass > np.log(0.3)) & (width > discrete * _POINTS)
        )
        total = np.logaddexp(log_total, log_sums(np.minimum(mass, top + np.log(width)), row, count))[row]
        most = np.maximum(mass, top + np.log(width) + np.minimum(error, 5))
        rough = most + np.log(np.minimum(error, 1)) - total > small
        kept.append(panels.take(good := ~rough & np.isfinite(top)))
        log_total = np.logaddexp(log_total, log_sums(mass[good], row[good], count))

        # Beyond an outermost panel, take the numerator to fall as a power of the distance from the centre.
        outer = np.where(side[:, None] > 0, [-1, -2], [0, 1])
        heights, distances = (
            np.take_along_axis(a, outer, 1) for a in (values, np.abs(t - centre[row, None]))
        )
        power = np.diff(heights)[:, 0] / -np.diff(np.log(distances))[:, 0]
        tail = np.where(power > 1.001, heights[:, 0] + np.log(distances[:, 0] / (power - 1)) - total, np.inf)
        edge, limit = np.where(side > 0, high, low), line.limit(side, row)
        ended = (tail < negligible) | (heights[:, 0] == -np.inf)
        if discrete:
            passed = np.maximum(centre + 2, np.nan_to_num(line.last - line.lower, posinf=0))
            ended = (ended & (edge > passed[row])) | (edge > (line.upper - line.lower)[row])
        elif not flat:  # floats get no nearer to an end, so the range of y stops here
            ended |= (side * (edge - limit) >= 0) & np.isfinite(np.where(side > 0, *ends[:, row]))
        going = (side != 0) & ~ended
        stopped = going & ((side * (edge - limit) >= 0) | (turn >= _ROUNDS * (1 - flat / 2)))
        for k in np.flatnonzero(stopped & ~(tail < small + np.log(10)))[:1]:
            raise diverges(X[row[k]])
        going &= ~stopped
        further = 2 * edge - (0 if discrete else centre[row])
        further = side * np.minimum(side * further, side * limit + 1e300 * discrete)
        middle, nowhere = (low + high) / 2, np.zeros(len(row))
        parts = [
            (going, side, np.minimum(edge, further), np.maximum(edge, further)),
            (rough, nowhere, low, middle),
            (rough, nowhere, middle, high),
        ]
        row, side, low, high = np.hstack([np.stack([row, *rest])[:, which] for which, *rest in parts])
        row = row.astype(int)
    raise FitError(f"SMP's numerator at {show(X[row[0]])} is too rough to integrate. Raise tol.")


def _fit(
    base_fit: BaseFit, X: np.ndarray, line: Line, row: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes t of each panel, and the log numerator there as a density in t."""
    width = (high - low)[:, None]
    offsets = (
        np.arange(_FITS) + np.rint((width - _FITS) * _CHEBYSHEV) if line.discrete else width * _CHEBYSHEV
    )
    t = low[:, None] + offsets
    y, values = line.response(t, row[:, None])
    for block in row_blocks(len(row), _FITS * max(8, X.shape[1])):
        rows = row[block].repeat(_FITS)
        fitted = log_numerators(base_fit, X[rows], y[block].ravel(), line.last[rows])
        values[block] += fitted.reshape(-1, _FITS)
    return t, values
