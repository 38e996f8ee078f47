"""Compare predictive methods by risk and cost: `run` a study, or `load` the results of one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compare.execution.runner import run
    from compare.results.frames import Results, load

__all__ = ["Results", "load", "run"]
_HOMES = {
    "Results": "compare.results.frames",
    "load": "compare.results.frames",
    "run": "compare.execution.runner",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and the workers start without pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'compare' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
