"""The SQLite file of a study's trials. Rows are added as trials finish, and no result is ever erased."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout

from condmodel.errors import InputError

if TYPE_CHECKING:
    from compare.execution.trial import Trial
    from compare.study.plan import Cell

FORMAT = 1
FILE_NAME = "trials.sqlite"
HELDOUT_TYPES = {"row": "<i4", "loss": "<f8", "stated": "<f8", "observed": "<f8"}

_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, started TEXT NOT NULL, kind TEXT NOT NULL,
    study TEXT NOT NULL, versions TEXT NOT NULL, notes TEXT NOT NULL
);
CREATE TABLE cells (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE);
CREATE TABLE plan (
    run INTEGER NOT NULL REFERENCES runs, position INTEGER NOT NULL, cell INTEGER NOT NULL REFERENCES cells,
    replicates INTEGER NOT NULL, facts TEXT NOT NULL, PRIMARY KEY (run, position)
);
CREATE TABLE machines (
    id INTEGER PRIMARY KEY, processor TEXT NOT NULL, device TEXT NOT NULL, UNIQUE (processor, device)
);
CREATE TABLE trials (
    cell INTEGER NOT NULL REFERENCES cells, replicate INTEGER NOT NULL,
    failed INTEGER NOT NULL, transient INTEGER NOT NULL, flagged INTEGER NOT NULL, reason TEXT NOT NULL,
    log_loss REAL, excess_risk REAL, kl_to_truth REAL, mc_excess REAL, lam REAL, tau REAL,
    compile_seconds REAL, fit_seconds REAL, predict_seconds REAL,
    machine INTEGER NOT NULL REFERENCES machines, PRIMARY KEY (cell, replicate)
) WITHOUT ROWID;
CREATE TABLE heldout (
    cell INTEGER NOT NULL REFERENCES cells, replicate INTEGER NOT NULL,
    row BLOB NOT NULL, loss BLOB NOT NULL, stated BLOB NOT NULL, observed BLOB NOT NULL,
    PRIMARY KEY (cell, replicate)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
TRIAL_TYPES = np.dtype(
    [("replicate", "i8"), ("failed", "?"), ("transient", "?"), ("flagged", "?"), ("reason", "O")]
    + [(name, "f8") for name in ("log_loss", "excess_risk", "kl_to_truth", "mc_excess", "lam", "tau")]
    + [(name, "f8") for name in ("compile_seconds", "fit_seconds", "predict_seconds")]
    + [("machine", "i8")]
)
_COLUMNS = ", ".join(TRIAL_TYPES.names or ())
_INSERT = f"INSERT OR REPLACE INTO trials (cell, {_COLUMNS}) VALUES (?, ?{', ?' * _COLUMNS.count(',')})"


class Store:
    """An open store. Get one from `writing` or `reading`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def begin_run(
        self, study: dict[str, Any], versions: dict[str, str], notes: list[str], cells: Sequence[Cell]
    ) -> int:
        """Record a run and its plan, give each cell its `id`, and return the run's number."""
        started = datetime.now(UTC).isoformat(timespec="seconds")
        with self.connection as db:
            record = (started, cells[0].source.kind, *map(json.dumps, (study, versions, notes)))
            run = db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", record).lastrowid or 0
            db.executemany("INSERT OR IGNORE INTO cells (key) VALUES (?)", [(cell.key,) for cell in cells])
            ids = dict(db.execute("SELECT key, id FROM cells"))
            for position, cell in enumerate(cells):
                cell.id = ids[cell.key]
                row = (run, position, cell.id, cell.replicates, json.dumps(cell.facts))
                db.execute("INSERT INTO plan VALUES (?, ?, ?, ?, ?)", row)
        return run

    def replan(self, run: int, cells: Sequence[Cell]) -> None:
        """Record the cells' present numbers of replicates."""
        with self.connection as db:
            rows = [(cell.replicates, run, position) for position, cell in enumerate(cells)]
            db.executemany("UPDATE plan SET replicates = ? WHERE run = ? AND position = ?", rows)

    def add(self, trials: Sequence[Trial]) -> None:
        """Save trials, all or none. The only row that one can replace is a transient failure."""
        with self.connection as db:
            machines = {pair: self._machine(*pair) for pair in {(t.processor, t.device) for t in trials}}
            rows = [(*trial[:-3], machines[trial.processor, trial.device]) for trial in trials]
            db.executemany(_INSERT, rows)
            for trial in trials:
                if trial.heldout is not None:
                    arrays = map(np.asarray, trial.heldout, HELDOUT_TYPES.values())
                    row = (trial.cell, trial.replicate, *(array.tobytes() for array in arrays))
                    db.execute("INSERT INTO heldout VALUES (?, ?, ?, ?, ?, ?)", row)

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
        """The held-out rows of those trials, end to end."""
        query = "SELECT * FROM heldout WHERE cell = ? AND replicate < ? ORDER BY replicate"
        rows = self.connection.execute(query, (cell, replicates)).fetchall()
        arrays = {
            name: np.frombuffer(b"".join(row[position] for row in rows), dtype)
            for position, (name, dtype) in enumerate(HELDOUT_TYPES.items(), start=2)
        }
        counts = [len(row[2]) // arrays["row"].itemsize for row in rows]
        return {"replicate": np.repeat(np.array([row[1] for row in rows], "i4"), counts)} | arrays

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
    with ExitStack() as stack:
        if folder is not None:
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file. Results need a folder.")
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / f".{FILE_NAME}.lock", timeout=0))
            except Timeout:
                raise InputError(
                    f"Another run is writing to {folder}. Wait for it, or choose another output folder."
                ) from None
        yield stack.enter_context(_connected(folder and folder / FILE_NAME, create=True))


@contextmanager
def reading(folder: Path) -> Iterator[Store]:
    """The store of a folder, which a run may still be writing to."""
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"{folder} has no {FILE_NAME}. Give the output folder of a run.")
    with _connected(folder / FILE_NAME, create=False) as store:
        store.connection.execute("BEGIN")  # every query then sees the same trials
        yield store


@contextmanager
def _connected(path: Path | None, create: bool) -> Iterator[Store]:
    # The rollback journal, unlike the write-ahead log, works on a cluster's network file system.
    try:
        with closing(sqlite3.connect(path or ":memory:", timeout=120)) as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            is_empty = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
            if is_empty and create:
                connection.executescript(_SCHEMA)
            elif found > FORMAT:
                raise InputError(
                    f"{path} has format {found}, and this klrisk reads up to format {FORMAT}. Upgrade klrisk."
                )
            elif found < 1:
                raise InputError(f"{path} holds no klrisk results.")
            yield Store(connection)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise OSError(
                f"{path} could not be written ({error}). The trials saved so far are safe. "
                "Free some space, and repeat the command to resume."
            ) from error
        raise InputError(f"{path} cannot be used as a store of results: {error}.") from error
