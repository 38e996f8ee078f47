import codecs

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compare import scenarios, seeds
from compare.keys import unquoted
from compare.study.definition import QUICK, read
from compare.study.plan import plan
from condmodel.errors import InputError
from tests.compare.own import PATH, law, study

CLEAN = """\
seed = 3
sizes = [20, 100]
replicates = 200

[[scenario]]
name = "linear"
label = "bruit élevé"
d = {sweep = [2, 5]}
noise_scale = 3.0

[[method]]
name = "smp"
lam = 0.5
"""


def cells(given):
    return [(cell.key, cell.replicates, cell.facts) for cell in plan(read(given))[0]]


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.replace("200", '"200"').replace("[2, 5]", '["2", " 5"]').replace("0.5", '"5e-1"').encode(),
        CLEAN.replace("[20, 100]", '[1e2, "20", 20]').replace("3.0", "3").encode(),
    ],
    ids=["bom", "crlf", "utf-16", "utf-16-be", "numbers as text", "other spellings"],
)
def test_a_file_as_people_save_it_is_the_clean_study(tmp_path, content):
    (tmp_path / "clean.toml").write_bytes(CLEAN.encode())
    (tmp_path / "saved.toml").write_bytes(content)
    assert cells(tmp_path / "saved.toml") == cells(tmp_path / "clean.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicates", "replicats", "no key 'replicats'. Did you mean 'replicates'"),
        ("[[method]]", "[[methods]]", "Did you mean 'method'"),
        ("seed", "Seed", "Did you mean 'seed'"),
        ("noise_scale", "noise_scal", "In scenario 'bruit élevé'.*Did you mean 'noise_scale'"),
        ("label", "lable", "Did you mean 'label'"),
        ('"linear"', '"liner"', "Did you mean 'linear'"),
        ('"smp"', '"SMP"', "Did you mean 'smp'"),
        ("lam =", "lamb =", "In method 'smp'.*Did you mean 'lam'"),
        ("sweep", "swep", "Did you mean 'sweep'"),
        ("[2, 5]", "[]", "sweep of d is empty"),
        ("{sweep = [2, 5]}", "[2, 5]", r"d = \{sweep = \[2, 5\]\}"),
        ("0.5", "[0.5, 1]", r"lam = \{sweep = \[0.5, 1\]\}"),
        ("[2, 5]", "[2, 2]", "2 scenarios are labelled"),
        ("0.5", "-1", "lam must be a number, zero or more"),
        ("0.5", "nan", "lam must be"),
        ("0.5", '"0,5"', "lam must be"),
        ("0.5", "0.5\nprior_scale = 1", "not both"),
        ("0.5", "0.5\nqueries = 10", "queries belongs to the whole study"),
        ("200", "2.5", "replicates must be a whole number"),
        ("200", "true", "replicates must be a whole number"),
        ("200", "inf", "replicates must be a whole number"),
        ("200", "100_000_000", "trials is past the limit"),
        ("100]", "0]", "sizes must be a whole number, 1 or more"),
        ("100]", "1e12]", "rows is past the limit"),
        ("sizes = [20, 100]", "", "No sizes"),
        ("seed = 3", "target_se = 0.1", "go together"),
        ("seed = 3", "queries = 1e15", "queries is past the limit"),
        ("seed = 3", "seed = ", "not valid TOML.*line 1"),
        ('name = "smp"', "", "has no name"),
        ('"smp"', "3", "A method is an estimator"),
        ('"smp"', '"nowhere:thing"', "could not be imported"),
        ('"smp"\nlam = 0.5', '"firth"', "nothing to run.*not defined for the gaussian model"),
        ('"smp"\nlam = 0.5', f'"{PATH}:Shrunk"\nfactr = 1', "Did you mean 'factor'"),
        ('"smp"\nlam = 0.5', f'"{PATH}:Logged"', "missing a required argument: 'log'"),
        ('"smp"\nlam = 0.5', '"sklearn.decomposition:PCA"', "predicts nothing"),
        ('"smp"\nlam = 0.5', f'"mle"\nmodel = "{PATH}:law"', "cannot take a NumPyro model"),
        ("lam = 0.5", '[[method]]\nname = "smp"', "2 methods are labelled 'smp'"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, old, new, message):
    assert old in CLEAN
    (tmp_path / "study.toml").write_bytes(CLEAN.replace(old, new).encode())
    with pytest.raises(InputError, match=message):
        cells(tmp_path / "study.toml")


