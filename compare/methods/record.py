"""What the harness knows of a method, and the checks on the keys that a study may set."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from compare.keys import choice, flag, share, whole
from condmodel.errors import positive


def _positive_or(*words: str, or_zero: bool = False) -> Callable[[str, Any], object]:
    def check(name: str, value: Any) -> None:
        if not (isinstance(value, str) and value in words):
            positive(name, value, or_zero=or_zero, words=words)

    return check


def _family(name: str, value: Any) -> None:
    from condmodel.families import family_named  # listing the methods needs no SciPy

    family_named(value)


CHECKS: dict[str, Callable[[str, Any], object]] = {
    "lam": _positive_or("theory", "auto", or_zero=True),
    "prior_scale": _positive_or("theory", "auto"),
    "noise_scale": _positive_or("auto"),
    **dict.fromkeys(("lam_factor", "prior_scale_factor", "radius", "x_bound", "tol", "mc_tol"), positive),
    "constant": partial(positive, or_zero=True),
    **dict.fromkeys(("fit_intercept", "standardize", "calibrate"), flag),
    **dict.fromkeys(("start", "target_accept"), share),
    **dict.fromkeys(("num_warmup", "max_draws", "starts"), whole),
    "family": _family,
    "smoothing": lambda name, value: value == "auto" or share(name, value),
    "kernel": partial(choice, words=("matern", "additive")),
    "max_count": lambda name, value: value == "auto" or whole(name, value),
    "order": partial(choice, words=("shuffle", "given", "average")),
    "sampler": partial(choice, words=("auto", "nuts")),
    "prefixes": partial(choice, words=("stratified", "all")),
}

PREPROCESSING = ("fit_intercept", "standardize", "noise_scale", "family")
LAM_KEYS = ("lam", "lam_factor")
TAU_KEYS = ("prior_scale", "prior_scale_factor")


class Look(NamedTuple):
    """A method's colour, and the marker that tells it apart where colour does not."""

    colour: str
    marker: str


@dataclass(frozen=True)
class Theory:
    """What is known of a method's mean risk. `compare.bounds` reads it."""

    bound: str | None = None  # the import path of bound(law, n, lam, tau)
    unpenalised: bool = False  # it is a maximum likelihood fit, as any method is at λ = 0
    hedges: bool = False  # on a singular sample it still exists, with an infinite variance
    capped: bool = False  # a prior's own term, or a ball, caps its risk whatever the training noise
    basis_free: bool = False  # it is finite under separation, and does not depend on the basis
    tail: str | None = None  # the import path of a quantile's bound(law, n, lam, tau, level)
    regret: str | None = None  # like `bound`, for the expected regret of n rounds


@dataclass(frozen=True)
class Record:
    """All that the harness knows of a built-in method.

    `estimators` gives an import path for each kind of response ("real", "class" or "count"), or for one
    family by its name. `strength` is the estimator's keyword for λ or τ. A study may set its `keys` and
    its `preprocessing`. `defaults` are its keywords everywhere, and `real_defaults` for a real response.
    """

    summary: str
    estimators: dict[str, str]
    look: Look
    theory: Theory = Theory()
    strength: str | None = None
    keys: tuple[str, ...] = ()
    defaults: dict[str, Any] = field(default_factory=dict)
    real_defaults: dict[str, Any] = field(default_factory=dict)
    role: Literal["improper", "bayes", "rival"] = "rival"  # reports set the first two against each other
    variant: bool = False  # whether another method is the usual form of its role
    tuned: bool = False  # whether it keeps the estimator's own defaults
    preprocessing: tuple[str, ...] = PREPROCESSING
    untuned: bool = False  # whether σ and τ must be numbers
    cv_law: bool = False  # whether its law is learnt from its cross-validated predictions
    ignores_order: bool = False  # whether its fit depends only on how often each row occurs
    rule: str | None = None  # the rule of `aggregate.weights` that it is, on a finite set of experts
    random: bool = False  # whether it takes a seed
    user_model: str | None = None  # the estimator that takes a NumPyro model
    on_tables: int = 0  # its place among the default methods of `klrisk data`, from 1
    predicts: tuple[str, ...] = ()  # the responses for which it is a default of `klrisk predict`

    def estimator(self, family: Any) -> str | None:
        """The import path of its estimator of this family, if it has one."""
        return self.estimators.get(family.name) or self.estimators.get(family.response)
