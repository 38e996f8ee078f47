"""The folder with which a referee repeats a run: its study, the user's code, and the libraries' versions."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
import tomli_w

from compare.execution.environment import versions
from compare.provenance import digests, origins
from compare.provenance.fingerprint import Survey
from compare.provenance.inputs import of_planning
from compare.scenarios import Scenario
from compare.scenarios.catalog import CATALOG
from compare.study.definition import Study, plain
from compare.study.subjects import OWN_KEYS, short_name
from condmodel.saving import save_whole

_KINDS = ("package", "library", "file")
_MODULE = "bundled"
_LOADER = '''"""The Python objects of study.toml that have no import path."""

import pickle
from pathlib import Path

globals().update(pickle.loads(Path(__file__).with_suffix(".pickle").read_bytes()))
'''


def write(study: Study, inputs: digests.Inputs, folder: Path, with_data: bool) -> list[str]:
    """Write the bundle of a run whose trials had these inputs, and return notes on what it lacks."""
    if folder.resolve() == study.folder:  # this run is of the bundle itself
        return []
    packer = _Packer(study, with_data)
    parts = {part: [packer.entry(part, entry) for entry in study.given[part]] for part in OWN_KEYS}
    files = packer.files | {"study.toml": tomli_w.dumps(study.record | parts)}
    if packer.objects:
        files |= {f"{_MODULE}.py": _LOADER, f"{_MODULE}.pickle": cloudpickle.dumps(packer.objects)}
    inputs = _of_bounds(study) | inputs
    names = {kind: [key.partition(" ")[2] for key in inputs if key.split()[0] == kind] for kind in _KINDS}
    files |= _code(names["package"]) | {"requirements.txt": _requirements(names["library"])}
    read = {_relative(name, study.folder): name for name in names["file"] if _is_data(name, inputs)}
    if with_data:
        files = {inside: Path(name) for inside, name in read.items()} | files
    contents = {"files": sorted(files), "read": {key: inputs[f"file {name}"] for key, name in read.items()}}
    _replace(folder, files | {"contents.json": json.dumps(contents, indent=1)}, packer.tables)
    return packer.notes


def _of_bounds(study: Study) -> digests.Inputs:
    """No trial depends on a user's bounds, but the study cannot be read without their code."""
    survey = Survey()
    survey.digest([method.bound.function for method in study.methods if method.bound])
    return of_planning(survey.mentions, digests.Present(), runs_here=False)


