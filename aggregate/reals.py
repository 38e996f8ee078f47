"""The aggregate of a number.

The experts predict y, and a warp of it if one is likelier. For each form, their means are pooled and a noise
law is fitted, both on left-out predictions. The forms' laws, and the user's experts' laws, are then stacked.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aggregate import forest, guests, noise, process, targets
from aggregate.columns import Training, Viewer, Views
from aggregate.heaps import Resolution
from aggregate.posterior import Moments
from aggregate.stacking import stack, towards_first
from aggregate.warps import Warp, Warped
from condmodel.blocks import row_blocks
from condmodel.errors import InputError
from condmodel.predictive import Mixture, Predictive

_LEAST_DEVIATION = 0.5  # in widths: the densities on a grid then sum to within 1.5% of 1/step
_NOISE_LAW_TOLL = 1.0  # nats in all: about what fitting a warp and a noise law gains by chance
_SAFETY = 0.3  # rows' worth of weight that the textbook law keeps, for a row unlike any that was left out
_ACROSS_CELL = np.array([-1, 0, 1])[:, None] / np.sqrt(8)  # points with a uniform law's variance, in widths


def _has_law(expert: Any) -> bool:
    return hasattr(expert, "predict_dist")


def _guest_law(model: Any, X: np.ndarray) -> Predictive:
    law = model.predict_dist(X)
    if law.discrete:
        raise InputError("An expert's law must be a density, to be mixed with densities, not a probability.")
    return law


@dataclass(frozen=True)
class Scaled:
    """A Gaussian process of standardised targets, in the targets' own units."""

    expert: process.Process
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, name: str, training: Training, forms: np.ndarray) -> tuple["Scaled", Moments]:
        centre, spread = (
            forms.mean(axis=1, keepdims=True),
            np.maximum(forms.std(axis=1, keepdims=True), 1e-12),
        )
        expert, left_out = process.fit(
            process.RECIPES[name], training, process.Numbers((forms - centre) / spread)
        )
        scaled = cls(expert, centre, spread)
        return scaled, scaled._restored(*left_out)

    def predict(self, views: Views) -> Moments:
        return self._restored(*np.mean(self.expert.predict(views), axis=0))

    def _restored(self, mean: np.ndarray, variance: np.ndarray) -> Moments:
        return Moments(self.centre + self.spread * mean, self.spread**2 * variance)


def _tree_moments(averages: np.ndarray) -> Moments:
    mean, square = np.split(averages, 2)
    return Moments(mean, np.maximum(square - mean**2, 0))


@dataclass(frozen=True)
class Form:
    """A warp of y, and what is needed to set the experts' predictions of it before a noise law."""

    index: int
    warp: Warp
    resolution: Resolution
    span: tuple[float, float]

    def rows(self, experts: list[Moments], points: list[np.ndarray], views: Views) -> noise.NoiseRows:
        """`points` are the predictions of y by experts that have no law. They borrow the linear variance."""
        means = np.array([*(expert.mean[self.index] for expert in experts), *map(self.warp, points)])
        variances = np.array([expert.variance[self.index] for expert in experts + experts[:1] * len(points)])
        y = np.clip(self.warp.inverse(np.median(means, axis=0)), *self.span)
        least = _LEAST_DEVIATION * self.resolution(y) * self.warp.slope(y)
        return noise.NoiseRows(Moments(means, variances), views.even, least)


