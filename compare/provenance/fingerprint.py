"""The digest of a study's settings, with the user's live code in them, and what that code mentions."""

import dataclasses
import inspect
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from compare.provenance import origins
from compare.provenance.digests import of_bytes


@dataclass(frozen=True)
class Mentions:
    """The top-level `modules` of the user and of libraries whose code is in some settings, the `names` in
    the user's code, and all `texts`."""

    modules: frozenset[str]
    names: frozenset[str]
    texts: frozenset[str]

    def __or__(self, other: "Mentions") -> "Mentions":
        return Mentions(self.modules | other.modules, self.names | other.names, self.texts | other.texts)


@dataclass
class Survey:
    """A walk through a value: its data, the user's code in it, and the globals which that code reads.

    It collects their `mentions`, and the functions that empty the user's `caches`. With `inner_imports` it
    also enters the loaded modules that functions import, so its digest depends on what has run.
    """

    inner_imports: bool = False
    modules: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    caches: list[Callable[[], None]] = field(default_factory=list)
    _code: dict[Any, str] = field(default_factory=dict)  # each function and class is described once

    @property
    def mentions(self) -> Mentions:
        return Mentions(frozenset(self.modules), frozenset(self.names), frozenset(self.texts))

    def digest(self, value: Any) -> str:
        """The same in every process."""
        return of_bytes(json.dumps(self._describe(value, ())).encode())

    def _describe(self, value: Any, within: tuple[int, ...]) -> Any:
        """A value as plain data. `within` are the objects being described, which ends cycles."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, str):
            self.texts.add(value)
        if isinstance(value, str | int | float | None):
            return value
        if id(value) in within:
            return "cycle"
        describe = partial(self._describe, within=(*within, id(value)))
        if isinstance(value, Mapping):
            keyed = sorted(((repr(describe(key)), item) for key, item in value.items()), key=lambda p: p[0])
            return [[key, describe(item)] for key, item in keyed]
        if isinstance(value, list | tuple):
            return [describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(describe, value), key=repr)
        if isinstance(value, bytes | complex | range | slice):
            return repr(value)
        if isinstance(value, ModuleType):
            self._is_users(value.__name__)
            return value.__name__
        if isinstance(value, CodeType):
            self.names.update(value.co_names)
            return [value.co_code.hex(), describe(value.co_consts), value.co_names]
        if isinstance(value, type | FunctionType):
            if not self._is_users(value.__module__ or "__main__"):
                return [value.__module__, value.__qualname__, describe(_wrapped(value))]
            if value not in self._code:
                self._code[value] = of_bytes(json.dumps(describe(self._definition(value))).encode())
            return [value.__qualname__, self._code[value]]
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            content = describe(array.tolist()) if array.dtype.hasobject else of_bytes(array.tobytes())
            labels = [np.asarray(axis) for axis in getattr(value, "axes", ())]
            return [array.shape, array.dtype.str, content, describe([labels, getattr(value, "_mask", None)])]
        if hasattr(type(value), "cache_clear") and self._is_users(value.__module__):
            self.caches.append(value.cache_clear)
        return describe([type(value), _state(value)])

    def _is_users(self, module: str | None) -> bool:
        kind = origins.kind(origins.top(module))
        if kind in ("user", "library"):
            self.modules.add(origins.top(module))
        return kind == "user"

    def _definition(self, subject: type | FunctionType) -> Any:
        """A user's class or function, with the globals that it reads, but not the rest of its file."""
        if isinstance(subject, type):
            members = {
                name: member
                for name, member in vars(subject).items()
                if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
            }
            return [subject.__bases__, members]
        names = _names(subject.__code__)
        closure = _closure(subject)
        used = {name: subject.__globals__[name] for name in names & subject.__globals__.keys()}
        imported = [sys.modules.get(name) for name in names] if self.inner_imports else []
        attributes = dict(self._attributes([*used.values(), *closure, *imported], names, set()))
        return [subject.__code__, subject.__defaults__, subject.__kwdefaults__, closure, used, attributes]

    def _attributes(self, values: list[Any], names: set[str], seen: set[str]) -> Iterator[tuple[str, Any]]:
        """What the names stand for in the user's modules among the values, as in `lab.models.make`."""
        for module in values:
            if (
                isinstance(module, ModuleType)
                and module.__name__ not in seen
                and self._is_users(module.__name__)
            ):
                seen.add(module.__name__)
                found = {
                    f"{module.__name__}.{name}": vars(module)[name] for name in names & vars(module).keys()
                }
                yield from found.items()
                yield from self._attributes(list(found.values()), names, seen)


def digest(value: Any) -> str:
    """A digest of any value that is the same in every process, and changes with a user's code in it."""
    return Survey().digest(value)


def _is_filled(cell: CellType) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


def _closure(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]


def _wrapped(subject: type | FunctionType) -> Any:
    """What a library's function was made around, such as the user's function and settings in a decorator."""
    if isinstance(subject, type) or "<locals>" not in subject.__code__.co_qualname:
        return None
    if origins.kind(origins.top(subject.__module__)) == "python" or hasattr(subject, "__wrapped__"):
        return getattr(subject, "__wrapped__", None)
    return _closure(subject)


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
