import csv
import io

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, poisson
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from compare.baselines import MLERegressor
from compare.cli import main
from compare.tables import load, predict
from condmodel.errors import InputError
from tests.compare.tables.samples import CLEAN, HEADER, rows, save, text


@pytest.fixture
def table(tmp_path):
    return load(save(tmp_path, CLEAN), "outcome")


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes"), (-1, 1), (1, 2)])
def test_every_type_of_label_gives_the_observed_shares(labels):
    train = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 1, 1], "y": [labels[i] for i in (0, 0, 0, 1, 0, 1, 1, 1)]})
    frame = predict(load(train, "y"), pd.DataFrame({"x": [0, 1]}, index=["p", "q"]), "mle").frame
    assert list(frame.index) == ["p", "q"]
    assert list(frame["prediction"]) == [str(label).lower() for label in labels]
    np.testing.assert_allclose(frame.iloc[:, 1:], [[0.75, 0.25], [0.25, 0.75]], atol=1e-7)


def test_intervals_on_collinear_columns_match_least_squares():
    x = np.arange(1.0, 7)
    train = pd.DataFrame({"x": x, "twice": 2 * x, "y": [1.1, 1.9, 3.2, 3.8, 5.1, 6.2]})
    frame = predict(load(train, "y"), pd.DataFrame({"twice": [20], "x": [10]}), "mle", level=0.9).frame
    law = norm(-0.02 + 10.2, np.sqrt(0.128 / 4))
    np.testing.assert_allclose(frame.iloc[0], [law.mean(), law.std(), *law.interval(0.9)])


def test_new_rows_are_matched_by_name_and_read_as_the_training_rows(tmp_path, table):
    expected = predict(table, tmp_path / "table.csv").frame
    odd = [[cell.replace(".", ",").upper() for cell in row[-2::-1]] for row in [HEADER, *rows()][:9]]
    frame = predict(table, save(tmp_path, "New members\n" + text(odd, delimiter=";"), "new.csv")).frame
    assert list(frame.columns) == ["line", "id", "prediction", "P(no)", "P(yes)"]
    assert list(frame["line"]) == list(range(3, 11))
    np.testing.assert_allclose(frame["P(yes)"], expected["P(yes)"][:8], atol=2e-5)


def test_one_new_row_takes_its_conventions_from_training(tmp_path):
    train = "when;x;code;y\n" + "".join(
        f"{i + 5}/02/2024;{i % 7},5;{'07' if i % 3 else 'A'};{i},1\n" for i in range(20)
    )
    table = load(save(tmp_path, train), "y")
    doubtful = predict(table, save(tmp_path, "when;x;code\n01/03/2024;1,250;07\n", "a.csv"))
    plain = predict(table, save(tmp_path, "when,x,code\n2024-03-01,1.25,07\n", "b.csv"))
    pd.testing.assert_frame_equal(doubtful.frame, plain.frame)
    assert len(doubtful.notes) == 1


@pytest.mark.parametrize("empty", ["joined", "région", "weight"])
def test_a_new_column_may_be_wholly_empty(tmp_path, table, empty):
    new = pd.DataFrame(rows(3), columns=HEADER).assign(**{empty: np.nan})
    new.to_csv(tmp_path / "new.csv", index=False)
    from_frame, from_file = predict(table, new), predict(table, tmp_path / "new.csv")
    np.testing.assert_array_equal(from_frame.frame["P(yes)"], from_file.frame["P(yes)"])
    assert f"missing cells in {empty!r}" in from_file.notes[0]


def test_an_unseen_level_is_the_average_of_the_seen_ones():
    train = pd.DataFrame({"k": list("aaabbc"), "y": [1.5, 1, 2, 4, 5, 9]})
    predictions = predict(load(train, "y"), pd.DataFrame({"k": ["B", "z", None]}), "mle")
    np.testing.assert_allclose(predictions.frame["mean"], [4.5, 3.75, 3.75])
    assert "'z'" in predictions.notes[0]


def test_names_that_differ_by_case_do_not_stand_in_for_each_other():
    train = pd.DataFrame({"max": [1, 5, 2, 4], "Max": [2, 1, 7, 3], "y": [0.5, 1, 2, 3]})
    with pytest.raises(InputError, match="absent: 'Max'"):
        predict(load(train, "y"), train[["max"]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("weight", "height", "new.csv: Columns that the fit uses are absent: 'weight'"),
        (",,", ",heavy,", r"new.csv: Column 'weight' holds numbers, but also 'heavy' \(line 9\)"),
    ],
)
def test_bad_new_rows_are_named(tmp_path, table, old, new, message):
    with pytest.raises(InputError, match=message):
        predict(table, save(tmp_path, CLEAN.replace(old, new), "new.csv"))


