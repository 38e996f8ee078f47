"""The user's modules in this process: which a study reaches, and whether they are older than their files."""

import importlib
import os
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import psutil

from compare.provenance import digests, origins
from compare.provenance.digests import UNKNOWN
from compare.provenance.recording import ledger, watching

Files = dict[str, dict[str, str]]  # the file of each module, by its top-level module

_folder: list[str] = []  # the study's folder, while it is on the path only for that


def loaded(kind: origins.Kind) -> Files:
    modules = sys.modules.copy()
    tops = {name for name in modules if "." not in name and name not in ("__main__", "__mp_main__")}
    found: Files = {name: {} for name in tops if origins.places(name) and origins.kind(name) == kind}
    for name, module in modules.items():
        if origins.top(name) in found and (file := getattr(module, "__dict__", {}).get("__file__")):
            found[origins.top(name)][name] = file
    return found


def reached(words: Iterable[str], files: Iterable[str] = ()) -> Files:
    """The user's loaded packages that these words name or these files belong to, and all that they use.

    Importing a loaded module leaves no trace, so a package uses those that it loaded or its source names.
    """
    users = loaded("user")
    found: Files = {}
    owner = {f"file {file}": name for name, modules in users.items() for file in modules.values()}
    waiting = {*words, *(owner.get(key, "") for key in files)}
    while waiting := (waiting & users.keys()) - found.keys():
        name = waiting.pop()
        found[name] = users[name]
        waiting.update(owner.get(key, "") for key in ledger.at_import[name] | ledger.in_calls[name])
        for file in users[name].values():
            waiting |= _words(file, digests.stamp(file))
    return found


@cache
def _words(file: str, stamp: tuple[int, ...] | None) -> frozenset[str]:
    is_source = stamp is not None and file.endswith(".py")
    return frozenset(re.findall(r"\w+", Path(file).read_text("utf-8", "replace")) if is_source else ())


def outdated(files: Iterable[str], since: float) -> list[str]:
    """The module files that have changed since they were loaded.

    It is not known when those were loaded that came before any study, so they count if changed after `since`.
    """
    stamps = {file: digests.stamp(file) for file in files}
    return [
        file
        for file, stamp in stamps.items()
        if (ledger.loaded[file] != stamp if file in ledger.loaded else stamp and stamp[0] > since * 1e9)
    ]


@cache
def started() -> float:
    """When this process started, at the latest. It is known only to the second."""
    return psutil.Process().create_time() + 1


def use_folder(folder: Path) -> None:
    """Let this process import the modules beside a study, and no longer those beside an earlier one.

    They cannot shadow an installed package.
    """
    name = os.fspath(folder)
    if _folder and _folder != [name]:
        earlier = _folder.pop()
        forget(each for each in loaded("user") if origins.places(each)[0].parent == Path(earlier))
        sys.path[:] = [entry for entry in sys.path if entry != earlier]
    if name not in sys.path:
        sys.path.append(name)
        _folder[:] = [name]
    importlib.invalidate_caches()


def forget(names: Iterable[str]) -> None:
    """Make the next import of these packages load them again. One with compiled code cannot be."""
    users = loaded("user")
    for name in list(names):
        if all(file.endswith(".py") for file in users[name].values()):
            for module in [each for each in sys.modules if origins.top(each) == name]:
                del sys.modules[module]
            ledger.at_import.pop(name, None)
            ledger.in_calls.pop(name, None)


def forget_all() -> None:
    """Forget the user's packages that an earlier run loaded, with all that they have kept."""
    forget(name for name, files in loaded("user").items() if ledger.loaded.keys() & files.values())


def import_object(path: str, folder: Path) -> Any:
    """What an import path names, as its files are now: modules that are out of date are loaded again."""
    use_folder(folder)
    name = re.split("[.:]", path)[0]
    used = reached([name])
    read = [ledger.at_import[each] | ledger.in_calls[each] for each in used]
    if outdated((file for files in used.values() for file in files.values()), started()) or any(
        digests.current(key) != digest
        for inputs in read
        for key, digest in inputs.items()
        if not key.startswith(UNKNOWN)
    ):
        forget(used)
    with watching(shared=False):
        subject = resolve_name(path)
    beside = PathFinder.find_spec(name, [os.fspath(folder)])
    if beside and beside.origin and origins.kind(name) == "user":
        place = origins.places(name)[0]
        own = Path((beside.submodule_search_locations or [beside.origin])[0]).resolve()
        if own != place and digests.of_code([own]) != digests.of_code([place]):
            raise ImportError(f"{place} hides the {name} that lies beside the study; rename one of them")
    return subject
