"""A bundle, moved away from all that it was made from, gives the same risks."""

import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import BayesianRidge
from sklearn.neighbors import KNeighborsRegressor

import compare
from compare import tables
from condmodel.errors import InputError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=40), "k": RNG.choice([1, 2], 40), "who": np.arange(40) // 2})
FRAME["y"] = FRAME["x"] + RNG.normal(size=40)


def losses(results):
    return results.trials().set_index(["scenario", "method", "n", "replicate"])["log_loss"]


def test_modules_and_objects_travel(tmp_path):
    home = tmp_path / "home"
    (home / "lab").mkdir(parents=True)
    (home / "lab/__init__.py").write_text("")
    (home / "lab/values.py").write_text("LAM = 0.3")
    (home / "mine.py").write_text(
        "from improper import SMPRegressor\n"
        "def make(setting):\n    from lab.values import LAM\n    return SMPRegressor(LAM)"
    )
    (home / "script.py").write_text(
        "import compare, mine\nfrom improper import SMPRegressor\nFACTOR = 2\n"
        "def own(setting, c): return SMPRegressor(FACTOR * c)\n"
        "methods = [mine.make, {'name': own, 'c': {'sweep': [1, 2]}}, SMPRegressor(0.1), 'mle']\n"
        "compare.run({'sizes': (9, 10), 'replicates': 2, 'scenario': 'linear', 'method': methods}, 'o', 0)"
    )
    subprocess.run([sys.executable, "script.py"], cwd=home, check=True)
    first = losses(compare.load(home / "o"))
    bundle = shutil.copytree(home / "o/bundle", tmp_path / "sent")
    shutil.rmtree(home)
    assert f"numpy=={np.__version__}\n" in (bundle / "requirements.txt").read_text()
    assert losses(compare.run(bundle / "study.toml", workers=0)).equals(first) and len(first) == 20


@pytest.mark.parametrize("as_file", [True, False])
def test_a_table_goes_in_only_when_asked_for(tmp_path, as_file):
    FRAME.to_csv(tmp_path / "private.csv", index=False)
    table = tables.load(tmp_path / "private.csv" if as_file else FRAME, "y", text="k", group="who")
    fitted = KNeighborsRegressor(2).fit(FRAME[["x"]], FRAME["y"])
    study, bundle = tables.study(table, [20], 2, ["mle", BayesianRidge(), fitted]), tmp_path / "o/bundle"
    first = losses(compare.run(study, tmp_path / "o", workers=0, bundle_data=True))
    assert losses(compare.run(bundle / "study.toml", workers=0)).equals(first)

    compare.run(study, tmp_path / "o", workers=0)
    everything = b"".join(file.read_bytes() for file in bundle.iterdir() if file.is_file())
    secret = FRAME["y"].iloc[0]
    assert not any(each in everything for each in (secret.tobytes(), str(secret).encode(), bytes(tmp_path)))
    place = bundle / tomllib.loads((bundle / "study.toml").read_text())["scenario"][0]["path"]
    save = (
        (lambda frame: frame.to_csv(place, index=False)) if as_file else lambda frame: frame.to_parquet(place)
    )
    save(FRAME)
    assert losses(compare.run(bundle / "study.toml", workers=0)).equals(first)
    save(FRAME.assign(y=-FRAME["y"]))
    with pytest.raises(InputError, match="digest"):
        compare.run(bundle / "study.toml", workers=0)


def test_a_design_from_a_table_is_known_by_its_digest(tmp_path):
    FRAME[["x", "y"]].to_csv(tmp_path / "rows.csv", index=False)
    scenario = compare.scenarios.build("linear-table", path=tmp_path / "rows.csv")
    study = {"sizes": [9], "replicates": 2, "scenario": scenario, "method": "ridge"}
    first = losses(compare.run(study, tmp_path / "o", workers=0, bundle_data=True))
    assert losses(compare.run(tmp_path / "o/bundle/study.toml", workers=0)).equals(first)
    assert scenario.parameters["digest"] in (tmp_path / "o/bundle/study.toml").read_text()
