"""`klrisk select` on files."""

import numpy as np
import pandas as pd
import pytest

from compare.cli import main
from tests import public


def select(file, target, out, *options):
    return main(["select", str(file), "--target", target, "--out", str(out), *options])


def test_wine_quality(tmp_path, capsys):
    file = public.file("wine/winequality-red", tmp_path)
    assert select(file, "quality", tmp_path) == 0
    assert "Cp keeps 7 of 11 columns" in capsys.readouterr().out
    wine, fit = pd.read_csv(file), pd.read_csv(tmp_path / "coefficients.csv")
    expected = np.linalg.lstsq(np.c_[np.ones(len(wine)), wine[fit["column"][1:]]], wine["quality"])[0]
    np.testing.assert_allclose(fit["coefficient"], expected)
    assert (tmp_path / "subsets.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(size=(6, 5)).round(3), columns=["=1+1", r"$\bad$", "a_b & 5%", "<script>", "z"]
    )
    frame.assign(y=20 * frame["=1+1"] + rng.normal(size=6)).to_csv(tmp_path / "subsets.csv", index=False)
    return tmp_path / "subsets.csv"


def test_messages_name_the_options(table, tmp_path, capsys):
    assert select(table, "y", tmp_path / "out") == 2
    assert "--noise-scale" in capsys.readouterr().err


@pytest.mark.parametrize("largest", ["0", "5"])
def test_names_stay_text(table, tmp_path, largest):
    assert select(table, "y", tmp_path / "out", "--noise-scale", "1", "--max-size", largest) == 0
    assert "\n=" not in (tmp_path / "out/coefficients.csv").read_text(encoding="utf-8")


def test_the_input_is_never_overwritten(table, tmp_path):
    before = table.read_bytes()
    assert select(table, "y", tmp_path, "--noise-scale", "1") == 2
    assert table.read_bytes() == before
