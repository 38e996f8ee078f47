"""The Python objects that a study names by import path."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compare.provenance.modules import import_object
from condmodel.errors import InputError


def imported(name: Any, folder: Path) -> Any:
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


def with_objects(value: Any, folder: Path) -> Any:
    """An entry, with each {object = "module:name"} in it, or in its sweeps, replaced by what that names."""
    if not isinstance(value, Mapping):
        return value
    if value.keys() == {"object"}:
        return imported(value["object"], folder)
    if value.keys() == {"sweep"} and isinstance(value["sweep"], list):
        return {"sweep": [with_objects(item, folder) for item in value["sweep"]]}
    return {key: with_objects(item, folder) for key, item in value.items()} if "name" in value else value
