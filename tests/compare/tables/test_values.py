"""A value means the same however it is stored, in the training file and in the new one."""

from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compare.tables import Options, read_table
from compare.tables.reading.cells import parse_columns
from compare.tables.reading.files import open_grid
from condmodel.errors import InputError

NAN = np.nan
MANY = [f"{value:.1f}" for value in np.linspace(0.6, 9.9, 15)]


def parsed(cells, styles=None, **options):
    settings = Options(**options)
    grid = open_grid(pd.DataFrame({"x": cells}), settings, new=bool(styles))
    return parse_columns(grid, ["x"], settings, styles or {})["x"]


def as_new(training, new):
    return list(parsed(new, {"x": parsed(training).style}).values)


def day(text):
    return (date.fromisoformat(text) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12%", "7.5 %", "0", "-100%"], [0.12, 0.075, 0, -1]),
        (["12,5%", "(3%)"], [0.125, -0.03]),
        (["(1,200.50)", "30.00", "4.25-"], [-1200.5, 30, -4.25]),
        (["$(20.00)", "($1.50)", "-$3.00", "$ -", "$4.00"], [-20, -1.5, -3, 0, 4]),
        (np.array([0.1, 0.7], np.float32), [0.1, 0.7]),
        (np.array([0.1, NAN], np.float16), [0.1, NAN]),
        (pd.array([0.1, None], "Float32"), [0.1, NAN]),
        (pd.array([0.1, None], "float32[pyarrow]"), [0.1, NAN]),
        ([Decimal("1.250"), None], [1.25, NAN]),
        (np.array([1.234, "2", None], object), [1.234, 2, NAN]),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), [1, NAN]),
        (pd.arrays.SparseArray([0, 1, 0]), [0, 1, 0]),
        *((pd.to_timedelta([36, -6, None], "h").as_unit(unit), [1.5, -0.25, NAN]) for unit in ("s", "ns")),
        ([timedelta(hours=36), timedelta(hours=6)], [1.5, 0.25]),
        (["36:00:00", "1 day, 12:00:00", "0:45:00"], [1.5, 1.5, 1 / 32]),
        (["-06:00:00", "12:00:00"], [-0.25, 0.5]),
        (["Saturday, January 3, 1970", "Sun, 04 Jan 1970"], [2, 3]),
        (["1970 Feb", "1970Q2", "Q3 1970", "1970-q4"], [31, 90, 181, 273]),
        ([time(6), time(18)], [0.25, 0.75]),
        (["6:00 AM", "12:00 am", "12:00 PM", "18:00"], [0.25, 0, 0.5, 0.75]),
        *((pd.to_datetime(["1970-01-03", None]).as_unit(unit), [2, NAN]) for unit in ("s", "ms", "ns")),
        (pd.to_datetime(["1970-01-03 09:00"]).tz_localize("Asia/Tokyo"), [2]),
        (
            ["1970-01-03T09:00+09:00", "1970-01-03 00:00:00Z", "03jan1970", "03JAN1970:12:00:00"],
            [2, 2, 2, 2.5],
        ),
        (["January 3rd, 1970", "Feb 1970", "1970-03", "3 Sept. 1970"], [2, 31, 59, 245]),
        (pd.PeriodIndex(["1970Q2"], freq="Q"), [90]),
        (["31/12/99", "1/1/00"], [day("1999-12-31"), day("2000-01-01")]),
        (["99-12-31", "98-01-02"], [day("1999-12-31"), day("1998-01-02")]),
        ([3, 50, 99], [3, 50, 99]),
        ([-1, 0, 1, -1], [-1, 0, 1, -1]),
    ],
)
def test_stored_forms(cells, expected):
    np.testing.assert_allclose(parsed(cells).values, expected, rtol=1e-14)


@given(st.lists(st.dates(date(1901, 1, 1), date(2500, 1, 1)), min_size=1, max_size=5), st.data())
def test_dates_in_any_form(days, data):
    form, order = data.draw(
        st.sampled_from([("%d/%m/%Y", "dmy"), ("%m-%d-%Y", "mdy"), ("%Y.%m.%d", None), ("%d%b%Y", None)])
    )
    values = parsed([each.strftime(form) for each in days], dates=order).values
    assert list(values) == [day(each.isoformat()) for each in days]


