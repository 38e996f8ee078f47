"""The normaliser of (27) over a list of values or a grid, and the checks that it is right.

On a grid, half of the points measure the error of the integral. Beyond each end, virtual fits at points
ever four times farther bound the mass left out, and show whether the normaliser diverges.

For counts, the list is the range of y in (27), and the numerator must have died out at its ends. Over all
counts it can rise again: at an x outside the convex hull of the sample, a Poisson model fits a huge virtual
count almost exactly. A proper prior stops that in the end; under a flat one the normaliser diverges.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from condmodel import limits
from condmodel.errors import FitError, InputError
from condmodel.usermodel.model import UserModel
from improper.usermodel.fit import BaseFit
from improper.usermodel.grid import SplineDensity

MIN_GRID, MAX_SUPPORT = 11, 100_000
_PROBES = 12


def read_support(
    model: UserModel, support: ArrayLike | None, classes: np.ndarray | None
) -> np.ndarray | None:
    """The sorted values of y at which virtual fits are made, or None if each query is to find its own."""
    site = model.program.site
    if model.values is not None:
        if support is not None and not np.array_equal(np.unique(np.asarray(support)), np.asarray(classes)):
            raise InputError(f"support must be all of {np.asarray(classes).tolist()}, or None.")
        return model.values.astype(float)
    example = "range(0, 100)" if model.discrete else "np.linspace(low, high, 200)"
    if support is None:
        return None
    limits.check("values in support", len(support) if isinstance(support, range) else 0, MAX_SUPPORT)
    values = np.asarray(support)
    if values.ndim != 1 or not values.size or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"support must be a list of finite numbers, such as {example}.")
    values = np.unique(values).astype(float)
    limits.check("values in support", len(values), MAX_SUPPORT)
    if model.discrete and not np.array_equal(
        values, np.arange(round(values[0]), round(values[0]) + len(values))
    ):
        raise InputError(f"{site!r} is discrete, so support must be consecutive integers, such as {example}.")
    if not model.discrete and len(values) < MIN_GRID:
        raise InputError(f"{site!r} is continuous, so support must be a grid of {MIN_GRID} points or more.")
    return values


def log_numerators(
    base_fit: BaseFit, X: np.ndarray, y: np.ndarray, last: np.ndarray | float = np.inf
) -> np.ndarray:
    """The log of f(y | x) π^(1/(n+1)) at θ^(x,y), for each row and its y; −∞ where y is impossible.

    A y above `last` takes the fit at `last`.
    """
    found = base_fit.screen(X, y)
    result, possible = np.full(len(y), -np.inf), found.allowed
    if possible.any():
        X, y, fitted = X[possible], y[possible], np.minimum(y, last)[possible]
        z, _, log_weight, _ = base_fit.refit(X, fitted, found.fixed[possible])
        if (past := y > fitted).any():
            here, there = (base_fit.at("log_prob", X[past], at[past], z[past]) for at in (y, fitted))
            log_weight[past] += here - there
        result[possible] = log_weight
    return result


def tabulate(base_fit: BaseFit, X: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log numerators, (rows, values), and each row's log normaliser, which is checked against tol."""
    model, tol = base_fit.objective.model, base_fit.tol
    table = log_numerators(base_fit, X.repeat(len(values), axis=0), np.tile(values, len(X))).reshape(
        len(X), -1
    )
    impossible = np.isinf(table).all(axis=1, keepdims=True) if model.discrete else np.isinf(table)
    if impossible.any():
        raise InputError(
            f"support holds {values[impossible.any(axis=0).argmax()]:g}, which {model.program.site!r} "
            "cannot take. Keep it strictly inside the range of y; near 0, np.geomspace suits."
        )
    log_total = logsumexp(table, axis=1) if model.discrete else SplineDensity(values, table).log_total
    if model.values is not None:
        return table, log_total
    for side, edge in ((-1, 0), (1, -1)):
        share = _share_beyond(base_fit, X, values, side, table[:, edge] - log_total, log_total)
        if not (share <= tol / 2).all():
            raise FitError(
                f"support cuts off mass {'above' if side > 0 else 'below'} y = {values[edge]:g}: roughly "
                f"{share.max():.1g} times what it keeps, at {show(X[share.argmax()])}. "
                f"Leave it out, extend it, or raise tol from {tol:g}."
            )
    if not model.discrete:
        half = np.unique([*range(0, len(values), 2), len(values) - 1])
        error = np.abs(SplineDensity(values[half], table[:, half]).log_total - log_total) / 5
        if not (error <= tol / 2).all():
            raise FitError(
                f"support is too coarse: the log normaliser is unsure by {error.max():.2g} at "
                f"{show(X[error.argmax()])}. Use more points, or raise tol from {tol:g}."
            )
    return table, log_total


def show(x: np.ndarray) -> str:
    return f"x = {np.array2string(x, precision=4, threshold=8)}"


def diverges(x: np.ndarray) -> FitError:
    return FitError(
        f"SMP does not exist at {show(x)}: its normaliser diverges, as the numerator is not integrable in y. "
        "A noise scale with a flat or very wide prior does this, and so do flat priors on a count model with "
        "a `support`. Fix the scale, or give it a prior such as HalfNormal, and use proper priors throughout."
    )


def _share_beyond(
    base_fit: BaseFit,
    X: np.ndarray,
    values: np.ndarray,
    side: int,
    at_end: np.ndarray,
    log_total: np.ndarray,
) -> np.ndarray:
    """The mass past one end of `values` over the mass on them, taking it to be monotone between probes."""
    model = base_fit.objective.model
    discrete, adjacent_only = model.discrete, model.discrete and not model.flat
    end = values[-1] if side > 0 else values[0]
    spacing = 1.0 if discrete else abs(end - (values[-2] if side > 0 else values[1]))
    bound = base_fit.at("upper" if side > 0 else "lower", X, X[:, 0])[:, None]
    powers = 4.0 ** np.arange(_PROBES + 1)
    if discrete or np.isinf(bound).all():
        points = np.broadcast_to(end + side * spacing * powers, (len(X), len(powers)))
    else:
        points = bound + (end - bound) / powers / 4
    # With a refitted scale, the numerator falls by about e^(−n/2) before it levels off to 1/|y|.
    negligible = np.log(base_fit.tol) - (10 if adjacent_only else 30 + base_fit.objective.n)
    log_share, cell = np.full((2, len(X)), -np.inf)
    previous, height = np.full(len(X), end + side * discrete), at_end.copy()
    todo = np.flatnonzero(bound[:, 0] != end)
    for point in points.T:
        if not len(todo):
            break
        here = log_numerators(base_fit, X[todo], point[todo]) - log_total[todo]
        with np.errstate(divide="ignore", invalid="ignore"):
            log_width = np.log(np.abs(point - previous)[todo])
            log_share[todo] = np.logaddexp(log_share[todo], np.maximum(here, height[todo]) + log_width)
            growth, cell[todo] = here + log_width - cell[todo], here + log_width
        going = here + np.maximum(log_width, np.log(spacing)) > negligible
        if adjacent_only:
            going &= (here < height[todo]) & (log_share[todo] < np.log(base_fit.tol))
        previous, height[todo] = point, here
        todo, growth = todo[going], growth[going]
    if len(todo):
        if not (growth < -1e-3).all():
            raise diverges(X[todo[growth.argmax()]])
        log_share[todo] = np.logaddexp(log_share[todo], cell[todo] - np.log(np.expm1(-growth)))
    return np.exp(np.minimum(log_share, 50))
