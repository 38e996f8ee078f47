"""From an entry of a study to the source or the method that it names."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compare import scenarios
from compare.keys import check_call, check_keys, flag, unquoted, whole
from compare.methods.builtin import BuiltIn, Method
from compare.methods.catalog import CATALOG
from compare.protocol import Source
from compare.scenarios.catalog import ARRAYS
from compare.scenarios.catalog import CATALOG as SCENARIOS
from compare.scenarios.recipes import Recipe
from compare.study.objects import imported
from compare.study.simulation import Simulation
from condmodel.errors import InputError

STUDY_KEYS = (
    *("seed", "sizes", "replicates", "queries", "points", "target_se", "max_replicates", "quantiles"),
    *("protocol", "warm_up", "scenario", "method"),
)
OWN_KEYS = {
    "scenario": ("name", "label", "tex", "sizes", "replicates", "points"),
    "method": ("name", "label", "tex", "max_n", "scenarios", "replicates", "learns_noise", "risk_bound"),
}
TEXT_KEYS = ("path", "drop", "digest", "site")


def short_name(subject: Any) -> str:
    if isinstance(subject, str):
        return subject.replace(":", ".").rpartition(".")[2]
    name = getattr(subject, "__name__", None) or getattr(subject, "name", None)
    return name if isinstance(name, str) else type(subject).__name__


def optional(entry: Mapping[str, Any], key: str) -> int | None:
    return whole(key, entry[key]) if key in entry else None


def _check_built_in(parameters: Mapping[str, Any], part: str, known: tuple[str, ...]) -> None:
    for key in parameters.keys() & STUDY_KEYS:
        raise InputError(f"{key} belongs to the whole study. Move it above the first [[table]].")
    check_keys(parameters, known + OWN_KEYS[part])
    for key, value in parameters.items():
        if isinstance(value, list) and key not in TEXT_KEYS + ARRAYS:
            raise InputError(f"{key} takes one value. To try several, write {key} = {{sweep = {value}}}.")


def _table(keys: dict[str, Any], folder: Path) -> Source:
    from compare.tables.splits import TableSource

    check_keys(keys, TableSource.entry_keys())
    if not keys.keys() >= {"path", "target"}:
        raise InputError("A table needs a path and a target.")
    path = keys.pop("path")
    return TableSource.load(
        folder / Path(path).expanduser() if isinstance(path, str | Path) else path, **keys
    )


def source_of(entry: Mapping[str, Any], parameters: dict[str, Any], folder: Path) -> Source:
    subject, points = imported(entry["name"], folder), optional(entry, "points")
    if isinstance(subject, str):
        if subject == "table":
            return _table({key: entry[key] for key in parameters}, folder)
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
        check_keys(parameters, OWN_KEYS["scenario"])
        return subject
    elif callable(subject):
        name = short_name(subject)
    else:
        raise InputError("A scenario is a name, a Scenario, or a function(n, ...) that returns a Law.")
    check_call(subject, parameters, first="n")
    return Simulation(scenarios.Scenario(name, subject, parameters), points)


def method_of(entry: Mapping[str, Any], parameters: dict[str, Any], folder: Path) -> Method:
    subject, learns_noise = imported(entry["name"], folder), unquoted(entry.get("learns_noise"))
    if isinstance(subject, str) and not (subject in CATALOG and "model" in parameters):
        if subject in CATALOG:
            _check_built_in(parameters, "method", CATALOG[subject].keys + CATALOG[subject].preprocessing)
        if learns_noise is not None:
            raise InputError('learns_noise describes a method of your own. Here, set noise_scale = "auto".')
        return BuiltIn(subject, parameters)
    from compare.methods import custom  # scikit-learn loads here, and only the workers need it otherwise

    if learns_noise is not None:
        flag("learns_noise", learns_noise)
    if isinstance(subject, str):
        model = imported(parameters["model"], folder)
        return custom.user_model(subject, parameters | {"model": model}, learns_noise)
    return custom.Custom(short_name(subject), subject, parameters, learns_noise)
