"""Search the logistic laws of two to four points for each method's worst 99.9% quantile of excess risk.

    python studies/worst_tails.py [N ...]

A point is a margin z = yx in [−1, 1], and the comparator lies in the ball B = log n. The search is a random
one, so it gives a lower bound on the worst case. The law that it keeps is measured again on new samples.
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, softmax

from compare import scenarios
from compare.baselines.experts import RuleOnExperts
from compare.methods.builtin import build
from compare.protocol import Setting
from compare.results.quantiles import Summed, Weighted
from compare.scenarios.worst import WORST
from compare.tails import grid, importance
from compare.tails.atoms import Atoms, lattice
from condmodel.families import Logistic
from condmodel.prefixes import usual_smoothing

LEVEL, SAMPLES, RANDOM_LAWS, MOVES = 0.999, 500, 20, 80
RULES = {
    "posterior": RuleOnExperts("posterior"),
    "mixture": RuleOnExperts("progressive"),
    "mixture-averaged": RuleOnExperts("progressive", averaged=True),
    "mixture-late": RuleOnExperts("progressive", 0.5),
    "shifted-mixture": RuleOnExperts("shifted"),
}
METHODS = ["mle-ball", "ridge", "smp", "star", *RULES]


def minimiser(counts, z, precision, limit):
    """The θ in [−limit, limit] of least penalised loss, for each row of counts, by bisection."""
    theta, step = np.zeros(counts.shape[:-1]), limit
    for _ in range(36):
        step /= 2
        theta += step * np.sign((counts * z * expit(-theta[..., None] * z)).sum(axis=-1) - precision * theta)
    return theta


def star(counts, z, selected, radius):
    """The best mixture of the selected predictions with those of one of 81 values of θ."""
    counts, selected = counts[:, None], selected[:, None]
    away = expit(np.linspace(-radius, radius, 81)[:, None] * z) - selected
    share = np.full((*away.shape[:2], 1), 0.5)
    for step in 0.5 ** np.arange(2, 24):
        share += step * np.sign((counts * away / (selected + share * away)).sum(axis=-1, keepdims=True))
    mixed = np.log(selected + share * away)
    return mixed[np.arange(len(mixed)), (counts * mixed).sum(axis=-1).argmax(axis=1)]


def log_probs(method, counts, z, n):
    """What a fit to each row of counts gives each point, with R = 1 and so λ = 1/(n+1)."""
    if method == "star":
        return star(counts, z, np.exp(log_probs("mle-ball", counts, z, n)), np.log(n))
    if method != "smp":
        penalty, limit = (0.0, np.log(n)) if method == "mle-ball" else (2.0, np.sqrt(n))
        return log_expit(minimiser(counts, z, penalty, limit)[:, None] * z)
    added = np.stack([z, -z])
    margins = np.concatenate([np.broadcast_to(z, (*added.shape, len(z))), added[..., None]], axis=-1)
    more = np.broadcast_to(np.c_[counts, np.ones(len(counts))][:, None, None], (len(counts), *margins.shape))
    theta = minimiser(more, margins, 2.0, np.sqrt(n + 1))
    numerators = log_expit(theta * added) - theta**2 / (n + 1)
    return log_expit(numerators[:, 0] - numerators[:, 1])


class Bisected(NamedTuple):
    """A method that is no mixture over θ, with the interface of `grid.ThetaGrid`."""

    method: str
    atoms: Atoms

    def of_counts(self, counts):
        distinct, inverse = np.unique(counts, axis=0, return_inverse=True)
        found = log_probs(self.method, distinct, self.atoms.X[:, 0], counts[0].sum())
        return self.atoms.excess(found)[inverse]

    def of_samples(self, samples):
        return self.of_counts(self.atoms.counts(samples))


def risks_of(method, law, n, rng, checked_on=None):
    """What gives the method's excess risks on many samples at once."""
    z, probs = law
    atoms = Atoms(z[:, None], np.ones(len(z), int), probs, log_expit(minimiser(probs, z, 0, np.log(n)) * z))
    if method not in RULES:
        return Bisected(method, atoms)
    smoothing = usual_smoothing(n, 1) if RULES[method].name == "shifted" else 0.0
    if checked_on is None:
        return grid.ThetaGrid.of(atoms, RULES[method], Logistic(), n, np.log(n), smoothing, 0.3, rng)
    return grid.fine_enough(atoms, RULES[method], Logistic(), np.log(n), smoothing, checked_on, rng)


def rough_quantile(method, n, law):
    rng = np.random.default_rng(0)
    proposal = importance.Proposal.random(law[1], n, 1 - LEVEL, rng)
    samples, counts = proposal.draw(SAMPLES, rng)
    risks, weights = risks_of(method, law, n, rng).of_samples(samples), proposal.weights(counts)
    order = np.argsort(-risks)
    return risks[order][np.searchsorted(weights[order].cumsum() / SAMPLES, 1 - LEVEL)]


