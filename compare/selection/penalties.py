"""Choosing among models by penalised empirical risk (Arlot, "Pénalisation ℓ0", section 2.2).

Each function takes the empirical risks ‖Y − F̂ₘ‖²/n with the models on the last axis, so that many samples
are handled at once, and the dimension of each model.
"""

import numpy as np
from numpy.typing import ArrayLike

from condmodel.errors import InputError, positive


def finite(name: str, values: ArrayLike, length: int | None = None) -> np.ndarray:
    """`values` as an array of finite floats, whose last axis has this length if one is given."""
    try:
        array = np.asarray(values, dtype=float)
    except ValueError as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if not array.ndim or not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} must be a non-empty array with no NaN or infinity.")
    if length is not None and array.shape[-1] != length:
        raise InputError(f"{name} has shape {array.shape}; its last axis must have length {length}.")
    return array


def cp_penalty(dimensions: ArrayLike, n: int, noise_scale: float, constant: float = 2.0) -> np.ndarray:
    """pen(m) = Kσ²dim(Sₘ)/n. K = 2 is Mallows' Cp, and K = log n is BIC."""
    variance = positive("noise_scale", noise_scale, or_zero=True) ** 2
    return positive("constant", constant, or_zero=True) * variance * np.asarray(dimensions) / n


def choose(empirical_risks: ArrayLike, penalty: ArrayLike) -> np.ndarray:
    """The index of the model with the least penalised risk; the first, if several tie."""
    risks = finite("empirical_risks", empirical_risks)
    return (risks + finite("penalty", penalty, risks.shape[-1])).argmin(axis=-1)


def slope_variance(empirical_risks: ArrayLike, dimensions: ArrayLike, n: int) -> np.ndarray:
    """The estimate of σ² of Birgé and Massart's slope heuristics.

    Under the penalty C·dim/n the chosen dimension collapses as C passes σ². This is the exact C at which it
    falls to n/2 or below. The jump needs large models, so ℝⁿ itself, with no residual, is always a candidate.
    """
    risks = finite("empirical_risks", empirical_risks)
    sizes = finite("dimensions", dimensions, risks.shape[-1])
    small = sizes <= n / 2
    if not small.any():
        raise InputError(f"The slope heuristics needs a model of dimension at most n/2 = {n / 2:g}.")
    # A small model is chosen from the C at which it has overtaken every large one.
    overtaking = risks[..., small] * n / (n - sizes[small])
    for large in np.flatnonzero(~small):
        crossing = (risks[..., small] - risks[..., large, None]) * n / (sizes[large] - sizes[small])
        np.maximum(overtaking, crossing, out=overtaking)
    return overtaking.min(axis=-1)


def slope_penalty(empirical_risks: ArrayLike, dimensions: ArrayLike, n: int) -> np.ndarray:
    """Twice the minimal penalty, which needs no σ²."""
    return slope_variance(empirical_risks, dimensions, n)[..., None] * cp_penalty(dimensions, n, 1.0)
