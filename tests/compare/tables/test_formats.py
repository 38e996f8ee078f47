"""Workbooks, Parquet, gzip, and the files of Stata, SPSS and SAS."""

import gzip
import zipfile
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt

from compare.tables import Options, read_table
from compare.tables.reading.cells import parse_columns
from compare.tables.reading.files import open_grid
from condmodel.errors import InputError
from tests.compare.tables.samples import CLEAN, save

FRAME = pd.DataFrame(
    {"seen": [date(1970, 1, 3), date(1959, 12, 31), None], "x": [1.234, np.nan, -2], "g": ["a", "b", "a"]}
)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.dta", pyreadstat.write_dta),
        ("t.sav", pyreadstat.write_sav),
        ("t.xpt", pyreadstat.write_xport),
        ("t.ods", lambda frame, path: frame.to_excel(path, index=False, engine="odf")),
        ("t.xlsx", lambda frame, path: frame.to_excel(path, index=False)),
        ("t.csv.gz", lambda frame, path: frame.to_csv(path, index=False)),
        ("t.parquet", lambda frame, path: frame.set_axis([7, 3, 5]).to_parquet(path)),
    ],
)
def test_each_format_reads_as_the_frame(tmp_path, name, write):
    write(FRAME, tmp_path / name)
    frame = read_table(tmp_path / name)
    pd.testing.assert_frame_equal(frame, read_table(FRAME))
    np.testing.assert_equal(frame["seen"].to_numpy(), [2, -3654, np.nan])


@pytest.mark.parametrize(
    ("name", "write"), [("t.dta", pyreadstat.write_dta), ("t.sav", pyreadstat.write_sav)]
)
def test_the_times_of_statistical_packages(tmp_path, name, write):
    write(pd.DataFrame({"at": [datetime(1970, 1, 2, 12)], "clock": [time(6)]}), tmp_path / name)
    assert list(read_table(tmp_path / name, missing=-999).iloc[0]) == [1.5, 0.25]


def test_a_duration_of_more_than_a_day(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"x": [36 * 3600.0]}), tmp_path / "t.sav", variable_format={"x": "TIME8"}
    )
    assert list(read_table(tmp_path / "t.sav")["x"]) == [1.5]


def test_a_cut_gzip_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_table(save(tmp_path, gzip.compress(CLEAN.encode())[:-30], "t.csv.gz"))


def test_value_labels_and_declared_missing_values(tmp_path):
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(
        pd.DataFrame({"mood": [3, 1, 9, 2], "pain": [0, 4, 10, 7], "age": [30, 41, 52, 0]}, dtype=float),
        path,
        variable_value_labels={
            "mood": {1: "low", 2: "fair", 3: "high", 9: "Refused"},
            "pain": {0: "none", 10: "worst"},
            "age": {0: "Don't know"},
        },
        missing_ranges={"mood": [9]},
        variable_measure={"mood": "ordinal"},
    )
    with pytest.raises(InputError, match=r"Don't know.*--missing"):
        read_table(path)
    frame = read_table(path, missing="Don't know")
    assert frame["mood"].dtype == pd.CategoricalDtype(["low", "fair", "high"], ordered=True)
    assert list(frame["mood"].cat.codes) == [2, 0, -1, 1]
    np.testing.assert_equal(frame[["pain", "age"]].to_numpy().T, [[0, 4, 10, 7], [30, 41, 52, np.nan]])
    np.testing.assert_equal(read_table(path, number=["mood", "age"])["mood"].to_numpy(), [3, 1, np.nan, 2])


def test_a_code_and_its_label_are_one_value(tmp_path):
    codes, path = pd.DataFrame({"sex": [1, 2, 2]}), tmp_path / "t.dta"
    pyreadstat.write_dta(codes, path, variable_value_labels={"sex": {1: "male", 2: "female"}})

    def read(source, styles):
        return parse_columns(open_grid(source, Options()), ["sex"], Options(), styles)["sex"]

    assert list(read(codes, {"sex": read(path, {}).style}).values) == ["male", "female", "female"]
    assert list(read(path, {"sex": read(path, {}).style}).values) == ["male", "female", "female"]
    assert list(read(path, {"sex": read(codes, {}).style}).values) == [1, 2, 2]


def test_statas_lettered_missing_values(tmp_path):
    frame = pd.DataFrame({"x": np.array([1.5, "a", 2.5], object)})
    pyreadstat.write_dta(frame, tmp_path / "t.dta", missing_user_values={"x": ["a"]})
    np.testing.assert_equal(read_table(tmp_path / "t.dta")["x"].to_numpy(), [1.5, np.nan, 2.5])


def test_statas_single_precision(tmp_path):
    pd.DataFrame({"x": np.float32([0.1, 99.9, 70.3])}).to_stata(tmp_path / "t.dta", write_index=False)
    assert list(read_table(tmp_path / "t.dta")["x"]) == [0.1, 99.9, 70.3]


def test_a_named_index_in_parquet_is_marked(tmp_path):
    FRAME.set_index("g").to_parquet(tmp_path / "t.parquet")
    grid = open_grid(tmp_path / "t.parquet", Options())
    assert (list(grid.columns), grid.index) == (["g", "seen", "x"], ("g",))


@pytest.mark.parametrize("name", ["t.xlsx", "t.ods", "t.xls"])
def test_merged_cells_fill_their_rows(tmp_path, name):
    rows = [[10, "a", 1.5], [10, "b", 2.5], [20, "a", 3.5], [20, "b", 4.5]]
    frame = pd.DataFrame(rows, columns=["dose", "g", "y"])
    if name == "t.xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("data")
        sheet.write_merge(0, 0, 0, 2, "A title")
        for i, row in enumerate([list(frame), *rows], 1):
            for j, value in enumerate(row):
                if j or i == 1:
                    sheet.write(i, j, value)
                elif i % 2 == 0:
                    sheet.write_merge(i, i + 1, 0, 0, value)
        book.save(tmp_path / name)
    else:
        frame.set_index(["dose", "g"]).to_excel(tmp_path / name, engine="odf" if name == "t.ods" else None)
    assert read_table(tmp_path / name).to_numpy().tolist() == rows


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_typed_cells(tmp_path):
    row = [time(6), timedelta(hours=36), datetime(1970, 1, 2, 12), True, "#DIV/0!"]
    frame = read_table(workbook(tmp_path / "t.xlsx", [list("abcde"), row]))
    np.testing.assert_equal(list(frame.iloc[0]), [0.25, 1.5, 1.5, "True", np.nan])


@pytest.mark.parametrize(("result", "calculated"), [(b"", False), (b"0", False), (b"6", True)])
def test_formulas(tmp_path, result, calculated):
    source = workbook(tmp_path / "source.xlsx", [["a", "b"], [1, 2], [3, "=2*A3"]])
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path := tmp_path / "t.xlsx", "w") as new:
        for part in old.namelist():
            content = old.read(part).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
            new.writestr(part, content.replace(b"<v/>", b"<v>%b</v>" % result))
    if calculated:
        assert list(read_table(path)["b"]) == [2, 6]
    else:
        with pytest.raises(InputError, match=r"'b' holds formulas.*row 3"):
            read_table(path)
        assert list(read_table(path, drop="b")["a"]) == [1, 3]
