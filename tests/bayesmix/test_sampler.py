"""The parts of the sampler, and diagnostics that must be able to fail."""

import inspect
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, norm

from bayesmix import ProgressiveMixtureRegressor
from bayesmix.sampler import kernel
from bayesmix.sampler.batch import Chains
from bayesmix.sampler.chains import sample_path, sample_posterior
from bayesmix.sampler.checks import half_chain_gaps, mixing_fault, rhat_and_ess, sampler_fault
from bayesmix.sampler.laplace import laplace
from bayesmix.sampler.potential import load
from bayesmix.sampler.sampling import sample_mixture
from bayesmix.sampler.settings import Settings
from bayesmix.sampler.splitmix import SPLITMIX
from bayesmix.sampler.strata import PER_BATCH, Stratum, batches, first_strata, refine
from bayesmix.sampler.target import Probe, Target
from bayesmix.targets.gaussian import GaussianTarget
from bayesmix.targets.normals import SampledNormals
from condmodel.errors import FitError
from condmodel.families import Gaussian
from condmodel.jaxenv import compilations, float64
from condmodel.normal_mixture import NormalMixture
from condmodel.problem import pose
from condmodel.tuning.auto import settle_prior
from tests.bayesmix.exact import PLAIN, gaussian_sample


@given(st.integers(1, 3000), st.floats(0, 1), st.integers(1, 100), st.integers(1, 40), st.integers(1, 16))
def test_strata_give_every_prefix_the_same_weight(n, start, d, count, pieces):
    low = round(start * n)
    strata = [piece for stratum in first_strata(low, n, d, count, 8) for piece in stratum.split(pieces)]
    weights = np.zeros(n + 1)
    for group in batches(strata):
        assert len(group) == PER_BATCH
        for stratum in group:
            weights[stratum.low : stratum.high] += stratum.weight / (stratum.high - stratum.low)
    np.testing.assert_allclose(weights, (np.arange(n + 1) >= low) / (n + 1 - low))


@given(st.floats(1.01, 100), st.floats(0, 1), st.integers(1, 12))
def test_an_error_above_the_aim_is_always_refined(excess, share, count):
    strata = first_strata(0, 100, 5, count, 8)
    error = np.full(len(strata), excess / len(strata))
    assert any(refine(strata, share * error, (1 - share) * error, 2, 1.0, 200_000, True))


def test_each_chain_has_a_uniform_prefix():
    rng = np.random.default_rng(0)
    prefixes = np.array([Stratum(3, 8, 1.0, 8).prefixes(rng) for _ in range(2000)])
    shares = (prefixes[..., None] == np.arange(3, 8)).mean(axis=0)
    assert np.abs(shares - 0.2).max() < 4 * np.sqrt(0.2 * 0.8 / 2000)


