"""A trial: draw a replicate, then fit, time and score each method on it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

from compare import seeds
from compare.execution.environment import processor
from compare.execution.timing import Rows, fit_and_predict, play
from compare.methods.builtin import Method, Prepared
from compare.methods.keywords import reads_columns
from compare.methods.stream import Stream
from compare.protocol import Replicate, Source
from compare.results.records import Trial
from compare.tails.measure import Tail
from condmodel.errors import FitError, InputError
from condmodel.wrappers import names_columns

_ALL_TIMED = 200
Names = tuple[str, int, int]  # the source, n and the replicate, from which seeds are derived
Clock = Callable[[bool, bool], None]  # told when a step begins: is its cell warm, and is it a fit?


@dataclass(frozen=True)
class Bench:
    """A source, with the method of each cell that is run on it. The `own` cells have a user's code."""

    source: Source
    methods: dict[int, Method]
    own: set[int]
    seed: int
    queries: int
    prepared: dict[int, Prepared] = field(default_factory=dict)
    warm: set[int] = field(default_factory=set)  # the cells that this process has run
    # The cells whose method reads a table's columns by name, and whether it reads more than the predictors.
    raw: dict[int, bool] = field(default_factory=dict)

    def run(self, n: int, replicate: int, cells: list[int], clock: Clock) -> Iterator[Trial]:
        """The trials of some cells of size n, all on one replicate."""
        clock(self.warm.issuperset(cells), False)
        names = (self.source.name, n, replicate)
        sample = self.source.draw(n, seeds.rng(self.seed, *names, "sample"))
        queries = self._queries(sample, names)
        # Whichever method goes first finds the processor's caches cold, so they take turns.
        turn = replicate % len(cells)
        for cell in cells[turn:] + cells[:turn]:
            yield self._trial(Trial(cell, replicate, processor=processor()), names, sample, queries, clock)

    def _queries(self, sample: Replicate, names: Names) -> Rows:
        """They serve only the clock, whose median a few hundred replicates settle."""
        if names[2] >= _ALL_TIMED and names[2] % 10:
            return ()
        return sample.queries(self.queries, seeds.rng(self.seed, *names, "queries"))

    def _trial(self, trial: Trial, names: Names, sample: Any, queries: Rows, clock: Clock) -> Trial:
        cell, seed = trial.cell, seeds.entropy(self.seed, *names, "method") % 2**31

        def make() -> Any:
            caught.clear()  # of what a warm-up said
            estimator = self.prepared[cell].make(seed)
            clock(cell in self.warm, True)
            return estimator

        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("ignore")
                warnings.simplefilter("always", UserWarning)
                clock(cell in self.warm, False)
                if isinstance(tail := self.methods[cell], Tail):
                    setting, rng = self.source.setting(names[1]), seeds.rng(self.seed, *names, "tail")
                    return trial._replace(extra=tail.measure(setting, rng, partial(clock, False)))
                if cell not in self.prepared:
                    self._prepare(cell, names[1])
                if cell in self.raw and hasattr(sample, "raw"):
                    sample = sample.raw(self.raw[cell])
                    queries = self._queries(sample, names)
                first, fit_params = cell not in self.warm, getattr(sample, "fit_params", None)
                if isinstance(sample, Stream):
                    timed, losses = play(make, sample, first)
                    score = sample.score(losses)
                else:
                    timed = fit_and_predict(make, (sample.X, sample.y), queries, first, fit_params)
                    score = sample.score(timed.estimator)
            if math.isnan(score.log_loss):
                raise FitError("The log loss is NaN.")
        except (FitError, InputError) as error:
            return trial._replace(failed=True, reason=str(error))
        except SystemExit as error:
            return trial._replace(failed=True, transient=True, reason=f"It called sys.exit({error.code!r}).")
        except Exception as error:
            return trial._replace(failed=True, transient=True, reason=f"{type(error).__name__}: {error}")
        self.warm.add(cell)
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

    def _prepare(self, cell: int, n: int) -> None:
        prepared = self.methods[cell].prepare(self.source.setting(n))
        if (others := reads_columns(estimator := prepared.make(0))) or names_columns(estimator):
            self.raw[cell] = others
        self.prepared[cell] = prepared


def _fitted_number(estimator: Any, name: str) -> float:
    value = getattr(estimator, name, None)
    return float(value) if isinstance(value, Real) else math.nan
