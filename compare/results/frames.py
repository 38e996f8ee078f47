"""The results of one run of a study, as pandas frames."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compare.results import deviations, regret, store
from compare.results.quantiles import checked_levels
from compare.results.summary import (
    PAIRED_COLUMNS,
    RISK_COLUMN,
    SUMMARY_COLUMNS,
    CellTrials,
    pair_up,
    summarise,
)
from condmodel.errors import InputError


class Results:
    """A snapshot of a run, finished or not.

    `kind` is "simulation", "table" or "online". `study` is the study as a plain dict, `environment` the
    versions and machines behind it, `notes` what its reader should know, and `planned` its number of trials.
    `run` counts the runs made in its `folder`, from 1. `labels` are a table's classes.
    """

    def __init__(self, saved: store.Store, folder: Path | None, run: int | None = None) -> None:
        runs = saved.runs()
        if not runs:
            raise InputError(f"No run has begun in {folder}.")
        self.run = max(runs) if run is None else run
        if self.run not in runs:
            raise InputError(f"{folder} has no run {run}. Its runs are numbered 1 to {max(runs)}.")
        record, plan = runs[self.run], saved.plan(self.run)
        tails = [row for row in plan if row[2].get("is_tail")]
        plan = [row for row in plan if not row[2].get("is_tail")]
        self.folder = folder
        self.kind: str = record["kind"]
        self.study: dict[str, Any] = record["study"]
        self.planned: int = sum(replicates for _, replicates, _ in plan)
        by_id = []
        for cell, replicates, facts in plan:
            if len(trials := saved.trials(cell, replicates)):
                heldout = saved.heldout(cell, replicates) if self.kind == "table" else None
                by_id.append((cell, CellTrials(facts, trials, heldout)))
        self._cells = [cell for _, cell in by_id]
        self._regrets = [
            regret.Regret(cell, saved.arrays(at, cell.trials["replicate"][-1].item() + 1))
            for at, cell in by_id
            if self.kind == "online"
        ]
        self._levels: list[float] = self.study.get("quantiles") or []
        self._distributions = deviations.distributions(saved, by_id, tails) if self._levels else []
        self.labels: list[str] = _labels(plan[0][2]) if plan else []
        self._all_machines = saved.machines()
        self._machines = self._by_use()
        self.environment: dict[str, Any] = {
            "versions": record["versions"],
            "processors": list(dict.fromkeys(processor for processor, _ in self._machines.values())),
            "devices": sorted({device for _, device in self._machines.values()}),
            "started": record["started"],
        }
        self.notes: list[str] = record["notes"] + self._remarks(saved.trials_outside(self.run))
        self.notes += deviations.remarks(saved, self._distributions, tails, self._levels)

    def __repr__(self) -> str:
        return f"<Results of {self.finished:,} of {self.planned:,} trials; see summary(), paired(), trials()>"

    @property
    def finished(self) -> int:
        """The number of trials that have a row, failed ones included."""
        return sum(len(cell.trials) for cell in self._cells)

    def summary(self) -> pd.DataFrame:
        """A row for each scenario, n and method that has a finished trial.

        Risks are in nats, and a mean's standard error has its name with `_se`. Besides the risks there are:

        - `replicates`, `failed`: the finished trials, and the failures among them. `flagged` counts fits that
          warned or did not converge, which are kept in the means.
        - `mean_status`, and `by_theory`: whether theory gave it, as opposed to a failed or infinite trial.
        - `median`, `q90`, `q99`: quantiles of the excess risk (on a table, of the log loss), with a failure
          as +∞. `mean_given_success` is its mean over the trials that did not fail.
        - `mc_excess`, `mc_flag`: the risk that Monte Carlo error adds, and whether it exceeds the standard
          error.
        - `fit_seconds`, `predict_seconds`, `cost_seconds`: the median times of one fit and of `queries`
          predictions, and their sum. `processor` and `device` say where they were taken.
        - `compile_seconds`: the longest wait for JAX. A row that reused another's compilation has 0.
        - `lam`, `tau`: the median λ and τ used.
        - `told_b`, `learns_noise`, `cv_law`: whether the method was given B, whether it estimates σ, and
          whether its law came from cross-validation.
        - `model`, `well_specified`, `d`, `method_name`: what was run.
        - `scenario_group`, `scenario_sweep`, `method_group`, `method_sweep`: the label less its swept values,
          and those values.
        - Online, `regret` and `regret_median`; `round_seconds`, the time of the sequence over its rounds; and
          `unfitted_rounds`, those in which the method had no fit.
        """
        return self._summary.copy()

    def paired(self) -> pd.DataFrame:
        """The log loss, or the regret, of each method less that of each other, on the replicates of both."""
        return self._paired.copy()

    def regret(self) -> pd.DataFrame:
        """Under the online protocol, the regret along each sequence: a row for each `round` that is kept."""
        parts = [pd.DataFrame(each.curve) for each in self._regrets]
        return pd.concat(parts or [_frame([], regret.CURVE_COLUMNS)], ignore_index=True).astype(
            regret.CURVE_COLUMNS
        )

    def quantiles(self, levels: Sequence[float] | None = None, details: bool = False) -> pd.DataFrame:
        """Quantiles of the excess risk over training samples, with 95% intervals. A failure counts as +∞.

        The `levels` are by default the study's `quantiles`; without that key the frame is empty. A level that
        the run cannot support has NaN. `details` adds any theorem's `bound`, and the `basis` of each value.
        """
        if levels is not None and not self._levels:
            raise InputError(
                "Quantiles need closer scores. Add quantiles = [...] to the study, and run it again."
            )
        chosen = self._levels if levels is None else checked_levels(np.ravel(levels).tolist())
        frame = _frame(
            (row for each in self._distributions for row in each.rows(chosen)), deviations.DETAIL_COLUMNS
        )
        return frame if details else frame[list(deviations.QUANTILE_COLUMNS)]

    def trials(self) -> pd.DataFrame:
        """A row for each trial."""
        records = np.concatenate([np.empty(0, store.TRIAL_TYPES), *(cell.trials for cell in self._cells)])
        counts = [len(cell.trials) for cell in self._cells]
        labels = self._labels(counts, "scenario", "method", "n", "queries")
        machines = _frame(self._all_machines.values(), {"processor": "str", "device": "str"})
        machines = machines.set_axis(list(self._all_machines)).loc[records["machine"]].reset_index(drop=True)
        values = pd.DataFrame(records).drop(columns=["transient", "machine"]).astype({"reason": "str"})
        return pd.concat([labels.drop(columns="queries"), values, labels["queries"], machines], axis=1)

    def heldout(self) -> pd.DataFrame:
        """On a table, a row for each held-out row of each trial. It is empty on simulated scenarios."""
        parts = [cell.heldout for cell in self._cells if cell.heldout is not None]
        counts = [0 if cell.heldout is None else len(cell.heldout["row"]) for cell in self._cells]
        types = {"replicate": "i4"} | store.HELDOUT_TYPES
        types |= {
            name: values.dtype.str for part in parts for name, values in part.items() if name not in types
        }
        arrays = {
            name: np.concatenate(
                [np.empty(0, dtype)]
                + [part[name] if name in part else np.full(len(part["row"]), np.nan) for part in parts]
            )
            for name, dtype in types.items()
        }
        return self._labels(counts, "scenario", "method", "n").assign(**arrays)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        rows = (summarise(cell, self._machines) for cell in self._cells)
        if self.kind == "online":
            return _frame(
                map(regret.Regret.summarised, self._regrets, rows), SUMMARY_COLUMNS | regret.REGRET_COLUMNS
            )
        return _frame(rows, SUMMARY_COLUMNS)

    @cached_property
    def _paired(self) -> pd.DataFrame:
        if self.kind == "online":
            return _frame(regret.paired(self._regrets), PAIRED_COLUMNS)
        settings: dict[tuple[str, int], list[CellTrials]] = {}
        for cell in self._cells:
            settings.setdefault((cell.facts["scenario"], cell.facts["n"]), []).append(cell)
        return _frame((row for cells in settings.values() for row in pair_up(cells)), PAIRED_COLUMNS)

    def _labels(self, counts: list[int], *names: str) -> pd.DataFrame:
        labels = _frame((cell.facts for cell in self._cells), {name: SUMMARY_COLUMNS[name] for name in names})
        return labels.take(np.repeat(np.arange(len(counts)), counts)).reset_index(drop=True)

    def _by_use(self) -> dict[int, tuple[str, str]]:
        """The machines that timed a trial, those of the most used processor first."""
        uses: Counter[int] = Counter()
        for cell in self._cells:
            numbers, counts = np.unique(cell.trials["machine"][~cell.trials["failed"]], return_counts=True)
            uses.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))
        processors: Counter[str] = Counter()
        for number, count in uses.items():
            processors[self._all_machines[number][0]] += count
        order = sorted(uses, key=lambda number: (-processors[self._all_machines[number][0]], -uses[number]))
        return {number: self._all_machines[number] for number in order}

    def _remarks(self, outside: int) -> list[str]:
        remarks = []
        if self.finished < self.planned:
            remarks.append(f"The run is unfinished: it has {self.finished:,} of {self.planned:,} trials.")
        elif "target_se" in self.study:
            errors = self._summary[f"{RISK_COLUMN[self.kind]}_se"]
            if above := (errors > float(self.study["target_se"])).sum():
                remarks.append(f"The standard error is above its target in {above} of {len(errors)} rows.")
        if len(self.environment["processors"]) > 1:
            remarks.append(
                f"Trials ran on several processors. Times are those of {self.environment['processors'][0]}, "
                "except in rows whose processor column names another."
            )
        if outside:
            remarks.append(
                f"The store also keeps {outside:,} trials of other settings or other code, which are not "
                "counted here. klrisk summary --run NUMBER shows an earlier run."
            )
        return remarks


def _labels(facts: dict[str, Any]) -> list[str]:
    """A table's classes. Format 1 kept only whether there were two or more."""
    unnamed = {"logistic": ["first class", "second class"], "softmax": ["", "", ""]}
    return facts.get("labels") or unnamed.get(facts["model"], [])


def _frame(rows: Iterable[Any], columns: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)


def load(folder: str | os.PathLike[str], run: int | None = None) -> Results:
    """The results in an output folder: those of its latest run, or of an earlier one by number."""
    path = Path(folder)
    path = path.parent if path.name == store.FILE_NAME else path
    with store.reading(path) as saved:
        return Results(saved, path, run)
