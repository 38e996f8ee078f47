"""∇F(δ) of the logistic model with no pass over the rows: its Taylor polynomial, from the rows' moments.

    ∇F(δ) ≈ ∇F(0) + δ + Σₖ Σᵢ ℓᵢ⁽ᵏ⁺¹⁾ aᵢ (aᵢ'δ)ᵏ / k!,   k = 2, …, degree.

The aᵢ are the whitened rows. With m = degree + 1, the remainder in the base fit's ball is at most ‖δ‖ᵐ/m!
times the largest eigenvalue of Σ sup|ℓ⁽ᵐ⁺¹⁾|·‖a‖ᵐ⁻¹·aa'. With w = ℓ'' and μ = tanh(predictor/2),

    ℓ⁽³⁾ = −wμ,   ℓ⁽⁴⁾ = w(3μ² − 1)/2,   ℓ⁽⁵⁾ = −wμ(3μ² − 2).
"""

import math
from collections import Counter
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from condmodel.blocks import row_blocks
from improper.classes.gradients import ROUNDOFF, GradientSource
from improper.classes.whitened import Base, largest_eigenvalue, whitened_rows

DEGREES = (2, 3)


def terms(d: int, degree: int) -> int:
    """How many monomials in d variables have a degree from 2 to `degree`."""
    return math.comb(d + degree, degree) - d - 1


@cache
def _recipe(d: int, degree: int) -> list[tuple[int, slice, slice]]:
    """How to extend a table that starts with the d variables: variable × some rows gives other rows.

    The monomials that start with variable j are that variable times the last ones of the degree below.
    """
    steps, end = [], d
    for k in range(1, degree):
        below = end
        for j in range(d):
            count = math.comb(d - j + k - 1, k)
            steps.append((j, slice(below - count, below), slice(end, end + count)))
            end += count
    return steps


def _monomials(x: np.ndarray, degree: int, dtype: type) -> np.ndarray:
    """Those monomials of each column of x, (terms, columns), by degree and then in lexicographic order."""
    d = len(x)
    table: np.ndarray = np.empty((d + terms(d, degree), x.shape[1]), dtype)
    table[:d] = x
    for variable, factors, products in _recipe(d, degree):
        np.multiply(table[factors], table[variable], out=table[products])
    return table[d:]


@cache
def _factorials(d: int, degree: int) -> np.ndarray:
    """The product of the factorials of each monomial's exponents."""
    monomials = (m for k in range(2, degree + 1) for m in combinations_with_replacement(range(d), k))
    return np.array([math.prod(map(math.factorial, Counter(m).values())) for m in monomials])


def _blocks(columns: int, count: int) -> list[slice]:
    return row_blocks(columns, count, cells=max(2**18, 256 * count))


def _relative_size(order: int, eta: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """A bound on |ℓ⁽⁴⁾|/w or |ℓ⁽⁵⁾|/w, for as long as the predictor is within `shift` of `eta`."""
    ends = np.tanh(np.stack([np.maximum(np.abs(eta) - shift, 0), np.abs(eta) + shift]) / 2)
    if order == 4:
        return np.abs(3 * ends**2 - 1).max(axis=0) / 2
    return np.minimum(ends[1] * np.abs(3 * ends**2 - 2).max(axis=0), 1)


def taylor(base: Base, degree: int) -> GradientSource:
    """The polynomial of this degree. Building it costs about as much as one use of it for each row."""
    d = len(base.theta)
    count, quadratic = terms(d, degree), terms(d, 2)
    coefficients, spread = np.zeros((d, count)), np.zeros((d, d))
    for rows, maps, reach, envelope in whitened_rows(base):
        a, second = maps.T, base.family.curvature(base.eta[rows])[:, 0, 0]
        weighted = base.problem.weigh(second, rows)
        third, fourth = a * (weighted * np.tanh(-base.eta[rows, 0] / 2)), a * (weighted * (1 - 6 * second))
        largest = envelope * _relative_size(degree + 2, base.eta[rows, 0], reach * base.radius)
        spread += (a * (largest * reach**degree)) @ a.T
        for some in _blocks(len(second), count):
            table = _monomials(a[:, some], degree, np.float64)
            coefficients[:, :quadratic] += third[:, some] @ table[:quadratic].T
            coefficients[:, quadratic:] += fourth[:, some] @ table[quadratic:].T
    coefficients /= _factorials(d, degree)
    remainder = largest_eigenvalue(spread) / math.factorial(degree + 1)
    # The polynomial is evaluated in float32. The monomials of degree k have a norm of ‖δ‖ᵏ at most.
    short, rounding = coefficients.astype(np.float32), (count + 8) * ROUNDOFF
    of_squares, of_cubes = (rounding * np.linalg.norm(part) for part in np.hsplit(coefficients, [quadratic]))

    def gradient(delta: np.ndarray) -> np.ndarray:
        total = delta + base.gradient[:, None]
        inside = delta * (
            np.einsum("jb,jb->b", delta, delta) < base.radius**2
        )  # beyond, higher terms mislead
        for fits in _blocks(delta.shape[1], count):
            total[:, fits] += short @ _monomials(inside[:, fits], degree, np.float32)
        return total

    def error(distance: np.ndarray) -> np.ndarray:
        higher = of_squares + distance * of_cubes + remainder * distance ** (degree - 1)
        inside = distance * (base.defect + distance * higher)
        return np.where(distance < base.radius * (1 - 1e-12), inside, np.inf)

    return GradientSource(gradient, error)
