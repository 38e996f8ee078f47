"""The conditional model {f_θ} and what every estimator of it shares. Import the rest from its module."""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from condmodel.online import online_loss
    from condmodel.wrappers import predict_dist

__all__ = ["online_loss", "predict_dist"]

# Every package of klrisk imports this one. A study checks that no loaded file has changed since.
IMPORTED_AT = time.time()


def __getattr__(name: str) -> Any:
    """Load SciPy on first use, since the command line imports this package for its errors alone."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("condmodel.online" if name == "online_loss" else "condmodel.wrappers"), name)