def test_users_text_stays_text_in_the_csv(tmp_path, capsys):
    content = CLEAN.replace("yes", "=1+1").replace(",no", ",<script>").replace("outcome", "a_b & 5%")
    path = str(save(tmp_path, content))
    assert main(["predict", path, path, "--target", "a_b & 5%"]) == 0
    printed = capsys.readouterr()
    header, *body = csv.reader(io.StringIO(printed.out))
    assert header == ["line", "id", "prediction", "P(<script>)", "P(=1+1)"]
    assert {row[2] for row in body} == {"<script>", "'=1+1"}
    assert printed.err.startswith("Target 'a_b & 5%': 2 classes")


def test_no_input_is_overwritten(tmp_path, capsys):
    train, new = save(tmp_path, CLEAN), save(tmp_path, CLEAN, "new.csv")
    (tmp_path / "link.csv").symlink_to(new)
    command = ["predict", str(train), str(new), "--target", "income", "--out"]
    for out in (train, tmp_path / "link.csv"):
        assert main([*command, str(out)]) == 2
        assert "one of the input files" in capsys.readouterr().err
    assert train.read_bytes() == new.read_bytes() == CLEAN.encode()
    assert main([*command, str(tmp_path / "out" / "p.csv")]) == 0
    frame = pd.read_csv(tmp_path / "out" / "p.csv")
    assert len(frame) == 40
    assert ((frame["lower"] < frame["mean"]) & (frame["mean"] < frame["upper"])).all()


def line(n=200, **more):
    rng = np.random.default_rng(0)
    x = rng.uniform(20, 80, n).round(1)
    return pd.DataFrame({"x": x, "z": rng.normal(size=n), "y": x / 10 + rng.normal(size=n), **more})


def test_a_far_row_is_marked():
    new = pd.DataFrame({"x": [50, 85, 500, 0.5, np.nan], "z": [0, 0, 41, 0, 0]})
    assert list(predict(load(line(), "y"), new).frame["outside"]) == ["", "", "x; z", "x", ""]
    assert list(predict(load(line(), "y"), new[2:3]).frame["outside"]) == ["x; z"]


@pytest.mark.parametrize("x", [[0.2, 0.5], [81, 83, np.nan, 82], [5e4, 6e4, 7e4]])
def test_a_column_outside_its_range_is_refused_unless_allowed(x):
    table, new = load(line(), "y"), pd.DataFrame({"x": x, "z": 0})
    with pytest.raises(InputError, match="--extrapolate 'x'"):
        predict(table, new)
    assert predict(table, new, "mle", extrapolate=["X"]).frame["mean"][0] == pytest.approx(
        x[0] / 10, rel=0.1, abs=0.6
    )


def test_later_times_are_a_forecast():
    table = load(line(), "y", time="x")
    assert len(predict(table, pd.DataFrame({"x": [90, 91, 92], "z": 0})).frame) == 3


def test_every_row_gets_a_prediction(tmp_path):
    table = load(line(k=["total", "mean"] * 100), "y")
    new = save(tmp_path, "k,x,z\ntotal,unknown,unknown\nmean,30,1\n,,\nmean,30,1\ntotal,60,2\nmean,,\n")
    assert list(predict(table, new).frame["line"]) == [2, 3, 5, 6, 7]
    assert len(predict(table, pd.DataFrame({"k": [None] * 2, "x": None, "z": np.nan})).frame) == 2


def test_counts_with_an_offset_and_weights_match_the_rates():
    train = pd.DataFrame(
        {"k": list("aabb"), "t": np.log([1, 3, 2, 2]), "w": [1, 2, 3, 1], "y": [2, 13, 1, 5]}
    )
    table = load(train, "y", family="poisson", offset="t", weight="w")
    new = pd.DataFrame({"k": ["a", "b"], "t": np.log([10, 1])})
    frame, exact = predict(table, new, "mle").frame, poisson([40, 1])
    np.testing.assert_allclose(frame.T, [exact.mean(), exact.std(), *exact.interval(0.95)], rtol=1e-6)
    assert frame["lower"].dtype.kind == "i"
    with pytest.raises(InputError, match="--offset 't'"):
        predict(table, new[["k"]], "mle")
    with pytest.raises(InputError, match="takes no sample_weight or offset"):
        predict(table, new, GaussianProcessRegressor())


