"""The expert of extremely randomised trees, which finds thresholds and rare interactions.

Trees come in threes, each grown without one fold, so that every row is left out of a third of them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from aggregate.columns import Training, Views

_ROUNDS, _FOLDS = 30, 3  # fewer rows need fewer rounds, down to 18
_COLUMN_SHARE = 0.7
_LEAF_CELLS = 30_000  # past rows × values of this, leaves grow so that memory does not


def _rows(views: Views) -> np.ndarray:
    """As trees take them. With no column that varies, a constant one gives a single leaf."""
    return np.ascontiguousarray(views.even if views.even.size else np.zeros((len(views), 1)), np.float32)


@dataclass(frozen=True)
class Forest:
    """Each tree, with the mean values of its leaves, (nodes, values)."""

    trees: tuple[tuple[Any, np.ndarray], ...]

    def predict(self, views: Views) -> np.ndarray:
        """The mean values near each row, (values, rows)."""
        X = _rows(views)
        return np.transpose(sum(means[tree.apply(X)] for tree, means in self.trees)) / len(self.trees)


def fit(training: Training, targets: np.ndarray, values: np.ndarray, leaf: int) -> tuple[Forest, np.ndarray]:
    """Split on `targets`, and average `values`, each (any, rows). Also gives each row's left-out averages."""
    # Splits often tie, and rounding keeps the last bits of a target from choosing among them.
    X, y = _rows(training.views), np.ascontiguousarray(np.round(targets.T * 2**20), dtype=float)
    grower = ExtraTreeRegressor(
        max_features=int(np.ceil(_COLUMN_SHARE * X.shape[1])),
        min_samples_leaf=max(leaf, values.size // _LEAF_CELLS),
        random_state=np.random.RandomState(training.rng.integers(2**32)),
    )
    rounds = min(_ROUNDS, max(18, len(X) // 8))
    trees, left_out = [], np.zeros(values.shape[::-1])
    with config_context(skip_parameter_validation=True):
        for out in (fold for _ in range(rounds) for fold in training.folds(_FOLDS)):
            kept = ~out
            tree = grower.fit(X[kept], y[kept], check_input=False).tree_
            leaves = tree.apply(X)
            inside = leaves[kept]
            sums = np.array([np.bincount(inside, value, tree.node_count) for value in values[:, kept]])
            means = (sums / np.maximum(tree.n_node_samples, 1)).T
            left_out[out] += means[leaves[out]]
            trees.append((tree, means))
    return Forest(tuple(trees)), left_out.T / rounds
