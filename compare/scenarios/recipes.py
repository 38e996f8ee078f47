"""How the parameters of the catalogue become a design and a response law.

The signal lies along the unit vector u with uⱼ ∝ j^−decay. Curvature lies along v = (1, −1, 0, …)/√2, or
along u on a line.
"""

from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from compare.scenarios import designs, listed, sequences
from compare.scenarios.counting import Counting
from compare.scenarios.finite import Rademacher, Rows
from compare.scenarios.law import Law
from compare.scenarios.noise import Noise, NormalNoise, OutlierNoise, StudentNoise
from compare.scenarios.parameters import MAX_DIMENSION
from compare.scenarios.responses import Classification, Regression
from condmodel.errors import InputError

_LINKS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda t: -np.expm1(-np.exp(np.minimum(t, 40))),
    "cauchit": lambda t: 0.5 + np.arctan(t) / np.pi,
    # A sum of signs that is zero must stay zero after rounding.
    "step": lambda t: 0.5 + 0.5 * np.sign(t) * (np.abs(t) > 1e-13),
}
_UNBOUNDED = ("gaussian", "correlated", "leverage")


@dataclass(frozen=True)
class Recipe:
    """The function of a built-in scenario. A table's rows travel with it, so workers need no file."""

    name: str
    rows: Rows | None = field(default=None, compare=False)  # the digest among the parameters stands for them

    def __call__(self, n: int, **parameters: Any) -> Law:
        return _RECIPES[self.name](n, SimpleNamespace(rows=self.rows, **parameters))


def check(name: str, values: dict[str, Any]) -> None:
    """Refuse parameters that are valid one by one, and make no law together."""
    design, problem = values.get("design"), None
    if values.get("df") and values["outliers"]:
        problem = "takes either Student noise (df) or outliers. Leave one out"
    elif values.get("hetero") and design in ("sphere", "rademacher"):
        problem = f"has the same leverage at every point of design {design!r}, so hetero needs another design"
    elif "df" in values and values["curvature"] and design == "student" and values["design_df"] < 6:
        problem = "needs design_df of at least 6 for the risk of a quadratic mean to be measurable"
    elif values.get("link") == "step" and not (values["flip"] or values["curvature"] or values["ball"]):
        problem = "is separable, so no θ minimises its risk. Give the radius of the comparators as ball"
    elif "zeros" in values and (design == "student" or (values["curvature"] and design in _UNBOUNDED)):
        problem = f"needs a bounded design here: on {design!r} the counts may have no mean"
    if problem:
        raise InputError(f"Scenario {name!r} {problem}.")


def _design(n: int, p: SimpleNamespace) -> designs.Design:
    d = p.d if p.ratio is None else max(1, round(p.ratio * n))
    if d > MAX_DIMENSION:
        raise InputError(f"A scenario has at most {MAX_DIMENSION} columns, and this one has {d} at n = {n}.")
    return {
        "gaussian": designs.Normal(d),
        "correlated": designs.Normal(d, p.rho),
        "sphere": designs.Sphere(d),
        "rademacher": Rademacher(d),
        "leverage": designs.Leverage(d, p.rare, p.stretch),
        "student": designs.Student(d, p.design_df),
        "table": p.rows,
    }[p.design]


def _directions(d: int, p: SimpleNamespace) -> np.ndarray:
    """u, and v beside it if there is curvature."""
    u = np.arange(1.0, d + 1) ** -p.decay
    u /= np.linalg.norm(u)
    v = np.r_[1, -1, np.zeros(d - 2)] / np.sqrt(2) if d > 1 else u
    return np.column_stack([u, v] if p.curvature else [u])


def _score(indices: np.ndarray, norm: float, curvature: float) -> np.ndarray:
    return norm * indices[:, 0] + curvature * (indices[:, -1] ** 2 - 1)


def _leveraged_scale(X: np.ndarray, design: designs.Design, scale: float, hetero: float) -> np.ndarray:
    """The variance is affine in x'Σ⁻¹x, and its mean stays scale²."""
    return scale * np.sqrt((1 + hetero * ((X @ design.whitener) ** 2).mean(axis=1)) / (1 + hetero))


def _linear(n: int, p: SimpleNamespace) -> Law:
    design, scale = _design(n, p), p.noise_scale
    noise: Noise = NormalNoise()
    if p.df:
        noise = StudentNoise(p.df)
    elif p.outliers and p.outlier_scale != 1:
        noise = OutlierNoise(p.outliers, p.outlier_scale)
    if p.hetero:
        scale = partial(_leveraged_scale, design=design, scale=scale, hetero=p.hetero)
    directions = _directions(design.d, p)
    if p.curvature:
        mean = partial(_score, norm=p.norm, curvature=p.curvature)
        return Law(design, Regression(mean, scale, noise, directions), p.ball)
    return Law(design, Regression(p.norm * directions, scale, noise), p.ball)


