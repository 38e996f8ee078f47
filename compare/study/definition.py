"""Check a study, given as a dict or a file, and expand its sweeps."""

from __future__ import annotations

import itertools
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from compare import tex
from compare.keys import check_keys, choice, unquoted, whole
from compare.methods.builtin import Method
from compare.protocol import Source
from compare.results.quantiles import checked_levels
from compare.study.deviations import CloselyScored
from compare.study.objects import with_objects
from compare.study.online import warm_up_of
from compare.study.own_bound import OwnBound
from compare.study.subjects import OWN_KEYS, STUDY_KEYS, TEXT_KEYS, method_of, optional, short_name, source_of
from compare.study.toml_file import read_toml
from condmodel import limits
from condmodel.errors import InputError, positive

QUICK = Path(__file__).with_name("quick.toml")
MAX_VARIANTS = 1_000  # of scenarios, and of methods, once sweeps are expanded


T = TypeVar("T")


@dataclass(frozen=True)
class Variant(Generic[T]):
    """A scenario or a method at one point of its sweep. `group` is its label less the swept values."""

    subject: T
    label: str
    group: str
    sweep: dict[str, Any]
    replicates: int | None = None
    sizes: tuple[int, ...] = ()
    max_n: int | None = None
    scenarios: tuple[str, ...] = ()  # the labels to which a method is confined, if any
    bound: OwnBound | None = None


@dataclass(frozen=True)
class Study:
    """A checked study. `record` is its plain form, and `folder` is where its own modules lie."""

    seed: int
    queries: int
    target_se: float | None
    max_replicates: int | None
    scenarios: list[Variant[Source]]
    methods: list[Variant[Method]]
    given: dict[str, list[dict[str, Any]]]  # the entries of each part, with their objects
    record: dict[str, Any]
    folder: Path
    quantiles: tuple[float, ...] = ()
    warm_up: int | None = None  # None unless the protocol is online


def read(study: Mapping[str, Any] | str | os.PathLike[str]) -> Study:
    """Check a study, given as a dict or as the path of a TOML file."""
    if isinstance(study, Mapping):
        return _parse(study, Path())
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"A study is a dict or the path of a TOML file, not a {type(study).__name__}.")
    try:
        return _parse(read_toml(Path(study)), Path(study).parent)
    except InputError as error:
        raise InputError(f"{study}: {error}") from None


def _parse(given: Mapping[str, Any], folder: Path) -> Study:
    check_keys(given, STUDY_KEYS)
    given = {"seed": 0, "replicates": 100, "queries": 1000} | _set(given, STUDY_KEYS)
    if ("target_se" in given) != ("max_replicates" in given):
        raise InputError("target_se and max_replicates go together: one is the aim, the other the cap.")
    entries = {part: [with_objects(entry, folder) for entry in _entries(given, part)] for part in OWN_KEYS}
    shared = {key: given[key] for key in ("sizes", "replicates", "points") if key in given}
    study = Study(
        seed=whole("seed", given["seed"], least=0),
        queries=whole("queries", given["queries"]),
        target_se=positive("target_se", unquoted(given["target_se"])) if "target_se" in given else None,
        max_replicates=optional(given, "max_replicates"),
        scenarios=_variants("scenario", [shared | entry for entry in entries["scenario"]], source_of, folder),
        methods=_variants("method", entries["method"], method_of, folder),
        given=entries,
        record=plain(given | entries),
        folder=folder.resolve(),
    )
    if len({scenario.subject.kind for scenario in study.scenarios}) > 1:
        raise InputError("A study compares on simulated scenarios or on tables, not both. Split it in two.")
    if study.scenarios[0].subject.kind == "table" and any(method.bound for method in study.methods):
        raise InputError("risk_bound bounds an excess risk, which is not known on a table. Leave it out.")
    _check_tex([*entries["scenario"], *entries["method"]])
    labels = dict.fromkeys(
        label for scenario in study.scenarios for label in (scenario.group, scenario.label)
    )
    for method in study.methods:
        for label in method.scenarios:
            choice(f"In method {method.group!r}: a label in scenarios", label, labels)
    study = replace(study, warm_up=warm_up_of(given, study.scenarios[0].subject.kind == "table"))
    return _with_quantiles(study, given["quantiles"]) if "quantiles" in given else study


def _check_tex(entries: list[dict[str, Any]]) -> None:
    """A figure finds the maths by the label, so one label cannot have two forms."""
    forms: dict[str, Any] = {}
    for entry in entries:
        if forms.setdefault(label := _group(entry), entry.get("tex")) != entry.get("tex"):
            raise InputError(
                f"Two entries are labelled {label!r}, and differ in tex. Give each its own label."
            )


