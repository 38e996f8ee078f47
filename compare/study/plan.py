"""The cells of a study: each scenario, size and method that meet, with what theory says of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from compare import bounds
from compare.methods.builtin import Method, NotDefined, Prepared
from compare.protocol import Setting, Source
from compare.study.definition import Study, Variant
from compare.study.fingerprint import code_digest, digest
from compare.study.keywords import taken
from condmodel import limits
from condmodel.errors import InputError

MAX_STUDY_CELLS = 50_000


@dataclass
class Cell:
    """A row of the summary to be. Its `key` digests all that determines its trials, and no label.

    It has `replicates` trials, which a target standard error may raise as far as `cap`.
    """

    key: str
    source_key: str
    source: Source
    method: Method
    n: int
    replicates: int
    cap: int
    facts: dict[str, Any]
    id: int = 0  # in the store


def plan(study: Study) -> tuple[list[Cell], list[str]]:
    """The cells of a study, and notes on what was left out."""
    _check_size(study)
    method_keys = [_method_key(method.subject) for method in study.methods]
    cells = []
    notes = [note for scenario in study.scenarios for note in scenario.subject.notes]
    skipped: dict[tuple[str, str], dict[str, None]] = {}
    for scenario in study.scenarios:
        source = scenario.subject
        source_key = digest([source.name, source.identity, code_digest(source.kind), code_digest("trial")])
        for n in scenario.sizes:
            setting = _setting(scenario, n, study.queries)
            for method, method_key in zip(study.methods, method_keys, strict=True):
                if not _admits(method, scenario, n):
                    continue
                try:
                    prepared = method.subject.prepare(setting)
                    if setting.fit_params:
                        taken(prepared.make(0), setting.fit_params)
                except NotDefined as reason:
                    skipped.setdefault((method.group, str(reason)), {})[scenario.group] = None
                    continue
                key = digest([source_key, method_key, n, study.seed, study.queries])
                facts = _labels(scenario, method) | _theory(prepared, setting) | {"queries": study.queries}
                counts = _counts(study, scenario, method)
                cells.append(Cell(key, source_key, source, method.subject, n, *counts, facts))
    notes += [f"{label} is skipped on {', '.join(where)}: {why}." for (label, why), where in skipped.items()]
    notes += [
        f"{method.group} runs only up to n = {method.max_n:,}."
        for method in study.methods
        for scenario in study.scenarios
        if _admits(method, scenario, 0) and not _admits(method, scenario, max(scenario.sizes))
    ]
    if not cells:
        raise InputError(" ".join(["The study has nothing to run.", *notes]))
    return cells, list(dict.fromkeys(notes))


def _admits(method: Variant[Method], scenario: Variant[Source], n: int) -> bool:
    is_named = (
        not method.scenarios or scenario.label in method.scenarios or scenario.group in method.scenarios
    )
    return is_named and (method.max_n is None or n <= method.max_n)


def _counts(study: Study, scenario: Variant[Source], method: Variant[Method]) -> tuple[int, int]:
    """The first and the greatest number of replicates."""
    first = scenario.replicates or 1
    cap = max(first, study.max_replicates or 0)
    return min(first, method.replicates or first), min(cap, method.replicates or cap)


def _check_size(study: Study) -> None:
    sizes = sum(len(scenario.sizes) for scenario in study.scenarios)
    limits.check("cells (scenarios × sizes × methods)", sizes * len(study.methods), MAX_STUDY_CELLS)
    trials = sum(
        _counts(study, scenario, method)[1]
        for scenario in study.scenarios
        for n in scenario.sizes
        for method in study.methods
        if _admits(method, scenario, n)
    )
    limits.check("trials", trials, limits.MAX_TRIALS)
    limits.check("queries", study.queries, limits.MAX_ROWS)


def _setting(scenario: Variant[Source], n: int, queries: int) -> Setting:
    try:
        setting = scenario.subject.setting(n)
        limits.check_shape(queries, setting.d)
    except InputError as error:
        raise InputError(f"In scenario {scenario.label!r} at n = {n:,}: {error}") from None
    return setting


def _method_key(method: Method) -> str:
    return digest([method.identity, [code_digest(part) for part in ["methods", *sorted(method.packages)]]])


def _labels(scenario: Variant[Source], method: Variant[Method]) -> dict[str, Any]:
    return {
        "scenario": scenario.label,
        "scenario_group": scenario.group,
        "scenario_sweep": scenario.sweep,
        "method": method.label,
        "method_group": method.group,
        "method_sweep": method.sweep,
        "method_name": method.subject.name,
    }


def _theory(prepared: Prepared, setting: Setting) -> dict[str, Any]:
    law, n = setting.law, setting.n
    status, bound = "finite", None
    if law is not None:
        learnt = {"fit_intercept": prepared.fit_intercept, "learns_noise": prepared.learns_noise}
        status = bounds.mean_status(prepared.theory, law, n, prepared.lam, **learnt)
        if prepared.guaranteed:
            bound = bounds.bound(prepared.theory, law, n, prepared.lam, prepared.tau)
    return {
        "n": n,
        "d": int(setting.d),
        "model": setting.model,
        "well_specified": None if law is None else bool(law.well_specified),
        "told_b": prepared.told_b,
        "learns_noise": bool(prepared.learns_noise),
        "mean_status": status,
        "bound": bound,
    }
