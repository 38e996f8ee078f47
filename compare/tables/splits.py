"""A table as a source of replicates: train on n random rows, and score on the others."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from compare.protocol import HeldOut, Score, Setting
from compare.tables.encoding import MOST_INDICATORS, Encoder, Layout
from compare.tables.table import Table
from condmodel import limits
from condmodel.errors import InputError
from condmodel.families import Gaussian, class_family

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
        predictive = estimator.predict_dist(self.X_held)
        if self.n_classes is None:
            loss = -predictive.log_prob(self.y_held)
            stated, observed = predictive.cdf(self.y_held), np.full(len(loss), np.nan)
        else:
            labels = np.broadcast_to(np.arange(self.n_classes)[:, None], (self.n_classes, len(self.rows)))
            log_probs, each = predictive.log_prob(labels), np.arange(len(self.rows))
            loss = -log_probs[self.y_held, each]
            claimed = np.ones_like(each) if self.n_classes == 2 else log_probs.argmax(axis=0)
            stated, observed = np.exp(log_probs[claimed, each]), (self.y_held == claimed).astype(float)
        return Score(float(loss.mean()), heldout=HeldOut(self.rows, loss, stated, observed))


@dataclass(frozen=True, eq=False)
class TableSource:
    """What a study takes as a scenario: `{"name": TableSource(table), "label": table.name}`."""

    table: Table

    kind = "table"
    name = "table"  # the same rows get the same splits, whatever the file's name or format

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.table.features)

    @cached_property
    def cells(self) -> np.ndarray:
        return self.layout.coded(self.table.features)

    @cached_property
    def identity(self) -> Mapping[str, Any]:
        digest = hashlib.sha256(np.ascontiguousarray(self.cells))
        digest.update(np.ascontiguousarray(self.table.y))
        digest.update(self.layout.numbers)
        return {"target": self.table.target, "model": self.table.model, "data": digest.hexdigest()}

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.table.notes)
        if self.table.classes is not None:
            notes.append(
                "Every method is told all the classes, so a split that lacks one is fitted and scored too."
            )
        if MOST_INDICATORS in self.layout.slots:
            notes.append(
                f"Beyond a text column's {MOST_INDICATORS - 1} commonest levels, the rest count as one."
            )
        if len(self.table.y) > MOST_HELD_OUT:
            notes.append(
                f"Each split is scored on at most {MOST_HELD_OUT:,} of its other rows, drawn at random."
            )
        return tuple(notes)

    def setting(self, n: int) -> Setting:
        rows = len(self.table.y)
        if not 2 <= n <= rows - 1:
            raise InputError(
                f"With {rows:,} rows, training sizes run from 2 to {rows - 1:,}, not {n:,}. See --sizes."
            )
        return self.told(n)

    def told(self, n: int) -> Setting:
        """What a method is told before it is fitted on n rows."""
        classes, width = self.table.classes, self.layout.width
        family = Gaussian() if classes is None else class_family(len(classes))
        limits.check_shape(min(n + MOST_HELD_OUT, len(self.table.y)), width)
        limits.check("coefficients", min(n, width) * family.outputs, limits.MAX_COEFFICIENTS)
        return Setting(family, n, width, None if classes is None else np.arange(len(classes)))

    def draw(self, n: int, rng: np.random.Generator) -> Split:
        y, classes = self.table.y, self.table.classes
        chosen = rng.choice(len(y), min(len(y), n + MOST_HELD_OUT), replace=False)
        train, held = chosen[:n], np.sort(chosen[n:])
        X = Encoder(self.layout, self.cells[train]).transform(self.cells[np.concatenate([train, held])])
        return Split(X[:n], y[train], X[n:], y[held], held, None if classes is None else len(classes))
