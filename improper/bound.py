"""How far an approximate virtual fit's term of (34) can be from the exact one.

The term is log f_θ(y|x) − λ‖θ‖², at the minimiser of F + ℓ: the sample's penalised loss plus the virtual
point's. Lengths are in the norm of F's Hessian at some centre. docs/smp.md has the proof.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

Number = float | np.ndarray
Real = TypeVar("Real", float, np.ndarray)


@dataclass(frozen=True)
class Convexity:
    """At distance t from the centre, F's Hessian is at least max(exp(−slope·t), floor) times the identity.

    A move of length t changes √λ‖θ‖ by at most penalty_rate·t.
    """

    slope: Number
    floor: Number
    penalty_rate: Number

    def gap(self, residual: Number, distance: Number) -> Any:
        """How far the minimiser can be from a point at this distance where ‖∇(F + ℓ)‖ ≤ residual."""
        return residual / np.fmax(np.exp(-self.slope * distance) - self.slope * residual, self.floor)

    def error(self, gap: Number, distance: Number, pull: Number, size: Number) -> Any:
        """The bound on the term's error, at a point where ‖∇F‖ and ‖∇ℓ‖ are at most `pull`.

        `size` is √λ‖θ‖ at the centre. NaN means that nothing is known.
        """
        rate = self.penalty_rate
        return gap * (pull + 2 * rate * size + rate**2 * (2 * distance + gap))
