"""The built-in scenarios, with their parameters. Light to import, so that listing them is quick."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Entry:
    """A recipe with its default parameters. A default of None stands for a parameter left unset."""

    recipe: str
    summary: str
    defaults: dict[str, Any]

    def variant(self, summary: str, **changes: Any) -> "Entry":
        return Entry(self.recipe, summary, self.defaults | changes)


# The parameters that each design reads.
DESIGNS = {
    "gaussian": (),
    "correlated": ("rho",),
    "sphere": (),
    "rademacher": (),
    "leverage": ("rare", "stretch"),
    "student": ("design_df",),
    "table": ("path", "drop", "digest"),
}
LINKS = ("logit", "probit", "cloglog", "cauchit", "step")

_SHARED = {
    "d": 5,
    "ratio": None,
    "norm": 1.0,
    "ball": None,
    "design": "gaussian",
    "rho": 0.8,
    "rare": 0.01,
    "stretch": 10.0,
    "design_df": 5.0,
    "path": None,
    "drop": None,
    "digest": None,
}
_BOUNDED = _SHARED | {"design": "sphere", "norm": 2.0, "flip": 0.0}
_LINEAR = Entry(
    "linear",
    "Linear mean and normal noise; well specified when noise_scale is 1",
    _SHARED
    | {
        "decay": 0.0,
        "noise_scale": 1.0,
        "hetero": 0.0,
        "df": None,
        "outliers": 0.0,
        "outlier_scale": 10.0,
        "curvature": 0.0,
    },
)
_LOGISTIC = Entry(
    "logistic",
    "The logistic model on a sphere, well specified; sweep norm to approach separation",
    _BOUNDED | {"decay": 0.0, "link": "logit", "curvature": 0.0},
)
_SOFTMAX = Entry("softmax", "The softmax model on a sphere, well specified", _BOUNDED | {"classes": 3})
_POISSON = Entry(
    "poisson",
    "Poisson counts with a log link on a sphere, well specified",
    _SHARED | {"design": "sphere", "decay": 0.0, "curvature": 0.0, "dispersion": 0.0, "zeros": 0.0},
)
_GRUNWALD = Entry(
    "grunwald",
    "Grünwald and van Ommen's law: half of the rows are exactly (0, 0)",
    {"d": 50, "coin": True, "rescale": False},
)
_POINTS = Entry(
    "points",
    "A law written out: a few points, their weights, and the true probabilities at each",
    {"x": [-1.0, 0.5], "weights": None, "truth": [0.2, 0.9], "ball": None},
)
ARRAYS = ("x", "weights", "truth", "experts")  # the parameters that are lists of numbers

CATALOG = {
    "linear": _LINEAR,
    "linear-leverage": _LINEAR.variant("Well specified, with rare high-leverage rows", design="leverage"),
    "linear-hetero": _LINEAR.variant(
        "Noise that grows with leverage, on a design with rare large rows", design="leverage", hetero=1.0
    ),
    "linear-student": _LINEAR.variant("Student noise with df degrees of freedom", df=5.0),
    "linear-outliers": _LINEAR.variant("A share of the noise is outlier_scale times as large", outliers=0.05),
    "linear-nonlinear": _LINEAR.variant("A quadratic term in the mean", curvature=1.0),
    "linear-table": _LINEAR.variant("A linear law on the rows of the table at path", design="table"),
    "grunwald": _GRUNWALD,
    "grunwald-control": _GRUNWALD.variant(
        "Its control: no zero rows, and half the noise variance", coin=False
    ),
    "logistic": _LOGISTIC,
    "logistic-separable": _LOGISTIC.variant(
        "The label is the sign of θ'x; the comparator is on a ball", link="step", ball=5.0
    ),
    "logistic-noise": _LOGISTIC.variant("Labels flipped with probability flip", flip=0.1),
    "logistic-link": _LOGISTIC.variant("The wrong link", link="cloglog"),
    "logistic-nonlinear": _LOGISTIC.variant("A parabolic class boundary", curvature=1.0),
    "logistic-table": _LOGISTIC.variant("A logistic law on the rows of the table at path", design="table"),
    "two-point": Entry(
        "two_point",
        "Hazan, Koren and Levy's law, on which proper estimators have their lower bound",
        {"chi": 1, "eps": 0.01, "ball": None},
    ),
    "logistic-points": _POINTS,
    "worst-tail": Entry(
        "worst_tail",
        "The few points on which a search found the worst tail of the method `of`",
        {"of": "smp"},
    ),
    "audibert": Entry(
        "audibert", "Two experts, P(1) = 0.2 and 0.8, when the truth is ½ + shift/√n", {"shift": 0.5}
    ),
    "experts": Entry(
        "experts",
        "A finite set of experts as the model; the comparator is the best of them",
        {"experts": [0.1, 0.5, 0.9], "truth": 0.6, "weights": None},
    ),
    "drift": Entry(
        "drift",
        "Online only: the logistic model, whose θ rotates by some turns over the n rows",
        {"d": 5, "norm": 2.0, "turns": 0.25},
    ),
    "adversarial": Entry(
        "adversarial",
        "Online only: each label goes against the trend of the rows before it",
        {"d": 5, "ball": 2.0},
    ),
    "softmax": _SOFTMAX,
    "softmax-noise": _SOFTMAX.variant("Labels changed to another class with probability flip", flip=0.1),
    "poisson": _POISSON,
    "poisson-overdispersed": _POISSON.variant(
        "Negative binomial counts, of variance μ + dispersion·μ²", dispersion=1.0
    ),
    "poisson-zeros": _POISSON.variant("A further share of zeros, with the mean unchanged", zeros=0.3),
}
