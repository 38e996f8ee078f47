"""The record of one checked statement, and the rule that gives it a verdict.

A statement compares a measured side with a stated side, in several cases. The measured side comes with an
interval of `Z` standard errors each way, and a case is

- violated, when the whole interval contradicts the statement;
- vacuous, when the stated side is no better than a trivial one, such as 1 for a probability;
- holding, when the whole interval agrees with it, or, for an equality, covers it and is narrow;
- undecided otherwise.

A statement is violated if any case is. Otherwise it has the first of holds, undecided and vacuous that any
case has.

For an equality, narrow is at most 25% each way. A probability or a quantile has the exact binomial interval
of the same level. A statement's row shows the least favourable case with its verdict, and its figure all
cases.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from compare.theory.sampling import Estimate

Z = 4.5  # a true statement is found violated in about one case in 150,000
NARROW = 0.25  # the widest half-interval, as a share of the stated side, at which an equality can hold
ROUNDING = 1e-9

Verdict = Literal["violated", "holds", "undecided", "vacuous"]
Relation = Literal["≤", "≥", "="]  # measured, then stated
PRECEDENCE: tuple[Verdict, ...] = ("violated", "holds", "undecided", "vacuous")


@dataclass(frozen=True)
class Case:
    """One point of a statement's figure: the line `series`, at `x`."""

    series: str
    x: float
    measured: float
    se: float  # of measured − stated, if both are simulated; 0 if both are exact
    stated: float
    trivial: float | None = None  # a stated side that would say nothing
    tolerance: float = 0.0  # known numerical error, or the slack of an approximate statement
    interval: tuple[float, float] | None = None  # in place of measured ± Z·se

    @classmethod
    def mean(
        cls, series: str, x: float, values: np.ndarray, stated: float, trivial: float | None = None
    ) -> "Case":
        """The mean of independent draws."""
        return cls(series, x, *Estimate.of(values), stated, trivial)

    @classmethod
    def frequency(
        cls, series: str, x: float, events: np.ndarray, stated: float, trivial: float | None = None
    ) -> "Case":
        """The share of independent booleans that are true, with the exact binomial interval."""
        hits, count, level = int(np.sum(events)), len(events), special.ndtr(-Z)
        low = special.betaincinv(hits, count - hits + 1, level) if hits else 0.0
        high = special.betainccinv(hits + 1, count - hits, level) if hits < count else 1.0
        share = hits / count
        se = math.sqrt(share * (1 - share) / count)
        return cls(series, x, share, se, stated, trivial, interval=(float(low), float(high)))

    @classmethod
    def between(cls, series: str, x: float, measured: Estimate, stated: Estimate) -> "Case":
        """Two sides that were simulated independently."""
        return cls(series, x, measured.value, math.hypot(measured.se, stated.se), stated.value)

    @classmethod
    def quantile(
        cls,
        series: str,
        x: float,
        values: np.ndarray,
        level: float,
        stated: float,
        trivial: float | None = None,
    ) -> "Case":
        """A quantile of independent draws, between the order statistics that the binomial law calls for."""
        count, ordered = len(values), np.r_[-np.inf, np.sort(values), np.inf]
        below = special.bdtr(np.arange(count + 1), count, level)
        first, last = np.searchsorted(below, special.ndtr([-Z, Z]))
        spread = math.sqrt(level * (1 - level) / count)
        low, middle, high = np.quantile(values, np.clip([level - spread, level, level + spread], 0, 1))
        interval = (float(ordered[first]), float(ordered[last + 1]))
        return cls(series, x, float(middle), float(high - low) / 2, stated, trivial, interval=interval)

    @property
    def limits(self) -> tuple[float, float]:
        return self.interval or (self.measured - Z * self.se, self.measured + Z * self.se)

    def verdict(self, relation: Relation) -> Verdict:
        low, high = self.limits
        slack = self.tolerance + (ROUNDING * abs(self.stated) if math.isfinite(self.stated) else 0)
        floor, ceiling = self.stated - slack, self.stated + slack
        if (relation != "≥" and low > ceiling) or (relation != "≤" and high < floor):
            return "violated"
        if relation == "=":
            narrow = low == high or (high - low) / 2 <= NARROW * abs(self.stated) + slack
            return "holds" if narrow and low <= ceiling and high >= floor else "undecided"
        if relation == "≤":
            if self.stated >= (math.inf if self.trivial is None else self.trivial):
                return "vacuous"
            return "holds" if high <= ceiling else "undecided"
        if self.stated <= (-math.inf if self.trivial is None else self.trivial):
            return "vacuous"
        return "holds" if low >= floor else "undecided"


@dataclass(frozen=True)
class Check:
    """A statement with its cases: one row of the table, and one figure."""

    source: str  # the author
    label: str  # as in the text: "(8)", "Theorem 1 (13)"
    claim: str
    assumptions: str
    relation: Relation
    cases: tuple[Case, ...]
    x_label: str
    y_label: str
    log_x: bool = True
    log_y: bool = False
    note: str = ""  # shown under the figure

    @property
    def verdicts(self) -> list[Verdict]:
        return [case.verdict(self.relation) for case in self.cases]

    @property
    def verdict(self) -> Verdict:
        return min(self.verdicts, key=PRECEDENCE.index)

    @property
    def decisive(self) -> Case:
        """Of the cases that share the statement's verdict, the one least favourable to it."""

        def strain(case: Case) -> float:
            size = max(abs(case.measured), abs(case.stated))
            gap = (case.measured - case.stated) / size if 0 < size < math.inf else 0.0
            return {"≤": gap, "≥": -gap, "=": abs(gap)}[self.relation]

        return max((c for c in self.cases if c.verdict(self.relation) == self.verdict), key=strain)
