"""Read a text file: chardet names its encoding, CleverCSV its separator, and Arrow splits it into cells."""

import gzip
import re
import statistics
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from compare.tables.reading import limits
from compare.tables.reading.layout import Grid, RawRows, Request, arrange
from compare.tables.reading.names import Names
from compare.tables.reading.numbers import matches
from condmodel.errors import InputError

# Unicode, and the code pages in which Windows saves text.
_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-32",
    "cp1252",
    "cp1250",
    "cp1251",
    "cp932",
    "gb18030",
    "cp949",
]
_NO_SEPARATOR = "\x1f"
_LONGEST_LINE = 2**22


def read_delimited(path: Path, request: Request) -> Grid:
    data, notes = _utf8(path, request.options.encoding)
    lines = _count(data, "\n")
    limits.check_shape(lines - 1, 1, path.name)
    head = [line.decode(errors="ignore") for line in data[:_LONGEST_LINE].split(b"\n", 100)[:-1]]
    head = head[(request.options.header or 1) - 1 :] or head
    head = [re.sub(r'"[^"]*"', _unseparated, line) for line in head[:8] + head[8:][-16:] if line.strip()]
    separator = request.options.separator or _separator(head, request)
    limits.check_shape(lines - 1, _count(data, separator) // lines + 1, path.name)
    if separator == " " or (b'"' in data and f'{separator} "'.encode() in data):  # spaces that only pad
        data = re.sub(rb'(?m)("[^"]*")|(?:^|(?<=%b)) +' % re.escape(separator.encode()), rb"\1", data)
    usual = statistics.mode(line.count(separator) + 1 for line in head or [""])
    if usual == 1:  # where it is the only field, this is how a missing value is saved
        data = re.sub(rb'(?m)^""$', b"N/A", data)
    try:
        rows = _rows(data, separator, usual, lines)
    except pa.ArrowInvalid as error:
        _check_quotes(data, separator)
        raise InputError(f"{path.name} cannot be split into fields ({error}).") from error
    grid = arrange(rows, path.name, "line", request)
    return replace(grid, notes=(*notes, *grid.notes), separator=separator)


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _encoding(data: bytes) -> str:
    """Judged from where ASCII ends. A lone sign, as in £5, says nothing about a language."""
    import chardet

    first = max(0, int((np.frombuffer(data, np.int8) < 0).argmax()) - 100)
    sample = re.sub(rb"(?<![@-\xff])[\x80\xa3\xa5\xb0](?![@-\xff])", b" ", data[first : first + 2**18])
    found = chardet.detect(
        b"" if sample.isascii() else sample, include_encodings=_ENCODINGS, empty_input_encoding="cp1252"
    )
    return found["encoding"] or "utf-8"


def _utf8(path: Path, given: str | None) -> tuple[bytes, list[str]]:
    """The text in UTF-8 with a line feed after each line, and a note if its code page is a guess."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            data = stream.read(limits.LIMITS["bytes"] + 1)
        limits.check(len(data), "bytes", f"{path.name}, unpacked,", "Keep a sample of the rows.")
        encoding = given or "utf-8"
        if given or not data.isascii():
            encoding = given or _encoding(data)
            data = data.decode(encoding).replace("\ufeff", "").encode()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} cannot be read: {error}") from error
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path.name} cannot be read as {encoding} ({error}). Give --encoding.") from error
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    known = given or encoding.lower().startswith("utf")
    notes = [] if known else [f"Read as {encoding} text; if letters look wrong, give --encoding."]
    return data if data.endswith(b"\n") else data + b"\n", notes


def _separator(head: list[str], request: Request) -> str:
    import clevercsv

    if head and Names(list(request.expected)).matches(head[0][:1000]):
        return _NO_SEPARATOR
    # Beside a semicolon or a tab, 1,5 is a number; and spaces separate fields only where nothing else does.
    lines = [
        re.sub(r"(?<=\d),(?=\d)", ".", line[:200]) if re.search("[;\t]", line) else line[:200]
        for line in head
    ]
    spaced = 2 * sum(bool(re.search("[,;\t|]", line)) for line in lines) < len(lines)
    sample = "\n".join(lines).replace("\0", "")
    candidates = [mark for mark in ",;\t|" + " " * spaced if mark in sample]
    dialect = clevercsv.Detector().detect(sample, delimiters=candidates or [","])
    return (dialect and dialect.delimiter) or _NO_SEPARATOR


def _unseparated(quotation: re.Match[str]) -> str:
    return re.sub(r'[,;\t| "]', "_", quotation[0])


def _split(data: bytes, separator: str, width: int) -> tuple[pa.Table, list[Any]]:
    """The rows of this width, and the others."""
    names, others = [str(j) for j in range(width)], []
    table = pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=_LONGEST_LINE),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: others.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    return table, others


def _rows(data: bytes, separator: str, usual: int, lines: int) -> RawRows:
    table, others = _split(data, separator, usual)
    fields = np.full(len(table) + len(others), usual)
    if len(fields) < lines:
        _check_quotes(data, separator)
    if others:  # pad them to one width, and put them back in their places
        places = np.array([row.number - 1 for row in others])
        fields[places] = [row.actual_columns for row in others]
        width = max(usual, fields.max())
        limits.check_shape(len(fields) - 1, width, "The file")
        padded = "".join(row.text + separator * (width - row.actual_columns) + "\n" for row in others)
        table = pa.concat_tables(
            [table, _split(padded.encode(), separator, width)[0]], promote_options="default"
        )
        table = table.take(np.argsort(np.append(np.delete(np.arange(len(fields)), places), places)))
    columns = [
        (cells.fill_null("") if cells.null_count else cells).combine_chunks() for cells in table.columns
    ]
    spans = np.ones(len(fields), int)
    if len(fields) < lines:
        spans += sum(pc.count_substring(cells, "\n").to_numpy() for cells in columns)
        _check_swallowed(columns, spans, separator, usual)
    return RawRows(columns, np.cumsum(spans) - spans + 1, fields)


def _check_swallowed(columns: list[pa.Array], spans: np.ndarray, separator: str, width: int) -> None:
    """Two stray quotation marks in a column, such as ditto marks, make one cell of all that lies between."""
    rows = np.flatnonzero(spans > 1)
    for cells in (cells.take(rows) for cells in columns if width > 2 and separator != " "):
        marks, prose = (pc.count_substring(cells, mark).to_numpy() for mark in (separator, separator + " "))
        for row in rows[(marks - prose == (spans[rows] - 1) * (width - 1)) & matches(cells, "\n")][:1]:
            raise InputError(
                f"A quotation that opens in line {spans[:row].sum() + 1} holds what look like whole rows. "
                "Remove the stray quotation marks."
            )


def _check_quotes(data: bytes, separator: str) -> None:
    """A quotation that is left open would swallow the rows after it."""
    field = rb'(?:"(?:[^"]++|"")*+" *+|(?!")[^S\n]*+)[S\n]'.replace(b"S", re.escape(separator.encode()))
    sound = re.match(rb"(?:%b)*+" % field, data)
    if sound and sound.end() < len(data):
        line = data.count(b"\n", 0, sound.end()) + 1
        raise InputError(
            f"Line {line} cannot be split into fields. Close the quotation that opens there, "
            "write a quotation mark inside a value twice, or give --separator."
        )
