"""A scenario: a name, plain parameters, and a law for each sample size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from compare.scenarios.catalog import CATALOG
from compare.scenarios.parameters import resolve
from condmodel.errors import InputError

if TYPE_CHECKING:
    from compare.scenarios.law import Law


@dataclass(frozen=True)
class Scenario:
    """`make(n, **parameters)` returns the `Law` at sample size n. Most laws ignore n."""

    name: str
    make: Callable[..., Law]
    parameters: dict[str, Any] = field(default_factory=dict)

    def at(self, n: int) -> Law:
        """The law at sample size n. A process keeps it, so that its comparator is computed once."""
        return _law(_Key(self.make, repr(sorted(self.parameters.items())), self.parameters), n)


@dataclass(frozen=True)
class _Key:
    """Parameters may be lists, which have no hash, so their text stands for them."""

    make: Callable[..., Law]
    text: str
    parameters: dict[str, Any] = field(compare=False)


@lru_cache(maxsize=128)
def _law(key: _Key, n: int) -> Any:
    from compare.scenarios.experts import ExpertLaw
    from compare.scenarios.law import Law

    law = key.make(n, **key.parameters)
    if not isinstance(law, Law | ExpertLaw):
        from compare.scenarios.usermodel import ModelLaw  # which loads JAX

        if not isinstance(law, ModelLaw):
            raise InputError(
                "A scenario's function must return a compare.scenarios.law.Law, an ExpertLaw or a ModelLaw, "
                f"not {law!r}."
            )
    return law


def build(name: str, /, **parameters: Any) -> Scenario:
    """The scenario of the catalogue with this name, with some of its parameters changed."""
    from compare.scenarios import recipes  # SciPy loads here, not when the catalogue is listed

    values = resolve(name, parameters)
    rows = None
    if values.get("design") == "table":
        from compare.scenarios.table import read_rows

        rows, values["digest"] = read_rows(values["path"], values["drop"] or [], values["digest"])
        values["d"] = rows.d
    recipes.check(name, values)
    return Scenario(name, recipes.Recipe(CATALOG[name].recipe, rows), values)
