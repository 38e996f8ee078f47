"""Check a study, given as a dict or a file, and expand its sweeps."""

from __future__ import annotations

import itertools
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from compare import scenarios
from compare.keys import check_call, check_keys, choice, flag, unquoted, whole
from compare.methods.builtin import BuiltIn, Method
from compare.methods.catalog import CATALOG, PREPROCESSING
from compare.protocol import Source
from compare.provenance.modules import import_object
from compare.scenarios.catalog import CATALOG as SCENARIOS
from compare.scenarios.recipes import Recipe
from compare.study.simulation import Simulation
from compare.study.toml_file import read_toml
from condmodel import limits
from condmodel.errors import InputError, positive

QUICK = Path(__file__).with_name("quick.toml")
MAX_VARIANTS = 1_000  # of scenarios, and of methods, once sweeps are expanded

_KEYS = (
    *("seed", "sizes", "replicates", "queries", "points", "target_se", "max_replicates"),
    *("scenario", "method"),
)
_OWN_KEYS = {
    "scenario": ("name", "label", "sizes", "replicates", "points"),
    "method": ("name", "label", "max_n", "scenarios", "replicates", "learns_noise"),
}
_TEXT_KEYS = ("path", "drop", "digest", "site")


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


@dataclass(frozen=True)
class Study:
    """A checked study. `record` is its plain form, and `folder` is where its own modules lie."""

    seed: int
    queries: int
    target_se: float | None
    max_replicates: int | None
    scenarios: list[Variant[Source]]
    methods: list[Variant[Method]]
    record: dict[str, Any]
    folder: Path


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
    check_keys(given, _KEYS)
    given = {"seed": 0, "replicates": 100, "queries": 1000} | _set(given, _KEYS)
    if ("target_se" in given) != ("max_replicates" in given):
        raise InputError("target_se and max_replicates go together: one is the aim, the other the cap.")
    entries = {part: _entries(given, part) for part in _OWN_KEYS}
    shared = {key: given[key] for key in ("sizes", "replicates", "points") if key in given}
    study = Study(
        seed=whole("seed", given["seed"], least=0),
        queries=whole("queries", given["queries"]),
        target_se=positive("target_se", unquoted(given["target_se"])) if "target_se" in given else None,
        max_replicates=_optional(given, "max_replicates"),
        scenarios=_variants("scenario", [shared | entry for entry in entries["scenario"]], _source, folder),
        methods=_variants("method", entries["method"], _method, folder),
        record=plain(given | entries),
        folder=folder.resolve(),
    )
    if len({scenario.subject.kind for scenario in study.scenarios}) > 1:
        raise InputError("A study compares on simulated scenarios or on tables, not both. Split it in two.")
    labels = dict.fromkeys(
        label for scenario in study.scenarios for label in (scenario.group, scenario.label)
    )
    for method in study.methods:
        for label in method.scenarios:
            choice(f"In method {method.group!r}: a label in scenarios", label, labels)
    return study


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
    return value if isinstance(value, str | int | float | None) else _short_name(value)


def _short_name(subject: Any) -> str:
    if isinstance(subject, str):
        return subject.replace(":", ".").rpartition(".")[2]
    name = getattr(subject, "__name__", None) or getattr(subject, "name", None)
    return name if isinstance(name, str) else type(subject).__name__


