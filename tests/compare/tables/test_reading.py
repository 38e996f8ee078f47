import csv
import unicodedata
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from compare.tables import load, read_table
from compare.tables.reading import limits
from compare.tables.reading.names import distinct
from condmodel.errors import InputError
from tests.compare.tables.samples import CLEAN, HEADER, changed, rows, save, text

AMOUNTS = ("weight", "income")
HEAD, BODY = CLEAN.split("\n", 1)


def dated(pattern):
    return changed(["joined"], lambda cell: date.fromisoformat(cell).strftime(pattern))


def grouped(thousands, point):
    marks = {ord(","): thousands, ord("."): point}
    return changed(AMOUNTS, lambda cell: f"{float(cell):,.2f}".translate(marks), delimiter=";")


SAME = {
    "semicolons": text([HEADER, *rows()], delimiter=";"),
    "tabs": text([HEADER, *rows()], delimiter="\t"),
    "quoted": text([HEADER, *rows()], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "empty rows": CLEAN.replace("\n5,", "\n\n  \n,,,,,\n5,") + ",,,,,\n\n",
    "title": "Members, by outcome\n\n" + CLEAN,
    "padded title": "Outcome,,,,,\nExported,2024-01-05,,,,\n,,,,,\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "group names": "who,who,,body,money,\n" + CLEAN,
    "units row": f"{HEAD}\n,,,kg,EUR,\n{BODY}",
    "repeated header": CLEAN.replace("\n21,", f"\n{HEAD}\n21,"),
    "totals and source": CLEAN
    + f"Total,,,,{sum(float(row[4]) for row in rows()):.0f},\n\nSource: our survey\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "row names without a header": CLEAN.removeprefix("id,"),
    "spaces": CLEAN.replace(",", " , "),
    "case of names": HEAD.upper() + "\n" + BODY,
    "case of labels": CLEAN.replace("yes", " YES", 2).replace("North", "north.", 1),
    "decimal commas": grouped("", ","),
    "thousands points": grouped(".", ","),
    "thousands commas": grouped(",", "."),
    "thousands spaces": grouped("\u202f", ","),
    "currency": changed(["income"], lambda cell: f"${float(cell):,.2f}"),
    "unit": changed(["weight"], lambda cell: f"{cell} kg"),
    "exponents": changed(AMOUNTS, lambda cell: f"{float(cell):+.8E}"),
    **{f"missing as {mark}": CLEAN.replace(",,", f",{mark},") for mark in ("NA", "?", "n/a", "-", "#DIV/0!")},
    **{form: dated(form) for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y")},
    "times with a zone": dated("%Y-%m-%dT02:00:00+02:00"),
}


def assert_clean(table):
    clean = pd.DataFrame(rows(), columns=HEADER)
    joined, region, weight, income = (values for _, values in table.features.items())
    np.testing.assert_array_equal(
        joined, [(date.fromisoformat(d) - date(1970, 1, 1)).days for d in clean.joined]
    )
    assert list(region) == list(clean["région"])
    np.testing.assert_array_equal(weight, [float(cell or "nan") for cell in clean.weight])
    np.testing.assert_array_equal(income, clean.income.astype(float))
    assert [table.classes[code] for code in table.y] == list(clean.outcome)


@pytest.mark.parametrize("form", SAME)
def test_a_saved_form_reads_as_the_clean_file(tmp_path, form):
    assert_clean(load(save(tmp_path, SAME[form]), "outcome"))


def typed_frame():
    frame = pd.DataFrame(rows(), columns=HEADER).replace("", None)
    return frame.astype({"id": int, "weight": float, "income": float, "joined": "datetime64[s]"})


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append([None if pd.isna(value) else value for value in row])
    book.save(path)
    return path


def test_frames_and_parquet_read_as_the_clean_file(tmp_path):
    frame = typed_frame().astype({"région": "category"})
    frame.to_parquet(tmp_path / "t.parquet")
    assert_clean(load(frame, "outcome"))
    assert_clean(load(tmp_path / "t.parquet", "outcome"))


def test_a_workbook_is_searched_for_its_table(tmp_path):
    data = [[None, *row] for row in [["Members"], [], HEADER, *typed_frame().to_numpy().tolist()]]
    assert_clean(load(workbook(tmp_path / "t.XLSX", notes=[["Read me"], ["a", "b"]], data=data), "outcome"))
    twice = workbook(tmp_path / "twice.xlsx", first=data[:9], second=data)
    with pytest.raises(InputError, match=r"'first', 'second'.*--sheet"):
        load(twice, "outcome")
    assert_clean(load(twice, "outcome", sheet="Second"))


def test_a_decimal_comma_leaves_stored_numbers_alone(tmp_path):
    path = workbook(
        tmp_path / "t.xlsx", data=[["a", "b", "c"], [1.234, "1.234", "1,5"], [5.678, "5.678", "2"]]
    )
    assert read_table(path, decimal=",").iloc[0].tolist() == [1.234, 1234, 1.5]


@pytest.mark.parametrize(
    ("content", "message", "option", "expected"),
    [
        ("x;k\n1.234;a\n5.678;b\n", r"'1.234' \(line 2\).*--decimal", {"decimal": ","}, [1234, 5678]),
        ("x;k\n1,234;a\n5,678;b\n", "--decimal", {"decimal": ","}, [1.234, 5.678]),
        ('x,k\n"1,234",a\n12,b\n', "--decimal", {"decimal": "."}, [1234, 12]),
        ("x,k\n01/02/1970,a\n03/01/1970,b\n", r"line 2.*--dates", {"dates": "dmy"}, [31, 2]),
        ("x,k\n01/02/1970,a\n03/01/1970,b\n", "--dates", {"dates": "mdy"}, [1, 59]),
        ("x,k\n1,a\n\nlost,b\n3,c\n", r"'lost' \(line 4\).*--missing", {"missing": "lost"}, [1, np.nan, 3]),
        ("x,k\n1,a\ninf,b\n", r"'inf' \(line 3\)", {"missing": ["inf"]}, [1, np.nan]),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(tmp_path, content, message, option, expected):
    path = save(tmp_path, content)
    with pytest.raises(InputError, match=message):
        read_table(path)
    np.testing.assert_array_equal(read_table(path, **option)["x"], expected)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\tb\n1.234\t1,5\n5.678\t2\n", [1234, 5678]),
        ("x;b\n1.234;1.5\n5.678;2\n", [1.234, 5.678]),
        ("x\tb\n1.234\t1\n5.678\t2\n", [1.234, 5.678]),
        ("x;wt, kg\n1,5;2\n2,25;3\n", [1.5, 2.25]),
        ("x\n1\n2\n", [1, 2]),
        ("x,k\n−1,a\n１２,b\n", [-1, 12]),
        ("x,k\n1970-01-02 18:00,a\n1970-01-01 6:00 AM,b\n", [1.75, 0.25]),
        ("x,k\n01234,a\n1234,b\n", ["01234", "1234"]),
        ("x,k\nAA,a\nAa,b\naa,c\n", ["AA", "Aa", "aa"]),
        ("x,k\n0,a\n1,b\n3+,c\n3+,c\n2,a\n", ["0", "1", "3+", "3+", "2"]),
        ("x,k\nit's a - b,a\nIt’s a – b,b\nc,c\n", ["it's a - b", "it's a - b", "c"]),
        ("x,k\nNA,a\nNone,b\nEU,c\n", ["NA", "None", "EU"]),
        ('x,k\n"two\nlines",a\n"a ""b""",b\n', ["two lines", 'a "b"']),
    ],
)
def test_values(tmp_path, content, expected):
    assert list(read_table(save(tmp_path, content))["x"]) == expected


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", ["Ä", "É", "È"]),
        ("cp1252", ["°C", "très bon", "não"]),
        ("cp1251", ["возраст", "да", "нет"]),
        ("cp1252", ["price", "£5 or less", "over £5"]),
        ("cp932", ["性別", "男性", "女性"]),
    ],
)
def test_encodings(tmp_path, encoding, words):
    content = text([[words[0], "k"], *([i / 8, words[1 + i % 2]] for i in range(30))])
    frame = read_table(save(tmp_path, content.encode(encoding)))
    assert [frame.columns[0], *frame["k"].cat.categories] == words


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("a,b,c\n1,2,3\n1,2\n4,5,6\n", "t.csv", "Line 3 has 2 fields"),
        ("a,b\n1,2\n1,2,5\n4,5\n", "t.csv", "Line 3 has 3 fields"),
        ('a,b\n1,"x\n2,y\n', "t.csv", "Line 2 cannot be split"),
        ("a;b\n1,5;1\n2.5;2\n3,5;1\n", "t.csv", r"'2.5' \(line 3\)"),
        ("a,b\n2024-02-30,1\n2024-02-01,2\n2024-02-02,2\n", "t.csv", r"'2024-02-30' \(line 2\)"),
        ("a,b\n1,2\n", "t.xlsx", "xlsx workbook"),
        ("a,b\n1,2\n", "t.parquet", "Parquet"),
        ("a,b\n1,2\n", "t.xls", "xls workbook"),
        ("a,b\n1,2\n", "t.dta", "cannot be read"),
        ("a,b\n1,2\n", "t.csv.gz", "cannot be read"),
        ("a,b\n1,2\n", "t.rds", "Save the table as"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, content, name, message):
    with pytest.raises(InputError, match=message):
        read_table(save(tmp_path, content, name))


@pytest.mark.parametrize("what", ["bytes", "rows", "columns", "cells", "levels", "classes"])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_limits(tmp_path, monkeypatch, what, name):
    path, frame = tmp_path / name, typed_frame()
    {"t.csv": frame.to_csv, "t.parquet": frame.to_parquet, "t.xlsx": frame.to_excel}[name](path, index=False)
    monkeypatch.setitem(limits.LIMITS, what, 1)
    with pytest.raises(InputError, match=f"{what}; the limit is 1"):
        load(path, "outcome")


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
)
def test_numbers_are_read_to_the_last_digit(tmp_path_factory, values, marks):
    cells = [[repr(value).replace(".", marks[1]), f"0{marks[1]}5"] for value in values]
    path = save(tmp_path_factory.mktemp("numbers"), text([["x", "half"], *cells], delimiter=marks[0]))
    assert list(read_table(path, number="x")["x"]) == values


@given(st.lists(st.sampled_from(["", "a", "a (2)", "a (3)", "column 1", "b"]), max_size=8))
@example(["", "column 1"])
def test_names_are_made_distinct_and_first_ones_kept(names):
    result = distinct(names)
    assert len(set(result)) == len(names)
    assert all(result[names.index(name)] == name for name in names if name)
