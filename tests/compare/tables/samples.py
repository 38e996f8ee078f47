"""A small table with every kind of column, and ways to save it."""

import csv
import io
from datetime import date, timedelta

import numpy as np

HEADER = ["id", "joined", "région", "weight", "income", "outcome"]


def rows(count=40, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(50, 99, count).round(2)
    return [
        [
            str(i + 1),
            (date(2021, 1, 1) + timedelta(int(rng.integers(900)))).isoformat(),
            ["North", "NA", "Île"][rng.integers(3)],
            "" if i == 7 else f"{weight:.2f}",
            f"{rng.uniform(1000, 90000):.2f}",
            "yes" if weight + 10 * rng.normal() > 75 else "no",
        ]
        for i, weight in enumerate(weights)
    ]


def text(table, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(table)
    return stream.getvalue()


def changed(columns, function, **dialect):
    """The sample as text, with `function` applied to the filled cells of some columns."""
    body = [[function(c) if HEADER[j] in columns and c else c for j, c in enumerate(row)] for row in rows()]
    return text([HEADER, *body], **dialect)


def save(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


CLEAN = text([HEADER, *rows()])
