"""Watch what code opens, lists, runs and looks up, through Python's audit events.

Python cannot remove an audit hook, so this one is added on first use and does nothing outside `watching`,
but to note which version of each module's file is loaded.
"""

import os
import sys
import sysconfig
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from types import FrameType
from typing import Any, NamedTuple

from compare.provenance import digests, origins
from compare.provenance.digests import CHANGED, MISSING, UNKNOWN, Inputs
from condmodel.jaxenv import cache_folder

# These read files on Python's own behalf: to import a module, find a version or show a line of source.
_MACHINERY = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "linecache")


@dataclass
class Ledger:
    """What this process has read.

    A module may keep what it reads, so `at_import` and `in_calls` last as long as it does. They are by the
    user's top-level modules on the stack. `shared` has all that one run's code read when it was called,
    since any of its methods may get that from another's cache.
    """

    loaded: dict[str, tuple[int, ...] | None] = field(default_factory=dict)  # each module file's stamp
    at_import: dict[str, Inputs] = field(default_factory=lambda: defaultdict(dict))
    in_calls: dict[str, Inputs] = field(default_factory=lambda: defaultdict(dict))
    shared: Inputs = field(default_factory=dict)
    written: dict[str, bool] = field(default_factory=dict)  # and whether all of its content is this run's
    changes: int = 0

    def begin_run(self) -> None:
        self.shared, self.written = {}, {}
        self.changes += 1

    def state(self) -> tuple[int, int]:
        """What changes whenever something new is loaded or read."""
        return self.changes, len(sys.modules)


class _Scope(NamedTuple):
    frame: FrameType
    thread: int
    shared: bool
    ignored: tuple[str, ...]


class _Callers(NamedTuple):
    owners: set[str]  # the user's top-level modules on the stack
    importing: bool  # one of them is being imported
    direct: bool  # the nearest code that is not Python's own is the user's
    machinery: bool


ledger = Ledger()
_scope: _Scope | None = None
_busy = threading.local()


@contextmanager
def watching(shared: bool) -> Iterator[None]:
    """Record what the block reads. If it only loads modules, that is theirs alone, and not `shared`."""
    global _scope
    _install()
    ignored: tuple[str, ...] = ("/proc/", "/sys/", "/dev/", os.path.join(sysconfig.get_path("stdlib"), ""))
    if compiled := cache_folder():
        ignored += (os.path.abspath(compiled),)
    outer, environment = _scope, os.environ
    plain = type(environment)
    _scope = _Scope(sys._getframe(2), threading.get_ident(), shared, tuple(map(os.path.normcase, ignored)))
    with suppress(TypeError):
        environment.__class__ = _audited(plain)
    try:
        yield
    finally:
        _scope = outer
        with suppress(TypeError):
            environment.__class__ = plain


@cache
def _install() -> None:
    sys.addaudithook(_hook)


@cache
def _audited(plain: type) -> type:
    """The environment's class, with the audit event that Python's lacks."""

    def lookup(self: Any, name: str) -> str:
        _hook("variable", (name,))
        return plain.__getitem__(self, name)  # type: ignore[index]

    return type(plain.__name__, (plain,), {"__getitem__": lookup})


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    if event == "exec":
        file = getattr(arguments[0], "co_filename", "<")
        if file.startswith("<"):
            return
        ledger.loaded[file] = digests.stamp(file)
    if (scope := _scope) is None or getattr(_busy, "now", False):
        return
    _busy.now = True
    try:
        _EVENTS[event](scope, *arguments)
    except Exception as error:  # the user's call must not fail for its record
        ledger.shared[f"{UNKNOWN} {event} could not be followed ({type(error).__name__})"] = ""
        ledger.changes += 1
    finally:
        _busy.now = False


