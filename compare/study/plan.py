"""The cells of a study: each scenario, size and method that meet, with what theory says of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from compare import bounds
from compare.methods.builtin import Method, NotDefined, Prepared
from compare.methods.keywords import taken
from compare.protocol import Setting, Source
from compare.provenance.fingerprint import Mentions, Survey, digest
from compare.provenance.recording import watching
from compare.study.definition import Study, Variant
from compare.study.deviations import tail_bounds, tail_of
from compare.study.online import Online
from condmodel import limits
from condmodel.errors import InputError

MAX_STUDY_CELLS = 50_000
_CV_LAWS = {
    "real": "a normal law from its cross-validated errors, on its own clock",
    "count": "a negative binomial law from its cross-validated errors, on its own clock",
    "class": "probabilities calibrated on its cross-validated predictions, on its own clock",
}


@dataclass
class Cell:
    """A row of the summary to be. Its `key` digests its settings, and no label.

    It has `replicates` trials, which a target standard error may raise as far as `cap`. `mentions` are
    those of the code in its settings.
    """

    key: str
    source_key: str
    source: Source
    method: Method
    n: int
    replicates: int
    cap: int
    facts: dict[str, Any]
    mentions: Mentions
    id: int = 0  # in the store


def plan(study: Study, doing: Callable[[str], object] = str) -> tuple[list[Cell], list[str]]:
    """The cells of a study, and notes on what was left out. `doing` is told each step as it begins."""
    _check_size(study)
    if study.warm_up is not None:
        played = [replace(each, subject=Online(each.subject, study.warm_up)) for each in study.scenarios]
        study = replace(study, scenarios=played)
    sources = [_surveyed(source_settings(scenario.subject)) for scenario in study.scenarios]
    methods = [_surveyed(method_settings(method.subject)) for method in study.methods]
    with watching(shared=True):
        return _cells(study, sources, methods, doing)


def source_settings(source: Source) -> Any:
    return [type(source), source.name, source.identity]


def method_settings(method: Method) -> Any:
    return [type(method), method.identity]


def _surveyed(settings: Any) -> tuple[str, Mentions]:
    """The user's caches are emptied, so that what fills them is read again, and seen."""
    survey = Survey()
    key = survey.digest(settings)
    for clear in survey.caches:
        clear()
    return key, survey.mentions


def _cells(
    study: Study,
    sources: list[tuple[str, Mentions]],
    methods: list[tuple[str, Mentions]],
    doing: Callable[[str], object],
) -> tuple[list[Cell], list[str]]:
    cells = []
    notes = [note for scenario in study.scenarios for note in scenario.subject.notes]
    skipped: dict[tuple[str, str], dict[str, None]] = {}
    for scenario, (source_key, of_source) in zip(study.scenarios, sources, strict=True):
        source = scenario.subject
        for n in scenario.sizes:
            doing(f"making the scenario {scenario.label}")
            setting = _setting(scenario, n, study.queries)
            for method, (method_key, of_method) in zip(study.methods, methods, strict=True):
                if not _admits(method, scenario, n):
                    continue
                doing(f"making the method {method.label}")
                try:
                    prepared = method.subject.prepare(setting)
                    if setting.fit_params:
                        taken(prepared.make(0), setting.fit_params)
                except NotDefined as reason:
                    skipped.setdefault((method.group, str(reason)), {})[scenario.group] = None
                    continue
                if prepared.cv_law:
                    notes.append(f"{method.group} is given {_CV_LAWS[setting.family.response]}.")
                key = digest([source_key, method_key, n, study.seed, study.queries])
                facts = _labels(scenario, method) | _theory(prepared, setting) | {"queries": study.queries}
                if isinstance(source, Online):
                    facts |= source.facts(prepared, setting)
                    notes += source.remarks(method.group, facts)
                facts |= _own_bound(scenario, method, prepared, setting, study.warm_up)
                counts = _counts(study, scenario, method)
                cell = Cell(key, source_key, source, method.subject, n, *counts, facts, of_source | of_method)
                cells += _with_tail(cell, prepared, setting, study.quantiles) if study.quantiles else [cell]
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


def _with_tail(cell: Cell, prepared: Prepared, setting: Setting, levels: tuple[float, ...]) -> list[Cell]:
    """The cell, and one of a single trial that finds its whole distribution, if there can be one."""
    cell.facts["tail_bounds"] = tail_bounds(cell.source, cell.method, prepared, setting, levels)
    if (tail := tail_of(cell.source, cell.method, cell.n, levels, cell.replicates)) is None:
        return [cell]
    key, facts = digest([cell.key, tail.delta, tail.replicates]), cell.facts | {"is_tail": True}
    return [cell, replace(cell, key=key, method=tail, replicates=1, cap=1, facts=facts)]


def _own_bound(
    scenario: Variant[Source],
    method: Variant[Method],
    prepared: Prepared,
    setting: Setting,
    warm_up: int | None,
) -> dict[str, Any]:
    try:
        return method.bound.facts(prepared, setting, warm_up) if method.bound else {}
    except InputError as error:
        raise InputError(
            f"In method {method.label!r}, on {scenario.label!r} at n = {setting.n:,}: {error}"
        ) from error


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
    limits.check("rows", max(max(scenario.sizes) for scenario in study.scenarios), limits.MAX_ROWS)
    limits.check("queries", study.queries, limits.MAX_ROWS)


def _setting(scenario: Variant[Source], n: int, queries: int) -> Setting:
    try:
        setting = scenario.subject.setting(n)
        limits.check_shape(queries, setting.d)
        limits.check("coefficients", min(n, setting.d) * setting.family.outputs, limits.MAX_COEFFICIENTS)
    except InputError as error:
        raise InputError(f"In scenario {scenario.label!r} at n = {n:,}: {error}") from None
    return setting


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
        "labels": setting.labels,
        "well_specified": None if law is None else bool(law.well_specified),
        "told_b": prepared.told_b,
        "cv_law": prepared.cv_law,
        "learns_noise": bool(prepared.learns_noise),
        "mean_status": status,
        "bound": bound,
    }
