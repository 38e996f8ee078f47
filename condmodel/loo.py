"""Leave-one-out log densities of an estimator itself, in the form that `az.compare` takes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing as take

from condmodel import validation


def refitted(fit: Any, X: Any, y: Any, offset: Any, rows: Iterable[int]) -> np.ndarray:
    """log f(yᵢ | xᵢ) for these rows, each from a copy of `fit` that is tuned and fitted without row i."""
    labels, blank = np.ravel(y), clone(fit)
    if getattr(fit, "classes_", None) is not None:  # a class may occur only in the row left out
        blank.set_params(classes=getattr(fit, "_labels", None) or fit.classes_)
    offsets = None if offset is None else validation.row_numbers("offset", offset, len(labels))
    log_probs = []
    for row in rows:
        others = np.delete(np.arange(len(labels)), row)
        without, here = (None, None) if offsets is None else (offsets[others], offsets[[row]])
        law = blank.fit(take(X, others), labels[others], offset=without).predict_dist(take(X, [row]), here)
        log_probs.append(law.log_prob(labels[[row]])[0])
    return np.array(log_probs)


def elpd(left_out: np.ndarray, within: np.ndarray) -> Any:
    """The installed ArviZ's result of `az.loo`, from each row's log density without and with that row."""
    import arviz
    import xarray

    n, total = len(left_out), float(left_out.sum())
    error, effective = float(np.sqrt(n * left_out.var())), float(within.sum()) - total
    pointwise = xarray.DataArray(left_out, coords={"row": np.arange(n)})
    shared = {"n_samples": 0, "n_data_points": n, "warning": False}
    if arviz.__version__.startswith("0."):
        first = {"elpd_loo": total, "se": error, "p_loo": effective}
        fields = first | shared | {"loo_i": pointwise.rename("loo_i"), "scale": "log"}
        return arviz.ELPDData(data=list(fields.values()), index=list(fields))
    from arviz_stats.utils import ELPDDataLOO

    return ELPDDataLOO(elpd=total, se=error, p=effective, scale="log", good_k=0.7, elpd_i=pointwise, **shared)
