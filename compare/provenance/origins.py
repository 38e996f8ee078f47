"""Where a top-level module comes from: Python, an installed library, this project, or the user."""

import os
import re
import sys
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

Kind = Literal["python", "library", "project", "user"]
INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
_HOME = Path(__file__).resolve().parents[1]


def top(module: str | None) -> str:
    return (module or "builtins").partition(".")[0]


def places(name: str) -> tuple[Path, ...]:
    """The file or the folders of a top-level module: where it was loaded from, or else where it would be."""
    if name in sys.modules:
        known = getattr(sys.modules[name], "__dict__", {})
        folders, file = known.get("__path__"), known.get("__file__")
    elif spec := find_spec(name):
        folders, file = spec.submodule_search_locations, spec.has_location and spec.origin
    else:
        return ()
    return tuple(dict.fromkeys(map(_resolved, folders or ([file] if isinstance(file, str) else []))))


def kind(name: str) -> Kind:
    """A script, a notebook, and whatever cannot be placed are the user's."""
    if name in sys.stdlib_module_names or name.startswith(("_frozen_", "_sysconfigdata")):
        return "python"
    found = places(name) if name in sys.modules and name != "__main__" else ()
    return kind_at(name, found[0]) if found else "user"


@cache
def kind_at(name: str, place: Path) -> Kind:
    release = releases(place.parent).get(name)
    is_beside = place.parent == _HOME.parent and (place / "py.typed").exists()
    if is_beside and release == releases(place.parent).get(_HOME.name):
        return "project"
    is_vendored = not INSTALL_FOLDERS.isdisjoint(place.parent.parts[:-1])
    return "library" if release or is_vendored else "user"


@cache
def _resolved(path: str) -> Path:
    return Path(path).resolve()


def releases(folder: Path) -> dict[str, str]:
    """For each top-level module that is installed in a folder, the releases that put it there."""
    try:
        return _releases(folder, os.stat(folder).st_mtime_ns)
    except OSError:
        return {}


@cache
def _releases(folder: Path, modified: int) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for release in distributions(path=[str(folder)]):
        # An editable install leaves a top_level.txt beside the user's own source.
        is_installed = folder.name in INSTALL_FOLDERS
        files = release.read_text("RECORD") or (is_installed and release.read_text("top_level.txt")) or ""
        header = release.read_text("METADATA") or release.read_text("PKG-INFO") or ""
        label = "==".join(re.findall(r"^(?:Name|Version): (.*)", header.partition("\n\n")[0], re.MULTILINE))
        if release.read_text("direct_url.json"):  # built from a folder or a commit, so a version says little
            label += " " + "".join(re.findall(r"\.py,sha256=([^,]*)", files))
        for name in set(re.findall(r"^\w+", files, re.MULTILINE)):
            found.setdefault(name, []).append(label)
    return {name: " ".join(sorted(labels)) for name, labels in found.items()}
