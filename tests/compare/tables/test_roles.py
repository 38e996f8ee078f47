import numpy as np
import pandas as pd
import pytest

from compare.tables import load
from condmodel.errors import InputError

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 200))
REAL = np.exp(X + RNG.normal(size=200)).round(3)
SICK = REAL > 1
FLIPPED = SICK ^ (np.arange(200) % 40 == 0)


def frame(y, **columns):
    return pd.DataFrame({"x": X, **columns, "y": y})


@pytest.mark.parametrize(
    ("name", "values", "y", "cause"),
    [
        ("pounds", REAL * 2.2, REAL, "follows the target"),
        ("rounded", np.log(REAL).round(1), REAL, "follows the target"),
        ("remeasured", REAL + 0.05 * NOISE, REAL, "follows the target"),
        ("retyped", np.where(np.arange(200) % 20, REAL, 500), REAL, "equals the target in most rows"),
        ("band", np.array(list("dacb"))[np.digitize(REAL, [0.5, 1, 3])], REAL, "bands"),
        ("rest", REAL - X, REAL, "adds up to the target"),
        ("weighted", (REAL - 0.3 * X) / 0.7, REAL, "adds up to the target"),
        ("dummy", SICK, np.where(SICK, "a", np.where(NOISE > 0, "b", "c")), "rows of one class"),
        ("diagnosis", np.where(FLIPPED, "p", "q"), SICK, "gives the class"),
        ("score", REAL, SICK, "gives the class"),
        ("claim", np.where(SICK, REAL, 0), SICK, "gives the class"),
        ("ward", np.where(SICK, NOISE, np.nan), SICK, "filled in for one class"),
        ("tube", np.arange(200), np.sort(SICK) ^ (np.arange(200) % 5 == 0), "counts the rows"),
        ("train", SICK.astype(int), X + SICK, "train/test split"),
        ("phase", np.where(SICK, "training", "test"), X + SICK, "train/test split"),
        ("subject", np.resize(["ann", "bo", "cy", "di", "ed"], 200), REAL, "may name the subjects"),
    ],
)
def test_a_leak_or_main_predictor_is_a_question_that_either_option_answers(name, values, y, cause):
    data = frame(y, **{name: values})
    with pytest.raises(InputError, match=f"{cause}.*--drop.*--keep") as asked:
        load(data, "y")
    assert repr(name) in str(asked.value)
    assert list(load(data, "y", keep=name).features) == ["x", name]
    assert list(load(data, "y", drop=name).features) == ["x"]


@pytest.mark.parametrize(
    ("name", "values", "y"),
    [
        ("length", RNG.permutation(200), REAL),
        ("year", np.arange(1800, 2000), np.sort(REAL)),
        ("fold", np.resize([1, 2, 4, 8], 200), REAL),
        ("index", 100 + NOISE, REAL),
        ("NO", RNG.choice(9000, 200, replace=False), REAL),
        ("treatment_id", np.arange(200) % 3, REAL),
        ("dose", np.arange(200) % 5 * 10, np.arange(200) % 5 * 10 + NOISE / 2),
        ("smoker", SICK, 20 * SICK + NOISE),
        ("strong", REAL + NOISE, REAL),
        ("marker", REAL + 0.3 * NOISE, SICK),
        ("remark", np.where(X > 0.5, "none", np.arange(200).astype(str).astype(object) + " words"), REAL),
    ],
)
def test_a_plausible_predictor_is_used_unasked(name, values, y):
    assert list(load(frame(y, **{name: values}), "y").features) == ["x", name]


@pytest.mark.parametrize("name", ["Unnamed: 0", "rownames", "patient_no", "SampleID", "Subject"])
def test_a_named_identifier_is_left_out_however_well_it_predicts(name):
    data = frame(np.sort(REAL), **{name: np.arange(200) * 7})
    assert load(data, "y").left_out == {name: "identifier"}


def test_no_table_is_predicted_from_its_identifier_alone():
    with pytest.raises(InputError, match="No column is left"):
        load(pd.DataFrame({"id": np.arange(200), "y": REAL}), "y")


@pytest.mark.parametrize(
    ("y", "model"),
    [
        ([3, 4, 5, 6, 7, 8, 9, 10], "gaussian"),
        ([13, 22, 22, 40, 71, 33], "gaussian"),
        ([0, 500] * 4, "logistic"),
    ],
)
def test_numbers_are_classes_only_if_they_recur(y, model):
    assert load(pd.DataFrame({"x": X[: len(y)], "y": y}), "y").model == model


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("y", np.resize([10, 20, 50, 100], 200)),
        ("y", np.arange(200) % 20),
        ("soil_type", RNG.integers(1, 15, 200)),
        ("y", [f"reading {i // 3 * 2 + i % 3 // 2}" for i in range(200)]),
    ],
)
def test_a_doubtful_kind_of_target_is_a_question(name, y):
    with pytest.raises(InputError, match="--family softmax"):
        load(pd.DataFrame({"x": X, name: y}), name)


