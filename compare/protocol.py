"""What a trial asks of a source of data. A simulated scenario and a user's table both meet it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np


@dataclass(frozen=True)
class Setting:
    """What a method is told before it sees a sample.

    `family` is the model, `n` and `d` the rows and columns of the sample, and `classes` every possible
    label (None in a regression). `law` is the simulated law, with its B and R; a table has none.
    `fit_params` names the keys of each replicate's `fit_params`. On a table the classes are codes 0, 1, … of
    its `labels`, which are `ordered` unless their order is merely alphabetical. If the model is a
    finite set of `experts`, each is a function from rows to their predictive law, and there is no `law`.
    """

    family: Any
    n: int
    d: int
    classes: Any = None
    law: Any = None
    fit_params: tuple[str, ...] = ()
    labels: tuple[str, ...] | None = None
    ordered: bool = True
    experts: tuple[Any, ...] = ()
    online: bool = False  # whether the n rows are predicted in turn

    @property
    def model(self) -> str:
        """The family's name: gaussian, logistic or softmax. Or else "experts"."""
        return "experts" if self.experts else self.family.name


class HeldOut(NamedTuple):
    """A table trial's result on each held-out row, as arrays of one length.

    `row` numbers the rows of the whole table and `loss` is −log f(y|x). `stated` and `observed` are the
    two sides of a calibration plot. `extra` has any further arrays of numbers by name, such as each row's
    group, its weight or another score.
    """

    row: np.ndarray
    loss: np.ndarray
    stated: np.ndarray
    observed: np.ndarray
    extra: Mapping[str, np.ndarray] | None = None


class Score(NamedTuple):
    """The risks of one fit, in nats. What a source cannot know is NaN.

    `weight` is the trial's weight in a mean over replicates. `extra` has any further numbers, or arrays of
    numbers, by name.
    """

    log_loss: float
    excess_risk: float = math.nan
    kl_to_truth: float = math.nan
    mc_excess: float = math.nan
    heldout: HeldOut | None = None
    weight: float = 1.0
    extra: Mapping[str, Any] | None = None


class Replicate(Protocol):
    """One training sample, ready to fit, with the means to score it. Every method gets the same one."""

    @property
    def X(self) -> np.ndarray: ...

    @property
    def y(self) -> np.ndarray: ...

    @property
    def fit_params(self) -> Mapping[str, np.ndarray]:
        """Keywords of `fit`, with a value for each row: any of sample_weight, offset and groups."""

    def queries(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """`count` rows, their responses, and their offsets if there are any. Prediction is timed on them."""

    def score(self, estimator: Any) -> Score:
        """The risks of a fitted estimator, which has `predict_dist`. This is off the clock."""


@runtime_checkable
class Source(Protocol):
    """Where replicates come from. It is pickled, and each worker unpickles it once."""

    @property
    def kind(self) -> str:
        """ "simulation" or "table", or "online" for either under that protocol."""

    @property
    def name(self) -> str:
        """The name from which the seeds of its replicates are derived."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """All that determines its replicates. Stored trials are reused only while this is unchanged."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the reader of the results."""

    def setting(self, n: int) -> Setting:
        """What methods are told at this size. Raises InputError if the size is impossible."""

    def draw(self, n: int, rng: np.random.Generator) -> Any:
        """A `Replicate` of n rows, or online a `Stream`. All methods share its preprocessing."""
