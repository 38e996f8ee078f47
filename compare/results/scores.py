"""A table's scores besides the log loss: Brier score, AUC and calibration slope, or CRPS and coverage.

- The Brier score is the squared error of the second class's probability. With more classes it is the sum over
  all of them.
- AUC is the mean over splits. With more classes it is the mean of each against the rest.
- The calibration slope is that of a logistic regression of the outcome on the stated log odds, pooled over
  splits. With more classes it is that of the likeliest one.
- CRPS is exact for a normal law, and otherwise unbiased, from 64 draws a row.
- For counts, coverage and the calibration plot use the randomised probability integral transform, so that the
  true law is calibrated.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, logit

from compare.results.variance import shares, standard_error
from condmodel.errors import FitError
from condmodel.families import Logistic
from condmodel.fitting import newton
from condmodel.fitting.objective import Objective

LEVEL = 0.95  # of the central interval whose coverage is given
_SUREST = 1e-6  # a stated probability of 0 or 1 has no log odds

Rows = Mapping[str, np.ndarray]


def scores(heldout: Rows, n: int) -> dict[str, float]:
    """Each score that these held-out rows allow, and its standard error under the name with "_se"."""
    values = {name: heldout[name] for name in ("brier", "auc", "crps") if name in heldout}
    if np.isnan(heldout["observed"]).all():
        values["coverage"] = (np.abs(heldout["stated"] - 0.5) <= LEVEL / 2).astype(float)
    else:
        values["calibration_slope"] = _slope(heldout)
    found = {}
    for name, value in values.items():
        # A split that holds out one class alone has no AUC, whatever the method.
        among = ~np.isnan(value) if name == "auc" else slice(None)
        rows = {key: column[among] for key, column in heldout.items()}
        if len(value := value[among]):
            found[name], found[f"{name}_se"] = float(shares(rows) @ value), standard_error(value, rows, n)
    return found


def _slope(heldout: Rows) -> np.ndarray:
    """The logistic regression's slope of the outcomes on the stated log odds, plus each row's influence."""
    odds, observed, share = (
        logit(np.clip(heldout["stated"], _SUREST, 1 - _SUREST)),
        heldout["observed"],
        shares(heldout),
    )
    if not np.ptp(odds) > 1e-9:
        return np.empty(0)
    Z = np.column_stack([odds - odds.mean(), np.ones_like(odds)])
    try:
        found = newton.fit(Objective(Logistic(), Z, observed, weights=share * len(Z)))
    except FitError:  # the stated odds separate the classes
        return np.empty(0)
    theta, root = found.theta[:, 0], found.whitener()[:, 0]
    return theta[0] + len(Z) * (observed - expit(Z @ theta)) * (Z @ (root @ root[0]))