def test_splitmix_is_the_published_generator():
    with float64():
        key = jax.random.key(1234567, impl=SPLITMIX)
        first = np.asarray(jax.random.bits(key, (2,), jnp.uint64)).tolist()
        pairs = np.asarray(jax.vmap(lambda k: jax.random.uniform(k, (2,)))(jax.random.split(key, 5000)))
    assert first == [6457827717110365317, 3203168211198807973]
    assert kstest(pairs.ravel(), "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(pairs.T)[0, 1]) < 4 / np.sqrt(5000)


def test_numpyros_transition_is_called_as_its_own_sampler_calls_it():
    """`hmc_util` is not NumPyro's public API, and the kernel passes these by position."""
    expected = "verlet_update kinetic_fn verlet_state inverse_mass_matrix step_size rng_key"
    assert list(inspect.signature(kernel.build_tree).parameters)[:6] == expected.split()
    assert kernel.IntegratorState._fields == ("z", "r", "potential_energy", "z_grad")
    kinetic = kernel.euclidean_kinetic_energy
    leapfrog = kernel.velocity_verlet(lambda z: z @ z / 2, kinetic)[1]
    state = kernel.IntegratorState(jnp.ones(1), jnp.ones(1), 0.5, jnp.ones(1))
    tree = kernel.build_tree(
        leapfrog, kinetic, state, jnp.ones(1), 0.01, jax.random.key(0), max_tree_depth=(2, 5)
    )
    assert (tree.depth, tree.num_proposals) == (2, 3)  # the first of the two depths is the run-time cap
    assert tree.z_proposal_pe == pytest.approx(tree.z_proposal[0] ** 2 / 2)


@pytest.mark.parametrize(("name", "home"), [("hmc_util", "kernel.py"), ("jax.extend", "splitmix.py")])
def test_each_unstable_api_is_imported_in_one_place(name, home):
    root = Path(kernel.__file__).parents[2]
    files = [
        path for package in ("bayesmix", "condmodel", "improper") for path in (root / package).rglob("*.py")
    ]
    assert [path.name for path in files if name in path.read_text(encoding="utf-8")] == [home]


def test_laplace_descends_from_where_the_potential_is_concave():
    def cauchy(z):
        return (
            np.log1p(z[:, 0] ** 2) * 50,
            100 * z / (1 + z**2),
            (100 * (1 - z**2) / (1 + z**2) ** 2)[..., None],
        )

    modes, factors = laplace(cauchy, np.array([[4.0], [-30.0], [0.0]]))
    np.testing.assert_allclose(modes, 0, atol=0.01)
    np.testing.assert_allclose(np.abs(factors), 0.1, rtol=0.05)


def healthy(draws=500):
    rng = np.random.default_rng(0)
    z = rng.standard_normal((4, draws, 3))
    stats = {"lp": -(z**2).sum(axis=2) / 2, "acceptance_rate": np.full((4, draws), 0.9)}
    return Chains(z, stats | {"diverging": np.zeros((4, draws), bool)})


def test_healthy_chains_pass():
    chains = healthy()
    rhat, ess = rhat_and_ess(chains.z)
    assert rhat < 1.01
    assert ess > 1500
    assert sampler_fault(chains) is None
    assert mixing_fault(half_chain_gaps(chains, np.zeros(4))) is None


@pytest.mark.parametrize("constant", [[0], [0, 1, 2, 3]])
def test_constant_chains_fail(constant):
    chains = healthy()
    chains.z[constant] = 0.1
    assert "stuck" in sampler_fault(chains)
    assert not rhat_and_ess(chains.z)[0] < 1.01


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("lp", np.nan, "not finite"), ("acceptance_rate", np.nan, "stuck"), ("diverging", True, "diverged")],
)
def test_bad_statistics_fail(name, value, words):
    chains = healthy()
    chains.stats[name][2, 7] = value
    assert words in sampler_fault(chains)


def test_chains_that_disagree_fail():
    apart, wide, constant = healthy(), healthy(), healthy()
    apart.z[:2, :, 1] += 20
    wide.z[0] *= 3
    constant.z[..., 0] = 1
    assert rhat_and_ess(apart.z)[0] > 1.1
    assert rhat_and_ess(wide.z)[0] > 1.1
    assert "R-hat" in mixing_fault(half_chain_gaps(apart, np.zeros(4)))
    assert "R-hat nan" in mixing_fault(half_chain_gaps(constant, np.zeros(4)))
    assert mixing_fault(half_chain_gaps(apart, np.array([0, 0, 1, 1]))) is None  # different posteriors


def test_single_posteriors_are_the_conjugate_ones_and_compile_once():
    X, y = gaussian_sample(40, 3)
    target = ProgressiveMixtureRegressor(2, noise_scale=1, mc_tol=1, **PLAIN).fit(X, y).target_
    rng, order, prefixes = np.random.default_rng(0), np.arange(40)[::-1], np.array([0, 2, 40])
    path, counts = sample_path(target, order, prefixes, rng, draws=2000, sampler="nuts"), []
    for i, short in zip(prefixes, path, strict=True):
        seen = order[:i]
        root = np.linalg.cholesky(X[seen].T @ X[seen] + np.eye(3) / 4)
        centre = np.linalg.solve(root, X[seen].T @ y[seen])
        for z in (sample_posterior(target, order, i, rng).z.reshape(-1, 3), short):
            standard = z @ root - centre
            # Mirrored chains repeat their squares, and successive squares are correlated.
            error = np.sqrt(2 * 6 / len(z))
            assert np.abs(standard.mean(axis=0)).max() < 4 * error
            assert np.abs(standard.T @ standard / len(z) - np.eye(3)).max() < 4 * error
        counts.append(compilations())
    assert len(set(counts)) == 1


