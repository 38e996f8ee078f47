"""`coef_`, `intercept_` and `summary()`: a linear estimator's coefficients, in the user's units and names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from condmodel.errors import InputError
from condmodel.estimator import ConditionalEstimator
from condmodel.families import Family
from condmodel.frames.encoder import Encoder
from condmodel.kernelled import with_kernel
from condmodel.kernelmap import NO_COEFFICIENTS, KernelMap
from condmodel.problem import Problem
from condmodel.validation import Sample

if TYPE_CHECKING:
    import pandas as pd

INTERCEPT = "(intercept)"
UNGROUPED = ", ignoring the groups"
_RATIOS = {"class": "odds_ratio", "count": "rate_ratio"}

# A linear map from slopes (..., columns, K) and intercepts (..., K) to terms (..., 1 + slopes, K).
Convert = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Intervals(NamedTuple):
    """Arrays that broadcast to (terms, contrasts). `unshrunk` is NaN where there is no such estimate."""

    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    kind: np.ndarray | str
    unshrunk: np.ndarray | None = None


class Coefficients(Protocol):
    """What an estimator knows of the coefficients of `Sample.X`."""

    def estimate(self, convert: Convert) -> np.ndarray:
        """(terms, K)."""

    def intervals(self, convert: Convert, contrasts: np.ndarray, level: float) -> Intervals:
        """For the terms times `contrasts`, which is (K, any)."""


@dataclass(frozen=True)
class Draws:
    """A posterior. On first use, `draw` gives slopes and intercepts, with draws along their first axis."""

    draw: Callable[[], tuple[np.ndarray, np.ndarray]]
    kind: str

    @cached_property
    def _drawn(self) -> tuple[np.ndarray, np.ndarray]:
        return self.draw()

    def estimate(self, convert: Convert) -> np.ndarray:
        return convert(*(part.mean(axis=0) for part in self._drawn))

    def intervals(self, convert: Convert, contrasts: np.ndarray, level: float) -> Intervals:
        terms = convert(*self._drawn) @ contrasts
        lower, upper = np.quantile(terms, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return Intervals(terms.std(axis=0, ddof=1), lower, upper, self.kind)


class LinearEstimator(ConditionalEstimator):
    """An estimator with coefficients, unless it has a kernel. A subclass's `_fit` sets `_coefficients`."""

    _coefficients: Coefficients
    kernel: Any = None
    # The most coefficients in a kernel's space: its directions × the family's outputs.
    _kernel_budget: ClassVar[int] = 1_000

    @property
    def coef_(self) -> np.ndarray:
        """The slopes, shaped as scikit-learn's. A column of levels has one for each but its first."""
        slopes = self._estimate()[1:].T
        return slopes if self._family().response == "class" else slopes[0]

    @property
    def intercept_(self) -> Any:
        """The linear predictor where every number is 0, and every column of levels is at its first."""
        intercepts = self._estimate()[0]
        return intercepts if self._family().response == "class" else float(intercepts[0])

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each coefficient: `estimate`, `se`, `lower`, `upper`, and the kind of `interval`.

        Classes add odds ratios, and counts rate ratios. Three or more classes are each set against the first.

        A level is measured from its column's first: the first category, or the first text in sorted order.

        SMP's `estimate` is the penalised fit, before any calibration. Its "confidence" interval is Wald's for
        the unpenalised fit, whose estimate is `unshrunk`, stretched if need be to hold `estimate`. As in
        statsmodels it is Student's where σ is estimated, and with `groups` cluster-robust, on one degree of
        freedom fewer than there are groups. Where Pearson's test finds a Poisson fit overdispersed, at the
        level 1%, it is a sandwich interval.

        Where the unpenalised fit does not exist or does not determine a coefficient, the interval is
        "credible": the normal approximation to the posterior, with the penalty as a known prior. With no
        penalty, or for a constant column, it is unbounded.

        The mixture gives the mean and the central credible interval of the posterior given all the rows, with
        a tuned prior taken as known.
        """
        return coefficient_table(self, level)

    def _posed(self, sample: Sample, strength: float | str) -> Problem:
        """The unpenalised problem, in the kernel's space if there is one. `strength` is the given λ or τ."""
        self.kernel_ = None
        if self.kernel is None:
            return self._pose(sample)
        learns_noise = getattr(self, "noise_scale", None) == "auto"
        problem = with_kernel(
            self._pose(sample, reduce=None),
            self.kernel,
            strength == "auto",
            learns_noise,
            self._kernel_budget,
        )
        self.kernel_ = cast(KernelMap, problem.design).kernel
        return problem

    def _estimate(self) -> np.ndarray:
        check_is_fitted(self)
        if self.kernel is not None:
            raise AttributeError(NO_COEFFICIENTS)
        return self._coefficients.estimate(_stacking(self._in_user_terms)) @ _logits(self._family())


def coefficient_table(
    estimator: LinearEstimator, level: float, encoder: Encoder | None = None, labels: Any = None
) -> "pd.DataFrame":
    """`estimator.summary()`. If it was fitted to the output of an `encoder`, in the terms of that's input."""
    import pandas as pd

    check_is_fitted(estimator)
    check_linear(estimator)
    if not 0 < level < 1:
        raise InputError(f"level is a probability between 0 and 1, such as 0.9, not {level}.")
    family, coefficients = estimator._family(), estimator._coefficients
    convert = _stacking(estimator._in_user_terms if encoder is None else encoder.contrasts)
    logits = _logits(family)
    contrasts = logits if family.outputs == 1 else logits[:, 1:] - logits[:, :1]
    estimate, found = (
        coefficients.estimate(convert) @ contrasts,
        coefficients.intervals(convert, contrasts, level),
    )
    columns: dict[str, Any] = {
        "estimate": estimate,
        "se": found.se,
        "lower": found.lower,
        "upper": found.upper,
    }
    if ratio := _RATIOS.get(family.response):
        with np.errstate(over="ignore"):
            ratios = np.exp([estimate, found.lower, found.upper])
        columns |= dict(zip([ratio, f"{ratio}_lower", f"{ratio}_upper"], ratios, strict=True))
    if found.unshrunk is not None:
        columns["unshrunk"] = found.unshrunk
    columns["interval"] = np.char.add(f"{100 * level:g}% ", found.kind)
    names = [INTERCEPT, *(estimator._term_names() if encoder is None else encoder.terms())]
    shown = slice(0 if estimator.fit_intercept or estimate[0].any() else 1, None)
    index = pd.Index(names[shown], name="term")
    if family.outputs > 1:
        first, *others = estimator.classes_ if labels is None else labels
        against = [f"{label} vs {first}" for label in others]
        index = pd.MultiIndex.from_product([against, index], names=["class", "term"])
    cells = {
        name: np.broadcast_to(values, estimate.shape)[shown].T.ravel() for name, values in columns.items()
    }
    return pd.DataFrame(cells, index=index)


def check_linear(estimator: Any) -> None:
    """Refuse an estimator, fitted or not, that will have no table of coefficients."""
    if not isinstance(estimator, LinearEstimator):
        raise InputError("Only SMP and the mixture, with no kernel, have a table of coefficients.")
    if estimator.kernel is not None:
        raise InputError(NO_COEFFICIENTS)


def _logits(family: Family) -> np.ndarray:
    return getattr(family, "contrasts", np.eye(1))


def _stacking(in_user_terms: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]) -> Convert:
    def convert(slopes: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        slopes, intercepts = in_user_terms(slopes, intercepts)
        return np.concatenate([intercepts[..., None, :], slopes], axis=-2)

    return convert