def _binary_probs(indices: np.ndarray, p: SimpleNamespace) -> np.ndarray:
    return p.flip + (1 - 2 * p.flip) * _LINKS[p.link](_score(indices, p.norm, p.curvature))


def _logistic(n: int, p: SimpleNamespace) -> Law:
    design = _design(n, p)
    directions = _directions(design.d, p)
    if p.link == "logit" and not p.flip and not p.curvature:
        return Law(design, Classification(p.norm * directions), p.ball)
    return Law(design, Classification(partial(_binary_probs, p=p), 2, directions), p.ball)


def _flipped_probs(eta: np.ndarray, clean: Classification, flip: float) -> np.ndarray:
    probs = np.exp(clean.family.log_probs(eta))
    return (1 - flip) * probs + flip * (1 - probs) / (clean.classes - 1)


def _softmax(n: int, p: SimpleNamespace) -> Law:
    """The columns of θ are cosines of rising frequency: orthogonal if there are at most d of them."""
    design = _design(n, p)
    angles = np.outer(np.arange(design.d) + 0.5, np.arange(p.classes - 1)) / max(design.d, p.classes - 1)
    theta = np.cos(np.pi * angles)
    theta *= p.norm / np.linalg.norm(theta, axis=0) / np.sqrt(p.classes - 1)
    response = Classification(theta, p.classes)
    if p.flip:
        response = Classification(partial(_flipped_probs, clean=response, flip=p.flip), p.classes, theta)
    return Law(design, response, p.ball)


def _count_mean(indices: np.ndarray, norm: float, curvature: float) -> np.ndarray:
    return np.exp(_score(indices, norm, curvature))


def _poisson(n: int, p: SimpleNamespace) -> Law:
    design = _design(n, p)
    directions = _directions(design.d, p)
    if p.curvature:
        mean = partial(_count_mean, norm=p.norm, curvature=p.curvature)
        return Law(design, Counting(mean, p.dispersion, p.zeros, directions), p.ball)
    return Law(design, Counting(p.norm * directions, p.dispersion, p.zeros), p.ball)


def _scale_off_origin(X: np.ndarray, scale: float) -> np.ndarray:
    return np.where(X.any(axis=1), scale, 0.0)


def _grunwald(n: int, p: SimpleNamespace) -> Law:
    """With `rescale`, y is multiplied by √40, so that the control has the model's unit noise."""
    unit = np.sqrt(40) if p.rescale else 1.0
    theta = 0.1 * unit * (np.arange(p.d) < 4)
    if p.coin:
        scale = partial(_scale_off_origin, scale=unit / np.sqrt(20))
        return Law(designs.HalfZero(p.d), Regression(theta, scale))
    return Law(designs.Normal(p.d), Regression(theta, unit / np.sqrt(40)))


def _is_far_point(X: np.ndarray, near: float) -> np.ndarray:
    return (X[:, 0] != near).astype(float)


def _two_point(n: int, p: SimpleNamespace) -> Law:
    B = p.ball or float(np.log(n))
    if 1.5 * np.sqrt(p.eps) >= B:
        raise InputError(f"two-point needs B above 1.5·√eps, and B is {B:.3g} at n = {n}. Raise n or ball.")
    a = np.sqrt(p.eps) / B
    far = a / 2 + p.chi * p.eps / B
    design = Rows(np.array([[1 - a / 2], [a]]), np.array([far, 1 - far]))
    return Law(design, Classification(partial(_is_far_point, near=a)), B)


def _drift(n: int, p: SimpleNamespace) -> Law:
    labels = partial(sequences.drifting, norm=p.norm, turns=p.turns)
    first = Classification(p.norm * np.eye(p.d, 1))
    return sequences.Sequential(designs.Sphere(p.d), first, p.norm, responses=labels)


def _adversarial(n: int, p: SimpleNamespace) -> Law:
    even = Classification(np.zeros((p.d, 1)))
    return sequences.Sequential(designs.Sphere(p.d), even, p.ball, responses=sequences.contrary)


_RECIPES: dict[str, Any] = {
    "drift": _drift,
    "adversarial": _adversarial,
    "linear": _linear,
    "logistic": _logistic,
    "softmax": _softmax,
    "poisson": _poisson,
    "grunwald": _grunwald,
    "two_point": _two_point,
    "points": listed.points,
    "worst_tail": listed.worst_tail,
    "experts": listed.experts,
    "audibert": listed.audibert,
}
