"""A user's own bound on a method's mean excess risk, or on its regret."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from compare.methods.builtin import Prepared
from compare.protocol import Setting
from compare.results.regret import marks
from compare.study.objects import imported
from condmodel.errors import InputError


@dataclass(frozen=True)
class OwnBound:
    """`function(setting)` is a number of nats, or None where it does not hold.

    It is also given those of the entry's `parameters`, and of `lam` and `tau`, that it names.
    """

    function: Callable[..., Any]
    parameters: Mapping[str, Any]

    @classmethod
    def of(cls, given: Any, parameters: Mapping[str, Any], folder: Path) -> OwnBound:
        if not callable(function := imported(given, folder)):
            raise InputError(
                f'risk_bound is a function of the setting, or its path as "module:function", not {given!r}.'
            )
        return cls(function, parameters)

    def facts(self, prepared: Prepared, setting: Setting, warm_up: int | None) -> dict[str, Any]:
        """Those of a cell that take the place of our theorem's. `warm_up` is None unless it is online."""
        if warm_up is None:
            return {"bound": self._at(prepared, setting)}
        found = [self._at(prepared, replace(setting, n=t)) for t in marks(setting.n, warm_up).tolist()]
        if found[-1] is None:
            return {"bound": None, "regret_bounds": None}
        return {"bound": found[-1] / (setting.n - warm_up), "regret_bounds": found}

    def _at(self, prepared: Prepared, setting: Setting) -> float | None:
        known = {"lam": prepared.lam, "tau": prepared.tau}
        offered = known | dict(self.parameters) | {key: v for key, v in known.items() if v is not None}
        try:
            named = list(inspect.signature(self.function).parameters)[1:]
            value = self.function(setting, **{key: offered[key] for key in named if key in offered})
        except Exception as error:
            raise InputError(f"risk_bound raised {type(error).__name__}: {error}") from error
        value = value.item() if getattr(value, "shape", None) == () else value
        if value is not None and (
            isinstance(value, bool) or not isinstance(value, Real) or not float(value) > -math.inf
        ):
            raise InputError(
                f"risk_bound must return a number, or None where it does not hold, not {value!r}."
            )
        return None if value is None or value == math.inf else float(value)