class _Packer:
    """Turns a study's entries into TOML, and collects the files and objects to which they then refer."""

    def __init__(self, study: Study, with_data: bool) -> None:
        self.study, self.with_data = study, with_data
        self.files: dict[str, Any] = {}
        self.objects: dict[str, Any] = {}
        self.notes: list[str] = []
        self.tables: dict[Path, str] = {}

    def entry(self, part: str, entry: Mapping[str, Any]) -> dict[str, Any]:
        subject, label = entry["name"], str(entry.get("label", short_name(entry["name"])))
        settings = set(OWN_KEYS[part]) - {"name", "risk_bound"}
        entry = {key: plain(v) if key in settings else v for key, v in entry.items()}
        if part == "scenario":
            entry = self._scenario(entry, label)
        if not isinstance(subject, str):
            entry["label"] = label
        return {key: self._value(value, label) for key, value in entry.items()}

    def _scenario(self, entry: dict[str, Any], label: str) -> dict[str, Any]:
        subjects = [each.subject for each in self.study.scenarios if each.group == label]
        own = {key: value for key, value in entry.items() if key in OWN_KEYS["scenario"]}
        if origin := dict(getattr(subjects[0], "origin", {})):
            source = origin.pop("source")
            if isinstance(source, Path) or not self.with_data:
                source = self._table(
                    source if isinstance(source, Path) else Path(f"{len(self.tables)}.parquet")
                )
            given = {key: value for key, value in origin.items() if value not in (None, False, (), [])}
            return (
                own | {"name": "table", "path": source, "digest": subjects[0].identity["data"]} | plain(given)
            )
        if isinstance(made := entry["name"], Scenario) and made.parameters.get("digest"):
            # It holds a table's rows, so it is written out and not pickled.
            given = {key: value for key, value in made.parameters.items() if value is not None and key != "d"}
            entry = given | entry | {"name": made.name}
        if isinstance(entry["name"], str) and entry["name"] in CATALOG and "path" in entry:
            paths = entry["path"]["sweep"] if isinstance(entry["path"], Mapping) else [entry["path"]]
            placed = [self._table(self.study.folder / Path(path).expanduser()) for path in paths]
            entry["path"] = {"sweep": placed} if isinstance(entry["path"], Mapping) else placed[0]
            if len(found := {each.identity["parameters"]["digest"] for each in subjects}) == 1:
                entry["digest"] = found.pop()
        return entry

    def _table(self, path: Path) -> str:
        """Its name in the bundle, where it is put only if the user has asked."""
        if path not in self.tables:
            taken = path.name in self.tables.values()
            self.tables[path] = f"{len(self.tables)}-{path.name}" if taken else path.name
            if self.with_data:
                self.files[self.tables[path]] = path
        return self.tables[path]

    def _value(self, value: Any, label: str) -> Any:
        if _is_plain(value):
            return plain(value)
        if isinstance(value, Mapping) and "sweep" in value:
            return {"sweep": [self._value(each, label) for each in value["sweep"]]}
        module, name = getattr(value, "__module__", "__main__"), getattr(value, "__qualname__", "")
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is value is not None:
            return {"object": f"{module}:{name}"}
        if hasattr(value, "fit") and not isinstance(value, type):
            from sklearn.base import clone

            value = clone(value, safe=False)  # a fitted estimator may hold the user's rows
        name = f"object_{len(self.objects) + len(self.notes) + 1}"
        try:
            cloudpickle.dumps(value)
            self.objects[name] = value
        except Exception as error:
            self.notes.append(f"The bundle cannot be run, since {label} cannot be pickled: {error}")
        return {"object": f"{_MODULE}:{name}"}


def _is_plain(value: Any) -> bool:
    """Whether TOML gives it back as it is."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, str | int | float)


def _code(packages: list[str]) -> dict[str, Path]:
    return {
        file.relative_to(place.parent).as_posix(): file
        for name in packages
        for place in origins.places(name)
        if name != _MODULE and origins.kind_at(name, place) == "user"
        for file in digests.code_files(place)
    }


def _requirements(libraries: list[str]) -> str:
    places = [(name, place.parent) for name in libraries for place in origins.places(name)[:1]]
    releases = " ".join(origins.releases(folder).get(name, "") for name, folder in places)
    pins = set(re.findall(r"\S+==\S+", releases))
    found = versions()
    head = f"# Python {found['python']}, and klrisk {found['klrisk']} from its own repository.\n"
    return head + "".join(f"{pin}\n" for pin in sorted(pins, key=str.lower) if not pin.startswith("klrisk=="))


def _is_data(name: str, inputs: digests.Inputs) -> bool:
    return inputs[f"file {name}"] != digests.MISSING and not re.search(rf"\.pyc?$|{_MODULE}\.pickle$", name)


def _relative(name: str, home: Path) -> str:
    """Where the user's code will look for a file, if it is run from within the bundle."""
    path = Path(name).resolve()
    bases = [base for base in (home, Path.cwd()) if path.is_relative_to(base)]
    return path.relative_to(bases[0]).as_posix() if bases else path.name


def _replace(folder: Path, files: dict[str, Any], in_use: Iterable[Path]) -> None:
    """What an earlier run put here and this one does not, such as a table, is removed. Nothing else is."""
    earlier = []
    with suppress(OSError, ValueError, KeyError):
        earlier = json.loads((folder / "contents.json").read_bytes())["files"]
    for name, content in files.items():
        save_whole(folder / name, content.read_bytes() if isinstance(content, Path) else content)
    for name in set(earlier) - files.keys():
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path not in map(Path.resolve, in_use):
            path.unlink(missing_ok=True)
