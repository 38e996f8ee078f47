"""SMP, the improper estimator of Mourtada's (27) and (34)."""

from typing import Any

from improper.estimators import SMPClassifier, SMPRegressor, VirtualFits

__all__ = ["SMP", "SMPClassifier", "SMPRegressor", "VirtualFits"]


def __getattr__(name: str) -> Any:
    """Import `SMP` on first use, because it loads JAX."""
    if name == "SMP":
        from improper.usermodel.estimator import SMP

        return SMP
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