@pytest.mark.parametrize(
    ("cells", "message", "option", "expected"),
    [
        (["15/6/68", "15/6/95"], r"'15/6/68' \(row 1\).*--century", {"century": 1930}, day("1968-06-15")),
        (["15-Jun-68"], "--century", {"century": 2000}, day("2068-06-15")),
        (["21-06-15", "22-01-13"], "--dates ymd", {"dates": "ymd"}, day("2021-06-15")),
        ([-999, 3.5, 90_000], r"'-999.*--missing=-999", {"missing": -999}, NAN),
        (["9999", "34", "71"], "--number", {"number": "x"}, 9999),
        ([99, 98, 1, 2, 5], "--missing=99", {"missing": [98, 99]}, NAN),
        (["-999,0", "3,5", "1,5"], "--missing", {"missing": "-999"}, NAN),
        (["-9", "-9", *MANY], "--missing=-9", {"missing": "-9"}, NAN),
        (["9999-12-31", "2020-01-01", "2021-01-01"], "=9999-12-31", {"missing": "9999-12-31"}, NAN),
        (["<0.5"] * 40 + MANY, r"'<0.5' \(row 1\).*--censored", {"censored": "half"}, 0.25),
        (["< 0,5 mg", "0,7 mg", ">9 mg"], "--censored", {"censored": "limit"}, 0.5),
        (["ND"] * 40 + MANY, "'ND'", {"missing": "ND"}, NAN),
        (["12", "13%", "14%", "15%"], "numbers in %", {"missing": "12"}, NAN),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(cells, message, option, expected):
    with pytest.raises(InputError, match=message):
        parsed(cells)
    np.testing.assert_equal(parsed(cells, **option).values[0], expected)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["AA", "Aa", "aa", "unknown"], ["AA", "Aa", "aa", "unknown"]),
        (["A", "a", "B"] * 3, ["A", "a", "B"]),
        (["M", "M", "m", "F"] * 3, ["M", "F"]),
        (["TRUE", "true", "FALSE", "NA"], ["TRUE", "FALSE"]),
        (["0", "1", "2", ">2", ">2"], ["0", "1", "2", ">2"]),
        (["1:10", "1:20"], ["1:10", "1:20"]),
        (pd.Categorical([1, "1", "1.0", "b", 2.5]), ["1", "2.5", "b"]),
        (pd.cut([9, 1], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
        (pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True), ["low", "high"]),
    ],
)
def test_levels(cells, levels):
    values = parsed(cells).values
    assert list(values.categories) == levels
    assert values.ordered == getattr(cells, "ordered", False)


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["20%", "80%"], [0.5], [0.5]),
        ([0.2, 0.8], ["50%"], [0.5]),
        (["2 kg", "3 kg"], [4], [4]),
        (pd.Categorical([1, 3]), [3.0, 1.0, 7.0], ["3", "1", "7"]),
        (pd.Categorical([0.5, 2.0]), ["2", "0,50"], ["2", "0.5"]),
        (["00123", "00456"], [456], ["00456"]),
        ([True, False], [0, 1], ["false", "true"]),
        (["Yes", "No"], [False, True], ["No", "Yes"]),
        ([0, 1], ["TRUE", "no"], [1, 0]),
        (["North", "South"], ["NORTH ", "NA"], ["North", NAN]),
        (["São Paulo", "Rio"], ["Săo Paulo"], ["São Paulo"]),
        (["1970-01-02T09:00+09:00"], ["1970-01-03 00:00Z"], [2]),
        (["AA", "Aa"], ["aa", "Aa"], ["aa", "Aa"]),
        (["1940-01-01", "1999-01-01"], ["15/6/45"], [day("1945-06-15")]),
        (["13/01/2020", "01/01/2020"], ["02/03/2020"], [day("2020-03-02")]),
        (["01:00:00", "12:00:00"], pd.to_timedelta([6], "h"), [0.25]),
        (["01:00:00", "12:00:00"], [0.25], [0.25]),
        (["2023-01-01", "2023-12-01"], [44960, 44960.5], [day("2023-02-03"), day("2023-02-03") + 0.5]),
        (["2023-01-01", "2023-12-01"], ["44960", "2023-02-04"], [day("2023-02-03"), day("2023-02-04")]),
        (["2023-01-01", "2023-12-01"], [20230203], [day("2023-02-03")]),
        ([44927, 45200], ["3 Feb 2023"], [44960]),
        ([44927, 45200], pd.to_datetime(["2023-02-03"]), [44960]),
        ([20221230, 20221231, 20230101, 20230102], ["2023-01-03"], [day("2023-01-03")]),
        (["Male", "Female"], ["F", "m"], ["Female", "Male"]),
        (["M", "F"], [0, 1], ["0", "1"]),
        (["N", "S"], ["no"], ["no"]),
        ([True, False], ["yes", "N", "T"], ["true", "false", "true"]),
        (["yes", "no"], [1, 2], ["1", "2"]),
        (["18-24", "25-34"], ["25 – 34"], ["25-34"]),
        ([b"a", b"b"], ["b"], ["b"]),
    ],
)
def test_new_rows_are_read_as_the_training_rows(training, new, expected):
    np.testing.assert_equal(as_new(training, new), expected)


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (["20%", "80%"], [50], "was in %"),
        ([20, 80], ["50%"], "had no unit"),
        (["2 kg", "3 kg"], ["4 lb"], "was in kg"),
        (["01:00:00", "12:00:00"], [6], "was in days"),
        (["2020-01-01T09:00+09:00"], ["2020-01-01 10:00"], "time zones"),
        (
            pd.to_datetime(["2020-01-01 09:00"]),
            pd.to_datetime(["2020-01-01"]).tz_localize("CET"),
            "time zones",
        ),
        ([1.5, 2.5], [-999], "--missing"),
        ([1.5, 2.5], [9.96921e36], "--missing=9.96921e"),
        (["2023-01-01", "2023-12-01"], [23044], "holds dates"),  # Stata's number for 3 February 2023
        (["1930-01-01", "2000-01-01"], [14000], "holds dates"),  # 1938 in a spreadsheet, 1998 in Stata
        ([23011, 23300], ["2023-02-03"], "holds numbers"),
        (["10:30", "50:30"], ["00:10:30"], "hours or minutes"),
        ([1.5, 2.5], ["<1"], "--censored"),
        (["2020-01-13", "2021-01-01"], ["15/6/45"], "--century"),
        (["2020-01-13", "2021-01-01"], ["02/03/2020"], "--dates"),
    ],
)
def test_new_rows_that_may_mean_something_else_are_refused(training, new, message):
    with pytest.raises(InputError, match=message):
        as_new(training, new)


