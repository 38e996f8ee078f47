"""Which rows are data: summaries, second headers and notes are not, and no row to predict is lost."""

import numpy as np
import pandas as pd
import pytest

from compare.tables import Options, read_table
from compare.tables.reading.files import open_grid
from condmodel.errors import InputError
from tests.compare.tables.samples import save, text

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "site": np.repeat(["North", "South", "East"], 8),
        "x": rng.normal(50, 10, 24).round(1),
        "y": rng.normal(2000, 300, 24).round(),
    }
)
HEADER, ROWS = list(FRAME), FRAME.to_numpy().tolist()


def summary(label, how="sum", part=slice(None)):
    return [label, *FRAME[["x", "y"]][part].agg(how).round(1)]


def by_site(label, how, above=False):
    parts = [slice(start, start + 8) for start in (0, 8, 16)]
    blocks = [(ROWS[part], [summary(label.format(ROWS[part][0][0]), how, part)]) for part in parts]
    return [row for data, extra in blocks for row in (extra + data if above else data + extra)]


WITH_SUMMARIES = {
    "total on top": [summary("Total"), *ROWS],
    "total in the middle": [*ROWS[:5], summary("TOTAL:"), *ROWS[5:]],
    "total with no label": [*ROWS, summary("")],
    "total in another language": [*ROWS[:3], summary("Yhteensä"), *ROWS[3:]],
    "subtotals": [*by_site("Subtotal", "sum"), summary("Grand total")],
    "subtotals above": by_site("Total {}", "sum", above=True),
    "means of groups": by_site("{} Average", "mean"),
    "descriptives": [
        *ROWS,
        *(summary(*pair) for pair in [("N", "count"), ("Mean", "mean"), ("Std. Dev.", "std")]),
        *(summary(how, how) for how in ("min", "median", "max")),
    ],
    "mean in the margin": [*ROWS, summary("Mean (all sites)", "mean")],
    "mean with no label": [*ROWS, summary("Whole country", "mean")],
    "abbreviated mean": by_site("{} Avg.", "mean"),
    "total of one column": [*ROWS, ["", None, FRAME["y"].sum()]],
    "subtotals with no label": [*by_site("{}", "sum"), summary("")],
    "subtotals above with no label": [summary("World"), *by_site("{}", "sum", above=True)],
    "deviation alone": [*ROWS, summary("SD", "std")],
}


@pytest.mark.parametrize("form", WITH_SUMMARIES)
def test_summaries_are_left_out(tmp_path, form):
    rows = WITH_SUMMARIES[form]
    for source in save(tmp_path, text([HEADER, *rows])), pd.DataFrame(rows, columns=HEADER):
        assert read_table(source).to_numpy().tolist() == ROWS


@pytest.mark.parametrize("label", ["SD", "Max", "Total Recall", "average"])
def test_data_with_a_label_like_a_summary_is_kept(label):
    rows = [*ROWS[:4], [label, 47.0, 2100.0], *ROWS[4:], [label, 61.0, 1700.0]]
    assert read_table(pd.DataFrame(rows, columns=HEADER)).to_numpy().tolist() == rows


@pytest.mark.parametrize(("label", "how"), [("Total", "sum"), ("Mean", "mean"), ("average", "mean")])
def test_a_summary_of_rows_that_have_the_level_average(label, how):
    rows = [[["poor", "average", "good"][i % 3], *row[1:]] for i, row in enumerate(ROWS)]
    assert read_table(pd.DataFrame([*rows, summary(label, how)], columns=HEADER)).to_numpy().tolist() == rows


def test_a_level_that_is_the_mean_of_its_neighbours_by_chance_is_kept():
    frame = pd.DataFrame({"grade": ["poor", "good"] * 5, "x": [1, 3, 1, 3, 2, 3, 1, 2, 3, 1]})
    frame.loc[4, "grade"] = "average"
    assert len(read_table(frame)) == 10


def test_a_total_that_does_not_add_up_is_asked_about(tmp_path):
    path = save(tmp_path, text([HEADER, *ROWS, ["Total", 900, 30_000]]))
    with pytest.raises(InputError, match=r"Line 26 .*'Total'.*--skip 26.*--include 26"):
        read_table(path)
    assert len(read_table(path, skip=26)) == 24
    assert len(read_table(path, include=[26])) == 25


