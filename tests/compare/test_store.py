"""The store's file: its formats, what it keeps, and damage to it."""

import errno
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import compare
from compare.protocol import HeldOut, Score, Setting
from compare.results import database, store
from condmodel.errors import InputError
from condmodel.families import Gaussian
from condmodel.predictive import Normal
from tests.compare.own import Shrunk, study


@dataclass
class Rows:
    """A source and its replicates, with every per-row keyword and every kind of result."""

    kind, name, identity, notes = "table", "rows", "rows", ()
    X, y, held = np.ones((3, 1)), np.array([1.0, 2.0, 6.0]), 700

    @property
    def fit_params(self):
        return {
            "sample_weight": np.array([1.0, 1, 2]),
            "offset": np.array([1.0, 0, 0]),
            "groups": np.arange(3),
        }

    def setting(self, n):
        return Setting(Gaussian(), n, 1, fit_params=tuple(self.fit_params))

    def draw(self, n, rng):
        return self

    def queries(self, count, rng):
        return self.X, self.y, np.zeros(3)

    def score(self, estimator):
        rows, values = np.arange(self.held), np.linspace(1, 2, self.held)
        heldout = HeldOut(rows, estimator.mean * values / 1.5, values, values, {"group": rows // 2})
        return Score(estimator.mean, heldout=heldout, weight=0.25, extra={"regret": np.eye(2, 3)})


class Weighted:
    def fit(self, X, y, sample_weight, offset):
        self.mean = np.average(y - offset, weights=sample_weight)

    def predict_dist(self, X, offset):
        return Normal(self.mean + offset, np.ones(len(X)))


def run_rows(folder):
    return compare.run(study(Weighted, Shrunk, scenario=Rows(), sizes=[3], replicates=2), folder, workers=0)


def old_store(folder):
    with closing(sqlite3.connect(folder / store.FILE_NAME)) as connection:
        connection.executescript(Path(__file__).with_name("format1.sql").read_text(encoding="utf-8"))


def contents(folder, runs):
    loaded = [compare.load(folder, run) for run in runs]
    return [frame.to_csv() for each in loaded for frame in (each.trials(), each.heldout(), each.summary())]


def test_fit_gets_the_keywords_that_it_needs_and_all_of_a_score_is_kept(tmp_path):
    results = run_rows(tmp_path)
    assert results.notes == ["Shrunk is skipped on rows: it takes no sample_weight or offset."]
    assert results.trials()[["log_loss", "weight"]].values.tolist() == [[14 / 4, 0.25]] * 2
    with store.reading(tmp_path) as saved:
        assert saved.heldout(1, 2)["group"].tolist() == 2 * [row // 2 for row in range(Rows.held)]
        assert saved.arrays(1, 2)["regret"][1].tolist() == np.eye(2, 3).tolist()


def test_format_1_is_read_untouched_and_upgraded_whole(tmp_path):
    old_store(tmp_path)
    path = tmp_path / store.FILE_NAME

    def tables():
        with closing(sqlite3.connect(path)) as db:
            names = ("runs", "cells", "plan", "machines", "trials", "heldout")
            found = {name: pd.read_sql(f"SELECT * FROM {name}", db) for name in names}
            return found, db.execute("PRAGMA user_version").fetchone()[0]

    content, (old, _), before = path.read_bytes(), tables(), contents(tmp_path, [1, 2])
    assert path.read_bytes() == content
    compare.run(study(Shrunk), tmp_path, workers=0)
    new, version = tables()
    assert (version, contents(tmp_path, [1, 2])) == (2, before)
    for name, rows in old.items():
        assert new[name][rows.columns][: len(rows)].equals(rows)


@pytest.mark.parametrize("make", [old_store, run_rows])
def test_damage_is_named_or_harmless_and_the_file_is_left_alone(tmp_path, make):
    make(tmp_path)
    path, runs = tmp_path / store.FILE_NAME, [None]
    whole, expected = path.read_bytes(), contents(tmp_path, runs)
    cuts = [whole[:-10], whole[:-4096], whole[:50]]
    sectors = [whole[:at] + bytes(512) + whole[at + 512 :] for at in range(0, len(whole), 512)]
    for content in dict.fromkeys(cuts + sectors):
        path.write_bytes(content)
        try:
            assert contents(tmp_path, runs) == expected
            assert content not in cuts
        except InputError as error:
            assert "damaged" in str(error)
            with pytest.raises(InputError, match="damaged"), store.writing(tmp_path):
                pass
        assert path.read_bytes() == content


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise failure

    failure = sqlite3.OperationalError("disk I/O error")
    failure.sqlite_errorname = "SQLITE_IOERR_RDLOCK"
    with monkeypatch.context() as patch:
        patch.setattr(database, "_checked_format", refuse)
        with pytest.raises(OSError, match="without file locks"):
            compare.run(study(Shrunk), tmp_path, workers=0)
    failure = OSError(errno.ENOLCK, "No locks available")
    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.raises(OSError, match="without file locks"):
        compare.run(study(Shrunk), tmp_path, workers=0)


def test_redirected_output_is_utf8_in_any_locale(tmp_path):
    compare.run(study({"name": Shrunk, "label": "Łukasz"}), tmp_path, workers=0)
    command = [sys.executable, "-m", "compare", "summary", tmp_path, "--format", "markdown"]
    text = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).decode()
    assert "Łukasz" in text and "±" in text
