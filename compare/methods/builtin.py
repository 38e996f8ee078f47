"""From a method's name and parameters, and what it is told of the problem, to an unfitted estimator."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import Any, Protocol

from compare.keys import check_keys, suggestion
from compare.methods import experts
from compare.methods.catalog import CATALOG
from compare.methods.record import CHECKS, LAM_KEYS, PREPROCESSING, TAU_KEYS, Record, Theory
from compare.protocol import Setting
from condmodel import limits
from condmodel.errors import InputError
from condmodel.families import family_named


class NotDefined(InputError):
    """The method has no meaning in this setting. A study skips it there, with a note."""


@dataclass(frozen=True)
class Prepared:
    """A method in one setting: `make(seed)` is a new estimator, and the rest is known before any fit.

    The bound of its `theory` applies only if it is `guaranteed`.
    """

    make: Callable[[int], Any]
    theory: Theory = field(default_factory=Theory)
    guaranteed: bool = False
    lam: float | None = None
    tau: float | None = None
    told_b: bool = False
    learns_noise: bool = False
    fit_intercept: bool = False
    cv_law: bool = False  # whether its law was learnt for it, from its cross-validated predictions


class Method(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> Any:
        """Its settings and its code. Stored trials are reused only while this is unchanged."""

    def prepare(self, setting: Setting) -> Prepared: ...


@dataclass(frozen=True)
class BuiltIn:
    """A method of the catalogue. Its parameters are checked here, before any estimator is imported."""

    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.name not in CATALOG:
            raise InputError(f"There is no method {self.name!r}. {suggestion(self.name, CATALOG)}")
        given = self.parameters
        check_keys(given, self.entry.keys + self.entry.preprocessing)
        for key, value in given.items():
            CHECKS[key](key, value)
        if given.keys() & LAM_KEYS and given.keys() & TAU_KEYS:
            raise InputError("Set λ or τ, not both: each fixes the other, by τ² = 1/(2(n+1)λ).")
        if self.entry.strength == "prior_scale" and given.get("lam") == 0:
            raise InputError("lam = 0 is a flat prior, which this method cannot have. Give a positive lam.")

    @property
    def entry(self) -> Record:
        return CATALOG[self.name]

    @property
    def identity(self) -> Any:
        return [self.name, self.parameters]

    def prepare(self, setting: Setting) -> Prepared:
        entry, law, given = self.entry, setting.law, dict(self.parameters)
        if setting.experts:
            return self._on_experts(setting)
        family = family_named(given.pop("family")) if "family" in given else setting.family
        if family.response != setting.family.response or (path := entry.estimator(family)) is None:
            raise NotDefined(f"it is not defined for the {setting.model} model")
        options = _defaults(entry, setting) | entry.defaults | given
        if setting.online:
            options.pop("start", None)  # every mixture then predicts with its latest posterior
        simulated = law is not None and not entry.tuned and "order" not in dict(self.parameters)
        if simulated and "order" in entry.keys and options.get("order") != "average":
            # Simulated rows come in random order already. Keeping it gives every mixture the same prefixes.
            options["order"] = "given"
        if family.response != "class" and family.name not in entry.estimators:
            options["family"] = family.name
        if family.scale is None:
            options.pop("noise_scale", None)
        else:
            options.setdefault("noise_scale", "auto")
        for key, response in ("tol", "class"), ("calibrate", "class"), ("max_count", "count"):
            if family.response != response:
                options.pop(key, None)
        if entry.untuned and options.get("noise_scale") == "auto":
            raise NotDefined("it cannot estimate σ; give it a noise_scale")
        told_b = "radius" in entry.keys and "radius" not in self.parameters
        if told_b:
            options["radius"] = _radius(setting, "radius")
        if entry.strength:
            told_b = _settle_strength(entry, setting, options)
        if entry.untuned and options.get("prior_scale") == "auto":
            raise NotDefined("it cannot tune τ; give it a prior_scale")
        if "sampler" in entry.keys and not options.get("kernel"):
            _check_sampled(self.name, setting, options)
        lam, tau = (_number(options.get(key)) for key in ("lam", "prior_scale"))
        is_plain = (
            law is not None
            and family.name == setting.model
            and all(options.get(key) == value for key, value in _equations(setting).items())
        )
        is_changed = options.get("start") or self.parameters.keys() & {"radius", "x_bound", "smoothing"}
        lacks_prior_term = entry.strength == "prior_scale" and (is_changed or tau is None)
        if setting.online and lam and isinstance(self.parameters.get("lam", ""), str):
            # λ falls as 1/(t+1), and reaches its value at the last round.
            options |= {"lam": "theory", "x_bound": math.sqrt(lam * (setting.n + 1))}
        elif setting.online and lam:
            is_plain = False
        taken = {
            key: options[key] for key in options if key in entry.preprocessing or key not in PREPROCESSING
        }
        return Prepared(
            make=partial(_make, path, taken, entry.random),
            theory=Theory() if lacks_prior_term else entry.theory,
            guaranteed=is_plain and not is_changed,
            lam=lam,
            tau=tau,
            told_b=told_b,
            learns_noise=options.get("noise_scale") == "auto",
            fit_intercept=options["fit_intercept"],
            cv_law=entry.cv_law,
        )

    def _on_experts(self, setting: Setting) -> Prepared:
        """The prior is uniform, whatever was said of τ."""
        rule = experts.rule_of(self.entry, self.parameters)
        if rule is None or self.parameters.get("smoothing", 0) not in (0, "auto"):
            raise NotDefined("it is no rule for weighting a finite set of experts")
        if setting.online and self.entry.rule == "shifted":
            raise NotDefined("on a finite set of experts it has no online form")
        if setting.online and self.entry.rule == "progressive":
            rule = experts.rule_of(self.entry, {"start": 1}) or rule
        return Prepared(partial(experts.make, setting.experts, rule))


def _make(path: str, options: dict[str, Any], random: bool, seed: int) -> Any:
    return resolve_name(path)(**options, **({"random_state": seed} if random else {}))


def _check_sampled(name: str, setting: Setting, options: dict[str, Any]) -> None:
    """A study of too many parameters is refused. On a table, where methods are defaults, it is skipped."""
    columns = (setting.d if setting.d <= 2 * setting.n else setting.n + 1) + options["fit_intercept"]
    count = columns * setting.family.outputs + (options.get("noise_scale") == "auto")
    if count <= limits.MAX_SAMPLED:
        return
    reason = f"{count:,} parameters to sample is past the limit of {limits.MAX_SAMPLED:,}"
    if setting.law is None:
        raise NotDefined(reason)
    raise InputError(f"For {name!r} at n = {setting.n:,} and d = {setting.d:,}, {reason}.")


def _number(value: Any) -> float | None:
    return None if value is None or isinstance(value, str) else float(value)


def _equations(setting: Setting) -> dict[str, Any]:
    """The options under which an estimator is exactly its equation."""
    noise = {"noise_scale": setting.family.scale} if setting.family.scale else {}
    return {"fit_intercept": False, "standardize": False} | noise


def _defaults(entry: Record, setting: Setting) -> dict[str, Any]:
    options: dict[str, Any] = {} if setting.classes is None else {"classes": setting.classes}
    if entry.tuned or setting.law is None:
        return options | {"fit_intercept": True, "standardize": True, "noise_scale": "auto"}
    if "x_bound" in entry.keys and not entry.strength:
        options["x_bound"] = setting.law.R
    return options | _equations(setting)


def _radius(setting: Setting, remedy: str) -> float:
    if setting.law is None or not 0 < setting.law.B < math.inf:
        raise NotDefined(f"it needs a positive, finite B, and there is none here; give it a {remedy}")
    return setting.law.B


def _settle_strength(entry: Record, setting: Setting, options: dict[str, Any]) -> bool:
    """Replace what a study said of λ or τ by the estimator's one keyword. Return whether that used B."""
    given = {key: options.pop(key) for key in LAM_KEYS + TAU_KEYS if key in options}
    own = str(entry.strength)
    key = "lam" if given.keys() & LAM_KEYS else "prior_scale" if given else own
    value, factor = given.get(key, "theory"), given.get(f"{key}_factor", 1.0)
    told_b = False
    if not given and own in entry.real_defaults and setting.family.quadratic:
        value = entry.real_defaults[own]
    elif not given and setting.law is None:
        value = "theory" if own == "lam" else "auto"
    elif value == "theory" and key == "prior_scale":
        value, told_b = _radius(setting, "prior_scale") / math.sqrt(setting.d * setting.family.outputs), True
    elif value == "theory" and (setting.law is not None or "x_bound" in options):
        value = (options.get("x_bound") or setting.law.R) ** 2 / (setting.n + 1)
    if isinstance(value, str):
        if factor != 1 or (value == "theory" and key != own):
            raise NotDefined(f"{key} = {value!r} is not known before the fit; give a number")
        options[own] = value
    elif key == own:
        options[own] = value * factor
    elif own == "lam":
        options[own] = 1 / (2 * (setting.n + 1) * (value * factor) ** 2)
    else:
        options[own] = 1 / math.sqrt(2 * (setting.n + 1) * value * factor)
    return told_b


def build(name: str, setting: Setting, random_state: int = 0, **parameters: Any) -> Any:
    """The unfitted estimator of a built-in method."""
    try:
        return BuiltIn(name, parameters).prepare(setting).make(random_state)
    except NotDefined as error:
        raise InputError(f"The method {name!r} cannot be used: {error}.") from None
