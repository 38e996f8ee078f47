"""Upper bounds on the expected excess risk, and the cases in which that expectation is not a number.

Equation numbers are those of Mourtada, "Apprentissage statistique, estimation de densité et prédiction
linéaire". The penalty is λ‖θ‖² on the mean loss, and the prior is N(0, τ²I).
"""

import math
from functools import lru_cache
from pkgutil import resolve_name
from typing import Literal

import numpy as np

from compare.keys import choice
from compare.methods.catalog import CATALOG
from compare.methods.record import Theory
from compare.scenarios.law import Law
from compare.scenarios.responses import Regression
from compare.scenarios.sequences import Sequential
from compare.theory.minimax import inverse_moments, minimax_kl_risk
from condmodel.errors import InputError
from condmodel.families import Family
from condmodel.prefixes import usual_smoothing

Status = Literal["finite", "infinite", "undefined", "no-variance"]


def logistic_smp_bound(n: int, d: int, B: float, R: float) -> float:
    """(35): for ‖X‖ ≤ R and λ = R²/(n+1), over the ball of radius B."""
    return (3 * d + (B * R) ** 2) / n


def ridge_smp_bound(n: int, d: int, B: float, R: float) -> float:
    """Its counterpart for the Gaussian model with unit noise."""
    return (1.25 * d + (B * R) ** 2) / (n + 1)


@lru_cache(maxsize=128)
def leverage_bound(law: Law, n: int) -> float:
    """(32), which is (28) for the Gaussian model: −E log(1 − h), or twice the minimax risk (30)."""
    return 2 * minimax_kl_risk(law.design, n).value


def mixture_regret_bound(family: Family, d: int, B: float, tau: float, squared_norms: float) -> float:
    """How far the cumulative loss of the Bayes predictives can exceed that of any θ with ‖θ‖ ≤ B.

    It holds for every sequence whose Σ‖xᵢ‖² is `squared_norms`, which may be an array of running sums:

        B²/(2τ²) + (dK/2)·log(1 + c·τ²·Σ‖xᵢ‖²/d),

    where θ has K columns, and cK bounds the trace of the loss's curvature, which is largest at zero.
    """
    outputs = family.outputs
    c = np.trace(family.curvature(np.zeros(outputs))) / outputs
    return B**2 / (2 * tau**2) + d * outputs / 2 * np.log1p(c * tau**2 * squared_norms / d)


def aioli_regret_bound(rounds: int, d: int, B: float, R: float) -> float:
    """The regret of AIOLI against the ball of radius B, for ‖x‖ ≤ R (Jézéquel, Gaillard and Rudi)."""
    width = d * (1 + B * R)
    return width * math.log1p(rounds * (B * R) ** 2 / (8 * width)) + 1


def mixture_bound(law: Law, n: int, lam: float | None, tau: float | None) -> float | None:
    """The regret bound, divided among the n + 1 rounds."""
    if not tau or math.isinf(tau) or law.family.response == "count":
        return None
    return float(mixture_regret_bound(law.family, law.d, law.B, tau, (n + 1) * law.R**2) / (n + 1))


def aioli_bound(law: Law, n: int, lam: float | None, tau: float | None) -> float | None:
    """Likewise, for two classes and a bounded design."""
    return aioli_regret_bound(n + 1, law.d, law.B, law.R) / (n + 1) if _binary(law) and law.bounded else None


def smp_bound(law: Law, n: int, lam: float | None, tau: float | None) -> float | None:
    """(32) without a penalty, and (35) or its counterpart with one."""
    if lam is None or n < 1:
        return None
    real = law.family.quadratic
    if lam == 0 and real:
        value = leverage_bound(law, n)
        return value if math.isfinite(value) else None
    # A larger λ than the theorem's is the theorem's for a larger R, which bounds ‖X‖ all the same.
    R = math.sqrt(lam * (n + 1))
    if law.bounded and R >= law.R * (1 - 1e-9) and (real or _binary(law)):
        return (ridge_smp_bound if real else logistic_smp_bound)(n, law.d, law.B, R)
    return None


def mixture_regret(law: Law, n: int, lam: float | None, tau: float | None) -> float | None:
    """The bound in expectation is that on the regret of one more round, divided among the rounds."""
    each = mixture_bound(law, n - 1, lam, tau)
    return None if each is None else n * each


def aioli_regret(law: Law, n: int, lam: float | None, tau: float | None) -> float | None:
    each = aioli_bound(law, n - 1, lam, tau)
    return None if each is None else n * each


def smp_regret(law: Law, n: int, lam: float | None, tau: float | None) -> float | None:
    """The sum of each round's bound, where λ falls as 1/(t+1). So the rows must be independent.

    With no rows, two classes get ½ each, which costs log 2 at most.
    """
    if not lam or isinstance(law, Sequential) or (last := smp_bound(law, n, lam, tau)) is None:
        return None
    if law.family.quadratic:
        return last * (n + 1) * float(np.sum(1 / np.arange(1, n + 1)))
    return math.log(2) + last * n * float(np.sum(1 / np.arange(1, n)))


