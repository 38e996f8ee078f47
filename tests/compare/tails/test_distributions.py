"""Sums over counts, importance sampling and quadrature, each against an independent answer."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import compare
from compare import scenarios
from compare.baselines.experts import RuleOnExperts
from compare.methods.builtin import BuiltIn
from compare.methods.catalog import named
from compare.results.quantiles import Weighted
from compare.study.simulation import Simulation
from compare.tails import grid, importance
from compare.tails.atoms import Atoms, lattice
from compare.tails.measure import Tail
from condmodel.families import Logistic


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.floats(1e-4, 1), min_size=1, max_size=4), st.integers(1, 60), st.sampled_from([1e-19, 1e-6])
)
def test_a_lattice_holds_multinomial_probabilities_and_knows_what_it_omits(weights, n, least):
    probs = np.divide(weights, sum(weights))
    states = lattice(probs, n, least, 10**6)
    assert len(np.unique(states.counts, axis=0)) == len(states.counts)
    direct = special.gammaln(n + 1) + (
        states.counts * np.log(probs) - special.gammaln(states.counts + 1)
    ).sum(1)
    np.testing.assert_allclose(states.probs, np.exp(direct), rtol=1e-9)
    assert states.probs.sum() + states.omitted == pytest.approx(1, abs=1e-12)
    assert states.omitted <= 2 * least * len(states.probs)


@pytest.mark.parametrize("name", named(ignores_order=True))
def test_a_method_that_ignores_order_has_the_risks_of_its_fits_on_shuffled_rows(name):
    source = Simulation(scenarios.build("logistic-points", x=[1, -0.4], truth=[0.8, 1], ball=3))
    setting, rng = source.setting(7), np.random.default_rng(0)
    atoms = Atoms.of(setting.law)
    found = Tail(BuiltIn(name), atoms, 0.01, 0).measure(setting, rng, lambda _: None)
    states = lattice(atoms.probs, 7, 1e-19, 100)
    for k in np.flatnonzero(states.counts.all(axis=1))[::4]:
        rows = rng.permutation(np.repeat(np.arange(3), states.counts[k]))
        fit = BuiltIn(name).prepare(setting).make(0).fit(atoms.X[rows], atoms.y[rows])
        risk = source.draw(7, rng).score(fit).excess_risk
        assert found["values"][k] == pytest.approx(risk, abs=1e-6)


def test_importance_sampling_covers_a_far_quantile_that_has_two_causes():
    """The risk is bad when the first tenth of the rows has many ones, or the rest has few."""
    n, first, level = 400, 40, 1 - 1e-5

    def risk(early, late):
        return np.maximum((early - 12) / 2.9, (108 - late) / 8.7) + 1e-3 * np.sin(early * 7.0 + late)

    early, late = np.arange(first + 1)[:, None], np.arange(n - first + 1)
    values, probs = (
        risk(early, late),
        stats.binom.pmf(early, first, 0.3) * stats.binom.pmf(late, n - first, 0.3),
    )
    covered = 0
    for rng in np.random.default_rng(0).spawn(10):
        start = importance.Proposal.random(np.array([0.7, 0.3]), n, 1 - level, rng)
        drawn = importance.sample(
            lambda rows: risk(rows[:, :first].sum(1, int), rows[:, first:].sum(1, int)),
            start,
            1 - level,
            3000,
            3000,
            rng,
        )
        _, lower, upper = Weighted(*drawn).quantile(level)
        covered += probs[values >= lower].sum() >= 1 - level >= probs[values > upper].sum()
        assert upper - lower < 0.5
    assert covered >= 8  # which fails once in 90 at a coverage of 95%


def test_a_method_of_ones_own_is_sampled_as_far_as_its_fits_allow():
    class FirstHalf:
        def fit(self, X, y):
            self.p = (y[:20].sum() + 1) / 22
            return self

        def predict_dist(self, X):
            return Logistic().predictive(np.full((len(X), 1), special.logit(self.p)))

    law = {"name": "logistic-points", "x": [1], "truth": [0.6]}
    study = {"scenario": [law], "method": [FirstHalf], "sizes": [40], "quantiles": [0.9999], "queries": 1}
    row = compare.run(study | {"replicates": 600}, workers=0).quantiles(details=True).iloc[0]
    risks = np.array([stats.entropy([0.6, 0.4], [k + 1, 21 - k]) for k in range(21)])
    probs = stats.binom.pmf(range(21), 20, 0.6)
    exact = min(value for value in risks if probs[risks > value].sum() <= 1e-4)
    assert row["basis"] == "importance sampling" and row["lower"] - 1e-12 <= exact <= row["upper"] + 1e-12


def worked(rule, smoothing=0.0):
    """P(+1) at two queries after five rows. The queries are outcomes that no sample holds."""
    X = np.array([[1, 0.5], [-1, 0.25], [0.5, -1], [2, 1], [-0.5, -0.5], [1, 1], [-3, 2]])
    atoms, rows = (
        Atoms(X, np.array([1, 0, 0, 1, 1, 1, 1]), np.full(7, 1 / 7), np.zeros(7)),
        np.arange(5)[None],
    )
    nodes = grid.ThetaGrid.of(atoms, rule, Logistic(), 5, 2.0, smoothing, 0.05, np.random.default_rng(0))
    alone = (Atoms(X, atoms.y, np.eye(7)[k], np.zeros(7)) for k in (5, 6))
    return [np.exp(-replace(nodes, atoms=each).of_samples(rows)[0]) for each in alone]


def test_the_grid_gives_the_worked_mixtures():
    assert worked(RuleOnExperts("progressive")) == pytest.approx([0.75500, 0.38093], abs=2e-5)
    assert worked(RuleOnExperts("posterior")) == pytest.approx([0.80917, 0.38892], abs=2e-5)
    assert worked(RuleOnExperts("shifted"), 0.1) == pytest.approx([0.62424, 0.43719], abs=2e-5)


@pytest.mark.parametrize("start", [0, 0.5])
def test_a_few_prefixes_and_a_checked_grid_stand_for_all_prefixes_and_all_of_theta(start):
    n, law, rng = 600, scenarios.build("two-point", chi=-1).at(600), np.random.default_rng(1)
    atoms = Atoms.of(law)
    samples = importance.Proposal.random(atoms.probs, n, 1e-4, rng).draw(8, rng)[0]
    nodes = grid.fine_enough(atoms, RuleOnExperts("progressive", start), law.family, law.B, 0.0, samples, rng)
    theta = np.linspace(-200, 40, 801)
    table = special.log_expit(np.outer(atoms.X[:, 0] * (2 * atoms.y - 1), theta))
    logs = np.pad(table[samples].cumsum(axis=1), ((0, 0), (1, 0), (0, 0))) + stats.norm.logpdf(
        theta, 0, law.B
    )
    laws = special.softmax(logs[:, int(start * n) :], axis=-1).mean(axis=1)
    direct = atoms.excess(np.log(laws @ np.exp(table.T)))
    np.testing.assert_allclose(nodes.of_samples(samples), direct, atol=0.01 * direct.std())


def test_random_subsets_stand_for_all_the_orders():
    table, counts = np.log([[0.8, 0.2], [0.2, 0.8]]), np.array([1, 4])
    orders = np.array(list(itertools.permutations([0, 1, 1, 1, 1])))
    drawn = RuleOnExperts("progressive", 0.3, True).of_counts(
        table, np.tile(counts, (500, 1)), np.random.default_rng(0)
    )
    exact = RuleOnExperts("progressive", 0.3).of_rows(table[orders]).mean(axis=0)
    assert abs(drawn[:, 0].mean() - exact[0]) < 4 * stats.sem(drawn[:, 0])
