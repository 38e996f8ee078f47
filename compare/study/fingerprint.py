"""Digests of settings and code, by which the store knows whether a trial is still the one asked for."""

import dataclasses
import hashlib
import inspect
import json
import logging
import os
import sys
from collections.abc import Mapping
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2]
# The source that can change a number, by the package that needs it. Reports, commands, summaries and plots
# cannot, so editing them keeps every stored trial.
_SOURCES = {
    "trial": "condmodel/**/* compare/execution/* compare/protocol compare/seeds",
    "methods": "compare/methods/*",
    "simulation": (
        "compare/scenarios/* compare/risk compare/study/simulation compare/study/conjugate "
        "compare/baselines/conjugate compare/baselines/rank_one"
    ),
    "table": "compare/tables/splits compare/tables/encoding",
    "compare.baselines": "compare/baselines/*",
    "compare.selection": "compare/selection/*",
    "improper": "improper/**/*",
    "bayesmix": "bayesmix/**/*",
}
_FOR_LOOKING = ("plot", "page", "path", "posterior")  # files that only look into a finished fit
_LIBRARIES = {"trial": ["numpy", "scipy", "scikit-learn"], "bayesmix": ["jax", "numpyro"]}


def _hash(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=16).hexdigest()


def _file_digest(path: Path) -> str:
    return _hash(path.read_bytes().replace(b"\r\n", b"\n"))


@cache
def code_digest(part: str) -> str:
    """The digest of one part of this project, and of the versions of the libraries that it needs."""
    files = sorted(path for stem in _SOURCES[part].split() for path in ROOT.glob(f"{stem}.py"))
    digests = [_file_digest(path) for path in files if not path.stem.startswith(_FOR_LOOKING)]
    return digest([digests, [version(library) for library in _LIBRARIES.get(part, [])]])


def digest(value: Any) -> str:
    """A digest of any value that is the same in every process, and changes with a user's code in it."""
    return _hash(json.dumps(_describe(value, ())).encode())


def _describe(value: Any, within: tuple[int, ...]) -> Any:
    """A value as plain data. `within` are the objects being described, which ends cycles."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | None):
        return value
    if id(value) in within:
        return "cycle"
    describe = partial(_describe, within=(*within, id(value)))
    if isinstance(value, Mapping):
        return sorted(([repr(describe(key)), describe(item)] for key, item in value.items()), key=repr)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(describe, value), key=repr)
    if isinstance(value, bytes | complex | range | slice | os.PathLike):
        return repr(value)
    if isinstance(value, ModuleType):
        file = getattr(value, "__file__", None)
        return _library(value.__name__) or (_file_digest(Path(file)) if file else value.__name__)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), describe(value.co_consts), value.co_names]
    if isinstance(value, type | FunctionType):
        return [value.__qualname__, _library(value.__module__) or describe(_definition(value))]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        content = describe(array.tolist()) if array.dtype.hasobject else _hash(array.tobytes())
        return [array.shape, array.dtype.str, content]
    return describe([type(value), _state(value)])


def _library(module: str | None) -> str | None:
    """What stands for the code of a module of this project or of a library. None for a user's own."""
    package = (module or "builtins").partition(".")[0]
    if package in ("compare", "condmodel", "improper", "bayesmix"):
        return package
    loaded = sys.modules.get(package)
    folders = Path(getattr(loaded, "__file__", None) or "").parts
    is_installed = package != "__main__" and ("site-packages" in folders or "dist-packages" in folders)
    if package in sys.stdlib_module_names or is_installed:
        return f"{package} {getattr(loaded, '__version__', '')}"
    return None


def _definition(subject: type | FunctionType) -> Any:
    """A user's class or function, with the globals that it reads, but not the rest of its file."""
    if isinstance(subject, type):
        members = {
            name: member
            for name, member in vars(subject).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return [subject.__bases__, members]
    names = _names(subject.__code__) & subject.__globals__.keys()
    closure = [cell.cell_contents for cell in subject.__closure__ or ()]
    used = {name: subject.__globals__[name] for name in names}
    return [subject.__code__, subject.__defaults__, subject.__kwdefaults__, closure, used]


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(item) for item in code.co_consts if isinstance(item, CodeType)))


def _state(value: Any) -> Any:
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return value.fget
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, logging.Logger):
        return value.name
    return getattr(value, "__name__", None) or _content(value)


def _content(value: Any) -> Any:
    """An object's attributes, less those that it caches, or else what pickle would keep of it."""
    state: Any = object.__getstate__(value)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if slots or hasattr(value, "__dict__"):
        return {
            name: item
            for name, item in ((attributes or {}) | slots).items()
            if not isinstance(getattr(type(value), name, None), cached_property)
        }
    # SciPy's distributions hold NumPy's global generator, whose state differs in every process.
    if value is np.random.mtrand._rand:
        return None
    try:
        return value.__reduce_ex__(4)
    except TypeError:  # a lock or a handle
        return None