@pytest.mark.parametrize(
    "extra",
    [
        [["", "cm", "kg"]],
        [["", "-", "-"]],
        [["Where do you live?", "Your age?", "Your income?"]],
        [["Site", "Age", "Income"], [f'{{"ImportId":"{name}"}}' for name in HEADER]],
        [["Site", "Your age", "Your income"], ["", "years", "EUR"]],
    ],
)
@pytest.mark.parametrize("new", [False, True])
def test_second_and_third_header_rows(tmp_path, extra, new):
    grid = open_grid(save(tmp_path, text([HEADER, *extra, *ROWS])), Options(), ["x"], new)
    assert list(grid.columns) == HEADER
    assert list(grid.lines) == list(range(2 + len(extra), 26 + len(extra)))


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("g,x\npoor,1\ngood,3\naverage,2\n", [2, 3, 4]),
        ("g,x\npart,1\nmost,2\ntotal,3\n", [2, 3, 4]),
        ("g,x,w\nBoston,1,2\n\nNew York,,\n", [2, 4]),
        ("g,x,w\nRome,pending,pending\n" + "Boston,1,2\n" * 4, [2, 3, 4, 5, 6]),
        ("g,x,w\nRome,,\nOslo,NA,NA\nBoston,1,2\n", [2, 3, 4]),
        ("g,x,w\nRome,1,2\n,,\nSource: our survey,,\n", [2]),
        ("g,x\nRome,1\nThe Isle of Man: north end,\n", [2, 3]),
        ("# " + "a remark, in words\n# " * 30 + "end\ng,x\n" + "a,1\n" * 30, list(range(33, 63))),
        ("wt, kg;x;ht, cm\n1,5;2;2,5\n", [2]),
        ('x\n1\n""\n3\n', [2, 3, 4]),
        ("x\n1,5\n2,5\n", [2, 3]),
        ('g,x\n"two\nlines",1\nb,2\n', [2, 4]),
        (text([HEADER, *ROWS, summary("Total")]), list(range(2, 26))),
    ],
)
def test_new_rows(tmp_path, content, lines):
    grid = open_grid(save(tmp_path, content), Options(skip=[2]), ["x"], new=True)
    assert list(grid.lines) == lines


@pytest.mark.parametrize(
    "content",
    [
        'name x\n"Lee, Jr." 1.5\nKim 12\n',
        '"name" "x"\n"1" "Lee, Jr." 1.5\n"2" "Kim" 12\n',
        '  name          x \n  "Lee, Jr."  1.5\n  Kim        12.0  \n',
    ],
)
def test_spaces_between_fields(tmp_path, content):
    assert read_table(save(tmp_path, content))[["name", "x"]].to_numpy().tolist() == [
        ["Lee, Jr.", 1.5],
        ["Kim", 12],
    ]


def test_a_very_long_field(tmp_path):
    frame = read_table(save(tmp_path, text([["x", "note"], [1, "a, " * 100_000 + "z"], [2, "b"]])))
    assert list(frame["x"]) == [1, 2]
    assert len(frame["note"][0]) == 300_001


def test_no_row_of_ordinary_tables_is_taken_for_a_summary():
    draws = np.random.default_rng(1)
    tables = [draws.poisson(mean, (14, 2)) for mean in (0.5, 2, 100) for _ in range(20)]
    tables += [np.c_[2 ** np.arange(14), np.arange(14)], np.arange(1, 15).reshape(7, 2).repeat(2, axis=0)]
    assert [len(read_table(pd.DataFrame(cells))) for cells in tables] == [14] * len(tables)


def test_ditto_marks_swallow_no_rows(tmp_path):
    with pytest.raises(InputError, match=r"line 3 .*stray quotation"):
        read_table(save(tmp_path, 'x,note,z\n1,dry,5\n2,",6\n3,",7\n'))
    assert len(read_table(save(tmp_path, 'x,note,z\n1,"dry, warm\nlate, dark",5\n2,wet,6\n'))) == 2
