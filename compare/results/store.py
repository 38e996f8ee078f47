"""The trials of a study, in SQLite. Rows are added as trials finish, and no result is ever erased."""

from __future__ import annotations

import json
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from compare.results.database import FILE_NAME as FILE_NAME
from compare.results.database import checksum, for_reading, for_writing
from compare.results.records import Trial

HELDOUT_TYPES = {"row": "<i4", "loss": "<f8", "stated": "<f8", "observed": "<f8"}
TRIAL_TYPES = np.dtype(
    [("replicate", "i8"), ("failed", "?"), ("transient", "?"), ("flagged", "?"), ("reason", "O")]
    + [(name, "f8") for name in ("log_loss", "excess_risk", "kl_to_truth", "mc_excess", "lam", "tau")]
    + [(name, "f8") for name in ("compile_seconds", "fit_seconds", "predict_seconds", "weight")]
    + [("machine", "i8")]
)
_COLUMNS = ", ".join(TRIAL_TYPES.names or ())
_INSERT = f"INSERT OR REPLACE INTO trials (cell, {_COLUMNS}) VALUES (?, ?{', ?' * _COLUMNS.count(',')})"


class Store:
    """An open store. Get one from `writing` or `reading`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._inputs: dict[str, int] = {}

    def cells(self, settings: str) -> list[int]:
        """The cells that have these settings, newest first. They differ in their inputs."""
        query = "SELECT id FROM cells WHERE settings = ? ORDER BY id DESC"
        return [cell for (cell,) in self.connection.execute(query, (settings,))]

    def new_cell(self, settings: str) -> int:
        """A cell with no trials. It is saved with the run that follows."""
        query = "INSERT INTO cells (key, settings) VALUES (?, ?)"
        return self.connection.execute(query, (uuid.uuid4().hex, settings)).lastrowid or 0

    def use(self, cell: int, digests: str) -> None:
        """Record some inputs of a cell, given as JSON. They are saved with the trials that follow."""
        if not self._inputs:
            self._inputs = dict(self.connection.execute("SELECT digests, id FROM inputs"))
        if digests not in self._inputs:
            added = self.connection.execute("INSERT INTO inputs VALUES (NULL, ?)", (digests,))
            self._inputs[digests] = added.lastrowid or 0
        self.connection.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (cell, self._inputs[digests]))

    def uses(self, cell: int) -> list[int]:
        """The numbers of a cell's records of inputs."""
        return [row[0] for row in self.connection.execute("SELECT inputs FROM uses WHERE cell = ?", (cell,))]

    def inputs(self, number: int) -> dict[str, str]:
        query = "SELECT digests FROM inputs WHERE id = ?"
        return json.loads(self.connection.execute(query, (number,)).fetchone()[0])

    def begin_run(
        self,
        kind: str,
        study: dict[str, Any],
        versions: dict[str, str],
        notes: list[str],
        plan: Iterable[tuple[int, int, dict[str, Any]]],
    ) -> int:
        """Record a run, with each cell's id, replicates and facts, and return the run's number."""
        started = datetime.now(UTC).isoformat(timespec="seconds")
        with self.connection as db:
            record = (started, kind, *map(json.dumps, (study, versions, notes)))
            run = db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", record).lastrowid or 0
            rows = [(run, at, cell, count, json.dumps(facts)) for at, (cell, count, facts) in enumerate(plan)]
            db.executemany("INSERT INTO plan VALUES (?, ?, ?, ?, ?)", rows)
        return run

    def add_note(self, run: int, note: str) -> None:
        with self.connection as db:
            notes = json.dumps([*self.runs()[run]["notes"], note])
            db.execute("UPDATE runs SET notes = ? WHERE id = ?", (notes, run))

    def replan(self, run: int, replicates: Iterable[int]) -> None:
        """Record the present number of replicates of each cell of a run."""
        with self.connection as db:
            rows = [(count, run, position) for position, count in enumerate(replicates)]
            db.executemany("UPDATE plan SET replicates = ? WHERE run = ? AND position = ?", rows)

    def add(self, trials: Sequence[Trial]) -> None:
        """Save trials, all or none. The only row that one can replace is a transient failure."""
        with self.connection as db:
            machines = {pair: self._machine(*pair) for pair in {(t.processor, t.device) for t in trials}}
            rows = [
                (*trial[: len(TRIAL_TYPES.names or ())], machines[trial.processor, trial.device])
                for trial in trials
            ]
            db.executemany(_INSERT, rows)
            for trial in trials:
                if trial.extra:
                    self._add_arrays(trial, trial.extra, per_row=False)
                if trial.heldout is not None:
                    blobs = [a.tobytes() for a in map(np.asarray, trial.heldout, HELDOUT_TYPES.values())]
                    row = (trial.cell, trial.replicate, *blobs, checksum(*blobs))
                    db.execute("INSERT INTO heldout VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                    self._add_arrays(trial, trial.heldout.extra or {}, per_row=True)

    def _add_arrays(self, trial: Trial, arrays: Mapping[str, Any], per_row: bool) -> None:
        for name, values in arrays.items():
            array = np.asarray(values, "<i8" if np.asarray(values).dtype.kind in "iu" else "<f8")
            data = array.tobytes()
            row = (trial.cell, trial.replicate, per_row, name, array.dtype.str, json.dumps(array.shape), data)
            self.connection.execute(
                "INSERT INTO arrays VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, checksum(data))
            )

    def _machine(self, *machine: str) -> int:
        self.connection.execute("INSERT OR IGNORE INTO machines VALUES (NULL, ?, ?)", machine)
        query = "SELECT id FROM machines WHERE processor = ? AND device = ?"
        return self.connection.execute(query, machine).fetchone()[0]

    def done(self, cell: int, replicates: int) -> np.ndarray:
        """Which of a cell's first replicates need no more work."""
        query = "SELECT replicate FROM trials WHERE cell = ? AND replicate < ? AND NOT transient"
        done = np.zeros(replicates, bool)
        done[[replicate for (replicate,) in self.connection.execute(query, (cell, replicates))]] = True
        return done

    def trials(self, cell: int, replicates: int) -> np.ndarray:
        """The finished trials among a cell's first replicates, in order, as records of `TRIAL_TYPES`."""
        query = f"SELECT {_COLUMNS} FROM trials WHERE cell = ? AND replicate < ? ORDER BY replicate"
        return np.fromiter(self.connection.execute(query, (cell, replicates)), TRIAL_TYPES)

    def heldout(self, cell: int, replicates: int) -> dict[str, np.ndarray]:
        """The held-out rows of those trials, end to end, with their `extra` arrays."""
        query = "SELECT * FROM heldout WHERE cell = ? AND replicate < ? ORDER BY replicate"
        rows = self.connection.execute(query, (cell, replicates)).fetchall()
        arrays = {
            name: np.frombuffer(b"".join(row[position] for row in rows), dtype)
            for position, (name, dtype) in enumerate(HELDOUT_TYPES.items(), start=2)
        }
        counts = [len(row[2]) // arrays["row"].itemsize for row in rows]
        for name, parts in self.arrays(cell, replicates, per_row=True).items():
            filled = [
                parts.get(row[1], np.full(count, np.nan)) for row, count in zip(rows, counts, strict=True)
            ]
            arrays[name] = np.concatenate(filled)
        return {"replicate": np.repeat(np.array([row[1] for row in rows], "i4"), counts)} | arrays

    def arrays(self, cell: int, replicates: int, per_row: bool = False) -> dict[str, dict[int, np.ndarray]]:
        """What those trials keep as `extra`, by name and replicate: their own, or their held-out rows'."""
        query = "SELECT replicate, name, type, shape, data FROM arrays "
        query += "WHERE cell = ? AND per_row = ? AND replicate < ? ORDER BY replicate"
        found: dict[str, dict[int, np.ndarray]] = {}
        for replicate, name, dtype, shape, data in self.connection.execute(
            query, (cell, per_row, replicates)
        ):
            found.setdefault(name, {})[replicate] = np.frombuffer(data, dtype).reshape(json.loads(shape))
        return found

    def runs(self) -> dict[int, dict[str, Any]]:
        """The record of every run, by number."""
        return {
            run: {"started": started, "kind": kind}
            | dict(zip(("study", "versions", "notes"), map(json.loads, texts), strict=True))
            for run, started, kind, *texts in self.connection.execute("SELECT * FROM runs ORDER BY id")
        }

    def plan(self, run: int) -> list[tuple[int, int, dict[str, Any]]]:
        """Each cell of a run, with its planned replicates and its facts."""
        query = "SELECT cell, replicates, facts FROM plan WHERE run = ? ORDER BY position"
        rows = self.connection.execute(query, (run,))
        return [(cell, replicates, json.loads(facts)) for cell, replicates, facts in rows]

    def machines(self) -> dict[int, tuple[str, str]]:
        """The processor and the device behind each machine number."""
        return {row[0]: row[1:] for row in self.connection.execute("SELECT * FROM machines")}

    def trials_outside(self, run: int) -> int:
        """How many stored trials belong to other settings or other code than this run's."""
        query = "SELECT count(*) FROM trials WHERE cell IN "
        query += "(SELECT id FROM cells EXCEPT SELECT cell FROM plan WHERE run = ?)"
        return self.connection.execute(query, (run,)).fetchone()[0]


@contextmanager
def writing(folder: Path | None) -> Iterator[Store]:
    """The store of a folder, made if need be and held against other runs. With no folder, one in memory."""
    with for_writing(folder) as connection:
        yield Store(connection)


@contextmanager
def reading(folder: Path) -> Iterator[Store]:
    """The store of a folder, which a run may still be writing to."""
    with for_reading(folder) as connection:
        yield Store(connection)