def measured(method, n, law, seed):
    rng = np.random.default_rng(seed)
    start = importance.Proposal.random(law[1], n, 1 - LEVEL, rng)
    risks = risks_of(method, law, n, rng, start.draw(16, rng)[0])
    ignores_order = method not in RULES or RULES[method].ignores_order
    if ignores_order and (states := lattice(law[1], n, 1e-10, 20_000)):
        return Summed(risks.of_counts(states.counts), states.probs, states.omitted).quantile(LEVEL)
    return Weighted(*importance.sample(risks.of_samples, start, 1 - LEVEL, 1500, 3000, rng)).quantile(LEVEL)


def tidy(z, weights):
    """A law with R = 1, rounded so that it can be written down."""
    three_digits = np.vectorize(lambda value: float(f"{value:.3g}"))
    z, inverse = np.unique(three_digits(z / np.abs(z).max()), return_inverse=True)
    weights = three_digits(np.bincount(inverse, weights) / weights.sum())
    return z, weights / weights.sum()


def random_law(n, rng):
    size = rng.integers(2, 5)
    z = np.r_[1, -1, rng.choice([-1, 1], 2)][:size] * np.exp(-rng.exponential(1.5, size))
    return tidy(z, softmax(-np.log(n) * rng.random(size)))


def moved(law, n, rng):
    """A nearby law. Now and then it has a point more, or one fewer."""
    (z, weights), scale, change = law, rng.choice([0.1, 0.3, 1.0]), rng.random()
    if change < 0.1 and len(z) < 4:
        z, weights = np.r_[z, rng.uniform(-1, 1)], np.r_[weights, n ** -rng.random()]
    elif change > 0.8 and len(z) > 2:
        z, weights = np.delete([z, weights], rng.integers(len(z)), axis=1)
    return tidy(*(each * np.exp(scale * rng.standard_normal(len(z))) for each in (z, weights)))


def search(method, n, starts, rng):
    """A further point must be worth 2%."""
    effort = min(1.0, 1000 / n) if method == "shifted-mixture" else 1.0  # it reads every row

    def scored(law):
        return rough_quantile(method, n, law) * 0.98 ** len(law[0]), law

    laws = [*starts, *(random_law(n, rng) for _ in range(int(effort * RANDOM_LAWS)))]
    best = sorted(map(scored, laws), key=lambda pair: -pair[0])[:2]
    for move in range(int(effort * MOVES)):
        k = move % 2 if move < effort * MOVES / 2 else int(best[1][0] > best[0][0])
        best[k] = max(best[k], scored(moved(best[k][1], n, rng)), key=lambda pair: pair[0])
    return max(best, key=lambda pair: pair[0])[1]


def parameters(law):
    """Those of the scenario logistic-points."""
    x, inverse = np.unique(np.abs(law[0]), return_inverse=True)
    weights = np.bincount(inverse, law[1])
    columns = {"x": x, "weights": weights, "truth": np.bincount(inverse, law[1] * (law[0] > 0)) / weights}
    return {key: [float(f"{value:.3g}") for value in values] for key, values in columns.items()}


def check_shortcuts():
    """The fits by bisection are those of the estimators."""
    z, counts = np.array([-0.2, 1.0]), np.array([[27, 3]])
    law = scenarios.build("logistic-points", **parameters((z, np.array([0.9, 0.1]))), ball=np.log(30)).at(30)
    X, y = np.abs(z)[:, None], (z > 0).astype(int)
    for method in METHODS[:4]:
        fit = build(method, Setting(law.family, 30, 1, law.classes, law)).fit(X, y, counts[0])
        np.testing.assert_allclose(log_probs(method, counts, z, 30)[0], fit.predict_dist(X).log_prob(y), 1e-4)


def opposed_pairs(n):
    """A rare far point against a common near one, as in two-point."""
    nears, pulls = np.geomspace(10 / n, 0.3, 8), (0.15, 0.3, 0.5, 0.8)
    return [tidy(np.array([-near, 1]), np.array([1, pull * near])) for near in nears for pull in pulls]


def kept(x, weights, truth):
    """The margins and probabilities of a law of `WORST`."""
    z, probs = np.r_[x, np.negative(x)], np.tile(weights, 2) * np.r_[truth, np.subtract(1, truth)]
    return z[probs > 0], probs[probs > 0] / probs.sum()


def main(sizes):
    """Print the lines of `WORST`. A law that is there already stays, unless a worse one is found."""
    check_shortcuts()
    rng = np.random.default_rng(0)
    for n in sizes:
        known = {method: kept(*law) for (method, size), law in WORST.items() if size == n}
        for method in METHODS:
            laws = [search(method, n, [*known.values(), *opposed_pairs(n)], rng)]
            laws += [known[method]] if method in known else []
            known[method] = law = max(laws, key=lambda law: measured(method, n, law, 1).value)
            value, lower, upper = (n * each for each in measured(method, n, law, 2))
            print(f"n × quantile = {value:.1f} ({lower:.1f} to {upper:.1f})", end="  ")
            print(f'("{method}", {n:_}): {tuple(parameters(law).values())},', flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [100, 1_000, 10_000])
