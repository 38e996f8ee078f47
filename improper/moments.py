"""∇F(δ) of the logistic model with no pass over the rows: its Taylor polynomial, from the rows' moments.

    ∇F(δ) ≈ ∇F(0) + δ + Σₖ Σᵢ ℓᵢ⁽ᵏ⁺¹⁾ aᵢ (aᵢ'δ)ᵏ / k!,   k = 2, …, degree.

The aᵢ are the whitened rows. Up to the fifth, each derivative of the loss is at most the second in size.
So the remainder is at most ‖δ‖ᵐ/m! times the largest eigenvalue of Σ envelope·‖a‖ᵐ⁻¹·aa', m = degree + 1.
"""

import math
from collections import Counter
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from condmodel.blocks import row_blocks
from improper.base import Base, largest_eigenvalue, whitened_rows
from improper.gradients import Source

DEGREES = (2, 3)


def terms(d: int, degree: int) -> int:
    """How many monomials in d variables have a degree from 2 to `degree`."""
    return math.comb(d + degree, degree) - d - 1


def _monomials(x: np.ndarray, degree: int) -> np.ndarray:
    """Those monomials of each column of x, (terms, columns), by degree and then in lexicographic order."""
    d = len(x)
    table, lower, end = np.empty((terms(d, degree), x.shape[1])), np.ascontiguousarray(x), 0
    factors = lower
    for k in range(1, degree):
        first = end
        for j in range(d):
            count = math.comb(d - j + k - 1, k)  # of degree k in the variables from j on: the last ones
            np.multiply(lower[-count:], factors[j], out=table[end : end + count])
            end += count
        lower = table[first:end]
    return table


@cache
def _factorials(d: int, degree: int) -> np.ndarray:
    """The product of the factorials of each monomial's exponents."""
    monomials = (m for k in range(2, degree + 1) for m in combinations_with_replacement(range(d), k))
    return np.array([math.prod(map(math.factorial, Counter(m).values())) for m in monomials])


def _blocks(columns: int, count: int) -> list[slice]:
    return row_blocks(columns, count, cells=max(2**17, 128 * count))


def taylor(base: Base, degree: int) -> Source:
    """The polynomial of this degree. Building it costs about as much as one use of it for each row."""
    d = len(base.theta)
    count, quadratic = terms(d, degree), terms(d, 2)
    coefficients, spread = np.zeros((d, count)), np.zeros((d, d))
    for rows, maps, reach, envelope in whitened_rows(base.problem, base.whitener, base.eta, base.radius):
        a, second = maps[:, 0].T, base.family.curvature(base.eta[rows])[:, 0, 0]
        third, fourth = a * (second * np.tanh(-base.eta[rows, 0] / 2)), a * (second * (1 - 6 * second))
        spread += (a * (envelope[:, 0, 0] * reach**degree)) @ a.T
        for some in _blocks(len(second), count):
            table = _monomials(a[:, some], degree)
            coefficients[:, :quadratic] += third[:, some] @ table[:quadratic].T
            coefficients[:, quadratic:] += fourth[:, some] @ table[quadratic:].T
    coefficients /= _factorials(d, degree)
    remainder = largest_eigenvalue(spread) / math.factorial(degree + 1)

    def gradient(delta: np.ndarray) -> np.ndarray:
        total = delta + base.gradient[:, None]
        for fits in _blocks(delta.shape[1], count):
            total[:, fits] += coefficients @ _monomials(delta[:, fits], degree)
        return total

    def error(distance: np.ndarray) -> np.ndarray:
        inside = distance * (base.defect + remainder * distance**degree)
        return np.where(distance <= base.radius, inside, np.inf)

    return Source(gradient, error)