@pytest.mark.parametrize(
    ("content", "message"),
    [(CLEAN.encode("cp1252"), "not UTF-8"), (b"", "no scenario"), (b"#" * 2_000_000, "at most")],
    ids=["code page", "empty", "huge"],
)
def test_an_unusable_file_is_refused(tmp_path, content, message):
    (tmp_path / "study.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "study.toml")


def test_none_is_a_key_left_out():
    given = study({"name": "mle", "label": None, "max_n": None}, replicates=None, target_se=None)
    assert cells(given) == cells(study("mle", replicates=100))


def test_huge_sweeps_are_refused_before_they_are_expanded():
    wide = {"sweep": range(1, 1000)}
    with pytest.raises(InputError, match="at most 1,000"):
        read(study({"name": "smp", "lam": wide, "lam_factor": wide, "tol": wide, "x_bound": wide}))
    with pytest.raises(InputError, match="past the limit"):
        read(study("mle", sizes=range(1, 10**12)))


def test_a_mixture_of_too_many_parameters_is_refused_when_planned():
    wide = {"name": "linear", "d": 2001}
    with pytest.raises(InputError, match="2,001 parameters to sample is past the limit of 2,000"):
        cells(study("mixture", scenario=wide, sizes=[1500]))
    assert cells(study("mixture", scenario=wide, sizes=[20]))  # the rows count instead


def test_sweeps_multiply_and_are_labelled():
    method = {"name": "smp", "label": "mine", "lam": {"sweep": np.array([0.1, 1])}, "tol": {"sweep": [1e-5]}}
    checked = read(study(method, scenario={"name": "linear", "d": {"sweep": [2, 3]}, "noise_scale": 2}))
    assert [m.label for m in checked.methods] == ["mine (lam=0.1, tol=1e-05)", "mine (lam=1, tol=1e-05)"]
    assert [(s.label, s.group, s.sweep) for s in checked.scenarios] == [
        ("linear (d=2)", "linear", {"d": 2}),
        ("linear (d=3)", "linear", {"d": 3}),
    ]
    assert cells(checked.record) == [(c.key, c.replicates, c.facts) for c in plan(checked)[0]]


def test_costly_methods_are_rationed_and_undefined_ones_skipped():
    found, notes = plan(
        read(
            study(
                "firth",
                {"name": "mixture", "max_n": 20, "replicates": 3},
                {"name": "mle", "replicates": 50},
                sizes=[20, 40],
                scenario=["linear", {"name": "logistic", "sizes": [30], "replicates": 9}],
            )
        )
    )
    assert [(cell.facts["scenario"], cell.n, cell.facts["method"], cell.replicates) for cell in found] == [
        ("linear", 20, "mixture", 3),
        ("linear", 20, "mle", 6),
        ("linear", 40, "mle", 6),
        ("logistic", 30, "firth", 9),
        ("logistic", 30, "mle", 9),
    ]
    assert notes == [
        "firth is skipped on linear: it is not defined for the gaussian model.",
        "mixture runs only up to n = 20.",
    ]


def test_a_method_can_be_confined_to_some_scenarios():
    both = [{"name": "linear", "d": {"sweep": [2, 3]}}, "logistic"]
    methods = (
        {"name": "mle", "scenarios": "linear"},
        {"name": "smp", "scenarios": ["linear (d=3)", "logistic"]},
    )
    assert [(facts["scenario"], facts["method"]) for *_, facts in cells(study(*methods, scenario=both))] == [
        ("linear (d=2)", "mle"),
        ("linear (d=3)", "mle"),
        ("linear (d=3)", "smp"),
        ("logistic", "smp"),
    ]
    with pytest.raises(InputError, match="Did you mean 'logistic'"):
        read(study({"name": "mle", "scenarios": ["logistik"]}, scenario=both))


def test_a_scenario_is_the_same_by_name_by_path_and_as_an_object():
    def keys(scenario):
        return [key for key, *_ in cells(study("mle", scenario=scenario))]

    named = keys({"name": "linear", "d": 3})
    assert named == keys(scenarios.build("linear", d=3)) == keys({"name": scenarios.build("linear"), "d": 3})
    assert keys({"name": f"{PATH}:law", "d": 3}) == keys({"name": law, "d": 3}) != keys({"name": law, "d": 4})


def test_the_quick_study_covers_both_models_right_and_wrong():
    covered = {(facts["model"], facts["well_specified"]) for *_, facts in cells(QUICK)}
    assert covered == {(model, right) for model in ("gaussian", "logistic") for right in (True, False)}


@given(st.one_of(st.integers(-(10**20), 10**20), st.floats(allow_nan=False, allow_infinity=False)))
def test_a_number_written_as_text_is_that_number(number):
    assert unquoted(str(number)) == number


@given(st.lists(st.text(), max_size=3), st.lists(st.text(), max_size=3))
def test_streams_are_equal_only_if_their_names_are(first, second):
    assert (seeds.rng(0, *first).random() == seeds.rng(0, *second).random()) == (first == second)


def test_seeds_do_not_depend_on_the_type_of_an_integer():
    assert seeds.entropy(0, "a", np.int64(3)) == seeds.entropy(0, "a", 3) != seeds.entropy(1, "a", 3)
