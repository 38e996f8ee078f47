"""Run the trials that a study still lacks, and save them as they finish."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from compare.execution import bundle, environment
from compare.execution.pool import say, saying_after
from compare.execution.reuse import Reuse
from compare.execution.supervisor import SLOW_SECONDS, Supervisor
from compare.execution.workers import open_pool
from compare.provenance.recording import ledger
from compare.results import store
from compare.results.summary import RISK_COLUMN
from compare.study.definition import QUICK, Study, read
from compare.study.plan import Cell, plan
from condmodel.errors import InputError, positive

if TYPE_CHECKING:
    from compare.results.frames import Results

MAX_TIME_LIMIT = 1e8


def run(
    study: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    time_limit: float | None = None,
    bundle_data: bool = False,
) -> Results:
    """Run a study: a dict, the path of a TOML file, or by default the built-in quick study.

    Trials are saved in the folder `out` as they finish, and those already there are not run again. With no
    `out`, nothing is written. `workers` is the number of local processes: one a core by default, and 0 to
    stay in this process. `scheduler` is the address of a Dask scheduler to use instead. A trial fails if
    its fit and predictions take more than `time_limit` seconds. `out` also gets `bundle/`, with which
    someone else can repeat the run; your tables and data files are copied there only with `bundle_data`.
    """
    if time_limit is not None:
        time_limit = min(positive("time_limit", time_limit), MAX_TIME_LIMIT)
        if workers == 0:
            raise InputError("A time limit needs at least one worker, since this process cannot be stopped.")
    folder = None if out is None else Path(out)
    with open_pool(workers, scheduler) as pool:
        checked, cells, notes = _planned(QUICK if study is None else study)
        reuse = Reuse(cells, runs_here=workers == 0)
        with store.writing(folder) as saved:
            notes += reuse.assign(saved)
            rows = [(cell.id, cell.replicates, cell.facts) for cell in cells]
            number = saved.begin_run(
                cells[0].source.kind, checked.record, environment.versions(), notes, rows
            )
            with tqdm(total=0, unit="trial", disable=None, leave=False, smoothing=0.02) as bar:
                supervisor = Supervisor(checked, saved, reuse, pool, time_limit, bar)
                supervisor.complete(cells)
                while checked.target_se and _extend(cells, saved, checked.target_se):
                    saved.replan(number, [cell.replicates for cell in cells])
                    supervisor.complete(cells)
            reuse.finish(number)
            if folder is not None:
                for note in bundle.write(checked, reuse.inputs(), folder / "bundle", bundle_data):
                    saved.add_note(number, note)
            from compare.results.frames import Results  # pandas loads here, so that the workers start sooner

            return Results(saved, folder, number)


def _planned(study: Mapping[str, Any] | str | os.PathLike[str]) -> tuple[Study, list[Cell], list[str]]:
    """The user's code already runs here, so it may exit or hang here."""
    steps = ["loading the study and importing its modules"]
    ledger.begin_run()
    try:
        with saying_after(SLOW_SECONDS, lambda: say(f"After {SLOW_SECONDS:g} s, still {steps[-1]}.")):
            checked = read(study)
            return checked, *plan(checked, steps.append)
    except SystemExit as error:
        raise InputError(f"The study's code called sys.exit({error.code!r}) while {steps[-1]}.") from error


def _extend(cells: list[Cell], saved: store.Store, target: float) -> bool:
    """Plan more replicates where the standard error is above target, and say whether any were added.

    The step depends only on a cell's own first replicates, so resuming or adding workers cannot change it.
    """
    extended = False
    for cell in cells:
        if cell.replicates >= cell.cap or cell.facts["mean_status"] != "finite":
            continue
        trials = saved.trials(cell.id, cell.replicates)
        risks = trials[RISK_COLUMN[cell.source.kind]]
        if not np.isfinite(risks).all():
            continue
        count = cell.replicates
        needed = risks.var(ddof=1) / target**2 if count > 1 else math.inf
        if needed > count:
            cell.replicates = min(math.ceil(np.clip(1.1 * needed, 1.25 * count, 4 * count)), cell.cap)
            extended = True
    return extended
