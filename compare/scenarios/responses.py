"""Laws of Y given x.

A response's mean, or its class probabilities, depend on x through the indices x @ directions. Naming few
directions keeps the comparator's integral in few dimensions; leaving them out passes x itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from compare.scenarios.designs import Design, Rule
from compare.scenarios.noise import Noise, NormalNoise
from condmodel.errors import InputError
from condmodel.families import ClassFamily, Family, Gaussian, class_family

Function = Callable[[np.ndarray], np.ndarray]


class Truth(Protocol):
    """The law of Y at each of some rows."""

    @property
    def entropy(self) -> np.ndarray: ...

    def log_prob(self, y: np.ndarray) -> np.ndarray: ...

    def sample(self, rng: np.random.Generator) -> np.ndarray: ...

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Values of y and their weights, (nodes, rows)."""


@dataclass(frozen=True)
class RealTruth:
    """The law of Y at each of some rows: mean + scale·noise. A scale of zero is a point mass."""

    mean: np.ndarray
    scale: np.ndarray
    noise: Noise

    @property
    def variance(self) -> np.ndarray:
        return self.scale**2

    @property
    def entropy(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.scale) + self.noise.entropy

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        return self.noise.log_prob((y - self.mean) / self.scale) - np.log(self.scale)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return self.mean + self.scale * self.noise.sample(len(self.mean), rng)

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = self.noise.rule(shifts, refine)
        return self.mean + self.scale * nodes, weights


@dataclass(frozen=True)
class ClassTruth:
    """The law of Y at each of some rows, over the labels 0, 1, …"""

    probs: np.ndarray  # (rows, classes)

    @property
    def entropy(self) -> np.ndarray:
        return -(self.probs * np.log(np.where(self.probs > 0, self.probs, 1))).sum(axis=1)

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.probs[np.arange(len(self.probs)), y])

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return (rng.random((len(self.probs), 1)) >= self.probs.cumsum(axis=1)[:, :-1]).sum(axis=1)

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Every label and its probability, (classes, rows). The sum is exact, so the arguments do nothing."""
        return np.broadcast_to(np.arange(self.probs.shape[1])[:, None], self.probs.T.shape), self.probs.T


class Response(ABC):
    """The law of Y given x, and the `family` by which it is modelled."""

    directions: np.ndarray | None

    @property
    @abstractmethod
    def family(self) -> Family: ...

    @property
    @abstractmethod
    def theta(self) -> np.ndarray | None:
        """(d, outputs), when the model has the true mean."""

    @property
    @abstractmethod
    def in_model(self) -> bool: ...

    @abstractmethod
    def expected(self, index: np.ndarray) -> np.ndarray:
        """All that the comparator depends on, at these `indices`: the mean, or the classes' probabilities."""

    @abstractmethod
    def truth(self, X: np.ndarray) -> Truth: ...

    def indices(self, X: np.ndarray) -> np.ndarray:
        return X if self.directions is None else X @ self.directions

    def in_model_at(self, eta: np.ndarray) -> np.ndarray:
        """What the model expects at this predictor."""
        return self.family.predictive(eta).mean

    def stand_ins(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Responses and their shares, (values, rows), whose loss is the mean loss plus a constant."""
        return expected[None], np.ones((1, len(expected)))


@dataclass(frozen=True, eq=False)
class Regression(Response):
    """Y = mean(X @ directions) + scale(X)·noise, modelled as N(θ'x, 1).

    `mean` is a function, or the vector θ of a linear mean. `scale` is the standard deviation of the noise:
    a number, or a function of the rows.
    """

    mean: Function | np.ndarray
    scale: Function | float = 1.0
    noise: Noise = field(default_factory=NormalNoise)
    directions: np.ndarray | None = None

    @property
    def family(self) -> Gaussian:
        return Gaussian(1.0)

    @property
    def theta(self) -> np.ndarray | None:
        return None if callable(self.mean) else np.asarray(self.mean, dtype=float).reshape(-1, 1)

    @property
    def in_model(self) -> bool:
        return self.theta is not None and self.scale == 1 and self.noise == NormalNoise()

    def expected(self, index: np.ndarray) -> np.ndarray:
        values = self.mean(index) if callable(self.mean) else index @ np.ravel(self.mean)
        return checked("mean", values, (len(index),))

    def truth(self, X: np.ndarray) -> RealTruth:
        scale = self.scale(X) if callable(self.scale) else np.full(len(X), float(self.scale))
        scale = checked("scale", scale, (len(X),), low=0)
        return RealTruth(self.expected(self.indices(X)), scale, self.noise)


@dataclass(frozen=True, eq=False)
class Classification(Response):
    """P(Y = c | X) = probs(X @ directions)[c], modelled as logistic for two classes and softmax for more.

    `probs` is a function that returns (rows, classes), or P(Y = 1) alone for two classes. For a law in the
    model it is θ instead, of shape (d, classes − 1).
    """

    probs: Function | np.ndarray
    classes: int = 2
    directions: np.ndarray | None = None

    @property
    def family(self) -> ClassFamily:
        return class_family(self.classes)

    @property
    def theta(self) -> np.ndarray | None:
        return None if callable(self.probs) else np.asarray(self.probs, float).reshape(-1, self.classes - 1)

    @property
    def in_model(self) -> bool:
        return self.theta is not None

    def expected(self, index: np.ndarray) -> np.ndarray:
        """The class probabilities, (rows, classes)."""
        if not callable(self.probs):
            return self.in_model_at(index @ self.theta)
        probs = np.asarray(self.probs(index), dtype=float)
        if probs.ndim == 1:
            probs = np.column_stack([1 - probs, probs])
        probs = checked("probs", probs, (len(index), self.classes), low=0)
        if np.abs(probs.sum(axis=1) - 1).max(initial=0) > 1e-9:
            raise InputError("The response's probs must sum to one in each row.")
        return probs

    def in_model_at(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(self.family.log_probs(eta))

    def stand_ins(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return ClassTruth(expected).rule(expected)

    def truth(self, X: np.ndarray) -> ClassTruth:
        return ClassTruth(self.expected(self.indices(X)))


def quadrature_of(design: Design, response: Response, ball: bool) -> tuple[Rule, np.ndarray]:
    """The design's rule for this response, and what is `expected` at its nodes."""
    if (theta := response.theta) is None:
        rule = design.rule(np.eye(design.d) if response.directions is None else response.directions, ball)
        return rule, response.expected(rule.indices)
    rule = design.rule(theta, ball)
    return rule, response.in_model_at(rule.indices)


def checked(name: str, values: np.ndarray, shape: tuple[int, ...], low: float = -np.inf) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    if values.shape != shape:
        raise InputError(f"The response's {name} has shape {values.shape}; return an array of shape {shape}.")
    if not (np.isfinite(values) & (values >= low)).all():
        raise InputError(f"The response's {name} must be finite{' and not negative' if low == 0 else ''}.")
    return values
