"""A built-in method as a rule that weights experts, or the values of θ."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from compare.methods.record import Record

if TYPE_CHECKING:
    from compare.baselines.experts import RuleOnExperts


def rule_of(record: Record, parameters: Mapping[str, Any]) -> "RuleOnExperts | None":
    """The rule that the method is with these parameters, if it is one."""
    from compare.baselines.experts import (
        RuleOnExperts,  # planning a study without experts needs no scikit-learn
    )

    options = record.defaults | dict(parameters)
    start, averaged = options.get("start", 0.0), options.get("order") == "average"
    if record.rule is None or options.get("kernel") is not None:
        return None
    if record.rule in ("posterior", "progressive"):
        return RuleOnExperts("posterior") if start == 1 else RuleOnExperts("progressive", start, averaged)
    return None if start or averaged else RuleOnExperts(record.rule)


def make(experts: Any, rule: "RuleOnExperts", seed: int) -> Any:
    from compare.baselines.experts import ExpertMixture

    return ExpertMixture(experts, rule, seed)
