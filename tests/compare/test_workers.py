"""Real processes: local workers, a Dask cluster on loopback, and runs that are killed."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

import compare
from compare.execution import supervisor, workers
from compare.execution.pool import WorkerDied
from compare.provenance.digests import Present
from condmodel.errors import InputError
from tests.compare.own import PATH, Fatal, Logged, Shrunk, inspect_worker, logged, risks, study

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
