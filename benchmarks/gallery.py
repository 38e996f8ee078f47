"""The whole mixture of each textbook model beside one default four-chain NumPyro run, and nutpie's.

Each contender runs twice in a new process with no compiled code on disk: cold, and then warm, when the peers
keep what they compiled. Times are CPU seconds, without imports.
`python -m benchmarks.gallery NAME ...` runs some members alone.
"""

import importlib.util
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import initialize_model

from bayesmix import ProgressiveMixture
from benchmarks.measure import Row, run_command
from benchmarks.textbook import GALLERY, law
from condmodel.jaxenv import CACHE_VARIABLE

N = 200
# Over some 300 comparisons, chance gives a gap of this many standard errors about once in 500 runs.
_MOST_ERRORS = 4.5
Draws = Callable[[], dict[str, Any]]
_KEPT: dict[str, Any] = {}


def mixture(model: Any, X: np.ndarray, y: np.ndarray, seed: int) -> Draws:
    fit = ProgressiveMixture(model, random_state=seed).fit(X, y)
    if not fit.diagnostics_.converged:
        raise RuntimeError("The mixture did not reach its tolerance.")
    return lambda: {name: site.values for name, site in fit.posterior()["posterior"].data_vars.items()}


def numpyro(model: Any, X: np.ndarray, y: np.ndarray, seed: int) -> Draws:
    fresh = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, chain_method="sequential")
    mcmc = _KEPT.setdefault("numpyro", fresh)
    mcmc.run(jax.random.key(seed), X, y)
    draws = jax.device_get(mcmc.get_samples(group_by_chain=True))
    return lambda: draws


def nutpie(model: Any, X: np.ndarray, y: np.ndarray, seed: int) -> Draws:
    if "nutpie" not in _KEPT:
        _KEPT["nutpie"] = _for_nutpie(model, X, y)
    sys.modules["nutpie"].sample(_KEPT["nutpie"], chains=4, cores=1, seed=seed, progress_bar=False)
    return dict


def _for_nutpie(model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    """nutpie has no reader of NumPyro models, so it gets their compiled log density and gradient."""
    jax.config.update("jax_enable_x64", True)
    start, potential, *_ = initialize_model(jax.random.key(0), model, model_args=(X, y))
    flat, unravel = ravel_pytree(start.z)
    both = jax.jit(jax.value_and_grad(lambda z: -potential(unravel(z))))

    def log_density(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = both(z)
        return float(value), np.asarray(gradient)

    return importlib.import_module("nutpie.compiled_pyfunc").from_pyfunc(
        len(flat), lambda: log_density, lambda *_: lambda z: {"z": z}, [flat.dtype], [flat.shape], ["z"]
    )


def _measure(contender: str, name: str, sample: str) -> None:
    """Print the two times, and the mean and mean square of each entry with their standard errors."""
    (X, y), seconds = map(np.array, json.loads(sample)), []
    if contender == "nutpie":
        importlib.import_module("nutpie")
    for seed in (0, 1):
        start = time.process_time()
        draws = globals()[contender](GALLERY[name].model, X, y, seed)
        seconds.append(time.process_time() - start)
    moments = {}
    for site, values in draws().items():
        squashed = np.arcsinh(np.asarray(values, float).reshape(*values.shape[:2], -1))  # tails may be heavy
        both = np.concatenate([squashed, (squashed - squashed.mean(axis=(0, 1))) ** 2], axis=2)
        sizes = np.clip(np.abs(effective_sample_size(both)), 1, both[..., 0].size)
        moments[site] = both.mean(axis=(0, 1)).tolist(), (both.std(axis=(0, 1)) / np.sqrt(sizes)).tolist()
    print("\n" + json.dumps([seconds, moments]))


@cache
def _sample(name: str) -> str:
    return json.dumps([part.tolist() for part in law(N, name).sample(N, np.random.default_rng(0))])


def _in_new_process(contender: str, name: str) -> tuple[list[float], dict[str, Any]]:
    command = [sys.executable, "-m", "benchmarks.gallery", "--measure", contender, name, _sample(name)]
    return json.loads(run_command(command, {CACHE_VARIABLE: "off"}).output.splitlines()[-1])


def cases(names: Iterable[str] = GALLERY) -> Iterator[Row]:
    totals, agree = np.zeros((2, 2)), True
    for name in names:
        (ours, found), (theirs, reference) = (_in_new_process(who, name) for who in ("mixture", "numpyro"))
        gaps = [
            np.subtract(found[s][0], means) / np.hypot(found[s][1], errors)
            for s, (means, errors) in reference.items()
        ]
        gap = np.abs(np.concatenate(gaps)).max()
        others = _in_new_process("nutpie", name)[0] if importlib.util.find_spec("nutpie") else None
        totals, agree = totals + np.array([ours, theirs]), agree and gap < _MOST_ERRORS
        for k, state in enumerate(("cold", "warm")):
            note = f"last posteriors within {gap:.1f} standard errors" + (
                f"; nutpie {others[k]:.2g} s" if others else ""
            )
            yield Row(
                f"Mixture, {name}, {state}",
                ours[k],
                "NumPyro",
                theirs[k],
                accurate=gap < _MOST_ERRORS,
                note=note,
            )
    for k, state in enumerate(("cold", "warm")):
        yield Row(
            f"Mixtures of the gallery, {N} rows, {state}",
            totals[0, k],
            "NumPyro",
            totals[1, k],
            1,
            accurate=agree,
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        _measure(*sys.argv[2:])
    else:
        for row in cases(sys.argv[1:] or GALLERY):
            print(
                f"{row.work}: {row.seconds:.2f} s, NumPyro {row.peer_seconds:.2f} s; {row.note}", flush=True
            )
