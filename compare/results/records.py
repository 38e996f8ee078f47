"""What a run hands to the store."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from compare.protocol import HeldOut


class Trial(NamedTuple):
    """One method on one replicate. `cell` stands for the scenario, the method and n, with their code.

    A failure that is `transient` was not the estimator's own verdict on the sample, and a resumed run tries
    it again. `reason` is the cause of a failure, or the warning of a `flagged` fit.
    """

    cell: int
    replicate: int
    failed: bool = False
    transient: bool = False
    flagged: bool = False
    reason: str = ""
    log_loss: float = math.nan
    excess_risk: float = math.nan
    kl_to_truth: float = math.nan
    mc_excess: float = math.nan
    lam: float = math.nan
    tau: float = math.nan
    compile_seconds: float = math.nan
    fit_seconds: float = math.nan
    predict_seconds: float = math.nan
    weight: float = 1.0
    processor: str = ""
    device: str = "cpu"
    heldout: HeldOut | None = None
    extra: Mapping[str, Any] | None = None
