"""The conditional model {f_θ} and what every estimator of it shares. Import the rest from its module."""

import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from condmodel.wrappers import predict_dist

__all__ = ["predict_dist"]

# Every package of klrisk imports this one. A study checks that no loaded file has changed since.
IMPORTED_AT = time.time()


def __getattr__(name: str) -> Any:
    """Load SciPy on first use, since the command line imports this package for its errors alone."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from condmodel.wrappers import predict_dist

    return predict_dist
