"""What a user's model must not misread: indices, certain rows, the order of labels, and named columns."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import plate, sample
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from condmodel.errors import FitError, InputError
from condmodel.usermodel.model import adapt
from condmodel.usermodel.predictive import ModelMixture
from condmodel.usermodel.screen import check_queries, training_rows
from improper import SMP
from tests.usermodels import binary, gaussian, logistic, poisson


def by_group(pick):
    def model(X, y=None):
        sample("y", dist.Normal(pick(sample("level", dist.Normal().expand([3])), X), 1), obs=y)

    return model


def codes(X):
    return X[:, 0].astype(int)


PICKS = {
    "index": lambda level, X: level[codes(X)],
    "take": lambda level, X: jnp.take(level, codes(X) + 1 - 1),
    "one hot": lambda level, X: jax.nn.one_hot(codes(X), 3) @ level,
    "loop": jax.jit(lambda level, X: jax.lax.map(lambda code: level[code], codes(X))),
}


@pytest.mark.parametrize("name", PICKS)
def test_a_code_that_is_no_index_is_refused(name):
    good = np.array([[0.0], [1], [2]])
    model = adapt(by_group(PICKS[name]), "y", good, np.zeros(3))
    check_queries(model, good)
    for code, cause in ((3, "out of range"), (-1, "negative|out of range"), (1.5, "fraction")):
        bad = np.vstack([good, [code]])
        with pytest.raises(InputError, match=f"({cause}).*row 3"):
            check_queries(model, bad)
        with pytest.raises(InputError, match=cause):
            training_rows(model, bad, np.zeros(4), None)


def test_a_column_that_x_lacks_is_refused():
    with pytest.raises(InputError, match="out of range"):
        SMP(by_group(lambda level, X: level[0] * X[:, 2])).fit(np.ones((3, 2)), np.zeros(3))


def test_rounding_clipping_and_searching_on_purpose_are_allowed():
    def pick(level, X):
        binned = level[jnp.clip(jnp.floor(X[:, 0]).astype(int), 0, 2)]
        return binned + level[-1] + jnp.interp(X[:, 0], jnp.arange(3.0), level)

    x = np.array([[-7.5], [0.5], [9.25]])
    np.testing.assert_array_equal(
        training_rows(adapt(by_group(pick), "y", x, x[:, 0]), x, x[:, 0], None).X, x
    )


def exposed(X, y=None):
    mean = X[:, 0] * sample("rate", dist.LogNormal())
    sample("y", dist.NegativeBinomial2(mean, 5.0), obs=y)


def test_no_exposure_says_nothing_and_predicts_zero():
    x, y = np.array([[0.0], [1], [2], [0.5]]), np.array([0, 3, 4, 1])
    smp = SMP(exposed).fit(x, y)
    assert smp.params_["rate"] == pytest.approx(SMP(exposed).fit(x[1:], y[1:]).params_["rate"])
    law = smp.predict_dist(x[:2])
    np.testing.assert_allclose(law.log_prob([[0, 0], [1, 1]])[:, 0], [0, -np.inf], atol=1e-9)
    assert law.mean[0] == pytest.approx(0, abs=1e-9) and law.icdf(0.99)[0] == 0
    with pytest.raises(InputError, match=r"cannot occur.*row 0"):
        smp.fit(x, y + 1)
    with pytest.raises(InputError, match=r"invalid arguments.*row 1"):
        smp.fit(x * [[1], [-1], [1], [1]], y)


def test_a_weight_is_a_number_of_copies():
    (x, y), weights = binary(12, 2), np.arange(12) % 3
    copied = SMP(logistic).fit(x.repeat(weights, axis=0), y.repeat(weights))
    weighted = SMP(logistic).fit(x, y, sample_weight=weights)
    np.testing.assert_allclose(weighted.predict_log_proba(x), copied.predict_log_proba(x), atol=1e-5)


def test_a_row_without_a_gradient_is_named():
    model = by_group(lambda level, X: level[0] * jnp.exp(jnp.exp(level[1]) * jnp.log(X[:, 0])))
    with pytest.raises(InputError, match=r"no gradient.*row 2"):
        SMP(model).fit([[1.0], [2], [0]], [1, 2, 0])


def ordinal(X, y=None):
    cuts = dist.TransformedDistribution(dist.Normal(0, 2).expand([2]), dist.transforms.OrderedTransform())
    sample(
        "y", dist.OrderedLogistic(X[:, 0] * sample("slope", dist.Normal(0, 2)), sample("cuts", cuts)), obs=y
    )


def test_ordered_labels_keep_their_order():
    rng, names = np.random.default_rng(0), ["low", "medium", "high"]
    x = rng.normal(size=(30, 1))
    ranks = np.digitize(3 * x[:, 0] + rng.logistic(size=30), [-1, 1])
    expected = SMP(ordinal).fit(x, ranks).predict_dist(x)
    text = np.array(names)[ranks]
    for smp in (
        SMP(ordinal, classes=names).fit(x, text),
        SMP(ordinal).fit(x, pd.Categorical(text, names, True)),
    ):
        law = smp.predict_dist(x)
        np.testing.assert_allclose(law.log_prob(text), expected.log_prob(ranks))
        np.testing.assert_allclose(law.cdf("medium"), expected.cdf(1))
        np.testing.assert_allclose(
            smp.predict_proba(x)[:, list(smp.classes_).index("low")], expected.probs[:, 0]
        )
    with pytest.raises(InputError, match="model's order"):
        SMP(ordinal).fit(x, text)


def test_the_kind_of_model_is_known_before_a_fit():
    noisy = SMP(lambda X, y=None: gaussian(X[:, :3] @ np.eye(3), y, noise=dist.HalfNormal()))
    assert is_regressor(noisy) and noisy.learns_noise and not hasattr(noisy, "predict_proba")
    assert not SMP(gaussian).learns_noise and not SMP(poisson).learns_noise
    assert is_classifier(SMP(logistic)) and SMP(ordinal).outline().ordinal


def test_auc_is_right_whatever_the_order_of_the_labels():
    x, y = binary(30, 2)
    split = [(np.arange(20), np.arange(20, 30))]
    expected = roc_auc_score(y[20:], SMP(logistic).fit(x[:20], y[:20]).predict_proba(x[20:])[:, 1])
    for smp in (SMP(logistic), SMP(logistic, classes=["well", "ill"])):
        scores = cross_val_score(smp, x, np.array(["well", "ill"])[y], cv=split, scoring="roc_auc")
        assert scores == pytest.approx([expected])


def clinics(X, y=None):
    with plate("clinic", len(X.levels("clinic"))):
        level = sample("level", dist.Normal(0, 2))
    sample("y", dist.Normal(level[X["clinic"]] + X["dose"], 1), obs=y)


def test_named_columns_reach_the_model_as_they_are():
    clinic = pd.Categorical(list("bbaa"), list("cba"))
    frame = pd.DataFrame({"note": None, "dose": [100, 200, 300, 400], "clinic": clinic})
    smp = SMP(clinics, columns=["clinic", "dose"]).fit(frame, frame["dose"] + np.array([1, 2, -3, -6]))
    np.testing.assert_allclose(smp.params_["level"], np.array([0, 3, -9]) / 2.25, atol=1e-8)
    new = pd.DataFrame({"dose": [7.0], "clinic": ["a"]})
    # With r = y − dose, the fit is θ = (r − 9)/3.25 and the log numerator is −(r − θ)²/2 − θ²/40.
    assert pickle.loads(pickle.dumps(smp)).predict(new) == pytest.approx(7 - 19.8 / 5.1125, abs=1e-5)
    for wrong, cause in ((new.assign(clinic="d"), "level 'd'"), (new.assign(dose=np.nan), "no value")):
        with pytest.raises(InputError, match=cause):
            smp.predict(wrong)


def test_moments_that_few_draws_decide_are_not_given():
    rng, x = np.random.default_rng(0), np.array([[0.1], [6.0]])
    model = adapt(poisson, "y", x, np.ones(2))
    z = np.column_stack([np.zeros(20_000), rng.normal(size=20_000)])
    mean = ModelMixture(model, x, z, np.full(len(z), 1 / len(z)), sampled=True).mean
    assert mean[0] == pytest.approx(np.exp(0.005), abs=4 * 0.1 / np.sqrt(len(z))) and np.isnan(mean[1])


def test_an_invalid_argument_spoils_moments_and_draws_too():
    model = adapt(exposed, "y", np.ones((2, 1)), np.ones(2))
    with pytest.raises(FitError, match="invalid arguments"):
        _ = ModelMixture(model, -np.ones((1, 1)), np.zeros((1, 1)), np.ones(1)).mean
