"""The pictures of fitted estimators draw the right numbers."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from compare import plots
from compare.report import style
from condmodel.errors import InputError
from condmodel.predictive import Normal
from improper import SMPClassifier, SMPRegressor
from tests.usermodels import binary

NAMES = ["cost in $ and $\\bad{", "a_b & 5%"]


@pytest.fixture(scope="module")
def fits():
    x, y = binary(30, 2, seed=1)
    frame = pd.DataFrame(x, columns=NAMES)
    mixture = ProgressiveMixtureClassifier(order="shuffle", random_state=0)
    return frame, mixture.fit(frame, y), SMPClassifier().fit(frame, y)


def test_bands_follow_the_path_and_names_stay_text(fits):
    mixture = fits[1]
    figure = plots.coefficients(mixture)
    assert style.png(figure).startswith(b"\x89PNG") and len(figure.axes) == 3
    (axes,) = plots.coefficients(mixture, NAMES[1:]).axes
    np.testing.assert_allclose(axes.lines[0].get_ydata(), mixture.path()["coef"].median("draw")[:, 1])
    with pytest.raises(InputError, match="0 panels"):
        plots.coefficients(mixture, ["height"])


def test_the_posteriors_average_to_the_mixtures_line(fits):
    frame, mixture, smp = fits
    path, mixed, minimax = (
        line.get_ydata() for line in plots.prediction(mixture, frame.iloc[0], smp).axes[0].lines
    )
    # A KL of `tolerance` is a gap of at most √(tolerance / 2) in probability.
    assert len(path) == 31 and abs(path.mean() - mixed[0]) < 4 * np.sqrt(mixture.diagnostics_.tolerance / 2)
    assert minimax[0] == pytest.approx(smp.predict_proba(frame[:1])[0, 1])
    with pytest.raises(InputError, match="one query"):
        plots.prediction(mixture, frame)


def test_regret_stays_under_its_bound(fits):
    regret, bound = (line.get_ydata() for line in plots.regret(fits[1]).axes[0].lines)
    assert regret[0] == 0 < regret[-1] and (regret < bound).all()


def test_disagreement_is_the_gap_in_probability_against_leverage(fits):
    frame, mixture, smp = fits
    figure = plots.disagreement(mixture, smp, frame)
    leverage, distance = figure.axes[1].collections[0].get_offsets().T
    gap = np.abs(mixture.predict_proba(frame) - smp.predict_proba(frame))[:, 1]
    np.testing.assert_allclose(distance, np.sort(gap), atol=1e-12)
    np.testing.assert_allclose(leverage, smp.leverage(frame)[np.argsort(gap)])
    assert style.png(figure)
    with pytest.raises(InputError, match="columns must be"):
        plots.disagreement(mixture, smp, frame, columns=["height"])


def test_the_map_leaves_out_columns_that_the_model_does_not_read():
    frame = pd.DataFrame({"id": ["p1", "p2"], "age": [30.0, 40.0], "dose": [1.0, 2.0]})
    law = Normal(np.zeros(2), 1.0)
    fitted = SimpleNamespace(predict_dist=lambda X: law, leverage=lambda X: np.ones(2))
    for columns, labels in [(["dose"], ("dose", "total variation")), ("all", ("id", "age"))]:
        fitted.columns = columns
        where = plots.disagreement(fitted, fitted, frame).axes[0]
        assert (where.get_xlabel(), where.get_ylabel()) == labels
    fitted.columns = ["x0"]
    assert plots.disagreement(fitted, fitted, np.eye(2)).axes[0].get_xlabel() == "x0"


def test_total_variation_of_normals():
    shift = np.array([0, 0.1, 1, 20])
    distance = plots.total_variation(Normal(0 * shift, 1.0), Normal(shift, 1.0))
    np.testing.assert_allclose(distance, 2 * stats.norm.cdf(shift / 2) - 1, atol=1 / 128)
    assert plots.total_variation(Normal(np.zeros(1), np.inf), Normal(np.zeros(1), 1.0)) == 1


def test_a_regression_with_one_column_and_sampled_noise():
    x = np.linspace(-1, 1, 12)[:, None]
    y = x[:, 0] + np.random.default_rng(0).normal(size=12)
    mixture, smp = ProgressiveMixtureRegressor(random_state=0).fit(x, y), SMPRegressor().fit(x, y)
    median = plots.prediction(mixture, [2.0], smp).axes[1].collections[1].get_segments()[0][0, 1]
    assert median == pytest.approx(smp.predict([[2.0]])[0])
    assert plots.disagreement(mixture, smp, x).axes[0].get_ylabel() == "total variation"
    assert len(plots.regret(mixture).axes[0].lines) == 1