def _set(entry: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """The entry, in which None for one of `keys` means that it is not given."""
    return {key: value for key, value in entry.items() if value is not None or key not in keys}


def _optional(entry: Mapping[str, Any], key: str) -> int | None:
    return whole(key, entry[key]) if key in entry else None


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
    entries = [_set(item, _OWN_KEYS[part]) if isinstance(item, Mapping) else {"name": item} for item in items]
    for position, entry in enumerate(entries, 1):
        if "name" not in entry:
            raise InputError(
                f"[[{part}]] number {position} has no name. It has: {', '.join(map(str, entry))}."
            )
    return entries


def _variants(
    part: str, entries: list[dict[str, Any]], make: Callable[..., T], folder: Path
) -> list[Variant[T]]:
    variants: list[Variant[T]] = []
    for entry in entries:
        group = str(entry.get("label", _short_name(entry["name"])))
        try:
            if not group.strip() or isinstance(entry.get("label"), Mapping | list):
                raise InputError("label must be some text.")
            if not _listed(entry.get("scenarios", "all")):
                raise InputError("scenarios is empty. Leave it out to run the method on all of them.")
            scope = (
                _optional(entry, "replicates"),
                _sizes(entry) if part == "scenario" else (),
                _optional(entry, "max_n"),
                tuple(map(str, _listed(entry.get("scenarios", [])))),
            )
            for parameters, sweep in _sweeps(entry, _OWN_KEYS[part], MAX_VARIANTS - len(variants)):
                values = ", ".join(f"{key}={_shown(value)}" for key, value in sweep.items())
                label = f"{group} ({values})" if sweep else group
                subject = make(entry, parameters, folder)
                variants.append(Variant(subject, label, group, sweep, *scope))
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
    return value if key in _TEXT_KEYS else unquoted(value)


def _is_path(name: Any) -> bool:
    return isinstance(name, str) and ("." in name or ":" in name)


def _imported(name: Any, folder: Path) -> Any:
    """The object that an import path names. Modules beside the study file are found too."""
    if not _is_path(name):
        return name
    try:
        return import_object(name, folder.resolve())
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{name!r} could not be imported ({type(error).__name__}: {error}). "
            'Write "module:object", with the module installed or beside the study file.'
        ) from error


def _check_built_in(parameters: Mapping[str, Any], part: str, known: tuple[str, ...]) -> None:
    for key in parameters.keys() & _KEYS:
        raise InputError(f"{key} belongs to the whole study. Move it above the first [[table]].")
    check_keys(parameters, known + _OWN_KEYS[part])
    for key, value in parameters.items():
        if isinstance(value, list) and key not in _TEXT_KEYS:
            raise InputError(f"{key} takes one value. To try several, write {key} = {{sweep = {value}}}.")


def _source(entry: Mapping[str, Any], parameters: dict[str, Any], folder: Path) -> Source:
    subject, points = _imported(entry["name"], folder), _optional(entry, "points")
    if isinstance(subject, str):
        if subject in SCENARIOS:
            _check_built_in(parameters, "scenario", tuple(SCENARIOS[subject].defaults))
        if isinstance(parameters.get("path"), str):
            parameters = parameters | {"path": folder / Path(parameters["path"]).expanduser()}
        return Simulation(scenarios.build(subject, **parameters), points)
    if isinstance(subject, scenarios.Scenario):
        if not parameters:
            return Simulation(subject, points)
        name, parameters = subject.name, subject.parameters | parameters
        subject = subject.make
        if isinstance(subject, Recipe):
            return Simulation(scenarios.build(name, **parameters), points)
    elif isinstance(subject, Source):
        check_keys(parameters, _OWN_KEYS["scenario"])
        return subject
    elif callable(subject):
        name = _short_name(subject)
    else:
        raise InputError("A scenario is a name, a Scenario, or a function(n, ...) that returns a Law.")
    check_call(subject, parameters, first="n")
    return Simulation(scenarios.Scenario(name, subject, parameters), points)


def _method(entry: Mapping[str, Any], parameters: dict[str, Any], folder: Path) -> Method:
    subject, learns_noise = _imported(entry["name"], folder), unquoted(entry.get("learns_noise"))
    if isinstance(subject, str) and not (subject in CATALOG and "model" in parameters):
        if subject in CATALOG:
            _check_built_in(parameters, "method", CATALOG[subject].keys + PREPROCESSING)
        if learns_noise is not None:
            raise InputError('learns_noise describes a method of your own. Here, set noise_scale = "auto".')
        return BuiltIn(subject, parameters)
    from compare.methods import custom  # scikit-learn loads here, and only the workers need it otherwise

    if learns_noise is not None:
        flag("learns_noise", learns_noise)
    if isinstance(subject, str):
        model = _imported(parameters["model"], folder)
        return custom.user_model(subject, parameters | {"model": model}, learns_noise)
    return custom.Custom(_short_name(subject), subject, parameters, learns_noise)
