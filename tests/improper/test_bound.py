"""Each inequality in the proof of the stopping rule, against the quantity that it bounds."""

import mpmath
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import softmax

from improper import SMPClassifier
from improper.classes import gradients, margins, moments, safeguard
from improper.classes.refits import Refitter
from tests.improper import literal
from tests.improper.samples import PLAIN, labelled

samples = st.fixed_dictionaries(
    {
        "rows": st.sampled_from([20, 150, 1500]),
        "columns": st.sampled_from([1, 2, 6]),
        "signal": st.sampled_from([0, 2, 10]),
        "tails": st.sampled_from([2, np.inf]),
        "seed": st.integers(0, 999),
    }
)


def base_fit(sample, classes=2):
    X, y, _ = labelled(classes=classes, **sample)
    return SMPClassifier(0.2 / len(y), classes=range(classes), **PLAIN).fit(X, y).refitter_.base


def points(base, count):
    """Moves δ of many lengths in the ball, in random directions."""
    delta = np.random.default_rng(0).normal(size=(len(base.theta), count))
    return delta / np.linalg.norm(delta, axis=0) * base.radius * np.geomspace(1e-3, 0.999, count)


def true_gradient(base, delta):
    problem, theta = base.problem, (base.theta + base.whitener @ delta).reshape(base.problem.Z.shape[1], -1)
    gradient = problem.precision * theta - problem.Z.T @ base.family.gradient(problem.Z @ theta, problem.y)
    return gradient.ravel() @ base.whitener


@given(sample=samples, classes=st.sampled_from([2, 4]))
@example(sample={"rows": 70_000, "columns": 2}, classes=2)
def test_the_hessian_stays_within_its_bounds(sample, classes):
    base = base_fit(sample, classes)
    Z, convexity = base.problem.Z, base.convexity
    for delta in np.hstack([points(base, 8), 30 * points(base, 4)]).T:
        eta, distance = (
            Z @ (base.theta + base.whitener @ delta).reshape(Z.shape[1], -1),
            np.linalg.norm(delta),
        )
        hessian = base.whitener.T @ base.problem.hessian(eta) @ base.whitener
        values = np.linalg.eigvalsh(hessian)
        assert values[0] >= max(np.exp(-convexity.slope * distance), convexity.floor) - 1e-9
        assert values[-1] <= base.ceiling
        assert distance > base.radius or np.abs(values - 1).max() <= base.defect + base.steepness * distance


@given(sample=samples)
def test_each_shortcut_is_within_its_stated_error(sample):
    base = base_fit(sample)
    delta = points(base, 30)
    truth = np.column_stack([true_gradient(base, one) for one in delta.T])
    for source in (moments.taylor(base, 2), moments.taylor(base, 3), gradients.single_precision(base)):
        with np.errstate(all="ignore"):
            errors = np.linalg.norm(source.gradient(delta) - truth, axis=0)
        assert not (errors > source.error(np.linalg.norm(delta, axis=0)) + 1e-13).any()
        assert np.isfinite(errors[0])


@pytest.mark.parametrize("classes", [2, 3])
def test_the_exact_pass_over_many_tiles(classes):
    base = base_fit({"rows": 3000, "columns": 3}, classes)
    delta = points(base, 150)
    truth = np.column_stack([true_gradient(base, one) for one in delta.T])
    assert gradients.exact(base).gradient(delta) == pytest.approx(truth, abs=1e-12)


def test_numpys_float32_exp_is_as_accurate_as_the_allowance_assumes():
    t = np.linspace(-20, 20, 400_001, dtype=np.float32)
    assert np.abs(np.exp(t) / np.exp(t.astype(float)) - 1).max() <= 6 * gradients.ROUNDOFF


