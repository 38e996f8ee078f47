"""Resuming, extending and changing a study, in this process."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from operator import itemgetter
from threading import Lock

import numpy as np
import pytest
from scipy import stats

import compare
from compare import scenarios
from compare.execution import timing
from compare.provenance import fingerprint
from compare.results import store
from compare.results.records import Trial
from condmodel.errors import InputError
from tests.compare.own import Broken, Logged, Picky, Shrunk, Vandal, logged, risks, study


def test_adding_a_method_or_reordering_changes_no_other_result():
    alone = risks(compare.run(study("mle"), workers=0))
    crowd = risks(compare.run(study(Vandal, "mle", "ridge", sizes=[7, 10]), workers=0))
    assert crowd.query("method == 'mle' and n == 10").reset_index(drop=True).equals(alone)
    assert not risks(compare.run(study("mle", seed=1), workers=0)).equals(alone)


def test_only_what_is_new_is_computed(tmp_path):
    log = tmp_path / "log"

    def new_samples(*others, label="mine", **changes):
        log.unlink(missing_ok=True)
        method = {"name": Logged, "log": str(log), "label": label}
        results = compare.run(study(method, *others, **changes), tmp_path, workers=0)
        assert results.finished == results.planned
        return len(logged(log)[1])

    assert new_samples() == 6
    assert new_samples() == new_samples("mle") == new_samples(label="renamed") == 0
    assert new_samples(replicates=10) == 4
    assert new_samples(replicates=3) == 0
    assert new_samples(sizes=[10, 11]) == 6


def test_two_labels_for_one_method_share_their_trials():
    results = compare.run(study({"name": "mle", "label": "few", "replicates": 2}, "mle"), workers=0)
    assert results.summary()["replicates"].tolist() == [2, 6]
    assert results.paired()["difference"].tolist() == [0, 0]


def test_changed_settings_neither_mix_with_old_rows_nor_erase_them(tmp_path):
    old = compare.run(study({"name": "ridge", "lam": 1}), tmp_path, workers=0)
    new = compare.run(study({"name": "ridge", "lam": 2}), tmp_path, workers=0)
    assert set(new.trials()["lam"]) == {2}
    assert "also keeps 6 trials" in new.notes[0]
    assert compare.load(tmp_path).trials().equals(new.trials())
    assert compare.load(tmp_path, run=1).trials().equals(old.trials())
    assert compare.run(study({"name": "ridge", "lam": 1}), tmp_path, workers=0).trials().equals(old.trials())


def test_a_scenario_on_a_table_resumes_after_it_has_been_used(tmp_path):
    path = tmp_path / "rows.csv"
    np.savetxt(path, np.random.default_rng(0).normal(size=(40, 2)), delimiter=",", header="a,b", comments="")
    same = study("laplace", scenario=scenarios.build("linear-table", path=path, curvature=1.0))
    first = compare.run(same, tmp_path, workers=0)
    assert compare.run(same, tmp_path, workers=0).trials().equals(first.trials())


def test_a_users_code_is_digested_with_what_it_reads_and_nothing_else():
    def digest(source):
        namespace = {"__name__": "__main__", "np": np, "noise": stats.t(3)}
        exec(source, namespace)
        return fingerprint.digest(namespace["Mine"])

    source = (
        "SCALE = np.ones(3)\n"
        "def helper(x): return x * SCALE + noise.std()\n"
        "class Mine:\n"
        "    def fit(self, X, y): self.value = helper(X) + 1\n"
    )
    assert digest(source) == digest("# a comment\nOTHER = 1\n" + source)
    edits = [("ones", "zeros"), ("x * SCALE", "x / SCALE"), ("+ 1", "+ 2")]
    assert len({digest(source), *(digest(source.replace(*edit)) for edit in edits)}) == 4


class Slotted:
    __slots__ = ("factor", "theta")
    __init__, fit, predict_dist = Shrunk.__init__, Shrunk.fit, Shrunk.predict_dist


def test_methods_that_differ_in_a_slot_do_not_share_their_trials():
    def mean_risks(maker):
        methods = [{"name": maker(factor), "label": str(factor)} for factor in (0.0, 1.0)]
        return compare.run(study(*methods), workers=0).summary()["excess_risk"].tolist()

    assert mean_risks(Slotted) == mean_risks(Shrunk)


@pytest.mark.parametrize("make", [np.random.RandomState, Fraction, Decimal, timedelta, itemgetter])
def test_a_value_with_no_attributes_to_read_is_digested_by_its_content(make):
    assert fingerprint.digest(make(1)) == fingerprint.digest(make(1)) != fingerprint.digest(make(2))


def test_a_digest_ignores_locks_and_the_global_generator():
    noise = stats.t(3)
    before = fingerprint.digest([noise, Lock()])
    noise.rvs()
    assert fingerprint.digest([noise, Lock()]) == before


def test_an_accident_is_retried_and_a_verdict_is_not(tmp_path):
    switch = tmp_path / "switch"
    switch.touch()
    both = study({"name": Broken, "switch": str(switch)}, Picky)
    before = compare.run(both, tmp_path, workers=0).trials()
    assert set(before.query("method == 'Broken'")["reason"]) == {"MemoryError: no room"}
    switch.unlink()
    after = compare.run(both, tmp_path, workers=0).trials()
    assert not after.query("method == 'Broken'")["failed"].any()
    assert after.query("method == 'Picky'").equals(before.query("method == 'Picky'"))


def test_a_target_standard_error_adds_replicates_up_to_the_cap(tmp_path):
    loud = {"name": "linear", "label": "loud", "noise_scale": 10}
    aimed = study(Shrunk, scenario=["linear", loud], sizes=[30], target_se=0.01, max_replicates=200)
    results = compare.run(aimed, tmp_path, workers=0)
    quiet, noisy = results.summary().to_dict("records")
    assert 6 < quiet["replicates"] < 200
    assert quiet["excess_risk_se"] <= 0.01 < noisy["excess_risk_se"]
    assert noisy["replicates"] == 200
    assert results.notes == ["The standard error is above its target in 1 of 2 rows."]
    assert compare.run(aimed, tmp_path, workers=0).trials().equals(results.trials())


def test_a_second_run_on_a_folder_is_refused_while_a_summary_is_not(tmp_path):
    compare.run(study(Shrunk), tmp_path, workers=0)
    with store.writing(tmp_path):
        with pytest.raises(InputError, match="Another run is writing"):
            compare.run(study(Shrunk), tmp_path, workers=0)
        assert compare.load(tmp_path).finished == 6


def test_a_full_disk_is_named_and_the_run_resumes(tmp_path, monkeypatch):
    long, add = study(Shrunk, replicates=300), store.Store.add

    def add_to_small_disk(self, trials):
        self.connection.execute("PRAGMA max_page_count = 19")
        add(self, trials)

    with monkeypatch.context() as patch:
        patch.setattr(store.Store, "add", add_to_small_disk)
        with pytest.raises(OSError, match=r"disk is full.*repeat the command"):
            compare.run(long, tmp_path, workers=0)
    assert 0 < compare.load(tmp_path).finished < 300
    assert risks(compare.run(long, tmp_path, workers=0)).equals(risks(compare.run(long, workers=0)))


def test_a_store_that_cannot_be_read_is_refused_and_left_alone(tmp_path):
    path = tmp_path / store.FILE_NAME
    with pytest.raises(InputError, match="has no trials"):
        compare.load(tmp_path)
    compare.run(study(Shrunk), tmp_path, workers=0)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 3")
    for content, message in [(path.read_bytes(), "has format 3.*Upgrade"), (b"text" * 99, "not a database")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            compare.load(tmp_path)
        with pytest.raises(InputError, match=message):
            compare.run(study(Shrunk), tmp_path, workers=0)
        assert path.read_bytes() == content


def test_a_trial_has_its_fields_in_the_order_of_the_store():
    assert Trial._fields[1:-4] == store.TRIAL_TYPES.names[:-1]


@pytest.mark.parametrize("order", [("slow", "quick"), ("quick", "slow")])
def test_clocks_leave_out_compilation_and_warm_up_in_either_order(monkeypatch, order):
    clock = {"now": 0.0, "compiled": 0.0, "shapes": set(), "calls": 0}

    class Lazy(Shrunk):
        """On a simulated clock: compiles for each shape, starts slowly, and predicts only when asked."""

        def fit(self, X, y):
            compiling = 5.0 * (X.shape not in clock["shapes"])
            clock["now"] += self.factor + compiling + 0.5 * (clock["calls"] == 0)
            clock["compiled"] += compiling
            clock["shapes"].add(X.shape)
            clock["calls"] += 1

        def predict_dist(self, X):
            return self

        def log_prob(self, y):
            clock["now"] += 0.125
            return np.zeros(len(y))

    monkeypatch.setattr(timing, "perf_counter", lambda: clock["now"])
    monkeypatch.setattr(timing, "compile_seconds", lambda: clock["compiled"])
    for n in (80, 81):
        rows = np.zeros((n, 2)), np.zeros(n)
        for name in order:
            seconds = {"slow": 1.0, "quick": 0.25}[name]
            timed = timing.fit_and_predict(lambda s=seconds: Lazy(s), rows, rows, first=True)
            assert timed[1:] == (5.0 * (name == order[0]), seconds, 0.125)


def test_late_replicates_are_scored_but_seldom_time_their_predictions():
    results = compare.run(study("mle", replicates=215), workers=0)
    trials = results.trials()
    assert trials.loc[trials["predict_seconds"].isna(), "replicate"].tolist() == [
        *range(201, 210),
        *range(211, 215),
    ]
    assert trials["excess_risk"].notna().all() and results.summary()["cost_seconds"].item() > 0
