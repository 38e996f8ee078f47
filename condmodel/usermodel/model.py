"""A user's NumPyro ``model(X, y=None)`` as pure functions of a flat unconstrained vector z and one row.

The model is only ever evaluated one row at a time, under ``vmap``, so no mask touches its prior and any
prefix of the data is a subset of rows. `adapt` checks that this gives the likelihood and prior that the
model has on many rows together.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from condmodel import jaxenv, limits
from condmodel.errors import InputError
from condmodel.jaxenv import float64
from condmodel.usermodel.law import ROW_FUNCTIONS
from condmodel.usermodel.outline import Outline, inspect
from condmodel.usermodel.trace import NOT_FACTORED, Parameter, Run, run

MAX_PARAMETERS = 1_000
_SPREAD_ROWS = 32
# Several NumPyro densities have a wrong derivative at a logit of exactly 0, where z = 0 would put them.
_NUDGE = 1e-100


@dataclass(frozen=True)
class Program:
    """What identifies a model: its sites, and a digest of the computation with all that it closes over."""

    site: str
    columns: int
    standard: bool  # whether z is in the priors' own units
    parameters: tuple[Parameter, ...]
    derived: tuple[str, ...]
    digest: str

    @property
    def dim(self) -> int:
        return sum(parameter.size for parameter in self.parameters)


@dataclass(frozen=True)
class UserModel:
    """The model as it was when traced: later changes to variables that it closes over do not reach it.

    Instances are equal if their programs are, so refitting a model compiles nothing.
    `row` maps a name to a function of (z, x, y) for one row. "log_prob", "allows" (whether y is in the
    support), "lower" and "upper" (its ends) are always there; "mean", "variance", "cdf" and "sample"
    (which `tiles.simulate` calls) are there if the response's distribution defines them.
    `misread` takes (z, x) to whether the model does each of the things that `misreadings` says.
    """

    program: Program
    function: Callable[..., Any] = field(compare=False)
    outline: Outline = field(compare=False)
    misreadings: tuple[str, ...] = field(compare=False, repr=False)
    misread: Callable[..., list[jax.Array]] = field(compare=False, repr=False)
    row: dict[str, Callable[..., jax.Array]] = field(compare=False, repr=False)
    sites: Callable[..., dict[str, Any]] = field(compare=False, repr=False)
    together: Callable[..., Any] = field(compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.function, self.program.site, self.program.columns, self.program.standard
        if _load(*arguments) != self:
            raise InputError("A variable that the model uses has changed since the fit. Fit again first.")
        return _load, arguments

    @property
    def dim(self) -> int:
        return self.program.dim

    @property
    def discrete(self) -> bool:
        return self.outline.discrete

    @property
    def values(self) -> np.ndarray | None:
        return self.outline.values

    @property
    def flat(self) -> list[str]:
        """The sites whose prior is flat, and so improper."""
        return [parameter.name for parameter in self.program.parameters if parameter.flat]

    def log_prior(self, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The prior's log density in the declared coordinates, and the log Jacobian of z ↦ θ."""
        return self.sites(z, jnp.ones(self.program.columns))["prior"]

    def log_lik(self, z: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
        """log f(y | x) for each row."""
        return jax.vmap(self.row["log_prob"], (None, 0, 0))(z, X, y)

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        """Parameters at z of shape (..., dim), then the deterministic sites that do not involve X."""
        with float64():
            sites = jax.device_get(
                jaxenv.run(_sites_without_rows, (self,), np.array(z).reshape(-1, self.dim))
            )
        sites = jax.tree.map(lambda value: value.reshape(z.shape[:-1] + value.shape[1:]), sites)
        derived = {name: sites["derived"][name] for name in self.program.derived if name in sites["derived"]}
        return {parameter.name: sites["values"][parameter.name] for parameter in self.program.parameters} | {
            name: value for name, value in derived.items() if not np.isnan(value).all()
        }


def _sites_without_rows(model: UserModel, z: jax.Array) -> dict[str, Any]:
    """With x unknown, whatever is computed from it is NaN."""
    return jax.vmap(model.sites, (0, None))(z, jnp.full(model.program.columns, jnp.nan))


def _freeze(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """Trace `function` now, and return what replays that trace."""
    first, shapes = jax.make_jaxpr(function, return_shape=True)(*example)
    # Hold copies of the user's arrays: they may change them, or use them again in float32.
    copies = [np.array(constant) for constant in first.consts]
    replay, tree = partial(jax.core.eval_jaxpr, first.jaxpr, copies), jax.tree.structure(shapes)
    return lambda *arguments: jax.tree.unflatten(tree, replay(*arguments))


def _refuse_per_row_parameters(many: tuple[Parameter, ...], one: tuple[Parameter, ...]) -> None:
    if many != one:
        names = sorted({parameter.name for parameter in set(many) ^ set(one)})
        raise InputError(
            f"The sites {names} change with the number of rows or with whether y is given, so a new row "
            "has no law. Integrate per-row latent variables out, as NegativeBinomial2 does for Poisson."
        )


def adapt(
    function: Callable[..., Any], site: str, X: np.ndarray, y: np.ndarray, standard: bool = False
) -> UserModel:
    """Trace the model, and refuse it unless its likelihood factors over the rows of this sample."""
    model = _load(function, site, X.shape[1], standard)
    # Each column's extremes are among the rows checked, so that no column looks constant there.
    spread = np.linspace(0, len(X) - 1, _SPREAD_ROWS).astype(int)
    rows = np.concatenate([spread, X.argmin(axis=0), X.argmax(axis=0), [y.argmin(), y.argmax()]])
    _refuse_mismatch(model, X[rows], y[rows])
    return model


def _checked_rows(columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Arrays with the shapes of the rows that `adapt` checks."""
    rows = _SPREAD_ROWS + 2 * columns + 2
    return np.ones((rows, columns)), np.ones(rows)


def _load(function: Callable[..., Any], site: str, columns: int, standard: bool) -> UserModel:
    limits.check("columns for a NumPyro model", columns, MAX_PARAMETERS)
    with float64():
        program = _read_program(function, site, columns, standard)
        if program is None:
            jax.clear_caches()
            program = _read_program(function, site, columns, standard)
        if program is None:
            raise InputError("The model uses an array that JAX holds in float32. Pass it a fresh .copy().")
        return replace(_trace(_Source(program, function)), function=function)


@dataclass(frozen=True)
class _Source:
    program: Program
    function: Callable[..., Any] = field(compare=False)


def _together(
    function: Callable[..., Any], site: str, standard: bool, z: Any, X: jax.Array, y: jax.Array
) -> tuple[Run, Any]:
    """Run the model on many rows, as NumPyro would: the run, and (likelihoods, prior, observed values)."""
    result = run(function, site, standard, z, X, y)
    if result.observed is None:
        raise InputError(f"The site {site!r} is not observed. Write numpyro.sample({site!r}, ..., obs=y).")
    if jnp.shape(result.observed) != y.shape:
        raise InputError(f"The site {site!r} must observe y as it is, with one value for each row.")
    log_lik = ROW_FUNCTIONS["log_prob"](result.law, y)
    return result, (log_lik, result.log_prior, result.observed)


def _read_program(function: Callable[..., Any], site: str, columns: int, standard: bool) -> Program | None:
    """None if JAX still holds, from the user's own float32 code, an array that the model closes over."""
    runs: list[Run] = []

    def everything(z: jax.Array, X: jax.Array, y: jax.Array) -> Any:
        result, densities = _together(function, site, standard, z, X, y)
        runs.append(result)
        return densities, result.log_jacobian, result.derived

    X, y = _checked_rows(columns)
    traced = jax.jit(everything).trace(np.zeros(MAX_PARAMETERS), X, y)
    try:
        digest = hashlib.sha256(traced.lower().as_text().encode())
    except ValueError:
        return None
    for constant in traced.jaxpr.consts:
        digest.update(np.asarray(constant).tobytes())
    # A site with an axis of rows is about the training rows, and is no function of the parameters alone.
    derived = tuple(name for name, value in runs[0].derived.items() if len(X) not in value.shape)
    program = Program(site, columns, standard, runs[0].parameters, derived, digest.hexdigest())
    if not program.dim:
        raise InputError("The model has no parameters. Declare them with numpyro.sample.")
    limits.check("parameters", program.dim, MAX_PARAMETERS)
    return program


@lru_cache(maxsize=32)
def _trace(source: _Source) -> UserModel:
    program, function = source.program, source.function
    z, x, y = np.zeros(program.dim), np.ones(program.columns), np.float64(0)

    def execute(z: jax.Array, x: jax.Array) -> Run:
        return run(function, program.site, program.standard, z + _NUDGE, x[None], None)

    def describe(z: jax.Array, x: jax.Array) -> dict[str, Any]:
        one = execute(z, x)
        _refuse_per_row_parameters(program.parameters, one.parameters)
        return {"prior": (one.log_prior, one.log_jacobian), "values": one.values, "derived": one.derived}

    def of_row(name: str, z: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        value = ROW_FUNCTIONS[name](execute(z, x).law, y)
        return jnp.reshape(value, -1 if name == "sample" else ()).astype(float)

    def of_rows(z: jax.Array, X: jax.Array, y: jax.Array) -> Any:
        return _together(function, program.site, program.standard, z, X, y)[1]

    sites, together = _freeze(describe, z, x), _freeze(of_rows, z, *_checked_rows(program.columns))
    outline, misreadings = inspect(execute, z, x)
    words: list[str] = []

    def misread(z: jax.Array, x: jax.Array) -> list[jax.Array]:
        found = list(misreadings(z, x))
        words.extend(text for text, _ in found)
        return [flag for _, flag in found]

    flags, row = _freeze(misread, z, x), {}
    for name in ROW_FUNCTIONS:
        with suppress(NotImplementedError):
            row[name] = _freeze(partial(of_row, name), z, x, y)
    return UserModel(program, function, outline, tuple(words), flags, row, sites, together)


def trial_points(dim: int) -> np.ndarray:
    """Values of z of every size, so that some do not overflow whatever the units of X."""
    points = np.random.default_rng(0).normal(size=(6, dim)) * np.logspace(0, -10, 6)[:, None]
    return np.vstack([points, -points[0], np.zeros(dim)])


def _both_ways(model: UserModel, points: jax.Array, X: jax.Array, y: jax.Array) -> Any:
    def at(z: jax.Array) -> Any:
        return model.together(z, X, y), (model.log_lik(z, X, y), model.log_prior(z)[0], y)

    return jax.vmap(at)(points)


def _refuse_mismatch(model: UserModel, X: np.ndarray, y: np.ndarray) -> None:
    with float64():
        pairs = zip(
            *jax.device_get(jaxenv.run(_both_ways, (model,), trial_points(model.dim), X, y)), strict=True
        )
    lik, prior, observed = (np.allclose(a, b, rtol=1e-6, atol=1e-9, equal_nan=True) for a, b in pairs)
    site = model.program.site
    if not observed:
        raise InputError(f"The site {site!r} must observe y as it is. Transform y before calling fit.")
    if not prior:
        raise InputError(
            f"A prior, a factor or an observed site other than {site!r} depends on X or y, so the model is "
            f"not a prior times one term for each row. Only {site!r} may involve the data."
        )
    if not lik:
        raise InputError(
            f"{NOT_FACTORED}, but the law of {site!r} for one row changes when other rows or y are given, "
            "as with X - X.mean() or a lag. Do such steps before calling fit."
        )
