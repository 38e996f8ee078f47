"""All that the trials of a cell ran or read in this process.

Every cell depends on Python, the loaded libraries and the loaded packages of this project. One with other
code in its settings also depends on the user's packages that it reaches, and on what was read.

A library counts by its version, and by its files' checksums too if it was installed from a folder or a
commit. This project's packages count by their source, and a table by its content. The user's code counts by:

- its function or class, with the values of the globals that it reads, so a script or a notebook counts too;
- all the source of each top-level package of the user's that it can reach, editable installs included, and
  where that lies;
- the Python source of an installed package that it names;
- the content of files opened and folders listed, at import or in a trial. What one method reads counts for
  all that share its process, since they may share a cache. Files that are only written do not count;
- the content of files that its code or parameters name, or end the name of, as in f"{name}.parquet". This
  covers readers written in C, which Python cannot watch;
- the environment variables that it looks up.

In a notebook, a module named by import path is loaded again when it, or anything that it read, has changed.
Trials of an object from a module that is older than its file are never reused, and the run says so.
`functools` caches in the user's code are emptied before a run.
"""

import json
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import condmodel
from compare.provenance import digests, modules, origins
from compare.provenance.digests import OUTPUT, UNKNOWN, Inputs, Present
from compare.provenance.fingerprint import Mentions
from compare.provenance.recording import ledger

OUTDATED = f"{UNKNOWN} Python loaded it before a change to "
_FILE_NAME = re.compile(r"[^\0\n]{0,1000}\.[A-Za-z]\w{0,9}")


def as_text(inputs: Inputs) -> str:
    return json.dumps(inputs, sort_keys=True)


def common(present: Present) -> Inputs:
    """The inputs of every cell."""
    keys = [f"package {name}" for name in modules.loaded("project")]
    return {key: present[key] for key in ["python ", *keys, *(f"library {name}" for name in _libraries())]}


def outdated_common() -> Inputs:
    """The first file of this project or of a library that has changed since this process loaded it."""
    project = [file for files in modules.loaded("project").values() for file in files.values()]
    old = modules.outdated(project, condmodel.IMPORTED_AT)
    for name, release in _libraries().items():
        # uv and conda link one file into many environments, and each new link looks like a change to it.
        if origins.places(name)[0].parent.stat().st_mtime <= modules.started():
            continue
        known = vars(sys.modules[name])
        # One that was installed after Python started, and imported after that, has its release's version.
        agrees = str(known.get("__version__", "")) in release
        old += modules.outdated([known.get("__file__") or ""], math.inf if agrees else modules.started())
    return {OUTDATED + file: "" for file in old[:1]}


def _libraries() -> dict[str, str]:
    """The release of each loaded library, less the modules that are aliases or vendored copies."""
    found = {
        name: origins.releases(origins.places(name)[0].parent).get(name) for name in modules.loaded("library")
    }
    return {name: release for name, release in found.items() if release}


def of_planning(mentions: Mentions, present: Present, runs_here: bool) -> Inputs:
    """What loading and planning a cell took, beyond `common`.

    Workers load the user's modules afresh, so a doubt about this process's copies matters if it `runs_here`.
    """
    if not mentions.modules:
        return {}
    named = [name for name in mentions.modules if name != "__main__"]
    keys = [f"package {name}" for name in named if origins.kind(name) == "library"]
    keys += [f"place {name}" for name in named if origins.kind(name) == "user"]
    return {key: present[key] for key in keys} | _own(mentions, present, runs_here, after_trials=False)


def of_trials(mentions: Mentions, present: Present, folder: Path) -> Inputs:
    """What a cell's trials have taken so far, beyond `common`."""
    if not mentions.modules:
        return {}
    inputs = _own(mentions, present, doubt=True, after_trials=True)
    homes = [
        place for name in modules.reached(mentions.modules | mentions.names) for place in origins.places(name)
    ]
    folders = {Path(), folder, *(home if home.is_dir() else home.parent for home in homes)}
    named = {f"file {path}" for path in _named_files(mentions.texts, folders)}
    files = {key: key.removeprefix("file ") for key in named | inputs.keys() if key.startswith("file ")}
    written = {key for key, name in files.items() if os.path.abspath(name) in ledger.written}
    outputs = {f"{OUTPUT} {files[key]}": "" for key in written}
    return {key: present[key] for key in named - written} | inputs | outputs


def _own(mentions: Mentions, present: Present, doubt: bool, after_trials: bool) -> Inputs:
    words = {origins.top(word) for word in mentions.modules | mentions.names | mentions.texts}
    used = modules.reached(
        words, [*ledger.shared, *(key for name in mentions.modules for key in ledger.in_calls[name])]
    )
    kept: Inputs = {}
    for name in sorted(mentions.modules | used.keys()):
        kept |= ledger.at_import[name] | (ledger.in_calls[name] if after_trials else {})
    inputs = {}
    for key, digest in kept.items():
        if key.startswith(UNKNOWN) or key in ledger.shared or digest == present[key]:
            inputs[key] = digest
        elif present[key] != digests.MISSING:
            inputs[OUTDATED + key.partition(" ")[2]] = ""
    inputs |= ledger.shared
    files = [file for each in used.values() for file in each.values()]
    for each in [*used.values(), *modules.loaded("project").values()]:
        for file in each.values():
            inputs.pop(f"file {file}", None)  # its package stands for it, wherever that lies
    inputs |= {
        OUTDATED + file: "" for file in modules.outdated(files, modules.started() if doubt else math.inf)
    }
    return inputs | {f"package {name}": present[f"package {name}"] for name in used}


def _named_files(given: frozenset[str], folders: set[Path]) -> Iterator[Path]:
    """The files that texts name or end the names of, since a reader written in C opens them unseen."""
    texts = {os.path.expanduser(text) for text in given if 0 < len(text) < 1000 and text.isprintable()}
    if len(texts) > 10_000:  # a table of text, and no list of files
        texts = {text for text in texts if _FILE_NAME.fullmatch(text)}
    parts = {text for text in texts if text.strip("./")}
    parts |= {os.path.dirname(text) for text in parts if os.path.dirname(text).strip("./")}
    inner = {folder / part for folder in folders for part in parts if os.path.isdir(folder / part)}
    endings = tuple(os.path.basename(text) for text in texts if _FILE_NAME.fullmatch(text))
    for folder in folders | inner:
        yield from (folder / text for text in texts if os.path.isfile(folder / text))
        if endings and os.access(folder, os.R_OK):
            yield from (folder / name for name in os.listdir(folder) if name.endswith(endings))
    yield from (Path(text) for text in texts if _FILE_NAME.fullmatch(text))  # it may be looked for, in vain
