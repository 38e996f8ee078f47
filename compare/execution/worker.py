"""What a worker does with a batch: load the study's code, run the trials, and say what they read."""

import faulthandler
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import groupby
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from compare.execution.trial import Bench
from compare.provenance import inputs, modules
from compare.provenance.digests import UNKNOWN, Present
from compare.provenance.fingerprint import Mentions, Survey
from compare.provenance.recording import ledger, watching
from compare.results.records import Trial
from compare.study.plan import method_settings, source_settings
from condmodel.errors import InputError

SETUP_SECONDS = 60.0  # at the least, under a time limit, for drawing a sample and importing a method


@dataclass(frozen=True)
class Job:
    """Some replicates and cells of a pickled `Bench`.

    `run` is unique to one call of the runner, and `folder` holds the user's own modules. The worker ends
    itself if a fit outlasts `time_limit`, or one that it has known to be quick outlasts `patience`.
    """

    run: str
    bench: bytes
    n: int
    work: list[tuple[int, int]]
    folder: Path
    time_limit: float | None
    patience: float | None
    runs_here: bool


class Done(NamedTuple):
    """The trials, the seconds of each, and as JSON the inputs of all cells and those of each alone."""

    trials: list[Trial]
    seconds: list[float]
    common: str
    own: dict[int, str]


class _Session:
    """One run in this process. A bench is unpickled once, so that a user's model is compiled once."""

    def __init__(self, run: str, folder: Path, runs_here: bool) -> None:
        self.folder, self.present = folder, Present()
        self.benches: dict[bytes, Bench] = {}
        if not runs_here:
            if outdated := inputs.outdated_common():
                file = next(iter(outdated)).removeprefix(inputs.OUTDATED)
                raise InputError(f"A worker loaded {file} before it changed. Start the workers again.")
            ledger.begin_run()
            modules.forget_all()
        modules.use_folder(folder)
        self._state = (-1, -1)

    def bench(self, pickled: bytes) -> Bench:
        if pickled not in self.benches:
            try:
                with watching(shared=False):
                    self.benches[pickled] = pickle.loads(pickled)
            except (ImportError, AttributeError) as error:
                raise InputError(
                    f"A worker lacks code that the study uses ({error}). Install it there."
                ) from error
        return self.benches[pickled]

    def inputs(self, bench: Bench, cells: set[int]) -> tuple[str, dict[int, str]]:
        """They are gathered again only after something new was loaded or read."""
        if self._state != (state := ledger.state()):
            self._state, self._common = state, inputs.as_text(inputs.common(self.present))
            self._own: dict[int, str] = {}
            self._gather = cache(partial(inputs.of_trials, present=self.present, folder=self.folder))
        for cell in cells - self._own.keys():
            try:
                self._own[cell] = inputs.as_text(self._gather(_mentions(bench, cell)))
            except Exception as error:  # the user's globals may have become anything
                self._own[cell] = inputs.as_text({f"{UNKNOWN} following it raised {error!r}": ""})
        return self._common, {cell: self._own[cell] for cell in cells}


def _mentions(bench: Bench, cell: int) -> Mentions:
    survey = Survey(inner_imports=True)
    if cell in bench.own:
        survey.digest([source_settings(bench.source), method_settings(bench.methods[cell])])
    return survey.mentions


_session = lru_cache(maxsize=1)(_Session)


class _Watchdog:
    """Ends this process at a deadline. It is a thread of C, so it works when a method never yields."""

    def __init__(self, job: Job) -> None:
        self._job, self._armed = job, (0.0, 0.0)

    def __call__(self, is_warm: bool, is_fit: bool) -> None:
        """Start the clock of a fit, or of what comes before one."""
        limit, patience = self._job.time_limit, self._job.patience
        if is_warm and patience:
            if self._armed[0] != patience or perf_counter() - self._armed[1] > patience / 10:
                self._arm(patience)
        else:
            self._arm(0.0 if limit is None else limit if is_fit else max(limit, SETUP_SECONDS))

    def _arm(self, seconds: float) -> None:
        if seconds:
            faulthandler.dump_traceback_later(seconds, file=_nowhere(), exit=True)
        elif self._armed[0]:
            faulthandler.cancel_dump_traceback_later()
        self._armed = (seconds, perf_counter())

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._arm(0.0)


@cache
def _nowhere() -> int:
    return os.open(os.devnull, os.O_WRONLY)


def run_job(job: Job) -> Done:
    session, watchdog = _session(job.run, job.folder, job.runs_here), _Watchdog(job)
    trials: list[Trial] = []
    seconds: list[float] = []
    try:
        bench = session.bench(job.bench)
        with watching(shared=True), watchdog.running():
            for replicate, pairs in groupby(job.work, lambda pair: pair[0]):
                start = perf_counter()
                for trial in bench.run(job.n, replicate, [cell for _, cell in pairs], watchdog):
                    trials.append(trial)
                    seconds.append(perf_counter() - start)
                    start += seconds[-1]
    except SystemExit as error:
        raise InputError(f"The study's code called sys.exit({error.code!r}) outside any fit.") from error
    return Done(trials, seconds, *session.inputs(bench, {cell for _, cell in job.work}))
