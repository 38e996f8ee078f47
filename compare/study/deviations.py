"""What the key `quantiles` adds to a study: closer scoring, cells for whole distributions, and bounds.

Scoring on random points would widen the quantiles. So such a study takes 16 times the usual points, up to
32,768, and its intervals allow for the noise that is left.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from compare import bounds
from compare.methods.builtin import BuiltIn, Method, Prepared
from compare.methods.experts import rule_of
from compare.protocol import Score, Setting, Source
from compare.results.quantiles import bound_levels, replicates_needed
from compare.risk import Evaluation
from compare.study.simulation import Simulated, Simulation
from compare.tails.atoms import Atoms
from compare.tails.measure import Tail
from condmodel import limits
from condmodel.errors import InputError

_MORE_POINTS, _MOST_POINTS = 8, 16_384  # for each of the two scores


@dataclass(frozen=True)
class _ScoredTwice(Simulated):
    second: Evaluation

    def score(self, estimator: Any) -> Score:
        pair = [
            Simulated(self.law, self.X, self.y, each).score(estimator)
            for each in (self.evaluation, self.second)
        ]
        noise = (pair[0].excess_risk - pair[1].excess_risk) / 2
        means = [(first + second) / 2 for first, second in zip(pair[0][:4], pair[1][:4], strict=True)]
        return Score(*means, extra={"noise": noise} if np.isfinite(noise) and noise else None)  # type: ignore[arg-type,misc]


@dataclass(frozen=True)
class CloselyScored(Simulation):
    """The noise of a score leaves a mean unbiased, but widens the quantiles. So it is cut, and measured."""

    @classmethod
    def of(cls, source: Source) -> Any:
        if type(source) is not Simulation:
            raise InputError("quantiles are those of the excess risk, so they need a simulated scenario.")
        return cls(**{each.name: getattr(source, each.name) for each in fields(source)})

    def draw(self, n: int, rng: np.random.Generator) -> Simulated:
        law = self.law(n)
        if self.atoms(n) is not None:
            count = max(self.points or 0, law.default_points)
            return Simulated(law, *law.sample(n, rng), Evaluation.draw(law, rng, count))
        count = max(min(_MORE_POINTS * law.default_points, _MOST_POINTS), -(-(self.points or 0) // 2))
        limits.check_shape(count, law.d)
        return _ScoredTwice(law, *law.sample(n, rng), *(Evaluation.draw(law, rng, count) for _ in range(2)))

    def atoms(self, n: int) -> Atoms | None:
        known = self.__dict__.setdefault("_atoms", {})
        if n not in known:
            known[n] = Atoms.of(self.law(n))
        return known[n]


def tail_of(source: Any, method: Method, n: int, levels: tuple[float, ...], replicates: int) -> Tail | None:
    """What would find this method's whole distribution, if the law has few outcomes."""
    if not levels or (atoms := source.atoms(n)) is None:
        return None
    are_enough = replicates >= max(map(replicates_needed, levels))
    return Tail(method, atoms, 1 - levels[-1], 0 if are_enough else replicates)


def tail_bounds(source: Any, method: Method, prepared: Prepared, setting: Setting, levels: Any) -> list[Any]:
    """Pairs of a level and the bound on its quantile, where a theorem gives one."""
    law, n, levels = setting.law, setting.n, bound_levels(levels)
    if law is not None and prepared.guaranteed:
        values = [
            bounds.quantile_bound(prepared.theory, law, n, level, prepared.lam, prepared.tau)
            for level in levels
        ]
    elif setting.experts and isinstance(method, BuiltIn) and (atoms := source.atoms(n)) is not None:
        rule = rule_of(method.entry, method.parameters)
        spread = np.ptp([expert(atoms.X).log_prob(atoms.y) for expert in setting.experts], axis=0).max()
        if rule is None or rule.name != "shifted" or not np.isfinite(spread):
            return []
        values = [
            bounds.shifted_experts_bound(n, len(setting.experts), float(spread), level) for level in levels
        ]
    else:
        return []
    return [[level, value] for level, value in zip(levels, values, strict=True) if value is not None]
