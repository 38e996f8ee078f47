"""Minimise SMP's objective for a user's model: one base fit, then many virtual fits at once.

A virtual fit starts at the base fit, in coordinates whitened by its Hessian, and takes BFGS steps, which
need gradients alone. Those that do not settle quickly go to a safeguarded Newton method. The objective
need not be convex, so the base fit is tried from several points, and virtual fits start from each minimum.

The base fit has eight starts. Under a heavy-tailed likelihood, such as Student's, virtual fits also start
from a point that fits the virtual response.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from condmodel.fitting.descent import Proposal, descend
from condmodel.usermodel.screen import Screened, screen
from condmodel.usermodel.tiles import paired
from improper.usermodel.objective import Virtual, VirtualLoss
from improper.usermodel.rival import rival_starts

_START_SCALES = np.array([1e-8, 1e-3, 0.1, 0.5, 1, 1, 2, 2])
_NEWTON_STEPS = 200
_BFGS_STEPS = 25
_ROUNDING = 1e-13
_STRIDE = 1.0  # short enough that no step lands where the derivatives overflow
_REMEDY = (
    "Under a flat or very wide prior, separated classes, collinear columns or an exact fit do this, and so "
    "does a scale that can shrink to 0. Use proper priors, with densities that are twice differentiable."
)


class Fits(NamedTuple):
    """Minimisers, one for each virtual point."""

    z: np.ndarray
    objective: np.ndarray
    log_weight: np.ndarray
    converged: np.ndarray


@dataclass(frozen=True)
class Minimum:
    """A local minimum of the base objective, and R with R'HR = I (None on the parameters' boundary)."""

    z: np.ndarray
    root: np.ndarray | None


@dataclass(frozen=True)
class BaseFit:
    """The base fit of one sample. `minima` has the lowest first.

    Its queries X may have one column more than the model, with the row of the sample that each leaves out.
    """

    objective: VirtualLoss
    minima: tuple[Minimum, ...]
    tol: float

    @classmethod
    def of(cls, objective: VirtualLoss, tol: float) -> "BaseFit":
        _refuse_funnel(objective)
        count, dim = len(_START_SCALES), objective.model.dim
        nothing = objective.nothing(count)
        starts = np.random.default_rng(0).normal(size=(count, dim)) * _START_SCALES[:, None]
        fits, on_boundary = _newton(objective, starts, nothing)
        best = fits.objective[fits.converged].min(initial=np.inf)
        if not fits.converged.any() or (fits.objective < best - 1e-6 * (1 + abs(best))).any():
            raise FitError(f"The penalised likelihood has no single finite maximum. {_REMEDY}")
        hessians = objective.hessian(fits.z, nothing)
        minima: list[Minimum] = []
        for k in np.argsort(fits.objective):
            gaps = [fits.z[k] - minimum.z for minimum in minima]
            if fits.converged[k] and all(gap @ hessians[k] @ gap > 1e-4 for gap in gaps):
                minima.append(Minimum(fits.z[k], None if on_boundary[k] else _root(hessians[k, None])[0][0]))
        return cls(objective, tuple(minima), tol)

    def at(self, name: str, X: np.ndarray, y: np.ndarray, z: np.ndarray | None = None) -> np.ndarray:
        """`model.row[name]` at z, or else at the base fit."""
        return paired(self.objective.model, name, self.minima[0].z if z is None else z, self._split(X)[0], y)

    def largest(self, X: np.ndarray) -> np.ndarray:
        """The largest response that each query's sample holds."""
        y = np.where(self.objective.counted > 0, self.objective.y, self.objective.y.min())
        return np.where(self._split(X)[1] == y.argmax(), np.sort(y)[-2], y.max())

    def screen(self, X: np.ndarray, y: np.ndarray) -> Screened:
        return screen(self.objective.model, self._split(X)[0], y)

    def _split(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns = self.objective.model.program.columns
        return X[:, :columns], X[:, columns].astype(int) if X.shape[1] > columns else np.full(len(X), -1)

    def refit(self, X: np.ndarray, y: np.ndarray, certain: np.ndarray) -> Fits:
        """θ^(x,y) for each row of X with its y. Where y is `certain`, that is the base fit."""
        X, dropped = self._split(X)
        X = np.where(certain[:, None], self.objective.X[0], X)
        virtual = Virtual(X, np.where(certain, self.objective.y[0], y), ~certain * 1.0, dropped)
        blocks = row_blocks(len(y), self.objective.model.dim**2, cells=2**19)
        parts = [self._refit_block(virtual.take(block)) for block in blocks]
        fits = Fits(*map(np.concatenate, zip(*parts, strict=True)))
        if not fits.converged.all():
            k = np.argmin(fits.converged)
            raise FitError(
                f"With the virtual point x = {np.array2string(X[k], threshold=8)}, y = {y[k]:g}, "
                f"the penalised likelihood has no single finite maximum. {_REMEDY}"
            )
        return fits

    def _refit_block(self, virtual: Virtual) -> Fits:
        best, *others = (self._from(minimum, virtual) for minimum in self.minima)
        for fits in others:
            _keep_lower(best, np.arange(len(virtual.y)), fits)
        index, starts = rival_starts(self.objective, self.minima[0].z, best.z, best.objective, virtual)
        if len(index):
            _keep_lower(best, index, _newton(self.objective, starts, virtual.take(index))[0])
        return best

    def _from(self, minimum: Minimum, virtual: Virtual) -> Fits:
        starts = np.tile(minimum.z, (len(virtual.y), 1))
        if minimum.root is None:
            return _newton(self.objective, starts, virtual)[0]
        fits = _bfgs(self.objective, starts, minimum.root, virtual, self.tol)
        # Where BFGS got to is usually the better start, but it can have leapt onto a plateau.
        for origins, stride in ((fits.z, np.inf), (starts, _STRIDE)):
            rest = np.flatnonzero(~fits.converged)
            if len(rest):
                _assign(fits, rest, _newton(self.objective, origins[rest], virtual.take(rest), stride)[0])
        return fits


def _refuse_funnel(objective: VirtualLoss) -> None:
    """Refuse a prior whose density grows without bound as one scale shrinks, at no cost in likelihood."""
    parameters = objective.model.program.parameters
    owner = np.repeat(np.arange(len(parameters)), [parameter.size for parameter in parameters])
    shrunk = owner == np.arange(len(parameters))[:, None]
    z = np.concatenate([depth * shrunk for depth in (-20.0, -40.0, -60.0)])
    with np.errstate(invalid="ignore"):
        falls = -np.diff(objective.value(z, objective.nothing(len(z))).objective.reshape(3, -1), axis=0)
    for k in np.flatnonzero((falls > 0.01).all(axis=0) & np.isclose(falls[0], falls[1], rtol=1e-3)):
        name = parameters[k].name
        raise FitError(
            f"SMP does not exist for this model: the posterior density grows without bound as {name!r} goes "
            "to 0, so there is no mode. A centred hierarchy does this, and so does a Gamma or Beta prior "
            f"with a shape under 1. For effect ~ Normal(mean, {name}), write the non-centred form: "
            f"raw ~ Normal(0, 1) and effect = mean + {name} * raw."
        )


def _assign(fits: Fits, where: np.ndarray, other: Fits) -> None:
    for field, values in zip(fits, other, strict=True):
        field[where] = values


def _keep_lower(best: Fits, index: np.ndarray, rivals: Fits) -> None:
    value = best.objective[index]
    lower = rivals.objective < value - 1e-9 * (1 + abs(value))
    _assign(best, index[lower], Fits(*(field[lower] for field in rivals)))


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ki,ki->k", a, b)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("kij,kj->ki", matrices, vectors)


def _is_lower(new: np.ndarray, old: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Armijo's condition, with room for rounding. NaN is not lower."""
    return new <= old + 1e-4 * slope + _ROUNDING * np.maximum(1, np.abs(old))


@np.errstate(all="ignore")
def _bfgs(objective: VirtualLoss, starts: np.ndarray, root: np.ndarray, virtual: Virtual, tol: float) -> Fits:
    """Minimise over u, where z = start + root @ u. A step that fails is tried again, shorter."""
    count, dim = starts.shape
    first = objective.value(starts, virtual)
    value, log_weight, gradient = first.objective, first.log_weight, first.gradient @ root
    u, inverse = np.zeros((count, dim)), np.tile(np.eye(dim), (count, 1, 1))
    length, converged = np.ones(count), np.zeros(count, bool)
    todo = np.flatnonzero(np.isfinite(value + gradient.sum(axis=1)))
    for _ in range(_BFGS_STEPS):
        step = -_times(inverse[todo], gradient[todo])
        # The log weight's slope at the minimum is that of the other rows' loss, about u. So its error is
        # about |u| times the distance left, which is judged by the base curvature and by the learnt one.
        distance = np.sqrt(np.maximum(_dot(step, step), _dot(gradient[todo], gradient[todo])))
        converged[todo] = distance * (1 + np.linalg.norm(u[todo], axis=1)) < tol / 30
        step, todo = (step * length[todo, None])[~converged[todo]], todo[~converged[todo]]
        if not len(todo):
            break
        trial = objective.value(starts[todo] + (u[todo] + step) @ root.T, virtual.take(todo))
        change = trial.gradient @ root - gradient[todo]
        lower = _is_lower(trial.objective, value[todo], _dot(gradient[todo], step))
        lower &= np.isfinite(change).all(axis=1)
        length[todo] = np.where(lower, 1, length[todo] / 8)
        moved, step, change = todo[lower], step[lower], change[lower]
        u[moved] += step
        gradient[moved] = trial.gradient[lower] @ root
        value[moved], log_weight[moved] = trial.objective[lower], trial.log_weight[lower]
        curvature = _dot(step, change)
        scaled = step * np.where(curvature > 0, 1 / curvature, 0)[:, None]
        pushed = _times(inverse[moved], change)
        half = scaled[:, :, None] * ((step + scaled * _dot(change, pushed)[:, None]) / 2 - pushed)[:, None, :]
        inverse[moved] += half + half.swapaxes(1, 2)
    return Fits(starts + u @ root.T, value, log_weight, converged)


def _root(hessians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R with RR' = |H|⁻¹, and the least eigenvalue of H once its diagonal is scaled to one."""
    scale = np.sqrt(np.abs(np.diagonal(hessians, axis1=1, axis2=2)))
    scale = np.where(scale > 0, scale, 1)[:, :, None]
    eigenvalues, vectors = np.linalg.eigh(hessians / scale / scale.swapaxes(1, 2))
    return vectors / scale / np.sqrt(np.maximum(np.abs(eigenvalues), 1e-15))[:, None, :], eigenvalues[:, 0]


@np.errstate(all="ignore")
def _newton(
    objective: VirtualLoss, starts: np.ndarray, virtual: Virtual, stride: float = np.inf
) -> tuple[Fits, np.ndarray]:
    """Damped Newton steps on the absolute curvature. Also says which minima are on the boundary.

    No step moves a coordinate z by more than `stride` (2 + |z|).
    """
    settled, on_boundary = np.zeros((2, len(starts)), bool)

    def loss(z: np.ndarray, index: np.ndarray) -> np.ndarray:
        return objective.value(z, virtual.take(index)).objective

    def propose(z: np.ndarray, index: np.ndarray, _: np.ndarray) -> Proposal:
        points = virtual.take(index)
        here, hessians = objective.value(z, points), objective.hessian(z, points)
        sound = np.isfinite(here.objective + here.gradient.sum(axis=1) + hessians.sum(axis=(1, 2)))
        roots, least = _root(np.where(sound[:, None, None], hessians, 0))
        whitened = _times(roots.swapaxes(1, 2), here.gradient)
        step, decrement = -_times(roots, whitened), _dot(whitened, whitened)
        ended = sound & (least > -1e-9) & (decrement < _ROUNDING * np.maximum(1, np.abs(here.objective)))
        if ended.any():
            # At a true minimum, a step so small leaves the curvature as it was. If it does not, the objective
            # is levelling off as z runs away: to a finite θ if the Jacobian is falling, else to infinity.
            last, beyond, at = step[ended], z[ended] + step[ended], points.take(ended)
            before, after = (
                _dot(last, _times(h, last)) for h in (hessians[ended], objective.hessian(beyond, at))
            )
            steady = (np.abs(after - before) <= 0.1 * before) & (least[ended] > _ROUNDING)
            edge = objective.value(beyond, at).log_jacobian < here.log_jacobian[ended] - 0.1
            # Under proper priors a virtual fit cannot run away. It can be this flat where a minimum splits.
            steady |= (at.weight > 0) & (least[ended] > _ROUNDING) & (not objective.model.flat)
            settled[index[ended]], on_boundary[index[ended]] = steady | edge, edge
        # Down the wall of an exponential Newton's steps are too short, so long ones double while that helps.
        long, reached = np.flatnonzero(sound & (decrement > 100)), here.objective.copy()
        for length in 2.0 ** np.arange(11):
            if len(long):
                further = loss(z[long] + min(length, 2) * step[long], index[long])
                long, further = long[further < reached[long]], further[further < reached[long]]
                step[long], reached[long] = min(length, 2) * step[long], further
        share = np.fmin(1, stride * ((2 + np.abs(z)) / np.abs(step)).min(axis=1))
        return share[:, None] * step, np.where(sound, share * decrement, np.nan), ended

    z = descend(loss, propose, _finite_starts(objective, starts, virtual), _NEWTON_STEPS, _ROUNDING)[0]
    final = objective.value(z, virtual)
    return Fits(z, np.nan_to_num(final.objective, nan=np.inf), final.log_weight, settled), on_boundary


def _finite_starts(objective: VirtualLoss, starts: np.ndarray, virtual: Virtual) -> np.ndarray:
    """Move towards 0 any start at which the objective is near overflow."""
    z, todo = starts.copy(), np.arange(len(starts))
    for _ in range(30):
        todo = todo[~(objective.value(z[todo], virtual.take(todo)).objective < 1e100)]
        if not len(todo):
            break
        z[todo] /= 4
    return z
