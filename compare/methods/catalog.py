"""The built-in methods, one record each. No other file names a method."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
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
_STRENGTH = LAM_KEYS + TAU_KEYS
_SAMPLING = ("order", "start", "prefixes", "sampler", "mc_tol", "num_warmup", "target_accept", "max_draws")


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


def _every(stem: str, responses: tuple[str, ...] = ("real", "class", "count")) -> dict[str, str]:
    return {name: stem + ("Classifier" if name == "class" else "Regressor") for name in responses}


_RIDGE = _every("compare.baselines:Ridge")
_MLE = Theory(unpenalised=True)
SMP = Record(
    "The sample minmax predictor, at λ = R²/(n+1), or λ = 0 for the Gaussian model",
    _every("improper:SMP"),
    Look("#0072B2", "o"),
    Theory("compare.bounds:smp_bound", hedges=True, regret="compare.bounds:smp_regret"),
    "lam",
    (*_STRENGTH, "x_bound", "tol", "max_count"),
    real_defaults={"lam": 0.0},
    role="improper",
    ignores_order=True,
    user_model="improper:SMP",
)
MIXTURE = Record(
    "The progressive mixture by NUTS, at τ = B/√d",
    _every("bayesmix:ProgressiveMixture"),
    Look("#D55E00", "s"),
    Theory("compare.bounds:mixture_bound", capped=True, regret="compare.bounds:mixture_regret"),
    "prior_scale",
    _STRENGTH + _SAMPLING,
    defaults={"sampler": "nuts", "order": "shuffle"},  # the cost that a study measures
    role="bayes",
    rule="progressive",
    random=True,
    user_model="bayesmix:ProgressiveMixture",
)


def _mixture(summary: str, look: Look, **defaults: Any) -> Record:
    return replace(MIXTURE, summary=summary, look=look, defaults=MIXTURE.defaults | defaults, variant=True)


def _learner(summary: str, stem: str, look: Look, counts: bool = False, cv_law: bool = True) -> Record:
    responses = ("class", "gaussian", "count") if counts else ("class", "gaussian")
    estimators, shared = (
        _every(f"compare.baselines.learners:{stem}", responses),
        ("family",) if counts else (),
    )
    return Record(summary, estimators, look, preprocessing=shared, tuned=True, cv_law=cv_law, random=True)


POSTERIOR = replace(
    _mixture("The last posterior's predictive by NUTS, at τ = B/√d", Look("#CC79A7", "D"), start=1.0),
    role="rival",
    rule="posterior",
)
CATALOG = {
    "mle": Record(
        "Maximum likelihood",
        _every("compare.baselines:MLE"),
        Look("#000000", "v"),
        _MLE,
        ignores_order=True,
        rule="select",
        on_tables=5,
    ),
    "mle-ball": Record(
        "Maximum likelihood on the ball of radius B",
        _every("compare.baselines:Ball", ("real", "class")),
        Look("#888888", "<"),
        Theory(capped=True),
        keys=("radius",),
        ignores_order=True,
        untuned=True,
    ),
    "ridge": Record(
        "The penalised fit, at λ = R²/(n+1)",
        _RIDGE,
        Look("#009E73", "^"),
        strength="lam",
        keys=(*_STRENGTH, "x_bound"),
        ignores_order=True,
    ),
    "smp": SMP,
    "mixture": MIXTURE,
    "mixture-full": _mixture("The same, with chains on every prefix", Look("#882255", "P"), prefixes="all"),
    "mixture-averaged": _mixture("The same, averaged over row orders", Look("#CC6677", "8"), order="average"),
    "mixture-exact": Record(
        "The progressive mixture in conjugate form",
        {"gaussian": "compare.baselines:ExactMixtureRegressor"},
        Look("#997700", "h"),
        MIXTURE.theory,
        "prior_scale",
        (*_STRENGTH, "order", "start"),
        role="bayes",
        variant=True,
        random=True,
    ),
    "shifted-mixture": Record(
        "The shifted mixture by sequential Monte Carlo, at τ = B/√d",
        {"class": "bayesmix:ShiftedMixtureClassifier"},
        Look("#B2182B", "*"),
        Theory(
            "compare.bounds:shifted_bound",
            capped=True,
            tail="compare.bounds:shifted_bound",
            regret="compare.bounds:shifted_regret",
        ),
        "prior_scale",
        (*_STRENGTH, "smoothing", "order", "mc_tol", "max_draws"),
        role="bayes",
        variant=True,
        rule="shifted",
        random=True,
    ),
    "star": Record(
        "The star estimator on the ball of radius B, by EM from several starts",
        {"class": "compare.baselines:StarClassifier"},
        Look("#7A5195", "X"),
        Theory(capped=True),
        keys=("radius", "starts"),
        ignores_order=True,
        rule="star",
    ),
    "posterior": POSTERIOR,
    "laplace": Record(
        "The Laplace predictive, at τ = B/√d",
        _every("compare.baselines:Laplace"),
        Look("#AA4499", "X"),
        strength="prior_scale",
        keys=_STRENGTH,
        ignores_order=True,
    ),
    "firth": Record(
        "Firth's bias-reduced fit",
        {"logistic": "compare.baselines:FirthClassifier"},
        Look("#44AA99", "P"),
        Theory(basis_free=True),
        ignores_order=True,
    ),
    "aioli": Record(
        "AIOLI, averaged over its rounds",
        {"logistic": "compare.baselines:AIOLIClassifier"},
        Look("#999933", "H"),
        Theory("compare.bounds:aioli_bound", regret="compare.bounds:aioli_regret"),
        keys=("radius", "x_bound"),
    ),
    "folklore": Record(
        "FOLKLORE, averaged over its rounds",
        {"class": "compare.baselines:FOLKLOREClassifier"},
        Look("#557722", "d"),
        keys=("radius", "x_bound"),
    ),
    "gaf": Record(
        "The Gaussian aggregating forecaster, averaged over its rounds",
        {"class": "compare.baselines:GAFClassifier"},
        Look("#227788", "p"),
        keys=("radius", "x_bound"),
    ),
    "nested-cp": Record(
        "Least squares on the first k columns, with k chosen by Mallows' Cp",
        {"gaussian": "compare.selection:NestedCpRegressor"},
        Look("#6699CC", "<"),
        _MLE,
        keys=("constant",),
        untuned=True,
    ),
    "nested-mixture": Record(
        "The progressive mixture over all those models, at τ = B/√d",
        {"gaussian": "compare.selection:NestedMixtureRegressor"},
        Look("#994455", "h"),
        strength="prior_scale",
        keys=(*_STRENGTH, "order"),
        random=True,
        untuned=True,
    ),
    "ridge-auto": Record(
        "The penalised fit, tuned on the sample",
        _RIDGE,
        Look("#117733", ">"),
        tuned=True,
        ignores_order=True,
        on_tables=4,
    ),
    "smp-auto": Record(
        "SMP, tuned on the sample",
        SMP.estimators,
        Look("#332288", "p"),
        keys=("tol", "max_count"),
        role="improper",
        tuned=True,
        ignores_order=True,
        on_tables=1,
        predicts=("real", "count"),
    ),
    "smp-calibrated": Record(
        "Tuned SMP, with its log odds rescaled by leave-one-out",
        _every("improper:SMP", ("class",)),
        Look("#56B4E9", "*"),
        keys=("tol",),
        defaults={"calibrate": True},
        role="improper",
        variant=True,
        tuned=True,
        ignores_order=True,
        on_tables=2,
        predicts=("class",),
    ),
    "mixture-auto": Record(
        "The progressive mixture, tuned on the sample",
        MIXTURE.estimators,
        Look("#E69F00", "d"),
        keys=_SAMPLING,
        role="bayes",
        tuned=True,
        random=True,
        on_tables=3,
    ),
    "smp-kernel": Record(
        "SMP in a kernel's space, tuned on the sample, and calibrated for classes",
        SMP.estimators,
        Look("#004466", "X"),
        keys=("kernel", "lam", "calibrate", "tol", "max_count"),
        defaults={"kernel": "matern", "calibrate": True},
        role="improper",
        variant=True,
        tuned=True,
    ),
    "mixture-kernel": Record(
        "The progressive mixture under a Gaussian process, tuned on the sample",
        MIXTURE.estimators,
        Look("#A63603", "*"),
        keys=("kernel", "prior_scale", *_SAMPLING),
        defaults={"kernel": "matern"},
        role="bayes",
        variant=True,
        tuned=True,
        random=True,
    ),
    "aggregate": Record(
        "Linear, additive, kernel and forest experts, mixed by left-out loss",
        {"gaussian": "aggregate:AggregateRegressor", "class": "aggregate:AggregateClassifier"},
        Look("#663300", "D"),
        preprocessing=(),
        tuned=True,
        random=True,
        on_tables=6,
        predicts=("real", "class"),
    ),
    "forest": _learner(
        "A random forest, tuned on left-out rows", "Forest", Look("#225522", "1"), counts=True
    ),
    "boosting": _learner("Boosted trees, tuned by five folds", "Boosting", Look("#AA3377", "2"), counts=True),
    "lasso": _learner("The lasso, tuned by five folds", "Lasso", Look("#555555", "3")),
    "gp": _learner("scikit-learn's Gaussian process", "GP", Look("#004488", "4"), cv_law=False),
}


def named(**traits: Any) -> list[str]:
    """The methods whose records have these traits."""
    return [name for name, record in CATALOG.items() if traits.items() <= vars(record).items()]


def for_tables(family: Any) -> list[str]:
    """The methods that `klrisk data` compares by default."""
    names = [name for name, record in CATALOG.items() if record.on_tables and record.estimator(family)]
    return sorted(names, key=lambda name: CATALOG[name].on_tables)


def for_predicting(family: Any, linear: bool = False) -> str:
    """The default of `klrisk predict`: the last method that `predicts`, or the first, which is `linear`."""
    names = [name for name, record in CATALOG.items() if family.response in record.predicts]
    return names[0 if linear else -1]