def test_sparse_dummies():
    dummies = pd.get_dummies(pd.Series(["a", "b", "a"]), sparse=True)
    assert list(read_table(dummies)["a"]) == ["true", "false", "true"]


def test_dates_written_as_numbers():
    days = [day("2022-12-30") + k for k in range(4)]
    assert list(parsed([20221230, 20221231, 20230101, 20230102]).values) == days
    assert list(parsed(["2022-12-30", "44926", "2023-01-01", "2023-01-02"]).values) == days
    assert parsed([20221230, 20221231, 20221232, 20221233]).style.kind == "number"


def test_a_fill_value_is_missing_when_named():
    cells = [1.5, -3.4028234663852886e38, 2.5]
    with pytest.raises(InputError, match=r"--missing=-3.4028234663852886e\+38"):
        parsed(cells)
    np.testing.assert_equal(parsed(cells, missing="-3.4028234663852886e+38").values, [1.5, NAN, 2.5])
    np.testing.assert_equal(parsed(["1.5", ".a", "2.5"]).values, [1.5, NAN, 2.5])


def test_mixed_units_are_asked_about_but_seats_are_levels():
    with pytest.raises(InputError, match="'g', 'kg'"):
        parsed([f"{k} {'kg' if k % 2 else 'g'}" for k in range(1, 20)])
    assert parsed([f"{k}{'AB'[k % 2]}" for k in range(1, 20)]).style.kind == "text"


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        (["yes", "Y", "no", "N"], [0, 0, 1, 1]),
        (["Male", "F", "M", "female"], [0, 1, 0, 1]),
        (["N", "no", "S"], [0, 1, 2]),
        (["9007199254740993", "9007199254740992"], [0, 1]),
    ],
)
def test_which_spellings_are_one_level(cells, codes):
    assert list(parsed(cells).values.codes) == codes
