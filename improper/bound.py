"""How far an approximate virtual fit's term of (34) can be from the exact one.

The term is log f_θ(y|x) − λ‖θ‖², at the minimiser of F + ℓ: the sample's penalised loss plus the virtual
point's. Lengths are in the norm of F's Hessian at some centre.

Write aᵢ for row i in these coordinates, wᵢ for its curvature at the base fit, and Rᵢ for the most that a unit
δ moves its log odds. The loss has |ℓ'''| ≤ ℓ'', so a move t in log odds changes a curvature by a factor
between e^−|t| and e^|t|. The same holds for softmax, with t the largest change in a difference of logits.

1. The Hessian from below. By Jensen's inequality, ∇²F(δ) ⪰ exp(−k‖δ‖)·I everywhere, where k is the largest
   eigenvalue of Σ wᵢRᵢaᵢaᵢ'. The penalty gives a second, constant lower bound m.
2. The Hessian from above. In a ball about the base fit, let w̄ᵢ bound row i's third derivative. There ‖∇²F(δ)
   − I‖ ≤ c‖δ‖, where c is the largest eigenvalue of Σ w̄ᵢRᵢaᵢaᵢ'. Outside it, wᵢ ≤ ¼ of the row's weight
   gives a ceiling.
3. The residual. After a step Δ taken with a gradient whose error is ε, the gradient of F + ℓ has a norm of at
   most r = ε + ‖βI − ∇²F‖·‖Δ‖, with the Hessian averaged along the step. Points 1 and 2 bound that with no
   new pass. For a Taylor polynomial, ε is the next derivative's bound over the ball, plus rounding.
4. The distance. Integrating point 1 along the segment to the minimiser puts it within e = min(s/(1 − ks),
   r/m) of δ, where s = r·exp(k‖δ‖). The same argument, applied to the residual measured before the step,
   gives a second bound, to which ‖Δ‖ is added.
5. The term. ℓ is convex, so at the minimiser it is at least ℓ(δ) − ‖∇ℓ‖e. F is convex and F + ℓ is least
   there, so it is at most ℓ(δ) + (‖∇ℓ‖ + r)e. Neither grows with the query's size. The penalty's change is
   bounded directly.
6. The probabilities. A log probability is one term less the log-sum-exp of all, so its error is at most the
   sum of two terms' errors. The labels of a query share `tol` accordingly.

The bound counts all float32 rounding, and the error of the whitening. It does not count the last digits of
float64 arithmetic. `tests/improper/test_bound.py` checks points 1 to 3 against the quantities that they
bound, and the other tests compare the results with literal refits.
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
