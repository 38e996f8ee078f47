"""The built-in methods: which estimator each is for each model, and what a study may set on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from compare.keys import choice, flag, share, whole
from condmodel.errors import positive


def _positive_or(*words: str, or_zero: bool = False) -> Callable[[str, Any], object]:
    def check(name: str, value: Any) -> None:
        if not (isinstance(value, str) and value in words):
            positive(name, value, or_zero=or_zero, words=words)

    return check


CHECKS: dict[str, Callable[[str, Any], object]] = {
    "lam": _positive_or("theory", "auto", or_zero=True),
    "prior_scale": _positive_or("theory", "auto"),
    "noise_scale": _positive_or("auto"),
    **dict.fromkeys(("lam_factor", "prior_scale_factor", "radius", "x_bound", "tol", "mc_tol"), positive),
    "constant": partial(positive, or_zero=True),
    **dict.fromkeys(("fit_intercept", "standardize"), flag),
    **dict.fromkeys(("start", "target_accept"), share),
    **dict.fromkeys(("num_warmup", "max_draws"), whole),
    "order": partial(choice, words=("shuffle", "given", "average")),
    "prefixes": partial(choice, words=("stratified", "all")),
}

PREPROCESSING = ("fit_intercept", "standardize", "noise_scale")
LAM_KEYS = ("lam", "lam_factor")
TAU_KEYS = ("prior_scale", "prior_scale_factor")
_STRENGTH = LAM_KEYS + TAU_KEYS
_SAMPLING = ("order", "start", "prefixes", "mc_tol", "num_warmup", "target_accept", "max_draws")


@dataclass(frozen=True)
class Entry:
    """A built-in method.

    `estimators` gives an import path for each model on which it is defined. `kind` names its theory in
    `compare.bounds`, and `strength` the estimator's keyword for λ or τ. A study may set its `keys` and
    those of `PREPROCESSING`. A `tuned` method keeps the estimator's own defaults. A `random` one is seeded.
    """

    summary: str
    estimators: dict[str, str]
    kind: str = "other"
    strength: str | None = None
    keys: tuple[str, ...] = ()
    defaults: dict[str, Any] = field(default_factory=dict)
    tuned: bool = False
    random: bool = False
    user_model: str | None = None  # the estimator that takes a NumPyro model
    untuned: bool = False  # whether σ and τ must be numbers


def _all_models(stem: str) -> dict[str, str]:
    return {"gaussian": f"{stem}Regressor", "logistic": f"{stem}Classifier", "softmax": f"{stem}Classifier"}


_SMP = _all_models("improper:SMP")
_RIDGE = _all_models("compare.baselines:Ridge")
_MIXTURE = _all_models("bayesmix:ProgressiveMixture")


def _mixture(summary: str, **defaults: Any) -> Entry:
    keys, user_model = _STRENGTH + _SAMPLING, "bayesmix:ProgressiveMixture"
    return Entry(summary, _MIXTURE, "mixture", "prior_scale", keys, defaults, False, True, user_model)


CATALOG = {
    "mle": Entry("Maximum likelihood", _all_models("compare.baselines:MLE"), "mle"),
    "mle-ball": Entry(
        "Maximum likelihood on the ball of radius B",
        _all_models("compare.baselines:Ball"),
        "ball",
        keys=("radius",),
        untuned=True,
    ),
    "ridge": Entry("The penalised fit, at λ = R²/(n+1)", _RIDGE, "ridge", "lam", (*_STRENGTH, "x_bound")),
    "smp": Entry(
        "The sample minmax predictor, at λ = R²/(n+1), or λ = 0 for the Gaussian model",
        _SMP,
        "smp",
        "lam",
        (*_STRENGTH, "x_bound", "tol"),
        user_model="improper:SMP",
    ),
    "mixture": _mixture("The progressive mixture by NUTS, at τ = B/√d"),
    "mixture-full": _mixture("The same, with chains on every prefix", prefixes="all"),
    "mixture-averaged": _mixture("The same, averaged over row orders", order="average"),
    "mixture-exact": Entry(
        "The progressive mixture in conjugate form",
        {"gaussian": "compare.baselines:ExactMixtureRegressor"},
        "mixture",
        "prior_scale",
        (*_STRENGTH, "order", "start"),
        random=True,
    ),
    "posterior": _mixture("The last posterior's predictive by NUTS, at τ = B/√d", start=1.0),
    "laplace": Entry(
        "The Laplace predictive, at τ = B/√d",
        _all_models("compare.baselines:Laplace"),
        strength="prior_scale",
        keys=_STRENGTH,
    ),
    "firth": Entry("Firth's bias-reduced fit", {"logistic": "compare.baselines:FirthClassifier"}, "firth"),
    "aioli": Entry(
        "AIOLI, averaged over its rounds",
        {"logistic": "compare.baselines:AIOLIClassifier"},
        "aioli",
        keys=("radius", "x_bound"),
    ),
    "nested-cp": Entry(
        "Least squares on the first k columns, with k chosen by Mallows' Cp",
        {"gaussian": "compare.selection:NestedCpRegressor"},
        "mle",
        keys=("constant",),
        untuned=True,
    ),
    "nested-mixture": Entry(
        "The progressive mixture over all those models, at τ = B/√d",
        {"gaussian": "compare.selection:NestedMixtureRegressor"},
        strength="prior_scale",
        keys=(*_STRENGTH, "order"),
        random=True,
        untuned=True,
    ),
    "ridge-auto": Entry("The penalised fit, tuned on the sample", _RIDGE, tuned=True),
    "smp-auto": Entry("SMP, tuned on the sample", _SMP, keys=("tol",), tuned=True),
    "smp-calibrated": Entry(
        "Tuned SMP, with its log odds rescaled by leave-one-out",
        {model: path for model, path in _SMP.items() if model != "gaussian"},
        keys=("tol",),
        defaults={"calibrate": True},
        tuned=True,
    ),
    "mixture-auto": Entry(
        "The progressive mixture, tuned on the sample", _MIXTURE, keys=_SAMPLING, tuned=True, random=True
    ),
}
