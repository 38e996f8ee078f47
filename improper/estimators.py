"""SMP as scikit-learn estimators."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from condmodel import validation
from condmodel.blocks import map_blocks, row_blocks
from condmodel.coefficients import LinearEstimator
from condmodel.errors import InputError, positive
from condmodel.estimator import ConditionalClassifier, ConditionalRegressor
from condmodel.families import Softmax, log_softmax
from condmodel.kernelmap import Kernel
from condmodel.predictive import Categorical, Normal, Predictive, per_row
from condmodel.rounds import PlaysRounds, Rounds
from condmodel.validation import Sample
from condmodel.wald import PenalisedFit
from improper import rounds, tuning
from improper.classes.refits import Refitter
from improper.classes.whitened import Base, base_fit
from improper.coordinates import in_user_units
from improper.counts.solution import CountFit, checked_max_count
from improper.gaussian import GaussianFit

_LEAST_TOL = 1e-12  # below it, float64 rounding would break the promise
_FIT_TOL = 1e-9  # for the virtual fits that are shown
_BLOCK_CELLS = 2**19


@dataclass(frozen=True)
class VirtualFits:
    """θ^(x,y) of (33) in the user's units: the fit's linear predictor at x' is `coef @ x' + intercept`.

    Regression: `coef` is (..., rows, columns). Two classes: (rows, 2, columns), the log odds of
    `classes_[1]` under each virtual label. More classes: (rows, labels, classes, columns), the logits.
    `intercept` has the same shape, less the last axis.
    """

    coef: np.ndarray
    intercept: np.ndarray


class SMPClassifier(ConditionalClassifier, LinearEstimator, PlaysRounds):
    """SMP for the logistic and softmax models: Mourtada's (33) and (34).

    For each query x and label y, θ^(x,y) minimises (Σᵢ ℓᵢ(θ) + ℓ(θ; x, y))/(n+1) + λ‖θ‖². The probability
    of y is proportional to f(y | x, θ^(x,y))·exp(−λ‖θ^(x,y)‖²).

    With three or more classes, each has a column of W, and the penalty is 2λ‖W‖², so that two classes give
    (34). Weights multiply the ℓᵢ, n is their total, and the virtual point weighs 1. A numeric or theoretical
    λ penalises the intercept like the other coefficients.

    Args:
        lam: λ, "theory" for R²/(n+1), or "auto" to tune it on the training rows.
        x_bound: R. None takes the largest training norm, which carries no guarantee.
        classes: Every possible label, if the sample may lack some.
        calibrate: Multiply the log odds by a factor learnt by leaving rows out. That is no longer (34).
        fit_intercept: Add a constant column.
        standardize: Scale the columns, and centre them if there is an intercept.
        tol: A bound on the error of each predicted log probability.
        kernel: "matern", "additive" or a function k(A, B), whose norm is then ‖θ‖. None is the linear model.

    Attributes:
        classes_: The labels, sorted.
        coef_: The slopes of the fit to the training rows alone, and `intercept_` its intercept.
        kernel_: The kernel used, as a function of the scaled columns, or None.
        lam_: The λ used.
        calibration_: The factor on the log odds; 1 unless `calibrate`.
    """

    honours = ("sample_weight", "offset")

    def __init__(
        self,
        lam: float | str = "auto",
        x_bound: float | None = None,
        classes: ArrayLike | None = None,
        calibrate: bool = False,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-5,
        kernel: str | Kernel | None = None,
    ) -> None:
        self.lam = lam
        self.x_bound = x_bound
        self.classes = classes
        self.calibrate = calibrate
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.kernel = kernel
        self.tol = tol

    def _fit(self, sample: Sample) -> None:
        """Settle λ and make the base fit, from which every virtual fit starts."""
        self._checked_tol()
        if self.calibrate not in (True, False):
            raise InputError(f"calibrate must be True or False, not {self.calibrate!r}.")
        problem = tuning.settle(self._posed(sample, self.lam), self.lam, self.x_bound)
        self.refitter_ = Refitter(Base.of(problem, found := base_fit(problem)))
        self.lam_, self._coefficients = problem.lam, PenalisedFit.of(problem)
        self.calibration_ = tuning.calibration(problem, found) if self.calibrate else 1.0

    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Categorical:
        """The predicted law of the label, for each row of X."""
        return Categorical(log_softmax(self.calibration_ * self._terms(X, offset)), self.classes_)

    def leverage(self, X: ArrayLike, offset: ArrayLike | None = None) -> np.ndarray:
        """The logarithm of the normaliser of (34) at each row of X, whose mean is the bound (28)."""
        queries = self._queries(X)
        return logsumexp(self._terms(queries, self._checked_offset(offset, len(queries))), axis=1)

    def virtual_fits(self, X: ArrayLike, offset: ArrayLike | None = None) -> VirtualFits:
        """θ^(x,y) for each row of X and each of `classes_`, refined as if `tol` were 1e-9."""
        queries, C = self._queries(X), len(self.classes_)
        shifts = self._checked_offset(offset, len(queries))
        design, centre = self.refitter_.base.problem.design, self.refitter_.base.problem.centre

        def fits(block: slice) -> np.ndarray:
            shift = 0.0 if shifts is None else shifts[block]
            return self.refitter_.refit(design.matrix(queries[block]), _FIT_TOL, 1, shift)[1]

        theta = np.concatenate(map_blocks(fits, self._blocks(queries)))
        slopes, intercepts = (a.swapaxes(0, 1) for a in in_user_units(design, queries, theta.swapaxes(0, 1)))
        if C == 2:
            return VirtualFits(slopes[..., 0], intercepts[..., 0] + centre)
        contrasts = Softmax(C).contrasts
        return VirtualFits((slopes @ contrasts).swapaxes(-1, -2), intercepts @ contrasts)

    def _learns(self) -> bool:
        return super()._learns() or self.calibrate

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        problem = tuning.settle(self._pose(past, reduce=False), self.lam, self.x_bound)
        factor = tuning.calibration(problem) if self.calibrate else 1.0
        return rounds.of_classes(Rounds.of(problem, ahead, self.lam), factor, self._checked_tol())

    def _checked_tol(self) -> float:
        if positive("tol", self.tol) < _LEAST_TOL:
            raise InputError(f"tol must be at least {_LEAST_TOL:g}, which is as far as float64 can keep it.")
        return self.tol

    def _blocks(self, queries: np.ndarray) -> list[slice]:
        return row_blocks(len(queries), self.refitter_.cells, cells=_BLOCK_CELLS)

    def _terms(self, queries: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """The logarithms of the numerators of (34), (rows, classes)."""
        design, tol = self.refitter_.base.problem.design, self._checked_tol() / max(self.calibration_, 1)
        if (few := self.refitter_.few_terms(queries, tol, offset)) is not None:
            return few

        # Until glibc has freed one array this large, it hands each block's workspace back to the system,
        # and the page faults then take a third of the time on small samples. The array is never touched.
        np.empty(2 * _BLOCK_CELLS)

        def terms(block: slice) -> np.ndarray:
            shift = 0.0 if offset is None else offset[block]
            return self.refitter_.refit(design.matrix(queries[block]), tol, len(queries), shift)[0]

        return np.concatenate(map_blocks(terms, self._blocks(queries)))


class SMPRegressor(ConditionalRegressor, LinearEstimator, PlaysRounds):
    """SMP for numbers, in closed form (Mourtada's (31) and its ridge form), and for counts, by (34).

    At λ = 0 the Gaussian prediction is N(θ̂'x, σ²(1+q)²) with q = x'(X'X)⁻¹x, and its variance is
    infinite outside the span of the training rows.

    For counts, `max_count="auto"` follows the virtual fits to twice the largest training count, or further if
    the query's exposure or its own law calls for it. Larger counts share the last fit, so that none has
    probability zero. Ranges of one, two and six times the largest count differed in held-out loss by at most
    0.3%. Each log numerator is within 10⁻⁶, and counts may reach 10⁹.

    Args:
        lam: λ of (33), "theory" for R²/(n+1), or "auto" to tune it on the training rows.
        x_bound: R. None takes the largest training norm, which carries no guarantee.
        noise_scale: σ, or "auto" to estimate it from the training rows.
        fit_intercept: Add a constant column, and centre y.
        standardize: Scale the columns, and centre them if there is an intercept.
        family: "gaussian", "poisson" or "negative-binomial", whose dispersion is `noise_scale` squared.
        max_count: Counts are normalised over 0, …, `max_count`. "auto" reaches past the training counts, and
            leaves a tail beyond.
        kernel: "matern", "additive" or a function k(A, B), whose norm is then ‖θ‖. None is the linear model.

    Attributes:
        coef_: The slopes of the fit to the training rows alone, and `intercept_` its intercept.
        kernel_: The kernel used, as a function of the scaled columns, or None.
        lam_: The λ used.
        noise_scale_: The σ used.
    """

    honours = ("sample_weight", "offset")
    _scans_queries = True

    def __init__(
        self,
        lam: float | str = "auto",
        x_bound: float | None = None,
        noise_scale: float | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        family: str = "gaussian",
        max_count: int | str = "auto",
        kernel: str | Kernel | None = None,
    ) -> None:
        self.lam = lam
        self.x_bound = x_bound
        self.noise_scale = noise_scale
        self.family = family
        self.max_count = max_count
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.kernel = kernel

    def _fit(self, sample: Sample) -> None:
        """Settle λ and σ, and make the base fit."""
        family = self._family()
        if family.response != "count" and not family.quadratic:
            raise InputError(
                f"SMP has no form for the {self.family} family. Write it for improper.SMP(model)."
            )
        max_count = None if family.quadratic else checked_max_count(self.max_count, sample.y)
        problem = tuning.settle(self._posed(sample, self.lam), self.lam, self.x_bound, self.noise_scale)
        self._coefficients = kept = PenalisedFit.of(problem, self.noise_scale == "auto")
        self.lam_, self.noise_scale_ = problem.lam, problem.noise_scale
        if kept.problem is not problem:
            problem = replace(problem, upper=kept.problem.upper)
        self.solution_: GaussianFit | CountFit = (
            GaussianFit.fit(problem) if family.quadratic else CountFit.fit(problem, max_count)
        )

    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Predictive:
        """The predicted law of the response, for each row of X."""
        if isinstance(self.solution_, CountFit):
            return self.solution_.predict(validation.matrix(X), offset)
        return Normal(*self.solution_.predict(X))

    def leverage(self, X: ArrayLike, offset: ArrayLike | None = None) -> np.ndarray:
        """The logarithm of the normaliser at each row of X, whose mean is (28): log(1 + q) at λ = 0."""
        queries = self._queries(X)
        if isinstance(self.solution_, CountFit):
            return self.solution_.predict(queries, self._checked_offset(offset, len(queries))).log_normaliser
        return self.solution_.log_normaliser(queries)

    def virtual_fits(self, X: ArrayLike, y: ArrayLike, offset: ArrayLike | None = None) -> VirtualFits:
        """θ^(x,y) for each row of X, with virtual responses y: a number, or of shape (..., rows)."""
        queries = self._queries(X)
        shift, responses = self._checked_offset(offset, len(queries)), per_row("y", y, len(queries))
        if isinstance(self.solution_, CountFit):
            validation.check_counts(responses.ravel())
            return VirtualFits(*self.solution_.refit(queries, shift, responses))
        theta = self.solution_.refit(queries, responses - (0 if shift is None else shift))
        slopes, intercepts = in_user_units(self.solution_.design, queries, theta[..., None])
        return VirtualFits(slopes[..., 0], intercepts[..., 0] + self.solution_.centre)

    def _plays_rounds(self) -> bool:
        return super()._plays_rounds() and self._family().quadratic

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        problem = tuning.settle(self._pose(past, reduce=False), self.lam, self.x_bound, self.noise_scale)
        return rounds.of_numbers(Rounds.of(problem, ahead, self.lam))