@pytest.mark.parametrize(
    ("labels", "dtype", "options", "ordered"),
    [
        (["sprout", "bud", "flower"], "ordered", {}, True),
        (["sprout", "bud", "flower"], "str", {"classes": ["Sprout", "bud", "flower"]}, True),
        (["Low", "Medium", "High"], "str", {}, True),
        (["stage 2", "stage 9", "stage 10"], "str", {}, True),
        (["-5", "-1", "2", "10"], "category", {}, True),
        (["<5", "5-10", "10-20", ">20"], "str", {}, True),
        (["Stage II", "Stage V", "Stage IX"], "str", {}, True),
        (["bud", "flower", "sprout"], "str", {}, False),
    ],
)
def test_labels_keep_their_order(labels, dtype, options, ordered):
    codes = RNG.integers(len(labels), size=200)
    dtype = pd.CategoricalDtype(labels, ordered=True) if dtype == "ordered" else dtype
    table = load(frame(pd.Series(np.array(labels)[codes], dtype=dtype)), "y", **options)
    assert (table.classes, table.ordered) == (tuple(labels), ordered)
    np.testing.assert_array_equal(table.y, codes)


COUNTS = RNG.poisson(2, 200)


@pytest.mark.parametrize(
    ("y", "w", "options", "message"),
    [
        (COUNTS - 1, REAL, {"family": "poisson"}, "negative value -1"),
        (COUNTS / 2, REAL, {"family": "negative-binomial"}, "fractional value 0.5"),
        (COUNTS, -REAL, {"weight": "w"}, "negative weight in row 1 and 199 more"),
        (COUNTS, np.where(SICK, 1, np.nan), {"weight": "w"}, "--weight 'w' has no value"),
        (COUNTS, REAL / REAL.sum(), {"weight": "w"}, "adds up to 1,"),
        (COUNTS, NOISE, {"offset": "w"}, "--family poisson"),
        (COUNTS, 100 * REAL, {"offset": "w", "family": "poisson"}, "log of the exposure"),
        (COUNTS, NOISE, {"offset": "w", "family": "softmax"}, "three or more classes"),
        (COUNTS, NOISE, {"offset": "w", "weight": "w"}, "both name 'w'"),
        (COUNTS, NOISE, {"group": "y"}, "both name 'y'"),
        (REAL, np.resize(["spring", "autumn"], 200), {"time": "w"}, "dates or numbers"),
        (SICK, NOISE, {"classes": ["true", "maybe"]}, "--classes must name each"),
    ],
)
def test_a_bad_count_weight_offset_or_time_is_named(y, w, options, message):
    with pytest.raises(InputError, match=message):
        load(frame(y, w=w), "y", **options)


def test_rows_of_weight_zero_are_absent_with_their_classes():
    labels = np.resize(["a", "b", "c"], 200)
    table = load(frame(labels, w=(labels != "c") * 2.0), "y", weight="w")
    assert (table.classes, list(table.features), len(table.y)) == (("a", "b"), ["x"], 134)
    assert "a weight of 0: 66" in table.account()


def test_a_target_that_is_a_ratio_of_columns_is_a_question():
    height, mass = 1.7 + X / 10, 70 + 10 * NOISE
    data = pd.DataFrame({"height": height, "mass": mass, "y": (mass / height**2).round(1)})
    with pytest.raises(InputError, match="'height' multiplies up to the target with 'mass'"):
        load(data, "y")
    assert list(load(data, "y", keep="height").features) == ["height", "mass"]


@pytest.mark.parametrize("longest", [8, 20])
def test_an_exposure_is_told_from_its_log(longest):
    rng = np.random.default_rng(0)
    years = rng.uniform(1.1, longest, 200)
    y = rng.poisson(2 * years * rng.gamma(4, 0.25, 200))
    with pytest.raises(InputError, match="about proportional to --offset 'w'"):
        load(frame(y, w=years), "y", offset="w", family="poisson")
    assert "w" in load(frame(y, w=years), "y", offset="w", family="poisson", keep=["w"]).features
    for unit in 1, 365:
        assert load(frame(y, w=np.log(unit * years)), "y", offset="w", family="poisson").offset is not None
