"""How this project runs JAX: in float64, with compiled code kept on disk, and with a clock on compilation.

Importing this module does not load JAX, and nothing here outlives a ``with`` block except the clock.
"""

import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

CACHE_VARIABLE = "KLRISK_CACHE"
_CACHE_BYTES = 2**30
_COMPILE = "/jax/core/compile/"
_settings_lock = threading.RLock()


class _Clock(threading.local):
    """Time that this thread has spent tracing, lowering and compiling. Nested spans count once."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.compilations = 0
        self.depth = 0

    def enter(self, event: str, value: float, **_: Any) -> None:
        if event.startswith(_COMPILE):
            self.depth += 1

    def leave(self, event: str, duration_secs: float, **_: Any) -> None:
        if event.startswith(_COMPILE):
            self.depth = max(self.depth - 1, 0)
            self.seconds += duration_secs * (self.depth == 0)
            self.compilations += event.endswith("backend_compile_duration")


_clock = _Clock()


def compile_seconds() -> float:
    """Cumulative seconds that this thread has spent compiling, or loading compiled code from disk."""
    return _clock.seconds


def compilations() -> int:
    """How many programs this thread has compiled, or loaded from disk, since it first used `float64`."""
    return _clock.compilations


@cache
def _start_clock() -> None:
    from jax import monitoring

    monitoring.register_scalar_listener(_clock.enter)
    monitoring.register_event_duration_secs_listener(_clock.leave)


@contextmanager
def float64() -> Iterator[None]:
    """Run JAX in double precision in this thread. Convert results to NumPy before leaving the block."""
    import jax

    _start_clock()
    with jax.enable_x64(True):
        yield


def cache_folder() -> Path | None:
    """Where compiled code is kept: ``$KLRISK_CACHE``, or the user's cache folder. ``off`` gives None."""
    setting = os.environ.get(CACHE_VARIABLE, "")
    if setting.lower() == "off":
        return None
    return Path(setting).expanduser() if setting else user_cache_path("klrisk") / "jax"


@contextmanager
def disk_cache() -> Iterator[None]:
    """Keep what is compiled inside the block on disk, unless the user has given JAX a cache of their own."""
    import jax

    with _settings_lock:
        folder = cache_folder()
        if folder is None or jax.config.values["jax_compilation_cache_dir"] or not _is_private(folder):
            yield
            return
        ours = {
            "jax_compilation_cache_dir": str(folder),
            "jax_compilation_cache_max_size": _CACHE_BYTES,  # with a cap, JAX also locks the folder
            "jax_persistent_cache_min_compile_time_secs": 0,
        }
        theirs = {name: jax.config.values[name] for name in ours}
        _configure(ours)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                yield
        finally:
            _configure(theirs)
        for each in caught:
            text = str(each.message)
            if "persistent compilation cache" not in text:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
            elif "Error reading" in text and "Timeout" not in text:  # a wait for the lock damages nothing
                _clear(folder)


def run(function: Callable[..., Any], static: tuple[Hashable, ...], *arguments: Any) -> Any:
    """function(*static, *arguments), compiled once for each `static` and each set of shapes."""
    import jax

    leaves, tree = jax.tree.flatten(arguments)
    leaves = [leaf if isinstance(leaf, jax.Array) else np.asarray(leaf) for leaf in leaves]
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    return _compiled(function, static, tree, shapes)(*leaves)


@lru_cache(maxsize=96)  # bounded, because each program holds memory and memory mappings
def _compiled(function: Callable[..., Any], static: tuple[Hashable, ...], tree: Any, shapes: Any) -> Any:
    import jax

    def program(*leaves: Any) -> Any:
        return function(*static, *jax.tree.unflatten(tree, leaves))

    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("highest"),
    ):
        lowered = jax.jit(program).lower(*(jax.ShapeDtypeStruct(*shape) for shape in shapes))
    with disk_cache():
        return lowered.compile(compiler_options())


@cache
def compiler_options() -> dict[str, Any]:
    """XLA's older CPU code generator, where it still has it: it compiles our programs twice as fast."""
    import jax

    options: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda: ()).lower().compile(options)
    except jax.errors.JaxRuntimeError:
        return {}
    return options


def _configure(settings: dict[str, Any]) -> None:
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def _clear(folder: Path) -> None:
    """Remove JAX's entries. It never repairs one that a killed process or a full disk left half written."""
    for entry in (*folder.glob("jit_*-cache"), *folder.glob("jit_*-atime")):
        with suppress(OSError):
            entry.unlink()


def _is_private(folder: Path) -> bool:
    """Make the folder, and say whether only this user can write to it: its files are run as code."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    status = folder.stat()
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
