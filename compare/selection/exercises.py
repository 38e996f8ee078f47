"""The three exercises of Arlot's "Pénalisation ℓ0", as simulations that return their numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from compare import seeds
from compare.selection.histograms import Histogram, root_penalty, zero_error_mean, zero_error_tail
from compare.selection.penalties import choose, cp_penalty, slope_penalty
from compare.selection.projections import Collection, RiskSplit, fourier, regressograms
from compare.theory.sampling import Estimate
from condmodel import limits
from condmodel.blocks import row_blocks
from condmodel.errors import check_count, positive

MAX_DRAWS = 20_000_000
CP_CONSTANTS = np.r_[np.arange(2, 81) / 20, np.arange(9, 21) / 2]
ROOT_CONSTANTS = np.arange(0, 61) / 40
# Hoeffding's bound for a class of 2^D classifiers is this constant times √(D/n).
HOEFFDING_CONSTANT = float(np.sqrt(np.log(2) / 2))
BAYES_RISK = 0.5 - 0.8 / np.pi


def _check_sizes(n: int, replicates: int) -> None:
    check_count("n", n, 4)
    check_count("replicates", replicates, 2)
    limits.check("draws (n × replicates)", n * replicates, MAX_DRAWS)


def _picked(risks: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return risks[np.arange(len(risks)), chosen]


def _by_constant(
    constants: np.ndarray, chosen: list[np.ndarray], risks: np.ndarray, sizes: np.ndarray
) -> pd.DataFrame:
    rows = [
        (c, *Estimate.of(_picked(risks, m)), sizes[m].mean()) for c, m in zip(constants, chosen, strict=True)
    ]
    return pd.DataFrame(rows, columns=["constant", "risk", "se", "dimension"])


def signal(n: int) -> np.ndarray:
    """F of Exercise 1: f(i/n) for i = 1, …, n, with f(t) = 4 sin 4πt + 3 cos 6πt − 2 sin 6πt."""
    angle = np.pi * np.arange(1, n + 1) / n
    return 4 * np.sin(4 * angle) + 3 * np.cos(6 * angle) - 2 * np.sin(6 * angle)


@dataclass(frozen=True, eq=False)
class Selection:
    """Many samples of Y = F + ε, with every model of a collection fitted to each."""

    collection: Collection
    noise_scale: float
    expected: RiskSplit
    risks: np.ndarray  # (replicates, models)
    empirical_risks: np.ndarray

    @classmethod
    def simulate(
        cls, collection: Collection, F: np.ndarray, Y: np.ndarray, noise_scale: float
    ) -> "Selection":
        blocks = [Y[block] for block in row_blocks(len(Y), collection.n, cells=2**15)]
        risks, empirical = np.concatenate([collection.both_risks(block, F) for block in blocks], axis=1)
        return cls(collection, noise_scale, collection.expected_risks(F, noise_scale), risks, empirical)

    @property
    def best(self) -> int:
        """The index of the model with the least mean risk."""
        return int(self.expected.total.argmin())

    def penalty(self, constant: float = 2.0) -> np.ndarray:
        return cp_penalty(self.collection.dimensions, self.collection.n, self.noise_scale, constant)

    def chosen(self, constant: float = 2.0) -> np.ndarray:
        """The index that the penalty with this K chooses on each sample."""
        return choose(self.empirical_risks, self.penalty(constant))

    def risk(self, constant: float = 2.0) -> Estimate:
        """The mean risk of the estimator chosen with this K."""
        return Estimate.of(_picked(self.risks, self.chosen(constant)))

    def oracle_risk(self) -> Estimate:
        """The mean risk of each sample's best estimator."""
        return Estimate.of(self.risks.min(axis=1))

    def slope_risk(self) -> Estimate:
        """The mean risk of the estimator chosen by the slope heuristics, which is not told σ."""
        penalty = slope_penalty(self.empirical_risks, self.collection.dimensions, self.collection.n)
        return Estimate.of(_picked(self.risks, choose(self.empirical_risks, penalty)))

    def curve(self) -> pd.DataFrame:
        """For K from 0.1 to 10: the mean risk, its standard error, and the mean dimension chosen."""
        chosen = [self.chosen(constant) for constant in CP_CONSTANTS]
        return _by_constant(CP_CONSTANTS, chosen, self.risks, self.collection.dimensions)


@dataclass(frozen=True, eq=False)
class Exercise1:
    """`Y` is the first of the samples, which both families share."""

    F: np.ndarray
    Y: np.ndarray
    regressograms: Selection
    fourier: Selection


