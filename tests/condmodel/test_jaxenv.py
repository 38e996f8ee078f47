import time

import filelock
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from condmodel.jaxenv import CACHE_VARIABLE, compilations, compile_seconds, disk_cache, float64


def compile_something():
    with float64(), disk_cache():
        return np.asarray(jax.jit(lambda x: jnp.sin(x) / 3)(np.ones(3)))


def test_settings_last_only_inside_the_block(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    before = dict(jax.config.values)
    assert compile_something().dtype == np.float64
    stored = list((tmp_path / "cache").iterdir())
    assert stored
    assert dict(jax.config.values) == before
    assert jax.jit(lambda x: x + 17)(1.0).dtype == np.float32
    assert list((tmp_path / "cache").iterdir()) == stored


def test_the_cache_can_be_turned_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv(CACHE_VARIABLE, "off")
    compile_something()
    assert not list(tmp_path.iterdir())


def test_a_folder_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    tmp_path.chmod(0o777)
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    compile_something()
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error")
def test_a_damaged_entry_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    expected = compile_something()
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:20])
    np.testing.assert_array_equal(compile_something(), expected)
    compile_something()
    assert max(entry.stat().st_size for entry in tmp_path.iterdir()) > 20


@pytest.mark.filterwarnings("error")
def test_a_wait_for_the_lock_removes_nothing(tmp_path, monkeypatch):
    def busy(lock, *args, **kwargs):
        raise filelock.Timeout(lock.lock_file)

    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    expected = compile_something()
    stored = sorted(tmp_path.glob("jit_*"))
    monkeypatch.setattr(filelock.FileLock, "acquire", busy)
    np.testing.assert_array_equal(compile_something(), expected)
    assert stored and sorted(tmp_path.glob("jit_*")) == stored


def test_the_clock_counts_nested_tracing_once():
    @jax.jit
    def inner(x):
        time.sleep(0.05)
        return x + 1

    with float64():
        seconds, count, start = compile_seconds(), compilations(), time.time()
        outer = jax.jit(lambda x: inner(x) * 2)
        outer(1.0)
        assert 0.05 <= compile_seconds() - seconds <= time.time() - start
        outer(2.0)
    assert compilations() == count + 1
