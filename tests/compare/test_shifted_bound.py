import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesmix import ShiftedMixtureClassifier
from compare import bounds
from compare.scenarios import build
from compare.verify import deviations
from condmodel import online_loss
from condmodel.errors import InputError


@settings(derandomize=True, deadline=None)
@given(st.floats(0, 500), st.floats(0, 1), st.floats(0, 1000))
def test_the_inequality_behind_the_supermartingale(m, share, below):
    eta = 1 / (1 + m)
    for D in share * m, -below:
        assert math.exp(-eta * (np.logaddexp(0, D) - math.log(2))) <= 1 - eta * D / 2 + 1e-15


def test_the_bound_written_out():
    law, n, tau = build("two-point").at(1000), 1000, 2.0
    mu, regret = 1 / 2002, law.B**2 / 8 + math.log(1 + 1001 * law.R**2) / 2
    stated = (2 * regret + 2 * (1 + math.log(2 / mu)) * math.log(100)) / 1001 - math.log(1 - mu)
    assert bounds.quantile_bound("shifted-mixture", law, n, 0.99, tau=tau) == pytest.approx(stated)
    assert bounds.bound("shifted-mixture", law, n, tau=tau) == pytest.approx(
        2 * regret / 1001 - math.log(1 - mu)
    )
    assert bounds.quantile_bound("mixture", law, n, 0.99, tau=tau) is None
    with pytest.raises(InputError, match="level"):
        bounds.quantile_bound("shifted-mixture", law, n, 1.0, tau=tau)


def test_an_unbounded_design_has_a_bound_on_the_mean_alone():
    law = build("logistic", design="gaussian").at(100)
    assert bounds.bound("shifted-mixture", law, 100, tau=1.0) > 0
    assert bounds.quantile_bound("shifted-mixture", law, 100, 0.9, tau=1.0) is None


@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_the_regret_stays_under_its_bound(name):
    law = build(name, d=2).at(150)
    X, y = law.sample(150, np.random.default_rng(0))
    model = ShiftedMixtureClassifier(1.0, mc_tol=0.02, fit_intercept=False, standardize=False, random_state=0)
    losses = online_loss(model, X, y)
    assert losses[0] == pytest.approx(math.log(len(law.classes)), abs=0.1)
    assert 0 < np.sum(losses + law.comparator(X).log_prob(y)) < bounds.shifted_regret(law, 150, None, 1.0)


def test_the_check_finds_that_selection_has_no_such_bound():
    assert deviations.finite_set(np.random.default_rng(0), "select", sizes=(800,)).verdict == "violated"
