"""Real processes: local workers, a Dask cluster on loopback, and runs that are killed."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest
from distributed import LocalCluster
from joblib.externals.loky import process_executor

import compare
from compare.execution import supervisor, workers
from compare.execution.pool import WorkerDied
from compare.provenance.digests import Present
from condmodel.errors import InputError
from tests.compare.own import PATH, Fatal, Logged, Shrunk, inspect_worker, logged, risks, study
from tests.compare.unruly import Exits, Spins, Waits, grow

ROOT = Path(__file__).parents[2]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_are_new_processes_of_one_thread(monkeypatch):
    import jax.numpy as jnp

    assert jnp.ones(2).sum() == 2  # a forked child would hang after this
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"):
        monkeypatch.setenv(name, "2")
    seen = list(workers.imap(inspect_worker, range(6), workers=2))
    assert [facts for _, *facts in seen] == [[{1}, "1", False]] * 6
    assert os.environ["PJRT_NPROC"] == "2"
    assert not any(psutil.pid_exists(pid) for pid, *_ in seen)


def test_a_script_with_no_main_guard_gets_the_serial_risks_and_resumes(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"""
import compare
from {PATH} import Shrunk, study

class Half(Shrunk):
    def fit(self, X, y):
        super().fit(X, y / 2)

compare.run(study(Half, lambda setting: Shrunk(), sizes=[10, 20], replicates=30), {str(tmp_path)!r}, 2)
"""
    )
    for _ in range(2):
        subprocess.run([sys.executable, script], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    assert compare.load(tmp_path).trials().equals(compare.load(tmp_path, run=1).trials())
    serial = compare.run(study(Shrunk(0.5), "mle", sizes=[10, 20], replicates=30), workers=0)
    found = compare.load(tmp_path).trials()["excess_risk"].to_numpy()
    assert found == pytest.approx(serial.trials()["excess_risk"].to_numpy())


def test_a_dead_worker_costs_only_the_trial_that_killed_it(tmp_path):
    log, switch = tmp_path / "log", tmp_path / "switch"
    compare.run(study({"name": Logged, "log": str(log)}), workers=0)
    fatal = {"name": Fatal, "switch": str(switch), "first": float(min(logged(log)[1]))}
    switch.touch()
    trials = compare.run(study(fatal, Shrunk), tmp_path, workers=1).trials()
    assert len(trials) == 12
    failures = trials[trials["failed"]]
    assert failures[["method", "reason"]].values.tolist() == [["Fatal", supervisor.DEAD_WORKER]]
    switch.unlink()
    assert not compare.run(study(fatal, Shrunk), tmp_path, workers=0).trials()["failed"].any()


def test_a_method_that_always_kills_its_worker_is_given_up(monkeypatch):
    deaths = []

    def submit(pool, function, batch):
        future = Future()
        if any(cell == 1 for _, cell in batch.work):
            deaths.append(batch)
            future.set_exception(WorkerDied())
        else:
            future.set_result(function(batch))
        return future

    monkeypatch.setattr(workers.ThisProcess, "submit", submit)
    trials = compare.run(study("mle", "ridge", replicates=50), workers=0).trials()
    assert len(deaths) <= 2 * supervisor.MAX_DEATHS
    assert trials.groupby(["method", "reason"]).size().to_dict() == {
        ("mle", supervisor.DEAD_WORKER): 3,
        ("mle", supervisor.GIVEN_UP): 47,
        ("ridge", ""): 50,
    }


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_run_leaves_no_worker_and_resumes(tmp_path, request, stop):
    log, file, out = tmp_path / "log", tmp_path / "study.toml", tmp_path / "out"
    file.write_text(
        f"sizes = 10\nreplicates = 60\nqueries = 5\nscenario = 'linear'\n"
        f"[[method]]\nname = '{PATH}:Logged'\nlog = '{log}'\npause = 0.04\n"
    )
    # A suite started in the background ignores SIGINT, and would hand that down.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [sys.executable, "-m", "compare", "run", file, "--out", out, "--workers", "1"]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        wait_until(lambda: len(logged(log)[1]) >= 15)
        children = psutil.Process(process.pid).children(recursive=True)
        # Ctrl-C reaches the whole process group. A kill reaches the parent alone.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        errors = process.communicate(timeout=120)[1]
    wait_until(lambda: all(map(has_ended, children)))
    if stop == signal.SIGINT:
        assert (process.returncode, len(errors.splitlines())) == (130, 1)
    saved = compare.load(out).finished
    assert 8 <= saved < 60
    log.unlink()
    resumed = compare.run(file, out, workers=0)
    assert len(logged(log)[1]) == 60 - saved
    whole = compare.run(study({"name": Shrunk, "label": "Logged"}, replicates=60), workers=0)
    assert risks(resumed).equals(risks(whole))


def test_a_dask_cluster_gives_the_same_risks_and_must_run_the_same_code(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # Dask leaves its thread limits set
    both = study(Shrunk, lambda setting: Shrunk(0.5), sizes=[10, 20], replicates=30)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        assert risks(compare.run(both, tmp_path, scheduler=address)).equals(
            risks(compare.run(both, workers=0))
        )
        assert [facts for _, *facts in workers.imap(inspect_worker, [0], scheduler=address)] == [
            [{1}, "1", False]
        ]
        monkeypatch.setattr(Present, "__missing__", lambda self, key: "other code")
        with pytest.raises(InputError, match="another version"):
            compare.run(both, scheduler=address)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("compare.execution.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            compare.run(study(Shrunk), scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_impossible_numbers_of_workers_are_refused():
    with pytest.raises(InputError, match="whole number from 0"):
        compare.run(study(Shrunk), workers=-1)


@pytest.fixture
def impatient(monkeypatch):
    for name, seconds in [("SLOW_SECONDS", 1.0), ("PATIENCE_SECONDS", 1.0)]:
        monkeypatch.setattr(supervisor, name, seconds)


def reasons(results):
    return results.trials().groupby(["method", "reason"]).size().to_dict()


def test_an_exit_is_a_failed_trial_or_a_message():
    found = reasons(compare.run(study(Exits, Shrunk), workers=0))
    assert found == {("Exits", "It called sys.exit(0)."): 6, ("Shrunk", ""): 6}
    with pytest.raises(InputError, match=r"sys.exit\(0\) while making the method quitter"):
        compare.run(study({"name": lambda setting: sys.exit(0), "label": "quitter"}), workers=0)


def test_a_slow_trial_is_named_and_kept_while_the_others_overtake_it(tmp_path, capsys, impatient):
    log = str(tmp_path / "log")
    results = compare.run(study({"name": Waits, "other": log}, {"name": Logged, "log": log}), workers=1)
    assert reasons(results) == {("Logged", ""): 6, ("Waits", ""): 6}
    said = capsys.readouterr().err
    assert "Waits has run for 1 s on linear at n = 10" in said and "--time-limit" in said


def test_a_time_limit_fails_only_the_trial_that_hangs_within_a_batch(tmp_path, impatient):
    log = tmp_path / "log"
    compare.run(study({"name": Logged, "log": str(log)}), workers=0)
    spins = {"name": Spins, "first": float(log.read_text().split()[-1])}
    found = reasons(compare.run(study(spins, Shrunk), workers=1, time_limit=2))
    assert found == {("Shrunk", ""): 6, ("Spins", ""): 5, ("Spins", "Stopped at the time limit of 2 s."): 1}
    with pytest.raises(InputError, match="needs at least one worker"):
        compare.run(study(Shrunk), workers=0, time_limit=2)


def test_dask_crashes_pauses_and_closing_are_dealt_with(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr("compare.execution.cluster.PAUSE_SECONDS", 0.5)

    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9

    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"}),  # a busy machine restarts slowly
        LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        workers.open_pool(scheduler=cluster.scheduler_address) as pool,
    ):
        wait_until(pool.idle)
        crash = pool.submit(ctypes.string_at, 0)
        wait_until(lambda: pool.idle() and crash.done())
        assert isinstance(crash.exception(), WorkerDied)
        assert pool.submit(abs, -1).result() == 1
        with cluster.get_client() as client:
            (first,) = client.run(pause)
            wait_until(lambda: not pool.idle())
            wait_until(pool.idle)
            assert first not in client.run(pause)
        with pytest.raises(InputError, match="paused every worker"):
            wait_until(lambda: pool.idle() is None)
        cluster.close()
        with pytest.raises(ConnectionError, match="has closed"):
            wait_until(lambda: pool.idle() is None)


def test_a_worker_that_grows_is_kept():
    """This fails if loky renames or drops the private constant that `tolerate_growth` sets."""
    assert process_executor._MAX_MEMORY_LEAK_SIZE < 4 * 10**8 < workers.MAX_GROWTH_BYTES
    assert len(set(workers.imap(grow, range(4), workers=1))) == 1