def _callers(scope: _Scope) -> _Callers:
    owners: set[str] = set()
    importing = machinery = indirect = False
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    while frame and frame is not scope.frame:
        module = str(frame.f_globals.get("__name__", "__main__"))
        kind = origins.kind(origins.top(module))
        if kind == "user":
            owners.add(origins.top(module))
            importing |= frame.f_code.co_name == "<module>"
        elif not owners:
            machinery |= module in _MACHINERY
            indirect |= kind != "python"
        frame = frame.f_back
    return _Callers(owners, importing, bool(owners) and not indirect, machinery)


def _note(scope: _Scope, callers: _Callers, key: str) -> None:
    if not callers.owners and threading.get_ident() != scope.thread:
        return
    digest = "" if key.startswith(UNKNOWN) else digests.current(key)
    records = [(ledger.at_import if callers.importing else ledger.in_calls)[name] for name in callers.owners]
    if scope.shared and not key.startswith(UNKNOWN):
        records.append(ledger.shared)
        digest = digest if ledger.shared.get(key, digest) in (digest, MISSING) else CHANGED
    for record in records:
        ledger.changes += record.get(key) != digest
        record[key] = digest


def _users_path(scope: _Scope, path: Any) -> str | None:
    """The path as it was given, unless it is a library's, the system's or a cache of compiled code."""
    if isinstance(path, int):
        return None
    name = os.fsdecode("." if path is None else path)
    whole = os.path.normcase(os.path.abspath(name))
    is_installed = not origins.INSTALL_FOLDERS.isdisjoint(whole.split(os.sep))
    is_system = whole.startswith(scope.ignored) and not whole.startswith("/dev/shm/")
    return None if is_installed or is_system else name


def _read(scope: _Scope, path: Any, kind: str = "file") -> None:
    name = _users_path(scope, path)
    if name is None or "__pycache__" in name or ledger.written.get(os.path.abspath(name)):
        return
    if not (callers := _callers(scope)).machinery:
        _note(scope, callers, f"{kind} {name}")


def _opened(scope: _Scope, path: Any, mode: str | None, flags: int) -> None:
    if (name := _users_path(scope, path)) is None or os.path.isdir(name):
        return
    if "__pycache__" in name:
        # Python trusts compiled code whose source has the same size and second, as a quick edit leaves it.
        with suppress(OSError, ValueError):
            if os.path.getmtime(source_from_cache(name)) > os.path.getmtime(name):
                os.unlink(name)
        return
    if flags & (os.O_WRONLY | os.O_RDWR):
        is_new = bool(flags & (os.O_TRUNC | os.O_EXCL))
        ledger.written[os.path.abspath(name)] = is_new or ledger.written.get(os.path.abspath(name), False)
    if not flags & os.O_WRONLY:
        _read(scope, name)


def _executed(scope: _Scope, code: Any) -> None:
    if name := _users_path(scope, code.co_filename):
        _note(scope, _callers(scope), f"file {name}")


def _started(scope: _Scope, *arguments: Any) -> None:
    """A library's own programs, as to count the cores, go by its version and the files that it names."""
    if (callers := _callers(scope)).direct:
        _note(scope, callers, f"{UNKNOWN} it starts another program")
    for word in arguments[1][1:] if len(arguments) > 1 and isinstance(arguments[1], list) else ():
        if os.path.isfile(word):
            _read(scope, word)


def _connected(scope: _Scope, *_: Any) -> None:
    if (callers := _callers(scope)).owners:
        _note(scope, callers, f"{UNKNOWN} it uses the network")


def _looked_up(scope: _Scope, name: str) -> None:
    if (callers := _callers(scope)).direct:
        _note(scope, callers, f"variable {name}")


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "exec": _executed,
    "variable": _looked_up,
    "socket.connect": _connected,
    **dict.fromkeys(("sqlite3.connect", "ctypes.dlopen"), _read),
    **dict.fromkeys(("os.listdir", "os.scandir"), lambda scope, path: _read(scope, path, "folder")),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn"), _started),
}
