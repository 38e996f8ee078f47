"""Results whose every trial is chosen by the test, so that the right findings are known."""

from collections.abc import Iterable
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compare.results.summary import PAIRED_COLUMNS, SUMMARY_COLUMNS, mean_and_error, quantiles

NASTY = ["<script>alert(1)</script>", "=1+1", "a_b & 5%", "$x$", r"_$\frac{$ [a|b] #~^"]


def cell(method: str, risks: Iterable[float], scenario: str = "law", n: int = 100, **facts: Any) -> dict:
    """One row of the summary, with its trials' excess risks under "risks". NaN is a failed trial."""
    values = np.array(risks, dtype=float)
    failed = np.isnan(values)
    status = facts.get("mean_status", "failures" if failed.any() else "finite")
    mean, se = mean_and_error(values[~failed])
    shown = {"finite": mean, "no-variance": mean, "infinite": np.inf}.get(status, np.nan)
    row = dict.fromkeys(SUMMARY_COLUMNS, np.nan) | {
        **{"scenario": scenario, "scenario_group": scenario, "scenario_sweep": {}, "n": n, "d": 3},
        **{"method": method, "method_group": method, "method_name": method, "method_sweep": {}},
        **{"model": "gaussian", "well_specified": False, "told_b": False, "learns_noise": False},
        **{"replicates": len(values), "failed": failed.sum(), "flagged": 0, "mc_flag": False},
        **{"fit_seconds": 1e-3, "predict_seconds": 1e-3, "queries": 1000, "processor": "P", "device": "cpu"},
        **{"mean_status": status, "mean_given_success": mean, "mean_given_success_se": se, "risks": values},
    }
    for name, offset in (("excess_risk", 0), ("kl_to_truth", 3), ("log_loss", 4)):
        row[name], row[f"{name}_se"] = shown + offset, se if status == "finite" else np.nan
    row["median"], row["q90"], row["q99"] = quantiles(np.where(failed, np.inf, values), [0.5, 0.9, 0.99])
    row |= facts
    return row | {"cost_seconds": row["fit_seconds"] + row["predict_seconds"]}


class Planted:
    """What the report reads of `compare.Results`."""

    kind = "simulation"
    folder: Path | None = None

    def __init__(self, cells: Iterable[dict]) -> None:
        self.cells = list(cells)
        self.planned = sum(row["replicates"] for row in self.cells)
        self.study, self.notes = {"seed": 0, "method": [{"name": "smp", "x_bound": None}]}, []
        self.environment = {
            "versions": {"numpy": "2"},
            "processors": ["P"],
            "devices": ["cpu"],
            "started": "",
        }
        self._summary = pd.DataFrame(self.cells, columns=list(SUMMARY_COLUMNS)).astype(SUMMARY_COLUMNS)
        settings: dict[tuple, list[dict]] = {}
        for row in self.cells:
            settings.setdefault((row["scenario"], row["n"]), []).append(row)
        pairs = []
        for setting, rows in settings.items():
            for first, second in permutations(rows, 2):
                count = min(first["replicates"], second["replicates"])
                gap = mean_and_error(first["risks"][:count] - second["risks"][:count])
                pairs.append((*setting, first["method"], second["method"], *gap, count))
        self._paired = pd.DataFrame(pairs, columns=list(PAIRED_COLUMNS)).astype(PAIRED_COLUMNS)

    def summary(self) -> pd.DataFrame:
        return self._summary.copy()

    def paired(self) -> pd.DataFrame:
        return self._paired.copy()

    def trials(self) -> pd.DataFrame:
        labels = self._summary[["scenario", "method", "n"]]
        labels = labels.loc[labels.index.repeat(self._summary["replicates"])].reset_index(drop=True)
        risks = np.concatenate([[], *(row["risks"] for row in self.cells)])
        reasons = np.where(np.isnan(risks), "No fit <b>exists</b>.", "")
        return labels.assign(excess_risk=risks, kl_to_truth=risks + 3, failed=np.isnan(risks), reason=reasons)


def around(mean: float, spread: float = 0.01, count: int = 40, seed: int = 0) -> np.ndarray:
    """Risks with exactly this mean. Equal seeds give equal noise, as a shared sample does."""
    noise = np.random.default_rng(seed).normal(size=count)
    return mean + spread * (noise - noise.mean())
