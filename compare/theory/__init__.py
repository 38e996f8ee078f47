"""The theory of least squares under a random design.

It follows Mourtada, "Apprentissage statistique, estimation de densité et prédiction linéaire". The bounds of
its section 4, on SMP and on the mixture, are in `compare.bounds`.

A design is one of `compare.scenarios.designs`, or a matrix, which stands for the uniform law on its rows. A
mean comes as `Estimate(value, se)`. It is a closed form where there is one, with `se` 0, unless you pass
`replicates`.

- Statements about isotropic X are applied to the whitened design.
- `se` is NaN where the variance is infinite, and a bound is `None` where its assumptions are not known to
  hold.
- κ* of a matrix is the best of 64 local ascents, so it is a lower bound.
- The small-ball constants are known for Gaussian, sphere, leverage and Student designs, with α = 1.
"""

from compare.theory.constants import SmallBall, directional_kurtosis, norm_kurtosis, small_ball
from compare.theory.leastsquares import least_squares_risk, misspecified_bound, well_specified_bounds
from compare.theory.minimax import (
    gaussian_minimax_risk,
    leverage,
    minimax_kl_risk,
    minimax_kl_upper_bound,
    minimax_lower_bound,
    minimax_risk,
)
from compare.theory.sampling import Estimate
from compare.theory.spectra import (
    lower_tail_lower_bound,
    lower_tail_upper_bound,
    marchenko_pastur,
    oliveira_level,
    resolvent_lower_bound,
    resolvent_trace,
    small_ball_lower_bound,
    smallest_eigenvalues,
)

__all__ = [
    "Estimate",
    "SmallBall",
    "directional_kurtosis",
    "gaussian_minimax_risk",
    "least_squares_risk",
    "leverage",
    "lower_tail_lower_bound",
    "lower_tail_upper_bound",
    "marchenko_pastur",
    "minimax_kl_risk",
    "minimax_kl_upper_bound",
    "minimax_lower_bound",
    "minimax_risk",
    "misspecified_bound",
    "norm_kurtosis",
    "oliveira_level",
    "resolvent_lower_bound",
    "resolvent_trace",
    "small_ball",
    "small_ball_lower_bound",
    "smallest_eigenvalues",
    "well_specified_bounds",
]
