"""The virtual points of many fits, as the steps see them: a loss ℓ of margins that are linear in δ.

Arrays hold one fit in each column.
"""

from typing import NamedTuple, Protocol

import numpy as np

from improper.bound import Number
from improper.classes import labels, margins
from improper.classes.labels import Labels


class Points(Protocol):
    @property
    def offset(self) -> np.ndarray:
        """The margins at δ = 0."""

    def solve(self, delta: np.ndarray, stiffness: Number, start: np.ndarray) -> tuple[np.ndarray, ...]:
        """Move δ to the minimiser of ℓ + (stiffness/2)‖· − δ‖², in place.

        Returns the margins there, ℓ's gradient in them, and the norm of its gradient in δ.
        """

    def back(self, force: np.ndarray) -> np.ndarray:
        """A gradient in δ, from one in the margins."""

    def loss(self, margins: np.ndarray) -> np.ndarray:
        """ℓ of some of the fits."""

    def take(self, kept: np.ndarray) -> "Points": ...


class Separate(NamedTuple):
    """Each fit has its own `directions`, (K, D, fits), and their inner products `gram`, (K, K, fits)."""

    directions: np.ndarray
    gram: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, directions: np.ndarray, offset: np.ndarray) -> "Separate":
        return cls(directions, np.einsum("kjb,ljb->klb", directions, directions), offset)

    def solve(self, delta: np.ndarray, stiffness: Number, start: np.ndarray) -> tuple[np.ndarray, ...]:
        free = self.offset + np.einsum("kjb,jb->kb", self.directions, delta)
        found, force = margins.balance(free, self.gram / stiffness, start)
        delta -= self.back(force / stiffness)
        return found, force, np.sqrt(np.einsum("klb,kb,lb->b", self.gram, force, force))

    def back(self, force: np.ndarray) -> np.ndarray:
        return np.einsum("kjb,kb->jb", self.directions, force)

    def loss(self, found: np.ndarray) -> np.ndarray:
        return margins.loss(found)

    def take(self, kept: np.ndarray) -> "Separate":
        return Separate(*(field.take(kept, axis=-1) for field in self))


class Shared(NamedTuple):
    """The labels of a query share its `maps`, (queries, C, D), from δ to the logits."""

    maps: np.ndarray
    labels: Labels
    accuracy: float

    @property
    def offset(self) -> np.ndarray:
        return self.labels.offset

    def solve(self, delta: np.ndarray, stiffness: Number, start: np.ndarray) -> tuple[np.ndarray, ...]:
        free = self.offset + self.labels.times(self.maps, delta)
        found, force = self.labels.balance(free, stiffness, start, self.accuracy)
        delta -= (gradient := self.back(force)) / stiffness
        return found, force, np.sqrt(np.einsum("jb,jb->b", gradient, gradient))

    def back(self, force: np.ndarray) -> np.ndarray:
        return self.labels.times(self.maps.mT, force)

    def loss(self, found: np.ndarray) -> np.ndarray:
        return labels.loss(found)

    def take(self, kept: np.ndarray) -> "Shared":
        some, queries = self.labels.take(kept)
        return Shared(self.maps[queries], some, self.accuracy)