@pytest.mark.parametrize(("rows", "columns", "share"), [(1200, 16, 0.05), (12_000, 40, 0.02)])
def test_large_samples_seldom_need_a_pass_over_the_rows(rows, columns, share):
    X, y, queries = labelled(rows, columns, queries=2000)
    refitter = Refitter(SMPClassifier(0.5 / rows, **PLAIN).fit(X, y).refitter_.base)
    exact, passes = gradients.exact(refitter.base), []
    counted = gradients.GradientSource(
        lambda delta: passes.append(delta.shape[1]) or exact.gradient(delta), exact.error, 9
    )
    refitter._built.update({(gradients.exact,): counted, (gradients.single_precision,): counted})
    refitter.refit(queries, 1e-5, len(queries))
    assert sum(passes) <= share * 2 * len(queries)


@given(free=st.floats(-1e3, 1e3), log_q=st.floats(-10, 60), scaled=st.booleans(), start=st.floats(-50, 50))
def test_the_scalar_equation_in_high_precision(free, log_q, scaled, start):
    q = np.exp(log_q)
    free *= np.sqrt(q) if scaled else 1
    with np.errstate(all="ignore"):
        u = margins.balance(np.array([[free]]), np.array([[[q]]]), np.array([[start]]))[0].item()
    with mpmath.workdps(60):
        slack = 1e-10 * max(1, abs(u))
        low, high = (mpmath.mpf(v) + q / (1 + mpmath.exp(-v)) - free for v in (u - slack, u + slack))
    assert low < 0 < high


@given(classes=st.integers(3, 7), size=st.sampled_from([0.01, 1, 100, 1e6]), seed=st.integers(0, 999))
def test_the_softmax_equation(classes, size, seed):
    rng = np.random.default_rng(seed)
    directions = size * rng.normal(size=(classes - 1, 10, 20))
    gram, free = np.einsum("kjb,ljb->klb", directions, directions), 5 * directions[:, 0]
    u, force = margins.balance(free, gram, np.zeros_like(free))
    assert force == pytest.approx(softmax(np.vstack([0 * u[0], u]), axis=0)[1:], rel=1e-10)
    assert u + np.einsum("klb,lb->kb", gram, force) == pytest.approx(free, abs=1e-9 * size)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("tol", [1e-2, 1e-8])
def test_the_safeguarded_method_alone(classes, tol):
    X, y, queries = labelled(25, 3, classes, signal=8)
    queries *= np.array([[0.1], [1], [30], [1e5]])
    base = SMPClassifier(1e-4, **PLAIN).fit(X, y).refitter_.base
    directions = np.stack([np.kron(query[:, None], margins.margin_maps(classes)[0].T) for query in queries])
    with np.errstate(all="ignore"):
        theta, u = safeguard.solve(base.problem, base.theta, directions, (base.theta @ directions).T, tol)
    terms = -margins.loss(u) - 1e-4 * np.sum(theta**2, axis=0)
    assert terms == pytest.approx(literal.terms(X, y, classes, 1e-4, queries)[:, 0], abs=tol)


@given(sample=samples, tol=st.sampled_from([1e-2, 1e-5, 1e-9]), lam=st.sampled_from([1e-4, 1e-2]))
def test_lone_queries_are_within_tol_or_left_to_the_batch(sample, tol, lam):
    X, y, queries = labelled(**sample)
    queries *= np.array([[0], [1], [1], [8]])
    refitter = SMPClassifier(lam, classes=[0, 1], **PLAIN).fit(X, y).refitter_
    for query, exact in zip(queries, literal.terms(X, y, 2, lam, queries), strict=True):
        found = refitter.few_terms(query[None], tol, None)
        assert found is None or np.abs(found - exact).sum() <= tol


def test_ordinary_lone_queries_need_no_batch_even_with_weights_and_offsets():
    X, y, queries = labelled(600, 8, queries=30)
    model = SMPClassifier().fit(X, y, sample_weight=1 + np.arange(600) % 3, offset=X[:, 0] + 1)
    exact = model.refitter_.refit(
        model.refitter_.base.problem.design.matrix(queries), 1e-11, 30, queries[:, 0]
    )[0]
    found = np.vstack([model.refitter_.few_terms(query[None], 1e-5, query[:1]) for query in queries])
    assert np.abs(found - exact).sum(axis=1).max() <= 1e-5
