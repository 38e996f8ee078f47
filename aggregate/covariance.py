"""The covariance of an expert's latent function, and the prior on its scales.

    k(x, x') = Σⱼ sⱼ² φⱼ(x) φⱼ(x') + height² Matérn(r∘x, r∘x') + shared² [same group]

The features φ are a constant and some of the `Views`. Each scale (s, r, height, shared and the noise) is its
usual value times exp(a sum of standard normal θ): one θ for its term, and one for its column, which all
terms share.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from aggregate.columns import Viewer, Views
from condmodel.kernels import matern_and_slope

# The scaled features, and the scaled coordinates of the Matérn term.
Parts = tuple[np.ndarray, np.ndarray]

_LEAST_NOISE = 1e-9  # as a share of the variance, which keeps the covariance definite in float64
# The places in θ. Two more follow for each column.
_PLAIN, _EVEN, _CURVES, _ROUGHNESS, _HEIGHT, _LENGTH, _SHARED, _NOISE, _COLUMNS = range(9)


@dataclass(frozen=True)
class Ingredients:
    """An expert's terms, by their usual shares of the latent function's deviation. Zero leaves one out."""

    plain: float = 0
    even: float = 0
    curves: float = 0
    smooth: float = 0
    relevance: float = 0  # the prior deviation of the logarithm of a column's own factor


@dataclass(frozen=True)
class Covariance:
    """One value of every scale."""

    recipe: Ingredients
    scales: np.ndarray
    rates: np.ndarray
    height: float
    shared: float
    noise: float

    @property
    def noise_variance(self) -> float:
        """That of a number about the latent function. A label's noise is zero: its likelihood has its own."""
        least = _LEAST_NOISE * (self.height**2 + self.shared**2 + self.scales @ self.scales)
        return self.noise**2 + least

    def parts(self, views: Views) -> Parts:
        recipe = self.recipe
        terms = (recipe.plain, views.plain), (recipe.even, views.even), (recipe.curves, views.curves)
        features = np.hstack([np.ones((len(views), 1)), *(view for share, view in terms if share)])
        features *= self.scales
        return features, views.even[:, : len(self.rates)] * self.rates

    def between(self, left: Parts, right: Parts) -> np.ndarray:
        """k between rows that share no group."""
        K = left[0] @ right[0].T
        if self.height:
            K += self.height**2 * matern_and_slope(left[1], right[1])[0]
        return K


@dataclass(frozen=True)
class Prior:
    """Scale i, in the order of `Covariance`, is usual[i]·exp(Σₖ spreads[k, i]·θ[places[k, i]])."""

    recipe: Ingredients
    usual: np.ndarray
    places: np.ndarray
    spreads: np.ndarray
    features: int
    dimension: int

    @classmethod
    def of(cls, recipe: Ingredients, columns: Viewer, size: float, noisy: bool, grouped: bool) -> "Prior":
        """`size` is the usual deviation of the latent function."""
        d = len(columns.varying)
        each, unit = _COLUMNS + np.arange(d), 1 / np.sqrt(max(d, 1))
        own, none = (each, recipe.relevance), (0, 0.0)
        roughness = _ROUGHNESS, np.log(columns.frequencies) / 2
        curves_own = each[columns.owners], recipe.relevance
        terms: list[Any] = [
            (1.5 * size, none, none, none),
            (size * recipe.plain * unit, (_PLAIN, 1), own, none),
            (size * recipe.even * unit, (_EVEN, 1), own, none),
            (size * recipe.curves * unit, (_CURVES, 1), curves_own, roughness),
            (0.6 * unit * bool(recipe.smooth), (_LENGTH, 0.8), own, (each + d, 0.5)),
        ]
        singles = [
            (size * recipe.smooth, (_HEIGHT, 1), none, none),
            (0.3 * size * grouped, (_SHARED, 1), none, none),
            (0.5 * noisy, (_NOISE, 1.5), none, none),
        ]
        table = np.column_stack(
            [
                np.broadcast_arrays(usual, *a, *b, *c)
                for usual, a, b, c in [term for term in terms if term[0]] + singles
            ]
        )
        features = table.shape[1] - len(singles) - d * bool(recipe.smooth)
        return cls(recipe, table[0], table[1::2].astype(int), table[2::2], features, _COLUMNS + 2 * d)

    def at(self, theta: np.ndarray) -> Covariance:
        values = self.usual * np.exp(np.vecdot(self.spreads.T, theta[self.places].T))
        return Covariance(self.recipe, values[: self.features], values[self.features : -3], *values[-3:])

    def pulled_back(self, slopes: np.ndarray) -> np.ndarray:
        """Slopes in θ, from slopes in the logarithms of the scales."""
        return np.bincount(self.places.ravel(), (self.spreads * slopes).ravel(), self.dimension)
