import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from aggregate import RULES, weights
from condmodel.errors import InputError

EXPERTS = np.array([0.2, 0.8])


def coin(labels):
    return np.log(np.where(np.array(labels)[:, None], EXPERTS, 1 - EXPERTS))


@pytest.mark.parametrize(
    ("rule", "expected"), list(zip(RULES, [0.8, 0.764706, 0.677882, 0.590918, 0.75, 0.75], strict=True))
)
def test_worked_values(rule, expected):
    assert weights(coin([1, 1, 0, 1]), rule) @ EXPERTS == pytest.approx(expected, abs=1e-6)


def test_sequential_rules_are_their_definitions():
    probs = np.random.default_rng(0).random((25, 4))
    bayes, shifted = [np.full(4, 0.25)], [np.full(4, 0.25)]
    for row in probs:
        for laws, factor in ((bayes, row), (shifted, (row + shifted[-1] @ row) / 2)):
            laws.append(laws[-1] * factor / (laws[-1] @ factor))
    np.testing.assert_allclose(weights(np.log(probs), "posterior"), bayes[-1])
    np.testing.assert_allclose(weights(np.log(probs), "progressive"), np.mean(bayes, axis=0))
    np.testing.assert_allclose(weights(np.log(probs), "shifted"), np.mean(shifted, axis=0))


@pytest.mark.parametrize("seed", range(5))
def test_star_is_the_best_point_on_the_segments(seed):
    probs = np.random.default_rng(seed).random((20, 5))
    centre = np.log(probs).sum(axis=0).argmax()

    def loss(share, other):
        return -np.log((1 - share) * probs[:, centre] + share * probs[:, other]).sum()

    least = min(
        minimize_scalar(loss, bounds=(0, 1), args=(j,), options={"xatol": 1e-10}).fun for j in range(5)
    )
    found = weights(np.log(probs), "star")
    assert -np.log(probs @ found).sum() == pytest.approx(least, abs=1e-8)
    assert np.count_nonzero(np.delete(found, centre)) <= 1


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 300), st.integers(1, 12), st.sampled_from([1e-4, 0.1, 2, 500]))
def test_stacking_meets_the_conditions_of_optimality(seed, rows, experts, spread):
    rng = np.random.default_rng(seed)
    log_probs = spread * (rng.normal(size=(rows, experts)) + rng.normal(size=experts))
    log_probs = log_probs[:, rng.integers(experts, size=experts)]  # with some experts twice
    found = weights(log_probs, "stacking")
    probs = np.exp(log_probs - log_probs.max(axis=1, keepdims=True))
    assert found.min() >= 0 and found.sum() == pytest.approx(1)
    assert (probs / (probs @ found)[:, None]).mean(axis=0).max() < 1 + 1e-7


@pytest.mark.parametrize("rule", RULES)
def test_a_batch_is_its_samples_and_a_shared_factor_is_ignored(rule):
    rng = np.random.default_rng(1)
    batch = rng.normal(size=(2, 3, 15, 4))
    apart = [[weights(sample, rule) for sample in samples] for samples in batch]
    np.testing.assert_allclose(weights(batch + 1e3 * rng.normal(size=(15, 1)), rule), apart, atol=1e-7)


@pytest.mark.parametrize("rule", RULES)
def test_impossible_rows_no_rows_and_one_expert(rule):
    found = weights([[0, -1], [-np.inf, -1], [0, -1]], rule)
    assert found.sum() == pytest.approx(1) and found[1] > 0.4
    assert weights(np.empty((0, 2)), rule).tolist() == ([1, 0] if rule == "select" else [0.5, 0.5])
    assert weights([[-3.0], [-1.0]], rule) == pytest.approx([1])


def test_a_tie_goes_to_the_first_expert_in_any_order_of_rows():
    rng = np.random.default_rng(2)
    samples = [coin(rng.permutation([0, 1] * 500)) for _ in range(20)]
    assert (weights(samples, "select") == [1, 0]).all()


@pytest.mark.parametrize(
    ("log_probs", "rule", "message"),
    [
        ([[0.0]], "best", "rule must be one of"),
        ([0.0, 1.0], "star", "shape"),
        ([[0.0, np.nan]], "star", "NaN"),
        ([["a"]], "star", "numbers"),
        ([[0, 0], [-np.inf, -np.inf]], "stacking", "row 1"),
        ([[0, -np.inf], [-np.inf, 0]], "posterior", "none has a finite loss"),
    ],
)
def test_refusals(log_probs, rule, message):
    with pytest.raises(InputError, match=message):
        weights(log_probs, rule)


def test_importing_does_not_load_jax():
    subprocess.run(
        [sys.executable, "-c", "import sys, aggregate; assert 'jax' not in sys.modules"], check=True
    )
