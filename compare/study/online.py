"""The online protocol: a scenario or a table as a source of sequences, and what theory says of regret."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from compare import bounds
from compare.keys import choice, whole
from compare.methods.builtin import Prepared
from compare.methods.stream import TABLE_WARM_UP, Stream
from compare.protocol import Setting
from compare.results.regret import marks
from compare.scenarios.sequences import Sequential
from compare.study.simulation import Simulation
from condmodel.errors import InputError
from condmodel.montecarlo import log_mean

PROTOCOLS = ("batch", "online")
_EARLY = 8  # rounds past the d-th, after which the moments of a fit's loss only improve


def warm_up_of(given: Mapping[str, Any], is_table: bool) -> int | None:
    """The rows that every method is given before its first round, or None if the study is not online."""
    choice("protocol", given.get("protocol", "batch"), PROTOCOLS)
    if given.get("protocol") != "online":
        if "warm_up" in given:
            raise InputError('warm_up has no effect unless protocol = "online".')
        return None
    for key in given.keys() & {"quantiles", "points"}:
        raise InputError(f'{key} has no meaning under protocol = "online". Leave it out.')
    return whole("warm_up", given.get("warm_up", TABLE_WARM_UP * is_table), least=0)


@dataclass(frozen=True)
class Online:
    """Its replicates are sequences of n rows, of which the first `warm_up` are not predicted."""

    source: Any
    warm_up: int
    kind = "online"

    def __post_init__(self) -> None:
        if not (isinstance(self.source, Simulation) or hasattr(self.source, "encoder")):
            raise InputError(f"The online protocol takes scenarios and tables, not {self.source!r}.")

    @property
    def is_table(self) -> bool:
        return self.source.kind == "table"

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def identity(self) -> Mapping[str, Any]:
        return {"source": self.source.identity, "warm_up": self.warm_up}

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [note for note in self.source.notes if "split" not in note]
        if self.warm_up:
            notes.append(f"Every method is given the first {self.warm_up:,} rows, which are not scored.")
        return tuple(notes)

    def setting(self, n: int) -> Setting:
        if self.is_table:
            from compare.tables import sequence

            return replace(sequence.setting(self.source, n, self.warm_up), online=True)
        if n <= self.warm_up:
            raise InputError(f"warm_up is {self.warm_up:,}, which leaves no round to play.")
        return replace(self.source.told(n), online=True)

    def draw(self, n: int, rng: np.random.Generator) -> Stream:
        if self.is_table:
            from compare.tables import sequence

            return sequence.stream(self.source, n, self.warm_up)
        law, start = self.source.law(n), self.warm_up
        X, y = law.sample(n, rng)
        played = X[start:], y[start:]
        best = (
            law.best_losses(*played)
            if isinstance(law, Sequential)
            else -law.comparator(played[0]).log_prob(played[1])
        )
        blank = -law.family.log_prob(np.zeros((n - start, law.family.outputs)), played[1])
        if experts := getattr(law, "predictors", ()):
            blank = -log_mean(np.stack([expert(played[0]).log_prob(played[1]) for expert in experts]))
        return Stream(
            [(start, X)], y, best, blank, marks(n, start), law.classes, law.family.response != "real"
        )

    def facts(self, prepared: Prepared, setting: Setting) -> dict[str, Any]:
        """Those that differ from a batch study's. `bound` is of the mean over the rounds."""
        law, n = setting.law, setting.n
        found: list[float | None] = [None]
        if law is not None and prepared.guaranteed and prepared.theory.regret and not self.warm_up:
            bound = resolve_name(prepared.theory.regret)
            lams = [prepared.lam and prepared.lam * (n + 1) / (t + 1) for t in marks(n, 0).tolist()]
            found = [
                bound(law, t, lam, prepared.tau) for t, lam in zip(marks(n, 0).tolist(), lams, strict=True)
            ]
        return {
            "warm_up": self.warm_up,
            "is_table": self.is_table,
            "learns_noise": bool(prepared.learns_noise) and not self.is_table,
            "mean_status": "finite" if law is None else self._status(prepared, setting),
            "bound": None if found[-1] is None else found[-1] / n,
            "regret_bounds": None if found[-1] is None else found,
        }

    def remarks(self, method: str, facts: Mapping[str, Any]) -> list[str]:
        if facts["mean_status"] != "infinite":
            return []
        return [f"The first rounds of {method} have an infinite mean loss. A larger warm_up skips them."]

    def _status(self, prepared: Prepared, setting: Setting) -> str:
        """The worst of the first rounds'. A round with no law costs the fallback's loss, which has a mean."""
        law, theory = setting.law, prepared.theory
        learnt = {"fit_intercept": prepared.fit_intercept, "learns_noise": prepared.learns_noise}
        rounds = range(self.warm_up, min(setting.n, max(self.warm_up, law.d) + _EARLY))
        statuses = [bounds.mean_status(theory, law, t, prepared.lam, **learnt) for t in rounds]
        if theory.hedges and not prepared.learns_noise:
            plain = bounds.mean_status(replace(theory, hedges=False), law, setting.n, 1.0)
            statuses = [plain if status == "infinite" else status for status in statuses]
        if statuses[-1] == "undefined" and rounds[-1] > law.d:  # near a sample with no fit, the fit is huge
            return "no-variance" if law.family.response == "class" else "undefined"
        return next((worst for worst in ("infinite", "no-variance") if worst in statuses), "finite")
