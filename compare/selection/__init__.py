"""Model selection by penalisation, after Arlot's "Pénalisation ℓ0"."""

from compare.selection.exercises import exercise1, exercise2, exercise3
from compare.selection.histograms import (
    Histogram,
    finite_class_bound,
    root_penalty,
    zero_error_mean,
    zero_error_tail,
)
from compare.selection.nested import NestedCpRegressor, NestedMixtureRegressor
from compare.selection.penalties import choose, cp_penalty, slope_penalty, slope_variance
from compare.selection.projections import (
    Collection,
    Regressogram,
    Span,
    column_subsets,
    fourier,
    regressograms,
)
from compare.selection.subsets import SubsetRegressor

__all__ = [
    "Collection",
    "Histogram",
    "NestedCpRegressor",
    "NestedMixtureRegressor",
    "Regressogram",
    "Span",
    "SubsetRegressor",
    "choose",
    "column_subsets",
    "cp_penalty",
    "exercise1",
    "exercise2",
    "exercise3",
    "finite_class_bound",
    "fourier",
    "regressograms",
    "root_penalty",
    "slope_penalty",
    "slope_variance",
    "zero_error_mean",
    "zero_error_tail",
]
