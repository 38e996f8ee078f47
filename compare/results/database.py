"""The store's file: its tables in each format, its lock, and the checks that it is whole."""

import errno
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from condmodel.errors import InputError

FILE_NAME = "trials.sqlite"

# Each script leads from one format to the next. A new store goes through them all.
_STEPS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, started TEXT NOT NULL, kind TEXT NOT NULL,
        study TEXT NOT NULL, versions TEXT NOT NULL, notes TEXT NOT NULL
    );
    CREATE TABLE cells (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE);
    CREATE TABLE plan (
        run INTEGER NOT NULL REFERENCES runs, position INTEGER NOT NULL,
        cell INTEGER NOT NULL REFERENCES cells,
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
    """,
    """
    ALTER TABLE trials ADD COLUMN weight REAL DEFAULT 1.0;
    ALTER TABLE heldout ADD COLUMN checksum INTEGER;
    UPDATE heldout SET checksum = checksum(row, loss, stated, observed);
    CREATE TABLE arrays (
        cell INTEGER NOT NULL REFERENCES cells, replicate INTEGER NOT NULL, per_row INTEGER NOT NULL,
        name TEXT NOT NULL, type TEXT NOT NULL, shape TEXT NOT NULL, data BLOB NOT NULL, checksum INTEGER,
        PRIMARY KEY (cell, per_row, replicate, name)
    );
    ALTER TABLE cells ADD COLUMN settings TEXT;
    CREATE INDEX cells_by_settings ON cells (settings);
    CREATE TABLE inputs (id INTEGER PRIMARY KEY, digests TEXT NOT NULL);
    CREATE TABLE uses (
        cell INTEGER NOT NULL REFERENCES cells, inputs INTEGER NOT NULL REFERENCES inputs,
        PRIMARY KEY (cell, inputs)
    ) WITHOUT ROWID;
    """,
)
FORMAT = len(_STEPS)

# SQLite checks its own structure. These find the rows whose content has changed within it.
_HELD_OUT_DISAGREES = """
    SELECT 1 FROM heldout JOIN trials USING (cell, replicate) WHERE NOT agrees(row, loss, log_loss)"""
_BAD_CHECKSUMS = """
    SELECT 1 FROM heldout WHERE checksum IS NOT checksum(row, loss, stated, observed)
    UNION ALL SELECT 1 FROM arrays WHERE checksum IS NOT checksum(data)"""
_TEXTS = {"runs": ("study", "versions", "notes"), "plan": ("facts",), "inputs": ("digests",)}
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def checksum(*blobs: bytes) -> int:
    return zlib.crc32(b"".join(blobs))


def _agrees(row: bytes, loss: bytes, log_loss: float) -> bool:
    """Format 1 has no checksums, but its rows are distinct and its log loss is the mean of theirs."""
    rows = np.frombuffer(row, "<i4")
    return len(np.unique(rows)) == len(rows) and bool(np.isclose(np.frombuffer(loss, "<f8").mean(), log_loss))


@contextmanager
def for_writing(folder: Path | None) -> Iterator[sqlite3.Connection]:
    """A folder's store in today's format, made if need be and held against other runs, or one in memory."""
    with ExitStack() as stack:
        if folder is not None:
            _lock(folder, stack)
        path = folder and folder / FILE_NAME
        connection = stack.enter_context(_connected(path))
        found = _checked_format(connection, path) if path else 0
        _upgrade(connection, found)
        yield connection


@contextmanager
def for_reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """A snapshot of a folder's store. An older format is upgraded in memory, and the file left as it is."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder} has no {FILE_NAME}. Give the output folder of a run.")
    with _connected(path) as connection:
        connection.execute("BEGIN")  # every query then sees the same trials
        found = _checked_format(connection, path)
        if not found:
            raise InputError(f"{path} holds no klrisk results.")
        if found == FORMAT:
            yield connection
            return
        with _connected(None) as copy:
            connection.backup(copy)
            _upgrade(copy, found)
            yield copy


def _lock(folder: Path, stack: ExitStack) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Results need a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder / f".{FILE_NAME}.lock", timeout=0))
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another output folder."
        ) from None
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
        raise _no_locks(folder) from error


def _upgrade(connection: sqlite3.Connection, found: int) -> None:
    script = f"{''.join(_STEPS[found:])} PRAGMA user_version = {FORMAT};" if found < FORMAT else ""
    connection.commit()
    connection.executescript(f"BEGIN; {script} COMMIT;")


def _checked_format(connection: sqlite3.Connection, path: Path) -> int:
    """The format of a store that is whole, or 0 for an empty file."""

    def one(query: str) -> int | str | None:
        return (connection.execute(query).fetchone() or [None])[0]

    found, pages, page_size = (
        int(one(f"PRAGMA {name}") or 0) for name in ("user_version", "page_count", "page_size")
    )
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, and this klrisk reads up to format {FORMAT}. Upgrade klrisk."
        )
    if path.stat().st_size < pages * page_size:
        raise _damaged(path, "its end is missing")
    if found < 1:
        if one("SELECT 1 FROM sqlite_master"):
            raise InputError(f"{path} holds no klrisk results.")
        return 0
    try:
        is_whole = one("PRAGMA integrity_check(1)") == "ok"
        is_whole = is_whole and not one(_HELD_OUT_DISAGREES if found == 1 else _BAD_CHECKSUMS)
        for (table,) in connection.execute("SELECT name FROM sqlite_master").fetchall():
            for column in _TEXTS.get(table, ()):
                for (text,) in connection.execute(f"SELECT {column} FROM {table}"):
                    json.loads(text)
    except (ValueError, TypeError, sqlite3.OperationalError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_IOERR", "SQLITE_BUSY")):
            raise
        is_whole = False
    if not is_whole:
        raise _damaged(path, "some of its content has been overwritten")
    return found


@contextmanager
def _connected(path: Path | None) -> Iterator[sqlite3.Connection]:
    # The rollback journal, unlike the write-ahead log, works on a cluster's network file system.
    try:
        with closing(sqlite3.connect(path or ":memory:", timeout=120)) as connection:
            connection.create_function("checksum", -1, checksum)
            connection.create_function("agrees", 3, _agrees)
            yield connection
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_IOERR") and code.endswith("LOCK"):
            raise _no_locks(path) from error
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise OSError(
                f"{path} could not be written ({error}). The trials saved so far are safe. "
                "Free some space, and repeat the command to resume."
            ) from error
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise _damaged(path, str(error)) from error
        raise InputError(f"{path} cannot be used as a store of results: {error}.") from error


def _damaged(path: Path | None, how: str) -> InputError:
    return InputError(
        f"{path} is damaged: {how}. It has been left as it is. "
        "Copy it again from where it was made, or run the study in another folder."
    )


def _no_locks(path: Path | None) -> OSError:
    return OSError(
        f"{path} is on a file system without file locks, which the store needs. Use a folder on a local "
        "disk, or mount this one with locks (Lustre: -o flock; NFS: with its lock service running)."
    )
