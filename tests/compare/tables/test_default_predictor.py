import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from compare.tables import load, predict


def bowl(n=120):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, n)
    y = x**2 + 0.2 * rng.normal(size=n)
    extras = {"w": rng.integers(1, 4, n), "t": rng.normal(size=n) / 10, "g": rng.integers(20, size=n)}
    return pd.DataFrame({"x": x, "y": y, "high": y > 1, "count": rng.poisson(1 + x**2), **extras})


def test_the_default_follows_a_curve():
    new = pd.DataFrame({"x": [-1.5, 0, 1.5]})
    found = predict(load(bowl()[["x", "y"]], "y"), new)
    assert "Predicted with aggregate" in found.notes[-1] and "additive" in found.notes[-1]
    truth = np.transpose(norm(new["x"] ** 2, 0.2).interval(0.95))
    np.testing.assert_allclose(found.frame[["lower", "upper"]], truth, atol=0.25)
    frame = predict(load(bowl()[["x", "high"]], "high"), new).frame
    np.testing.assert_allclose(frame["P(true)"], [1, 0, 1], atol=0.1)


@pytest.mark.parametrize(
    ("target", "options", "method"),
    [
        ("y", {"group": "g"}, "aggregate"),
        ("high", {"group": "g"}, "aggregate"),
        ("y", {"weight": "w"}, "smp-auto"),
        ("high", {"weight": "w"}, "smp-calibrated"),
        ("y", {"offset": "t"}, "smp-auto"),
        ("high", {"offset": "t"}, "smp-calibrated"),
        ("count", {"family": "poisson"}, "smp-auto"),
    ],
)
def test_the_default_takes_what_the_table_has(target, options, method):
    data = bowl(60)[["x", target, *(name for key, name in options.items() if key != "family")]]
    assert f"with {method}," in predict(load(data, target, **options), data[:3]).notes[-1]


def test_two_rows_are_predicted():
    data = pd.DataFrame({"x": [0.5, 1.5], "y": [0.1, 2.3]})
    assert np.isfinite(predict(load(data, "y"), data).frame).all(axis=None)