def test_a_forest_and_a_pipeline_predict():
    data = line(w=[1, 3] * 100)
    table = load(data, "y", weight="w")
    piped = predict(table, data[:5], make_pipeline(StandardScaler(), MLERegressor())).frame
    pd.testing.assert_frame_equal(piped, predict(table, data[:5], "mle").frame)
    classes = load(data.assign(y=np.where(data["y"] > 5, "high", "low")), "y", weight="w")
    new = pd.DataFrame({"x": [22, 78, np.nan], "z": 0})
    frame = predict(classes, new, RandomForestClassifier(10, min_samples_leaf=5)).frame
    assert frame["P(high)"][0] < 0.2 < frame["P(high)"][2] < 0.8 < frame["P(high)"][1]


def test_a_failed_write_keeps_the_earlier_predictions(tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(28, "No space left on device")

    train, out = str(save(tmp_path, CLEAN)), save(tmp_path, "earlier", "p.csv")
    monkeypatch.setattr("os.fsync", full)
    assert main(["predict", train, train, "--target", "income", "--out", str(out)]) == 2
    assert f"No space left on device: '{out}'" in capsys.readouterr().err
    assert out.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_coefficients_are_written_in_the_files_units(tmp_path, capsys):
    data = line(k=["b", "=c", "a", "b"] * 50)
    data.to_csv(train := tmp_path / "t.csv", index=False)
    command = ["predict", str(train), str(train), "--target", "y", "--coefficients"]
    assert main([*command, str(tmp_path / "c.csv")]) == 0
    written = pd.read_csv(tmp_path / "c.csv", index_col="term")
    design = np.c_[np.ones(200), data[["x", "z"]], data["k"] == "a", data["k"] == "b"]
    assert list(written.index) == ["(intercept)", "x", "z", "k=a", "k=b"]
    np.testing.assert_allclose(written["unshrunk"], np.linalg.lstsq(design, data["y"])[0])
    np.testing.assert_allclose(
        design @ written["estimate"], pd.read_csv(io.StringIO(capsys.readouterr().out))["mean"], atol=0.01
    )
    assert (
        main([*command, str(train)]) == main([*command, str(tmp_path / "d.csv"), "--method", "laplace"]) == 2
    )


def test_a_recoded_column_is_refused_but_one_new_level_is_not():
    table, new = load(line(k=["man", "woman"] * 100), "y"), line(4)
    assert len(predict(table, new.assign(k="other")).frame) == 4
    assert len(predict(table, new.assign(k=list("MFFM")), extrapolate="k").frame) == 4
    with pytest.raises(InputError, match="No level of 'k'"):
        predict(table, new.assign(k=list("MFFM")))


def test_more_new_levels_than_old_ones_are_no_recoding():
    draws = np.random.default_rng(1)
    effects, sites = draws.normal(0, 10, 210), np.arange(200) % 10
    train = line(site=[f"s{k}" for k in sites]).assign(y=lambda data: data["y"] + effects[sites])
    new = line(site=[f"n{k}" for k in range(200)]).assign(y=lambda data: data["y"] + effects[10:])
    frame = predict(load(train, "y"), new).frame
    assert new["y"].between(frame["lower"], frame["upper"]).mean() > 0.85


def test_codes_counted_from_another_number_are_refused():
    table, new = load(line(sex=[1, 2] * 100), "y"), line(4)
    with pytest.raises(InputError, match="codes 0 to 1, but had 1 to 2"):
        predict(table, new.assign(sex=[0, 1, 1, 0]))
    assert len(predict(table, new.assign(sex=1)).frame) == 4


def test_a_departure_from_a_constant_column_is_marked():
    new = line(3).assign(dose=[5, 50, None], site=["A", "a", "b"])
    assert list(predict(load(line(dose=5, site="a"), "y"), new).frame["outside"]) == ["", "dose", "site"]


def test_a_new_exposure_that_was_not_logged_is_refused():
    train = line(t=np.log(np.arange(200) + 200)).assign(y=lambda data: data["y"].abs().round())
    table = load(train, "y", family="poisson", offset="t")
    assert list(predict(table, line(3, t=[0, 5.5, 9]), "mle").frame["outside"]) == ["", "", "t"]
    with pytest.raises(InputError, match="log of the exposure"):
        predict(table, line(2, t=[250, 365]), "mle")
