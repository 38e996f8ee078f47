"""Mourtada's section 3 on the lower tail of the sample covariance: (12) to (18)."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from compare import theory
from compare.scenarios import designs
from compare.scenarios.finite import Rademacher
from compare.verify.check import Case, Check
from compare.verify.regression import SOURCE

DESIGNS: dict[str, designs.Design] = {
    "Gaussian": designs.Normal(2),
    "sphere": designs.Sphere(2),
    "Student, 5 degrees of freedom": designs.Student(2, 5.0),
}


def kurtoses(rng: Generator) -> list[Check]:
    along, overall = [], []
    for name, make in {
        "Gaussian": designs.Normal,
        "sphere": designs.Sphere,
        "Rademacher": Rademacher,
    }.items():
        for d in (2, 4, 8, 16):
            X, stated = make(d).sample(40_000, rng), theory.directional_kurtosis(make(d))
            along.append(Case.mean(name, d, X.sum(axis=1) ** 4 / d**2, stated))
            overall.append(Case.mean(name, d, (X**2).mean(axis=1) ** 2, stated))
    check = Check(
        SOURCE,
        "(12)",
        "κ* = max E(θ'X)⁴ is 3 for a Gaussian design, 3d/(d + 2) on the sphere and 3 − 2/d for signs",
        "Isotropic design. The maximum is reached at θ = (1, …, 1)/√d.",
        "=",
        tuple(along),
        "d",
        "Kurtosis",
    )
    claim, assumptions = "κ̃ = E‖X‖⁴/d² is at most κ*", "Isotropic design."
    return [
        check,
        replace(
            check, label="(18)", claim=claim, assumptions=assumptions, relation="≤", cases=tuple(overall)
        ),
    ]


def oliveira(rng: Generator) -> Check:
    delta, cases = 0.2, []
    for name, design in DESIGNS.items():
        kurtosis = theory.directional_kurtosis(design)
        for n in (1000, 3000, 10_000):
            values = theory.smallest_eigenvalues(design, n, replicates=100, seed=rng)
            level = theory.oliveira_level(n, design.d, kurtosis, delta)
            cases.append(Case.quantile(name, n, values, delta, level, trivial=0))
    return Check(
        SOURCE,
        "Theorem 1 (13)",
        "The δ-quantile of λ_min(Σ̂) is at least 1 − 9√(κ*(d + 2·log(2/δ))/n)",
        f"Isotropic design with κ* finite. Here d = 2 and δ = {delta}.",
        "≥",
        tuple(cases),
        "n",
        "Quantile of the smallest eigenvalue",
    )


def small_ball(rng: Generator) -> list[Check]:
    upper, lower = [], []
    for name, design in DESIGNS.items():
        distance, constants = np.abs(design.sample(400_000, rng)[:, 0]), theory.small_ball(design)
        for t in (0.1, 0.3, 0.6, 0.9):
            lower.append(Case.frequency(name, t, distance <= t, theory.small_ball_lower_bound(t), trivial=0))
            if constants:
                upper.append(replace(lower[-1], stated=(constants.c * t) ** constants.alpha, trivial=1))
    check = Check(
        SOURCE,
        "Hypothesis 1 (15)",
        "P(|θ'X| ≤ t) ≤ (ct)^α, with α = 1 and the design's own c",
        "Isotropic design, unit θ and t < 1. Here d = 2, and all directions are alike.",
        "≤",
        tuple(upper),
        "t",
        "P(|θ'X| ≤ t)",
        log_x=False,
        note="Each c is the best possible, so the bound is nearly reached, and such cases are undecided.",
    )
    return [
        check,
        replace(
            check,
            label="Proposition 3, small ball",
            claim="Some unit θ has P(|θ'X| ≤ t) ≥ 0.16t",
            assumptions="Isotropic design, d ≥ 2 and t ≤ 1. Here d = 2.",
            relation="≥",
            cases=tuple(lower),
            note="",
        ),
    ]


def lower_tail(rng: Generator) -> list[Check]:
    lower, upper = [], []
    for name, design in DESIGNS.items():
        few, many = (theory.smallest_eigenvalues(design, n, replicates=40_000, seed=rng) for n in (3, 12))
        for t in (1e-3, 1e-2, 1e-1, 1.0):
            lower.append(Case.frequency(name, t, few <= t, theory.lower_tail_lower_bound(3, t), trivial=0))
        for t in (1e-7, 1e-6, 1e-5, 1e-3, 0.1, 0.3):
            stated = theory.lower_tail_upper_bound(12, design.d, t, theory.small_ball(design))
            if stated is not None:
                upper.append(Case.frequency(name, t, many <= t, stated, trivial=1))
    check = Check(
        SOURCE,
        "Proposition 3, lower tail",
        "P(λ_min(Σ̂) ≤ t) ≥ (0.025t)^(n/2)",
        "Isotropic design, d ≥ 2 and t ≤ 1. Here d = 2 and n = 3.",
        "≥",
        tuple(lower),
        "t",
        "P(smallest eigenvalue ≤ t)",
        log_y=True,
    )
    return [
        check,
        replace(
            check,
            label="Theorem 2 (16)",
            claim="P(λ_min(Σ̂) ≤ t) ≤ (Ct)^(αn/6), with C = 3c⁴·exp(1 + 9/α)",
            assumptions="Hypothesis 1, n ≥ 6d/α and t < 1. Here d = 2 and n = 12.",
            relation="≤",
            cases=tuple(upper),
            note="Wherever the event is common enough to be seen, the bound is 1.",
        ),
    ]