def exercise1(n: int = 200, noise_scale: float = 3.0, replicates: int = 3000, seed: int = 0) -> Exercise1:
    """Choose a regular regressogram (questions 1 to 4) and a Fourier model (question 5) by penalisation."""
    _check_sizes(n, replicates)
    F, scale = signal(n), positive("noise_scale", noise_scale)
    collections = fourier(n), regressograms(n)
    Y = F + scale * seeds.rng(seed, "exercise 1").standard_normal((replicates, n))
    waves, steps = (Selection.simulate(collection, F, Y, scale) for collection in collections)
    return Exercise1(F, Y[0], steps, waves)


def sine_positives(pieces: int) -> np.ndarray:
    """P(Y = 1 | X in each of D equal cells), for a uniform X and P(Y = 1 | x) = 0.5 + 0.4 sin 4πx."""
    return 0.5 - 0.4 * np.diff(np.cos(4 * np.pi * np.linspace(0, 1, pieces + 1))) * pieces / (4 * np.pi)


@dataclass(frozen=True, eq=False)
class Exercise2:
    """Histogram classifiers with D = 1, 2, … cells. Arrays are (replicates, D)."""

    n: int
    risks: np.ndarray
    empirical_risks: np.ndarray

    @property
    def pieces(self) -> np.ndarray:
        return np.arange(1, self.risks.shape[1] + 1)

    def _chosen(self, constant: float) -> np.ndarray:
        return choose(self.empirical_risks, root_penalty(self.pieces, self.n, constant))

    def excess_risk(self, constant: float) -> Estimate:
        """The mean risk, less the Bayes risk, of the classifier chosen by the penalty c·√(D/n)."""
        return Estimate.of(_picked(self.risks, self._chosen(constant)) - BAYES_RISK)

    def curve(self) -> pd.DataFrame:
        """For c from 0 to 1.5: the mean excess risk, its standard error, and the mean D chosen."""
        chosen = [self._chosen(constant) for constant in ROOT_CONSTANTS]
        return _by_constant(ROOT_CONSTANTS, chosen, self.risks - BAYES_RISK, self.pieces)


def exercise2(n: int = 200, largest: int = 100, replicates: int = 2000, seed: int = 0) -> Exercise2:
    """Choose the cells of a histogram classifier, on the law of `sine_positives`. Risks are exact."""
    _check_sizes(n, replicates)
    check_count("largest", largest)
    limits.check("fits (largest × replicates)", largest * replicates, MAX_DRAWS)
    x, draw = seeds.rng(seed, "exercise 2").random((2, replicates, n))
    y = draw < 0.5 + 0.4 * np.sin(4 * np.pi * x)
    risks, empirical = np.empty((2, replicates, largest))
    for pieces in range(1, largest + 1):
        fit = Histogram.fit(x, y, pieces)
        risks[:, pieces - 1], empirical[:, pieces - 1] = fit.risk(sine_positives(pieces)), fit.empirical_risk
    return Exercise2(n, risks, empirical)


@dataclass(frozen=True, eq=False)
class Exercise3:
    """`risks[n]` holds the risk of the best-fitting of 2^D histograms, on each sample of size n."""

    pieces: int
    risks: dict[int, np.ndarray]

    @property
    def log_cardinal(self) -> float:
        return self.pieces * np.log(2)

    @property
    def levels(self) -> np.ndarray:
        """The values that the risk can take, but 0."""
        return np.arange(1, self.pieces + 1) / self.pieces

    def tails(self, n: int) -> pd.DataFrame:
        """For each ε: the share of samples whose risk is at least ε, and the bound (2)."""
        share = (self.risks[n][:, None] >= self.levels).mean(axis=0)
        bound = zero_error_tail(self.log_cardinal, n, self.levels)
        return pd.DataFrame({"epsilon": self.levels, "probability": share, "bound": bound})

    def means(self) -> pd.DataFrame:
        """For each n: the mean risk, its standard error, and the bound (3)."""
        rows = [
            (n, *Estimate.of(r), float(zero_error_mean(self.log_cardinal, n))) for n, r in self.risks.items()
        ]
        return pd.DataFrame(rows, columns=["n", "risk", "se", "bound"])


def exercise3(
    pieces: int = 8, sizes: tuple[int, ...] = (4, 8, 16, 24, 32, 48), replicates: int = 20_000, seed: int = 0
) -> Exercise3:
    """The zero-error case, with X uniform and Y = 1 always.

    The vote is then wrong in every empty cell, which makes it the worst of the classifiers that make no
    training error: the hardest case for the bounds.
    """
    check_count("pieces", pieces)
    risks = {}
    for n in sizes:
        _check_sizes(n, replicates)
        limits.check("cells (pieces × replicates)", pieces * replicates, MAX_DRAWS)
        x = seeds.rng(seed, "exercise 3", str(n)).random((replicates, n))
        risks[n] = Histogram.fit(x, np.ones(x.shape, dtype=bool), pieces).risk(np.ones(pieces))
    return Exercise3(pieces, risks)
