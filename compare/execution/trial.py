"""What a worker does: draw a replicate, then fit, time and score each method on it."""

from __future__ import annotations

import math
import pickle
import warnings
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Real
from pathlib import Path
from time import perf_counter
from typing import Any

from compare import seeds
from compare.execution.environment import processor
from compare.execution.timing import Rows, fit_and_predict
from compare.execution.workers import add_import_folder
from compare.methods.builtin import Method, Prepared
from compare.protocol import Replicate, Source
from compare.results.records import Trial
from compare.study.fingerprint import code_digest
from condmodel.errors import FitError, InputError


@dataclass(frozen=True)
class Bench:
    """A source, with the method of each cell that is run on it."""

    source: Source
    methods: dict[int, Method]
    seed: int
    queries: int
    prepared: dict[int, Prepared] = field(default_factory=dict)
    warm: set[int] = field(default_factory=set)  # the cells that this process has run

    def run(self, n: int, replicate: int, cells: tuple[int, ...]) -> list[Trial]:
        """The trials of some cells of size n, all on one replicate."""
        for cell in cells:
            if cell not in self.prepared:
                self.prepared[cell] = self.methods[cell].prepare(self.source.setting(n))
        names = (self.source.name, n, replicate)
        sample = self.source.draw(n, seeds.rng(self.seed, *names, "sample"))
        queries = sample.queries(self.queries, seeds.rng(self.seed, *names, "queries"))
        method_seed = seeds.entropy(self.seed, *names, "method") % 2**31
        # Whichever method goes first finds the processor's caches cold, so they take turns.
        turn = replicate % len(cells)
        return [
            self._trial(Trial(cell, replicate, processor=processor()), sample, queries, method_seed)
            for cell in cells[turn:] + cells[:turn]
        ]

    def _trial(self, trial: Trial, sample: Replicate, queries: Rows, seed: int) -> Trial:
        def make() -> Any:
            caught.clear()  # of what a warm-up said
            return self.prepared[trial.cell].make(seed)

        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("ignore")
                warnings.simplefilter("always", UserWarning)
                first, fit_params = trial.cell not in self.warm, getattr(sample, "fit_params", None)
                timed = fit_and_predict(make, (sample.X, sample.y), queries, first, fit_params)
                score = sample.score(timed.estimator)
            if math.isnan(score.log_loss):
                raise FitError("The log loss is NaN.")
        except (FitError, InputError) as error:
            return trial._replace(failed=True, reason=str(error))
        except Exception as error:
            return trial._replace(failed=True, transient=True, reason=f"{type(error).__name__}: {error}")
        self.warm.add(trial.cell)
        diagnostics = getattr(timed.estimator, "diagnostics_", None)
        return trial._replace(
            **score._asdict(),
            flagged=bool(caught) or not getattr(diagnostics, "converged", True),
            reason=str(caught[0].message) if caught else "",
            lam=_fitted_number(timed.estimator, "lam_"),
            tau=_fitted_number(timed.estimator, "prior_scale_"),
            compile_seconds=timed.compile_seconds,
            fit_seconds=timed.fit_seconds,
            predict_seconds=timed.predict_seconds,
            device=str(getattr(diagnostics, "device", "cpu")),
        )


def _fitted_number(estimator: Any, name: str) -> float:
    value = getattr(estimator, name, None)
    return float(value) if isinstance(value, Real) else math.nan


@dataclass(frozen=True)
class Batch:
    """Some replicates of a pickled `Bench`, each with the cells that it still lacks.

    `run` is unique to one call of the runner. `folder` holds the user's own modules. `code` has the digests
    that the worker's code must match.
    """

    run: str
    bench: bytes
    n: int
    work: list[tuple[int, tuple[int, ...]]]
    folder: Path
    code: dict[str, str]


@lru_cache(maxsize=2)
def _benches(run: str) -> dict[bytes, Bench]:
    """Each is unpickled once a process, so that a user's model stays one object and is compiled once."""
    return {}


def run_batch(batch: Batch) -> tuple[list[Trial], float]:
    """The trials of a batch, and the seconds that they took."""
    if any(code_digest(part) != expected for part, expected in batch.code.items()):
        raise InputError(
            "A worker has another version of klrisk or of its libraries. "
            "If they have just changed, start Python again. On a cluster, install the same ones everywhere."
        )
    add_import_folder(batch.folder)
    benches = _benches(batch.run)
    if batch.bench not in benches:
        try:
            benches[batch.bench] = pickle.loads(batch.bench)
        except ImportError as error:
            raise InputError(
                f"A worker lacks code that the study uses ({error}). Install it there."
            ) from error
    bench, start = benches[batch.bench], perf_counter()
    trials = [trial for replicate, cells in batch.work for trial in bench.run(batch.n, replicate, cells)]
    return trials, perf_counter() - start
