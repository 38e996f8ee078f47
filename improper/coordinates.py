"""Between a user's columns and the design's coordinates, for queries and their virtual fits."""

from collections.abc import Callable

import numpy as np

from condmodel.design import ColumnMap
from condmodel.errors import InputError

MAX_SQUARE = 1e200


def projection(design: ColumnMap, maps: np.ndarray, rows: int) -> Callable[[np.ndarray], np.ndarray]:
    """X ↦ maps @ design.matrix(X).T, for up to `rows` rows, with the scaling folded into `maps`."""
    if design.basis is not None or design.novelty:
        return lambda X: maps @ design.matrix(X).T
    slopes, constant = design.coefficients(maps.T)[0].T, maps[:, :1] * design.intercept
    # Subtracting a whole block is faster than broadcasting along short rows.
    centres = np.tile(design.centre, (rows, 1)) if design.centre.any() else None

    def project(X: np.ndarray) -> np.ndarray:
        product = slopes @ (X if centres is None else X - centres[: len(X)]).T
        if design.intercept:
            product += constant
        return product

    return project


def check_range(squares: np.ndarray) -> None:
    """Refuse queries whose squared lengths, in the norm of the inverse Hessian, are near overflow."""
    if not squares.max() < MAX_SQUARE:
        raise InputError("A query is over 1e100 standard deviations from the training rows. Check its units.")


def in_user_units(design: ColumnMap, X: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes (..., rows, columns, K) and intercepts, from θ (..., rows, d, K) fitted with each row of X."""
    slopes, intercepts = design.coefficients(theta)
    weights, scaled = design.weights_at(X), theta[..., design.first :, :]
    extra = np.zeros(slopes.shape[-2:])
    if design.basis is not None:
        # The last coordinate lies along what the query has outside the span of the training rows.
        outside = (X - design.centre) * weights
        outside -= outside @ design.basis @ design.basis.T
        norms = np.linalg.norm(outside, axis=1, keepdims=True)
        extra = (outside * weights / np.where(norms > 0, norms, 1))[:, :, None] * theta[..., -1:, :]
    if design.novelty:
        scaled = scaled if design.basis is None else design.basis @ scaled[..., :-1, :]
        extra = extra + (weights - design.weight)[..., None] * scaled
    return slopes + extra, intercepts - design.centre @ extra
