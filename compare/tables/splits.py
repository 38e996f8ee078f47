"""A table as a source of replicates: train on n random rows, and score on the others."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from compare import seeds
from compare.protocol import HeldOut, Score, Setting
from compare.tables.encoding import MOST_INDICATORS, Encoder, Layout
from compare.tables.table import Table
from condmodel import limits
from condmodel.errors import InputError
from condmodel.families import Gaussian, class_family
from condmodel.montecarlo import jackknife_loss, log_mean

MOST_HELD_OUT = 2_000  # drawn afresh for each split, so that a long table costs no more than a short one


@dataclass(frozen=True)
class Split:
    """Training rows, and held-out rows with their positions in the table."""

    X: np.ndarray
    y: np.ndarray
    X_held: np.ndarray
    y_held: np.ndarray
    rows: np.ndarray
    n_classes: int | None

    def queries(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.integers(len(self.rows), size=count)
        return self.X_held[chosen], self.y_held[chosen]

    def score(self, estimator: Any) -> Score:
        """A sampled estimator is scored by its independent parts, which also show its Monte Carlo error."""
        sampled = hasattr(estimator, "predict_parts")
        parts = estimator.predict_parts(self.X_held) if sampled else [estimator.predict_dist(self.X_held)]
        each = np.arange(len(self.rows))
        if self.n_classes is None:
            logs = np.stack([part.log_prob(self.y_held) for part in parts])
            stated = np.mean([part.cdf(self.y_held) for part in parts], axis=0)
            observed = np.full(len(each), np.nan)
        else:
            labels = np.broadcast_to(np.arange(self.n_classes)[:, None], (self.n_classes, len(each)))
            by_label = np.stack([part.log_prob(labels) for part in parts])
            logs, probs = by_label[:, self.y_held, each], np.exp(by_label).mean(axis=0)
            claimed = np.ones_like(each) if self.n_classes == 2 else probs.argmax(axis=0)
            stated, observed = probs[claimed, each], (self.y_held == claimed).astype(float)
        loss = -log_mean(logs)
        added = jackknife_loss(logs).mean() if len(parts) > 1 and np.isfinite(loss).all() else np.nan
        return Score(
            float(loss.mean()), mc_excess=float(added), heldout=HeldOut(self.rows, loss, stated, observed)
        )


@dataclass(frozen=True, eq=False)
class TableSource:
    """What a study takes as a scenario. It is sent to every worker, so it holds the coded cells alone."""

    layout: Layout
    cells: np.ndarray
    y: np.ndarray
    n_classes: int | None
    notes: tuple[str, ...]

    kind = "table"
    name = "table"  # the same rows get the same splits, whatever the file's name or format

    @classmethod
    def of(cls, table: Table, most_rows: int | None = None) -> "TableSource":
        """A longer table is cut down to `most_rows` random rows, always the same ones."""
        features, y, notes = table.features, table.y, list(table.notes)
        if most_rows is not None and len(y) > most_rows:
            chosen = np.sort(seeds.rng(0, "pool").choice(len(y), most_rows, replace=False))
            features, y = features.iloc[chosen], y[chosen]
            notes.append(f"The splits are drawn from {most_rows:,} of the rows, chosen at random.")
        layout = Layout.of(features)
        if table.classes is not None:
            notes.append("Every method is told all the classes, so a split that lacks one is scored too.")
        if MOST_INDICATORS in layout.slots:
            notes.append(f"Beyond a column's {MOST_INDICATORS - 1} commonest levels, the rest count as one.")
        if len(y) > MOST_HELD_OUT:
            notes.append(f"Each split is scored on at most {MOST_HELD_OUT:,} of its other rows.")
        n_classes = None if table.classes is None else len(table.classes)
        return cls(layout, layout.coded(features), y, n_classes, tuple(notes))

    @cached_property
    def identity(self) -> Mapping[str, Any]:
        digest = hashlib.sha256()
        for array in (self.cells, self.y, self.layout.numbers):
            digest.update(np.ascontiguousarray(array).data)
        return {"classes": self.n_classes, "data": digest.hexdigest()}

    def setting(self, n: int) -> Setting:
        rows = len(self.y)
        if not 2 <= n < rows:
            raise InputError(f"With {rows:,} rows, --sizes must lie between 2 and {rows - 1:,}, not {n:,}.")
        return self.told(n)

    def told(self, n: int) -> Setting:
        """What a method is told before it is fitted on n rows."""
        width = self.layout.width
        family = Gaussian() if self.n_classes is None else class_family(self.n_classes)
        limits.check_shape(min(n + MOST_HELD_OUT, len(self.y)), width)
        limits.check("coefficients", min(n, width) * family.outputs, limits.MAX_COEFFICIENTS)
        return Setting(family, n, width, None if self.n_classes is None else np.arange(self.n_classes))

    def draw(self, n: int, rng: np.random.Generator) -> Split:
        chosen = rng.choice(len(self.y), min(len(self.y), n + MOST_HELD_OUT), replace=False)
        train, held = chosen[:n], np.sort(chosen[n:])
        X = Encoder(self.layout, self.cells[train]).transform(self.cells[np.concatenate([train, held])])
        return Split(X[:n], self.y[train], X[n:], self.y[held], held, self.n_classes)
