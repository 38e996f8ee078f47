"""The aggregate of classes: each expert is calibrated on its left-out predictions, and those are stacked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from aggregate import forest, guests, probit, process
from aggregate.columns import Training, Viewer
from aggregate.stacking import stack, towards_first
from condmodel.blocks import row_blocks

_POWERS = np.geomspace(0.25, 4, 25)
_USUAL_POWER, _POWER_SPREAD = 1.1, 0.25  # a log-normal prior
_VOTE_FLOOR = 0.02  # added to each class's share of the trees
_BELIEF = 0.5  # rows' worth, in each expert
_GUEST_FLOOR = 1e-6
_MOST_DOUBT = 0.5  # the share of the uniform law, far outside the training range


def _normalised(scores: np.ndarray) -> np.ndarray:
    below = scores - scores.max(axis=-1, keepdims=True)
    return below - np.log(np.exp(below).sum(axis=-1, keepdims=True))


def _votes(shares: np.ndarray) -> np.ndarray:
    return _normalised(np.log(shares.T + _VOTE_FLOOR))


def _guest_log_probs(model: Any, X: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Over all `classes`, of which the model may have seen only some."""
    probs = np.zeros((len(X), len(classes)))
    probs[:, np.searchsorted(classes, getattr(model, "classes_", classes))] = model.predict_proba(X)
    return _normalised(np.log(probs + _GUEST_FLOOR))


def _power(log_probs: np.ndarray, y: np.ndarray, worth: float) -> float:
    """The posterior mean of the power on an expert's probabilities."""
    own = np.arange(len(y)), y
    fit = worth * np.array([_normalised(power * log_probs)[own].sum() for power in _POWERS])
    return float(softmax(fit - np.log(_POWERS / _USUAL_POWER) ** 2 / (2 * _POWER_SPREAD**2)) @ _POWERS)


@dataclass(frozen=True)
class ClassAggregate:
    """`powers` and `weights` have an entry for each of `guests.BUILT_IN`, then for each guest."""

    classes: np.ndarray
    columns: Viewer
    processes: tuple[process.Process, ...]
    trees: forest.Forest
    guests: tuple[Any, ...]
    powers: np.ndarray
    weights: np.ndarray

    def log_probs(self, X: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(X), 1000 + X.shape[1] + len(self.classes) ** 2, cells=2**20)
        return np.concatenate([self._block(X[rows]) for rows in blocks])

    def _block(self, X: np.ndarray) -> np.ndarray:
        views = self.columns(X)
        experts = [
            np.logaddexp.reduce([probit.log_probs(*member) for member in expert.predict(views)])
            for expert in self.processes
        ]
        experts += [
            _votes(self.trees.predict(views)),
            *(_guest_log_probs(m, X, self.classes) for m in self.guests),
        ]
        calibrated = _normalised(self.powers[:, None, None] * np.array(experts))
        mixed = np.logaddexp.reduce(calibrated + np.log(np.maximum(self.weights, 1e-300))[:, None, None])
        # Left-out rows cannot show how the experts extrapolate.
        far = np.hypot(*self.columns.novelty(X, views))[:, None] ** 2
        doubt = np.maximum(_MOST_DOUBT * far / (1 + far), 1e-300)
        return np.logaddexp(mixed + np.log1p(-doubt), np.log(doubt / len(self.classes)))


def fit(
    training: Training, X: np.ndarray, y: np.ndarray, classes: np.ndarray, own: dict[str, Any]
) -> ClassAggregate:
    """y holds positions in `classes`. `own` are the user's experts, which see the labels themselves."""
    labels, indicators = probit.ProbitLabels.of(y, len(classes)), np.eye(len(classes))[y].T
    fits = [process.fit(recipe, training, labels) for recipe in process.RECIPES.values()]
    trees, shares = forest.fit(training, indicators[len(classes) == 2 :], indicators, leaf=1)
    others = [
        guests.fit(
            name, expert, training, X, classes[y], lambda m, rows: _guest_log_probs(m, X[rows], classes)
        )
        for name, expert in own.items()
    ]
    blocks = row_blocks(len(y), len(classes) ** 2)
    left_out = [
        *(np.vstack([probit.log_probs(m.mean[:, b], m.variance[:, b]) for b in blocks]) for _, m in fits),
        _votes(shares),
        *(log_probs for _, log_probs in others),
    ]
    worth = training.worth(indicators - np.exp(left_out[0].T))
    powers = np.array([_power(log_probs, y, worth) for log_probs in left_out])
    observed = np.column_stack(
        [
            _normalised(power * each)[np.arange(len(y)), y]
            for power, each in zip(powers, left_out, strict=True)
        ]
    )
    weights = stack(observed, prior=_BELIEF / worth)
    gain = worth * np.sum(np.logaddexp.reduce(observed + np.log(weights), axis=1) - observed[:, 0])
    return ClassAggregate(
        classes,
        training.columns,
        tuple(expert for expert, _ in fits),
        trees,
        tuple(model for model, _ in others),
        powers,
        towards_first(weights, gain),
    )
