import numpy as np
import pandas as pd
import pytest

from compare.tables import load, load_design
from condmodel.errors import InputError
from tests import public
from tests.compare.tables.samples import CLEAN, save


def frame(y, **columns):
    return pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(y)), **columns, "y": y})


SORTED = np.repeat(["a", "b"], 20)
REAL = np.random.default_rng(1).lognormal(size=40)


def test_the_account_names_every_column_and_lost_row(tmp_path):
    lines = CLEAN.splitlines()
    lines[3] = lines[3].rpartition(",")[0] + ","
    table = load(save(tmp_path, "\n".join(lines)), " OUTCOME", drop=["Income"])
    assert table.notes[1:] == (
        "Rows: 39 are used. Left out, for lack of a target: 1 (line 4).",
        "Numbers: 'weight' (1 missing).",
        "Dates, as days: 'joined'.",
        "Text, as categories: 'région' (3 levels).",
        "Left out 'income': --drop.",
        "Left out 'id': identifier. Overrule with --keep.",
    )


@pytest.mark.parametrize(
    ("name", "values", "y", "reason"),
    [
        ("serial", np.arange(1001, 1041), SORTED, "identifier"),
        ("serial", np.random.default_rng(2).permutation(40), SORTED, "identifier"),
        ("PatientID", np.repeat(np.arange(20) ** 2, 2), SORTED, "identifier"),
        ("who", [f"p{i}" for i in range(40)], SORTED, "identifier or free text"),
        ("alive", np.repeat([1, 0], 20), SORTED, "a copy of the target"),
        ("again", REAL.astype("f4"), REAL, "a copy of the target"),
        ("part", ["train", "test"] * 20, REAL, "marks a train/test split"),
    ],
)
def test_suspect_columns_are_left_out_unless_kept(name, values, y, reason):
    data = frame(y, **{name: values})
    assert load(data, "y").left_out[name].startswith(reason)
    assert list(load(data, "y", keep=[name]).features) == ["x", name]


def test_only_columns_that_say_nothing_are_constant():
    data = frame(REAL, same=1.0, none=np.nan, tick=["x", None] * 20, year=np.arange(1980, 2020))
    assert load(data, "y").left_out == {"same": "constant", "none": "empty"}


def test_a_last_row_of_totals_needs_no_label():
    data = frame(REAL, size=REAL[::-1])
    table = load(pd.concat([data, data.sum().to_frame().T.round(2)]), "y")
    np.testing.assert_array_equal(table.y, REAL)
    assert "Left out row 41" in table.account()


def test_declared_categories_stay_categories():
    assert load(frame(REAL, grade=pd.Categorical([1, 2] * 20)), "y").styles["grade"].kind == "text"


def test_a_name_is_found_however_its_words_are_joined():
    assert load(frame(REAL).rename(columns={"y": "Credit Risk"}), "credit_risk").target == "Credit Risk"


def test_a_lone_counter_with_a_large_offset_is_the_predictor():
    i = np.arange(20)
    table = load(pd.DataFrame({"stamp": 1.7e9 + i, "y": 2 * i + 0.5 * (-1) ** i}), "y")
    np.testing.assert_array_equal(table.features["stamp"], 1.7e9 + i)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([False, True], ("false", "true")),
        (["no", "yes"], ("no", "yes")),
        ([-1, 1], ("-1", "1")),
        ([2.0, 10.0], ("2", "10")),
        (["EU", "NA"], ("EU", "NA")),
    ],
)
def test_label_types(labels, classes):
    codes = [1, 0, 0, 1, 0, 1, 1, 1]
    table = load(frame([labels[code] for code in codes]), "y")
    assert (table.classes, list(table.y), table.model) == (classes, codes, "logistic")


def test_the_family_follows_the_values_unless_given():
    assert load(frame(np.arange(40) % 10), "y").model == "softmax"
    assert load(frame(np.arange(40) % 11), "y").model == "gaussian"
    assert load(frame(np.arange(40) % 2 / 2), "y").model == "gaussian"
    assert load(frame(np.arange(40) % 10), "y", family="gaussian").model == "gaussian"
    assert load(frame(np.arange(40) % 11), "y", family="softmax").model == "softmax"


def test_na_in_a_text_target():
    assert len(load(frame(["yes", "no", "NA"] * 4), "y").y) == 8
    pets = frame(["cat", "dog", "NA"] * 4)
    with pytest.raises(InputError, match=r"--missing NA.*--text"):
        load(pets, "y")
    assert load(pets, "y", missing=["NA"]).classes == ("cat", "dog")
    assert load(pets, "y", text=["y"]).classes == ("cat", "dog", "NA")


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("outcom", {}, "Did you mean 'outcome'"),
        ("outcome", {"drop": ["wieght"]}, "--drop.*Did you mean 'weight'"),
        ("outcome", {"drop": ["outcome"]}, "is the target"),
        ("outcome", {"drop": ["joined,région,weight,income", "id"]}, "No column is left"),
        ("outcome", {"family": "gaussian"}, "needs numbers"),
        ("outcome", {"family": "gamma"}, "--family takes"),
        ("région", {"family": "logistic", "text": ["région"]}, "needs two classes"),
        ("joined", {}, "holds dates"),
        ("outcome", {"missing": ["yes"]}, "only 'no'"),
        ("outcome", {"encoding": "klingon"}, "--encoding"),
    ],
)
def test_a_wrong_request_is_named(tmp_path, target, options, message):
    with pytest.raises(InputError, match=message):
        load(save(tmp_path, CLEAN), target, **options)


def test_the_matrix_is_in_the_files_units():
    data = pd.DataFrame({"w": [1, None, 3, 8], "k": ["b", "a", None, "b"], "y": [0.5, 1, 2, 3]})
    expected = pd.DataFrame({"w": [1, 3, 3, 8], "k=b": [1, 0, 0, 1], "k missing": [0, 0, 1, 0]}, dtype=float)
    pd.testing.assert_frame_equal(load(data, "y").matrix(), expected)
    pd.testing.assert_frame_equal(load_design(data, drop=["y"]), expected)


@pytest.mark.parametrize(
    ("file", "target", "rows", "text", "left_out"),
    [
        ("wine/winequality-white", "quality", 4898, [], []),
        ("binary/ionosphere", "Class", 351, [], ["V2"]),
        ("binary/saheart", "chd", 462, ["famhist"], []),
        ("binary/titanic", "Survived", 891, ["Sex", "Embarked"], ["PassengerId", "Name", "Ticket", "Cabin"]),
        ("multiclass/vehicle", "Class", 846, [], []),
        ("multiclass/penguins", "species", 344, ["island", "sex"], ["rownames"]),
        ("regression/prostate", "lpsa", 97, [], ["id", "train"]),
        ("regression/hitters", "Salary", 263, ["League", "Division", "NewLeague"], ["rownames"]),
        ("regression/auto", "mpg", 397, [], ["name"]),
    ],
)
def test_public_tables(tmp_path, file, target, rows, text, left_out):
    table = load(public.file(file, tmp_path), target)
    assert len(table.y) == rows
    assert list(table.features.select_dtypes("category")) == text
    assert list(table.left_out) == left_out
