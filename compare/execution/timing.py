"""Fair clocks: a fit and its predictions, awaited, with compilation, imports and warm-up left out.

A trial that imports a module, or a short one that compiles or is a worker's first of its kind, is run again
and timed the second time. Methods take turns to go first. Past 200 replicates only every tenth times its
predictions, and the others have no `predict_seconds`.
"""

import sys
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from compare.methods.keywords import taken
from compare.methods.stream import Stream
from condmodel.jaxenv import compile_seconds, float64

# Past this, what a first call wastes on filling caches is too small a share to be worth a second call.
WARM_UP_SECONDS = 2.0
WARM_UP_ROUNDS = 8


class Timed(NamedTuple):
    estimator: Any
    compile_seconds: float
    fit_seconds: float
    predict_seconds: float


Rows = tuple[np.ndarray, ...]  # X and y. Queries may also have an offset, or be absent.


def fit_and_predict(
    make: Callable[[], Any],
    sample: Rows,
    queries: Rows,
    first: bool,
    fit_params: Mapping[str, np.ndarray] | None = None,
) -> Timed:
    """Fit a new estimator on `sample` and predict `queries`, on the clock.

    The work is done again, and the second clock kept, if it imported a module or was the `first` of its kind
    in this process. `make` gives the same estimator each time, so this changes no risk.
    """
    modules = len(sys.modules)
    cold = _once(make, sample, queries, fit_params or {})
    is_short = cold.fit_seconds + (cold.predict_seconds if queries else 0) < WARM_UP_SECONDS
    if len(sys.modules) > modules or (is_short and (first or cold.compile_seconds > 0)):
        warm = _once(make, sample, queries, fit_params or {})
        return warm._replace(compile_seconds=max(cold.compile_seconds, warm.compile_seconds))
    return cold


def play(make: Callable[[], Any], stream: Stream, first: bool) -> tuple[Timed, np.ndarray]:
    """Take a new estimator through a sequence, on the clock. The `first` time, a few rounds warm it up."""
    compiled = compile_seconds()
    if first:
        stream.losses(make(), WARM_UP_ROUNDS)
    estimator, before, start = make(), compile_seconds(), perf_counter()
    losses = stream.losses(estimator)
    seconds = perf_counter() - start - (compile_seconds() - before)
    return Timed(estimator, compile_seconds() - compiled, seconds, 0.0), losses


def _once(
    make: Callable[[], Any], sample: Rows, queries: Rows, fit_params: Mapping[str, np.ndarray]
) -> Timed:
    estimator = make()
    # A method may overwrite its input, and the next one must not see that.
    X, y, *asked = (array.copy() for array in (*sample, *queries))
    at_fit = {name: fit_params[name].copy() for name in taken(estimator, fit_params)}
    at_predict = {"offset": asked[2]} if len(asked) > 2 else {}
    if "jax" in sys.modules:
        with float64():  # starts the clock on compilation, which a user's own JAX code would not
            pass
    compiled, start = compile_seconds(), perf_counter()
    estimator.fit(X, y, **at_fit)
    if "jax" in sys.modules:
        sys.modules["jax"].block_until_ready(list(getattr(estimator, "__dict__", {}).values()))
    fitted, in_fit = perf_counter(), compile_seconds() - compiled
    if not asked:
        return Timed(estimator, in_fit, fitted - start - in_fit, np.nan)
    np.asarray(estimator.predict_dist(asked[0], **at_predict).log_prob(asked[1]))
    end, in_all = perf_counter(), compile_seconds() - compiled
    return Timed(estimator, in_all, fitted - start - in_fit, end - fitted - (in_all - in_fit))
