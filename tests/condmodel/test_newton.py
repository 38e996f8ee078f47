import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from condmodel.errors import FitError
from condmodel.families import Logistic, Softmax
from condmodel.fitting import newton
from condmodel.fitting.objective import Objective


def test_softmax_fit_is_the_symmetric_parametrisation_with_twice_the_penalty():
    rng = np.random.default_rng(0)
    Z, y, precision = rng.normal(size=(40, 3)), rng.integers(4, size=40), 0.7

    def loss(flat):
        logits = Z @ flat.reshape(3, 4)
        return np.sum(logsumexp(logits, axis=1) - logits[np.arange(40), y]) + precision * flat @ flat

    literal = minimize(loss, np.zeros(12), tol=1e-9).x.reshape(3, 4)
    theta = newton.fit(Objective(Softmax(4), Z, y, precision)).theta
    np.testing.assert_allclose(theta @ Softmax(4).contrasts, literal, atol=1e-5)


def test_the_hessian_is_the_sum_of_kronecker_products():
    rng = np.random.default_rng(1)
    Z, eta = rng.normal(size=(9, 3)), rng.normal(size=(9, 3))
    literal = sum(np.kron(np.outer(z, z), w) for z, w in zip(Z, Softmax(4).curvature(eta), strict=True))
    np.testing.assert_allclose(
        Objective(Softmax(4), Z, np.zeros(9), 2.0).hessian(eta), literal + 2 * np.eye(9), atol=1e-13
    )


@pytest.mark.parametrize("discrete", [False, True])
@given(seed=st.integers(0, 10**6))
def test_the_mle_exists_exactly_when_a_linear_programme_finds_no_separation(discrete, seed):
    rng = np.random.default_rng(seed)
    Z = np.vstack([np.eye(3), rng.integers(-1, 2, size=(9, 3)) if discrete else rng.normal(size=(9, 3))])
    y = (Z[:, 0] + rng.normal(size=12) > 0).astype(int)
    signed = Z * (2 * y - 1)[:, None]
    if linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(12), bounds=(-1, 1)).fun < -1e-7:
        with pytest.raises(FitError, match="does not exist"):
            newton.fit(Objective(Logistic(), Z, y, 0.0))
    else:
        theta = newton.fit(Objective(Logistic(), Z, y, 0.0)).theta
        np.testing.assert_allclose(Z.T @ Logistic().gradient(Z @ theta, y), 0, atol=1e-8)


@pytest.mark.parametrize("precision", [1.0, 1e-6, 1e-30])
def test_separated_data_have_a_penalised_optimum_however_small_the_penalty(precision):
    x = np.array([-3.0, -2, -1, 1, 2, 3])
    theta = newton.fit(Objective(Logistic(), x[:, None], (x > 0).astype(int), precision)).theta[0, 0]
    assert np.sum(np.abs(x) / (1 + np.exp(theta * np.abs(x)))) == pytest.approx(
        precision * theta, rel=1e-8, abs=0
    )


def test_a_softmax_fit_whose_loss_is_near_rounding_converges():
    Z, y = np.array([[-1.0, -1], [-1, 1], [1, -1]]), np.array([0, 3, 0])
    theta = newton.fit(Objective(Softmax(5), Z, y, 8e-9)).theta
    np.testing.assert_allclose(Z.T @ Softmax(5).gradient(Z @ theta, y), 8e-9 * theta, rtol=1e-5, atol=1e-14)


def test_a_hessian_of_many_blocks_is_the_same_on_one_thread_and_two():
    Z = np.random.default_rng(2).normal(size=(300_000, 8))
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(Objective(Logistic(), Z, np.zeros(len(Z))).hessian(np.zeros((len(Z), 1))))
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], Z.T @ Z / 4, atol=1e-7)


@pytest.mark.parametrize(("unit", "precision"), [(1, 30), (1, 1e-3), (1e25, 1e52), (1e-25, 1e-48)])
def test_a_rough_hessian_errs_by_little_beside_the_penalty(unit, precision):
    rng = np.random.default_rng(0)
    Z = unit * rng.normal(size=(100, 170))
    objective, eta = Objective(Logistic(), Z, rng.integers(2, size=100), precision), np.zeros((100, 1))
    with np.errstate(all="ignore"):
        error = objective.hessian(eta, rough=True) - Z.T @ Z / 4 - precision * np.eye(170)
    assert np.linalg.norm(error, 2) < 1e-3 * precision


def test_a_tight_fit_keeps_an_exact_hessian_even_if_it_stays_at_zero():
    Z = np.tile(np.random.default_rng(0).normal(size=(50, 170)), (2, 1))
    found = newton.fit(Objective(Logistic(), Z, np.repeat([0, 1], 50), 30.0))
    assert found.factor.T @ found.factor == pytest.approx(Z.T @ Z / 4 + 30 * np.eye(170), abs=1e-11)