def _group(entry: Mapping[str, Any]) -> str:
    return str(entry.get("label", short_name(entry["name"])))


def _with_quantiles(study: Study, given: Any) -> Study:
    levels = checked_levels(_listed(given))
    if not levels:
        raise InputError("quantiles is empty. Write quantiles = [0.5, 0.99], or leave it out.")
    scenarios = [replace(each, subject=CloselyScored.of(each.subject)) for each in study.scenarios]
    return replace(
        study, scenarios=scenarios, quantiles=levels, record=study.record | {"quantiles": list(levels)}
    )


def plain(value: Any) -> Any:
    """The value in the types of JSON and TOML. An object is replaced by its name."""
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float | None) else short_name(value)


def _set(entry: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """The entry, in which None for one of `keys` means that it is not given."""
    return {key: value for key, value in entry.items() if value is not None or key not in keys}


def _listed(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.reshape(-1).tolist()
    if not isinstance(value, list | tuple | range):
        return [value]
    limits.check("values in a list", len(value), MAX_VARIANTS)
    return list(value)


def _entries(given: Mapping[str, Any], part: str) -> list[dict[str, Any]]:
    """The tables of one part. A bare name or object stands for a table with that name."""
    items = _listed(given.get(part, []))
    if not items:
        raise InputError(f'The study has no {part}. Add [[{part}]] with a name; "klrisk list" shows them.')
    entries = [_set(item, OWN_KEYS[part]) if isinstance(item, Mapping) else {"name": item} for item in items]
    for position, entry in enumerate(entries, 1):
        if "name" not in entry:
            raise InputError(
                f"[[{part}]] number {position} has no name. It has: {', '.join(map(str, entry))}."
            )
        if "tex" in entry:
            entry.setdefault("label", _group(entry))  # by which the report finds it in the record
    return entries


def _variants(
    part: str, entries: list[dict[str, Any]], make: Callable[..., T], folder: Path
) -> list[Variant[T]]:
    variants: list[Variant[T]] = []
    for entry in entries:
        group = _group(entry)
        try:
            if not group.strip() or isinstance(entry.get("label"), Mapping | list):
                raise InputError("label must be some text.")
            if "tex" in entry:
                tex.check(entry["tex"])
            if not _listed(entry.get("scenarios", "all")):
                raise InputError("scenarios is empty. Leave it out to run the method on all of them.")
            scope = (
                optional(entry, "replicates"),
                _sizes(entry) if part == "scenario" else (),
                optional(entry, "max_n"),
                tuple(map(str, _listed(entry.get("scenarios", [])))),
            )
            for parameters, sweep in _sweeps(entry, OWN_KEYS[part], MAX_VARIANTS - len(variants)):
                values = ", ".join(f"{key}={_shown(value)}" for key, value in sweep.items())
                label = f"{group} ({values})" if sweep else group
                subject = make(entry, parameters, folder)
                is_bounded = part == "method" and "risk_bound" in entry
                bound = OwnBound.of(entry["risk_bound"], parameters, folder) if is_bounded else None
                variants.append(Variant(subject, label, group, sweep, *scope, bound))
        except InputError as error:
            raise InputError(f"In {part} {group!r}: {error}") from None
    label, count = Counter(variant.label for variant in variants).most_common(1)[0]
    if count > 1:
        raise InputError(f'{count} {part}s are labelled {label!r}. Give each its own label = "...".')
    return variants


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _sizes(entry: Mapping[str, Any]) -> tuple[int, ...]:
    sizes = {whole("Each of sizes", size) for size in _listed(entry.get("sizes", []))}
    if not sizes:
        raise InputError("No sizes are given. Write sizes = [20, 100] above the first [[scenario]].")
    return tuple(sorted(sizes))


def _sweeps(
    entry: Mapping[str, Any], own_keys: tuple[str, ...], room: int
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Every combination of an entry's swept values: all its parameters, and the swept ones alone."""
    options, swept = {}, []
    for key, value in entry.items():
        if key in own_keys:
            continue
        if isinstance(value, Mapping) and get_close_matches("sweep", [str(k).lower() for k in value]):
            check_keys(value, ["sweep"])
            options[key] = _listed(value["sweep"])
            swept.append(key)
            if not options[key]:
                raise InputError(f"The sweep of {key} is empty.")
        else:
            options[key] = [value]
    if math.prod(map(len, options.values())) > room:
        raise InputError(f"Sweeps may give at most {MAX_VARIANTS:,} scenarios, and as many methods.")
    for values in itertools.product(*options.values()):
        parameters = {key: _value(key, value) for key, value in zip(options, values, strict=True)}
        yield parameters, {key: plain(parameters[key]) for key in swept}


def _value(key: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value if key in TEXT_KEYS else unquoted(value)
