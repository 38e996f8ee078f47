"""A table as a source of replicates: train on n of its rows, and score on others."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from compare import seeds
from compare.protocol import HeldOut, Score, Setting
from compare.tables import scoring
from compare.tables.partition import MOST_HELD_OUT, Partition
from compare.tables.reading.options import Options
from compare.tables.table import Table, load
from condmodel import limits
from condmodel.errors import InputError
from condmodel.families import Family, class_family, family_named
from condmodel.frames.columns import Layout
from condmodel.frames.encoder import MOST_INDICATORS, Completed, Encoder
from condmodel.montecarlo import jackknife_loss, log_mean


def family_of(table: Table) -> Family:
    return family_named(table.model) if table.classes is None else class_family(len(table.classes))


@dataclass(frozen=True, eq=False)
class Split:
    """Training rows and held-out rows, at the positions `train` and `rows` of the source.

    `seed` gives every method the same random numbers in its scoring. If it `is_raw`, `X` has the offset.
    """

    source: "TableSource"
    train: np.ndarray
    rows: np.ndarray
    X: Any
    held: Completed
    seed: int
    is_raw: bool = False

    @property
    def X_held(self) -> Any:
        return self.held.X

    @property
    def y(self) -> np.ndarray:
        return self.source.y[self.train]

    @property
    def y_held(self) -> np.ndarray:
        return self.source.y[self.rows]

    @property
    def fit_params(self) -> dict[str, np.ndarray]:
        params = {name: values[self.train] for name, values in self._per_row.items()}
        if "groups" in params and np.ptp(params["groups"]) == 0:  # tuning has no group to leave out
            del params["groups"]
        return params

    @property
    def _per_row(self) -> dict[str, np.ndarray]:
        return {
            name: values
            for name, values in self.source.per_row.items()
            if not (self.is_raw and name == "offset")
        }

    def raw(self, others: bool = True) -> "Split":
        """The same split with the table's own predictors. A model reads its offset among the `others`."""
        frame = self.source.frame if others else self.source.predictors
        X, X_held = (frame.iloc[rows].reset_index(drop=True) for rows in (self.train, self.rows))
        return replace(self, X=X, held=Completed(X_held), is_raw=others)

    def queries(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        chosen = rng.integers(len(self.rows), size=count)
        offsets = [self._per_row["offset"][self.rows[chosen]]] if "offset" in self._per_row else []
        return self.X_held.take(chosen, axis=0), self.y_held[chosen], *offsets

    def score(self, estimator: Any) -> Score:
        """A sampled estimator is scored by its independent parts, which also show its Monte Carlo error."""
        source, held = self.source, {name: values[self.rows] for name, values in self._per_row.items()}
        if hasattr(estimator, "predict_parts"):
            parts = self.held.law(estimator.predict_parts, held.get("offset"))
        else:
            parts = [self.held.law(estimator.predict_dist, held.get("offset"))]
        weights, rng = held.get("sample_weight"), np.random.default_rng(self.seed)
        if source.labels is not None:
            scores = scoring.of_classes(parts, self.y_held, len(source.labels), weights)
        elif source.by_probability:
            scores = scoring.of_whole_numbers(parts, self.y_held, source.family.response == "count", rng)
        else:
            scores = scoring.of_densities(parts, self.y_held, rng)
        loss, added = -log_mean(scores.logs), np.nan
        if len(parts) > 1 and np.isfinite(loss).all():
            added = np.average(jackknife_loss(scores.logs), weights=weights)
        period = source.partition.periods(len(self.train), self.rows)
        about = {"weight": weights, "group": held.get("groups"), "period": period}
        extra = scores.extra | {name: values for name, values in about.items() if values is not None}
        return Score(
            float(np.average(loss, weights=weights)),
            mc_excess=float(added),
            heldout=HeldOut(self.rows, loss, scores.stated, scores.observed, extra),
        )


@dataclass(frozen=True, eq=False)
class TableSource:
    """What a study takes as a scenario. It is sent to every worker.

    Attributes:
        frame: The predictors, which are its first `layout.numbers.size` columns, and the table's `others`.
        per_row: The keywords of `fit` that have a value for each row.
        by_probability: Whether a number is scored by its probability as a whole number, and not by a density.
        origin: The table's, with the arguments of `of`. It stays in this process.
    """

    layout: Layout
    frame: pd.DataFrame
    y: np.ndarray
    family: Family
    labels: tuple[str, ...] | None
    ordered: bool
    per_row: dict[str, np.ndarray]
    partition: Partition
    by_probability: bool
    notes: tuple[str, ...]
    origin: dict[str, Any]

    kind = "table"
    name = "table"  # the same rows get the same splits, whatever the file's name or format

    @classmethod
    def of(cls, table: Table, most_rows: int | None = None, rounded: bool = False) -> "TableSource":
        """A longer table is cut down to `most_rows` random rows, always the same ones.

        With `rounded`, the whole numbers of a real target are scored as counts are.
        """
        notes = list(table.notes)
        rows: np.ndarray | slice = slice(None)
        if most_rows is not None and len(table.y) > most_rows:
            rows = np.sort(seeds.rng(0, "pool").choice(len(table.y), most_rows, replace=False))
            notes.append(f"The splits are drawn from {most_rows:,} of the rows, chosen at random.")
        features, y = table.features.iloc[rows], table.y[rows]
        per_row = {name: values[rows] for name, values in table.fit_params.items()}
        if "groups" in per_row:
            per_row["groups"] = pd.factorize(per_row["groups"])[0]
        layout = Layout.of(features)
        if table.classes is not None:
            notes.append("Every method is told all the classes, so a split that lacks one is scored too.")
        if rounded:
            notes.append(
                "A model may be one of counts, so every loss is of the probability of a whole number."
            )
        if MOST_INDICATORS in layout.slots:
            notes.append(f"Beyond a column's {MOST_INDICATORS - 1} commonest levels, the rest count as one.")
        if len(y) > MOST_HELD_OUT:
            notes.append(f"Each split is scored on at most {MOST_HELD_OUT:,} of its other rows.")
        return cls(
            layout=layout,
            frame=features if table.others.empty else features.join(table.others),
            y=y,
            family=family_of(table),
            labels=table.classes,
            ordered=table.ordered,
            per_row=per_row,
            partition=Partition(
                len(y), per_row.get("groups"), None if table.times is None else table.times[rows]
            ),
            by_probability=rounded or table.response == "count",
            notes=tuple(notes),
            origin=table.origin | {"most_rows": most_rows, "rounded": rounded},
        )

    @staticmethod
    def entry_keys() -> tuple[str, ...]:
        """Those of a table's entry in a study."""
        of_load = tuple(signature(load).parameters)[1:-1]
        return "path", "digest", "most_rows", "rounded", *of_load, *(field.name for field in fields(Options))

    @classmethod
    def load(cls, source: Any, digest: str | None = None, **keywords: Any) -> "TableSource":
        """The source that has this `origin`. Raises InputError unless its content has this digest."""
        pool = keywords.pop("most_rows", None), keywords.pop("rounded", False)
        loaded = cls.of(load(source, **keywords), *pool)
        if digest not in (None, loaded.identity["data"]):
            raise InputError("The table's content is not that of the study's digest.")
        return loaded

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"origin": {}}

    @property
    def predictors(self) -> pd.DataFrame:
        return self.frame.iloc[:, : self.layout.numbers.size]

    @cached_property
    def cells(self) -> np.ndarray:
        return self.layout.coded(self.predictors)

    @cached_property
    def identity(self) -> Mapping[str, Any]:
        """Names and levels count too, since a model may read the raw columns."""
        digest = hashlib.sha256()
        for name, column in self.frame.items():
            levels = list(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else None
            digest.update(repr((name, levels)).encode())
            digest.update(np.ascontiguousarray(column if levels is None else column.cat.codes).data)
        times = [] if self.partition.times is None else [self.partition.times]
        for array in (self.y, self.layout.numbers, *self.per_row.values(), *times):
            digest.update(np.ascontiguousarray(array).data)
        told = [self.family.name, self.labels, self.ordered, self.by_probability, list(self.per_row)]
        return {"told": told, "data": digest.hexdigest()}

    def setting(self, n: int) -> Setting:
        self.partition.check(n)
        return self.told(n)

    def told(self, n: int) -> Setting:
        """What a method is told before it is fitted on n rows."""
        width = self.layout.width
        limits.check_shape(min(n + MOST_HELD_OUT, len(self.y)), width)
        limits.check("coefficients", min(n, width) * self.family.outputs, limits.MAX_COEFFICIENTS)
        classes = None if self.labels is None else np.arange(len(self.labels))
        return Setting(
            self.family,
            n,
            width,
            classes,
            fit_params=tuple(self.per_row),
            labels=self.labels,
            ordered=self.ordered,
        )

    def draw(self, n: int, rng: np.random.Generator) -> Split:
        train, held = self.partition.draw(n, rng)
        encoder = self.encoder(train)
        X, completed = encoder.transform(self.cells[train]), encoder.complete(self.cells[held])
        return Split(self, train, held, X, completed, int(rng.integers(2**63)))

    def encoder(self, train: np.ndarray | slice) -> Encoder:
        """What these training rows say of scales, levels and gaps."""
        weights = self.per_row["sample_weight"][train] if "sample_weight" in self.per_row else None
        return Encoder(self.layout, self.cells[train], self.y[train], weights, scaled=True)
