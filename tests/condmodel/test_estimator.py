import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from compare.baselines import RidgeClassifier, RidgeRegressor
from condmodel import limits
from condmodel.errors import InputError, require

X = np.random.default_rng(0).normal(size=(12, 2))
LABELS = np.arange(12) % 2


@pytest.mark.parametrize("estimator", [RidgeClassifier(), RidgeRegressor()], ids=str)
@pytest.mark.parametrize(
    ("rows", "y", "cause"),
    [
        (np.where(X > 1, np.nan, X), LABELS, r"^Input X contains NaN\.$"),
        (np.where(X > 1, np.inf, X), LABELS, "infinity"),
        (X, np.where(LABELS, np.nan, 0), "y contains NaN"),
        (X, LABELS[:5], "inconsistent numbers"),
        (csr_array(X), LABELS, "sparse"),
        (np.broadcast_to(0.0, (limits.MAX_ROWS + 1, 1)), LABELS, "past the limit"),
    ],
)
def test_bad_samples_are_refused_with_their_cause(estimator, rows, y, cause):
    with pytest.raises(InputError, match=cause):
        estimator.fit(rows, y)


def test_columns_in_another_order_are_an_error():
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(InputError, match="same order"):
        RidgeClassifier().fit(frame, LABELS).predict(frame[["b", "a"]])


def test_one_class_needs_the_list_of_classes():
    with pytest.raises(InputError, match="`classes`"):
        RidgeClassifier().fit(X, ["a"] * 12)
    assert set(RidgeClassifier(classes=["b", "a"]).fit(X, ["a"] * 12).predict(X)) == {"a"}


@pytest.mark.parametrize("lam", [-1, np.nan, "best", None, True])
def test_a_wrong_setting_is_named(lam):
    with pytest.raises(InputError, match="lam must be"):
        RidgeClassifier(lam=lam).fit(X, LABELS)


def test_a_missing_extra_names_what_to_install():
    with pytest.raises(InputError, match=r"\[cluster\]"):
        require("a_package_that_is_absent", "cluster")