@dataclass(frozen=True)
class Counts:
    """y ~ Poisson(exp(xz)), z ~ N(0, 1), with a prior that is NaN where |z| is above `constants`."""

    def log_prior(self, z, constants):
        return -(z[0] ** 2) / 2 + 0 * jnp.log(constants - jnp.abs(z[0]))

    def log_lik(self, z, rows, constants):
        return rows[1] * rows[0] * z[0] - jnp.exp(rows[0] * z[0])


class CountTarget(Target):
    def __init__(self, x, limit=100.0):
        super().__init__(Counts(), (np.array(x), np.ones(len(x))), 1, limit)

    def probe(self, z, rng):
        return Probe(lambda z: np.hstack([zero := np.exp(-np.exp(z)), 1 - zero]), np.ones(2))


# With NaN over part of the space, the first fault seen depends on whether a chain starts there.
@pytest.mark.parametrize(("limit", "words"), [(-1.0, "not finite"), (0.5, "diverged|not finite")])
def test_an_unsound_fit_is_an_error(limit, words):
    with pytest.raises(FitError, match=words):
        sample_mixture(CountTarget([1.0, 1.0], limit), Settings(), np.arange(2), np.random.default_rng(0))


def test_overflow_on_a_row_not_yet_seen_is_cured():
    target, rng = CountTarget([0.0, 5000.0]), np.random.default_rng(0)
    prior = sample_path(target, np.arange(2), np.array([1]), rng, draws=2000).ravel()
    assert abs(np.mean(prior**2) - 1) < 4 * np.sqrt(2 * 6 / len(prior))
    assert np.mean(prior > 1) > 0.1


@pytest.mark.parametrize("scale", [0.7, np.linspace(0.1, 3, 5000)])
def test_the_compiled_density_is_the_plain_one(scale):
    rng = np.random.default_rng(0)
    Z, theta, weights = (
        rng.standard_normal((70, 3)),
        rng.standard_normal((3, 5000)),
        rng.dirichlet(np.ones(5000)),
    )
    law = SampledNormals.of(Z, theta, 4.0, scale, weights)
    y = np.append(np.linspace(3, 30, 28), [1e6, 1e30, np.inf])[:, None] + Z[:, 0]
    np.testing.assert_allclose(law.log_prob(y), NormalMixture.log_prob(law, y), rtol=1e-11, atol=1e-5)


@pytest.mark.parametrize("nested", [True, False])
def test_a_gaussian_summary_gives_the_likelihood_of_its_rows(nested):
    """The response is 10⁷ times its noise and two columns are equal, which normal equations cannot take."""
    rng = np.random.default_rng(0)
    X, theta = rng.standard_normal((90, 3))[:, [0, 1, 2, 2]], np.array([1e7, -2, 5e6, 1, 0, 0, 0, 0])
    y, order = X @ theta[:4] + rng.standard_normal(90), rng.permutation(90)
    target = GaussianTarget(settle_prior(pose(X, y, Gaussian(), False, False, True), 1e7, 0.8))
    position = np.arange(90) if nested else rng.permuted(np.tile(np.arange(90), (6, 1)), axis=1)
    seen = position < np.array([[40], [0], [90], [2], [40], [17]])
    with float64():
        summary = target.summary(load(target.rows, target.row_formats(), order).host, seen)
        found = [
            target.density.log_lik(theta, (chain,), target.constants) for chain in zip(*summary, strict=True)
        ]
    np.testing.assert_allclose(found, seen @ norm.logpdf(y, X @ theta[:4], 0.8)[order], atol=1e-6)
