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
from compare.provenance.modules import import_object
from compare.scenarios.catalog import CATALOG as SCENARIOS
from compare.scenarios.recipes import Recipe
from compare.study.simulation import Simulation
from condmodel.errors import InputError

STUDY_KEYS = (
    *("seed", "sizes", "replicates", "queries", "points", "target_se", "max_replicates"),
    *("scenario", "method"),
)
OWN_KEYS = {
    "scenario": ("name", "label", "sizes", "replicates", "points"),
    "method": ("name", "label", "max_n", "scenarios", "replicates", "learns_noise"),
}
TEXT_KEYS = ("path", "drop", "digest", "site")


def short_name(subject: Any) -> str:
    if isinstance(subject, str):
        return subject.replace(":", ".").rpartition(".")[2]
    name = getattr(subject, "__name__", None) or getattr(subject, "name", None)
    return name if isinstance(name, str) else type(subject).__name__


def optional(entry: Mapping[str, Any], key: str) -> int | None:
    return whole(key, entry[key]) if key in entry else None


def _imported(name: Any, folder: Path) -> Any:
    """The object that an import path names. Modules beside the study file are found too."""
    if not isinstance(name, str) or not ("." in name or ":" in name):
        return name
    try:
        return import_object(name, folder.resolve())
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{name!r} could not be imported ({type(error).__name__}: {error}). "
            'Write "module:object", with the module installed or beside the study file.'
        ) from error


def _check_built_in(parameters: Mapping[str, Any], part: str, known: tuple[str, ...]) -> None:
    for key in parameters.keys() & STUDY_KEYS:
        raise InputError(f"{key} belongs to the whole study. Move it above the first [[table]].")
    check_keys(parameters, known + OWN_KEYS[part])
    for key, value in parameters.items():
        if isinstance(value, list) and key not in TEXT_KEYS:
            raise InputError(f"{key} takes one value. To try several, write {key} = {{sweep = {value}}}.")


def source_of(entry: Mapping[str, Any], parameters: dict[str, Any], folder: Path) -> Source:
    subject, points = _imported(entry["name"], folder), optional(entry, "points")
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
        check_keys(parameters, OWN_KEYS["scenario"])
        return subject
    elif callable(subject):
        name = short_name(subject)
    else:
        raise InputError("A scenario is a name, a Scenario, or a function(n, ...) that returns a Law.")
    check_call(subject, parameters, first="n")
    return Simulation(scenarios.Scenario(name, subject, parameters), points)


def method_of(entry: Mapping[str, Any], parameters: dict[str, Any], folder: Path) -> Method:
    subject, learns_noise = _imported(entry["name"], folder), unquoted(entry.get("learns_noise"))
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
        model = _imported(parameters["model"], folder)
        return custom.user_model(subject, parameters | {"model": model}, learns_noise)
    return custom.Custom(short_name(subject), subject, parameters, learns_noise)
