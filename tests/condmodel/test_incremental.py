"""`partial_fit` gives what `fit` on all the rows gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.utils import estimator_checks

from bayesmix import ProgressiveMixtureRegressor
from compare.baselines import (
    LaplaceClassifier,
    LaplaceRegressor,
    MLEClassifier,
    RidgeClassifier,
    RidgeRegressor,
)
from condmodel import incremental
from condmodel.errors import FitError, InputError
from improper import SMPClassifier, SMPRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(45, 3)) * [1, 10, 0.1] + 3
LABELS = np.where(X[:, 0] + RNG.normal(size=45) > 3, "yes", "no")
COUNTS = RNG.poisson(np.exp(X[:, 0] - 2))
MODELS = [
    SMPClassifier(),
    SMPRegressor(0.01),
    SMPRegressor(family="poisson"),
    RidgeClassifier(0.1),
    RidgeRegressor(),
    LaplaceClassifier(),
    LaplaceRegressor(2.0),
    ProgressiveMixtureRegressor(1.0, random_state=0),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_batches_with_weights_and_offsets_give_the_fit_to_all_the_rows(model):
    y, offset = LABELS if is_classifier(model) else COUNTS, X[:, 2] - 3
    weights = np.r_[np.ones(20), 0, np.linspace(0.5, 2, 24)]
    whole, parts = (
        clone(model).fit(X, y, weights, offset),
        clone(model).fit(X[:20], y[:20], offset=offset[:20]),
    )
    early = getattr(parts, "coef_", None)
    for rows in slice(20, 21), slice(21, 45):
        parts = pickle.loads(pickle.dumps(parts))
        parts.partial_fit(X[rows], y[rows], sample_weight=weights[rows], offset=offset[rows])
    assert parts.predict_dist(X, offset).log_prob(y) == pytest.approx(
        whole.predict_dist(X, offset).log_prob(y)
    )
    if early is not None:
        assert parts.coef_ == pytest.approx(whole.coef_)
        assert parts.coef_ != pytest.approx(early)


def test_the_callers_buffer_may_be_used_again():
    model, rows, labels = RidgeRegressor(0.1), np.empty((15, 3)), np.empty(15)
    for first in 0, 15, 30:
        rows[:], labels[:] = X[first : first + 15], COUNTS[first : first + 15]
        (model.partial_fit if first else model.fit)(rows, labels)
    assert model.coef_ == pytest.approx(RidgeRegressor(0.1).fit(X, COUNTS).coef_)
    assert model.fit(X[:9], COUNTS[:9]).partial_fit(X[9:], COUNTS[9:]).coef_ == pytest.approx(
        RidgeRegressor(0.1).fit(X, COUNTS).coef_
    )


def test_levels_gaps_and_classes_may_arrive_late():
    frame = pd.DataFrame(
        {"dose": X[:, 0], "site": ["a", "b"] * 15 + ["c"] * 15, "ward": [1, 2] * 20 + [7] * 5}
    )
    frame.loc[44, "dose"] = np.nan
    y = np.r_[LABELS[:40], ["maybe"] * 5]
    model = SMPClassifier()
    for rows in slice(30), slice(30, 44):
        model.partial_fit(frame[rows].astype({"ward": "category"}), y[rows])
    model.partial_fit(pd.DataFrame({"dose": [None], "site": ["c"], "ward": [7]}), ["maybe"])
    frame = frame.astype({"ward": "category"})
    assert model.classes_.tolist() == ["maybe", "no", "yes"]
    assert model.predict_proba(frame) == pytest.approx(SMPClassifier().fit(frame, y).predict_proba(frame))


def test_classes_listed_in_the_first_call_allow_a_first_row_alone():
    model = (
        SMPClassifier(0.1)
        .partial_fit(X[:1], LABELS[:1], classes=["no", "yes"])
        .partial_fit(X[1:], LABELS[1:])
    )
    assert model.get_params() == SMPClassifier(0.1).get_params()
    assert model.predict_proba(X) == pytest.approx(SMPClassifier(0.1).fit(X, LABELS).predict_proba(X))


def test_ordered_labels_keep_their_order():
    y = pd.Series(pd.Categorical(LABELS, ["yes", "no"], ordered=True))
    model = RidgeClassifier(0.1).partial_fit(X[:20], y[:20]).partial_fit(X[20:], y[20:])
    assert (model.predict_dist(X).cdf("no") == pytest.approx(1)) and model.predict_dist(X).cdf(
        "yes"
    ).max() < 1


@pytest.mark.parametrize(
    ("rows", "y", "keywords", "message"),
    [
        (X[:2, :2], LABELS[:2], {}, "2 features"),
        (X[:2] * np.nan, LABELS[:2], {}, "NaN"),
        (X[:2], ["yes", "maybe"], {}, "'maybe' is not among"),
        (X[:2], [0, 1], {}, "mixes text and numbers"),
        (X[:2], LABELS[:3], {}, "inconsistent"),
        (X[:2], LABELS[:2], {"offset": 1.0}, "every batch"),
        (X[:2], LABELS[:2], {"sample_weight": -1.0}, "negative weight"),
        (X[:2], LABELS[:2], {"classes": ["no", "yes", "maybe"]}, "given before"),
    ],
)
def test_a_refused_batch_leaves_no_trace(rows, y, keywords, message):
    model = SMPClassifier(0.1).partial_fit(X[:30], LABELS[:30], ["no", "yes"])
    before = model.predict_proba(X)
    with pytest.raises(InputError, match=message):
        model.partial_fit(rows, y, **keywords)
    assert (model.predict_proba(X) == before).all()
    assert model.partial_fit(X[30:], LABELS[30:]).coef_ == pytest.approx(
        SMPClassifier(0.1).fit(X, LABELS).coef_
    )


def test_a_first_call_that_fails_leaves_the_estimator_unfitted():
    model = SMPClassifier(0.0)
    with pytest.raises(FitError):
        model.partial_fit(X[:3], ["no", "yes", "no"])
    assert vars(model) == vars(SMPClassifier(0.0))


def test_a_large_fit_keeps_no_rows_and_says_so(monkeypatch):
    monkeypatch.setattr(incremental, "MOST_CELLS_KEPT", 100)
    with pytest.raises(InputError, match="first rows to `partial_fit` too"):
        RidgeRegressor().fit(X, COUNTS).partial_fit(X, COUNTS)
    assert not hasattr(MLEClassifier(), "partial_fit")


@pytest.mark.parametrize("model", [SMPClassifier(), RidgeRegressor()], ids=str)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimators_partial_fit_n_features",
        "check_n_features_in_after_fitting",
        "check_dataframe_column_names_consistency",
        "check_fit_score_takes_y",
    ],
)
def test_scikit_learns_checks_of_partial_fit(model, check):
    getattr(estimator_checks, check)(type(model).__name__, model)
