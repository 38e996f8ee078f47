"""Look for other modes of the last posterior. NUTS stays in the one where it starts."""

from collections.abc import Callable

import numpy as np

from bayesmix.sampler.laplace import laplace
from bayesmix.usermodel.centring import Derivatives
from condmodel.errors import FitError

_APART = 50  # a squared distance, in each mode's standard deviations, that NUTS does not cross
_NEGLIGIBLE = 7  # nats of evidence


@np.errstate(all="ignore")
def best_mode(
    derivatives: Derivatives, log_lik: Callable[[np.ndarray], np.ndarray], starts: np.ndarray
) -> np.ndarray | None:
    """The mode with the most mass if descent from `starts` finds several, else None.

    Raises FitError if another has mass too and predicts differently. Swapped labels predict alike.
    """
    value, gradient, hessian = derivatives(starts)
    sound = np.isfinite(value + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
    if _is_convex(hessian[sound]).all():
        return None
    modes = laplace(derivatives, starts[np.where(sound, np.arange(len(sound)), sound.argmax())])[0]
    value, gradient, hessian = derivatives(modes)
    finite = np.flatnonzero(np.isfinite(value + hessian.sum(axis=(1, 2))))
    found = [
        k
        for k in finite[_is_convex(hessian[finite])]
        if gradient[k] @ np.linalg.solve(hessian[k], gradient[k]) < 1
    ]
    loss = value + np.linalg.slogdet(hessian)[1] / 2
    if not found:
        return None
    best = min(found, key=loss.__getitem__)
    gaps = modes - modes[best]
    others = [k for k in found if min(gaps[k] @ hessian[j] @ gaps[k] for j in (k, best)) > _APART]
    for k in others:
        if loss[k] < loss[best] + _NEGLIGIBLE and np.sum(np.diff(log_lik(modes[[k, best]]), axis=0) ** 2) > 1:
            raise FitError(
                "The posterior has separate modes that predict differently, and NUTS cannot weigh one "
                "against another. Choose among them with narrower priors, or a constraint such as a sign."
            )
    return modes[best] if others else None


def _is_convex(hessians: np.ndarray) -> np.ndarray:
    return np.linalg.eigvalsh(hessians)[:, 0] > 0
