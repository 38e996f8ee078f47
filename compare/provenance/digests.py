"""The digest that an input has now.

An input is named by its kind and a name, as in "package mine", "library numpy" or "file sigma.txt".
"""

import hashlib
import os
import platform
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import all_suffixes
from pathlib import Path

from compare.provenance import origins

Inputs = dict[str, str]
MISSING = "missing"
CHANGED = "changed"  # stands for the digests of a file that was read with several contents
UNKNOWN = "unknown"  # the kind of what cannot be followed. Its name is the reason, and it never matches.
OUTPUT = "output"  # the kind of a file that the trials also wrote

_files: dict[tuple[object, ...], str] = {}


def of_bytes(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=16).hexdigest()


def stamp(path: str | Path) -> tuple[int, ...] | None:
    """What changes whenever a file does."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    changed = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns  # Windows' ctime is the creation
    return changed, status.st_mtime_ns, status.st_size, status.st_ino


def _file(name: str) -> str:
    if not os.path.isfile(name):
        return MISSING
    key = (name, stamp(name))
    if key not in _files:
        with open(name, "rb") as file:
            _files[key] = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return _files[key]


def code_files(place: Path, suffixes: tuple[str, ...] = (".py",)) -> list[Path]:
    """The code of a module or a package, loaded or not."""
    paths = [place] if place.is_file() else []
    for folder, inner, files in os.walk(place, followlinks=True):
        inner[:] = [each for each in inner if each.isidentifier() and each != "__pycache__"]
        paths += [Path(folder, file) for file in files if file.endswith(suffixes) and file[0] != "."]
    return sorted(paths)


def of_code(places: Iterable[Path], suffixes: tuple[str, ...] = (".py",)) -> str:
    parts = [
        (path.parts[len(place.parts) :], of_bytes(path.read_bytes().replace(b"\r\n", b"\n")))
        for place in places
        for path in code_files(place, suffixes)
    ]
    return of_bytes(repr(parts).encode())


def _package(name: str) -> str:
    """A library's compiled code is left to its version."""
    found = origins.places(name)
    if not found:
        return MISSING
    return of_code(found, (".py",) if name in origins.releases(found[0].parent) else tuple(all_suffixes()))


def _library(name: str) -> str:
    labels = [origins.releases(place.parent).get(name, "") for place in origins.places(name)]
    return of_bytes(repr(labels).encode()) if labels else MISSING


def _text(value: object) -> str:
    return of_bytes(ascii(value).encode())


_KINDS: dict[str, Callable[[str], str]] = {
    "python": lambda _: platform.python_version(),
    "library": _library,
    "package": _package,
    "place": lambda name: _text(origins.places(name)),
    "file": _file,
    "folder": lambda name: _text(sorted(os.listdir(name))),
    "variable": lambda name: _text(os.environ.get(name)),
    OUTPUT: lambda _: "",
}


def current(key: str) -> str:
    kind, _, name = key.partition(" ")
    try:
        return _KINDS[kind](name) if kind in _KINDS else MISSING
    except OSError:
        return MISSING


class Present(Inputs):
    """The digest of any input, taken when it is first asked for. A run has one of these."""

    def __init__(self) -> None:
        _files.clear()

    def __missing__(self, key: str) -> str:
        self[key] = current(key)
        return self[key]

    def changed(self, inputs: Mapping[str, str]) -> list[str]:
        return [key for key, digest in inputs.items() if self[key] != digest]