def bound(
    kind: str | Theory, law: Law, n: int, lam: float | None = None, tau: float | None = None
) -> float | None:
    """The bound on the excess risk of the method named `kind`, or None where no theorem's assumptions hold.

    The method must have no intercept, no scaling and the law's own noise scale. λ and τ must not have been
    learnt from the sample, and AIOLI must have been given the law's B and R.
    """
    path = _theory(kind).bound
    return resolve_name(path)(law, n, lam, tau) if path else None


def quantile_bound(
    kind: str | Theory, law: Law, n: int, level: float, lam: float | None = None, tau: float | None = None
) -> float | None:
    """What the excess risk stays under with probability `level`, or None. The conditions are `bound`'s."""
    path = _theory(kind).tail
    return resolve_name(path)(law, n, lam, tau, level) if path else None


def shifted_bound(
    law: Law, n: int, lam: float | None, tau: float | None, level: float | None = None
) -> float | None:
    """For the shifted mixture at its usual μ: on the mean, or at a `level`, which needs a bounded design."""
    mean = mixture_bound(law, n, lam, tau)
    if mean is None or law.classes is None or not (level is None or law.bounded):
        return None
    mu = usual_smoothing(n, law.d * law.family.outputs)
    return 2 * mean + _deviation(n, math.log(len(law.classes) / mu), level) - math.log1p(-mu)


def shifted_regret(law: Law, n: int, lam: float | None, tau: float | None) -> float | None:
    """Twice the progressive mixture's, and what each round's smoothing can cost."""
    plain = mixture_regret(law, n, lam, tau)
    if plain is None or law.classes is None:
        return None
    return 2 * plain - float(np.log1p(-usual_smoothing(np.arange(n), law.d * law.family.outputs)).sum())


def shifted_experts_bound(n: int, experts: int, log_ratio: float, level: float | None = None) -> float:
    """Likewise against the best of some experts, whose log probabilities differ by at most `log_ratio`."""
    return 2 * math.log(experts) / (n + 1) + _deviation(n, log_ratio, level)


def _deviation(n: int, log_ratio: float, level: float | None) -> float:
    if level is None:
        return 0.0
    if not 0 <= level < 1:
        raise InputError(f"level is a probability below 1, such as 0.99, not {level!r}.")
    return -2 * (1 + log_ratio) * math.log1p(-level) / (n + 1)


def mean_status(
    kind: str | Theory,
    law: Law,
    n: int,
    lam: float | None = None,
    *,
    fit_intercept: bool = False,
    learns_noise: bool = False,
) -> Status:
    """What theory says of the mean over samples of a method's risk, which no number of replicates can show.

    "undefined": the estimator fails to exist with positive probability. "infinite": it exists, and the mean
    is infinite. "no-variance": the mean is finite, and its standard error means nothing.
    """
    theory, rows = _theory(kind), n - fit_intercept
    unpenalised = theory.unpenalised or lam == 0
    moments = inverse_moments(law.design, rows) if rows > 0 else 0.0
    if not isinstance(law.response, Regression):
        if unpenalised or (theory.basis_free and moments == 0):
            return "undefined"
        # The risk of a fit that does not depend on the basis grows as the root of Tr(Σ̂⁻¹).
        return _from_moments(2 * moments) if theory.basis_free else "finite"
    # The risk is quadratic in the training noise.
    order = math.inf if theory.capped else law.response.noise.tail_index / 2
    if unpenalised and moments == 0:
        return "infinite" if theory.hedges and not learns_noise else "undefined"
    if unpenalised and not theory.hedges:
        order = min(order, moments)
    if learns_noise:
        # The risk grows as 1/σ̂², and σ̂² is small as often as a χ² variable is.
        freedom = rows - law.d * unpenalised
        if freedom < 1:
            return "undefined"
        order = min(order, 0.0 if _has_noiseless_rows(law) else freedom / 2)
    return _from_moments(order)


def _from_moments(order: float) -> Status:
    """The status of a risk whose moments are finite below this order."""
    return "infinite" if order <= 1 else "no-variance" if order <= 2 else "finite"


def _has_noiseless_rows(law: Law) -> bool:
    """Whether the law has an atom, as Grünwald and van Ommen's has: a whole sample may then fall on it."""
    if not law.design.degenerate:
        return False
    return bool(np.isinf(law.truth(law.points(64, np.random.default_rng(0))[0]).entropy).any())


def _binary(law: Law) -> bool:
    return law.classes is not None and len(law.classes) == 2


def _theory(kind: str | Theory) -> Theory:
    if isinstance(kind, Theory):
        return kind
    choice("The method", kind, CATALOG)
    return CATALOG[kind].theory
