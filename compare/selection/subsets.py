"""Best-subset least squares as a scikit-learn estimator."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from compare.selection.penalties import choose, cp_penalty, finite, slope_variance
from compare.selection.reduction import reduce
from compare.selection.search import best_subsets, check_size
from condmodel.errors import InputError, check_count, positive
from condmodel.estimator import ConditionalRegressor
from condmodel.predictive import Normal
from condmodel.validation import Sample

CRITERIA = ("cp", "bic", "slope")


class SubsetRegressor(ConditionalRegressor):
    """Least squares with an intercept, on the subset of columns that minimises RSS/σ² + K·(size + 1).

    The search is exact. A subset never holds a column that its other columns span, so its size is its rank.

    - Of two proportional columns, the first is used. Subsets whose RSS agree to about eight digits may be
      taken for a tie. Offsets and units change nothing, beyond the digits that the input has already lost.
    - BIC uses Cp's σ². The form n log(RSS/n) + K·size can choose differently.
    - With no residual degree of freedom, or an exact fit that needs every column, an error asks for
      `noise_scale`. With an exact fit by fewer columns, the smallest such subset is chosen, `noise_scale_` is
      0, and `predict_dist` asks for a σ.
    - With at least as many columns as rows, the search is nearly exhaustive, and limited to 10⁸ subsets. The
      error says which `max_size` fits.

    Args:
        criterion: "cp" for K = 2, "bic" for K = log n, or "slope" for K = 2 with σ² by the slope heuristics.
        noise_scale: σ, or "auto": unless the criterion is "slope", σ² is then the RSS of all the columns over
            its residual degrees of freedom.
        constant: Another K than the criterion's.
        max_size: Consider only subsets of at most this many columns.
        max_seconds: Raise `FitError` if the search has not finished by then.
        progress: Report on standard error once a search has taken two seconds.

    Attributes:
        support_: The mask of the chosen columns.
        coef_: Their coefficients, with 0 for the others.
        intercept_: The intercept.
        noise_scale_: The σ that was used.
        rank_: The rank of the centred columns.
        subsets_: Row k is the mask of the best subset of size k, from 0 to the rank or `max_size`.
        rss_: The residual sum of squares of each of `subsets_`.
        criterion_: RSS/σ² + K·(size + 1) − n for each of `subsets_`. With K = 2 this is Mallows' Cp.
    """

    def __init__(
        self,
        criterion: str = "cp",
        noise_scale: float | str = "auto",
        constant: float | None = None,
        max_size: int | None = None,
        max_seconds: float | None = None,
        progress: bool = True,
    ) -> None:
        self.criterion = criterion
        self.noise_scale = noise_scale
        self.constant = constant
        self.max_size = max_size
        self.max_seconds = max_seconds
        self.progress = progress

    def _fit(self, sample: Sample) -> None:
        """Find the best subset of each size, and fit the one that the criterion prefers."""
        given = self._check_settings()
        rows, response = sample.X, sample.y
        n, p = rows.shape
        if n < 2:
            raise InputError("There is only 1 sample, and choosing columns needs at least 2.")
        check_size(n, p, self.max_size)
        problem = reduce(rows, finite("y", response))
        # Until the end, sums of squares are shares of the total, which neither overflow nor vanish.
        unit, rank = problem.length[-1], len(problem.basis)
        full = problem.fit(problem.basis)[1]
        if given is None and rank == n - 1:
            raise _needs_noise_scale(f"{p} columns and an intercept fit any {n} rows exactly")
        subsets = best_subsets(
            problem, p if self.max_size is None else self.max_size, self.max_seconds, self.progress
        )
        sizes = np.arange(len(subsets))
        rss = np.array([problem.fit(subset)[1] for subset in subsets])
        rss[rss <= problem.floor] = 0

        if given is not None:
            scale = given / unit
        elif full <= problem.floor:
            # If fewer columns fit exactly too, they are the choice at every small σ.
            if rank and rss[:rank].all():
                raise _needs_noise_scale("The columns fit y exactly")
            scale = 0.0
        elif self.criterion == "slope":
            scale = np.sqrt(slope_variance(np.r_[rss, full] / n, np.r_[sizes, rank] + 1, n))
        else:
            scale = np.sqrt(full / (n - rank - 1))
        usual = np.log(n) if self.criterion == "bic" else 2.0
        constant = usual if self.constant is None else self.constant
        chosen = choose(rss / n, cp_penalty(sizes + 1, n, scale, constant))

        self.subsets_, self.support_, self.rank_ = subsets, subsets[chosen].copy(), rank
        self.rss_, self.noise_scale_ = rss * unit**2, float(scale * unit) if given is None else given
        misfit = rss / scale**2 if scale**2 else np.where(rss > 0, np.inf, 0)
        self.criterion_ = misfit + constant * (sizes + 1) - n
        self.coef_ = problem.fit(self.support_)[0]
        self._mean = problem.mean
        self.intercept_ = float(problem.mean[-1] - problem.mean[:-1] @ self.coef_)

    def predict(self, X: ArrayLike, return_std: bool = False, offset: ArrayLike | None = None) -> Any:
        """The fitted mean, which exists even where the columns fit y exactly."""
        law = self._answer(
            X, offset, self._predict if return_std else lambda rows: Normal(self._fitted(rows), 1)
        )
        return (law.mean, np.sqrt(law.variance)) if return_std else law.mean

    def _fitted(self, X: np.ndarray) -> np.ndarray:
        """From centred columns, so that a large offset costs no digits."""
        return (X - self._mean[:-1]) @ self.coef_ + self._mean[-1]

    def _predict(self, X: np.ndarray) -> Normal:
        """The plug-in law N(fitted mean, σ²). It ignores the uncertainty of the choice and of the fit."""
        if not self.noise_scale_:
            raise _needs_noise_scale("The columns fit y exactly")
        return Normal(self._fitted(X), self.noise_scale_)

    def column_names(self) -> np.ndarray:
        """The names of all the columns: the frame's, or x0, x1, …. Index them with `support_`."""
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_") and self._encoder is not None:
            return np.asarray(self._encoder.names(), dtype=object)
        return np.asarray([f"x{j}" for j in range(len(self.coef_))])

    def path(self) -> pd.DataFrame:
        """One row for each size: its RSS, its criterion, whether it is the chosen one, and its columns."""
        names, sizes = self.column_names(), np.arange(len(self.subsets_))
        return pd.DataFrame(
            {
                "size": sizes,
                "rss": self.rss_,
                "criterion": self.criterion_,
                "chosen": sizes == self.support_.sum(),
                "columns": [names[subset].tolist() for subset in self.subsets_],
            }
        )

    def _check_settings(self) -> float | None:
        """Refuse a wrong setting, and return σ if it is given."""
        if self.criterion not in CRITERIA:
            raise InputError(f"criterion must be one of {', '.join(CRITERIA)}, not {self.criterion!r}.")
        if self.constant is not None:
            positive("constant", self.constant, or_zero=True)
        if self.max_size is not None:
            check_count("max_size", self.max_size, 0)
        if self.max_seconds is not None:
            positive("max_seconds", self.max_seconds)
        if self.noise_scale == "auto":
            return None
        if self.criterion == "slope":
            raise InputError(
                "The slope heuristics estimates σ. Leave noise_scale out, or use the criterion cp."
            )
        return positive("noise_scale", self.noise_scale, words=["auto"])


def _needs_noise_scale(reason: str) -> InputError:
    return InputError(
        f"{reason}, so the noise cannot be estimated. Give its standard deviation as noise_scale."
    )
