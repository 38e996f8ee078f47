"""What a worker does: draw a replicate, then fit, time and score each method on it."""

from __future__ import annotations

import math
import pickle
import warnings
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from numbers import Real
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from compare import seeds
from compare.environment import processor
from compare.fingerprint import code_digest
from compare.methods import Method, Prepared
from compare.protocol import HeldOut, Replicate, Source
from compare.timing import Rows, fit_and_predict
from compare.workers import add_import_folder
from condmodel.errors import FitError, InputError


class Trial(NamedTuple):
    """One method on one replicate. `cell` stands for the scenario, the method and n, with their code.

    A failure that is `transient` was not the estimator's own verdict on the sample, and a resumed run tries
    it again. `reason` is the cause of a failure, or the warning of a `flagged` fit.
    """

    cell: int
    replicate: int
    failed: bool = False
    transient: bool = False
    flagged: bool = False
    reason: str = ""
    log_loss: float = math.nan
    excess_risk: float = math.nan
    kl_to_truth: float = math.nan
    mc_excess: float = math.nan
    lam: float = math.nan
    tau: float = math.nan
    compile_seconds: float = math.nan
    fit_seconds: float = math.nan
    predict_seconds: float = math.nan
    processor: str = ""
    device: str = "cpu"
    heldout: HeldOut | None = None


@dataclass(frozen=True)
class Bench:
    """One source at one size, with the methods that meet on its replicates, by cell."""

    source: Source
    n: int
    methods: dict[int, Method]
    seed: int
    queries: int
    warm: set[int] = field(default_factory=set)  # the cells that this process has run

    @cached_property
    def prepared(self) -> dict[int, Prepared]:
        setting = self.source.setting(self.n)
        return {cell: method.prepare(setting) for cell, method in self.methods.items()}

    def run(self, replicate: int, cells: tuple[int, ...]) -> list[Trial]:
        names = (self.source.name, self.n, replicate)
        sample = self.source.draw(self.n, seeds.rng(self.seed, *names, "sample"))
        queries = sample.queries(self.queries, seeds.rng(self.seed, *names, "queries"))
        method_seed = seeds.entropy(self.seed, *names, "method") % 2**31
        # Whichever method goes first finds the processor's caches cold, so they take turns.
        turn = replicate % len(cells)
        return [
            self._trial(Trial(cell, replicate, processor=processor()), sample, queries, method_seed)
            for cell in cells[turn:] + cells[:turn]
        ]

    def _trial(self, trial: Trial, sample: Replicate, queries: Rows, seed: int) -> Trial:
        make, first = partial(self.prepared[trial.cell].make, seed), trial.cell not in self.warm
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("ignore")
                warnings.simplefilter("always", UserWarning)
                timed = fit_and_predict(make, (sample.X, sample.y), queries, first)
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

    `folder` holds the user's own modules. `code` has the digests that a remote worker's code must match.
    """

    bench: bytes
    work: list[tuple[int, tuple[int, ...]]]
    folder: Path
    code: dict[str, str]


@lru_cache(maxsize=1024)
def _unpickle(bench: bytes) -> Bench:
    """Once a process, so that a user's model stays the same object and is compiled once."""
    return pickle.loads(bench)


def run_batch(batch: Batch) -> tuple[list[Trial], float]:
    """The trials of a batch, and the seconds that they took."""
    if any(code_digest(part) != expected for part, expected in batch.code.items()):
        raise InputError(
            "A worker has another version of klrisk or of its libraries. "
            "Install the same ones everywhere, and restart the workers."
        )
    add_import_folder(batch.folder)
    bench, start = _unpickle(batch.bench), perf_counter()
    trials = [trial for replicate, cells in batch.work for trial in bench.run(replicate, cells)]
    return trials, perf_counter() - start
