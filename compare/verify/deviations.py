"""The shifted mixture's bound with high probability, as docs/maths.md derives it."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

import aggregate
from compare import bounds
from compare.risk import Evaluation
from compare.scenarios import build
from compare.verify.check import Case, Check
from compare.verify.density import PLAIN

SOURCE = "Shifted mixture"
_EXPERTS = np.log([[0.8, 0.2], [0.2, 0.8]])  # (label, expert)
_ON_EXPERTS = Check(
    SOURCE,
    "Finite set",
    "With probability 1 − δ the excess risk is at most (2 log M + 2(1 + m) log(1/δ))/(n + 1)",
    "The log probabilities of the M experts differ by at most m. Here their P(1) is 0.2 and 0.8.",
    "≤",
    (),
    "n",
    "Quantile of the excess risk (nats)",
)


def finite_set(rng: Generator, rule: str = "shifted", sizes: tuple[int, ...] = (50, 200, 800)) -> Check:
    cases = []
    for n in sizes:
        for name, p in ("an expert is right", 0.8), ("the experts nearly tie", 0.5 + 0.5 / math.sqrt(n)):
            weights = aggregate.weights(_EXPERTS[(rng.random((1500, n)) < p).astype(int)], rule)
            risks = (_EXPERTS[:, 1] - np.log(weights @ np.exp(_EXPERTS.T))) @ [1 - p, p]
            stated = bounds.shifted_experts_bound(n, 2, math.log(4), 0.99)
            cases.append(Case.quantile(f"{name}, δ = 0.01", n, risks, 0.99, stated, trivial=math.log(4)))
    return replace(_ON_EXPERTS, cases=tuple(cases))


def logistic(rng: Generator) -> Check:
    from bayesmix import ShiftedMixtureClassifier

    cases = []
    for name, scenario in ("two-point", build("two-point")), ("logistic-noise", build("logistic-noise", d=2)):
        for n in (100, 250):
            law, risks = scenario.at(n), np.empty(125)  # the fewest replicates that can bound the quantile
            tau = law.B / math.sqrt(law.d)
            model = ShiftedMixtureClassifier(tau, mc_tol=0.05, classes=law.classes, random_state=rng)
            model.set_params(**PLAIN)
            for k in range(len(risks)):
                evaluation = Evaluation.draw(law, rng, points=64)
                risks[k] = evaluation.score(
                    model.fit(*law.sample(n, rng)).predict_dist(evaluation.X)
                ).excess_risk
            stated = bounds.shifted_bound(law, n, None, tau, 0.9) or math.inf
            cases.append(Case.quantile(f"{name}, δ = 0.1", n, risks, 0.9, stated, trivial=math.log(2)))
    return replace(
        _ON_EXPERTS,
        label="Logistic model",
        claim="With probability 1 − δ the excess risk is at most "
        "(2·Reg + 2(1 + m) log(1/δ))/(n + 1) − log(1 − μ)",
        assumptions="‖X‖ ≤ R. Reg is the progressive mixture's bound on regret, and m = log(2/μ).",
        cases=tuple(cases),
        note="A bound above log 2, which guessing achieves, counts as vacuous.",
    )