@dataclass(frozen=True)
class RealAggregate:
    """`shares` mix the `laws` of the `forms`, and then the laws of the `lawful` guests."""

    columns: Viewer
    processes: tuple[Scaled, ...]
    trees: forest.Forest
    pointwise: dict[str, Any]
    lawful: dict[str, Any]
    forms: tuple[Form, ...]
    laws: tuple[noise.NoiseLaw, ...]
    shares: np.ndarray

    @property
    def weights(self) -> dict[str, float]:
        pooled = self.shares[: len(self.laws)] @ np.array([law.weights for law in self.laws])
        names = *guests.BUILT_IN, *self.pointwise, *self.lawful
        return dict(zip(names, [*pooled, *self.shares[len(self.laws) :]], strict=True))

    @property
    def warped_share(self) -> float:
        return float(self.shares[: len(self.forms)] @ [form.warp.is_bent for form in self.forms])

    def predict(self, X: np.ndarray) -> Predictive:
        blocks = [self._components(X[rows]) for rows in row_blocks(len(X), 1000 + X.shape[1], cells=2**20)]
        laws: list[Predictive] = [
            Warped(form.warp, loc.T, scale.T, noise.SHARES)
            for form, (loc, scale) in zip(self.forms, np.concatenate(blocks, axis=-1), strict=True)
        ]
        laws += [_guest_law(model, X) for model in self.lawful.values()]
        return Mixture(laws, self.shares)

    def _components(self, X: np.ndarray) -> np.ndarray:
        views = self.columns(X)
        experts = [
            *(expert.predict(views) for expert in self.processes),
            _tree_moments(self.trees.predict(views)),
        ]
        points = [np.ravel(model.predict(X)) for model in self.pointwise.values()]
        pairs, novelty = zip(self.forms, self.laws, strict=True), self.columns.novelty(X, views)
        return np.array([law.for_new(form.rows(experts, points, views), novelty) for form, law in pairs])


def fit(training: Training, X: np.ndarray, y: np.ndarray, own: dict[str, Any]) -> RealAggregate:
    """`own` are the user's experts."""
    resolution = Resolution.of(y)
    warps = targets.warps(training, y, resolution)
    forms = [Form(index, warp, resolution, (y.min(), y.max())) for index, warp in enumerate(warps)]
    z = np.array([form.warp(y) for form in forms])
    tame = targets.tamed(training, z)
    # The kernel and the trees keep the wild rows, which may be signal that a line cannot follow.
    fits = [Scaled.fit(name, training, z if name == "kernel" else tame) for name in process.RECIPES]
    trees, averages = forest.fit(training, z[:1], np.vstack([z, z**2]), leaf=1)
    experts = [*(left_out for _, left_out in fits), _tree_moments(averages)]
    worth = training.worth(tame[:1] - experts[0].mean[:1])

    # Laws are scored across the width that y stands for, where a spike gains nothing.
    cells = y + _ACROSS_CELL * resolution(y)

    def scored(model: Any, rows: np.ndarray) -> np.ndarray:
        return _guest_law(model, X[rows]).log_prob(cells[:, rows]).mean(axis=0)

    def predicted(model: Any, rows: np.ndarray) -> np.ndarray:
        return np.ravel(model.predict(X[rows]))

    lawful = {name: guests.fit(name, e, training, X, y, scored) for name, e in own.items() if _has_law(e)}
    pointwise = {
        name: guests.fit(name, e, training, X, y, predicted) for name, e in own.items() if name not in lawful
    }
    points = [left_out for _, left_out in pointwise.values()]
    rows = [form.rows(experts, points, training.views) for form in forms]
    laws = [_noise_law(*pair, worth) for pair in zip(rows, z, strict=True)]
    # The textbook law comes first: linear, normal, and of y itself.
    forms, rows, laws = [forms[-1], *forms], [rows[-1], *rows], [noise.textbook(rows[-1], z[-1]), *laws]
    scores = np.column_stack(
        [
            np.mean([law.log_density(each, f.warp(at)) + np.log(f.warp.slope(at)) for at in cells], axis=0)
            for f, each, law in zip(forms, rows, laws, strict=True)
        ]
        + [left_out for _, left_out in lawful.values()]
    )
    shares = stack(scores[:, 1:], prior=1 / worth)
    gain = worth * np.sum(np.logaddexp.reduce(scores[:, 1:] + np.log(shares), axis=1) - scores[:, 0])
    return RealAggregate(
        training.columns,
        tuple(expert for expert, _ in fits),
        trees,
        {name: model for name, (model, _) in pointwise.items()},
        {name: model for name, (model, _) in lawful.items()},
        tuple(forms),
        tuple(law.widened(worth * len(y)) for law in laws),
        towards_first(np.append(0, shares), gain - _NOISE_LAW_TOLL, least=_SAFETY / len(y)),
    )


def _noise_law(rows: noise.NoiseRows, z: np.ndarray, worth: float) -> noise.NoiseLaw:
    law = noise.fit(rows, z, worth)
    linear = replace(law, weights=np.eye(len(law.weights))[0])
    gain = worth * np.sum(law.log_density(rows, z) - linear.log_density(rows, z))
    return replace(law, weights=towards_first(law.weights, gain))
