import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from compare.tables import load, study
from compare.tables.partition import Partition
from compare.tables.splits import TableSource
from condmodel.errors import InputError

WHO = np.random.default_rng(0).permutation(np.arange(120) % 30)


def measured(rows=120, columns=4, seed=1):
    values = np.random.default_rng(seed).normal(size=(rows, columns + 1)).round(2)
    return pd.DataFrame(values, columns=[*"abcdefgh"[:columns], "y"])


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("patient_id", WHO, {}),
        ("patient_id", WHO, {"drop": "patient_id"}),
        ("patient_id", WHO, {"text": "patient_id"}),
        ("Subject", [f"S{i}" for i in WHO], {}),
        ("id", WHO % 6, {}),
        ("cage", WHO, {"group": "cage"}),
        ("firm", np.sort(WHO), {}),
        ("Cow", [f"B{i % 30}" for i in range(120)], {}),
    ],
)
def test_a_repeated_identifier_is_the_group_and_no_predictor(name, values, options):
    table = load(measured().assign(**{name: values}), "y", **options)
    assert adjusted_rand_score(table.groups, values) == 1
    assert list(table.features) == list("abcd")


def test_crossed_identifiers_are_a_question():
    data = measured().assign(user_id=WHO, item_id=np.arange(120) % 20)
    with pytest.raises(InputError, match=r"--group COLUMN.*--independent"):
        load(data, "y")
    assert adjusted_rand_score(load(data, "y", group="user_id").groups, WHO) == 1
    assert load(data, "y", independent=True).groups is None


@pytest.mark.parametrize("rows", [np.r_[:120, 5], np.r_[:120, :40], np.arange(120).repeat(3)])
def test_copies_are_found(rows):
    assert adjusted_rand_score(load(measured().iloc[rows], "y").groups, rows) == 1


def test_copies_are_found_though_they_are_numbered_apart():
    assert adjusted_rand_score(load(measured(30).iloc[WHO].assign(tube=range(120)), "y").groups, WHO) == 1


def test_near_copies_without_an_identifier_are_a_question():
    visits = measured(30, 6).iloc[WHO].reset_index(drop=True) + 0.05 * measured(120, 6, seed=2)
    with pytest.raises(InputError, match=r"near copies.*--group"):
        load(visits, "y")
    assert adjusted_rand_score(load(visits.assign(cage=WHO), "y", group="cage").groups, WHO) == 1


def test_a_frames_index_of_subjects_is_the_group():
    assert (
        adjusted_rand_score(load(measured().set_axis(pd.Index(WHO, name="patient_id")), "y").groups, WHO) == 1
    )


def test_one_set_of_measurements_with_several_outcomes_is_one_subject():
    data = measured(30, 8).iloc[WHO].assign(y=measured()["y"].to_numpy())
    assert adjusted_rand_score(load(data, "y").groups, WHO) == 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("columns", "step"), [(2, 0.3), (5, 2), (8, 3)])
def test_rows_that_agree_by_chance_are_not_copies(columns, step, seed):
    data = (measured(600, columns, seed) // step).assign(y=lambda data: data["y"] >= 0)
    assert data.duplicated().any()
    assert load(data, "y").groups is None


def test_a_contingency_table_is_held_out_by_whole_cells_of_the_predictors():
    cases = (measured(900) > 0).astype(int)
    table = load(cases.value_counts().reset_index(), "y", weight="count")
    assert adjusted_rand_score(table.groups, table.features @ [1, 2, 4, 8]) == 1
    assert load(cases.assign(count=np.arange(900) % 3 + 1), "y", weight="count").groups is None


def test_replicates_of_a_design_are_not_copies():
    assert load(measured().assign(a=WHO / 7)[["a", "y"]], "y").groups is None


def test_a_coarse_table_pasted_twice_keeps_each_row_with_one_twin():
    data = (measured() > 0).astype(int)
    table = load(pd.concat([data, data]), "y")
    assert set(np.bincount(table.groups)) == {2}
    assert (table.features.assign(y=table.y).groupby(table.groups).nunique() == 1).all(axis=None)


@given(st.integers(0, 2**32), st.booleans(), st.booleans(), st.floats(0, 1))
def test_groups_stay_on_one_side_and_training_comes_first(seed, grouped, timed, share):
    rng = np.random.default_rng(seed)
    groups = pd.factorize(rng.geometric(0.1, 80))[0] if grouped else None
    times = rng.integers(rng.integers(3, 200), size=80).astype(float) if timed else None
    partition = Partition(80, groups, times)
    assume(partition.largest >= 2)
    n = 2 + int(share * (partition.largest - 2))
    train, held = partition.draw(n, rng)
    assert len(set(train)) == n
    assert len(held)
    assert not set(train) & set(held)
    assert not grouped or not set(groups[train]) & set(groups[held])
    assert not timed or times[train].max() < times[held].min()


def test_a_split_hands_on_its_own_rows_groups_weights_and_offsets():
    data = measured().assign(patient_id=WHO, w=np.arange(120) + 1.0, o=np.arange(120) / 7)
    source = TableSource.of(load(data, "y", weight="w", offset="o"))
    split = source.draw(50, np.random.default_rng(0))
    rows = data.iloc[split.fit_params["sample_weight"].astype(int) - 1]
    np.testing.assert_array_equal([split.y, split.fit_params["offset"]], rows[["y", "o"]].T)
    assert adjusted_rand_score(split.fit_params["groups"], rows["patient_id"]) == 1
    raw = split.raw()
    pd.testing.assert_frame_equal(raw.X[["a", "o"]], rows[["a", "o"]].reset_index(drop=True))
    assert len(raw.X["patient_id"].cat.categories) == 30
    assert "offset" not in raw.fit_params


def test_default_sizes_hold_several_groups_and_leave_one_out():
    table = load(measured(400).assign(site=np.minimum(np.arange(400) // 10, 24)), "y", group="site")
    assert study(table)["sizes"] == [80, 240]
    with pytest.raises(InputError, match="whole groups to hold out, --sizes must lie between 2 and 240"):
        TableSource.of(table).setting(241)


def test_a_households_size_is_no_identifier():
    assert "household" in load(measured().assign(household=WHO % 7), "y").features


def test_a_subject_written_once_holds_for_the_rows_below():
    table = load(measured().assign(subject=[None if i % 4 else f"s{i}" for i in range(120)]), "y")
    assert list(table.groups) == list(np.sort(WHO))


def test_the_visits_of_an_index_are_no_subjects():
    index = pd.MultiIndex.from_product([range(30), range(4)], names=["subject", "visit"])
    assert list(load(measured().set_axis(index), "y").groups) == list(np.sort(WHO))


def test_a_series_is_not_split_at_random_unasked():
    data = measured().assign(day=pd.date_range("2020", periods=120))
    assert study(load(data.assign(y=data["y"] + np.arange(120) / 10), "y"))["sizes"]
    walk = data.assign(y=data["y"].cumsum()).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="--time 'day'"):
        study(load(walk, "y"))
    assert study(load(walk, "y", time="day"))["sizes"] and study(load(walk, "y", independent=True))["sizes"]
