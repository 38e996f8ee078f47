"""The built-in methods, one record each. No other file names a method."""

from dataclasses import replace
from typing import Any

from compare.methods.record import LAM_KEYS, TAU_KEYS, Look, Record, Theory

_STRENGTH = LAM_KEYS + TAU_KEYS
_SAMPLING = ("order", "start", "prefixes", "sampler", "mc_tol", "num_warmup", "target_accept", "max_draws")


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
