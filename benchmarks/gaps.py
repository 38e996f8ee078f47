"""How often SMP's 95% interval covers a row with an unknown cell: `python -m benchmarks.gaps`."""

import numpy as np
import pandas as pd
from scipy.stats import sem

from improper import SMPRegressor

SAMPLES, QUERIES, EFFECT = 200, 200, 10
CASES = ("complete", "missing number", "missing level", "both missing", "unseen level")


def coverage(rows: int, levels: int, gaps: float, rng: np.random.Generator) -> list[float]:
    """For each of CASES, on one sample: y = 10·(a skewed x + a level's effect) + noise, and z hints at x."""
    total = rows + QUERIES
    effects, level, x = rng.normal(size=levels), rng.integers(levels, size=total), rng.exponential(size=total)
    X = pd.DataFrame({"x": x, "z": x + rng.normal(size=total), "level": pd.Categorical(level)})
    y = EFFECT * (x + effects[level]) + rng.normal(size=total)
    model = SMPRegressor().fit(X[:rows].mask(rng.random((rows, 3)) < gaps), y[:rows])
    new, truth = X[rows:], y[rows:]
    elsewhere = truth + EFFECT * (rng.normal(size=QUERIES) - effects[level[rows:]])
    changes: list[dict] = [{}, {"x": None}, {"level": None}, {"x": None, "level": None}, {"level": "new"}]
    ranks = [
        model.predict_dist(new.assign(**change)).cdf(observed)
        for change, observed in zip(changes, [truth] * 4 + [elsewhere], strict=True)
    ]
    return list(np.mean(np.abs(np.subtract(ranks, 0.5)) < 0.475, axis=1))


def main() -> None:
    rng = np.random.default_rng(0)
    print("rows, levels, share of gaps in training:", ", ".join(CASES))
    for design in (30, 3, 0.0), (30, 5, 0.2), (200, 10, 0.0), (200, 10, 0.2):
        shares = np.array([coverage(*design, rng) for _ in range(SAMPLES)])
        print(
            design, *(f"{mean:.3f} ± {se:.3f}" for mean, se in zip(shares.mean(0), sem(shares), strict=True))
        )


if __name__ == "__main__":
    main()
