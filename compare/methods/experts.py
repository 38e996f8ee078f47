"""A built-in method as a rule that weights experts, or the values of θ."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from compare.methods.catalog import Record

if TYPE_CHECKING:
    from compare.baselines.experts import Rule


def rule_of(record: Record, parameters: Mapping[str, Any]) -> "Rule | None":
    """The rule that the method is with these parameters, if it is one."""
    from compare.baselines.experts import Rule  # planning a study without experts needs no scikit-learn

    options = record.defaults | dict(parameters)
    start, averaged = options.get("start", 0.0), options.get("order") == "average"
    if record.rule is None or options.get("kernel") is not None:
        return None
    if record.rule in ("posterior", "progressive"):
        return Rule("posterior") if start == 1 else Rule("progressive", start, averaged)
    return None if start or averaged else Rule(record.rule)


def make(experts: Any, rule: "Rule", seed: int) -> Any:
    from compare.baselines.experts import ExpertMixture

    return ExpertMixture(experts, rule, seed)
